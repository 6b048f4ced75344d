// The interpreter against OpenBLAS, and against small cases that are worked out here.
#include <cblas.h>

#include "testing.h"

static tenon_backend *interp;

// Runs one node whose inputs are all constants, and gives its results.
static void run_node(sketch *s, const char *op, const void *attrs, const tenon_value *const *inputs,
                     int32_t count, void *y, void *index) {
  OK(tenon_module_add_function(s->module, &s->function));
  output(s, "y", node(s, op, attrs, inputs, count));
  if (index != nullptr) output(s, "index", s->results[1]);
  evaluate(s, interp, PORTS({"y", y}, {"index", index}));
}

static double *widened(const float *values, int64_t count) {
  double *wide = calloc(count + 1, sizeof *wide);
  tenon_widen(TENON_F32, values, count, wide);
  return wide;
}

// An f32 result is the f64 one, rounded once.
static void assert_rounded(const float *got, const double *wanted, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    assert_true(fabs(got[i] - wanted[i]) <= 0x1p-24 * fabs(wanted[i]) + 1e-13);
}

enum { ROOM = 1 << 16 };

static void products_agree_with_openblas(void **state) {
  float *values = random_floats(INT64_C(2) * ROOM, 0);
  double *wide = widened(values, INT64_C(2) * ROOM);
  static float got[ROOM];
  static double wanted[ROOM];
  for (int32_t round = 0; round < 100; round++) {
    const int batch = (int)random_below(3) + 1;
    const int m = (int)random_below(40) + 1;
    const int k = (int)random_below(400) + 1;
    const int n = (int)random_below(40) + 1;
    const tenon_matmul_attrs attrs = {round % 2 == 1, round % 4 >= 2};
    sketch s = start_sketch();
    const tenon_value *matrices[] = {
        constant(&s, attrs.transpose_a ? F32(batch, k, m) : F32(batch, m, k), values),
        constant(&s, attrs.transpose_b ? F32(batch, n, k) : F32(batch, k, n), values + ROOM)};
    run_node(&s, "matmul", &attrs, matrices, 2, got, nullptr);
    for (int64_t i = 0; i < batch; i++) {
      cblas_dgemm(CblasRowMajor, attrs.transpose_a ? CblasTrans : CblasNoTrans,
                  attrs.transpose_b ? CblasTrans : CblasNoTrans, m, n, k, 1, wide + i * m * k,
                  attrs.transpose_a ? m : k, wide + ROOM + i * k * n, attrs.transpose_b ? k : n, 0,
                  wanted + i * m * n, n);
    }
    assert_rounded(got, wanted, (int64_t)batch * m * n);

    const tenon_value *layer[] = {constant(&s, F32(m, k), values),
                                  constant(&s, F32(k, n), values + ROOM),
                                  constant(&s, F32(n), values + 5)};
    run_node(&s, "fully_connected", nullptr, layer, 3, got, nullptr);
    for (int32_t i = 0; i < m * n; i++) wanted[i] = wide[5 + i % n];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, wide, k, wide + ROOM, n, 1,
                wanted, n);
    assert_rounded(got, wanted, (int64_t)m * n);
    tenon_module_destroy(s.module);
  }
  free(values);
  free(wide);
}

// One product for each tap, group and output row, over an image that is really padded.
static void convolve_with_openblas(const double *x, const double *w, const int64_t *xs,
                                   const int64_t *ws, const int64_t *ys,
                                   const tenon_conv2d_attrs *attrs, double *y) {
  static double padded[ROOM];
  const int64_t width = xs[2] + attrs->pad[1] + attrs->pad[3];
  const int64_t filters = ws[0] / attrs->groups;
  memset(padded, 0, sizeof padded);
  memset(y, 0, ys[1] * ys[2] * ys[3] * sizeof *y);
  for (int64_t row = 0; row < xs[1]; row++) {
    memcpy(padded + ((row + attrs->pad[0]) * width + attrs->pad[1]) * xs[3],
           x + row * xs[2] * xs[3], xs[2] * xs[3] * sizeof *x);
  }
  for (int64_t tap = 0; tap < ws[1] * ws[2]; tap++) {
    for (int64_t part = 0; part < ys[1] * attrs->groups; part++) {
      const int64_t row = part / attrs->groups;
      const int64_t group = part % attrs->groups;
      const int64_t pixel = (row * attrs->stride[0] + tap / ws[2] * attrs->dilation[0]) * width +
                            tap % ws[2] * attrs->dilation[1];
      cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)ys[2], (int)filters, (int)ws[3], 1,
                  padded + pixel * xs[3] + group * ws[3], (int)(attrs->stride[1] * xs[3]),
                  w + (group * filters * ws[1] * ws[2] + tap) * ws[3], (int)(ws[1] * ws[2] * ws[3]),
                  1, y + row * ys[2] * ys[3] + group * filters, (int)ys[3]);
    }
  }
}

