// sparse_lengths_sum. Threads share out the bags. Only every so many bags is it noted where their
// indices start, since a thread adds up some lengths sooner than it gets them from another's cache.
#include <stdatomic.h>

#include "streaming.h"

enum { MAX_MARKS = 64, LEAST_SPACING = 512 };

typedef struct sparse_job {
  const vector_kernels *kernels;
  sparse_bags bags;
  atomic_bool *has_bad_index;
  int64_t spacing;
  const int64_t *marks;  // the first index of bag `spacing`, of twice that, and so on
} sparse_job;

typedef struct sparse_plan {
  int64_t ahead;
  double cycles;
} sparse_plan;

static tenon_status prepare(tenon_step *step) {
  const tenon_sparse_lengths_sum_attrs *attrs = step->node->attrs;
  const tenon_tensor *table = step->node->inputs[TENON_SPARSE_TABLE];
  const int64_t *y = step->node->outputs[0]->type.shape;
  const double vectors = (double)tenon_ceil_div(y[1], variant_of(step)->kernels->lanes);
  const bool is_near = table->bytes <= cpu_cache_bytes() / 2;
  const double sums = vectors * (attrs->accumulate == TENON_ACCUMULATE_F16 ? 6.5 : 1);
  const double lines =
      1 + (double)(table->type.shape[1] * tenon_dtype_size(table->type.dtype)) / 64;
  const double each = fmax(2 + sums, lines * (is_near ? 1.5 : 4));
  // Prefetches stay as far ahead as a row takes to come, from the last cache or from memory.
  const int64_t ahead = (lines > 8 ? 8 : 16) * (outgrows_caches(step) ? INT64_C(2) : 1);
  const sparse_plan plan = {is_near && table->type.dtype == TENON_F32 ? 0 : ahead,
                            each * (double)step->node->inputs[TENON_SPARSE_INDICES]->elements +
                                (30 + sums) * (double)y[0]};
  return cpu_keep_state(step, &plan, sizeof plan);
}

static void sum_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const sparse_job *job = argument;
  const int64_t mark = begin / job->spacing;
  const int64_t first =
      (mark > 0 ? job->marks[mark - 1] : 0) +
      job->kernels->sum_lengths(job->bags.lengths + mark * job->spacing, begin % job->spacing);
  if (!job->kernels->sum_bags(&job->bags, (bag_range){begin, end, first}))
    *job->has_bad_index = true;
}

static sparse_bags describe_bags(const tenon_call *call) {
  static const int64_t nothing = 0;
  const tenon_node *node = call->step->node;
  const tenon_sparse_lengths_sum_attrs *attrs = node->attrs;
  const tenon_tensor *table = node->inputs[TENON_SPARSE_TABLE];
  const tenon_type *y = &node->outputs[0]->type;
  const bool has_indices = node->inputs[TENON_SPARSE_INDICES]->elements > 0;
  return (sparse_bags){.dtype = y->dtype,
                       .format = attrs->format,
                       .in_f16 = attrs->accumulate == TENON_ACCUMULATE_F16,
                       .table = table->elements > 0 ? call->inputs[TENON_SPARSE_TABLE].data : "",
                       .rows = table->type.shape[0],
                       .row_bytes = table->type.shape[1] * tenon_dtype_size(table->type.dtype),
                       .dim = y->shape[1],
                       .scales = call->inputs[TENON_SPARSE_SCALES].data,
                       .offsets = call->inputs[TENON_SPARSE_OFFSETS].data,

                       .indices = has_indices ? call->inputs[TENON_SPARSE_INDICES].data : &nothing,
                       .weights = has_indices ? call->inputs[TENON_SPARSE_WEIGHTS].data : "",
                       .index_count = node->inputs[TENON_SPARSE_INDICES]->elements,
                       .lengths = call->inputs[TENON_SPARSE_LENGTHS].data,
                       .ahead = ((const sparse_plan *)call->step->state)->ahead,
                       .y = call->outputs[0].data};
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
  const sparse_job job = {kernels_of(call), describe_bags(call), &has_bad_index,
                          tenon_max(tenon_ceil_div(bags, MAX_MARKS), LEAST_SPACING), marks};
  const int64_t count = job.bags.index_count;
  int64_t total = 0;
  for (int64_t bag = 0, *mark = marks; bag < bags; bag += job.spacing) {
    const int64_t sum =
        job.kernels->sum_lengths(job.bags.lengths + bag, tenon_min(bags - bag, job.spacing));
    if (sum < 0) return reject_length(call->step, job.bags.lengths, bag);
    *mark++ = total += sum;
  }
  if (total != count) return host->reject(node, TENON_FAULT_TOTAL, bags - 1, total);

  cpu_for_ranges(host, bags, 1, ((const sparse_plan *)call->step->state)->cycles, sum_range, &job);
  if (!has_bad_index) return TENON_OK;
  const int64_t *indices = job.bags.indices;
  int64_t bad = 0;
  while (bad + 1 < count && indices[bad] >= 0 && indices[bad] < job.bags.rows) bad++;
  return host->reject(node, TENON_FAULT_ROW, bad, indices[bad]);
}

const tenon_kernel cpu_sparse_lengths_sum = {.op = "sparse_lengths_sum",
                                             .dtypes = TENON_DTYPES_ALL,
                                             .prepare = prepare,
                                             .release = cpu_release,
                                             .run = run};
