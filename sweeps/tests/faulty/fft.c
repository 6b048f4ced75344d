// A mixed-radix transform that rounds each step to the tensor's dtype, and its faults.
#include <complex.h>
#include <stdlib.h>

#include "faulty.h"
#include "tenon/fft.h"

typedef double complex number;

enum { MOST_ELEMENTS = 1 << 21 };

static number narrowed(number value, bool to_f32) {
  const float parts[] = {(float)creal(value), (float)cimag(value)};
  return to_f32 ? __builtin_complex((double)parts[0], (double)parts[1]) : value;
}

// Unlike C's own, it does not turn NaN back into infinity.
static number times(number a, number b) {
  return __builtin_complex(creal(a) * creal(b) - cimag(a) * cimag(b),
                           creal(a) * cimag(b) + cimag(a) * creal(b));
}

typedef struct line_plan {
  int64_t length;
  const number *roots;
  number *parts;  // room for one butterfly
  bool is_f32;
} line_plan;

static void transform_line(const line_plan *plan, int64_t n, const number *from, int64_t step,
                           number *to) {
  to[0] = from[0];
  if (n == 1) return;
  int64_t radix = 2;
  while (n % radix != 0) radix++;
  const int64_t rest = n / radix;
  for (int64_t i = 0; i < radix; i++)
    transform_line(plan, rest, from + i * step, step * radix, to + i * rest);
  for (int64_t k = 0; k < rest; k++) {
    for (int64_t i = 0; i < radix; i++) plan->parts[i] = to[i * rest + k];
    for (int64_t bin = k; bin < n; bin += rest) {
      number sum = plan->parts[0];
      for (int64_t i = 1; i < radix; i++) {
        const number term = times(plan->parts[i], plan->roots[i * bin % n * (plan->length / n)]);
        sum = narrowed(sum + narrowed(term, plan->is_f32), plan->is_f32);
      }
      to[bin] = sum;
    }
  }
}

// `scratch` has room for three lines.
static void transform_axis(const tenon_step *step, number *values, int64_t count, int64_t length,
                           int64_t stride, number *scratch) {
  const tenon_fft_kind kind = ((const tenon_fft_attrs *)step->node->attrs)->kind;
  const bool is_inverse = kind == TENON_FFT_INVERSE || kind == TENON_FFT_REAL_INVERSE;
  const long double turn = (is_inverse != plants(step, "wrong-sign") ? 2 : -2) * M_PIl;
  const line_plan plan = {length, scratch, scratch + length,
                          step->node->inputs[0]->type.dtype == TENON_F32};
  number *line = scratch + 2 * length;
  for (int64_t k = 0; k < length; k++) {
    const long double angle = turn * (long double)k / (long double)length;
    number root = __builtin_complex((double)cosl(angle), (double)sinl(angle));
    if (plants(step, "recurrent-twiddles") && k > 1) root = times(scratch[k - 1], scratch[1]);
    scratch[k] = narrowed(root, plan.is_f32 || plants(step, "f32-twiddles"));
  }
  for (int64_t i = 0; i < count / length; i++) {
    number *first = values + i / stride * stride * length + i % stride;
    transform_line(&plan, length, first, stride, line);
    for (int64_t k = 0; k < length; k++) first[k * stride] = line[k];
  }
}

// Returns the address of one part of an element, or nullptr if the side has no such part.
static void *part_at(const tenon_step *step, const tenon_fft_layout *side, const tenon_ref *tensors,
                     const int64_t index[4], int32_t part) {
  if ((part == 1 && !side->is_complex) || index[3] >= side->shape[3]) return nullptr;
  int64_t at = side->offset + (side->is_planar ? 0 : part);
  for (int32_t axis = 0; axis < 4; axis++) at += index[axis] * side->strides[axis];
  return (char *)tensors[side->is_planar ? part : 0].data +
         at * tenon_dtype_size(step->node->inputs[0]->type.dtype);
}

