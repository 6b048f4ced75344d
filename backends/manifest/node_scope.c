#include "manifest/node_scope.h"

#include <string.h>

// The sizes that grids have as parameters, and nodes only in their shapes.
static struct {
  const char *op, *name;
  char value[32];
} sizes[] = {{"matmul", "batch", "$y_shape[0]"},
             {"matmul", "m", "$y_shape[1]"},
             {"matmul", "n", "$y_shape[2]"},
             {"matmul", "k", "$a_shape[2 - $transpose_a]"},
             {"fully_connected", "m", "$y_shape[0]"},
             {"fully_connected", "n", "$y_shape[1]"},
             {"fully_connected", "k", "$x_shape[1]"},
             {"gemm", "n", "$b_shape[0]"},
             {"gemm", "k", "$b_shape[1]"},
             {"igemm", "n", "$b_shape[0]"},
             {"igemm", "ks", "$b_shape[1]"},
             {"igemm", "k", "$b_shape[2]"}};

static const char *const numbered_inputs[MAX_NAMED_INPUTS + 1] = {"x0", "x1", "x2", "x3",
                                                                  "x4", "x5", "x6", "x7"};

const tenon_tensor *node_input(const tenon_node *node, int32_t index) {
  return node != nullptr && index < node->input_count ? node->inputs[index] : nullptr;
}

const tenon_tensor *node_output(const tenon_node *node, int32_t index) {
  return node != nullptr && index < node->output_count ? node->outputs[index] : nullptr;
}

// Binds NAMESUFFIX to the value that it returns. The last binding takes whatever has no room.
static cJSON *bind(node_scope *grown, const char *name, const char *suffix) {
  const int32_t at = (int32_t)tenon_min(grown->names.count++, MAX_BINDINGS - 1);
  (void)snprintf(grown->spelled[at], sizeof grown->spelled[at], "%s%s", name, suffix);
  grown->names.bindings[at].name = grown->spelled[at];
  grown->names.bindings[at].value = grown->values[at];
  return grown->values[at];
}

static void set_number(cJSON *value, double number) {
  *value = (cJSON){.type = cJSON_Number, .valuedouble = number};
}

// One of `integers` and `reals` is nullptr.
static void set_list(cJSON *list, int32_t count, const int64_t *integers, const double *reals) {
  *list = (cJSON){.type = cJSON_Array};
  cJSON **link = &list->child;
  for (int32_t i = 0; i < count; i++) {
    *link = &list[1 + i];
    set_number(*link, integers != nullptr ? (double)integers[i] : reals[i]);
    link = &(*link)->next;
  }
}

// Fields share words, as in accumulate's f16, so all of them are numbered in one list.
static int32_t number_word(node_scope *grown, const char *word) {
  int32_t at = 0;
  while (grown->words[at] != nullptr && strcmp(grown->words[at], word) != 0) at++;
  if (at < MAX_WORDS) grown->words[at] = word;
  return at;
}

static void bind_field(node_scope *grown, const tenon_field *field, const void *from) {
  cJSON *value = bind(grown, field->name, "");
  const tenon_list *list = from;
  switch (field->kind) {
    case TENON_FIELD_INT: set_list(value, field->count, from, nullptr); break;
    case TENON_FIELD_REAL: set_list(value, field->count, nullptr, from); break;
    case TENON_FIELD_LIST:
      set_list(value, list->count, list->values, nullptr);
      set_number(bind(grown, field->name, "_count"), list->count);
      return;
    case TENON_FIELD_BOOL: set_number(value, *(const bool *)from); return;
    case TENON_FIELD_WORD:
      for (const char *const *word = field->words; *word != nullptr; word++)
        number_word(grown, *word);
      set_number(value, number_word(grown, field->words[*(const int32_t *)from]));
      return;
  }
  if (field->count == 1) set_number(value, value[1].valuedouble);
}

static void bind_tensor(node_scope *grown, const char *name, const tenon_tensor *tensor) {
  static const tenon_tensor absent = {.elements = 0};
  if (tensor == nullptr) tensor = &absent;
  const tenon_type *type = &tensor->type;
  const bool has_scale = type->dtype == TENON_QS8 || type->dtype == TENON_QU8;
  set_list(bind(grown, name, "_shape"), type->rank, type->shape, nullptr);
  set_number(bind(grown, name, "_rank"), type->rank);
  set_number(bind(grown, name, "_size"), (double)tensor->elements);
  set_number(bind(grown, name, "_dtype"), type->dtype);
  set_number(bind(grown, name, "_scale"), has_scale ? type->quantization.scale : 1);
  set_number(bind(grown, name, "_zero_point"), has_scale ? type->quantization.zero_point : 0);
}

