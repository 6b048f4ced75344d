// sparse_lengths_sum. The workspace has each bag's start, then one row of sums for each thread.
#include <stdatomic.h>

#include "cpu.h"

typedef struct sparse_job {
  const tenon_call *call;
  sparse_bag bag;  // what all bags share
  const int64_t *starts;
  _Atomic int64_t *first_bad;
} sparse_job;

static int64_t starts_bytes(const tenon_node *node) {
  return tenon_round_up((node->outputs[0]->type.shape[0] + 1) * (int64_t)sizeof(int64_t), 64);
}

static int64_t sums_length(const tenon_node *node) {
  return tenon_round_up(node->outputs[0]->type.shape[1], 32);
}

static double cycles_of(const tenon_node *node) {
  const int64_t *y = node->outputs[0]->type.shape;
  return (double)(node->inputs[TENON_SPARSE_INDICES]->elements + y[0]) * (8 + (double)y[1] / 8);
}

static tenon_status prepare(tenon_step *step) {
  step->workspace_bytes =
      starts_bytes(step->node) + cpu_threads_for(step->host, cycles_of(step->node)) *
                                     sums_length(step->node) * (int64_t)sizeof(float);
  return TENON_OK;
}

static void sum_bags(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const sparse_job *job = argument;
  const tenon_call *call = job->call;
  const tenon_node *node = call->step->node;
  const int64_t size = tenon_dtype_size(job->bag.dtype);
  sparse_bag bag = job->bag;
  bag.sums += thread * sums_length(node);
  const int64_t first = job->starts[begin];
  const int64_t bad =
      kernels_of(call)->first_bad_index(bag.indices + first, job->starts[end] - first,
                                        node->inputs[TENON_SPARSE_TABLE]->type.shape[0]);
  if (bad >= 0) {
    int64_t known = *job->first_bad;
    while (first + bad < known &&
           !atomic_compare_exchange_weak(job->first_bad, &known, first + bad)) {
    }
    return;
  }
  for (int64_t i = begin; i < end; i++) {
    bag.indices = job->bag.indices + job->starts[i];
    bag.weights = job->bag.weights + job->starts[i] * size;
    bag.count = job->starts[i + 1] - job->starts[i];
    bag.ahead = job->starts[end] - job->starts[i];
    bag.y = job->bag.y + i * bag.dim * size;
    kernels_of(call)->sparse_bag(&bag);
  }
}

static sparse_bag describe_table(const tenon_call *call) {
  static const int64_t nothing = 0;
  const tenon_node *node = call->step->node;
  const tenon_sparse_lengths_sum_attrs *attrs = node->attrs;
  const tenon_type *table = &node->inputs[TENON_SPARSE_TABLE]->type;
  const tenon_type *y = &node->outputs[0]->type;
  const bool has_indices = node->inputs[TENON_SPARSE_INDICES]->elements > 0;
  sparse_bag bag = {.dtype = y->dtype,
                    .in_f16 = attrs->accumulate == TENON_ACCUMULATE_F16,
                    .table = call->inputs[TENON_SPARSE_TABLE].data,
                    .row_bytes = table->shape[1] * tenon_dtype_size(table->dtype),
                    .dim = y->shape[1],
                    .scales = call->inputs[TENON_SPARSE_SCALES].data,
                    .offsets = call->inputs[TENON_SPARSE_OFFSETS].data,
                    .scale_stride = tenon_dtype_size(y->dtype),
                    .indices = has_indices ? call->inputs[TENON_SPARSE_INDICES].data : &nothing,
                    .weights = has_indices ? call->inputs[TENON_SPARSE_WEIGHTS].data : "",
                    .sums = (float *)((char *)call->workspace.data + starts_bytes(node)),
                    .y = call->outputs[0].data};
  if (attrs->format == TENON_TABLE_FUSED && bag.table != NULL) {
    bag.scales = bag.table + bag.dim;
    bag.offsets = bag.scales + bag.scale_stride;
    bag.scale_stride = bag.row_bytes;
  }
  return bag;
}

static tenon_status run(const tenon_call *call) {
  const tenon_host *host = call->step->host;
  const tenon_node *node = call->step->node;
  const int32_t *lengths = call->inputs[TENON_SPARSE_LENGTHS].data;
  const int64_t bags = node->outputs[0]->type.shape[0];
  const int64_t count = node->inputs[TENON_SPARSE_INDICES]->elements;
  int64_t *starts = call->workspace.data;
  starts[0] = 0;
  for (int64_t i = 0; i < bags; i++) {
    if (lengths[i] < 0) return host->reject(node, TENON_FAULT_LENGTH, i, lengths[i]);
    starts[i + 1] = starts[i] + lengths[i];
  }
  if (starts[bags] != count) return host->reject(node, TENON_FAULT_TOTAL, bags - 1, starts[bags]);

  _Atomic int64_t first_bad = count;
  const sparse_job job = {call, describe_table(call), starts, &first_bad};
  cpu_for_ranges(host, bags, 1, cycles_of(node), sum_bags, &job);
  return first_bad < count
             ? host->reject(node, TENON_FAULT_ROW, first_bad, job.bag.indices[first_bad])
             : TENON_OK;
}

const tenon_kernel cpu_sparse_lengths_sum = {
    .op = "sparse_lengths_sum", .dtypes = TENON_DTYPES_ALL, .prepare = prepare, .run = run};
