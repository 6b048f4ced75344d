// When threads pay, and how work is split among them.
#include <unistd.h>

#include "cpu.h"

enum {
  // Handing work to a waiting thread and joining it costs a few thousand cycles.
  CYCLES_PER_THREAD = 10000,
  // Several ranges a thread even out cores that run at different speeds.
  CYCLES_PER_RANGE = 200000,
  RANGES_PER_THREAD = 8,
  USUAL_CACHE_BYTES = 512 << 10,
};

int64_t cpu_cache_bytes(void) {
  const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : USUAL_CACHE_BYTES;
}

int32_t cpu_threads_for(const tenon_host *host, double cycles) {
  if (cycles >= (double)host->thread_count * CYCLES_PER_THREAD) return host->thread_count;
  return (int32_t)tenon_max((int64_t)(cycles / CYCLES_PER_THREAD), 1);
}

typedef struct range_job {
  cpu_range_function *function;
  const void *argument;
  int64_t count, length;
} range_job;

static void run_range(void *argument, int64_t index, int32_t thread) {
  const range_job *job = argument;
  job->function(job->argument, index * job->length,
                tenon_min((index + 1) * job->length, job->count), thread);
}

void cpu_for_ranges(const tenon_host *host, int64_t count, int64_t grain, double cycles,
                    cpu_range_function *function, const void *argument) {
  const int32_t threads = cpu_threads_for(host, cycles);
  if (threads == 1 || count <= grain) {
    if (count > 0) function(argument, 0, count, 0);
    return;
  }
  const int64_t each = (int64_t)fmin(cycles / threads / CYCLES_PER_RANGE + 1, RANGES_PER_THREAD);
  range_job job = {function, argument, count,
                   tenon_round_up(tenon_ceil_div(count, each * threads), grain)};
  host->parallel_for(host, tenon_ceil_div(count, job.length), threads, run_range, &job);
}
