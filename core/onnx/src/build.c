// tenon_onnx_build: settles the inputs' sizes, then imports each node that an output depends on.
#include <stdlib.h>
#include <string.h>

#include "importers.h"

typedef struct symbols {
  tenon_onnx_dimension *bound;
  int64_t count;
} symbols;

static const tenon_onnx_dimension *find_symbol(const symbols *known, const char *name) {
  for (int64_t i = 0; name != nullptr && i < known->count; i++) {
    if (strcmp(known->bound[i].name, name) == 0) return &known->bound[i];
  }
  return nullptr;
}

static tenon_status bind_symbol(symbols *known, tenon_onnx_dimension given) {
  const tenon_onnx_dimension *earlier = find_symbol(known, given.name);
  if (earlier == nullptr) known->bound[known->count++] = given;
  ENSURE(earlier == nullptr || earlier->size == given.size,
         "dimension '%.200s' is %" PRId64 ", but is %" PRId64 " elsewhere", given.name, given.size,
         earlier->size);
  return TENON_OK;
}

static tenon_status check_fit(const tenon_type *type, const tenon_type *declared) {
  bool fits =
      type->dtype == declared->dtype && (declared->rank < 0 || type->rank == declared->rank);
  for (int32_t axis = 0; fits && axis < declared->rank; axis++)
    fits = declared->shape[axis] < 0 || type->shape[axis] == declared->shape[axis];
  ENSURE(fits, "it is %s, but the model declares %s", print_type(type).text,
         print_type(declared).text);
  return TENON_OK;
}

static tenon_status bind_sizes(const tenon_onnx_port *port, const tenon_type *type,
                               symbols *known) {
  TENON_TRY(tenon_tensor_describe(type, &(tenon_tensor){.elements = 0}));
  TENON_TRY(check_fit(type, &port->type));
  for (int32_t axis = 0; axis < port->type.rank; axis++) {
    if (port->symbols[axis] != nullptr)
      TENON_TRY(bind_symbol(known, (tenon_onnx_dimension){port->symbols[axis], type->shape[axis]}));
  }
  return TENON_OK;
}

// Names in a model differ by letter case too, so the hint's own match does not count.
static bool offer(name_hint *hint, const char *valid) {
  if (strcmp(hint->wrong, valid) == 0) return true;
  if (hint_offer(hint, valid)) *hint = (name_hint){hint->wrong, valid, 0, "..."};
  return false;
}

static tenon_status take_dimension(const tenon_onnx_model *model, tenon_onnx_dimension given,
                                   symbols *known) {
  ENSURE(given.name != nullptr && given.size >= 0, "a dimension has no name, or a negative size");
  name_hint hint = {.wrong = given.name};
  for (int64_t i = 0; i < model->input_count * TENON_MAX_RANK; i++) {
    const char *symbol = model->inputs[i / TENON_MAX_RANK].info.symbols[i % TENON_MAX_RANK];
    if (symbol != nullptr && offer(&hint, symbol)) return bind_symbol(known, given);
  }
  return hint_fail(&hint, "dimension");
}

static tenon_status take_input(const tenon_onnx_model *model, const tenon_onnx_input *given,
                               const tenon_onnx_input **by_port, symbols *known) {
  ENSURE(given->name != nullptr, "an input has no name");
  name_hint hint = {.wrong = given->name};
  for (int64_t i = 0; i < model->input_count; i++) {
    const tenon_onnx_port *port = &model->inputs[i].info;
    if (!offer(&hint, port->name)) continue;
    ENSURE(by_port[i] == nullptr, "input '%.200s' is given twice", port->name);
    by_port[i] = given;
    return in_context(bind_sizes(port, &given->type, known), "input '%.200s'", port->name);
  }
  return hint_fail(&hint, "input");
}

static tenon_status add_input(builder *b, const model_port *port, const tenon_onnx_input *given,
                              const symbols *known) {
  tenon_type type = given != nullptr ? given->type : port->info.type;
  ENSURE(type.rank >= 0, "the model leaves its shape open");
  for (int32_t axis = 0; axis < type.rank; axis++) {
    const char *name = port->info.symbols[axis];
    const tenon_onnx_dimension *symbol = find_symbol(known, name);
    if (symbol != nullptr) type.shape[axis] = symbol->size;
    ENSURE(type.shape[axis] >= 0, "nothing gives the size of its axis %d, '%.200s'", axis,
           name != nullptr ? name : "?");
  }
  ENSURE(!port->info.needs_values ||
             (given != nullptr && (given->data != nullptr || span(&type, 0, type.rank) == 0)),
         "a shape or a weight comes from it, so its values must be given when the model is built");
  b->values[port->value] = port->info.needs_values ? constant(b, &type, given->data)
                                                   : placeholder(b, port->info.name, &type);
  return b->status;
}

static tenon_status add_inputs(builder *b, const tenon_onnx_options *options) {
  const tenon_onnx_model *model = b->model;
  const tenon_onnx_input **by_port = scratch(b, model->input_count, sizeof(tenon_onnx_input *));
  symbols known = {scratch(b, model->input_count * TENON_MAX_RANK, sizeof(tenon_onnx_dimension))};
  if (by_port == nullptr || known.bound == nullptr) return b->status;
  for (int32_t i = 0; i < options->dimension_count; i++)
    TENON_TRY(take_dimension(model, options->dimensions[i], &known));
  for (int32_t i = 0; i < options->input_count; i++)
    TENON_TRY(take_input(model, &options->inputs[i], by_port, &known));
  for (int64_t i = 0; i < model->input_count; i++) {
    TENON_TRY(in_context(add_input(b, &model->inputs[i], by_port[i], &known), "input '%.200s'",
                         model->inputs[i].info.name));
  }
  return TENON_OK;
}

