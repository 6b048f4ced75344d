// Reading a model's bytes: the file itself, and the tensors inside it or beside it.
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model.h"

// A pipe would make the open wait, and has no size.
static tenon_status open_regular(const char *path, FILE **out_file, int64_t *out_size) {
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  ENSURE(descriptor >= 0, "%s", strerror(errno));
  struct stat facts;
  const bool is_regular = fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
  *out_file = is_regular ? fdopen(descriptor, "rb") : nullptr;
  if (*out_file == nullptr) close(descriptor);
  ENSURE(is_regular, "it is not a regular file");
  *out_size = facts.st_size;
  return *out_file != nullptr ? TENON_OK : out_of_memory();
}

typedef struct parser {
  tenon_onnx_model *model;
  const char *first_frame;
  bool is_too_deep, is_out_of_memory;
} parser;

static void *allocate_field(tenon_onnx_model *model, size_t size) {
  enum { LEAST_BULK = 64 << 10 };
  if (size < LEAST_BULK || (int64_t)size > model->bulk_bytes - model->bulk_used)
    return malloc(size);
  char *field = model->bulk + model->bulk_used;
  model->bulk_used += tenon_round_up((int64_t)size, sizeof(max_align_t));
  return field;
}

// protobuf-c recurses into nested messages without a limit, but it allocates at each level.
static void *allocate_for_parser(void *user, size_t size) {
  enum { MOST_STACK = 48 << 10 };
  parser *state = user;
  state->is_too_deep |=
      (uintptr_t)state->first_frame - (uintptr_t)__builtin_frame_address(0) > MOST_STACK;
  void *memory = state->is_too_deep ? nullptr : allocate_field(state->model, size);
  state->is_out_of_memory |= memory == nullptr;
  return memory;
}

static void free_for_parser(void *user, void *memory) {
  const tenon_onnx_model *model = ((const parser *)user)->model;
  if ((uintptr_t)memory - (uintptr_t)model->bulk >= (uintptr_t)model->bulk_bytes) free(memory);
}

static tenon_status parse(tenon_onnx_model *model, const uint8_t *bytes, int64_t size) {
  static const char pointer[] = "version https://git-lfs";
  ENSURE(size < (int64_t)sizeof pointer || memcmp(bytes, pointer, sizeof pointer - 1) != 0,
         "it is a Git LFS pointer, not the model itself");
  parser state = {model, __builtin_frame_address(0)};
  model->proto = onnx__model_proto__unpack(
      &(ProtobufCAllocator){allocate_for_parser, free_for_parser, &state}, size, bytes);
  ENSURE(!state.is_too_deep, "its messages are nested too deeply");
  if (state.is_out_of_memory) return out_of_memory();
  ENSURE(
      model->proto != nullptr && model->proto->graph != nullptr && model->proto->n_opset_import > 0,
      "it is cut off, or is not an ONNX model");
  return TENON_OK;
}

static tenon_status read_and_parse(tenon_onnx_model *model, FILE *file, int64_t size) {
  ENSURE(size <= INT32_MAX, "it is over protobuf's limit of 2 GiB; save it with external data");
  model->bulk = allocate(size);
  model->bulk_bytes = size;
  uint8_t *bytes = model->bulk != nullptr ? allocate(size) : nullptr;
  if (bytes == nullptr) return out_of_memory();
  const tenon_status status = parse(model, bytes, (int64_t)fread(bytes, 1, size, file));
  free(bytes);
  return status;
}

tenon_status read_model_file(tenon_onnx_model *model) {
  FILE *file = nullptr;
  int64_t size = 0;
  TENON_TRY(open_regular(model->path, &file, &size));
  const tenon_status status = read_and_parse(model, file, size);
  (void)fclose(file);
  return status;
}

void free_model_file(tenon_onnx_model *model) {
  ProtobufCAllocator allocator = {allocate_for_parser, free_for_parser, &(parser){model}};
  if (model->proto != nullptr) onnx__model_proto__free_unpacked(model->proto, &allocator);
  free(model->bulk);
}

bool find_dtype(int64_t element_type, tenon_dtype *out_dtype) {
  static const struct {
    int64_t element_type;
    tenon_dtype dtype;
  } types[] = {{1, TENON_F32},  {2, TENON_U8},   {3, TENON_I8},   {6, TENON_I32},  {7, TENON_I64},
               {9, TENON_BOOL}, {10, TENON_F16}, {11, TENON_F64}, {16, TENON_BF16}};
  for (int32_t i = 0; i < TENON_COUNT(types); i++) {
    *out_dtype = types[i].dtype;
    if (types[i].element_type == element_type) return true;
  }
  return false;
}

// Whether `resolved` lies under the folder of `path`.
static bool is_beside(const char *resolved, const char *path) {
  char copy[PATH_MAX];
  char folder[PATH_MAX];
  (void)snprintf(copy, sizeof copy, "%s", path);
  if (realpath(dirname(copy), folder) == nullptr) return false;
  const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
  return strncmp(resolved, folder, length) == 0 && resolved[length] == '/';
}

