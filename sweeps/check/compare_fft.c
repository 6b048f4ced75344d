// The judge of an fft. docs/checking.md derives its bounds.
#include <float.h>

#include "check/comparison.h"
#include "check/fft_reference.h"

static constexpr int32_t LANES = 16;
static constexpr int32_t LARGEST_DIRECT_PRIME = 31;
static constexpr int32_t UNDERFLOWS = 8;

// What all transforms of a case share.
typedef struct rules {
  int64_t count;  // of one transform's values
  int32_t parts;  // of an element
  bool is_zero_mean;
  double relative;  // to the norm
  double absolute;  // for each value: the rounding of store_bias, and underflow
  double greatest;  // of the dtype
} rules;

static bool has_large_prime(int64_t length) {
  for (int64_t factor = 2; factor <= LARGEST_DIRECT_PRIME; factor++) {
    while (length % factor == 0) length /= factor;
    if (length == 1) return false;
  }
  return true;
}

static rules rules_of(const problem *drawn) {
  const tenon_fft_attrs *attrs = (const tenon_fft_attrs *)&drawn->attrs;
  const bool is_f64 = drawn->outputs[0].type.dtype == TENON_F64;
  double size = 1;
  double convolution = 1;
  for (int32_t axis = 0; axis < attrs->lengths.count; axis++) {
    size *= (double)attrs->lengths.values[axis];
    if (has_large_prime(attrs->lengths.values[axis])) convolution = 3;
  }
  const double stages = fmax(1, log2(size));
  const bool is_zero_mean = drawn->inputs[0].is_zero_mean;
  const double bias = isfinite(attrs->store_bias) ? fabs(attrs->store_bias) : 0;
  return (rules){
      .count = drawn->outputs[0].elements / attrs->batch,
      .parts = drawn->storage->out.is_complex ? 2 : 1,
      .is_zero_mean = is_zero_mean,
      .relative = (is_f64 ? 1e-15 : 3e-7) * convolution * (is_zero_mean ? sqrt(stages) : stages),
      .absolute = bias * (is_f64 ? DBL_EPSILON : FLT_EPSILON) +
                  UNDERFLOWS * convolution * sqrt(size) * (is_f64 ? DBL_TRUE_MIN : FLT_TRUE_MIN),
      .greatest = is_f64 ? DBL_MAX : FLT_MAX};
}

// On one transform's errors, times `unit`.
typedef struct bounds {
  double unit, norm, peak;
} bounds;

static bounds bounds_of(const rules *by, const spectrum *of) {
  const double root = sqrt((double)by->count);
  const double absolute = by->absolute * of->unit;
  const double norm = fmax(of->norm, of->ignored / 2);
  const double typical = by->is_zero_mean ? norm / root : fmax(of->largest, of->ignored / 2);
  return (bounds){of->unit, by->relative * norm + absolute * root,
                  TRANSFORM_PEAK * by->relative * typical + absolute};
}

typedef struct errors {
  double squares[LANES], largest[LANES];
} errors;

static TENON_INLINED void add_errors(const void *got, bool is_f64, const double *wanted,
                                     int64_t count, double unit, errors *sums) {
  errors own = *sums;
  for (int64_t at = 0; at < count; at += LANES) {
    const int64_t lanes = count - at >= LANES ? LANES : count - at;
#pragma GCC unroll 1
    for (int64_t i = 0; i < lanes; i++) {
      const double value = is_f64 ? ((const double *)got)[at + i] : ((const float *)got)[at + i];
      const double error = (value - wanted[at + i]) * unit;
      own.squares[i] += error * error;
      own.largest[i] = error * error > own.largest[i] ? error * error : own.largest[i];
    }
  }
  *sums = own;
}

// The error ratio of the transform at `first`, which is not finite if some value is not.
TENON_VECTORIZED static double quick_ratio(const view *got, const double *wanted, int64_t first,
                                           int64_t count, bounds allowed) {
  errors sums = {{0}, {0}};
  double gathered[CHUNK];
  for (int64_t at = first; at < first + count; at += CHUNK) {
    const int64_t length = tenon_min(first + count - at, CHUNK);
    const void *chunk = view_read(got, at, length, gathered);
    if (got->size == 8) add_errors(chunk, true, wanted + at, length, allowed.unit, &sums);
    if (got->size == 4) add_errors(chunk, false, wanted + at, length, allowed.unit, &sums);
  }
  double squares = 0;
  double largest = 0;
  for (int32_t i = 0; i < LANES; i++) {
    squares += sums.squares[i];
    largest = sums.largest[i] > largest ? sums.largest[i] : largest;
  }
  if (!(squares > 0)) return squares;
  return fmax(sqrt(squares) / allowed.norm, sqrt(largest) / allowed.peak);
}

