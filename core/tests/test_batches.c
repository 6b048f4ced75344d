// The pass that takes a large batch through its nodes in parts.
#include "testing.h"

// An image has 1 MiB.
enum { BATCH = 7, SIDE = 128, CHANNELS = 16, IMAGE = SIDE * SIDE * CHANNELS };

// It has a branch, a value that is both read and returned, inputs with and without a batch, and a
// node that mixes the images.
static sketch network(const float *values) {
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", F32(BATCH, CHANNELS, (int64_t)SIDE * SIDE));
  x = node(&s, "transpose", &(tenon_transpose_attrs){{3, {0, 2, 1}}}, VALUES(x));
  x = node(&s, "reshape", &(tenon_shape_attrs){{4, {BATCH, SIDE, SIDE, CHANNELS}}}, VALUES(x));
  const tenon_value *a =
      node(&s, "conv2d", nullptr,
           VALUES(x, constant(&s, F32(CHANNELS, 1, 1, CHANNELS), values), nullptr, x));
  const tenon_value *b =
      node(&s, "add", nullptr, VALUES(a, constant(&s, F32(BATCH, 1, 1, 1), values)));
  b = node(&s, "add", nullptr, VALUES(constant(&s, F32(1, SIDE, 1, 1), values), b));
  const tenon_pool_attrs window = {{8, 8}, {8, 8}, {0}, {1, 1}};
  const tenon_value *pooled[2];
  for (int32_t i = 0; i < 2; i++)
    pooled[i] = node(&s, "max_pool2d", &window, VALUES(i == 0 ? a : b));
  output(&s, "pooled", pooled[0]);
  s.quantization = (tenon_quantization){0.25F, 3};
  b = node(&s, "concat", &(tenon_concat_attrs){3}, pooled, 2);
  b = node(&s, "convert", &(tenon_convert_attrs){TENON_QS8}, VALUES(b));
  output(&s, "y", node(&s, "transpose", &(tenon_transpose_attrs){{4, {1, 0, 2, 3}}}, VALUES(b)));
  return s;
}

static void parts_give_the_same_bits_in_less_memory(void **state) {
  enum { POOLED = BATCH * IMAGE / 64 };
  static float pooled[2][POOLED];
  static int8_t y[2][2 * POOLED];
  float *values = random_floats((int64_t)BATCH * IMAGE, 2);
  const sketch s = network(values);
  const tenon_backend_options alone = {TENON_SIZED(tenon_backend_options),
                                       .options = &(tenon_option){"threads", "1"},
                                       .option_count = 1};
  tenon_backend *cpu = nullptr;
  OK(tenon_backend_open("cpu", &alone, &cpu));
  for (int32_t splits = 0; splits < 2; splits++) {
    const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                           .unoptimized = !splits};
    tenon_executable *executable = nullptr;
    OK(tenon_compile(s.function, cpu, &options, &executable));
    OK(try_run(executable, PORTS({"x", values}, {"pooled", pooled[splits]}, {"y", y[splits]})));
    assert_int_equal(
        tenon_executable_arena_bytes(executable) < (int64_t)sizeof(float) * BATCH * IMAGE * 3 / 2,
        splits);
    tenon_executable_destroy(executable);
  }
  assert_floats(pooled[1], pooled[0], POOLED, 0);
  assert_memory_equal(y[1], y[0], sizeof y[0]);
  tenon_backend_close(cpu);
  tenon_module_destroy(s.module);
  free(values);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(parts_give_the_same_bits_in_less_memory)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
