// The interpreter's transform against a direct sum in long double, and against FFTW.
#include <complex.h>
#include <fftw3.h>

#include "testing.h"

static tenon_backend *interpreter;

static double *random_doubles(int64_t count) {
  double *values = malloc(count * sizeof(double));
  assert_non_null(values);
  for (int64_t i = 0; i < count; i++) values[i] = (double)random_below(1 << 30) / 536870911.5 - 1;
  return values;
}

// Planar parts lie one after the other in `x` and `y`.
static void run_fft(const tenon_fft_attrs *attrs, const double *x, void *y) {
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_type *type = TYPE(TENON_F64, in.extent);
  sketch made = start_sketch();
  node(&made, "fft", attrs,
       VALUES(placeholder(&made, "x", type),
              in.is_planar ? placeholder(&made, "x_imag", type) : nullptr));
  output(&made, "y", made.results[0]);
  port_data ports[5] = {{"x", x}, {"y", y}};
  if (in.is_planar) ports[2] = (port_data){"x_imag", x + in.extent};
  if (attrs->out_planar) {
    output(&made, "y_imag", made.results[1]);
    ports[2 + in.is_planar] =
        (port_data){"y_imag", (double *)y + tenon_fft_side(attrs, true).extent};
  }
  evaluate(&made, interpreter, ports);
  tenon_module_destroy(made.module);
}

static double relative_error(const double *got, const double *wanted, int64_t count) {
  double errors = 0;
  double norm = 0;
  for (int64_t i = 0; i < count; i++) {
    errors += (got[i] - wanted[i]) * (got[i] - wanted[i]);
    norm += wanted[i] * wanted[i];
  }
  return sqrt(errors / norm);
}

static void check_against_direct_sum(int64_t n, tenon_fft_kind kind) {
  tenon_fft_attrs attrs = TENON_FFT_DEFAULTS;
  attrs.lengths = (tenon_list){1, {n}};
  attrs.kind = kind;
  double *x = random_doubles(2 * n);
  double *y = random_doubles(4 * n);
  run_fft(&attrs, x, y);
  long double complex *roots = malloc(n * sizeof *roots);
  assert_non_null(roots);
  const long double turn = (kind == TENON_FFT_FORWARD ? -2 : 2) * acosl(-1) / (long double)n;
  for (int64_t k = 0; k < n; k++) roots[k] = cexpl(I * (turn * (long double)k));
  for (int64_t k = 0; k < n; k++) {
    long double complex sum = 0;
    for (int64_t j = 0; j < n; j++) sum += (x[2 * j] + I * x[2 * j + 1]) * roots[j * k % n];
    y[2 * (n + k)] = (double)creall(sum);
    y[2 * (n + k) + 1] = (double)cimagl(sum);
  }
  // A quarter of what backends are allowed, and twice that for a convolution.
  const double allowed = (n > 61 ? 5e-16 : 2.5e-16) * sqrt(fmax(1, log2((double)n)));
  assert_true(relative_error(y, y + 2 * n, 2 * n) <= allowed);
  free(roots);
  free(x);
  free(y);
}

static void matches_a_direct_sum(void **state) {
  for (int64_t n = 1; n <= 140; n++) check_against_direct_sum(n, (tenon_fft_kind)(n / 2 % 2));
  static const int64_t lengths[] = {243, 256, 625, 841, 1000, 1021, 1024};
  for (int32_t i = 0; i < TENON_COUNT(lengths); i++)
    check_against_direct_sum(lengths[i], (tenon_fft_kind)(i % 2));
}

// Gives the axes a random order and random gaps, and returns the extent in elements.
static int64_t draw_layout(const int64_t shape[4], int32_t count, int64_t strides[4]) {
  int32_t order[4] = {};
  for (int32_t i = 0; i < count; i++) {
    const int64_t other = random_below(i + 1);
    order[i] = order[other];
    order[other] = i;
  }
  int64_t span = 1;
  int64_t extent = 1;
  for (int32_t i = 0; i < count; i++) {
    strides[order[i]] = span + random_below(2);
    span = strides[order[i]] * shape[order[i]];
    extent += span - strides[order[i]];
  }
  return extent;
}

