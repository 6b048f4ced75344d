#include "model/model_times.h"

#include <stdlib.h>
#include <string.h>

#include "report/text.h"

// Runs go on for about a second.
static bool wants_more(int32_t count, int32_t most, double start) {
  return count < 3 || (count < most && seconds_now() - start < 1);
}

// getrusage would give the peak of the parent, if that was higher when it started this program.
static double peak_megabytes(void) {
  FILE *status = fopen("/proc/self/status", "re");
  if (status == nullptr) return NAN;
  double kibibytes = NAN;
  for (char line[256]; fgets(line, sizeof line, status) != nullptr;) {
    if (strncmp(line, "VmHWM:", 6) == 0) kibibytes = strtod(line + 6, nullptr);
  }
  (void)fclose(status);
  return kibibytes * 1024e-6;
}

tenon_status print_time(const model_run *run, double loading) {
  double times[1001];
  int32_t count = 0;
  for (const double start = seconds_now(); wants_more(count, TENON_COUNT(times), start); count++) {
    const double before = seconds_now();
    TENON_TRY(tenon_run(run->context));
    times[count] = seconds_now() - before;
  }
  printf("median %.4g ms over %d runs\n", 1e3 * median(times, count), count);
  printf("loaded and compiled in %.4g ms; peak memory %.1f MB\n", 1e3 * loading, peak_megabytes());
  return TENON_OK;
}

static void print_step(const tenon_step_info *step, double seconds, double total) {
  const tenon_type *y = &step->outputs[0]->type;
  char result[256];
  int length = snprintf(result, sizeof result, "%s", tenon_dtype_names[y->dtype]);
  for (int32_t axis = 0; axis < y->rank; axis++) {
    length += snprintf(result + length, sizeof result - length, "%c%" PRId64, axis > 0 ? 'x' : ' ',
                       y->shape[axis]);
  }
  const double rate = seconds > 0 ? 1e-9 / seconds : 0;
  printf("%9.1f %5.1f%% %8.1f %7.1f  %-16s %-24s %-22s ", 1e6 * seconds, 100 * seconds / total,
         step->operations * rate, step->bytes * rate, step->variant->op, step->variant->name,
         result);
  print_texts(stdout, TEXT_LINE, "%s\n", step->name);
}

static void print_operators(const tenon_executable *executable, const double *seconds,
                            double total) {
  const tenon_op_info *op = nullptr;
  for (int32_t i = 0; (op = tenon_op_at(i)) != nullptr; i++) {
    double sum = 0;
    int64_t count = 0;
    for (int64_t j = 0; j < tenon_executable_step_count(executable); j++) {
      if (strcmp(tenon_executable_step(executable, j)->variant->op, op->name) != 0) continue;
      sum += seconds[j];
      count++;
    }
    if (count > 0)
      printf("%9.1f %5.1f%%  all %" PRId64 " of %s\n", 1e6 * sum, 100 * sum / total, count,
             op->name);
  }
}

tenon_status print_profile(model_run *run) {
  enum { MOST_RUNS = 25 };
  const int64_t steps = tenon_executable_step_count(run->executable);
  double *times = pool_zeros(&run->owner, steps * MOST_RUNS, sizeof *times);
  if (times == nullptr) return out_of_memory();
  int32_t count = 0;
  for (const double start = seconds_now(); wants_more(count, MOST_RUNS, start); count++)
    TENON_TRY(tenon_run_timed(run->context, times + count * steps, steps));
  double total = 1e-12;
  for (int64_t i = 0; i < steps; i++) {
    double own[MOST_RUNS];
    for (int32_t turn = 0; turn < count; turn++) own[turn] = times[turn * steps + i];
    times[i] = median(own, count);
    total += times[i];
  }
  printf("%9s %6s %8s %7s  %-16s %-24s %-22s node\n", "us", "share", "Gop/s", "GB/s", "operator",
         "variant", "result");
  for (int64_t i = 0; i < steps; i++)
    print_step(tenon_executable_step(run->executable, i), times[i], total);
  print_operators(run->executable, times, total);
  const tenon_footprint *memory = tenon_executable_footprint(run->executable);
  printf("%9.1f in %" PRId64 " nodes; %.1f MB of constants, %.1f MB for a context\n", 1e6 * total,
         steps, 1e-6 * (double)memory->constant_bytes,
         1e-6 * (double)(memory->arena_bytes + memory->staging_bytes + memory->fallback_bytes));
  return TENON_OK;
}
