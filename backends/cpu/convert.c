#include "streaming.h"

enum { LEAST_STREAMED = 1024 };

// Writing past the caches gains only where little of the result could stay in them.
static tenon_status prepare(tenon_step *step) {
  const bool streams = cache_fill(step) > 2;
  return cpu_keep_state(step, &streams, sizeof streams);
}

static void convert_range(const void *argument, int64_t begin, int64_t end, int32_t thread) {
  const tenon_call *call = argument;
  const tenon_scaling *scaling = &call->step->node->scaling;
  const tenon_type *x = &call->step->node->inputs[0]->type;
  const tenon_type *y = &call->step->node->outputs[0]->type;
  const int64_t stride = tenon_channel_stride(x->dtype == TENON_QC8 ? x : y);
  conversion how = {x->dtype,
                    y->dtype,
                    x->quantization.zero_point,
                    y->quantization.zero_point,
                    scaling->multipliers,
                    scaling->count > 1 && stride == 1};
  // With a scale for each channel, a piece is one channel's run, or one element of each channel.
  const int64_t piece = how.per_element ? scaling->count : stride;
  how.streams =
      *(const bool *)call->step->state && (scaling->count <= 1 || piece >= LEAST_STREAMED);
  for (int64_t count = end - begin; begin < end; begin += count) {
    if (scaling->count > 1) {
      how.multipliers = scaling->multipliers + begin / stride % scaling->count;
      count = tenon_min(piece - begin % piece, end - begin);
    }
    kernels_of(call)->convert(
        &how, (const char *)call->inputs[0].data + begin * tenon_dtype_size(x->dtype),
        (char *)call->outputs[0].data + begin * tenon_dtype_size(y->dtype), count);
  }
  if (how.streams) kernels_of(call)->finish_copies();
}

static tenon_status run(const tenon_call *call) {
  const tenon_tensor *x = call->step->node->inputs[0];
  const tenon_tensor *y = call->step->node->outputs[0];
  const bool has_fp8 = tenon_dtype_in(x->type.dtype, TENON_DTYPES_FP8) ||
                       tenon_dtype_in(y->type.dtype, TENON_DTYPES_FP8);
  const double cycles = cpu_memory_cycles(x->bytes + y->bytes) * (has_fp8 ? 3 : 1);
  cpu_for_ranges(call->step->host, x->elements, 64, cycles, convert_range, call);
  return TENON_OK;
}

const tenon_kernel cpu_convert = {.op = "convert",
                                  .dtypes = TENON_DTYPES_ALL,
                                  .prepare = prepare,
                                  .release = cpu_release,
                                  .run = run};