// Where the model is a link, as in a download cache, the folder that it leads to counts too.
static tenon_status resolve(const char *model_path, const char *location, char resolved[PATH_MAX]) {
  char path[PATH_MAX];
  char target[PATH_MAX];
  const char *slash = strrchr(model_path, '/');
  ENSURE(
      location[0] != '/' && strncmp(location, "../", 3) != 0 && strstr(location, "/../") == nullptr,
      "it is outside the model's folder");
  ENSURE(snprintf(path, sizeof path, "%.*s%s", slash != nullptr ? (int)(slash - model_path) + 1 : 0,
                  model_path, location) < PATH_MAX,
         "its path is too long");
  ENSURE(realpath(path, resolved) != nullptr, "%s", strerror(errno));
  ENSURE(is_beside(resolved, model_path) ||
             (realpath(model_path, target) != nullptr && is_beside(resolved, target)),
         "it is outside the model's folder");
  return TENON_OK;
}

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
  for (size_t i = 0; i < proto->n_external_data; i++) {
    if (strcmp(text_or_empty(proto->external_data[i]->key), key) == 0)
      return text_or_empty(proto->external_data[i]->value);
  }
  return nullptr;
}

static tenon_status external_number(const Onnx__TensorProto *proto, const char *key,
                                    int64_t *number) {
  const char *text = external_entry(proto, key);
  if (text == nullptr) return TENON_OK;
  char *end = nullptr;
  *number = strtoll(text, &end, 10);
  ENSURE(end != text && *end == '\0' && *number >= 0, "its %s is '%.40s'", key, text);
  return TENON_OK;
}

static tenon_status read_part(tenon_onnx_model *model, FILE *file, int64_t size, int64_t offset,
                              tenon_tensor *tensor) {
  ENSURE(tensor->bytes <= size - offset,
         "it is cut off: it has %" PRId64 " bytes, and the tensor needs %" PRId64 " from %" PRId64,
         size, tensor->bytes, offset);
  void *data = allocate_in(&model->owner, tensor->bytes, 1);
  if (data == nullptr) return out_of_memory();
  tensor->data = data;
  ENSURE(fseeko(file, offset, SEEK_SET) == 0 &&
             fread(data, 1, tensor->bytes, file) == (size_t)tensor->bytes,
         "it cannot be read to its end");
  return TENON_OK;
}

static tenon_status read_external(tenon_onnx_model *model, const Onnx__TensorProto *proto,
                                  const char *location, tenon_tensor *tensor) {
  int64_t offset = 0;
  int64_t length = tensor->bytes;
  TENON_TRY(external_number(proto, "offset", &offset));
  TENON_TRY(external_number(proto, "length", &length));
  ENSURE(length == tensor->bytes, "its length is %" PRId64 ", but the shape needs %" PRId64, length,
         tensor->bytes);
  char resolved[PATH_MAX];
  TENON_TRY(resolve(model->path, location, resolved));
  FILE *file = nullptr;
  int64_t size = 0;
  TENON_TRY(open_regular(resolved, &file, &size));
  const tenon_status status = read_part(model, file, size, offset, tensor);
  (void)fclose(file);
  return status;
}

// Each element of a type under 32 bits is the low end of an int32.
static tenon_status read_listed(tenon_onnx_model *model, const Onnx__TensorProto *proto,
                                tenon_tensor *tensor) {
  const tenon_dtype dtype = tensor->type.dtype;
  size_t count = proto->n_int32_data;
  tensor->data = proto->int32_data;
  if (dtype == TENON_F32) count = proto->n_float_data, tensor->data = proto->float_data;
  if (dtype == TENON_F64) count = proto->n_double_data, tensor->data = proto->double_data;
  if (dtype == TENON_I64) count = proto->n_int64_data, tensor->data = proto->int64_data;
  ENSURE((int64_t)count == tensor->elements, "it has %zu values, but its shape needs %" PRId64,
         count, tensor->elements);
  const size_t size = tenon_dtype_size(dtype);
  if (size >= sizeof(int32_t)) return TENON_OK;
  char *data = allocate_in(&model->owner, tensor->elements, size);
  if (data == nullptr) return out_of_memory();
  for (size_t i = 0; i < count; i++) memcpy(data + i * size, &proto->int32_data[i], size);
  tensor->data = data;
  return TENON_OK;
}

tenon_status read_tensor(tenon_onnx_model *model, const Onnx__TensorProto *proto,
                         tenon_tensor *out_tensor) {
  ENSURE(proto != nullptr && proto->segment == nullptr, "it is missing, or comes in segments");
  ENSURE(proto->n_dims <= TENON_MAX_RANK, "it has over %d axes", TENON_MAX_RANK);
  tenon_type type = {.rank = (int32_t)proto->n_dims};
  ENSURE(find_dtype(proto->data_type, &type.dtype), "its type is unknown");
  for (int32_t axis = 0; axis < type.rank; axis++) type.shape[axis] = proto->dims[axis];
  TENON_TRY(tenon_tensor_describe(&type, out_tensor));
  if (proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
    const char *location = text_or_empty(external_entry(proto, "location"));
    TENON_TRY(in_context(read_external(model, proto, location, out_tensor),
                         "external data '%.200s'", location));
  } else if (proto->has_raw_data) {
    ENSURE((int64_t)proto->raw_data.len == out_tensor->bytes,
           "it has %zu bytes, but its shape needs %" PRId64, proto->raw_data.len,
           out_tensor->bytes);
    out_tensor->data = proto->raw_data.data;
  } else {
    TENON_TRY(read_listed(model, proto, out_tensor));
  }
  for (int64_t i = 0; type.dtype == TENON_BOOL && i < out_tensor->elements; i++)
    ENSURE(((const uint8_t *)out_tensor->data)[i] <= 1, "it has a bool that is neither 0 nor 1");
  return TENON_OK;
}