// Whether real_inverse's result depends on a value of its input that is not finite. It does not
// depend on the imaginary part of a bin that is its own mirror image.
static bool input_taints(const problem *drawn, int64_t transform) {
  const tenon_tensor *x = &drawn->inputs[0].tensor;
  const tenon_fft_layout *in = &drawn->storage->in;
  const int64_t count = x->elements / in->shape[0];
  for (int64_t i = 0; i < count; i++) {
    const int64_t at = transform * count + i;
    if (isfinite(x->type.dtype == TENON_F64 ? ((const double *)x->data)[at]
                                            : ((const float *)x->data)[at]))
      continue;
    if (i % 2 == 0) return true;
    int64_t rest = i / 2;
    for (int32_t axis = 3; axis > 0; rest /= in->shape[axis--]) {
      if (2 * (rest % in->shape[axis]) % drawn->storage->out.shape[axis] != 0) return true;
    }
  }
  return false;
}

// One transform, looked at value by value.
typedef struct inspection {
  const rules *by;
  bounds allowed;
  const double *wanted;
  int64_t first;
  bool spreads;     // it has a NaN or an infinity, or overflows
  bool must_match;  // an element that should not be finite must not be
  double squares, largest;
  int64_t not_finite;
} inspection;

static void inspect(comparison *made, inspection *seen, bool notes) {
  const rules *by = seen->by;
  const bounds *allowed = &seen->allowed;
  // Where only the norm is too large, the values over their share of it are the wrong ones.
  const bool by_share =
      notes && seen->largest <= allowed->peak && sqrt(seen->squares) > allowed->norm;
  const double bound = by_share ? allowed->norm / sqrt((double)by->count) : allowed->peak;
  double got[CHUNK];
  for (int64_t i = 0; i < by->count; i++) {
    const int64_t at = seen->first + i;
    if (i % CHUNK == 0) load_results(made, at, tenon_min(by->count - i, CHUNK), got);
    const double value = got[i % CHUNK];
    const double wanted = seen->wanted[at];
    const bool is_finite = isfinite(value) && isfinite(got[(i % CHUNK) ^ (by->parts - 1)]);
    double error = fabs(value - wanted) * allowed->unit;
    if (!isfinite(value)) error = seen->spreads || !isfinite(wanted) ? 0 : INFINITY;
    if (!isfinite(wanted)) error = is_finite && seen->must_match ? INFINITY : 0;
    if (notes) {
      note(made, at, error > 0 ? error / bound : 0, value, wanted, bound / allowed->unit);
    } else {
      seen->not_finite += !is_finite;
      seen->squares += error * error;
      seen->largest = fmax(seen->largest, error);
    }
  }
}

// Returns the transform's error ratio.
static double inspect_transform(comparison *made, inspection seen, int64_t index) {
  const rules *by = seen.by;
  const spectrum *right = &made->against->spectra[index];
  seen.spreads = !right->is_finite || right->largest / right->unit > by->greatest;
  // Each bin of a complex result has every input in it. A real result has each in at least half of
  // its values, and a kernel need not multiply by the zeros.
  seen.must_match = by->parts == 2 || right->is_finite;
  inspect(made, &seen, false);
  if (!seen.must_match && 2 * seen.not_finite < by->count) {
    seen.must_match = input_taints(&made->against->problem, index);
    if (seen.must_match) seen.largest = INFINITY;
  }
  if (seen.largest == 0) return 0;
  const double norm_ratio = sqrt(seen.squares) / seen.allowed.norm;
  if (made->map != nullptr) inspect(made, &seen, true);
  if (norm_ratio > 1 && seen.largest <= seen.allowed.peak) {
    (void)snprintf(made->remark, sizeof made->remark,
                   "; the L2 error of transform %" PRId64 " is %.3g times its bound", index,
                   norm_ratio);
  }
  return fmax(norm_ratio, seen.largest / seen.allowed.peak);
}

void compare_transforms(comparison *made) {
  const double *wanted = made->unrounded;
  if (made->tensor->elements == 0) return;
  const rules by = rules_of(&made->against->problem);
  double worst = 0;
  for (int64_t first = 0, index = 0; first < made->tensor->elements; first += by.count, index++) {
    const bounds allowed = bounds_of(&by, &made->against->spectra[index]);
    double ratio = quick_ratio(&made->got, wanted, first, by.count, allowed);
    if (!isfinite(ratio) || made->map != nullptr)
      ratio = inspect_transform(made, (inspection){&by, allowed, wanted, first}, index);
    worst = fmax(worst, ratio < WORST_RATIO ? ratio : WORST_RATIO);
  }
  made->worst = worst;
}
