#include "model/model_grid.h"

#include <stdlib.h>
#include <string.h>

#include "check/problem.h"
#include "grid/case_id.h"

static tenon_status settle_sizes(const tenon_onnx_port *port, const cJSON *sizes,
                                 tenon_type *type) {
  enum { USUAL_SIZE = 32 };
  ENSURE(!port->needs_values, "a shape or a weight comes from it, so it cannot be drawn at random");
  ENSURE(type->rank >= 0, "the model leaves its rank open");
  for (int32_t axis = 0; axis < type->rank; axis++) {
    if (type->shape[axis] >= 0) continue;
    const cJSON *given = cJSON_GetObjectItemCaseSensitive(sizes, port->symbols[axis]);
    type->shape[axis] = axis == 0 ? 1 : USUAL_SIZE;
    if (given != nullptr) TENON_TRY(read_int(&(scope){.count = 0}, given, &type->shape[axis]));
  }
  return TENON_OK;
}

// Integers may be indices or a mask, and 0 and 1 are valid as both. Bytes are pixels or codes.
static tenon_status draw_input(problem *drawn, pool *owner, tenon_onnx_input *input) {
  tenon_tensor tensor;
  TENON_TRY(tenon_tensor_describe(&input->type, &tensor));
  const tenon_dtype dtype = input->type.dtype;
  char *data = tensor.bytes <= tenon_host_memory() / 4 ? pool_take(owner, tensor.bytes) : nullptr;
  if (data == nullptr) return out_of_memory();
  for (int64_t i = 0; i < tensor.elements; i++) {
    const double value =
        tenon_dtype_in(dtype, TENON_DTYPES_FLOAT)
            ? 2 * random_fraction(drawn) - 1
            : (double)random_below(drawn, dtype == TENON_U8 || dtype == TENON_I8 ? 128 : 2);
    tenon_narrow(dtype, &value, 1, data + i * tenon_dtype_size(dtype));
  }
  input->data = data;
  return TENON_OK;
}

static tenon_status check_symbol(const tenon_onnx_model *model, const char *name) {
  name_hint hint = {.wrong = name};
  for (int32_t i = 0; i < count_model_inputs(model) * TENON_MAX_RANK; i++) {
    const char *symbol =
        tenon_onnx_input_at(model, i / TENON_MAX_RANK)->symbols[i % TENON_MAX_RANK];
    if (symbol != nullptr && hint_offer(&hint, symbol) && strcmp(symbol, name) == 0)
      return TENON_OK;
  }
  return hint_fail(&hint, "dimension");
}

tenon_status draw_model_inputs(const tenon_onnx_model *model, const cJSON *sizes, uint64_t seed,
                               pool *owner, tenon_onnx_options *out_options) {
  const int32_t count = count_model_inputs(model);
  tenon_onnx_input *inputs = pool_zeros(owner, count, sizeof *inputs);
  if (inputs == nullptr) return out_of_memory();
  *out_options = (tenon_onnx_options){TENON_SIZED(tenon_onnx_options), inputs, count};
  ENSURE(sizes == nullptr || cJSON_IsObject(sizes), "its dimensions must be an object");
  const cJSON *size = nullptr;
  cJSON_ArrayForEach(size, sizes) TENON_TRY(check_symbol(model, size->string));
  problem drawn = {.random = seed};
  for (int32_t i = 0; i < count; i++) {
    const tenon_onnx_port *port = tenon_onnx_input_at(model, i);
    inputs[i] = (tenon_onnx_input){port->name, port->type};
    tenon_status status = settle_sizes(port, sizes, &inputs[i].type);
    if (status == TENON_OK) status = draw_input(&drawn, owner, &inputs[i]);
    TENON_TRY(in_context(status, "input '%.200s'", port->name));
  }
  return TENON_OK;
}

// ---- From a node to the case that has its shapes and attributes

static void set_parameter(sweep_case *layer, const char *name, const void *value) {
  for (int32_t i = 0; i < layer->builder->field_count; i++) {
    const tenon_field *field = &layer->builder->fields[i];
    if (strcmp(field->name, name) == 0)
      memcpy(layer->params.bytes + field->offset, value, field_size(field));
  }
}

static tenon_list shape_list(const tenon_tensor *tensor) {
  tenon_list shape = {tensor->type.rank};
  memcpy(shape.values, tensor->type.shape, sizeof shape.values);
  return shape;
}

static void set_shape(sweep_case *layer, const char *name, const tenon_tensor *tensor) {
  const tenon_list shape = shape_list(tensor);
  set_parameter(layer, name, &shape);
}

