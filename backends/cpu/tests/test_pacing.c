// What decides only the speed: where products prefetch, and when threads are tried again.
#include <time.h>

#include "gemm.h"
#include "testing.h"
#include "trials.h"

static void prefetches_stay_inside_the_weights(void **state) {
  static const char weights[1 << 14];
  const gemm_microkernel micro = {.mr = 6, .nr = 16};
  // Three strips by two panels, with 50 words each.
  static constexpr int64_t WORDS = 300;
  for (int64_t left = 0; left <= TENON_COUNT(weights); left += 128) {
    for (int64_t step = 0; step <= 32; step++) {
      gemm_block block = {13, 20, .taps = 2, .words = 25};
      const char *end = weights + sizeof weights;
      gemm_fetch_ahead(&micro, end - left, end, step, &block);
      assert_int_equal(block.ahead_step, tenon_min(step, left / WORDS));
      assert_int_equal(block.ahead, block.ahead_step > 0 ? (uintptr_t)(end - left) : 0);
    }
  }
}

typedef struct pretence {
  int32_t slow_starts;  // runs with threads that lose, before the others win
  int32_t runs_alone;
} pretence;

static void pretend(void *argument, bool is_alone) {
  pretence *work = argument;
  work->runs_alone += is_alone;
  const int64_t milliseconds = is_alone ? 1 : work->slow_starts-- > 0 ? 5 : 0;
  if (milliseconds > 0) nanosleep(&(struct timespec){.tv_nsec = 1000000 * milliseconds}, nullptr);
}

static void threads_that_start_slowly_are_soon_tried_again(void **state) {
  thread_trials trials = {};
  start_trials(&trials, 1e9);
  pretence work = {(int32_t)trials.runs_per_stretch};
  for (int64_t run = 0; run < 30 * trials.runs_per_stretch; run++)
    run_faster_way(&trials, pretend, &work);
  assert_in_range(work.runs_alone, 1, 3 * trials.runs_per_stretch);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(prefetches_stay_inside_the_weights),
      cmocka_unit_test(threads_that_start_slowly_are_soon_tried_again)};
  return cmocka_run_group_tests(tests, nullptr, nullptr);
}
