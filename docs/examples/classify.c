// classify MODEL.onnx < IMAGE prints the likeliest class of one image, which is raw f32 in the
// model's own layout.
#include <stdio.h>
#include <tenon/onnx.h>

#define CHECK(call) \
  if ((call) != TENON_OK) return fprintf(stderr, "%s\n", tenon_error_message()), 1

static float image[1 << 20], scores[1 << 16];

int main(int argc, char **argv) {
  tenon_onnx_model *model = nullptr;
  tenon_module *module = nullptr;
  tenon_function *function = nullptr;
  tenon_backend *cpu = nullptr;
  tenon_executable *executable = nullptr;
  tenon_context *context = nullptr;
  CHECK(tenon_onnx_open(argc == 2 ? argv[1] : "model.onnx", &model));
  const tenon_onnx_port *x = tenon_onnx_input_at(model, 0);
  const tenon_onnx_port *y = tenon_onnx_output_at(model, 0);
  const tenon_onnx_dimension batch = {x->symbols[0], 1};
  const tenon_onnx_options sizes = {TENON_SIZED(tenon_onnx_options), .dimensions = &batch,
                                    .dimension_count = batch.name != nullptr};
  CHECK(tenon_module_create(&module));
  CHECK(tenon_onnx_build(model, module, &sizes, &function));
  CHECK(tenon_backend_open("cpu", nullptr, &cpu));
  CHECK(tenon_compile(function, cpu, nullptr, &executable));
  CHECK(tenon_context_create(executable, &context));

  const int64_t classes = tenon_min(y->type.shape[1], TENON_COUNT(scores));
  CHECK(tenon_bind_input(context, x->name, image, (int64_t)fread(image, 1, sizeof image, stdin)));
  CHECK(tenon_bind_output(context, y->name, scores, classes * (int64_t)sizeof(float)));
  CHECK(tenon_run(context));
  int best = 0;
  for (int i = 1; i < classes; i++) best = scores[i] > scores[best] ? i : best;
  printf("class %d, score %g\n", best, scores[best]);

  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_backend_close(cpu);
  tenon_module_destroy(module);
  tenon_onnx_close(model);
}
