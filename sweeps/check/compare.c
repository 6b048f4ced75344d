#include "check/compare.h"

#include <string.h>

#include "check/comparison.h"

typedef struct spacing {
  double least, relative;
} spacing;

static spacing spacing_of(tenon_dtype dtype) {
  static const spacing formats[] = {
      [TENON_F32] = {0x1p-149, 0x1p-23}, [TENON_F64] = {0x1p-1022, 0x1p-52},
      [TENON_F16] = {0x1p-24, 0x1p-10},  [TENON_BF16] = {0x1p-133, 0x1p-7},
      [TENON_F8E4M3] = {0x1p-9, 0x1p-3}, [TENON_F8E4M3FNUZ] = {0x1p-10, 0x1p-3}};
  return tenon_dtype_in(dtype, TENON_DTYPES_FLOAT) ? formats[dtype] : (spacing){1, 0};
}

// The distance from a value to the next one in its format.
static TENON_INLINED double step_in(spacing format, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits &= UINT64_C(0x7ff) << 52;
  memcpy(&value, &bits, sizeof bits);
  const double step = value * format.relative;
  return step > format.least ? step : format.least;
}

static inline double step_at(tenon_dtype dtype, double value) {
  return step_in(spacing_of(dtype), value);
}

static double round_to(tenon_dtype dtype, double value) {
  int64_t element = 0;
  tenon_narrow(dtype, &value, 1, &element);
  tenon_widen(dtype, &element, 1, &value);
  return value;
}

static inline bool same_value(double a, double b) {
  return a == b || (isnan(a) && isnan(b));
}

static bool has_images(const problem *drawn) {
  return strstr(drawn->op->name, "2d") != nullptr;
}

// Widens the chunk at `first` of both sides, and returns its length.
static int64_t load_chunk(const comparison *made, int64_t first, double *got, double *wanted) {
  const tenon_dtype dtype = made->tensor->type.dtype;
  const int64_t count = tenon_min(made->tensor->elements - first, CHUNK);
  load_results(made, first, count, got);
  tenon_widen(dtype, made->wanted + first * tenon_dtype_size(dtype), count, wanted);
  return count;
}

// A wrong value's ratio counts half steps.
static void compare_exactly(comparison *made, bool zeros_are_equal) {
  const tenon_dtype dtype = made->tensor->type.dtype;
  const int64_t size = tenon_dtype_size(dtype);
  if (memcmp(made->got.first, made->wanted, made->tensor->bytes) == 0) return;
  double got[CHUNK];
  double wanted[CHUNK];
  for (int64_t first = 0; first < made->tensor->elements; first += CHUNK) {
    const int64_t count = load_chunk(made, first, got, wanted);
    for (int64_t i = 0; i < count; i++) {
      const int64_t at = first + i;
      if (memcmp(made->got.first + at * size, made->wanted + at * size, size) == 0) continue;
      if (same_value(got[i], wanted[i]) && (isnan(got[i]) || (zeros_are_equal && got[i] == 0)))
        continue;
      const double ratio = 2 * fabs(got[i] - wanted[i]) / step_at(dtype, wanted[i]);
      note(made, at, ratio < 2 ? 2 : ratio, got[i], wanted[i], 0);
    }
  }
}

static void compare_within_bounds(comparison *made) {
  const double *exact = made->unrounded;
  const tenon_dtype dtype = made->tensor->type.dtype;
  double got[CHUNK];
  double wanted[CHUNK];
  for (int64_t first = 0; first < made->tensor->elements; first += CHUNK) {
    const int64_t count = load_chunk(made, first, got, wanted);
    for (int64_t i = 0; i < count; i++) {
      const double center = exact != nullptr ? exact[first + i] : wanted[i];
      const double bound = made->against->bounds[first + i];
      const double allowed = bound + step_at(dtype, center) * (exact != nullptr ? 0.5 : 1);
      double ratio = fabs(got[i] - center) / allowed;
      // Where the format overflows, saturates or widens its step, the ends of the bound decide.
      if (!(ratio <= 1) && same_value(got[i], wanted[i])) ratio = 0;
      if (!(ratio <= 1) && got[i] >= round_to(dtype, center - bound) &&
          got[i] <= round_to(dtype, center + bound))
        ratio = 1;
      note(made, first + i, ratio, got[i], center, allowed);
    }
  }
}