static void load(const tenon_call *call, const int64_t shape[4], int64_t batch, number *values) {
  const tenon_step *step = call->step;
  const tenon_fft_attrs *attrs = step->node->attrs;
  const tenon_fft_layout in = tenon_fft_side(attrs, false);
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  for (int64_t i = 0; i < shape[1] * shape[2] * shape[3]; i++) {
    const int64_t index[] = {batch, i / shape[3] / shape[2], i / shape[3] % shape[2], i % shape[3]};
    double parts[2] = {0, 0};
    for (int32_t part = 0; part < 2; part++) {
      const void *from = part_at(step, &in, call->inputs, index, part);
      if (from != nullptr) step->host->widen(dtype, from, 1, &parts[part]);
    }
    values[i] = narrowed(__builtin_complex(parts[0], parts[1]) * attrs->load_scale,
                         dtype == TENON_F32 || plants(step, "f32-loads"));
  }
}

static void store(const tenon_call *call, const int64_t shape[4], int64_t batch,
                  const number *values) {
  const tenon_step *step = call->step;
  const tenon_fft_attrs *attrs = step->node->attrs;
  const tenon_fft_layout out = tenon_fft_side(attrs, true);
  for (int64_t i = 0; i < shape[1] * shape[2] * shape[3]; i++) {
    const int64_t index[] = {batch, i / shape[3] / shape[2], i / shape[3] % shape[2], i % shape[3]};
    const double parts[] = {creal(values[i]) + attrs->store_bias, cimag(values[i])};
    for (int32_t part = 0; part < 2; part++) {
      void *to = part_at(step, &out, call->outputs, index, part);
      if (to != nullptr) step->host->narrow(step->node->inputs[0]->type.dtype, &parts[part], 1, to);
    }
  }
}

// Fills in the half of each row that real_inverse does not get.
static void mirror_rows(const tenon_step *step, number *values, int64_t count, int64_t n) {
  for (number *row = values; row < values + count; row += n) {
    for (int64_t k = n / 2 + 1; k < n; k++) row[k] = conj(row[n - k]);
    row[0] = creal(row[0]);
    if (n % 2 == 0)
      row[n / 2] = creal(row[n / 2]) + (plants(step, "used-nyquist") ? cimag(row[n / 2]) : 0);
  }
}

static void spoil(const tenon_step *step, number *values, int64_t count, number last_dc) {
  if (plants(step, "zeroed-bin")) values[count / 3] = 0;
  if (plants(step, "nudged-bin")) values[count / 3] *= 1 + 1e-4;
  if (plants(step, "leaked-nan")) values[0] += 0 * creal(last_dc);
  for (int64_t i = 0; plants(step, "rough-scale") && i < count; i++) values[i] *= 1 + 1.3e-6;
  for (int64_t i = 0; plants(step, "hidden-nan") && i < count; i++) {
    if (isnan(creal(values[i])) || isnan(cimag(values[i]))) values[i] = 0;
  }
}

const char *refuse_fft(const tenon_step *step) {
  return step->node->outputs[0]->elements > MOST_ELEMENTS ? "it is too large" : nullptr;
}

tenon_status faulty_fft(const tenon_call *call) {
  const tenon_step *step = call->step;
  const tenon_fft_attrs *attrs = step->node->attrs;
  const bool has_real_result = attrs->kind == TENON_FFT_REAL_INVERSE;
  const tenon_fft_layout whole = tenon_fft_side(attrs, has_real_result);
  const int64_t *shape = whole.shape;
  const int64_t count = shape[1] * shape[2] * shape[3];
  if (whole.elements == 0) return TENON_OK;
  number *values = calloc(4 * count, sizeof(number));
  if (values == nullptr) return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  if (plants(step, "filled-gaps")) memset(call->outputs[0].data, 0, step->node->outputs[0]->bytes);
  for (int64_t batch = 0; batch < shape[0]; batch++) {
    const number last_dc = values[0];
    load(call, shape, batch, values);
    for (int64_t axis = 1, stride = count; axis < 4; axis++) {
      stride /= shape[axis];
      if (axis == 3 && has_real_result) mirror_rows(step, values, count, shape[3]);
      transform_axis(step, values, count, shape[axis], stride, values + count);
    }
    spoil(step, values, count, last_dc);
    store(call, shape, batch, values);
  }
  if (plants(step, "destroyed-input") && has_real_result && !attrs->in_place)
    memset(call->inputs[0].data, 0, step->node->inputs[0]->bytes);
  free(values);
  return TENON_OK;
}
