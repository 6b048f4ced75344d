// What the judges share.
#ifndef TENON_SWEEPS_CHECK_COMPARISON_H
#define TENON_SWEEPS_CHECK_COMPARISON_H

#include "check/compare.h"

static constexpr int32_t CHUNK = 1024;
static constexpr int32_t TRANSFORM_PEAK = 8;

// One output against one set of right values.
typedef struct comparison {
  const trial *against;
  int32_t output;
  const tenon_tensor *tensor;
  view got;
  const char *wanted;
  const char *source;       // of `wanted`, for messages
  const double *unrounded;  // `wanted` in f64 and before its rounding, or nullptr
  tenon_numerics numerics;
  error_map *map;  // set for a second look at a failure, which notes every element

  double worst, worst_got, worst_wanted, worst_allowed;
  int64_t worst_at, wrong;
  bool limit_raised;
  char remark[128];  // on a failure that no single element explains
} comparison;

static inline void note(comparison *made, int64_t at, double ratio, double got, double wanted,
                        double allowed) {
  if (!(ratio < WORST_RATIO)) ratio = WORST_RATIO;
  made->wrong += ratio > 1;
  if (made->map != nullptr) error_map_mark(made->map, at, ratio);
  if (ratio <= made->worst) return;
  made->worst = ratio;
  made->worst_at = at;
  made->worst_got = got;
  made->worst_wanted = wanted;
  made->worst_allowed = allowed;
}

// Widens at most CHUNK of the results.
static inline void load_results(const comparison *made, int64_t first, int64_t count, double *got) {
  double gathered[CHUNK];
  tenon_widen(made->tensor->type.dtype, view_read(&made->got, first, count, gathered), count, got);
}

void compare_transforms(comparison *made);

#endif
