#include "npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

[[gnu::nonstring]] static const char magic[6] = "\x93NUMPY";

// The first row of a code is the one that reading gives.
static const struct {
  tenon_dtype dtype;
  char code[4];
  bool is_complex;
} codes[] = {{TENON_F32, "f4"},       {TENON_F64, "f8"}, {TENON_F16, "f2"}, {TENON_I8, "i1"},
             {TENON_U8, "u1"},        {TENON_I32, "i4"}, {TENON_I64, "i8"}, {TENON_BOOL, "b1"},
             {TENON_QS8, "i1"},       {TENON_QC8, "i1"}, {TENON_QU8, "u1"}, {TENON_F32, "c8", true},
             {TENON_F64, "c16", true}};

typedef struct npy_header {
  tenon_type type;
  bool big_endian, column_major, is_complex;
} npy_header;

// Returns the text after "'key':", or "".
static const char *value_of(const char *header, const char *key) {
  const char *at = strstr(header, key);
  if (at == nullptr) return "";
  at += strlen(key);
  return at + strspn(at, "'\": ");
}

static tenon_status parse_header(const char *text, npy_header *header) {
  const char *code = value_of(text, "descr");
  int32_t row = 0;
  const size_t length = strcspn(code, "'\"");
  while (row < TENON_COUNT(codes) && !(length == strlen(codes[row].code) + 1 &&
                                       strncmp(code + 1, codes[row].code, length - 1) == 0)) {
    row++;
  }
  ENSURE(row < TENON_COUNT(codes),
         "its dtype '%.*s' is not float16, float32, float64, complex64, complex128, int8, uint8, "
         "int32, int64 or bool",
         (int)length, code);
  header->type.dtype = codes[row].dtype;
  header->is_complex = codes[row].is_complex;
  header->big_endian = code[0] == '>';
  header->column_major = value_of(text, "fortran_order")[0] == 'T';
  const char *at = value_of(text, "shape");
  ENSURE(*at == '(', "its header has no shape");
  for (at++; *at != ')'; at += strspn(at, "L, ")) {
    char *end = nullptr;
    const int64_t size = strtoll(at, &end, 10);
    ENSURE(end != at && header->type.rank + header->is_complex < TENON_MAX_RANK,
           "its shape is malformed, or has over %d axes", TENON_MAX_RANK);
    header->type.shape[header->type.rank++] = size;
    at = end;
  }
  if (header->is_complex) header->type.shape[header->type.rank++] = 2;
  return TENON_OK;
}

static tenon_status read_header(FILE *file, npy_header *header) {
  enum { MOST = 4096 };
  uint8_t start[12] = {};
  ENSURE(fread(start, 10, 1, file) == 1 && memcmp(start, magic, sizeof magic) == 0,
         "it is not a .npy file");
  ENSURE(start[6] == 1 || fread(start + 10, 2, 1, file) == 1, "it is cut off");
  uint32_t length = 0;
  memcpy(&length, start + 8, sizeof length);
  char text[MOST + 1] = "";
  ENSURE(length <= MOST && fread(text, 1, length, file) == length,
         "its header is cut off, or too long");
  return parse_header(text, header);
}

// Copies elements to row-major order and the host's byte order.
static void rearrange(const npy_header *header, const char *from, int64_t count, char *to) {
  const tenon_type *type = &header->type;
  const int64_t size = tenon_dtype_size(type->dtype);
  const int64_t parts = header->is_complex ? 2 : 1;
  for (int64_t i = 0; i < count; i++) {
    int64_t rest = i / parts;
    int64_t source = header->column_major ? 0 : rest;
    for (int32_t axis = type->rank - 1 - header->is_complex; header->column_major && axis >= 0;
         axis--) {
      source = source * type->shape[axis] + rest % type->shape[axis];
      rest /= type->shape[axis];
    }
    source = source * parts + i % parts;
    for (int64_t byte = 0; byte < size; byte++) {
      to[i * size + byte] = from[source * size + (header->big_endian ? size - 1 - byte : byte)];
    }
  }
}

static tenon_status read_file(FILE *file, pool *owner, tenon_tensor *tensor, bool *out_is_complex) {
  npy_header header = {.type.rank = 0};
  TENON_TRY(read_header(file, &header));
  TENON_TRY(tenon_tensor_describe(&header.type, tensor));
  *out_is_complex = header.is_complex;
  struct stat facts;
  ENSURE(fstat(fileno(file), &facts) == 0 && facts.st_size - ftell(file) >= tensor->bytes,
         "it is cut off: its shape needs %" PRId64 " bytes", tensor->bytes);
  char *data = pool_take(owner, tensor->bytes);
  if (data == nullptr) return out_of_memory();
  ENSURE(fread(data, 1, tensor->bytes, file) == (size_t)tensor->bytes, "%s", strerror(errno));
  tensor->data = data;
  if (!header.big_endian && !header.column_major) return TENON_OK;
  char *ordered = pool_take(owner, tensor->bytes);
  if (ordered == nullptr) return out_of_memory();
  rearrange(&header, data, tensor->elements, ordered);
  tensor->data = ordered;
  return TENON_OK;
}

tenon_status npy_read(const char *path, pool *owner, tenon_tensor *out_tensor,
                      bool *out_is_complex) {
  FILE *file = fopen(path, "rbe");
  ENSURE(file != nullptr, "%s: %s", path, strerror(errno));
  const tenon_status status = read_file(file, owner, out_tensor, out_is_complex);
  (void)fclose(file);
  return in_context(status, "%s", path);
}

static void write_header(FILE *file, const char *code, const tenon_type *type, int32_t rank) {
  char text[512];
  int length = snprintf(text, sizeof text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                        strcmp(code + 1, "1") == 0 ? '|' : '<', code);
  for (int32_t axis = 0; axis < rank; axis++) {
    length += snprintf(text + length, sizeof text - length, "%" PRId64 ",", type->shape[axis]);
  }
  const int padded = (int)tenon_round_up(10 + length + 3, 64) - 10;
  (void)fwrite(magic, sizeof magic, 1, file);
  (void)fprintf(file, "%c%c%c%c%s)}%*s\n", 1, 0, padded & 0xff, padded >> 8, text,
                padded - length - 3, "");
}

static void write_widened(FILE *file, const tenon_tensor *tensor) {
  const tenon_dtype dtype = tensor->type.dtype;
  for (int64_t i = 0; i < tensor->elements; i++) {
    double wide = 0;
    tenon_widen(dtype, (const char *)tensor->data + i * tenon_dtype_size(dtype), 1, &wide);
    (void)fwrite_unlocked(&(float){(float)wide}, sizeof(float), 1, file);
  }
}

tenon_status npy_write(const char *path, const tenon_tensor *tensor, bool as_complex) {
  FILE *file = fopen(path, "wbe");
  ENSURE(file != nullptr, "cannot write %s: %s", path, strerror(errno));
  int32_t row = 0;
  while (row < TENON_COUNT(codes) &&
         (codes[row].dtype != tensor->type.dtype || codes[row].is_complex != as_complex))
    row++;
  write_header(file, row < TENON_COUNT(codes) ? codes[row].code : "f4", &tensor->type,
               tensor->type.rank - as_complex);
  if (row == TENON_COUNT(codes)) {
    write_widened(file, tensor);
  } else if (tensor->bytes > 0) {
    (void)fwrite(tensor->data, 1, tensor->bytes, file);
  }
  const bool failed = ferror(file) != 0;
  ENSURE(fclose(file) == 0 && !failed, "cannot write %s: %s", path, strerror(errno));
  return TENON_OK;
}
