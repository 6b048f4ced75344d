#include "common/fft_factors.h"

bool fft_is_smooth(int64_t n) {
  for (int64_t factor = 2; factor <= FFT_MAX_RADIX; factor++) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

static int32_t cost_of(const fft_radices *radices) {
  int32_t cost = 0;
  for (int32_t i = 0; i < radices->count; i++) cost += 100 + radices->values[i];
  return cost;
}

static bool is_prime(int32_t radix) {
  return radix <= 5 ? radix != 4 : radix % 2 != 0 && radix % 3 != 0 && radix % 5 != 0;
}

static void search(int64_t rest, int32_t largest, fft_radices so_far, fft_radices *best) {
#define LIST_RADIX(radix) radix,
  static const int32_t radices[] = {FFT_RADICES(LIST_RADIX)};
  if (rest == 1 && (best->count == 0 || cost_of(&so_far) < cost_of(best))) *best = so_far;
  if (so_far.count >= (best->count > 0 ? best->count : FFT_MAX_STAGES)) return;
  for (int32_t i = TENON_COUNT(radices) - 1; i >= 0; i--) {
    const int32_t radix = radices[i];
    if (rest % radix != 0 || (radix > largest && !is_prime(radix)) ||
        (so_far.count > 0 && radix > so_far.values[so_far.count - 1]))
      continue;
    fft_radices longer = so_far;
    longer.values[longer.count++] = radix;
    search(rest / radix, largest, longer, best);
  }
}

fft_radices fft_choose_radices(int64_t n, int32_t largest) {
  fft_radices best = {};
  search(n, largest, best, &best);
  return best;
}

int64_t fft_first_part(int64_t n, int64_t longest) {
  if (n <= longest) return n;
  const double ideal = pow((double)n, 1 / ceil(log((double)n) / log((double)longest)));
  int64_t best = 0;
  for (int64_t part = 2; part <= longest; part++) {
    if (n % part != 0) continue;
    if (best == 0 || fabs(log((double)part / ideal)) <= fabs(log((double)best / ideal)))
      best = part;
  }
  return best;
}

int64_t fft_convolution_length(int64_t n) {
  int64_t best = INT64_MAX;
  for (const int64_t *odd = (const int64_t[]){1, 3, 5, 9, 0}; *odd != 0; odd++) {
    int64_t length = *odd;
    while (length < 2 * n - 1) length *= 2;
    best = tenon_min(best, length);
  }
  return best;
}
