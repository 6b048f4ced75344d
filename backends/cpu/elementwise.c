#include "cpu.h"

enum { GRAIN = 64 };

static void add_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  static const float no_clamp[2] = {-INFINITY, INFINITY};
  const tenon_call *call = argument;
  const tenon_tensor *b = call->step->node->inputs[1];
  const int64_t size = tenon_dtype_size(b->type.dtype);
  for (int64_t phase = begin % b->elements; begin < end; phase = 0) {
    const int64_t count = tenon_min(b->elements - phase, end - begin);
    kernels_of(call)->add_clamp(b->type.dtype, (const char *)call->inputs[0].data + begin * size,
                                (const char *)call->inputs[1].data + phase * size, no_clamp,
                                (char *)call->outputs[0].data + begin * size, count);
    begin += count;
  }
}

static void clamp_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const tenon_clamp_attrs *attrs = call->step->node->attrs;
  const tenon_dtype dtype = call->step->node->inputs[0]->type.dtype;
  const int64_t offset = begin * tenon_dtype_size(dtype);
  kernels_of(call)->add_clamp(dtype, (const char *)call->inputs[0].data + offset, NULL,
                              (const float[]){(float)attrs->clamp[0], (float)attrs->clamp[1]},
                              (char *)call->outputs[0].data + offset, end - begin);
}

static tenon_status run_ranges(const tenon_call *call, cpu_range_function *function) {
  const tenon_tensor *y = call->step->node->outputs[0];
  cpu_for_ranges(call->step->host, y->elements, GRAIN, cpu_memory_cycles(2 * y->bytes), function,
                 call);
  return TENON_OK;
}

static tenon_status run_add(const tenon_call *call) {
  return run_ranges(call, add_range);
}

static tenon_status run_clamp(const tenon_call *call) {
  return run_ranges(call, clamp_range);
}

const tenon_kernel cpu_add = {.op = "add", .dtypes = CPU_REAL_DTYPES, .run = run_add};
const tenon_kernel cpu_clamp = {.op = "clamp", .dtypes = CPU_REAL_DTYPES, .run = run_clamp};
