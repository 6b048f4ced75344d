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

// Word i of a run of random words. No word depends on another, so loops over them vectorize.
static TENON_INLINED uint32_t word_at(uint64_t key, uint32_t i) {
  uint32_t word = i * 0x9e3779b9U + (uint32_t)key;
  word = (word ^ (word >> 16)) * 0x85ebca6bU + (uint32_t)(key >> 32);
  word = (word ^ (word >> 13)) * 0xc2b2ae35U;
  return word ^ (word >> 16);
}

TENON_VECTORIZED static void spread_values(const uint64_t keys[2], distribution from, int32_t count,
                                           double *values) {
  const uint64_t high = keys[0];
  const uint64_t low = keys[1];
  const double width = from.high - from.low;
  for (int32_t i = 0; from.levels == 0 && i < count; i++) {
    const double fraction =
        (int32_t)(word_at(high, i) >> 6) * 0x1p-26 + (int32_t)(word_at(low, i) >> 5) * 0x1p-53;
    values[i] = from.low + fraction * width;
  }
  const double levels = (double)tenon_min(from.levels, INT32_MAX);
  const double step = width / (levels - 1);
  for (int32_t i = 0; from.levels > 0 && i < count; i++)
    values[i] = from.low + (int32_t)((int32_t)(word_at(high, i) >> 1) * 0x1p-31 * levels) * step;
}

void draw_values(problem *drawn, const distribution *from, int32_t count, double *values) {
  uint64_t state = random_bits(&drawn->random);
  const uint64_t keys[] = {state, random_bits(&state)};
  spread_values(keys, *from, count, values);
  for (int32_t i = 0; from->nans + from->infs > 0 && i < count; i++) {
    const uint64_t bits = random_bits(&state);
    if (fraction_of(bits) < from->nans + from->infs)
      values[i] = (bits & 1) != 0 ? INFINITY : -INFINITY;
    if (fraction_of(bits) < from->nans) values[i] = NAN;
  }
}

// Never 0, so that any lost term changes its sum, and so small that every partial sum is exact.
TENON_VECTORIZED static void draw_small_integers(problem *drawn, bool is_unsigned, int32_t count,
                                                 double *values) {
  const uint32_t largest = (uint32_t)fmax(fmin(sqrt(0x1p23 / (double)(drawn->terms + 1)), 7), 1);
  const uint64_t key = random_bits(&drawn->random);
  const uint32_t sign_bit = is_unsigned ? 0 : 2;
  for (int32_t i = 0; i < count; i++) {
    const uint32_t word = word_at(key, i);
    values[i] = (1 - (int32_t)(word & sign_bit)) * (int32_t)(1 + ((word >> 8) * largest >> 24));
  }
}

