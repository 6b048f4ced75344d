// The precision pass and the quantizers.
#include "testing.h"

enum { M = 16, K = 64, N = 24, RESULTS = M * (N + K) };

// Two layers with a residual between them, joined to the input: every kind of node that narrows.
static sketch small_network(void) {
  sketch s = start_sketch();
  float *values = random_floats((int64_t)K * K, 0);
  for (int32_t i = 0; i < K * K; i++) values[i] /= 8;
  const tenon_value *x = placeholder(&s, "x", F32(M, K));
  const tenon_value *weights[] = {constant(&s, F32(K, K), values), constant(&s, F32(K), values + 7),
                                  constant(&s, F32(K, N), values + 99)};
  const tenon_value *h = node(&s, "fully_connected", nullptr, VALUES(x, weights[0]));
  h = node(&s, "add", nullptr, VALUES(h, weights[1]));
  h = node(&s, "clamp", &(tenon_clamp_attrs){{0, INFINITY}}, VALUES(h));
  h = node(&s, "add", nullptr, VALUES(h, x));
  h = node(&s, "fully_connected", nullptr, VALUES(h, weights[2]));
  output(&s, "y", node(&s, "concat", &(tenon_concat_attrs){1}, VALUES(h, x)));
  free(values);
  return s;
}

static double relative_error(const float *got, const float *wanted, int32_t count, int32_t step) {
  double error = 0;
  double size = 0;
  for (int32_t i = 0; i < count; i += step) {
    error += ((double)got[i] - wanted[i]) * (got[i] - wanted[i]);
    size += (double)wanted[i] * wanted[i];
  }
  return sqrt(error / size);
}

static void a_converted_network_loses_what_its_format_does(void **state) {
  static const struct {
    tenon_dtype dtype;
    double least, most;
  } formats[] = {{TENON_F16, 5e-5, 1e-3},
                 {TENON_BF16, 5e-4, 8e-3},
                 {TENON_QS8, 2e-3, 3e-2},
                 {TENON_QU8, 2e-3, 3e-2},
                 {TENON_QC8, 2e-3, 3e-2}};
  const sketch s = small_network();
  float *samples = random_floats(INT64_C(2) * M * K, 0);
  // The first sample alone would give ranges that are far too narrow for the second.
  for (int32_t i = 0; i < M * K; i++) samples[i] /= 10;
  const float *x = samples + (ptrdiff_t)M * K;
  float wanted[RESULTS];
  evaluate(&s, backends[0], PORTS({"x", x}, {"y", wanted}));
  tenon_profile *profile = nullptr;
  OK(tenon_profile_create(s.function, backends[1], &profile));
  for (int32_t i = 0; i < 3; i++) {
    OK(tenon_bind_input(tenon_profile_context(profile), "x", i == 1 ? x : samples,
                        sizeof(float) * M * K));
    OK(tenon_profile_run(profile));
  }
  for (int32_t i = 0; i < TENON_COUNT(formats); i++) {
    sketch narrow = s;
    OK(tenon_function_convert(
        s.function,
        &(tenon_convert_options){TENON_SIZED(tenon_convert_options), formats[i].dtype, profile},
        &narrow.function));
    for (tenon_backend **backend = backends; *backend != nullptr; backend++) {
      float got[RESULTS];
      evaluate(&narrow, *backend, PORTS({"x", x}, {"y", got}));
      const double error = relative_error(got, wanted, RESULTS, 1);
      if (!(error > formats[i].least && error < formats[i].most))
        fail_msg("%s loses %g", tenon_dtype_names[formats[i].dtype], error);
    }
  }
  tenon_profile_destroy(profile);
  tenon_module_destroy(s.module);
  free(samples);
}

// Quantizes with x as the sample, and gives the error of every `step`th result. Destroys the
// module.
static double quantizing_error(sketch *s, tenon_dtype dtype, const float *x, int32_t count,
                               int32_t step) {
  float *wanted = random_floats(count, 0);
  float *got = random_floats(count, 0);
  evaluate(s, backends[1], PORTS({"x", x}, {"y", wanted}));
  tenon_profile *profile = nullptr;
  OK(tenon_profile_create(s->function, backends[1], &profile));
  OK(tenon_bind_input(tenon_profile_context(profile), "x", x, count * sizeof(float)));
  OK(tenon_profile_run(profile));
  const tenon_convert_options options = {TENON_SIZED(tenon_convert_options), dtype, profile};
  OK(tenon_function_convert(s->function, &options, &s->function));
  evaluate(s, backends[1], PORTS({"x", x}, {"y", got}));
  const double error = relative_error(got, wanted, count, step);
  tenon_profile_destroy(profile);
  tenon_module_destroy(s->module);
  free(wanted);
  free(got);
  return error;
}

