// Max pooling and its gradient.
#ifndef TENON_CPU_KERNELS_POOL_H
#define TENON_CPU_KERNELS_POOL_H

#include "common/pool_windows.h"
#include "kernels/declare.h"

// Where the taps of a row of windows are, in elements of dx and modulo 2^32.
typedef struct window_grid {
  const uint32_t *corners;  // for each element of a row of dy, its first tap's offset in a row
  uint32_t pitch, down;     // of rows, and of taps
  float per_down;
  // The distance across to the next tap is an odd number times 2^s. Multiplied by `undo_odd`, the
  // distance to tap n becomes n * 2^s, and any other becomes no such number.
  uint32_t undo_odd, last_tap;
  uint32_t between_taps;  // 2^s - 1
} window_grid;

typedef struct pooling {
  const tenon_pool_attrs *attrs;
  tenon_dtype dtype;
  bool is_wide;  // indices are i64, since x has 2^31 elements or more
  int64_t x_shape[4], y_shape[4];
  const void *from;
  void *to, *index;

  const window_grid *grid;  // for scattering the gradient

  // For gathering the gradient.
  const window_run *rows, *columns;
  int64_t steps[2];
  bool overlaps;  // some element of x is in two windows
  bool is_large;  // the tensors do not fit the caches
  bool streams;   // dx is written past them; the kernel sets this
} pooling;

// The rows or columns of x that a window has taps on, as a range with the dilation as its step.
typedef struct tap_range {
  int64_t first, end;
} tap_range;

static inline tap_range real_taps(const pooling *pool, int32_t axis, int64_t window) {
  const tenon_pool_attrs *attrs = pool->attrs;
  const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
  const int64_t dilation = attrs->dilation[axis];
  return (tap_range){
      start < 0 ? start + tenon_round_up(-start, dilation) : start,
      tenon_min(start + (attrs->kernel[axis] - 1) * dilation + 1, pool->x_shape[axis + 1])};
}

// The same pixels of some rows of one image of a result: of y, or for the gradient of dx.
typedef struct pixel_run {
  int64_t image, row, begin, end, rows;
} pixel_run;

// The gradient returns how many indices it used.
typedef int64_t pool_pixels_function(const pooling *pool, const pixel_run *run);
typedef pool_pixels_function gather_gradient_function;

// Sums the rows of dx from `top` to before `bottom` in `sums`, as f32, or i32 for i8. Indices are
// not wide. Returns true only if all that it read are in their windows.
typedef bool scatter_gradient_function(const pooling *pool, int64_t image, int64_t top,
                                       int64_t bottom, void *sums);

#define POOL_KERNELS(KERNEL) \
  KERNEL(gather_gradient)    \
  KERNEL(pool_pixels)        \
  KERNEL(scatter_gradient)
DECLARE_KERNELS(POOL_KERNELS)

#endif
