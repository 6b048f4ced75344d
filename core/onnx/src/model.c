// Opening a model: all that can be checked and resolved before any size is known.
#include "model.h"

#include <stdlib.h>
#include <string.h>

#include "importers.h"

void *allocate_in(allocation **owner, int64_t count, size_t size) {
  allocation *block = calloc(1, sizeof *block + count * size);
  if (block == nullptr) return nullptr;
  block->next = *owner;
  *owner = block;
  return block + 1;
}

void free_all(allocation *owner) {
  while (owner != nullptr) {
    allocation *next = owner->next;
    free(owner);
    owner = next;
  }
}

static int compare_values(const void *a, const void *b) {
  return strcmp(((const model_value *)a)->name, ((const model_value *)b)->name);
}

static int64_t find_value(const tenon_onnx_model *model, const char *name) {
  const model_value key = {.name = text_or_empty(name)};
  const model_value *found =
      bsearch(&key, model->values, model->value_count, sizeof key, compare_values);
  return found != nullptr ? found - model->values : ABSENT;
}

static void add_value(tenon_onnx_model *model, model_value value) {
  if (text_or_empty(value.name)[0] != '\0') model->values[model->value_count++] = value;
}

static bool is_plain_input(const model_value *value) {
  return value->producer == nullptr && value->initializer == nullptr;
}

// An initializer may be listed as an input too, and then counts as a constant.
static tenon_status sort_values(tenon_onnx_model *model) {
  qsort(model->values, model->value_count, sizeof(model_value), compare_values);
  const int64_t count = model->value_count;
  model->value_count = 0;
  for (const model_value *next = model->values; next < model->values + count; next++) {
    model_value *last = &model->values[tenon_max(model->value_count - 1, 0)];
    if (model->value_count == 0 || compare_values(last, next) != 0) {
      model->values[model->value_count++] = *next;
      continue;
    }
    ENSURE(last->producer == nullptr && next->producer == nullptr &&
               is_plain_input(last) != is_plain_input(next),
           "'%.200s' is defined twice", next->name);
    if (is_plain_input(last)) *last = *next;
  }
  return TENON_OK;
}

static tenon_status collect_values(tenon_onnx_model *model) {
  const Onnx__GraphProto *graph = model->proto->graph;
  size_t room = graph->n_input + graph->n_initializer + graph->n_sparse_initializer;
  for (size_t i = 0; i < graph->n_node; i++) room += graph->node[i]->n_output;
  model->node_count = (int64_t)graph->n_node;
  model->values = allocate_in(&model->owner, (int64_t)room, sizeof(model_value));
  model->nodes = allocate_in(&model->owner, model->node_count, sizeof(model_node));
  if (model->values == nullptr || model->nodes == nullptr) return out_of_memory();
  for (size_t i = 0; i < graph->n_input; i++)
    add_value(model, (model_value){graph->input[i]->name});
  for (size_t i = 0; i < graph->n_initializer; i++)
    add_value(model, (model_value){graph->initializer[i]->name, nullptr, graph->initializer[i]});
  for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
    const Onnx__TensorProto *values = graph->sparse_initializer[i]->values;
    if (values != nullptr) add_value(model, (model_value){values->name, nullptr, values});
  }
  for (size_t i = 0; i < graph->n_node; i++) {
    const Onnx__NodeProto *proto = graph->node[i];
    const char *name = text_or_empty(proto->name);
    if (name[0] == '\0' && proto->n_output > 0) name = proto->output[0];
    model->nodes[i] = (model_node){{name, text_or_empty(proto->op_type)}, proto};
    for (size_t j = 0; j < proto->n_output; j++)
      add_value(model, (model_value){proto->output[j], &model->nodes[i]});
  }
  return sort_values(model);
}

static tenon_status link_node(tenon_onnx_model *model, model_node *node) {
  const Onnx__NodeProto *proto = node->proto;
  node->input_count = (int64_t)proto->n_input;
  node->output_count = (int64_t)proto->n_output;
  node->inputs =
      allocate_in(&model->owner, node->input_count + node->output_count, sizeof(int64_t));
  if (node->inputs == nullptr) return out_of_memory();
  node->outputs = node->inputs + node->input_count;
  for (int64_t i = 0; i < node->output_count; i++)
    node->outputs[i] = find_value(model, proto->output[i]);
  for (int64_t i = 0; i < node->input_count; i++) {
    node->inputs[i] = find_value(model, proto->input[i]);
    if (proto->input[i][0] == '\0') continue;
    ENSURE(node->inputs[i] != ABSENT, "nothing defines its input '%.200s'", proto->input[i]);
    model_value *value = &model->values[node->inputs[i]];
    ENSURE(value->producer == nullptr || value->producer < node,
           "its input '%.200s' is defined only later: the nodes are unsorted, or form a cycle",
           value->name);
    value->is_read = true;
  }
  return TENON_OK;
}

