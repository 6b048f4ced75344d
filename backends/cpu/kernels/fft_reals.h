// Between the spectrum Z of a packed line of length n, and the half spectra of the reals in it.
// Z = A + iB, where A and B are the spectra of its real and of its imaginary parts, each symmetric.
// Buffers are [position][tile].
#ifndef TENON_CPU_KERNELS_FFT_REALS_H
#define TENON_CPU_KERNELS_FFT_REALS_H

#include "kernels/fft.h"
#include "simd/complex.h"

// Paired lines get A's bins, then B's. A folded one gets the bins 0 to n, by one more butterfly.
INLINE void separate(bool is_folded, int64_t n, int64_t tiles, const real *twiddles, const cx *from,
                     cx *to) {
  for (int64_t k = 0; 2 * k <= n; k++) {
    const cx *near = from + k * tiles;
    const cx *far = from + (k == 0 ? 0 : n - k) * tiles;
    cx *first = to + k * tiles;
    cx *second = to + (is_folded ? n - k : n / 2 + 1 + k) * tiles;
    for (int64_t tile = 0; tile < tiles; tile++) {
      const cx z = near[tile] * (real)0.5;
      const cx a = cx_multiply_add(far[tile], cx_pair((real)0.5, (real)-0.5), z);
      const cx turned = cx_multiply_add(far[tile], cx_pair((real)-0.5, (real)0.5), z);  // iB
      if (is_folded) {
        const cx b = cx_times_one(turned, twiddles + 2 * k);
        second[tile] = cx_conjugate(a - b);
        first[tile] = a + b;
      } else {
        first[tile] = a;
        second[tile] = cx_conjugate(cx_swap(turned));
      }
    }
  }
}

static void clear_imaginary_parts(cx *values, int64_t tiles) {
  for (int64_t tile = 0; tile < tiles; tile++) {
    UNROLL for (int32_t i = 1; i < CX_REALS; i += 2) values[tile][i] = 0;
  }
}

// The other way, with nothing divided.
INLINE void combine(bool is_folded, int64_t n, int64_t tiles, const real *twiddles, cx *from,
                    cx *to) {
  clear_imaginary_parts(from, tiles);
  clear_imaginary_parts(from + (is_folded ? n : n / 2 + 1) * tiles, tiles);
  for (int64_t k = 0; 2 * k <= n; k++) {
    const cx *first = from + k * tiles;
    const cx *second = from + (is_folded ? n - k : n / 2 + 1 + k) * tiles;
    cx *near = to + k * tiles;
    cx *far = to + (n - k) * tiles;  // for bin 0, the spare position
    for (int64_t tile = 0; tile < tiles; tile++) {
      const cx a =
          is_folded ? cx_multiply_add(second[tile], cx_pair(1, -1), first[tile]) : first[tile];
      const cx turned =
          is_folded ? cx_times_one(cx_multiply_add(second[tile], cx_pair(-1, 1), first[tile]),
                                   twiddles + 2 * k)
                    : cx_swap(second[tile]) * cx_pair(-1, 1);
      far[tile] = cx_conjugate(a - turned);
      near[tile] = a + turned;
    }
  }
}

static void separate_reals(const fft_lines *pass, const real *table, int64_t tiles, const cx *from,
                           cx *to) {
  if (pass->packing == FFT_FOLDED) {
    separate(true, pass->n, tiles, table + pass->fold_twiddles, from, to);
  } else {
    separate(false, pass->n, tiles, NULL, from, to);
  }
}

static void combine_reals(const fft_lines *pass, const real *table, int64_t tiles, cx *from,
                          cx *to) {
  if (pass->packing == FFT_FOLDED) {
    combine(true, pass->n, tiles, table + pass->fold_twiddles, from, to);
  } else {
    combine(false, pass->n, tiles, NULL, from, to);
  }
}

#endif