static void convolutions_agree_with_openblas(void **state) {
  float *values = random_floats(INT64_C(2) * ROOM, 0);
  double *wide = widened(values, INT64_C(2) * ROOM);
  static float got[ROOM];
  static double wanted[ROOM];
  for (int32_t round = 0; round < 100; round++) {
    tenon_conv2d_attrs attrs = TENON_CONV2D_DEFAULTS;
    for (int32_t i = 0; i < 4; i++) {
      attrs.pad[i] = random_below(4);
      attrs.stride[i / 2] = 1 + random_below(3);
      attrs.dilation[i / 2] = 1 + random_below(3);
    }
    attrs.groups = 1 + random_below(3);
    int64_t sizes[6];
    for (int32_t i = 0; i < 6; i++) sizes[i] = 1 + random_below(4);
    const tenon_type x = *F32(1, 9 + sizes[0], 9 + sizes[1], sizes[2] * attrs.groups);
    const tenon_type w = *F32(sizes[3] * attrs.groups, sizes[4], sizes[5], sizes[2]);
    sketch s = start_sketch();
    run_node(&s, "conv2d", &attrs,
             (const tenon_value *[]){constant(&s, &x, values), constant(&s, &w, values + ROOM)}, 2,
             got, nullptr);
    const tenon_tensor *y = tenon_value_tensor(s.results[0]);
    convolve_with_openblas(wide, wide + ROOM, x.shape, w.shape, y->type.shape, &attrs, wanted);
    assert_rounded(got, wanted, y->elements);
    tenon_module_destroy(s.module);
  }
  free(values);
  free(wide);
}

static void a_convolution_worked_out(void **state) {
  // The padded image is 0 0 0 / 1 2 3 / 4 5 6, and the taps are its columns 0 and 2.
  const tenon_conv2d_attrs attrs = {{1, 1}, {1, 0, 0, 0}, {1, 2}, 1, {-INFINITY, 6000}};
  sketch s = start_sketch();
  const tenon_value *inputs[] = {constant(&s, F32(1, 2, 3, 1), FLOATS(1, 2, 3, 4, 5, 6)),
                                 constant(&s, F32(1, 2, 2, 1), FLOATS(1, 10, 100, 1000)),
                                 constant(&s, F32(1), FLOATS(0.5F))};
  float y[2];
  run_node(&s, "conv2d", &attrs, inputs, 3, y, nullptr);
  assert_floats(y, FLOATS(3100.5F, 6000), 2, 0);
  tenon_module_destroy(s.module);
}

static void requantization_worked_out(void **state) {
  // The sums are (4 - 3) * w + bias = 1, 3, -1, -3 and 1003, and the multiplier is 0.5 * 2 / 2.
  sketch s = start_sketch();
  const tenon_value *inputs[] = {
      constant(&s, &(tenon_type){TENON_QS8, 2, {1, 1}, {0.5F, 3}}, (const int8_t[]){4}),
      constant(&s, &(tenon_type){TENON_QS8, 2, {1, 5}, {2, -1}}, (const int8_t[]){0, 2, -2, -4, 2}),
      constant(&s, TYPE(TENON_I32, 5), (const int32_t[]){0, 0, 0, 0, 1000})};
  s.quantization = (tenon_quantization){2, 11};
  int8_t y[5];
  run_node(&s, "fully_connected", nullptr, inputs, 3, y, nullptr);
  assert_memory_equal(y, ((const int8_t[]){11, 13, 11, 9, 127}), 5);
  run_node(&s, "fully_connected",
           &(tenon_fully_connected_attrs){{-INFINITY, 20}, TENON_REQUANT_RNDNU}, inputs, 3, y,
           nullptr);
  assert_memory_equal(y, ((const int8_t[]){12, 13, 11, 10, 21}), 5);
  tenon_module_destroy(s.module);
}

