// Depthwise convolution, with channels in the lanes. 8-bit products are summed in f32 too, which is
// exact for as many taps as the driver accepts.
#include "kernels/depthwise.h"

#include "simd/formats.h"

enum { SHARED_TAPS = 3 };

// All are constants.
typedef struct form {
  tenon_dtype dtype;
  int32_t pixels, vectors, stride;
  bool is_partial;  // there are fewer channels than lanes
} form;

// Adds some taps that lie side by side to sums[pixel][vector], loading each of their pixels once.
INLINE void add_taps(form how, int32_t taps, const depthwise_run *run, const char *const *entries,
                     const float *weights, int64_t offset, vf *sums) {
  vf w[2][SHARED_TAPS];
  UNROLL for (int64_t j = 0; j < taps; j++) {
    UNROLL for (int64_t v = 0; v < how.vectors; v++) w[v][j] =
        load_real(TENON_F32, weights + j * run->pitch, v * LANES, LANES);
  }
  UNROLL for (int32_t at = 0; at < (how.pixels - 1) * how.stride + taps; at++) {
    if (at % how.stride >= taps) continue;
    UNROLL for (int64_t v = 0; v < how.vectors; v++) {
      const vf x = in_register(load_real(how.dtype, address_of(entries[at], offset), v * LANES,
                                         how.is_partial ? run->finish.columns : LANES));
      UNROLL for (int32_t j = 0; j < taps; j++) {
        const int64_t pixel = (at - j) / how.stride;
        if (at >= j && (at - j) % how.stride == 0 && pixel < how.pixels)
          sums[pixel * how.vectors + v] = multiply_add(x, w[v][j], sums[pixel * how.vectors + v]);
      }
    }
  }
}

INLINE void sum_lanes_of(form how, const depthwise_run *run, const char *const *entries,
                         int64_t channel, vf *sums) {
  const bool has_late_bias =
      tenon_dtype_in(how.dtype, TENON_DTYPES_QUANTIZED) && !run->finish.has_real_sums;
  const int64_t size = (int64_t)how.pixels * how.vectors;
  const char *bias = run->bias + 4 * channel;
  UNROLL for (int64_t i = 0; i < size; i++) sums[i] =
      has_late_bias ? splat(0) : load_real(TENON_F32, bias, i % how.vectors * LANES, LANES);
  const float *weights = run->weights + channel;
  const int64_t offset = run->offset + channel * tenon_dtype_size(how.dtype);
  const char *const *const end = entries + run->lines * run->entries;
  if (!how.is_partial && run->width == SHARED_TAPS) {
    ROLLED for (; entries < end; entries += run->entries, weights += SHARED_TAPS * run->pitch) {
      OPAQUE(entries);
      OPAQUE(weights);
      add_taps(how, SHARED_TAPS, run, entries, weights, offset, sums);
    }
  }
  for (; entries < end; entries += run->entries) {
    int64_t j = 0;
    for (; !how.is_partial && j + SHARED_TAPS <= run->width; j += SHARED_TAPS) {
      add_taps(how, SHARED_TAPS, run, entries + j, weights, offset, sums);
      weights += SHARED_TAPS * run->pitch;
    }
    for (; j < run->width; j++, weights += run->pitch)
      add_taps(how, 1, run, entries + j, weights, offset, sums);
  }
  if (!has_late_bias) return;
  UNROLL for (int64_t i = 0; i < size; i++) sums[i] =
      (vf)add_ints(__builtin_convertvector(sums[i], vi),
                   load_lanes(bias + i % how.vectors * sizeof(vi), 4, LANES));
}

// Pixels are read a vector at a time, in an order that hardware prefetchers cannot follow. So each
// step fetches its share of what the next pixels will read anew, and of what they will write.
INLINE void prefetch_next(form how, const depthwise_run *run, int64_t first, int64_t channel) {
  const int64_t size = tenon_dtype_size(how.dtype);
  const int64_t bytes = size * how.pixels * how.vectors * LANES;
  const int64_t along = how.pixels * (run->finish.y_stride + channel * size);
  if (!run->prefetches) return;
  const uintptr_t y = (uintptr_t)run->finish.y + first * run->finish.y_stride + along;
  UNROLL for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch((const void *)(y + at), 1);
  UNROLL for (int64_t line = 1; line <= how.stride; line++) {
    const char *const *entries = run->table + tenon_max(run->lines - line, 0) * run->entries;
    const uintptr_t x =
        (uintptr_t)entries[first * how.stride + run->width - 1] + run->offset + along * how.stride;
    UNROLL for (int64_t at = 0; at < bytes * how.stride; at += 64)
        __builtin_prefetch((const void *)(x + at));
  }
}

