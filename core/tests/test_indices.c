// The cpu backend's operators that follow indices, above all on one bad index among good ones.
#include "testing.h"

// The interpreter says which of the altered indices are still in their windows.
static void alter_pool_indices(tenon_pool_attrs attrs, tenon_dtype dtype) {
  const int64_t *shape = attrs.input;
  const int64_t pitch = shape[2] * shape[3];
  const tenon_type x_type = {dtype, 4, {shape[0], shape[1], shape[2], shape[3]}};
  sketch forward = start_sketch();
  const tenon_tensor *y = tenon_value_tensor(
      node(&forward, "max_pool2d", &attrs, VALUES(placeholder(&forward, "x", &x_type))));
  output(&forward, "index", forward.results[1]);
  float *x = random_floats(shape[0] * shape[1] * pitch, 0);
  float *dy = random_floats(y->elements, 0);
  int32_t *index = calloc(y->elements, sizeof *index);
  if (index == nullptr) abort();
  evaluate(&forward, backends[0], PORTS({"x", x}, {"index", index}));

  sketch s = start_sketch();
  const tenon_value *inputs[] = {
      placeholder(&s, "dy", &y->type),
      placeholder(&s, "index", &tenon_value_tensor(forward.results[1])->type)};
  output(&s, "dx", node(&s, "max_pool2d_grad", &attrs, inputs, 2));
  tenon_executable *reference = compile(&s, backends[0], nullptr);
  tenon_executable *cpu = compile(&s, backends[1], nullptr);
  const port_data *ports = PORTS({"dy", dy}, {"index", index}, {"dx", x});
  const int64_t moves[] = {1, shape[3], pitch, shape[1] * pitch};
  int32_t refused = 0;
  for (int32_t turn = 0; turn < 24; turn++) {
    const int64_t at = turn % 3 == 0 ? y->elements - 1 - turn : random_below(y->elements);
    const int32_t good = index[at];
    index[at] += (int32_t)(moves[turn % 4] * (1 + random_below(2)) * (turn / 4 % 2 * 2 - 1));
    const tenon_status wanted = try_run(reference, ports);
    assert_int_equal(try_run(cpu, ports), wanted);
    refused += wanted != TENON_OK;
    index[at] = good;
  }
  assert_in_range(refused, 12, 24);
  tenon_executable_destroy(reference);
  tenon_executable_destroy(cpu);
  tenon_module_destroy(forward.module);
  tenon_module_destroy(s.module);
  free(x);
  free(dy);
  free(index);
}

static void the_gradient_finds_a_bad_index(void **state) {
  static const tenon_pool_attrs windows[] = {{{2, 2}, {2, 2}, {0}, {1, 1}},
                                             {{3, 3}, {2, 2}, {1, 1, 1, 1}, {1, 1}},
                                             {{2, 3}, {1, 3}, {2, 1, 0, 0}, {3, 2}},
                                             {{7, 6}, {1, 1}, {0}, {1, 1}}};
  static const int64_t channels[] = {3, 19, 70};
  for (int32_t i = 0; i < TENON_COUNT(windows) * TENON_COUNT(channels); i++) {
    tenon_pool_attrs attrs = windows[i / TENON_COUNT(channels)];
    memcpy(attrs.input, (const int64_t[]){2, 10, 9, channels[i % TENON_COUNT(channels)]},
           sizeof attrs.input);
    alter_pool_indices(attrs, i % 2 == 0 ? TENON_F32 : TENON_BF16);
  }
}

static void a_gradient_of_minus_zero_gives_zero(void **state) {
  enum { CHANNELS = 64 };
  static const tenon_dtype dtypes[] = {TENON_F32, TENON_F16, TENON_BF16, TENON_F8E4M3};
  static const uint8_t zeros[4 * CHANNELS];
  const tenon_pool_attrs attrs = {{1, 1}, {1, 1}, {0}, {1, 1}, {1, 1, 1, CHANNELS}};
  for (int32_t i = 0; i < TENON_COUNT(dtypes); i++) {
    int32_t index[CHANNELS];
    double minus_zeros[CHANNELS];
    float dy[CHANNELS];
    float dx[CHANNELS];
    for (int32_t c = 0; c < CHANNELS; c++) {
      index[c] = c;
      minus_zeros[c] = -0.0;
    }
    tenon_narrow(dtypes[i], minus_zeros, CHANNELS, dy);
    sketch s = start_sketch();
    const tenon_value *inputs[] = {placeholder(&s, "dy", TYPE(dtypes[i], 1, 1, 1, CHANNELS)),
                                   constant(&s, TYPE(TENON_I32, 1, 1, 1, CHANNELS), index)};
    output(&s, "dx", node(&s, "max_pool2d_grad", &attrs, inputs, 2));
    evaluate(&s, backends[1], PORTS({"dy", dy}, {"dx", dx}));
    assert_memory_equal(dx, zeros, (size_t)CHANNELS * tenon_dtype_size(dtypes[i]));
    tenon_module_destroy(s.module);
  }
}

