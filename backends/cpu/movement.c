// gather, and the strided copy under slice, transpose, expand, reshape and pad.
#include "cpu.h"

// A task is one tile of the walk's first two axes.
typedef struct copy_plan {
  walk over;
  int64_t tile[2], tiles[2];
  int32_t size;
  uint64_t fill;  // of pad
} copy_plan;

static copy_plan plan_copy(const walk *over, tenon_dtype dtype) {
  enum { TILE_BYTES = 16384, SIDE = 64 };
  copy_plan plan = {*over, .size = tenon_dtype_size(dtype)};
  const int64_t elements = TILE_BYTES / plan.size;
  const int64_t widest = walk_transposes(over)
                             ? tenon_round_up(elements / tenon_min(over->sizes[1], SIDE), SIDE)
                             : elements;
  plan.tile[0] = tenon_max(tenon_min(over->sizes[0], widest), 1);
  plan.tile[1] = tenon_max(elements / plan.tile[0], 1);
  if (walk_transposes(over)) plan.tile[1] = tenon_round_up(plan.tile[1], SIDE);
  for (int32_t axis = 0; axis < 2; axis++)
    plan.tiles[axis] = tenon_ceil_div(over->sizes[axis], plan.tile[axis]);
  return plan;
}

typedef struct copy_job {
  const tenon_call *call;
  const copy_plan *plan;
  const char *from;
} copy_job;

static void copy_tiles(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const copy_job *job = argument;
  const copy_plan *plan = job->plan;
  const walk *over = &plan->over;
  for (int64_t task = begin; task < end; task++) {
    const int64_t column = task % plan->tiles[0] * plan->tile[0];
    const int64_t row = task / plan->tiles[0] % plan->tiles[1] * plan->tile[1];
    int64_t offsets[2];
    for (int32_t side = WALK_FROM; side <= WALK_TO; side++) {
      offsets[side] =
          plan->size * (walk_offset(over, side, 2, task / plan->tiles[0] / plan->tiles[1]) +
                        row * over->strides[side][1] + column * over->strides[side][0]);
    }
    kernels_of(job->call)->copy_plane(&(plane_copy){
        job->from + offsets[WALK_FROM],
        (char *)job->call->outputs[0].data + offsets[WALK_TO],
        {over->strides[WALK_FROM][0] * plan->size, over->strides[WALK_FROM][1] * plan->size},
        {over->strides[WALK_TO][0] * plan->size, over->strides[WALK_TO][1] * plan->size},
        tenon_min(plan->tile[0], over->sizes[0] - column),
        tenon_min(plan->tile[1], over->sizes[1] - row),
        plan->size});
  }
}

static void copy_from(const tenon_call *call, const copy_plan *plan, const void *from) {
  const walk *over = &plan->over;
  if (over->total == 0) return;
  const int64_t tasks =
      over->total / (over->sizes[0] * over->sizes[1]) * plan->tiles[0] * plan->tiles[1];
  cpu_for_ranges(call->step->host, tasks, 1, cpu_memory_cycles(2 * over->total * plan->size),
                 copy_tiles, &(copy_job){call, plan, from});
}

static tenon_status prepare_copy(tenon_step *step) {
  const walk over = walk_copy(step->node);
  const copy_plan plan = plan_copy(&over, step->node->outputs[0]->type.dtype);
  return cpu_keep_state(step, &plan, sizeof plan);
}

static tenon_status run_copy(const tenon_call *call) {
  copy_from(call, call->step->state, call->inputs[0].data);
  return TENON_OK;
}

// The first plan fills all of y, and the second copies x into it.
static tenon_status prepare_pad(tenon_step *step) {
  const tenon_tensor *y = step->node->outputs[0];
  walk all = start_walk();
  extend_walk(&all, y->elements, (const int64_t[TENON_CHAIN_INPUTS]){0, 1});
  const walk inside = walk_copy(step->node);
  copy_plan plans[] = {plan_copy(&all, y->type.dtype), plan_copy(&inside, y->type.dtype)};
  plans[0].fill = pad_bits(step);
  return cpu_keep_state(step, plans, sizeof plans);
}

static tenon_status run_pad(const tenon_call *call) {
  const copy_plan *plans = call->step->state;
  copy_from(call, &plans[0], &plans[0].fill);
  copy_from(call, &plans[1], call->inputs[0].data);
  return TENON_OK;
}

#define COPY_ROW(name, preparing, running) \
  {.op = (name),                           \
   .dtypes = TENON_DTYPES_ALL,             \
   .prepare = (preparing),                 \
   .release = cpu_release,                 \
   .run = (running)}

const tenon_kernel cpu_expand = COPY_ROW("expand", prepare_copy, run_copy);
const tenon_kernel cpu_pad = COPY_ROW("pad", prepare_pad, run_pad);
const tenon_kernel cpu_reshape = COPY_ROW("reshape", prepare_copy, run_copy);
const tenon_kernel cpu_slice = COPY_ROW("slice", prepare_copy, run_copy);
const tenon_kernel cpu_transpose = COPY_ROW("transpose", prepare_copy, run_copy);

typedef struct gather_job {
  const char *x;
  char *y;
  const void *indices;
  bool is_wide;
  int64_t count, rows, bytes;  // of the indices, of the axis, and of one position along it
} gather_job;

static inline int64_t index_at(const gather_job *job, int64_t position) {
  return job->is_wide ? ((const int64_t *)job->indices)[position]
                      : ((const int32_t *)job->indices)[position];
}

static inline __attribute__((always_inline)) void gather_rows(gather_job job, int64_t begin,
                                                              int64_t end, int64_t bytes) {
  const char *x = job.x + begin / job.count * job.rows * bytes;
  for (int64_t position = begin % job.count; begin < end; begin++) {
    const int64_t index = index_at(&job, position);
    memcpy(job.y + begin * bytes, x + (index < 0 ? index + job.rows : index) * bytes, bytes);
    if (++position < job.count) continue;
    position = 0;
    x += job.rows * bytes;
  }
}

static void gather_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const gather_job *job = argument;
  switch (job->bytes) {
    case 2: gather_rows(*job, begin, end, 2); break;
    case 4: gather_rows(*job, begin, end, 4); break;
    case 8: gather_rows(*job, begin, end, 8); break;
    default: gather_rows(*job, begin, end, job->bytes); break;
  }
}

static tenon_status run_gather(const tenon_call *call) {
  const tenon_node *node = call->step->node;
  const tenon_type *x = &node->inputs[0]->type;
  const int64_t axis = ((const tenon_gather_attrs *)node->attrs)->axis;
  const gather_job job = {call->inputs[0].data,
                          call->outputs[0].data,
                          call->inputs[1].data,
                          node->inputs[1]->type.dtype == TENON_I64,
                          node->inputs[1]->elements,
                          x->shape[axis],
                          axis_stride(x, axis) * tenon_dtype_size(x->dtype)};
  for (int64_t position = 0; position < job.count; position++) {
    const int64_t index = index_at(&job, position);
    if (index < -job.rows || index >= job.rows)
      return call->step->host->reject(node, TENON_FAULT_ROW, position, index);
  }
  const int64_t copies = node->outputs[0]->bytes / job.bytes;
  cpu_for_ranges(call->step->host, copies, 1, cpu_memory_cycles(2 * copies * (job.bytes + 16)),
                 gather_range, &job);
  return TENON_OK;
}

const tenon_kernel cpu_gather = {.op = "gather", .dtypes = TENON_DTYPES_ALL, .run = run_gather};