static void gemm_layouts_worked_out(void **state) {
  sketch s = start_sketch();
  const tenon_value *a = constant(&s, F32(5), FLOATS(9, 1, 2, 3, 4));
  const tenon_value *b = constant(&s, F32(2, 2), FLOATS(1, 10, 100, 1000));
  tenon_gemm_attrs attrs = {.m = 2,
                            .a_offset = 1,
                            .a_panel = 2,
                            .nr = 1,
                            .cm_stride = 1,
                            .cn_stride = 3,
                            .clamp = {-INFINITY, INFINITY}};
  float y[5] = {-1, -1, -1, -1, -1};
  run_node(&s, "gemm", &attrs, VALUES(a, b), y, nullptr);
  assert_floats(y, FLOATS(31, 42, -1, 3100, 4200), 5, 0);

  attrs = (tenon_gemm_attrs){.m = 2, .a_offset = 1, .clamp = {-INFINITY, INFINITY}};
  const tenon_value *inputs[] = {
      a, constant(&s, F32(1, 2, 2), FLOATS(1, 10, 100, 1000)), nullptr, nullptr,
      constant(&s, TYPE(TENON_I64, 2, 2), (const int64_t[]){1, 0, -1, 1})};
  run_node(&s, "igemm", &attrs, inputs, 5, y, nullptr);
  assert_floats(y, FLOATS(2143, 4300), 2, 0);
  tenon_module_destroy(s.module);
}

static void sums_in_f16_worked_out(void **state) {
  // 2048 + 1 is a tie in f16, and goes down each time; in f32 both ones count.
  sketch s = start_sketch();
  const tenon_value *inputs[] = {
      constant(&s, TYPE(TENON_F16, 2, 1), (const uint16_t[]){0x6800, 0x3c00}),
      constant(&s, TYPE(TENON_I64, 3), (const int64_t[]){0, 1, 1}),
      constant(&s, TYPE(TENON_I32, 1), &(int32_t){3}),
      constant(&s, TYPE(TENON_F16, 3), (const uint16_t[]){0x3c00, 0x3c00, 0x3c00})};
  uint16_t y = 0;
  run_node(&s, "sparse_lengths_sum", nullptr, inputs, 4, &y, nullptr);
  assert_int_equal(y, 0x6801);
  run_node(&s, "sparse_lengths_sum",
           &(tenon_sparse_lengths_sum_attrs){.accumulate = TENON_ACCUMULATE_F16}, inputs, 4, &y,
           nullptr);
  assert_int_equal(y, 0x6800);
  tenon_module_destroy(s.module);
}

static void extremes_worked_out(void **state) {
  sketch s = start_sketch();
  const tenon_value *x = constant(&s, F32(1, 2, 2, 2), FLOATS(1, -7, NAN, 3, 5, 7, 5, 2));
  float y[2];
  int32_t index[2];
  run_node(&s, "reduce",
           &(tenon_reduce_attrs){{2, {1, 2}}, TENON_REDUCE_AMAX, TENON_NAN_SKIP, true, 1},
           VALUES(x), y, index);
  assert_floats(y, FLOATS(5, 7), 2, 0);
  assert_memory_equal(index, ((const int32_t[]){2, 0}), sizeof index);
  run_node(&s, "max_pool2d", &(tenon_pool_attrs){{2, 2}, {1, 1}, {0}, {1, 1}}, VALUES(x), y, index);
  assert_floats(y, FLOATS(NAN, 7), 2, 0);
  assert_memory_equal(index, ((const int32_t[]){2, 5}), sizeof index);
  tenon_module_destroy(s.module);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(products_agree_with_openblas),
                                     cmocka_unit_test(convolutions_agree_with_openblas),
                                     cmocka_unit_test(a_convolution_worked_out),
                                     cmocka_unit_test(requantization_worked_out),
                                     cmocka_unit_test(gemm_layouts_worked_out),
                                     cmocka_unit_test(sums_in_f16_worked_out),
                                     cmocka_unit_test(extremes_worked_out)};
  OK(tenon_backend_open("interp", nullptr, &interp));
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  tenon_backend_close(interp);
  return failures;
}
