// Between the spectrum Z of a packed line of length n, and the half spectra of the reals in it.
// Z = A + iB, where A and B are the spectra of its real and of its imaginary parts, each symmetric.
// Paired lines have A's bins and B's. A folded one has the bins 0 to n, by one more butterfly.
#ifndef TENON_CPU_KERNELS_FFT_REALS_H
#define TENON_CPU_KERNELS_FFT_REALS_H

#include "kernels/fft.h"
#include "simd/complex.h"

// The bins k and n - k of Z or of a folded line, or bin k of A and of B.
typedef struct bin_pair {
  cx first, second;
} bin_pair;

// `w` is a folded line's twiddle, for cx_times_spread: what the difference of the two bins adds to
// the first.
INLINE bin_pair separate(bool is_folded, bin_pair z, const cx w[2]) {
  if (is_folded) {
    const cx added = cx_times_spread(cx_multiply_add(z.second, cx_pair(-1, 1), z.first), w);
    return (bin_pair){z.first + added, cx_multiply_add(added, cx_pair(-1, 1), z.second)};
  }
  const cx half = z.first * (real)0.5;
  const cx turned = cx_multiply_add(z.second, cx_pair((real)-0.5, (real)0.5), half);  // iB
  return (bin_pair){cx_multiply_add(z.second, cx_pair((real)0.5, (real)-0.5), half),
                    cx_conjugate(cx_swap(turned))};
}

// The other way, with nothing divided.
INLINE bin_pair combine(bool is_folded, bin_pair x, const cx w[2]) {
  if (is_folded) {
    const cx added = cx_times_spread(cx_multiply_add(x.second, cx_pair(-1, 1), x.first), w);
    return (bin_pair){cx_multiply_add(x.first, cx_pair(2, 2), added),
                      cx_multiply_add(added, cx_pair(-1, 1), x.second + x.second)};
  }
  const cx turned = cx_swap(x.second);
  return (bin_pair){cx_multiply_add(turned, cx_pair(-1, 1), x.first),
                    cx_multiply_add(x.first, cx_pair(1, -1), turned)};
}

// Bin 0 and the Nyquist bin count as real. They are in the first `lanes`.
INLINE bin_pair drop_imaginary_parts(bin_pair x, int32_t lanes) {
  const vi words = lane_numbers() / (REAL_BYTES / 4);
  const vi kept = ((words & 1) == 0) | (words >= 2 * lanes);
  return (bin_pair){(cx)((vi)x.first & kept), (cx)((vi)x.second & kept)};
}

// Does bin k and its partner for some tiles. A position's vectors lie side by side.
INLINE void repack_bins(bool is_folded, bool is_inverse, int64_t n, int64_t k, int64_t tiles,
                        const cx *twiddles, const cx *from, cx *to) {
  const int64_t in_z = (k == 0 ? 0 : n - k) * tiles;
  const int64_t in_halves = (is_folded ? n - k : n / 2 + 1 + k) * tiles;
  const cx *w = twiddles + 2 * k;
  for (int64_t tile = 0; tile < tiles; tile++) {
    bin_pair bins = {from[k * tiles + tile], from[(is_inverse ? in_halves : in_z) + tile]};
    if (is_inverse && k == 0) bins = drop_imaginary_parts(bins, CX_COUNT);
    bins = is_inverse ? combine(is_folded, bins, w) : separate(is_folded, bins, w);
    to[(is_inverse ? in_z : in_halves) + tile] = bins.second;
    to[k * tiles + tile] = bins.first;
  }
}

INLINE const cx *fold_twiddles_of(const fft_lines *pass, const fft_memory *memory) {
  return (const cx *)(const void *)((const real *)memory->table + pass->fold_twiddles);
}

// A bias goes to both parts of a packed line, since both are reals.
INLINE cx bias_of(const fft_lines *pass) {
  const bool is_real = pass->packing != FFT_UNPACKED && pass->is_inverse;
  return cx_pair((real)pass->bias, is_real ? (real)pass->bias : 0);
}

#endif
