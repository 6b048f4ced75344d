// y = max(x·w + bias, 0), on the backend that is named, or on cpu.
#include <stdio.h>
#include <tenon/tenon.h>

static tenon_status build(tenon_module *module, tenon_function **function) {
  static const float w[3][2] = {{1, 0}, {0, -1}, {1, -1}};
  static const float bias[2] = {0.5F, 0.5F};
  const tenon_value *inputs[3];
  TENON_TRY(
      tenon_module_add_placeholder(module, "x", &(tenon_type){TENON_F32, 2, {1, 3}}, &inputs[0]));
  TENON_TRY(tenon_module_add_constant(module, &(tenon_type){TENON_F32, 2, {3, 2}}, w, sizeof w,
                                      &inputs[1]));
  TENON_TRY(tenon_module_add_constant(module, &(tenon_type){TENON_F32, 1, {2}}, bias, sizeof bias,
                                      &inputs[2]));

  tenon_fully_connected_attrs attrs = TENON_FULLY_CONNECTED_DEFAULTS;
  attrs.clamp[0] = 0;
  const tenon_node_options layer = {TENON_SIZED(tenon_node_options),
                                    .op = "fully_connected",
                                    .inputs = inputs,
                                    .input_count = 3,
                                    .attrs = &attrs,
                                    .attrs_size = sizeof attrs};
  const tenon_value *y = nullptr;
  TENON_TRY(tenon_module_add_function(module, function));
  TENON_TRY(tenon_function_add_node(*function, &layer, &y));
  return tenon_function_add_output(*function, "y", y);
}

static tenon_status run(tenon_context *context) {
  const float x[3] = {1, 2, 3};
  float y[2];
  TENON_TRY(tenon_bind_input(context, "x", x, sizeof x));
  TENON_TRY(tenon_bind_output(context, "y", y, sizeof y));
  TENON_TRY(tenon_run(context));
  printf("y = %g %g\n", y[0], y[1]);
  return TENON_OK;
}

int main(int argc, char **argv) {
  tenon_backend *backend = nullptr;
  tenon_module *module = nullptr;
  tenon_function *function = nullptr;
  tenon_executable *executable = nullptr;
  tenon_context *context = nullptr;
  const bool failed = tenon_backend_open(argc > 1 ? argv[1] : "cpu", nullptr, &backend) ||
                      tenon_module_create(&module) || build(module, &function) ||
                      tenon_compile(function, backend, nullptr, &executable) ||
                      tenon_context_create(executable, &context) || run(context);
  if (failed) (void)fprintf(stderr, "%s\n", tenon_error_message());
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_module_destroy(module);
  tenon_backend_close(backend);
  return failed;
}
