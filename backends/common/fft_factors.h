// Splitting a transform's length into radices.
#ifndef TENON_COMMON_FFT_FACTORS_H
#define TENON_COMMON_FFT_FACTORS_H

#include "tenon/backend.h"

enum { FFT_MAX_RADIX = 31, FFT_MAX_STAGES = 8, FFT_LONGEST = 8192 };

// The radices that have a butterfly.
enum { FFT_MAX_SMALL_RADIX = 16 };
// clang-format off
#define FFT_SMALL_RADICES(RADIX)                                                              \
  RADIX(2) RADIX(3) RADIX(4) RADIX(5) RADIX(6) RADIX(7) RADIX(8) RADIX(9) RADIX(10) RADIX(11) \
  RADIX(12) RADIX(13) RADIX(14) RADIX(15) RADIX(16)
#define FFT_RADICES(RADIX) \
  FFT_SMALL_RADICES(RADIX) RADIX(17) RADIX(19) RADIX(20) RADIX(23) RADIX(25) RADIX(29) RADIX(31)
// clang-format on

// Whether no prime factor is above FFT_MAX_RADIX.
bool fft_is_smooth(int64_t n);

typedef struct fft_radices {
  int32_t count;
  int32_t values[FFT_MAX_STAGES];  // the largest first
} fft_radices;

// As few radices as can be, and as near each other, for a smooth length of at most FFT_LONGEST.
// Only a prime is above `largest`, which is at least 4.
fft_radices fft_choose_radices(int64_t n, int32_t largest);

// The length of the first of the passes that share out a smooth length, each at most `longest`.
int64_t fft_first_part(int64_t n, int64_t longest);

// The length of the cyclic convolution that stands in for a length that is not smooth.
int64_t fft_convolution_length(int64_t n);

#endif
