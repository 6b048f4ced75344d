#include "kernels/attention.h"

#include "simd/functions.h"

// Adds the mask, and returns the greatest score. A NaN may be lost here, but not in the sum.
INLINE float mask_row(tenon_dtype dtype, const attention_strip *strip, int64_t row) {
  float *scores = strip->scores + row * strip->scores_stride;
  const void *mask = strip->mask;
  const int64_t first = row * strip->mask_strides[0];
  const int64_t keys = strip->keys;
  const bool varies = strip->mask_strides[1] != 0;
  const vf same = splat(load_real(dtype, mask, first, 1)[0]);
  const vf scale = splat(strip->scale);
  vf most = splat(-INFINITY);
  int64_t i = 0;
  for (; i + LANES <= keys; i += LANES) {
    const vf score = multiply_add(load_real(TENON_F32, scores, i, LANES), scale,
                                  varies ? load_real(dtype, mask, first + i, LANES) : same);
    store_real(TENON_F32, scores, i, LANES, score);
    most = at_least(most, score);
  }
  if (i == keys) return greatest_lane(most);
  vf score = multiply_add(load_real(TENON_F32, scores, i, LANES), scale,
                          varies ? load_real(dtype, mask, first + i, keys - i) : same);
  score = choose(first_lanes(keys - i), score, splat(-INFINITY));
  store_real(TENON_F32, scores, i, LANES, score);
  return greatest_lane(at_least(most, score));
}

// Each step goes through all rows, so that no row waits for its own last lanes.
void FOR_ISA(attention_weigh)(attention_strip *strip) {
  const int64_t keys = strip->keys;
  float most[ATTENTION_ROWS];
  for (int64_t row = 0; row < strip->rows; row++) {
    switch (strip->dtype) {
      case TENON_F16: most[row] = mask_row(TENON_F16, strip, row); break;
      case TENON_BF16: most[row] = mask_row(TENON_BF16, strip, row); break;
      default: most[row] = mask_row(TENON_F32, strip, row); break;
    }
  }
  for (int64_t row = 0; row < strip->rows; row++) {
    float *scores = strip->scores + row * strip->scores_stride;
    const vf greatest = splat(most[row]);
    vf sum = {};
    for (int64_t i = 0; i < keys; i += LANES) {
      const vf below = load_real(TENON_F32, scores, i, LANES) - greatest;
      const vf weight = two_to_the(at_least(below, splat(-88)), (float)M_LOG2E);
      store_real(TENON_F32, scores, i, LANES, weight);
      sum += weight;
    }
    strip->divisors[row] = add_lanes(sum);
  }
}

INLINE void store_rows(tenon_dtype dtype, const attention_strip *strip) {
  const int64_t width = strip->width;
  for (int64_t row = 0; row < strip->rows; row++) {
    const float *means = strip->means + row * strip->means_stride;
    const float factor = 1 / strip->divisors[row];
    for (int64_t i = 0; i < width; i += LANES) {
      store_real(dtype, strip->y, row * strip->y_stride + i, width - i,
                 load_real(TENON_F32, means, i, LANES) * factor);
    }
  }
}

void FOR_ISA(attention_store)(const attention_strip *strip) {
  switch (strip->dtype) {
    case TENON_F16: store_rows(TENON_F16, strip); break;
    case TENON_BF16: store_rows(TENON_BF16, strip); break;
    default: store_rows(TENON_F32, strip); break;
  }
}
