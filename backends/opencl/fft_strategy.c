#include "fft_strategy.h"

// The model's rates are an H100's. Only how they compare matters.
static double pass_cost(const fft_pass *pass, const tile_limits *limits) {
  fft_tile tile;
  tile_choose(pass, limits, &tile);
  const double values = (double)tile.size * (double)tile.groups;
  const double tile_bytes = (double)(tile.size * limits->value_bytes);
  double work = 0;
  for (int32_t i = 0; i < tile.stage_count; i++)
    work += 1 + tile.digits[tile.stages[i]].radix / 12.0;
  const double turns = (double)tenon_ceil_div(tile.groups, limits->compute_units);
  const double compute = turns * tile_bytes * work * 1.2e-5;
  const double memory =
      2 * values * (double)limits->value_bytes / 3e6 * fmax(1, 48.0 / (double)tile.run_bytes);
  for (int32_t i = 0; i < tile.stage_count; i++)
    return fmax(4.5, 2.5 + (tile_bytes > 100000 ? compute + memory : fmax(compute, memory)));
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