// The axes of y along which x is broadcast.
static tenon_list broadcast_axes(const tenon_type *x, const tenon_type *y) {
  tenon_list axes = {};
  for (int32_t axis = 0; axis < y->rank; axis++) {
    const int32_t own = axis - y->rank + x->rank;
    if (y->shape[axis] != 1 && (own < 0 || x->shape[own] == 1)) axes.values[axes.count++] = axis;
  }
  return axes;
}

static void set_attention(sweep_case *layer, const tenon_step_info *step) {
  const tenon_attention_attrs *attrs = step->attrs;
  const int64_t *q = step->inputs[TENON_ATTENTION_Q]->type.shape;
  const int64_t *v = step->inputs[TENON_ATTENTION_V]->type.shape;
  const tenon_tensor *mask = step->inputs[TENON_ATTENTION_MASK];
  const tenon_type scores = {
      .rank = 4,
      {q[0], q[attrs->swap_q ? 2 : 1], q[attrs->swap_q ? 1 : 2], v[attrs->swap_v ? 1 : 2]}};
  for (int32_t axis = 0; axis < 4; axis++)
    set_parameter(layer, TENON_NAMES("batch", "heads", "m", "n")[axis], &scores.shape[axis]);
  set_parameter(layer, "depth", &q[3]);
  set_parameter(layer, "width", &v[3]);
  if (mask == nullptr) return;
  const tenon_list axes = broadcast_axes(&mask->type, &scores);
  set_parameter(layer, "mask", &(bool){true});
  set_parameter(layer, "mask_ones", &axes);
}

// Builders name like things alike, and each takes only the parameters that it has.
static void set_parameters(sweep_case *layer, const tenon_step_info *step) {
  const char *op = layer->op->name;
  const tenon_type *x = &step->inputs[0]->type;
  const tenon_type *y = &step->outputs[0]->type;
  const bool broadcasts = tenon_chain_of(op, step->attrs).count > 0;
  set_shape(layer, "shape", broadcasts ? step->outputs[0] : step->inputs[0]);
  set_parameter(layer, "input", x->shape);
  set_parameter(layer, "channel_axis", &(int64_t){y->quantization.channel_axis});
  for (int32_t i = 0; i < step->input_count; i++) {
    const tenon_tensor *input = step->inputs[i];
    set_parameter(layer, layer->op->inputs[i], &(bool){input != nullptr});
    if (input == nullptr || !broadcasts) continue;
    const tenon_list axes = broadcast_axes(&input->type, y);
    set_parameter(layer, TENON_NAMES("a_ones", "b_ones", "condition_ones")[i], &axes);
  }
  if (step->input_count < 2 || step->inputs[1] == nullptr) return;
  const tenon_type *w = &step->inputs[1]->type;
  if (w->dtype == TENON_QC8) layer->dtype = TENON_QC8;
  set_shape(layer, "index_shape", step->inputs[1]);
  set_parameter(layer, "wide", &(bool){w->dtype == TENON_I64});
  set_parameter(layer, "filters", w->shape);
  set_parameter(layer, "kernel", w->shape + 1);
  const bool is_batch = strcmp(op, "matmul") == 0;
  const bool is_swapped = is_batch && ((const tenon_matmul_attrs *)step->attrs)->transpose_a;
  if (is_batch) set_parameter(layer, "batch", y->shape);
  set_parameter(layer, "m", y->shape + is_batch);
  set_parameter(layer, "n", y->shape + is_batch + 1);
  set_parameter(layer, "k", x->shape + 1 + (is_batch && !is_swapped));
}

static cJSON *add_suite(cJSON *suites, const char *name, const char *op) {
  cJSON *added = cJSON_CreateObject();
  cJSON_AddItemToArray(suites, added);
  cJSON_AddStringToObject(added, "name", name);
  cJSON_AddStringToObject(added, "op", op);
  return added;
}

// `seen` has the id of each case so far. A suite has the name of the first node of its kind.
static tenon_status add_layer(const tenon_step_info *step, const char *op, cJSON *suites,
                              cJSON *seen) {
  sweep_case layer = {.op = tenon_op_find(op), .dtype = step->inputs[0]->type.dtype, .limit = -1};
  TENON_TRY(find_builder(op, &layer.builder));
  if (layer.builder->defaults != nullptr)
    memcpy(layer.params.bytes, layer.builder->defaults, layer.builder->params_size);
  if (layer.op->attrs_size > 0) memcpy(layer.attrs.bytes, step->attrs, layer.op->attrs_size);
  if (layer.builder->takes_shapes) {
    layer.shapes = calloc(step->input_count, sizeof(tenon_list));
    if (layer.shapes == nullptr) return out_of_memory();
    for (; layer.shape_count < step->input_count; layer.shape_count++)
      layer.shapes[layer.shape_count] = shape_list(step->inputs[layer.shape_count]);
  } else if (strcmp(op, "attention") == 0) {
    set_attention(&layer, step);
  } else {
    set_parameters(&layer, step);
  }
  const tenon_status status = case_make_id(&layer);
  if (status == TENON_OK && !cJSON_HasObjectItem(seen, layer.id)) {
    cJSON_AddNullToObject(seen, layer.id);
    cJSON_AddItemToObject(add_suite(suites, step->name, op), "params", case_params_json(&layer));
  }
  case_free(&layer);
  return status;
}

