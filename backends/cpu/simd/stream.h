// Stores that go past the caches, so that the lines that they overwrite are never read.
#ifndef TENON_CPU_SIMD_STREAM_H
#define TENON_CPU_SIMD_STREAM_H

#include "simd/simd.h"

// `to` is aligned to a vector.
INLINE void stream_vector(void *to, vi v) {
#if LANES == 16
  _mm512_stream_si512(to, (__m512i)v);
#elif LANES == 8
  _mm256_stream_si256(to, (__m256i)v);
#else
  store_lanes(to, 4, LANES, v);
#endif
}

// Other threads may not see streamed stores before this.
INLINE void finish_streams(void) {
#if LANES > 4
  _mm_sfence();
#endif
}

#endif
