// Making operands: constants, placeholders, and the results of nodes.
#include "operand.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

operand *fail(builder *b, tenon_status status, const char *format, ...) {
  if (b->status != TENON_OK) return &b->nothing;
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  b->status = tenon_fail(status, "%s", message);
  return &b->nothing;
}

bool succeeds(builder *b, tenon_status status) {
  if (b->status == TENON_OK) b->status = status;
  return b->status == TENON_OK;
}

type_text print_type(const tenon_type *type) {
  type_text out;
  char *end = stpcpy(stpcpy(out.text, tenon_dtype_names[type->dtype]), "[");
  for (int32_t axis = 0; axis < type->rank; axis++) {
    if (axis > 0) *end++ = ',';
    end += type->shape[axis] < 0 ? snprintf(end, 2, "?")
                                 : snprintf(end, 24, "%" PRId64, type->shape[axis]);
  }
  (void)stpcpy(end, type->rank < 0 ? "...]" : "]");
  return out;
}

bool same_shape(const tenon_type *a, const tenon_type *b) {
  return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof(int64_t)) == 0;
}

tenon_list shape_of(const tenon_type *type) {
  tenon_list shape = {type->rank};
  memcpy(shape.values, type->shape, sizeof shape.values);
  return shape;
}

tenon_type with_shape(tenon_type type, tenon_list shape) {
  type.rank = shape.count;
  memcpy(type.shape, shape.values, sizeof type.shape);
  return type;
}

int64_t span(const tenon_type *type, int32_t first, int32_t end) {
  int64_t product = 1;
  for (int32_t axis = first; axis < end; axis++) product *= type->shape[axis];
  return product;
}

void *scratch(builder *b, int64_t count, size_t size) {
  void *memory = b->status == TENON_OK ? allocate_in(&b->owner, count, size) : nullptr;
  if (memory == nullptr) (void)fail(b, TENON_OUT_OF_MEMORY, "out of memory");
  return memory;
}

operand *copy_of(builder *b, const operand *x) {
  operand *copy = scratch(b, 1, sizeof *copy);
  if (copy == nullptr) return &b->nothing;
  *copy = *x;
  return copy;
}

// An empty tensor is a constant, wherever it comes from.
static operand *row_major(builder *b, const tenon_type *type, const tenon_value *stored,
                          const void *data) {
  tenon_tensor tensor;
  if (b->status != TENON_OK || !succeeds(b, tenon_tensor_describe(type, &tensor)))
    return &b->nothing;
  operand made = {tensor.type, tensor.elements, .age = b->node_count};
  made.is_constant = stored == nullptr || tensor.elements == 0;
  made.stored = made.is_constant ? nullptr : stored;
  made.data = tensor.elements > 0 ? data : b->nothing.data;
  for (int32_t axis = 0; axis < type->rank; axis++)
    made.strides[axis] = span(type, axis + 1, type->rank);
  return copy_of(b, &made);
}

// The message is given the ONNX node's name later, so the core's mention of it is dropped.
static bool add_node(builder *b, tenon_function *function, tenon_node_options call,
                     const tenon_value **out_values) {
  if (b->status != TENON_OK) return false;
  call.struct_size = sizeof call;
  call.name = b->node != nullptr ? b->node->info.name : "port";
  const tenon_status status = tenon_function_add_node(function, &call, out_values);
  const char *reason = strstr(tenon_error_message(), "): ");
  if (status != TENON_OK && reason != nullptr) (void)fail(b, status, "%s: %s", call.op, reason + 3);
  return succeeds(b, status);
}

static const tenon_value *add_reshape(builder *b, const tenon_value *value,
                                      const tenon_type *type) {
  const tenon_shape_attrs attrs = {shape_of(type)};
  tenon_node_options call = CALL("reshape", 1, attrs);
  call.inputs = &value;
  const tenon_value *outputs[TENON_MAX_OUTPUTS];
  return add_node(b, b->function, call, outputs) ? outputs[0] : nullptr;
}

operand *placeholder(builder *b, const char *name, const tenon_type *type) {
  const tenon_value *value = nullptr;
  if (b->status == TENON_OK)
    b->status = tenon_module_add_placeholder(b->module, name, type, &value);
  // A node that nothing reads makes it a port, even if only its shape is used.
  (void)add_reshape(b, value, type);
  return row_major(b, type, value, nullptr);
}

operand *constant(builder *b, const tenon_type *type, const void *data) {
  return row_major(b, type, nullptr, data);
}

