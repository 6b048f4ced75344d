#include "kernels/kernels.h"
#include "simd/formats.h"

INLINE void add_clamp_lanes(tenon_dtype dtype, const void *a, const void *b, float low, float high,
                            void *y, int64_t index, int64_t count) {
  vf value = load_real(dtype, a, index, count);
  if (b != NULL) value += load_real(dtype, b, index, count);
  store_real(dtype, y, index, count, clamp_lanes(value, low, high));
}

INLINE void add_clamp(tenon_dtype dtype, const void *a, const void *b, const float clamp[2],
                      void *y, int64_t count) {
  const float low = clamp[0];
  const float high = clamp[1];
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) add_clamp_lanes(dtype, a, b, low, high, y, i, LANES);
  if (i < count) add_clamp_lanes(dtype, a, b, low, high, y, i, count - i);
}

void FOR_ISA(add_clamp)(tenon_dtype dtype, const void *a, const void *b, const float clamp[2],
                        void *y, int64_t count) {
  switch (dtype) {
    case TENON_F16: add_clamp(TENON_F16, a, b, clamp, y, count); break;
    case TENON_BF16: add_clamp(TENON_BF16, a, b, clamp, y, count); break;
    default: add_clamp(TENON_F32, a, b, clamp, y, count); break;
  }
}