// Column 1 is a hundred times the others, in x or in y. The error is that of column 0.
static void a_large_column_leaves_the_others_their_steps(void **state) {
  enum { ROWS = 256 };
  for (int32_t is_in_x = 0; is_in_x < 2; is_in_x++) {
    double errors[2];
    float *x = random_floats((int64_t)ROWS * K, 0);
    float *w = random_floats((int64_t)K * K, 0);
    for (int32_t i = 0; is_in_x && i < ROWS; i++) x[i * K + 1] *= 100;
    for (int32_t i = 0; i < K; i++) w[is_in_x ? K + i : i * K + 1] *= is_in_x ? 0.01F : 100;
    for (int32_t balances = 0; balances < 2; balances++) {
      sketch s = start_sketch();
      const tenon_value *inputs[] = {placeholder(&s, "x", F32(ROWS, K)), constant(&s, F32(K, K), w),
                                     constant(&s, F32(K), w)};
      output(&s, "y", node(&s, "fully_connected", nullptr, inputs, 3));
      errors[balances] = quantizing_error(&s, balances ? TENON_QC8 : TENON_QS8, x, ROWS * K, K);
    }
    if (!(errors[0] > 0.2 && errors[1] < 0.08)) fail_msg("%g and %g", errors[0], errors[1]);
    free(x);
    free(w);
  }
}

static void a_bias_survives_tiny_weights(void **state) {
  for (tenon_dtype dtype = TENON_QS8; dtype <= TENON_QC8; dtype++) {
    sketch s = start_sketch();
    const tenon_value *inputs[] = {placeholder(&s, "x", F32(1, 2)),
                                   constant(&s, F32(2, 2), FLOATS(1e-9F, -2e-9F, 3e-9F, 0)),
                                   constant(&s, F32(2), FLOATS(5, -3))};
    output(&s, "y", node(&s, "fully_connected", nullptr, inputs, 3));
    assert_true(quantizing_error(&s, dtype, FLOATS(1, 2), 2, 1) < 0.01);
  }
}

static void ports_can_be_narrow_and_quantizing_needs_a_profile(void **state) {
  sketch s = small_network();
  tenon_convert_options options = {TENON_SIZED(tenon_convert_options), TENON_QS8,
                                   .narrow_ports = true};
  FAILS(tenon_function_convert(s.function, &options, &s.function), TENON_INVALID,
        "needs a profile");
  options.dtype = TENON_BF16;
  OK(tenon_function_convert(s.function, &options, &s.function));
  tenon_executable *executable = compile(&s, backends[1], nullptr);
  assert_int_equal(tenon_executable_port(executable, 0)->tensor->type.dtype, TENON_BF16);
  assert_int_equal(tenon_executable_port(executable, 1)->tensor->type.dtype, TENON_BF16);
  assert_int_equal(step_count(executable), 4);
  tenon_executable_destroy(executable);
  tenon_module_destroy(s.module);
}

static void a_range_holds_zero_and_has_255_steps(void **state) {
  const tenon_quantization got[] = {tenon_choose_quantization(TENON_QU8, 3, 510),
                                    tenon_choose_quantization(TENON_QS8, -100, 410),
                                    tenon_choose_quantization(TENON_QS8, -510, -7),
                                    tenon_choose_quantization(TENON_QC8, -254, 9)};
  const int32_t zero_points[] = {0, -78, 127, 0};
  for (int32_t i = 0; i < 4; i++) {
    assert_true(got[i].scale == 2);
    assert_int_equal(got[i].zero_point, zero_points[i]);
  }
}

static void a_table_has_its_scale_and_offset_after_each_row(void **state) {
  const float values[] = {-10, 500, 91.1F, 3, 3, 3};
  tenon_table_options options = {TENON_SIZED(tenon_table_options), 2, 3, TENON_TABLE_FUSED,
                                 TENON_F32};
  uint8_t table[22];
  OK(tenon_quantize_table(values, &options, table, nullptr, nullptr));
  assert_memory_equal(table, ((const uint8_t[]){0, 255, 51}), 3);
  assert_memory_equal(table + 3, FLOATS(2, -10), 8);
  assert_memory_equal(table + 11, ((const uint8_t[]){0, 0, 0}), 3);
  assert_memory_equal(table + 14, FLOATS(1, 3), 8);

  uint16_t halves[4];
  options.format = TENON_TABLE_ROWWISE;
  options.dtype = TENON_F16;
  OK(tenon_quantize_table(values, &options, table, halves, halves + 2));
  assert_memory_equal(table, ((const uint8_t[]){0, 255, 51, 0, 0, 0}), 6);
  assert_memory_equal(halves, ((const uint16_t[]){0x4000, 0x3c00, 0xc900, 0x4200}), 8);
  FAILS(tenon_quantize_table(FLOATS(0, 0, 0, 1, NAN, 2), &options, table, halves, halves + 2),
        TENON_INVALID, "row 1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_converted_network_loses_what_its_format_does),
      cmocka_unit_test(a_large_column_leaves_the_others_their_steps),
      cmocka_unit_test(a_bias_survives_tiny_weights),
      cmocka_unit_test(ports_can_be_narrow_and_quantizing_needs_a_profile),
      cmocka_unit_test(a_range_holds_zero_and_has_255_steps),
      cmocka_unit_test(a_table_has_its_scale_and_offset_after_each_row)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
