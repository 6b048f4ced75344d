#include "fft_strategy.h"

// In microseconds, with rates that were fitted on an H100. Only how they compare matters.
static double pass_cost(const fft_pass *pass, const tile_limits *limits) {
  const double launch_time = 4.45;
  const double latency = 2.9;
  fft_tile tile;
  tile_choose(pass, limits, &tile);
  const double tile_bytes = (double)(tile.size * limits->value_bytes);
  double per_byte = 0;
  for (int32_t i = 0; i < tile.stage_count; i++)
    per_byte += 1.37e-5 + 4.6e-7 * tile.digits[tile.stages[i]].radix;
  const double compute =
      (double)tenon_ceil_div(tile.groups, limits->compute_units) * tile_bytes * per_byte;

  const bool is_real =
      pass->sides[FFT_FROM].form == FFT_REAL || pass->sides[FFT_TO].form == FFT_REAL;
  const double bytes = (double)tile.groups * tile_bytes * (is_real ? 1 : 2);
  const double bytes_per_time = bytes < 5e7 ? 4.3e6 : 2.8e6;  // from the cache, or from memory
  const double memory = bytes / bytes_per_time * fmax(1, 72 / (double)tile.run_bytes);
  return fmax(launch_time, latency + fmax(compute, memory) + 0.3 * fmin(compute, memory));
}

static bool fits(const tenon_fft_attrs *attrs, const tile_limits *limits,
                 const fft_strategy *strategy) {
  for (const uint32_t *axes = strategy->rounds; *axes != 0; axes++) {
    int64_t size = 1;
    for (int32_t axis = 1; (*axes & (*axes - 1)) != 0 && axis <= FFT_LAST_AXIS; axis++) {
      if ((*axes & fft_axis_bit(axis)) == 0) continue;
      const int64_t n = fft_length(attrs, axis);
      size = tenon_capped(size, n, 0);
      if (n <= 1 || n > strategy->longest[axis] || !fft_is_smooth(n) || size > tile_room(limits))
        return false;
    }
  }
  return true;
}

fft_strategy fft_choose_strategy(const tenon_fft_attrs *attrs, const tile_limits *limits,
                                 double *out_cost) {
  enum { FIRST = 1 << 1, SECOND = 1 << 2, LAST = 1 << FFT_LAST_AXIS };
  fft_strategy choices[] = {{{LAST, SECOND, FIRST}},
                            {{LAST | SECOND, FIRST}},
                            {{LAST, SECOND | FIRST}},
                            {{LAST | FIRST, SECOND}},
                            {{LAST | SECOND | FIRST}}};
  // A line that is not contiguous needs neighbours in its tile, and so does each part of a long
  // one.
  const int64_t room = tenon_min(tile_room(limits), FFT_LONGEST);
  const int64_t with_neighbours = tenon_max(room * limits->value_bytes / 32, FFT_MAX_RADIX);
  fft_strategy best = choices[0];
  *out_cost = INFINITY;
  for (fft_strategy *choice = choices; choice < choices + TENON_COUNT(choices); choice++) {
    for (int32_t axis = 1; axis <= FFT_LAST_AXIS; axis++) {
      const bool is_whole = axis == FFT_LAST_AXIS && fft_length(attrs, axis) <= room &&
                            fft_is_smooth(tenon_max(fft_length(attrs, axis), 1));
      choice->longest[axis] = is_whole ? room : with_neighbours;
    }
    if (!fits(attrs, limits, choice)) continue;
    fft_plan plan;
    fft_make_plan(attrs, choice, NULL, &plan);
    double cost = 0;
    for (int32_t i = 0; i < plan.pass_count; i++) cost += pass_cost(&plan.passes[i], limits);
    if (cost < *out_cost) best = *choice;
    *out_cost = fmin(*out_cost, cost);
  }
  return best;
}