// FFTW gets the strides as they were drawn, so this checks tenon_fft_side too.
static void check_against_fftw(tenon_list lengths, tenon_fft_kind kind) {
  const int32_t rank = lengths.count;
  tenon_fft_attrs attrs = {lengths, kind, 1 + random_below(3), .load_scale = 1};
  const bool is_complex[] = {kind != TENON_FFT_REAL_FORWARD, kind != TENON_FFT_REAL_INVERSE};
  bool planar[2];
  int64_t strides[2][4] = {{0}};
  int64_t offsets[2];
  int64_t extents[2];
  int64_t widths[2];
  for (int32_t side = 0; side < 2; side++) {
    int64_t shape[4] = {attrs.batch, lengths.values[0], lengths.values[1], lengths.values[2]};
    if (is_complex[side] && !is_complex[!side]) shape[rank] = shape[rank] / 2 + 1;
    planar[side] = is_complex[side] && random_below(2) == 0;
    widths[side] = is_complex[side] && !planar[side] ? 2 : 1;
    offsets[side] = random_below(3);
    extents[side] = (offsets[side] + draw_layout(shape, rank + 1, strides[side])) * widths[side];
  }
  attrs.in_planar = planar[0];
  attrs.out_planar = planar[1];
  attrs.in_offset = offsets[0];
  attrs.out_offset = offsets[1];
  attrs.in_distance = strides[0][0];
  attrs.out_distance = strides[1][0];
  attrs.in_strides.count = attrs.out_strides.count = rank;
  fftw_iodim64 dims[4];
  for (int32_t axis = 0; axis <= rank; axis++) {
    dims[axis] = (fftw_iodim64){axis == 0 ? attrs.batch : lengths.values[axis - 1],
                                strides[0][axis] * widths[0], strides[1][axis] * widths[1]};
    if (axis > 0) attrs.in_strides.values[axis - 1] = strides[0][axis];
    if (axis > 0) attrs.out_strides.values[axis - 1] = strides[1][axis];
  }

  double *x = random_doubles(2 * extents[0]);
  double *y = random_doubles(4 * extents[1]);
  double *wanted = memcpy(y + 2 * extents[1], y, 2 * extents[1] * sizeof(double));
  run_fft(&attrs, x, y);
  double *from[2] = {x + offsets[0] * widths[0]};
  double *to[2] = {wanted + offsets[1] * widths[1]};
  from[1] = from[0] + (planar[0] ? extents[0] : 1);
  to[1] = to[0] + (planar[1] ? extents[1] : 1);
  const bool swaps = kind == TENON_FFT_INVERSE;
  fftw_plan plan = nullptr;
  if (kind == TENON_FFT_REAL_FORWARD) {
    plan = fftw_plan_guru64_split_dft_r2c(rank, dims + 1, 1, dims, from[0], to[0], to[1],
                                          FFTW_ESTIMATE);
  } else if (kind == TENON_FFT_REAL_INVERSE) {
    plan = fftw_plan_guru64_split_dft_c2r(rank, dims + 1, 1, dims, from[0], from[1], to[0],
                                          FFTW_ESTIMATE);
  } else {
    plan = fftw_plan_guru64_split_dft(rank, dims + 1, 1, dims, from[swaps], from[!swaps], to[swaps],
                                      to[!swaps], FFTW_ESTIMATE);
  }
  assert_non_null(plan);
  fftw_execute(plan);
  fftw_destroy_plan(plan);
  assert_true(relative_error(y, wanted, 2 * extents[1]) <= 2e-15);
  free(x);
  free(y);
}

static void matches_fftw_in_any_layout(void **state) {
  for (int32_t round = 0; round < 600; round++) {
    tenon_list lengths = {1 + round % 3};
    for (int32_t i = 0; i < lengths.count; i++)
      lengths.values[i] = 1 + random_below(random_below(8) == 0 ? 70 : 12);
    check_against_fftw(lengths, (tenon_fft_kind)(round % 4));
  }
  for (int32_t kind = 0; kind < 4; kind++) {
    check_against_fftw((tenon_list){1, {4099}}, (tenon_fft_kind)kind);
    check_against_fftw((tenon_list){1, {1 << 15}}, (tenon_fft_kind)kind);
  }
  fftw_cleanup();
}

int main(void) {
  if (tenon_backend_open("interp", nullptr, &interpreter) != TENON_OK) return 1;
  const struct CMUnitTest tests[] = {cmocka_unit_test(matches_a_direct_sum),
                                     cmocka_unit_test(matches_fftw_in_any_layout)};
  const int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
  tenon_backend_close(interpreter);
  return failures;
}