// A chain has no case of its own, so each link is one, on operands of the result's shape.
static tenon_status add_links(const tenon_step_info *step, cJSON *suites, cJSON *seen) {
  const tenon_chain_attrs *chain = step->attrs;
  tenon_tensor real = *step->outputs[0];
  for (int32_t i = 0; i < step->input_count; i++) {
    if (step->inputs[i]->type.dtype != TENON_BOOL) real.type.dtype = step->inputs[i]->type.dtype;
  }
  if (tenon_dtype_in(real.type.dtype, TENON_DTYPES_QUANTIZED)) real.type.dtype = TENON_F32;
  for (const tenon_link *link = chain->links; link < chain->links + chain->count; link++) {
    const tenon_elementwise_attrs attrs = {link->fn, link->alpha, link->beta};
    tenon_tensor operand = real;
    if (link->fn == TENON_FN_NOT || (link->fn >= TENON_FN_AND && link->fn <= TENON_FN_XOR))
      operand.type.dtype = TENON_BOOL;
    const tenon_tensor *const operands[] = {&operand};
    const tenon_step_info alone = {step->name, .inputs = operands, .outputs = operands,
                                   .input_count = 1, .attrs = &attrs};
    TENON_TRY(add_layer(&alone, "elementwise", suites, seen));
  }
  return TENON_OK;
}

typedef struct survey {
  tenon_onnx_model *model;
  tenon_backend *interpreter;
  model_run run;
  cJSON *seen;
} survey;

static tenon_status add_layers(const cJSON *sizes, survey *work, cJSON *suites) {
  tenon_onnx_options options;
  TENON_TRY(draw_model_inputs(work->model, sizes, 0, &work->run.owner, &options));
  TENON_TRY(model_run_build(&work->run, work->model, &options));
  TENON_TRY(tenon_backend_open("interp", nullptr, &work->interpreter));
  TENON_TRY(tenon_compile(work->run.function, work->interpreter, nullptr, &work->run.executable));
  const tenon_step_info *step = nullptr;
  for (int64_t i = 0; (step = tenon_executable_step(work->run.executable, i)) != nullptr; i++) {
    const char *op = step->variant->op;
    TENON_TRY(strcmp(op, "chain") == 0 ? add_links(step, suites, work->seen)
                                       : add_layer(step, op, suites, work->seen));
  }
  return TENON_OK;
}

// The grid goes through text, since its numbers are written to be printed.
tenon_status model_as_grid(const char *path, const tenon_option *sizes, int32_t size_count,
                           cJSON **out_grid) {
  *out_grid = nullptr;
  survey work = {nullptr};
  TENON_TRY(tenon_onnx_open(path, &work.model));
  work.seen = cJSON_CreateObject();
  cJSON *made = cJSON_CreateObject();
  cJSON *suites = cJSON_AddArrayToObject(made, "suites");
  cJSON *pins = cJSON_CreateObject();
  const char *slash = strrchr(path, '/');
  cJSON_AddStringToObject(pins, "model", slash != nullptr ? slash + 1 : path);
  cJSON *dimensions = cJSON_AddObjectToObject(pins, "dimensions");
  for (int32_t i = 0; i < size_count; i++) {
    cJSON_DeleteItemFromObjectCaseSensitive(dimensions, sizes[i].key);
    cJSON_AddNumberToObject(dimensions, sizes[i].key, strtod(sizes[i].value, nullptr));
  }
  const tenon_status status = in_context(add_layers(dimensions, &work, suites), "%s", path);
  cJSON_AddItemToObject(add_suite(suites, "model", "onnx"), "inputs", pins);
  char *text = cJSON_PrintUnformatted(made);
  *out_grid = cJSON_Parse(text);
  free(text);
  cJSON_Delete(made);
  cJSON_Delete(work.seen);
  model_run_free(&work.run);
  tenon_backend_close(work.interpreter);
  tenon_onnx_close(work.model);
  return status == TENON_OK && *out_grid == nullptr ? out_of_memory() : status;
}