static bool is_needed(builder *b, const model_node *node) {
  b->node = node;
  bool is_read = false;
  for (int64_t i = 0; i < node->output_count; i++) is_read |= is_wanted(b, i);
  return is_read;
}

// `is_output` is set for the values that are read from `end` on.
static void count_readers(builder *b, const model_node *end, bool *is_output) {
  const tenon_onnx_model *model = b->model;
  for (int64_t i = 0; i < model->output_count; i++) {
    b->readers[model->outputs[i].value]++;
    is_output[model->outputs[i].value] = true;
  }
  for (const model_node *each = model->nodes + model->node_count; each-- > model->nodes;) {
    if (!is_needed(b, each)) continue;
    for (int64_t i = 0; i < each->input_count; i++) {
      if (each->inputs[i] == ABSENT) continue;
      b->readers[each->inputs[i]]++;
      is_output[each->inputs[i]] |= each >= end;
    }
  }
}

static tenon_status import_node(builder *b, const model_node *node) {
  if (!is_needed(b, node)) return TENON_OK;
  for (int64_t i = 0; i < node->input_count; i++) {
    ENSURE(
        input(b, i) == nullptr || input(b, i)->is_constant || input_role(node->importer, i) != 'c',
        "its input %" PRId64 " must be a constant", i);
  }
  set_output(b, 0, node->importer->import(b, input(b, 0)));
  return b->status;
}

static tenon_status add_output(builder *b, const char *name, operand *y) {
  const tenon_value *value = value_of(b, y);
  return b->status != TENON_OK ? b->status : tenon_function_add_output(b->function, name, value);
}

static tenon_status add_declared_output(builder *b, const model_port *port) {
  operand *y = b->values[port->value];
  b->node = b->model->values[port->value].producer;
  TENON_TRY(check_fit(&y->type, &port->info.type));
  return add_output(b, port->info.name, y);
}

static tenon_status build(builder *b, const tenon_onnx_options *options) {
  const tenon_onnx_model *model = b->model;
  b->values = scratch(b, model->value_count, sizeof(operand *));
  b->readers = scratch(b, model->value_count, sizeof(int64_t));
  bool *is_output = scratch(b, model->value_count, sizeof(bool));
  if (b->values == nullptr || b->readers == nullptr || is_output == nullptr) return b->status;
  const bool is_whole = options->node_count == 0;
  const model_node *end = model->nodes + (is_whole ? model->node_count : options->node_count);
  count_readers(b, end, is_output);
  b->node = nullptr;
  TENON_TRY(tenon_module_add_function(b->module, &b->function));
  TENON_TRY(add_inputs(b, options));
  for (int64_t i = 0; i < model->value_count; i++) {
    const model_value *each = &model->values[i];
    if (each->initializer != nullptr && each->is_read)
      b->values[i] = constant(b, &each->tensor.type, each->tensor.data);
  }
  TENON_TRY(b->status);
  for (const model_node *each = model->nodes; each < end; each++)
    TENON_TRY(
        in_context(import_node(b, each), "node '%.200s' (%s)", each->info.name, each->info.op));
  for (int64_t i = 0; is_whole && i < model->output_count; i++) {
    TENON_TRY(in_context(add_declared_output(b, &model->outputs[i]), "output '%.200s'",
                         model->outputs[i].info.name));
  }
  for (int64_t i = 0; !is_whole && i < model->value_count; i++) {
    b->node = model->values[i].producer;
    if (is_output[i] && b->node != nullptr && b->node < end)
      TENON_TRY(add_output(b, model->values[i].name, b->values[i]));
  }
  return TENON_OK;
}

tenon_status tenon_onnx_build(const tenon_onnx_model *model, tenon_module *module,
                              const tenon_onnx_options *options, tenon_function **out_function) {
  static const int64_t zero = 0;
  ENSURE(model != nullptr && module != nullptr && out_function != nullptr,
         "tenon_onnx_build: an argument is NULL");
  tenon_onnx_options given = {};
  ENSURE(options == nullptr || options->struct_size > sizeof(size_t), "struct_size is not set");
  if (options != nullptr)
    memcpy(&given, options, tenon_min((int64_t)options->struct_size, sizeof given));
  ENSURE((given.inputs != nullptr || given.input_count <= 0) &&
             (given.dimensions != nullptr || given.dimension_count <= 0),
         "tenon_onnx_build: a list is NULL");
  ENSURE(given.node_count >= 0 && given.node_count <= model->node_count,
         "node_count is %" PRId64 ", but the model has %" PRId64 " nodes", given.node_count,
         model->node_count);
  builder b = {
      model, module,
      .constant_bytes = given.constant_bytes > 0 ? given.constant_bytes : tenon_host_memory(),
      .nothing = {.elements = 1, .is_constant = true, .data = &zero}};
  const tenon_status status = build(&b, &given);
  tenon_backend_close(b.interpreter);
  for (const storage *each = b.storages; each != nullptr; each = each->next) free(each->data);
  free_all(b.owner);
  *out_function = status == TENON_OK ? b.function : nullptr;
  return status;
}
