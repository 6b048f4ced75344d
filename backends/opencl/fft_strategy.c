#include "fft_strategy.h"

// Times are in microseconds, with rates that were fitted on an H100.

static int64_t largest_radix(const fft_tile *tile) {
  int64_t largest = 1;
  for (int32_t i = 0; i < tile->stage_count; i++)
    largest = tenon_max(largest, tile->digits[tile->stages[i]].radix);
  return largest;
}

// What each work-group of a launch takes from its compute unit.
typedef struct footprint {
  int64_t items, slots, radix;
} footprint;

static int64_t resident_groups(const tile_limits *limits, footprint group) {
  const int64_t registers = tenon_min(24 + group.radix * limits->value_bytes / 2, 255);
  const int64_t by_registers = 65536 / (group.items * registers);
  const int64_t by_memory = (227 << 10) / (group.slots * limits->value_bytes + 2048);
  return tenon_max(tenon_min(tenon_min(by_registers, by_memory), 2048 / group.items), 1);
}

// A pass waits for one work-item's butterflies, for those of a compute unit, or for memory.
static double pass_time(const fft_pass *pass, const tile_limits *limits, const fft_tile *tile,
                        footprint group) {
  double of_item = 0;
  double of_warps = 0;
  for (int32_t i = 0; i < tile->stage_count; i++) {
    const int32_t radix = tile->digits[tile->stages[i]].radix;
    const bool is_prime = radix % 2 != 0 && radix % 3 != 0 && radix % 5 != 0;
    const double work =
        (2.16 + radix + (is_prime ? 0.084 : 0.025) * radix * radix) * (limits->is_fixed ? 1 : 1.19);
    of_item += work * (double)tenon_ceil_div(tile->size / radix, group.items);
    of_warps += work * (double)tenon_ceil_div(tile->size / radix, 32);
  }
  const bool is_wide = limits->value_bytes > 8;
  const int64_t each = tenon_ceil_div(tile->groups, limits->compute_units);
  const double waves = (double)tenon_ceil_div(each, resident_groups(limits, group));
  const double waiting = waves * (1.07 + of_item * (is_wide ? 0.0131 : 0.0112));
  const double computing = (double)each * of_warps * (is_wide ? 0.0055 : 0.0032);
  const bool is_real =
      pass->sides[FFT_FROM].form == FFT_REAL || pass->sides[FFT_TO].form == FFT_REAL;
  const double bytes =
      (double)(tile->groups * tile->size * limits->value_bytes) * (is_real ? 1 : 2);
  const double moving =
      bytes / (bytes < 3e7 ? 5.5e6 : 4.7e6) * fmax(1, 64 / (double)tile->run_bytes);
  const double meeting = 0.25 + 0.0021 * (double)tile->groups + (waves > 1 ? 0.84 : 0);
  return hypot(hypot(waiting, computing), moving) + (limits->meets ? meeting : 0);
}

// Of the pass `first` and any that meets it.
static double launch_time(const fft_pass *first, const tile_limits *limits, tile_choice choice) {
  fft_tile tiles[2];
  footprint group = {.items = 1};
  int64_t most_items = limits->group_size;
  for (int32_t i = 0; i <= limits->meets; i++) {
    tile_choose(first + i, limits, choice, &tiles[i]);
    if (limits->meets && tiles[i].groups > MOST_AT_MEETING) return INFINITY;
    most_items = tenon_min(most_items, tiles[i].most_items);
    group = (footprint){tenon_min(tenon_max(group.items, tiles[i].group_size), most_items),
                        tenon_max(group.slots, tiles[i].slots),
                        tenon_max(group.radix, largest_radix(&tiles[i]))};
  }
  double time = 1.56;
  for (int32_t i = 0; i <= limits->meets; i++)
    time += pass_time(first + i, limits, &tiles[i], group);
  return time;
}

static double plan_time(const fft_plan *plan, const tile_limits *limits, tile_choice choice) {
  if (limits->meets && plan->pass_count != 2) return INFINITY;
  double time = 0;
  double enqueuing = 0;
  for (int32_t i = 0; i < plan->pass_count; i += 1 + limits->meets) {
    time += launch_time(&plan->passes[i], limits, choice);
    enqueuing += 4.8;
  }
  // The host enqueues while the device works. The device's time still counts among other steps.
  return fmax(time, enqueuing) + time / 20;
}

static void try_choices(const tenon_fft_attrs *attrs, const tile_limits *limits,
                        const fft_strategy *strategy, fft_schedule *best) {
  const int64_t units = limits->compute_units;
  const int64_t tiles[] = {2 * units, units, tenon_ceil_div(units, 2)};
  const int32_t radices[] = {limits->value_bytes > 8 ? 16 : 25, 9};
  fft_plan plan;
  fft_make_plan(attrs, strategy, nullptr, &plan);
  for (int32_t i = 0; i < 4 * TENON_COUNT(tiles); i++) {
    const tile_choice choice = {tiles[i / 4], radices[i / 2 % 2], i % 2 == 0};
    const double time = plan_time(&plan, limits, choice);
    if (time < best->time) *best = (fft_schedule){*strategy, choice, time};
  }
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

fft_schedule fft_choose_schedule(const tenon_fft_attrs *attrs, const tile_limits *limits) {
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
  fft_schedule best = {.time = INFINITY};
  for (fft_strategy *choice = choices; choice < choices + TENON_COUNT(choices); choice++) {
    for (int32_t axis = 1; axis <= FFT_LAST_AXIS; axis++) {
      const bool is_whole = axis == FFT_LAST_AXIS && fft_length(attrs, axis) <= room &&
                            fft_is_smooth(tenon_max(fft_length(attrs, axis), 1));
      choice->longest[axis] = is_whole ? room : with_neighbours;
    }
    if (fits(attrs, limits, choice)) try_choices(attrs, limits, choice, &best);
  }
  return best;
}
