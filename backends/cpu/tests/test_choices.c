// Which variant a convolution gets, and which arithmetic.
#include "testing.h"

enum { SIDE = 24, CHANNELS = 64, ELEMENTS = SIDE * SIDE * CHANNELS };

static void a_transform_is_the_default_unless_direct_is_preferred(void **state) {
  static float y[3][ELEMENTS];
  float *values = random_floats(ELEMENTS, 3);
  sketch s = start_sketch();
  const tenon_conv2d_attrs attrs = {{1, 1}, {1, 1, 1, 1}, {1, 1}, 1, {-INFINITY, INFINITY}};
  const tenon_value *x = placeholder(&s, "x", F32(1, SIDE, SIDE, CHANNELS));
  const tenon_value *w = constant(&s, F32(CHANNELS, 3, 3, CHANNELS), values);
  output(&s, "y", node(&s, "conv2d", &attrs, VALUES(x, w)));
  for (int32_t prefers = 0; prefers < 2; prefers++) {
    const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                           .prefer_direct = prefers};
    tenon_executable *executable = nullptr;
    OK(tenon_compile(s.function, backends[1], &options, &executable));
    assert_int_equal(tenon_executable_step(executable, 0)->variant->numerics,
                     prefers ? TENON_NUMERICS_DIRECT : TENON_NUMERICS_TRANSFORM);
    OK(try_run(executable, PORTS({"x", values}, {"y", y[prefers]})));
    tenon_executable_destroy(executable);
  }
  evaluate(&s, backends[0], PORTS({"x", values}, {"y", y[2]}));
  assert_floats(y[0], y[2], ELEMENTS, 0.01);
  assert_floats(y[1], y[2], ELEMENTS, 0);
  tenon_module_destroy(s.module);
  free(values);
}

// The first sum is 2 past a tie, which its bias alone would be rounded to in f32.
static void a_depthwise_bias_beyond_f32_stays_exact(void **state) {
  const tenon_conv2d_attrs attrs = {{1, 1}, {}, {1, 1}, 2, {-INFINITY, INFINITY}};
  const int8_t ones[] = {1, 1};
  const int32_t biases[] = {(129 << 17) + 1, 3 << 18};
  sketch s = start_sketch();
  const tenon_value *x = placeholder(&s, "x", &(tenon_type){TENON_QS8, 4, {1, 1, 1, 2}, {1}});
  const tenon_value *w = constant(&s, &(tenon_type){TENON_QS8, 4, {2, 1, 1, 1}, {1}}, ones);
  const tenon_value *bias = constant(&s, TYPE(TENON_I32, 2), biases);
  s.quantization.scale = 1 << 18;
  output(&s, "y", node(&s, "conv2d", &attrs, VALUES(x, w, bias)));
  tenon_executable *executable = compile(&s, backends[1], "generic");
  int8_t y[2] = {};
  OK(try_run(executable, PORTS({"x", ones}, {"y", y})));
  assert_int_equal(y[0], 65);
  assert_int_equal(y[1], 3);
  tenon_executable_destroy(executable);
  tenon_module_destroy(s.module);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_transform_is_the_default_unless_direct_is_preferred),
      cmocka_unit_test(a_depthwise_bias_beyond_f32_stays_exact)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