static tenon_status read_port(const tenon_onnx_model *model, const Onnx__ValueInfoProto *proto,
                              model_port *port) {
  *port = (model_port){{text_or_empty(proto->name), {TENON_DTYPE_COUNT, -1}},
                       find_value(model, proto->name)};
  ENSURE(port->value != ABSENT, "nothing defines it");
  // check_support reports what is no tensor, or has another type of element.
  if (proto->type == nullptr || proto->type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
    return TENON_OK;
  tenon_type *type = &port->info.type;
  (void)find_dtype(proto->type->tensor_type->elem_type, &type->dtype);
  const Onnx__TensorShapeProto *shape = proto->type->tensor_type->shape;
  if (shape == nullptr) return TENON_OK;
  ENSURE(shape->n_dim <= TENON_MAX_RANK, "it has over %d axes", TENON_MAX_RANK);
  type->rank = (int32_t)shape->n_dim;
  for (int32_t axis = 0; axis < type->rank; axis++) {
    const Onnx__TensorShapeProto__Dimension *size = shape->dim[axis];
    const bool is_number = size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    type->shape[axis] = is_number ? tenon_max(size->dim_value, -1) : -1;
    // Converters write "?" for sizes that have nothing in common.
    if (size->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM &&
        size->dim_param[0] != '\0' && strcmp(size->dim_param, "?") != 0)
      port->info.symbols[axis] = size->dim_param;
  }
  return TENON_OK;
}

static tenon_status read_ports(tenon_onnx_model *model) {
  const Onnx__GraphProto *graph = model->proto->graph;
  model->inputs = allocate_in(&model->owner, (int64_t)graph->n_input, sizeof(model_port));
  model->outputs = allocate_in(&model->owner, (int64_t)graph->n_output, sizeof(model_port));
  if (model->inputs == nullptr || model->outputs == nullptr) return out_of_memory();
  for (size_t i = 0; i < graph->n_input; i++) {
    model_port *port = &model->inputs[model->input_count];
    TENON_TRY(in_context(read_port(model, graph->input[i], port), "input '%.200s'",
                         text_or_empty(graph->input[i]->name)));
    model->input_count += is_plain_input(&model->values[port->value]);
  }
  ENSURE(graph->n_output > 0, "it has no output");
  for (size_t i = 0; i < graph->n_output; i++) {
    model_port *port = &model->outputs[model->output_count++];
    TENON_TRY(in_context(read_port(model, graph->output[i], port), "output '%.200s'",
                         text_or_empty(graph->output[i]->name)));
    model->values[port->value].is_read = true;
  }
  return TENON_OK;
}

static tenon_status read_tensors(tenon_onnx_model *model) {
  for (model_value *each = model->values; each < model->values + model->value_count; each++) {
    if (each->initializer == nullptr || !each->is_read) continue;
    TENON_TRY(in_context(read_tensor(model, each->initializer, &each->tensor),
                         "initializer '%.200s'", each->name));
  }
  for (model_node *each = model->nodes; each < model->nodes + model->node_count; each++) {
    const Onnx__AttributeProto *value = find_attribute(each, "value");
    if (value == nullptr || value->type != ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__TENSOR) continue;
    TENON_TRY(in_context(read_tensor(model, value->t, &each->tensor), "the value of node '%.200s'",
                         each->info.name));
  }
  return TENON_OK;
}

static void mark_needed_values(tenon_onnx_model *model) {
  for (const model_node *each = model->nodes + model->node_count; each-- > model->nodes;) {
    bool needs_all = false;
    for (int64_t i = 0; i < each->output_count; i++)
      needs_all |= each->outputs[i] != ABSENT && model->values[each->outputs[i]].needs_values;
    for (int64_t i = 0; i < each->input_count; i++) {
      const char role = input_role(each->importer, i);
      if (each->inputs[i] != ABSENT && (role == 'c' || (role == 'x' && needs_all)))
        model->values[each->inputs[i]].needs_values = true;
    }
  }
  for (model_port *each = model->inputs; each < model->inputs + model->input_count; each++)
    each->info.needs_values = model->values[each->value].needs_values;
}

static tenon_status open_model(tenon_onnx_model *model) {
  TENON_TRY(read_model_file(model));
  TENON_TRY(collect_values(model));
  for (model_node *each = model->nodes; each < model->nodes + model->node_count; each++)
    TENON_TRY(in_context(link_node(model, each), "node '%.200s'", each->info.name));
  TENON_TRY(read_ports(model));
  TENON_TRY(check_support(model));
  mark_needed_values(model);
  return read_tensors(model);
}

tenon_status tenon_onnx_open(const char *path, tenon_onnx_model **out_model) {
  ENSURE(path != nullptr && out_model != nullptr, "tenon_onnx_open: an argument is NULL");
  *out_model = calloc(1, sizeof **out_model);
  if (*out_model == nullptr) return out_of_memory();
  (*out_model)->path = path;
  const tenon_status status = in_context(open_model(*out_model), "%s", path);
  (*out_model)->path = nullptr;
  if (status != TENON_OK) {
    tenon_onnx_close(*out_model);
    *out_model = nullptr;
  }
  return status;
}

void tenon_onnx_close(tenon_onnx_model *model) {
  if (model == nullptr) return;
  free_model_file(model);
  free_all(model->owner);
  free(model);
}

const tenon_onnx_port *tenon_onnx_input_at(const tenon_onnx_model *model, int64_t index) {
  if (model == nullptr || index < 0 || index >= model->input_count) return nullptr;
  return &model->inputs[index].info;
}

const tenon_onnx_port *tenon_onnx_output_at(const tenon_onnx_model *model, int64_t index) {
  if (model == nullptr || index < 0 || index >= model->output_count) return nullptr;
  return &model->outputs[index].info;
}

const tenon_onnx_node *tenon_onnx_node_at(const tenon_onnx_model *model, int64_t index) {
  if (model == nullptr || index < 0 || index >= model->node_count) return nullptr;
  return &model->nodes[index].info;
}