static void draw_bits(problem *drawn, const tenon_tensor *tensor, char *to) {
  uint64_t state = random_bits(&drawn->random);
  const int64_t whole = tensor->bytes / 8 * 8;
  for (int64_t i = 0; i < whole; i += 8) memcpy(to + i, &(uint64_t){random_bits(&state)}, 8);
  memcpy(to + whole, &(uint64_t){random_bits(&state)}, tensor->bytes - whole);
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
static TENON_INLINED void scales_at(const problem *drawn, const problem_input *input, int64_t first,
                                    int64_t count, double *scales) {
  const tenon_type *type = &input->tensor.type;
  const int64_t stride = tenon_channel_stride(type);
  if (type->dtype == TENON_QS8 || type->dtype == TENON_QU8) {
    for (int64_t i = 0; i < count; i++) scales[i] = type->quantization.scale;
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    if (type->dtype == TENON_I32) {
      scales[i] = channel_scale(&drawn->inputs[0].tensor.type, 0) *
                  channel_scale(&drawn->inputs[1].tensor.type, first + i);
    } else {
      scales[i] = channel_scale(type, (first + i) / stride);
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
  if (scales == nullptr) return out_of_memory();
  for (int64_t channel = 0; channel < channels; channel++) {
    double range[2] = {0, 0};
    if (reals == nullptr) {
      range[0] = -1 - random_fraction(drawn) / 8;
      range[1] = 1 + random_fraction(drawn) / 8;
    }
    for (int64_t i = channel * stride; reals != nullptr && i < input->tensor.elements;
         i += channels * stride) {
      tenon_finite_range(reals + i, stride, range);
    }
    const tenon_quantization chosen = tenon_choose_quantization(type->dtype, range[0], range[1]);
    type->quantization.scale = scales[channel] = chosen.scale;
    type->quantization.zero_point = chosen.zero_point;
  }
  if (per_channel) type->quantization.channel_scales = scales;
  return TENON_OK;
}

// Adding 1.5 * 2^52 and taking it off again rounds to a whole number.
TENON_VECTORIZED static void quantize(const problem *drawn, const problem_input *input, char *to) {
  const tenon_type *type = &input->tensor.type;
  const double zero_point = type->quantization.zero_point;
  double values[CHUNK];
  for (int64_t first = 0; first < input->tensor.elements; first += CHUNK) {
    const int64_t count = tenon_min(input->tensor.elements - first, CHUNK);
    const float *reals = input->reals + first;
    scales_at(drawn, input, first, count, values);
    if (type->dtype == TENON_I32) {
      for (int64_t i = 0; i < count; i++) values[i] = reals[i] / values[i];
    } else {
      for (int64_t i = 0; i < count; i++) values[i] = reals[i] * (float)(1 / values[i]);
    }
    for (int64_t i = 0; i < count; i++) values[i] = isnan(values[i]) ? 0 : values[i];
    for (int64_t i = 0; i < count; i++) values[i] = (values[i] + 0x1.8p52) - 0x1.8p52 + zero_point;
    tenon_narrow(type->dtype, values, count, to + first * tenon_dtype_size(type->dtype));
  }
}

// Gives the reals that the stored values stand for.
TENON_VECTORIZED static void derive_reals(const problem *drawn, const problem_input *input) {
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
      from == &input->distribution && input->reals != nullptr &&
      (is_quantized(input) || tenon_dtype_in(dtype, TENON_DTYPES_HALF | TENON_DTYPES_FP8));
  double values[CHUNK];
  for (int64_t first = 0; first < input->tensor.elements; first += CHUNK) {
    const int32_t count = (int32_t)tenon_min(input->tensor.elements - first, CHUNK);
    if (from != nullptr) {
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
  if (!via_f32 && input->reals != nullptr) derive_reals(drawn, input);
}

static tenon_status draw_quantized(const sweep_case *described, problem *drawn,
                                   problem_input *input, char *to) {
  const bool is_addend = input->tensor.type.dtype == TENON_I32;
  const bool is_fixed = is_addend || case_setting(described, input->name, true) != nullptr;
  // Integer sums are exact at any size, so exact data is the whole range of codes. So is real data
  // where the grid fixes scales and says nothing of the values.
  const char *scaled = is_addend ? drawn->inputs[1].name : input->name;
  const bool as_codes = drawn->kind == DATA_EXACT || input->distribution.bits ||
                        input->reals == nullptr ||
                        (case_setting(described, scaled, true) != nullptr &&
                         case_setting(described, input->name, false) == nullptr);
  if (as_codes && is_addend) {
    draw_chunks(drawn, input, &(distribution){-0x1p13, 0x1p13}, to);
  } else if (as_codes) {
    if (!is_fixed) TENON_TRY(choose_quantization(drawn, input, nullptr));
    draw_bits(drawn, &input->tensor, to);
    if (input->reals != nullptr) derive_reals(drawn, input);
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
  if (input->storage == nullptr) input->storage = pool_take(drawn->owner, tensor->bytes);
  char *data = input->storage;
  if (has_reals) input->reals = pool_take(drawn->owner, tensor->elements * (int64_t)sizeof(float));
  if (data == nullptr || (has_reals && input->reals == nullptr)) return out_of_memory();
  input->tensor.data = data;

  const distribution *from = &input->distribution;
  const cJSON *pin = find_pin(described->inputs, input->name);
  input->is_pinned = pin != nullptr;
  if (pin != nullptr) {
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
    if (!input->is_drawn)
      draw_chunks(drawn, input, drawn->kind == DATA_REAL ? from : nullptr, data);
    return TENON_OK;
  }
  if (has_reals) derive_reals(drawn, input);
  return TENON_OK;
}

tenon_status problem_draw(const sweep_case *described, problem *drawn) {
  for (problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count; input++) {
    if (!input->is_absent) TENON_TRY(draw_input(described, drawn, input));
  }
  return described->builder->fill != nullptr ? described->builder->fill(described, drawn)
                                             : TENON_OK;
}
