// Which variant a convolution gets.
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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_transform_is_the_default_unless_direct_is_preferred)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
