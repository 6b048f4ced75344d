// sparse_lengths_sum. The workspace has each bag's start, and threads share out the bags.
#include <stdatomic.h>

#include "cpu.h"

typedef struct sparse_job {
  sum_bags_function *sum;
  sparse_bags bags;
  atomic_bool *has_bad_index;
} sparse_job;

static tenon_status prepare(tenon_step *step) {
  step->workspace_bytes = (step->node->outputs[0]->type.shape[0] + 1) * (int64_t)sizeof(int64_t);
  return TENON_OK;
}

static double cycles_of(const sparse_bags *bags, int64_t lookups) {
  const double columns_per_cycle = bags->in_f16 ? 2 : (bags->format != TENON_TABLE_PLAIN ? 8 : 6);
  return (double)lookups * (4 + (double)bags->dim / columns_per_cycle);
}

static void sum_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const sparse_job *job = argument;
  if (!job->sum(&job->bags, begin, end)) *job->has_bad_index = true;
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
                       .weights = call->inputs[TENON_SPARSE_WEIGHTS].data,
                       .starts = call->workspace.data,
                       .y = call->outputs[0].data};
}

static tenon_status run(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const tenon_node *node = call->step->node;
  const int32_t *lengths = call->inputs[TENON_SPARSE_LENGTHS].data;
  const int64_t bags = node->outputs[0]->type.shape[0];
  const int64_t count = node->inputs[TENON_SPARSE_INDICES]->elements;
  int64_t *starts = call->workspace.data;
  int64_t total = starts[0] = 0;
  for (int64_t i = 0; i < bags; i++) {
    if (lengths[i] < 0) return host->reject(node, TENON_FAULT_LENGTH, i, lengths[i]);
    starts[i + 1] = total += lengths[i];
  }
  if (total != count) return host->reject(node, TENON_FAULT_TOTAL, bags - 1, total);

  atomic_bool has_bad_index = false;
  const sparse_job job = {kernels_of(call)->sum_bags, describe_bags(call), &has_bad_index};
  cpu_for_ranges(host, bags, 1, cycles_of(&job.bags, count + bags), sum_range, &job);
  if (!has_bad_index) return TENON_OK;
  const int64_t *indices = job.bags.indices;
  int64_t bad = 0;
  while (bad + 1 < count && indices[bad] >= 0 && indices[bad] < job.bags.rows) bad++;
  return host->reject(node, TENON_FAULT_ROW, bad, indices[bad]);
}

const tenon_kernel cpu_sparse_lengths_sum = {
    .op = "sparse_lengths_sum", .dtypes = TENON_DTYPES_ALL, .prepare = prepare, .run = run};
