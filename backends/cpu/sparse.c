// sparse_lengths_sum. Threads share out the bags. Only every so many bags is it noted where their
// indices start, since a thread adds up some lengths sooner than it gets them from another's cache.
#include <stdatomic.h>

#include "streaming.h"
#include "trials.h"

enum { MAX_MARKS = 64, LEAST_SPACING = 512 };
// Prefetching only slows the sums of an f32 table that is mostly in the first cache.
enum { NEAR_BYTES = 64 << 10 };
static constexpr double DOUBT = 1.7;

typedef struct sparse_plan {
  sparse_bags bags;  // without the addresses
  sum_bags_function *sum_bags;
  sum_lengths_function *sum_lengths;
  int64_t spacing;
  double cycles;
} sparse_plan;

typedef struct sparse_state {
  thread_trials trials;
  sparse_plan plan;
  bool is_alone;
} sparse_state;

typedef struct sparse_job {
  sparse_plan plan;
  const tenon_host *host;
  int64_t bag_count;
  atomic_bool *has_bad_index;
  const int64_t *marks;  // the first index of bag `spacing`, of twice that, and so on
} sparse_job;

static tenon_status prepare(tenon_step *step) {
  const tenon_sparse_lengths_sum_attrs *attrs = step->node->attrs;
  const tenon_tensor *table = step->node->inputs[TENON_SPARSE_TABLE];
  const tenon_type *y = &step->node->outputs[0]->type;
  const vector_kernels *kernels = variant_of(step)->kernels;
  sparse_plan plan = {{.dtype = y->dtype,
                       .format = attrs->format,
                       .in_f16 = attrs->accumulate == TENON_ACCUMULATE_F16,
                       .rows = table->type.shape[0],
                       .row_bytes = table->type.shape[1] * tenon_dtype_size(table->type.dtype),
                       .dim = y->shape[1],
                       .index_count = step->node->inputs[TENON_SPARSE_INDICES]->elements},
                      .sum_lengths = kernels->sum_lengths,
                      .spacing = tenon_max(tenon_ceil_div(y->shape[0], MAX_MARKS), LEAST_SPACING)};
  plan.sum_bags = kernels->choose_summing(&plan.bags);
  const double sums =
      (double)tenon_ceil_div(plan.bags.dim, kernels->lanes) * (plan.bags.in_f16 ? 6.5 : 0.7);
  const double lines = 0.5 + (double)plan.bags.row_bytes / 64;
  const double lookups = (double)plan.bags.index_count;
  plan.bags.is_far = fmin((double)table->bytes, 64 * lines * lookups) > (double)cpu_cache_bytes();
  plan.cycles = fmax(2 + sums, lines * (plan.bags.is_far ? 4 : 2.2)) * lookups +
                (25 + sums) * (double)y->shape[0];
  // Prefetches stay as far ahead as a row takes to come, as long as the first cache can hold them.
  if (table->bytes > NEAR_BYTES || table->type.dtype != TENON_F32)
    plan.bags.ahead = (lines > 8 ? 1 : 2) * (plan.bags.is_far ? INT64_C(12) : 8);
  if (plan.bags.is_far && outgrows_caches(step)) plan.bags.ahead = lines > 4 ? 18 : 32;
  sparse_state state = {.plan = plan};
  // Where a second thread is just about to pay, it does on a near core and not on a far one.
  if (cpu_threads_for(step->host, plan.cycles * DOUBT) > 1 &&
      cpu_threads_for(step->host, plan.cycles / DOUBT) == 1) {
    start_trials(&state.trials, plan.cycles);
    while (cpu_threads_for(step->host, state.plan.cycles) == 1) state.plan.cycles *= 1.1;
  }
  state.is_alone = cpu_threads_for(step->host, state.plan.cycles) == 1;
  return cpu_keep_state(step, &state, sizeof state);
}

static void sum_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const sparse_job *job = argument;
  const sparse_plan *plan = &job->plan;
  bag_range range = {begin, end};
  if (begin > 0) {
    const int64_t mark = begin / plan->spacing;
    range.first =
        (mark > 0 ? job->marks[mark - 1] : 0) +
        plan->sum_lengths(plan->bags.lengths + mark * plan->spacing, begin % plan->spacing);
  }
  if (!plan->sum_bags(&plan->bags, range)) *job->has_bad_index = true;
}

static void sum_all(void *argument, bool is_alone) {
  const sparse_job *job = argument;
  cpu_for_ranges(job->host, job->bag_count, 1, is_alone ? 0 : job->plan.cycles, sum_range, job);
}

static void add_addresses(const tenon_call *call, sparse_bags *bags) {
  static const int64_t nothing = 0;
  const bool has_indices = bags->index_count > 0;
  bags->table = bags->rows > 0 ? call->inputs[TENON_SPARSE_TABLE].data : "";
  bags->scales = call->inputs[TENON_SPARSE_SCALES].data;
  bags->offsets = call->inputs[TENON_SPARSE_OFFSETS].data;
  bags->indices = has_indices ? call->inputs[TENON_SPARSE_INDICES].data : &nothing;
  bags->weights = has_indices ? call->inputs[TENON_SPARSE_WEIGHTS].data : "";
  bags->lengths = call->inputs[TENON_SPARSE_LENGTHS].data;
  bags->y = call->outputs[0].data;
}

static tenon_status reject_length(const tenon_step *step, const int32_t *lengths, int64_t bag) {
  while (lengths[bag] >= 0) bag++;
  return step->host->reject(step->node, TENON_FAULT_LENGTH, bag, lengths[bag]);
}

static tenon_status run(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const tenon_node *node = call->step->node;
  const int64_t bags = node->outputs[0]->type.shape[0];
  atomic_bool has_bad_index = false;
  int64_t marks[MAX_MARKS];
  sparse_state *state = call->step->state;
  sparse_job job = {state->plan, host, bags, &has_bad_index, marks};
  const sparse_plan *plan = &job.plan;
  add_addresses(call, &job.plan.bags);
  const int64_t count = plan->bags.index_count;
  int64_t total = 0;
  for (int64_t bag = 0, *mark = marks; bag < bags; bag += plan->spacing) {
    const int64_t sum =
        plan->sum_lengths(plan->bags.lengths + bag, tenon_min(bags - bag, plan->spacing));
    if (sum < 0) return reject_length(call->step, plan->bags.lengths, bag);
    *mark++ = total += sum;
  }
  if (total != count) return host->reject(node, TENON_FAULT_TOTAL, bags - 1, total);

  if (state->is_alone) {
    if (plan->sum_bags(&plan->bags, (bag_range){0, bags})) return TENON_OK;
    has_bad_index = true;
  } else {
    run_faster_way(&state->trials, sum_all, &job);
  }
  if (!has_bad_index) return TENON_OK;
  const int64_t *indices = plan->bags.indices;
  int64_t bad = 0;
  while (bad + 1 < count && indices[bad] >= 0 && indices[bad] < plan->bags.rows) bad++;
  return host->reject(node, TENON_FAULT_ROW, bad, indices[bad]);
}

const tenon_kernel cpu_sparse_lengths_sum = {.op = "sparse_lengths_sum",
                                             .dtypes = TENON_DTYPES_ALL,
                                             .prepare = prepare,
                                             .release = cpu_release,
                                             .run = run};
