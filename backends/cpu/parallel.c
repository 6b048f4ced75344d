// When threads pay, and how work is split among them.
#include <unistd.h>

#include "cpu.h"

// Handing work to waiting threads and joining them costs about 3000 cycles between dies.
static constexpr int32_t CYCLES_PER_THREAD = 4500;
// Each further one adds so many to every call, as the caller reaches them one by one.
static constexpr int32_t CYCLES_TO_ADD_THREAD = 1000;
// Several ranges a thread even out cores that run at different speeds.
static constexpr int32_t CYCLES_PER_RANGE = 15000;
static constexpr int32_t RANGES_PER_THREAD = 8;
static constexpr int32_t USUAL_CACHE_BYTES = 512 << 10;

int64_t cpu_cache_bytes(void) {
  const long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : USUAL_CACHE_BYTES;
}

int32_t cpu_threads_for(const tenon_host *host, double cycles) {
  cycles = cpu_real_cycles(cycles);
  if (cycles < 2 * CYCLES_PER_THREAD) return 1;
  const double all = host->thread_count;
  if (cycles >= all * CYCLES_PER_THREAD && cycles >= all * all * CYCLES_TO_ADD_THREAD)
    return host->thread_count;
  return (int32_t)fmin(cycles / CYCLES_PER_THREAD, sqrt(cycles / CYCLES_TO_ADD_THREAD));
}

int64_t cpu_ranges_for(double cycles, int32_t threads) {
  const double each = cpu_real_cycles(cycles) / threads / CYCLES_PER_RANGE + 1;
  return threads > 1 ? threads * (int64_t)fmin(each, RANGES_PER_THREAD) : 1;
}

typedef struct range_job {
  cpu_range_function *function;
  const void *argument;
  int64_t count, grain;
  int64_t grains, ranges;
} range_job;

// Longer and shorter ranges alternate, so that the threads' shares of them are even too.
static void run_range(void *argument, int64_t index, int32_t thread) {
  const range_job *job = argument;
  const int64_t begin = index * job->grains / job->ranges;
  const int64_t end = (index + 1) * job->grains / job->ranges;
  job->function(job->argument, begin * job->grain, tenon_min(end * job->grain, job->count), thread);
}

void cpu_for_ranges(const tenon_host *host, int64_t count, int64_t grain, double cycles,
                    cpu_range_function *function, const void *argument) {
  const int32_t threads = count <= grain ? 1 : cpu_threads_for(host, cycles);
  if (threads == 1) {
    if (count > 0) function(argument, 0, count, 0);
    return;
  }
  const int64_t grains = tenon_ceil_div(count, grain);
  const int64_t ranges = tenon_min(cpu_ranges_for(cycles, threads), grains);
  range_job job = {function, argument, count, grain, grains, ranges};
  host->parallel_for(host, ranges, threads, run_range, &job);
}