// A plane is one channel of one image, or else one matrix. Only in one that has a term that is not
// finite, which a clamp may keep out of the reference, may other results be so too.
static void check_spread(comparison *made) {
  const tenon_type *type = &made->tensor->type;
  const bool is_image = has_images(&made->against->problem);
  const int64_t stride = is_image ? type->shape[3] : 1;
  const int64_t length = type->rank < 3 ? made->tensor->elements
                         : is_image     ? type->shape[1] * type->shape[2]
                                        : type->shape[type->rank - 2] * type->shape[type->rank - 1];
  for (int64_t plane = 0; plane * length < made->tensor->elements; plane++) {
    const int64_t first = plane / stride * stride * length + plane % stride;
    bool has_source = false;
    for (int32_t pass = 0; pass < 2; pass++) {
      for (int64_t at = first; !has_source && at < first + length * stride; at += stride) {
        double wanted = 0;
        double got = 0;
        tenon_widen(type->dtype, made->wanted + at * tenon_dtype_size(type->dtype), 1, &wanted);
        has_source = !isfinite(wanted) || signbit(made->against->bounds[at]);
        if (pass == 1) load_results(made, at, 1, &got);
        if (!isfinite(got)) note(made, at, WORST_RATIO, got, wanted, 0);
      }
    }
  }
}

// A transform moves errors between elements, so their norm is held to the norm of the bounds, and
// each to a multiple of the largest. It may spread a value that is not finite, but not hide one.
static void compare_norms(comparison *made) {
  const tenon_dtype dtype = made->tensor->type.dtype;
  double got[CHUNK];
  double wanted[CHUNK];
  double errors = 0;
  double bounds = 0;
  double largest = 0;
  bool spreads = false;
  for (int32_t pass = 0; pass < 2; pass++) {
    for (int64_t first = 0; first < made->tensor->elements; first += CHUNK) {
      const int64_t count = load_chunk(made, first, got, wanted);
      for (int64_t i = 0; i < count; i++) {
        const double error = fabs(got[i] - wanted[i]);
        if (pass == 0) {
          spreads |= !isfinite(got[i]);
          if (!isfinite(error)) continue;
          const double allowed = made->against->bounds[first + i] + step_at(dtype, wanted[i]);
          errors += error * error;
          bounds += allowed * allowed;
          largest = fmax(largest, allowed);
        } else if (isfinite(got[i])) {
          const double share = errors > 0 ? sqrt(errors / bounds) * (error > 0) : 0;
          const double ratio =
              isfinite(error) ? fmax(error / (TRANSFORM_PEAK * largest), share) : WORST_RATIO;
          note(made, first + i, ratio, got[i], wanted[i], ratio > 0 ? error / ratio : 0);
        }
      }
    }
  }
  if (spreads) check_spread(made);
}

// Most chunks have no new worst element, which a loop without branches finds out.
TENON_VECTORIZED static void compare_to_limit(comparison *made) {
  const trial *against = made->against;
  const tenon_type *type = &made->tensor->type;
  const double scale =
      tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED) ? type->quantization.scale : 1;
  const double zero_point = type->quantization.zero_point;
  const spacing format = spacing_of(type->dtype);
  const double limit = against->limit;
  const double loss = against->loss < 0 ? -INFINITY : against->loss;
  const float *unconverted = against->unconverted;
  double got[CHUNK];
  double centers[CHUNK];
  double allowed[CHUNK];
  for (int64_t first = 0; first < made->tensor->elements; first += CHUNK) {
    const int64_t count = load_chunk(made, first, got, centers);
    const double worst = made->map != nullptr ? 0 : fmin(made->worst, 1);
    const double raised_above = made->limit_raised ? INFINITY : limit;
    int64_t notable = 0;
    for (int64_t i = 0; i < count; i++) {
      const double least = loss + step_in(format, centers[i]) * scale;
      allowed[i] = least > limit ? least : limit;
      got[i] = (got[i] - zero_point) * scale;
      centers[i] =
          unconverted != nullptr ? unconverted[first + i] : (centers[i] - zero_point) * scale;
      const double error = fabs(got[i] - centers[i]);
      notable += (error > worst * allowed[i]) | (error > raised_above);
    }
    for (int64_t i = 0; notable > 0 && i < count; i++) {
      const double error = fabs(got[i] - centers[i]);
      if (!(error > 0) || isinf(error)) continue;  // the comparison with the reference covers these
      made->limit_raised |= error > limit && error <= allowed[i];
      note(made, first + i, error / allowed[i], got[i], centers[i], allowed[i]);
    }
  }
}

