// Elementary functions of f32 lanes, each within a few steps of the right value. NaN passes
// through.
#ifndef TENON_CPU_SIMD_FUNCTIONS_H
#define TENON_CPU_SIMD_FUNCTIONS_H

#include "simd/formats.h"

INLINE vf choose(vi mask, vf yes, vf no) {
  return (vf)select_lanes(mask, (vi)yes, (vi)no);
}

INLINE vf zero_where(vi mask, vf x) {
  return (vf)((vi)x & ~mask);
}

// `size` has no sign.
INLINE vf with_sign_of(vf size, vf x) {
  return (vf)((vi)size | ((vi)x & INT32_MIN));
}

INLINE vf combine(vf a, vf b, bool adds) {
  return adds ? a + b : at_least(a, b);
}

INLINE float fold_lanes(vf x, bool adds) {
  if (LANES > 8) x = combine(x, SWAP_LANES(x, 8 % LANES), adds);
  if (LANES > 4) x = combine(x, SWAP_LANES(x, 4 % LANES), adds);
  x = combine(x, SWAP_LANES(x, 2), adds);
  return combine(x, SWAP_LANES(x, 1), adds)[0];
}

INLINE float add_lanes(vf x) {
  return fold_lanes(x, true);
}

INLINE float greatest_lane(vf x) {
  return fold_lanes(x, false);
}

INLINE vf round_lanes(vf x) {
  const vf size = magnitude(x);
  return choose(size < 0x1p23F, with_sign_of((size + 0x1p23F) - 0x1p23F, x), x);
}

INLINE vf floor_lanes(vf x) {
  const vf nearest = round_lanes(x);
  return choose(nearest > x, nearest - 1, nearest);
}

