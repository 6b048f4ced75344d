#include "testing.h"

tenon_backend *backends[4];

void expect_status(tenon_status got, tenon_status wanted, const char *words, const char *file,
                   int line) {
  if (got == wanted && strstr(tenon_error_message(), words) != nullptr) return;
  fail_msg("%s:%d: wanted status %d with \"%s\", but got %d: %s", file, line, wanted, words, got,
           got != TENON_OK ? tenon_error_message() : "");
}

int open_backends(void **state) {
  OK(tenon_backend_open("interp", nullptr, &backends[0]));
  OK(tenon_backend_open("cpu", nullptr, &backends[1]));
  if (HAS_OPENCL) OK(tenon_backend_open("opencl", nullptr, &backends[2]));
  return 0;
}

int close_backends(void **state) {
  for (int32_t i = 0; backends[i] != nullptr; i++) tenon_backend_close(backends[i]);
  return 0;
}

sketch start_sketch(void) {
  sketch made = {nullptr};
  OK(tenon_module_create(&made.module));
  OK(tenon_module_add_function(made.module, &made.function));
  return made;
}

const tenon_value *placeholder(const sketch *in, const char *name, const tenon_type *type) {
  const tenon_value *value = nullptr;
  OK(tenon_module_add_placeholder(in->module, name, type, &value));
  return value;
}

const tenon_value *constant(const sketch *in, const tenon_type *type, const void *data) {
  tenon_tensor tensor;
  const tenon_value *value = nullptr;
  OK(tenon_tensor_describe(type, &tensor));
  OK(tenon_module_add_constant(in->module, type, data, tensor.bytes, &value));
  return value;
}

tenon_status try_node(sketch *in, const char *op, const void *attrs,
                      const tenon_value *const *inputs, int32_t count) {
  const tenon_node_options options = {
      TENON_SIZED(tenon_node_options),
      .op = op,
      .inputs = inputs,
      .input_count = count,
      .attrs = attrs,
      .attrs_size = attrs != nullptr ? tenon_op_find(op)->attrs_size : 0,
      .quantization = in->quantization};
  return tenon_function_add_node(in->function, &options, in->results);
}

const tenon_value *node(sketch *in, const char *op, const void *attrs,
                        const tenon_value *const *inputs, int32_t count) {
  OK(try_node(in, op, attrs, inputs, count));
  return in->results[0];
}

void output(const sketch *in, const char *name, const tenon_value *value) {
  OK(tenon_function_add_output(in->function, name, value));
}

void bind_ports(const tenon_executable *executable, tenon_context *context,
                const port_data *ports) {
  for (; ports->name != nullptr; ports++) {
    const tenon_port_info *port = nullptr;
    for (int64_t i = 0; (port = tenon_executable_port(executable, i)) != nullptr; i++) {
      if (strcmp(port->name, ports->name) != 0) continue;
      OK(port->is_output ? tenon_bind_output(context, port->name, (void *)(uintptr_t)ports->data,
                                             port->tensor->bytes)
                         : tenon_bind_input(context, port->name, ports->data, port->tensor->bytes));
    }
  }
}

tenon_executable *compile(const sketch *from, tenon_backend *backend, const char *variant) {
  tenon_executable *executable = nullptr;
  OK(tenon_compile(from->function, backend,
                   &(tenon_compile_options){TENON_SIZED(tenon_compile_options), .variant = variant},
                   &executable));
  return executable;
}

tenon_status try_run(const tenon_executable *executable, const port_data *ports) {
  tenon_context *context = nullptr;
  OK(tenon_context_create(executable, &context));
  bind_ports(executable, context, ports);
  const tenon_status status = tenon_run(context);
  tenon_context_destroy(context);
  return status;
}

void evaluate(const sketch *from, tenon_backend *backend, const port_data *ports) {
  tenon_executable *executable = compile(from, backend, nullptr);
  OK(try_run(executable, ports));
  tenon_executable_destroy(executable);
}

int64_t step_count(const tenon_executable *executable) {
  int64_t count = 0;
  while (tenon_executable_step(executable, count) != nullptr) count++;
  return count;
}

int64_t random_below(int64_t bound) {
  static unsigned short state[3] = {1, 2, 3};
  return nrand48(state) % bound;
}

float *random_floats(int64_t count, int64_t limit) {
  float *values = calloc(count + 1, sizeof *values);
  if (values == nullptr) abort();
  for (int64_t i = 0; i < count; i++) {
    values[i] = limit > 0 ? (float)(random_below(2 * limit + 1) - limit)
                          : (float)random_below(1 << 24) * 0x1p-23F - 1;
  }
  return values;
}

void assert_floats(const float *got, const float *wanted, int64_t count, double tolerance) {
  for (int64_t i = 0; i < count; i++) {
    if (got[i] == wanted[i] || fabs((double)got[i] - wanted[i]) <= tolerance ||
        (isnan(got[i]) && isnan(wanted[i])))
      continue;
    fail_msg("element %jd is %.9g, not %.9g", (intmax_t)i, got[i], wanted[i]);
  }
}
