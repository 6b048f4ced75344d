// Whether threads pay, where that depends on which cores they are on: data moves several times
// faster between cores that share a cache. Now and then some runs go each way and are timed. Both
// ways must give the same bits.
#ifndef TENON_CPU_TRIALS_H
#define TENON_CPU_TRIALS_H

#include <stdint.h>

// Starts as all zeros, which is for no trials. No other thread reads near it.
typedef struct thread_trials {
  char before[64];
  int64_t runs_per_stretch;
  _Atomic int64_t runs, least[2];  // the nanoseconds with threads, and alone
  _Atomic int64_t stretches;       // from one trial to the next
  _Atomic bool goes_alone;
  char after[64];
} thread_trials;

// For a step that takes about so many cycles on one thread.
void start_trials(thread_trials *trials, double cycles);
void run_faster_way(thread_trials *trials, void (*run)(void *argument, bool is_alone),
                    void *argument);

#endif