// Stores the sums that wait, of the pixels from `*waiting` to before `end`.
APART void finish_pixels(const depthwise_run *run, int64_t *waiting, int64_t end) {
  gemm_finish finish = run->finish;
  finish.rows = end - *waiting;
  finish.sums = run->sums;
  finish.y += *waiting * finish.y_stride;
  if (finish.addend != nullptr) finish.addend += *waiting * finish.addend_stride;
  FOR_ISA(gemm_finish)(&finish);
  *waiting = end;
}

// The last vectors overlap those before them if they are not whole.
INLINE void sum_pixels(form how, const depthwise_run *run, int64_t first, int64_t *waiting) {
  const gemm_finish *finish = &run->finish;
  const int64_t count = tenon_min(how.pixels, finish->rows - first);
  const int64_t width = (int64_t)how.vectors * LANES;
  const bool is_direct = how.dtype == TENON_F32 && !how.is_partial && finish->addend == nullptr;
  const int64_t out_stride = is_direct ? finish->y_stride : finish->sums_stride;
  char *out =
      is_direct ? finish->y + first * out_stride : run->sums + (first - *waiting) * out_stride;
  for (int64_t next = 0; next < finish->columns; next += width) {
    const int64_t channel = how.is_partial ? 0 : tenon_min(next, finish->columns - width);
    vf sums[2 * DEPTHWISE_FEW];
    prefetch_next(how, run, first, next);
    sum_lanes_of(how, run, run->table + first * how.stride, channel, sums);
    if (is_direct && finish->clamp != nullptr) {
      UNROLL for (int32_t i = 0; i < how.pixels * how.vectors; i++) sums[i] =
          clamp_lanes(sums[i], finish->clamp[0], finish->clamp[1]);
    }
    char *to = out + 4 * channel;
    UNROLL for (int64_t p = 0; p < how.pixels; p++, to += out_stride) {
      if (how.dtype == TENON_F32 && p == count) break;
      OPAQUE(to);
      UNROLL for (int64_t v = 0; v < how.vectors; v++)
          store_real(TENON_F32, to, v * LANES, LANES, sums[p * how.vectors + v]);
    }
  }
  const int64_t end = first + count;
  if (!is_direct &&
      (end == finish->rows || (end - *waiting) * out_stride >= DEPTHWISE_WAITING_BYTES))
    finish_pixels(run, waiting, end);
}

INLINE void sum_run(tenon_dtype dtype, int32_t stride, const depthwise_run *run) {
  const int64_t pixels = run->finish.rows;
  int64_t first = 0;
  int64_t waiting = 0;
  if (run->finish.columns < LANES) {
    for (; first < pixels; first++)
      sum_pixels((form){dtype, 1, 1, stride, true}, run, first, &waiting);
    return;
  }
  for (; LANES == 8 && run->is_wide && first < pixels; first += DEPTHWISE_FEW)
    sum_pixels((form){dtype, DEPTHWISE_FEW, 2, stride}, run, first, &waiting);
  for (; pixels - first > DEPTHWISE_FEW; first += DEPTHWISE_PIXELS)
    sum_pixels((form){dtype, DEPTHWISE_PIXELS, 1, stride}, run, first, &waiting);
  if (first < pixels) sum_pixels((form){dtype, DEPTHWISE_FEW, 1, stride}, run, first, &waiting);
}

INLINE void sum_run_of(tenon_dtype dtype, const depthwise_run *run) {
  if (run->stride == 1) {
    sum_run(dtype, 1, run);
  } else {
    sum_run(dtype, 2, run);
  }
}

void FOR_ISA(depthwise)(const depthwise_run *run) {
  const depthwise_run local = *run;
  switch (local.finish.dtype) {
    case TENON_F16: sum_run_of(TENON_F16, &local); break;
    case TENON_BF16: sum_run_of(TENON_BF16, &local); break;
    case TENON_QS8: sum_run_of(TENON_QS8, &local); break;
    case TENON_QU8: sum_run_of(TENON_QU8, &local); break;
    default: sum_run_of(TENON_F32, &local); break;
  }
}