static void bind_node(node_scope *grown, const tenon_op_info *op, const tenon_node *node) {
  for (int32_t i = 0; i < TENON_COUNT(sizes); i++) {
    if (strcmp(sizes[i].op, op->name) != 0) continue;
    *bind(grown, sizes[i].name, "") = (cJSON){.type = cJSON_String, .valuestring = sizes[i].value};
  }
  const char *attrs = node != nullptr ? node->attrs : op->defaults;
  for (int32_t i = 0; i < op->field_count; i++)
    bind_field(grown, &op->fields[i], attrs + op->fields[i].offset);
  for (int32_t i = 0; op->outputs[i] != nullptr; i++)
    bind_tensor(grown, op->outputs[i], node_output(node, i));
  for (int32_t i = 0; grown->inputs[i] != nullptr; i++)
    bind_tensor(grown, grown->inputs[i], node_input(node, i));
  if (op->variadic) set_number(bind(grown, "count", ""), node != nullptr ? node->input_count : 0);
  const tenon_scaling scaling = node != nullptr ? node->scaling : (tenon_scaling){nullptr};
  set_number(bind(grown, "multiplier", ""), scaling.count > 0 ? scaling.multipliers[0] : 1);
  set_number(bind(grown, "low", ""), scaling.low);
  set_number(bind(grown, "high", ""), scaling.high);
}

static tenon_status find_refusal(node_scope *within) {
  char *const *reason = within->entry->reasons;
  const cJSON *condition = nullptr;
  within->refusal = nullptr;
  cJSON_ArrayForEach(condition, member(within->entry->json, "when")) {
    int64_t value = 0;
    TENON_TRY(in_context(read_int(&within->names, condition, &value), "when"));
    if (value == 0 && within->node != nullptr) {
      within->refusal = *reason;
      break;
    }
    reason++;
  }
  return TENON_OK;
}

tenon_status node_scope_start(const manifest_entry *entry, const tenon_node *node,
                              node_scope *out) {
  out->names = (scope){.tile = entry->row.tile,
                       .noun = "name",
                       .words = out->words,
                       .is_rehearsal = node == nullptr};
  out->entry = entry;
  out->node = node;
  out->inputs = entry->op->variadic ? numbered_inputs : entry->op->inputs;
  memset(out->words, 0, sizeof out->words);
  memcpy(out->words, entry->owner->host->dtype_names, TENON_DTYPE_COUNT * sizeof(char *));
  for (int32_t i = 0; i < MAX_LOOPS; i++) set_number(bind(out, "", ""), 0);
  // The entry's own names come first, so that none that a later release adds can hide them.
  const cJSON *let = nullptr;
  cJSON_ArrayForEach(let, member(entry->json, "let")) {
    out->names.bindings[out->names.count].name = let->string;
    out->names.bindings[out->names.count++].value = let;
  }
  const int32_t first_size = out->names.count;
  bind_node(out, entry->op, node);
  ENSURE(out->names.count <= MAX_BINDINGS, "with the operator's, it has more than %d names",
         MAX_BINDINGS);
  // Loops read the sizes many times, so those become numbers now.
  for (int32_t i = first_size; node != nullptr && cJSON_IsString(out->values[i]); i++) {
    int64_t size = 0;
    TENON_TRY(read_int(&out->names, out->values[i], &size));
    set_number(out->values[i], (double)size);
  }
  return find_refusal(out);
}

const char *refuse_by_entry(const tenon_step *step) {
  const manifest_entry *entry = step->kernel->data;
  const tenon_node *node = step->node;
  const tenon_tensor *weights = node_input(node, TENON_INPUT_W);
  const bool per_channel = weights != nullptr && weights->type.dtype == TENON_QC8;
  if (!tenon_dtype_in(per_channel ? TENON_QC8 : node->inputs[0]->type.dtype, entry->dtypes))
    return per_channel ? "it takes no qc8 weights" : "it takes only qc8 weights";
  if (node->input_count > MAX_NAMED_INPUTS) return "a manifest names at most 8 inputs";
  node_scope within;
  return node_scope_start(entry, node, &within) == TENON_OK ? within.refusal : nullptr;
}

tenon_status read_size(const node_scope *within, const cJSON *owner, const char *key,
                       int64_t *out) {
  *out = 0;
  if (member(owner, key) == nullptr) return TENON_OK;
  TENON_TRY(in_context(read_int(&within->names, member(owner, key), out), "%s", key));
  ENSURE(*out >= 0 && *out <= TENON_MAX_BYTES, "%s is %" PRId64 ", but must be from 0 to 2^48", key,
         *out);
  return TENON_OK;
}