static void compare_values(comparison *made) {
  const trial *against = made->against;
  const bool has_bounds = made->output == 0 && against->bounds != nullptr;
  if (against->problem.judge == JUDGE_FFT) {
    compare_transforms(made);
  } else if (has_bounds && made->numerics == TENON_NUMERICS_TRANSFORM) {
    compare_norms(made);
  } else if (has_bounds && !against->is_exact) {
    compare_within_bounds(made);
  } else {
    compare_exactly(made, against->problem.judge != JUDGE_BITS ||
                              made->wanted != against->reference[made->output]);
  }
}

// Compares once more, to see where the errors lie.
static void explain(comparison made, void (*compare)(comparison *), verdict *out) {
  const problem *drawn = &made.against->problem;
  const tenon_type *type = &made.tensor->type;
  error_map map;
  error_map_start(&map, type, is_complex(drawn, true), has_images(drawn), &out->places);
  made.map = &map;
  compare(&made);
  error_map_finish(&map);
  char place[TENON_MAX_RANK * 18];
  print_position(place, sizeof place, drawn->op->outputs[made.output], type, made.worst_at);
  const int digits = tenon_dtype_size(type->dtype) == 8 ? 17 : 10;
  (void)snprintf(out->message, sizeof out->message,
                 "%s is %.*g, but %s is %.*g (allowed: %.3g); %" PRId64 " of %" PRId64
                 " elements are wrong%s",
                 place, digits, made.worst_got, made.source, digits, made.worst_wanted,
                 made.worst_allowed, made.wrong, made.tensor->elements, made.remark);
}

static void judge_with(comparison start, void (*compare)(comparison *), verdict *out) {
  start.tensor = &start.against->problem.outputs[start.output];
  comparison made = start;
  compare(&made);
  if (made.worst > 1 && out->ratio <= 1) explain(start, compare, out);
  out->ratio = fmax(out->ratio, made.worst);
  out->limit_raised |= made.limit_raised;
}

static void judge_expected(const trial *against, int32_t output, view got, tenon_numerics numerics,
                           verdict *out) {
  judge_with((comparison){against, output, nullptr, got, against->expected[output],
                          "the expected value", against->wide_expected, numerics},
             compare_values, out);
}

void judge_results(const trial *against, const view *results, tenon_numerics numerics,
                   verdict *out) {
  out->ratio = 0;
  out->limit_raised = false;
  for (int32_t i = 0; i < against->problem.output_count; i++) {
    judge_with((comparison){against, i, nullptr, results[i], against->reference[i], "the reference",
                            against->unrounded, numerics},
               compare_values, out);
    if (against->expected[i] != nullptr) judge_expected(against, i, results[i], numerics, out);
  }
  if (against->limit < 0) return;
  judge_with((comparison){against, 0, nullptr, results[0], against->reference[0],
                          "the value that the grid's limit is about"},
             compare_to_limit, out);
}

void judge_reference(const trial *against, verdict *out) {
  out->ratio = 0;
  out->limit_raised = false;
  for (int32_t i = 0; i < against->problem.output_count; i++) {
    if (against->expected[i] == nullptr) continue;
    judge_expected(against, i, packed_view(&against->problem.outputs[i], against->reference[i]),
                   TENON_NUMERICS_DIRECT, out);
  }
}

bool trial_is_weak(const trial *asked) {
  const problem *drawn = &asked->problem;
  const tenon_tensor *y = &drawn->outputs[0];
  const tenon_quantization *quantization = &y->type.quantization;
  double ends[2] = {-INFINITY, INFINITY};
  for (int32_t i = 0; i < drawn->op->field_count; i++) {
    if (strcmp(drawn->op->fields[i].name, "clamp") != 0) continue;
    memcpy(ends, drawn->attrs.bytes + drawn->op->fields[i].offset, sizeof ends);
  }
  for (int32_t i = 0; i < 2; i++) {
    if (tenon_dtype_in(y->type.dtype, TENON_DTYPES_QUANTIZED))
      ends[i] = rint(ends[i] / quantization->scale) + quantization->zero_point;
    ends[i] = y->type.dtype == TENON_BOOL ? 0 : round_to(y->type.dtype, ends[i]);
  }
  for (int64_t i = 0; i < y->elements; i++) {
    double value = 0;
    if (drawn->judge == JUDGE_FFT) {
      value = asked->unrounded[i];
    } else {
      tenon_widen(y->type.dtype,
                  (const char *)asked->reference[0] + i * tenon_dtype_size(y->type.dtype), 1,
                  &value);
    }
    if (isfinite(value) && value != quantization->zero_point && value != ends[0] &&
        value != ends[1])
      return false;
  }
  return true;
}