static void a_sum_names_its_first_bad_index_or_length(void **state) {
  enum { BAGS = 1500, COUNT = 2 * BAGS, DIM = 40 };
  static int64_t indices[COUNT];
  static int32_t lengths[BAGS];
  static float reals[BAGS * DIM];
  static float y[BAGS * DIM];
  sketch s = start_sketch();
  const tenon_value *inputs[] = {
      constant(&s, F32(9, DIM), reals), placeholder(&s, "indices", TYPE(TENON_I64, COUNT)),
      placeholder(&s, "lengths", TYPE(TENON_I32, BAGS)), constant(&s, F32(COUNT), reals)};
  output(&s, "y", node(&s, "sparse_lengths_sum", nullptr, inputs, 4));
  tenon_executable *cpu = compile(&s, backends[1], nullptr);
  const port_data *ports = PORTS({"indices", indices}, {"lengths", lengths}, {"y", y});
  for (int32_t bag = 0; bag < BAGS; bag++) lengths[bag] = 2;
  indices[COUNT - 1] = INT64_MIN;
  indices[2345] = 9;
  FAILS(try_run(cpu, ports), TENON_INVALID, "2345");
  lengths[1234] = -1;
  lengths[1235] = 5;
  FAILS(try_run(cpu, ports), TENON_INVALID, "1234");
  tenon_executable_destroy(cpu);
  tenon_module_destroy(s.module);
}

#ifdef __x86_64__
// A program that is built with -ffast-math reads subnormals as 0, which is how codes may be loaded.
static void a_sum_of_codes_ignores_and_keeps_the_callers_mode(void **state) {
  enum { DIM = 43, READS_AS_ZERO = 0x8040 };
  uint8_t row[DIM + 2 * sizeof(float)];
  for (int32_t i = 0; i < DIM; i++) row[i] = (uint8_t)(6 * i);
  memcpy(row + DIM, (const float[]){0.5F, -3}, 2 * sizeof(float));
  int64_t indices[] = {0, 0};
  float y[DIM];
  sketch s = start_sketch();
  const tenon_value *inputs[] = {constant(&s, TYPE(TENON_U8, 1, sizeof row), row),
                                 placeholder(&s, "indices", TYPE(TENON_I64, 2)),
                                 constant(&s, TYPE(TENON_I32, 1), (const int32_t[]){2}),
                                 constant(&s, F32(2), (const float[]){3, -1})};
  const tenon_sparse_lengths_sum_attrs attrs = {.format = TENON_TABLE_FUSED};
  output(&s, "y", node(&s, "sparse_lengths_sum", &attrs, inputs, 4));
  tenon_executable *cpu = compile(&s, backends[1], nullptr);
  const port_data *ports = PORTS({"indices", indices}, {"y", y});
  const uint32_t mode = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode | READS_AS_ZERO);
  const tenon_status status = try_run(cpu, ports);
  const uint32_t afterwards = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(mode);
  assert_int_equal(status, TENON_OK);
  assert_int_equal(afterwards & READS_AS_ZERO, READS_AS_ZERO);
  for (int32_t i = 0; i < DIM; i++) assert_true(y[i] == (float)(6 * i - 6));
  indices[1] = 1;
  assert_int_equal(try_run(cpu, ports), TENON_INVALID);
  tenon_executable_destroy(cpu);
  tenon_module_destroy(s.module);
}
#endif

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_gradient_finds_a_bad_index),
      cmocka_unit_test(a_gradient_of_minus_zero_gives_zero),
#ifdef __x86_64__
      cmocka_unit_test(a_sum_of_codes_ignores_and_keeps_the_callers_mode),
#endif
      cmocka_unit_test(a_sum_names_its_first_bad_index_or_length)};
  return cmocka_run_group_tests(tests, open_backends, close_backends);
}