operand *blank(builder *b, const tenon_type *type, void **out_data) {
  *out_data = nullptr;
  operand *made = constant(b, type, nullptr);
  const int64_t bytes = made->elements * tenon_dtype_size(type->dtype);
  if (bytes > b->constant_bytes) {
    return fail(b, TENON_OUT_OF_MEMORY, "a constant %s would pass the limit on memory",
                print_type(type).text);
  }
  b->constant_bytes -= bytes;
  storage *own = scratch(b, 1, sizeof *own);
  if (own == nullptr) return &b->nothing;
  *own = (storage){calloc(tenon_max(bytes, 1), 1), b->storages};
  b->storages = own;
  if (own->data == nullptr) return fail(b, TENON_OUT_OF_MEMORY, "out of memory");
  prefer_huge_pages(own->data, bytes);
  made->storage = own;
  made->data = *out_data = own->data;
  return made;
}

operand *scalar(builder *b, tenon_dtype dtype, double value) {
  void *data = nullptr;
  operand *made = blank(b, &(tenon_type){dtype}, &data);
  if (data != nullptr) tenon_narrow(dtype, &value, 1, data);
  return made;
}

typedef struct evaluation {
  tenon_module *module;
  tenon_executable *executable;
  tenon_context *context;
  operand *result;
} evaluation;

static tenon_status evaluate(builder *b, const tenon_node_options *call, operand *const *inputs,
                             const tenon_value **values, int32_t result, evaluation *work) {
  tenon_function *function = nullptr;
  TENON_TRY(tenon_module_create(&work->module));
  TENON_TRY(tenon_module_add_function(work->module, &function));
  for (int32_t i = 0; i < call->input_count; i++) {
    const operand *x = inputs[i];
    if (x == nullptr) continue;
    TENON_TRY(tenon_module_borrow_constant(work->module, &x->type, x->data,
                                           x->elements * tenon_dtype_size(x->type.dtype),
                                           &values[i]));
  }
  const tenon_value *outputs[TENON_MAX_OUTPUTS];
  if (!add_node(b, function, *call, outputs)) return b->status;
  const tenon_tensor *y = tenon_value_tensor(outputs[result]);
  void *data = nullptr;
  work->result = blank(b, &y->type, &data);
  if (data == nullptr) return b->status;
  // The scales that the type names go with the module.
  if (y->type.dtype == TENON_QC8) work->result->type.quantization = call->quantization;
  if (y->elements == 0) return TENON_OK;
  if (b->interpreter == nullptr) TENON_TRY(tenon_backend_open("interp", nullptr, &b->interpreter));
  TENON_TRY(tenon_function_add_output(function, "y", outputs[result]));
  const tenon_compile_options plain = {TENON_SIZED(tenon_compile_options), .unoptimized = true};
  TENON_TRY(tenon_compile(function, b->interpreter, &plain, &work->executable));
  TENON_TRY(tenon_context_create(work->executable, &work->context));
  TENON_TRY(tenon_bind_output(work->context, "y", data, y->bytes));
  return tenon_run(work->context);
}

operand *apply(builder *b, tenon_node_options call, operand *const *inputs, int32_t result) {
  const tenon_value **values = scratch(b, call.input_count, sizeof(tenon_value *));
  if (values == nullptr) return &b->nothing;
  call.inputs = values;
  bool is_constant = true;
  for (int32_t i = 0; i < call.input_count; i++)
    is_constant &= inputs[i] == nullptr || inputs[i]->is_constant;
  if (is_constant) {
    evaluation work = {nullptr};
    const tenon_status status = evaluate(b, &call, inputs, values, result, &work);
    tenon_context_destroy(work.context);
    tenon_executable_destroy(work.executable);
    tenon_module_destroy(work.module);
    return succeeds(b, status) ? work.result : &b->nothing;
  }
  for (int32_t i = 0; i < call.input_count; i++)
    values[i] = inputs[i] != nullptr ? value_of(b, inputs[i]) : nullptr;
  const tenon_value *outputs[TENON_MAX_OUTPUTS];
  if (!add_node(b, b->function, call, outputs)) return &b->nothing;
  b->node_count++;
  return row_major(b, &tenon_value_tensor(outputs[result])->type, outputs[result], nullptr);
}

static tenon_status store_constant(tenon_module *module, operand *x) {
  const int64_t bytes = x->elements * tenon_dtype_size(x->type.dtype);
  if (bytes == 0 || x->storage == nullptr || x->storage->data != x->data)
    return tenon_module_add_constant(module, &x->type, x->data, bytes, &x->stored);
  TENON_TRY(tenon_module_adopt_constant(module, &x->type, x->storage->data, bytes, &x->stored));
  x->storage->data = nullptr;
  return TENON_OK;
}

const tenon_value *value_of(builder *b, operand *x) {
  if (b->status != TENON_OK) return nullptr;
  if (x->is_constant && x->stored == nullptr) b->status = store_constant(b->module, x);
  const tenon_value *value = in_order(b, x)->stored;
  if (b->status != TENON_OK || same_shape(&tenon_value_tensor(value)->type, &x->type)) return value;
  return add_reshape(b, value, &x->type);
}
