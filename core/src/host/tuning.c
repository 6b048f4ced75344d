#include "host/tuning.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "host/backend.h"
#include "ops/op.h"

typedef struct tuned_node {
  uint64_t signature;
  const char *variant;
} tuned_node;

static uint64_t hash_tensor(const tenon_tensor *tensor, uint64_t hash) {
  const tenon_type *type = &tensor->type;
  const int32_t facts[] = {(int32_t)type->dtype, type->rank, tensor->data != nullptr};
  hash = XXH3_64bits_withSeed(facts, sizeof facts, hash);
  return XXH3_64bits_withSeed(type->shape, type->rank * sizeof(int64_t), hash);
}

static uint64_t hash_field(const tenon_field *field, const char *attrs) {
  const void *member = attrs + field->offset;
  const tenon_list *list = member;
  const uint64_t name = XXH3_64bits(field->name, strlen(field->name));
  switch (field->kind) {
    case TENON_FIELD_INT: return XXH3_64bits_withSeed(member, field->count * sizeof(int64_t), name);
    case TENON_FIELD_BOOL: return XXH3_64bits_withSeed(member, sizeof(bool), name);
    case TENON_FIELD_WORD: return XXH3_64bits_withSeed(member, sizeof(int32_t), name);
    case TENON_FIELD_LIST:
      return XXH3_64bits_withSeed(list->values, list->count * sizeof(int64_t), name);
    default: return 0;
  }
}

uint64_t node_signature(const tenon_node *described) {
  const tenon_op_info *op = &find_op(described->op)->info;
  uint64_t hash = hash_tensor(described->outputs[0], XXH3_64bits(op->name, strlen(op->name)));
  for (int32_t i = 0; i < (op->variadic ? described->input_count : op->required_inputs); i++)
    hash = hash_tensor(described->inputs[i], hash);
  for (int32_t i = 0; i < op->field_count; i++)
    hash += hash_field(&op->fields[i], described->attrs) - hash_field(&op->fields[i], op->defaults);
  return hash;
}

static int compare_nodes(const void *a, const void *b) {
  const uint64_t first = ((const tuned_node *)a)->signature;
  const uint64_t second = ((const tuned_node *)b)->signature;
  return (first > second) - (first < second);
}

const char *tuning_find(const tuning *table, uint64_t signature) {
  if (table->count == 0) return nullptr;
  const tuned_node key = {signature};
  const tuned_node *found = bsearch(&key, table->nodes, table->count, sizeof key, compare_nodes);
  return found != nullptr ? found->variant : nullptr;
}

// Returns the length of what is left.
static size_t trim(const char **text) {
  while (isspace((unsigned char)**text)) ++*text;
  size_t length = strlen(*text);
  while (length > 0 && isspace((unsigned char)(*text)[length - 1])) length--;
  return length;
}

static bool same_name(const char *a, const char *b) {
  const size_t length = trim(&a);
  return trim(&b) == length && strncasecmp(a, b, length) == 0;
}

typedef struct reader {
  tenon_backend *backend;
  bool is_our_backend, is_ours, has_part;
} reader;

// A variant that the backend lacks, as with another option or build, is passed over.
static tenon_status add_node(tenon_backend *backend, uint64_t signature, const char *variant) {
  tuning *table = &backend->tuning;
  int32_t row = 0;
  while (row < backend->instance.kernel_count && !same_name(backend->kernels[row].name, variant))
    row++;
  if (row == backend->instance.kernel_count) return TENON_OK;
  if (table->count == table->room) {
    tuned_node *grown = reallocarray(table->nodes, 2 * table->room + 64, sizeof *grown);
    if (grown == nullptr) return fail_no_memory();
    *table = (tuning){grown, table->count, 2 * table->room + 64};
  }
  table->nodes[table->count++] = (tuned_node){signature, backend->kernels[row].name};
  return TENON_OK;
}

static tenon_status read_line(reader *at, char *line) {
  line += strspn(line, " \t\r\n");
  if (*line == '\0' || *line == '#') return TENON_OK;
  if (strncasecmp(line, "backend ", 8) == 0) {
    at->is_our_backend = same_name(line + 8, at->backend->info.name);
    at->is_ours = false;
    return TENON_OK;
  }
  if (strncasecmp(line, "device", 6) == 0) {
    const char *device = at->backend->info.device;
    at->is_ours = at->is_our_backend && same_name(line + 6, device != nullptr ? device : "");
    at->has_part |= at->is_ours;
    return TENON_OK;
  }
  char *variant = nullptr;
  const uint64_t signature = strtoull(line, &variant, 16);
  REQUIRE(variant == line + 16 && isblank((unsigned char)*variant),
          "a backend, a device, or a node's 16 hexadecimal digits and its variant are needed");
  char *comment = strstr(variant, " #");
  if (comment != nullptr) *comment = '\0';
  return at->is_ours ? add_node(at->backend, signature, variant) : TENON_OK;
}

static tenon_status read_file(reader *at, FILE *file, int64_t *number) {
  char first[32] = "";
  REQUIRE(fgets(first, sizeof first, file) != nullptr || ferror(file) == 0, "%s", strerror(errno));
  REQUIRE(same_name(first + (strncmp(first, "\xef\xbb\xbf", 3) == 0 ? 3 : 0), "tenon-tuning 1"),
          "a tuning file starts with 'tenon-tuning 1', and is saved as UTF-8");
  char *line = nullptr;
  size_t room = 0;
  tenon_status status = TENON_OK;
  while (status == TENON_OK && !feof(file) && getline(&line, &room, file) >= 0) {
    ++*number;
    status = read_line(at, line);
  }
  free(line);
  REQUIRE(ferror(file) == 0, "%s", strerror(errno));
  return status;
}

tenon_status tuning_load(tenon_backend *backend, const char *path) {
  FILE *file = fopen(path, "rbe");
  REQUIRE(file != nullptr, "cannot read the tuning file %s: %s", path, strerror(errno));
  reader at = {backend};
  int64_t number = 1;
  const tenon_status status = read_file(&at, file, &number);
  (void)fclose(file);
  if (status != TENON_OK)
    return tenon_fail(status, "%s, line %" PRId64 ": %s", path, number, tenon_error_message());
  tuning *table = &backend->tuning;
  if (table->count > 0) qsort(table->nodes, table->count, sizeof(tuned_node), compare_nodes);
  if (!at.has_part) {
    backend->host.log(&backend->host, TENON_LOG_WARNING, "%s has no times for backend %s on %s",
                      path, backend->info.name, backend->info.device);
  }
  return TENON_OK;
}
