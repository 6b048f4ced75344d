#include "trials.h"

#include <stdatomic.h>
#include <time.h>

#include "tenon/backend.h"

// A trial outlasts the waking of a thread. One of every so many stretches of runs goes the way that
// was slower. Threads often lose only because they slept, or had no core, so they soon get another
// try, and then later and later ones.
static constexpr int32_t TRIAL_CYCLES = 1000000;
static constexpr int32_t FEWEST_RUNS = 4;
static constexpr int32_t FEWEST_STRETCHES = 3;
static constexpr int32_t MOST_STRETCHES = 40;

// Contexts that run at once may spoil a trial, which costs only time.
#define GET(field) atomic_load_explicit(&trials->field, memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&trials->field, value, memory_order_relaxed)

static int64_t nanoseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

void start_trials(thread_trials *trials, double cycles) {
  trials->runs_per_stretch = tenon_max((int64_t)(TRIAL_CYCLES / cycles), FEWEST_RUNS);
  SET(stretches, MOST_STRETCHES);
}

void run_faster_way(thread_trials *trials, void (*run)(void *argument, bool is_alone),
                    void *argument) {
  const int64_t length = trials->runs_per_stretch;
  if (length == 0) {
    run(argument, false);
    return;
  }
  const int64_t number = GET(runs);
  SET(runs, number + 1 < GET(stretches) * length ? number + 1 : 0);
  // The first stretch goes the usual way, and the second the other.
  const bool is_alone = GET(goes_alone) != (number >= length && number < 2 * length);
  if (number >= 2 * length) {
    run(argument, is_alone);
    return;
  }
  const int64_t start = nanoseconds_now();
  run(argument, is_alone);
  const int64_t taken = nanoseconds_now() - start;
  if (number == 0 || number == length || taken < GET(least[is_alone])) SET(least[is_alone], taken);
  if (number < 2 * length - 1) return;
  const bool threads_lost = (double)GET(least[true]) < 1.05 * (double)GET(least[false]);
  const int64_t until_retry = GET(goes_alone) ? 2 * GET(stretches) : FEWEST_STRETCHES;
  SET(stretches, threads_lost ? tenon_min(until_retry, MOST_STRETCHES) : MOST_STRETCHES);
  SET(goes_alone, threads_lost);
}
