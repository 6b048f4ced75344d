// A transform as a list of passes over memory, each of which is short transforms along some
// dimensions of a strided array. An axis that is too long for one pass is shared out among several,
// and one with a large prime factor becomes a convolution.
#ifndef TENON_COMMON_FFT_PLAN_H
#define TENON_COMMON_FFT_PLAN_H

#include "common/fft_factors.h"
#include "common/fft_table.h"

// The dimensions of a tenon_fft_layout, then two for an axis that is shared out.
enum { FFT_LAST_AXIS = 3, FFT_DIMS = 6, FFT_MAX_PASSES = 64 };

typedef enum fft_place { FFT_X, FFT_Y, FFT_WORKSPACE, FFT_TABLE } fft_place;

// A real side reads as having imaginary parts of 0, and takes only the real parts.
typedef enum fft_form { FFT_INTERLEAVED, FFT_PLANAR, FFT_REAL } fft_form;

// Counted in reals.
typedef struct fft_side {
  fft_place place;
  fft_form form;
  int64_t offset;
  int64_t strides[FFT_DIMS];
} fft_side;

enum { FFT_FROM, FFT_TO, FFT_FACTORS, FFT_SIDES };

// to = transform(from * scale * factors) + bias. What one transform writes, no other reads.
typedef struct fft_pass {
  int64_t shape[FFT_DIMS];
  uint32_t axes;  // a bit for each dimension that is transformed; none in a copy
  bool is_inverse, has_factors;
  fft_side sides[FFT_SIDES];
  double scale, bias;

  // Along the dimension `along`, the input is 0 from `loaded` on, and the output ends at `stored`.
  int32_t along;
  int64_t loaded, stored;
  // If not 0, the input is half of the spectrum of that many reals. Counting each bin twice, but
  // for the first and the Nyquist bin, makes the real part of the result right.
  int64_t real_length;
  // A copy that goes between the spectrum of a real line's even and odd positions, taken as complex
  // values, and half of the line's own spectrum. The shape has the line's length.
  bool folds;
} fft_pass;

// What a backend wants.
typedef struct fft_strategy {
  // The axes of each round, as bits, in the order of a forward transform and ended by 0. The first
  // has the last axis. Axes that share a round must each fit one pass.
  uint32_t rounds[4];
  int64_t longest[4];    // for each axis, the length that fits one pass: at least FFT_MAX_RADIX
  bool folds_long_rows;  // of reals, which are otherwise transformed as complex ones
} fft_strategy;

typedef struct fft_plan {
  fft_pass passes[FFT_MAX_PASSES];
  int32_t pass_count;
  int64_t workspace_reals;
} fft_plan;

static inline uint32_t fft_axis_bit(int32_t dim) {
  return UINT32_C(1) << dim;
}

// The length of an axis from 1 to 3, or the batch.
static inline int64_t fft_length(const tenon_fft_attrs *attrs, int32_t dim) {
  return tenon_fft_side(attrs, attrs->kind == TENON_FFT_REAL_INVERSE).shape[dim];
}

// Adds the passes' factors to `table`; without one, the plan is only good for weighing.
void fft_make_plan(const tenon_fft_attrs *attrs, const fft_strategy *strategy, fft_table *table,
                   fft_plan *out_plan);

// Whether the dimension `outer` of a pass goes on where `inner`, of `length`, ends.
bool fft_continues(const fft_pass *pass, int32_t outer, int32_t inner, int64_t length);

// What every row for the operator understands.
#define FFT_DTYPES (TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPE_BIT(TENON_F64))
#define FFT_FEATURES                                                                               \
  (TENON_FEATURE_BIAS | TENON_FEATURE_OLD_OUTPUT | TENON_FEATURE_IN_PLACE | TENON_FEATURE_PLANAR | \
   TENON_FEATURE_STRIDES | TENON_FEATURE_SCALE)

#endif