INLINE vf sqrt_lanes(vf x) {
#if defined(__AVX512F__)
  return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return (vf){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
}

// The highest power comes first. Even and odd powers are summed apart, which halves the latency.
INLINE vf polynomial(vf x, const float *coefficients, int32_t count) {
  const vf square = x * x;
  vf sums[] = {splat(coefficients[0]), splat(coefficients[1])};
  UNROLL for (int32_t i = 2; i < count; i++) sums[i % 2] =
      multiply_add(sums[i % 2], square, splat(coefficients[i]));
  return multiply_add(sums[count % 2], x, sums[1 - count % 2]);
}

INLINE vf power_of_two(vi exponent) {
  return (vf)(((vu)exponent + 127) << 23);
}

// Gives q, where exp(x) = 2^exponent * (1 + q). The polynomial is a minimax fit, within 1.4e-8 of
// q.
INLINE vf split_exp(vf x, vi *out_exponent) {
  static const float fit[] = {0.0013882526F, 0.00836654101F, 0.0416672006F, 0.166665435F,
                              0.49999997F};
  const vf big = splat(0x1.8p23F);
  const vf shifted = multiply_add(x, splat((float)M_LOG2E), big);
  const vf whole = shifted - big;
  *out_exponent = (vi)((vu)shifted - (vu)big);
  // The first part of ln 2 is short, so that its product is exact.
  vf rest = multiply_add(whole, splat(-0x1.62ep-1F), x);
  rest = multiply_add(whole, splat((float)(0x1.62ep-1 - M_LN2)), rest);
  return multiply_add(polynomial(rest, fit, TENON_COUNT(fit)), rest * rest, rest);
}

// For x up to 88. Results below 2^-125 are 0, since arithmetic that underflows can be slow.
INLINE vf exp_normal(vf x) {
  const vi vanishes = x < -86.7F;
  vi exponent;
  const vf q = split_exp(zero_where(vanishes, x), &exponent);
  const vf scale = power_of_two(exponent);
  return zero_where(vanishes, multiply_add(q, scale, scale));
}

// 2^(x * factor), for a product from -127.4 to 127. Below -126.5 it gives 0. The polynomial is a
// minimax fit, within 9.2e-8. It is quicker than exp_normal, but the rounding of `factor` counts.
INLINE vf two_to_the(vf x, float factor) {
  static const float fit[] = {0.00132647097F, 0.00967151286F, 0.055507338F,
                              0.240222421F,   0.693146978F,   1};
  const vf big = splat(0x1.8p23F + 127);
  const vf shifted = factor == 1 ? x + big : multiply_add(x, splat(factor), big);
  const vf rest = factor == 1 ? x + (big - shifted) : multiply_add(x, splat(factor), big - shifted);
  vf power = splat(fit[0]);
  UNROLL for (int32_t i = 1; i < TENON_COUNT(fit); i++) power =
      multiply_add(power, rest, splat(fit[i]));
  return power * (vf)((vu)shifted << 23);
}

INLINE vf exp_lanes(vf x) {
  const vi vanishes = x < -104.0F;
  vi exponent;
  const vf q = split_exp(at_most(zero_where(vanishes, x), splat(89)), &exponent);
  const vi half = exponent >> 1;
  return zero_where(vanishes, (q + 1) * power_of_two(half) * power_of_two(exponent - half));
}

// exp(x) - 1, for x from -80 to 80.
INLINE vf expm1_lanes(vf x) {
  vi exponent;
  const vf q = split_exp(x, &exponent);
  const vf scale = power_of_two(exponent);
  return multiply_add(q, scale, scale - 1);
}

// log(1 + x) for x from -0.3 to 1, as the series of 2 atanh(x / (2 + x)).
INLINE vf log1p_lanes(vf x) {
  static const float series[] = {1.0F / 15, 1.0F / 13, 1.0F / 11, 1.0F / 9,
                                 1.0F / 7,  1.0F / 5,  1.0F / 3};
  const vf twice = x / multiply_add(x, splat(0.5F), splat(1));
  const vf square = twice * twice * 0.25F;
  return multiply_add(polynomial(square, series, TENON_COUNT(series)) * square, twice, twice);
}

INLINE vf log_lanes(vf x) {
  const vi is_small = x < 0x1p-126F;
  const vu bits = (vu)choose(is_small, x * 0x1p24F, x);
  const vi exponent = (vi)(bits - (vu)splat((float)M_SQRT1_2)) >> 23;
  const vf rest = (vf)(bits - ((vu)exponent << 23));
  const vf value = multiply_add(__builtin_convertvector(exponent - (is_small & 24), vf),
                                splat((float)M_LN2), log1p_lanes(rest - 1));
  const vf others = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
  return choose((x > 0) & (x < INFINITY), value, others);
}

INLINE vf tanh_lanes(vf x) {
  const vf grown = expm1_lanes(2 * at_most(magnitude(x), splat(10)));
  return with_sign_of(grown / (grown + 2), x);
}

INLINE vf sigmoid_lanes(vf x) {
  const vf small = exp_normal(-magnitude(x));
  return choose(x < 0, small, splat(1)) / (small + 1);
}

// log(erfc(z)) for z from 0 to 4, past which erf rounds to 1. The fit is minimax in the relative
// error of erf, and within 3.6e-8.
INLINE vf log_erfc(vf z) {
  static const float fit[] = {-4.06505933e-05F, 0.000380568759F, -0.00125048787F, -0.000207518897F,
                              0.0193230473F,    -0.102814898F,   -0.636616409F,   -1.12837923F};
  return z * polynomial(z, fit, TENON_COUNT(fit));
}

INLINE vf erf_lanes(vf x) {
  return with_sign_of(magnitude(expm1_lanes(log_erfc(at_most(magnitude(x), splat(4))))), x);
}

// The fit is of the binary logarithm of the normal distribution's tail, and minimax in the tail's
// absolute error, within 3e-7. At the end of its range it reaches -127, so that the tail is 0.
INLINE vf gelu_lanes(vf x) {
  static const float fit[] = {-0.000520444911F, 0.00739744113F, -0.0525611175F,
                              -0.459254763F,    -1.15109134F,   -1};
  const vf distance = at_most(magnitude(x), splat(11.40167F));
  const vf tail = two_to_the(polynomial(distance, fit, TENON_COUNT(fit)), 1);
  return x * choose(x < 0, tail, 1 - tail);
}

#endif
