// Drawing a problem's data.
#include <string.h>

#include "check/problem.h"
#include "grid/pins.h"

enum { CHUNK = 1024 };

// SplitMix64.
static inline uint64_t random_bits(uint64_t *state) {
  uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

static inline double fraction_of(uint64_t bits) {
  return (double)(int64_t)(bits >> 11) * 0x1p-53;
}

int64_t random_below(problem *drawn, int64_t bound) {
  return (int64_t)(random_bits(&drawn->random) % (uint64_t)bound);
}

double random_fraction(problem *drawn) {
  return fraction_of(random_bits(&drawn->random));
}

void finite_range(const float *values, int64_t count, double range[2]) {
  float low = (float)range[0];
  float high = (float)range[1];
  for (int64_t i = 0; i < count; i++) {
    const float value = isfinite(values[i]) ? values[i] : 0;
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  range[0] = low;
  range[1] = high;
}

// The values do not depend on how a draw is cut into calls.
void draw_values(problem *drawn, const distribution *from, int64_t count, double *values) {
  uint64_t state = drawn->random;
  const double levels = (double)from->levels;
  for (int64_t i = 0; i < count; i++) {
    double fraction = fraction_of(random_bits(&state));
    if (levels > 0) fraction = (double)(int64_t)(fraction * levels) / (levels - 1);
    values[i] = from->low + fraction * (from->high - from->low);
  }
  uint64_t other = drawn->random + UINT64_C(0x2545f4914f6cdd1d);
  for (int64_t i = 0; from->nans + from->infs > 0 && i < count; i++) {
    const uint64_t bits = random_bits(&other);
    if (fraction_of(bits) < from->nans + from->infs)
      values[i] = (bits & 1) != 0 ? INFINITY : -INFINITY;
    if (fraction_of(bits) < from->nans) values[i] = NAN;
  }
  drawn->random = state;
}

// Never 0, so that any lost term changes its sum, and so small that every partial sum is exact.
static void draw_small_integers(problem *drawn, bool is_unsigned, int64_t count, double *values) {
  const uint64_t largest = (uint64_t)fmax(fmin(sqrt(0x1p23 / (double)(drawn->terms + 1)), 7), 1);
  uint64_t state = drawn->random;
  for (int64_t i = 0; i < count; i++) {
    const uint64_t bits = random_bits(&state);
    const int64_t sign = is_unsigned ? 1 : (int64_t)(bits & 2) - 1;
    values[i] = (double)(sign * (int64_t)(1 + ((bits >> 32) * largest >> 32)));
  }
  drawn->random = state;
}

static void draw_bits(problem *drawn, const tenon_tensor *tensor, char *to) {
  for (int64_t i = 0; i < tensor->bytes; i += 8) {
    const uint64_t bits = random_bits(&drawn->random);
    memcpy(to + i, &bits, tenon_min(tensor->bytes - i, 8));
  }
}

static bool is_quantized(const problem_input *input) {
  const tenon_dtype dtype = input->tensor.type.dtype;
  return tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED) ||
         (input->role == ROLE_ADDEND && dtype == TENON_I32);
}

static double channel_scale(const tenon_type *type, int64_t position) {
  if (type->dtype != TENON_QC8) return type->quantization.scale;
  return type->quantization.channel_scales[position % type->shape[type->quantization.channel_axis]];
}

// The scales of `count` elements from `first` on.
static void scales_at(const problem *drawn, const problem_input *input, int64_t first,
                      int64_t count, double *scales) {
  const tenon_type *type = &input->tensor.type;
  const int64_t stride = tenon_channel_stride(type);
  for (int64_t i = 0; i < count; i++) {
    if (type->dtype == TENON_I32) {
      scales[i] = channel_scale(&drawn->inputs[0].tensor.type, 0) *
                  channel_scale(&drawn->inputs[1].tensor.type, first + i);
    } else {
      scales[i] = type->dtype == TENON_QC8 ? channel_scale(type, (first + i) / stride)
                                           : type->quantization.scale;
    }
  }
}

// From the range of the reals where there are some. Otherwise the codes are to stand for about ±1,
// with a zero point near their middle, so that sums spread over many steps of the result.
static tenon_status choose_quantization(problem *drawn, problem_input *input, const float *reals) {
  tenon_type *type = &input->tensor.type;
  const bool per_channel = type->dtype == TENON_QC8;
  const int64_t channels = per_channel ? type->shape[type->quantization.channel_axis] : 1;
  const int64_t stride = per_channel ? tenon_channel_stride(type) : input->tensor.elements;
  float *scales = pool_take(drawn->owner, channels * (int64_t)sizeof(float));
  if (scales == NULL) return out_of_memory();
  for (int64_t channel = 0; channel < channels; channel++) {
    double range[2] = {0, 0};
    if (reals == NULL) {
      range[0] = -1 - random_fraction(drawn) / 8;
      range[1] = 1 + random_fraction(drawn) / 8;
    }
    for (int64_t i = channel * stride; reals != NULL && i < input->tensor.elements;
         i += channels * stride) {
      finite_range(reals + i, stride, range);
    }
    const tenon_quantization chosen = tenon_choose_quantization(type->dtype, range[0], range[1]);
    type->quantization.scale = scales[channel] = chosen.scale;
    type->quantization.zero_point = chosen.zero_point;
  }
  if (per_channel) type->quantization.channel_scales = scales;
  return TENON_OK;
}

static void quantize(const problem *drawn, const problem_input *input, char *to) {
  const tenon_type *type = &input->tensor.type;
  double values[CHUNK];
  for (int64_t first = 0; first < input->tensor.elements; first += CHUNK) {
    const int64_t count = tenon_min(input->tensor.elements - first, CHUNK);
    scales_at(drawn, input, first, count, values);
    for (int64_t i = 0; i < count; i++) {
      const float real = input->reals[first + i];
      const double steps =
          type->dtype == TENON_I32 ? real / values[i] : real * (float)(1 / values[i]);
      values[i] = (isnan(steps) ? 0 : rint(steps)) + type->quantization.zero_point;
    }
    tenon_narrow(type->dtype, values, count, to + first * tenon_dtype_size(type->dtype));
  }
}

// Gives the reals that the stored values stand for.
static void derive_reals(const problem *drawn, const problem_input *input) {
  const tenon_type *type = &input->tensor.type;
  double values[CHUNK];
  double scales[CHUNK];
  for (int64_t first = 0; first < input->tensor.elements; first += CHUNK) {
    const int64_t count = tenon_min(input->tensor.elements - first, CHUNK);
    tenon_widen(type->dtype,
                (const char *)input->tensor.data + first * tenon_dtype_size(type->dtype), count,
                values);
    if (is_quantized(input)) {
      scales_at(drawn, input, first, count, scales);
      for (int64_t i = 0; i < count; i++)
        values[i] = (values[i] - type->quantization.zero_point) * scales[i];
    }
    tenon_narrow(TENON_F32, values, count, input->reals + first);
  }
}

// A narrow format's real data is f32 data, converted.
static void draw_chunks(problem *drawn, problem_input *input, const distribution *from, char *to) {
  const tenon_dtype dtype = input->tensor.type.dtype;
  const bool via_f32 =
      from == &input->distribution && input->reals != NULL &&
      (is_quantized(input) || tenon_dtype_in(dtype, TENON_DTYPES_HALF | TENON_DTYPES_FP8));
  double values[CHUNK];
  for (int64_t first = 0; first < input->tensor.elements; first += CHUNK) {
    const int64_t count = tenon_min(input->tensor.elements - first, CHUNK);
    if (from != NULL) {
      draw_values(drawn, from, count, values);
    } else {
      draw_small_integers(drawn, dtype == TENON_U8, count, values);
    }
    if (via_f32) {
      tenon_narrow(TENON_F32, values, count, input->reals + first);
      if (is_quantized(input)) continue;
      tenon_widen(TENON_F32, input->reals + first, count, values);
    }
    tenon_narrow(dtype, values, count, to + first * tenon_dtype_size(dtype));
  }
  if (!via_f32 && input->reals != NULL) derive_reals(drawn, input);
}

static tenon_status draw_quantized(const sweep_case *described, problem *drawn,
                                   problem_input *input, char *to) {
  const bool is_addend = input->tensor.type.dtype == TENON_I32;
  const bool is_fixed = is_addend || case_setting(described, input->name, true) != NULL;
  // Integer sums are exact at any size, so exact data is the whole range of codes. So is real data
  // where the grid fixes scales and says nothing of the values.
  const char *scaled = is_addend ? drawn->inputs[1].name : input->name;
  const bool as_codes = drawn->kind == DATA_EXACT || input->distribution.bits ||
                        input->reals == NULL ||
                        (case_setting(described, scaled, true) != NULL &&
                         case_setting(described, input->name, false) == NULL);
  if (as_codes && is_addend) {
    draw_chunks(drawn, input, &(distribution){-0x1p13, 0x1p13}, to);
  } else if (as_codes) {
    if (!is_fixed) TENON_TRY(choose_quantization(drawn, input, NULL));
    draw_bits(drawn, &input->tensor, to);
    if (input->reals != NULL) derive_reals(drawn, input);
  } else {
    draw_chunks(drawn, input, &input->distribution, to);
    if (!is_fixed) TENON_TRY(choose_quantization(drawn, input, input->reals));
    quantize(drawn, input, to);
  }
  return TENON_OK;
}

static tenon_status draw_input(const sweep_case *described, problem *drawn, problem_input *input) {
  const tenon_tensor *tensor = &input->tensor;
  const bool is_value = input->role != ROLE_MADE && input->role != ROLE_OLD_OUTPUT;
  const bool has_reals = drawn->has_f32_form && is_value && tensor->type.dtype != TENON_F32;
  if (input->storage == NULL) input->storage = pool_take(drawn->owner, tensor->bytes);
  char *data = input->storage;
  if (has_reals) input->reals = pool_take(drawn->owner, tensor->elements * (int64_t)sizeof(float));
  if (data == NULL || (has_reals && input->reals == NULL)) return out_of_memory();
  input->tensor.data = data;

  const distribution *from = &input->distribution;
  const cJSON *pin = find_pin(described->inputs, input->name);
  input->is_pinned = pin != NULL;
  if (pin != NULL) {
    TENON_TRY(pin_read(described->scope, pin, tensor, data));
  } else if (input->role == ROLE_MADE) {
    return TENON_OK;
  } else if (is_quantized(input)) {
    return draw_quantized(described, drawn, input, data);
  } else if (drawn->kind == DATA_REAL && from->bits) {
    if (!input->is_drawn) draw_bits(drawn, tensor, data);
  } else {
    input->is_zero_mean =
        drawn->kind == DATA_EXACT || (from->low == -from->high && from->levels == 0);
    if (!input->is_drawn) draw_chunks(drawn, input, drawn->kind == DATA_REAL ? from : NULL, data);
    return TENON_OK;
  }
  if (has_reals) derive_reals(drawn, input);
  return TENON_OK;
}

tenon_status problem_draw(const sweep_case *described, problem *drawn) {
  for (problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count; input++) {
    if (!input->is_absent) TENON_TRY(draw_input(described, drawn, input));
  }
  return described->builder->fill != NULL ? described->builder->fill(described, drawn) : TENON_OK;
}
