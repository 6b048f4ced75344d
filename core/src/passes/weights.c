#include "passes/weights.h"

#include <float.h>

#include "ops/op.h"
#include "passes/profile.h"

// The weights are [outer][columns][inner].
typedef struct quantizer {
  const float *weights, *bias;
  int64_t outer, columns, inner;
  balance by;
  double x_scale;
  value_range *ranges;  // of each column
} quantizer;

static double bias_at(const quantizer *job, int64_t column) {
  if (job->bias == nullptr) return 0;
  return job->bias[column] / (job->by.y != nullptr ? job->by.y[column] : 1);
}

static float factor_at(const quantizer *job, int64_t row, int64_t column) {
  return (job->by.x != nullptr ? job->by.x[row] : 1) /
         (job->by.y != nullptr ? job->by.y[column] : 1);
}

static void measure_columns(const quantizer *job) {
  const float *next = job->weights;
  for (int64_t row = 0; row < job->outer; row++) {
    for (int64_t column = 0; column < job->columns; column++) {
      const float factor = factor_at(job, row, column);
      for (int64_t i = 0; i < job->inner; i++)
        include_value(&job->ranges[column], *next++ * factor);
    }
  }
}

// Where the weights are tiny beside the bias, their steps grow until that takes at most half of
// i32.
static tenon_quantization choose_steps(const quantizer *job, tenon_dtype dtype, int64_t first,
                                       int64_t end) {
  value_range range = {0, 0};
  double least = 0;
  for (int64_t column = first; column < end; column++) {
    include_value(&range, job->ranges[column].low);
    include_value(&range, job->ranges[column].high);
    const double needed = fabs(bias_at(job, column)) / job->x_scale * 0x1p-30;
    if (needed > least && needed <= FLT_MAX) least = needed;
  }
  tenon_quantization steps = tenon_choose_quantization(dtype, range.low, range.high);
  steps.scale = (float)fmax(steps.scale, least);
  return steps;
}

// As convert does it.
static void write_codes(const quantizer *job, const tenon_type *type, uint8_t *codes) {
  const int32_t zero = type->quantization.zero_point;
  const float low = (float)(least_code(type->dtype) - zero);
  const float high = (float)(greatest_code(type->dtype) - zero);
  const float *next = job->weights;
  for (int64_t row = 0; row < job->outer; row++) {
    for (int64_t column = 0; column < job->columns; column++) {
      const float factor = factor_at(job, row, column);
      const float multiplier = (float)(1 / scale_at(type, column));
      for (int64_t i = 0; i < job->inner; i++) {
        float steps = *next++ * factor * multiplier;
        steps = isnan(steps) ? 0 : steps;
        steps = steps < low ? low : (steps > high ? high : steps);
        *codes++ = (uint8_t)((int32_t)((steps + 0x1.8p23F) - 0x1.8p23F) + zero);
      }
    }
  }
}

static tenon_status add_constants(const node *product, tenon_type type, quantizer *job,
                                  region *scratch, tenon_module *module,
                                  const tenon_value **inputs) {
  const int64_t elements = product->inputs[TENON_INPUT_W]->elements;
  job->ranges = region_allocate(scratch, job->columns, sizeof *job->ranges);
  float *scales = region_allocate(scratch, job->columns, sizeof *scales);
  int32_t *bias = region_allocate(scratch, job->columns, sizeof *bias);
  uint8_t *codes = region_allocate(scratch, elements, 1);
  if (job->ranges == nullptr || scales == nullptr || bias == nullptr || codes == nullptr)
    return fail_no_memory();
  measure_columns(job);
  for (int64_t column = 0; type.dtype == TENON_QC8 && column < job->columns; column++)
    scales[column] = choose_steps(job, TENON_QC8, column, column + 1).scale;
  type.quantization.channel_scales = scales;
  if (type.dtype != TENON_QC8) type.quantization = choose_steps(job, type.dtype, 0, job->columns);
  write_codes(job, &type, codes);
  TENON_TRY(tenon_module_add_constant(module, &type, codes, elements, &inputs[TENON_INPUT_W]));
  if ((product->abi.features & TENON_FEATURE_BIAS) == 0) return TENON_OK;
  for (int64_t column = 0; column < job->columns; column++) {
    const double steps = bias_at(job, column) / (job->x_scale * scale_at(&type, column));
    tenon_narrow(TENON_I32, &steps, 1, &bias[column]);
  }
  return tenon_module_add_constant(module, &(tenon_type){TENON_I32, 1, {job->columns}}, bias,
                                   job->columns * (int64_t)sizeof *bias, &inputs[TENON_INPUT_BIAS]);
}

tenon_status quantize_constants(const node *product, tenon_dtype dtype, balance by,
                                tenon_module *module, const tenon_value **inputs) {
  const tenon_tensor *w = product->inputs[TENON_INPUT_W];
  const int32_t axis = product->op->column_axis(&product->abi);
  quantizer job = {w->data,
                   nullptr,
                   1,
                   w->type.shape[axis],
                   1,
                   by,
                   scale_at(&inputs[TENON_INPUT_X]->tensor.type, 0)};
  if ((product->abi.features & TENON_FEATURE_BIAS) != 0)
    job.bias = product->inputs[TENON_INPUT_BIAS]->data;
  for (int32_t i = 0; i < w->type.rank; i++) {
    if (i != axis) *(i < axis ? &job.outer : &job.inner) *= w->type.shape[i];
  }
  tenon_type type = w->type;
  type.dtype = dtype;
  type.quantization.channel_axis = axis;
  region scratch = {nullptr};
  const tenon_status status = add_constants(product, type, &job, &scratch, module, inputs);
  region_release(&scratch);
  return status;
}
