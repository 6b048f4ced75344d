// The reference backend. Every kernel works in f64: its inputs are widened before it runs, and its
// results are rounded to their dtype once, afterwards.
#ifndef TENON_INTERP_H
#define TENON_INTERP_H

#include "tenon/backend.h"
#include "tenon/vectorized.h"

// A quantized input holds q - zero_point, and a kernel gives a quantized result in the same way.
typedef struct operands {
  const tenon_host *host;
  const tenon_node *node;
  const tenon_call *call;
  const double *const *inputs;  // NULL for an absent input
  double *const *outputs;
  double *scratch;
} operands;

typedef struct reference_kernel {
  tenon_status (*run)(const operands *values);
  // Whether the kernel takes an operand as it is stored, through `call`. Results count on from the
  // inputs. NULL for never.
  bool (*is_raw)(const tenon_node *node, int32_t operand);
  // How many doubles of scratch it needs. NULL for none.
  int64_t (*scratch)(const tenon_step *step);
} reference_kernel;

bool concat_is_raw(const tenon_node *node, int32_t operand);
bool convert_is_raw(const tenon_node *node, int32_t operand);
bool fft_is_raw(const tenon_node *node, int32_t operand);
int64_t fft_scratch(const tenon_step *step);
int64_t reduce_scratch(const tenon_step *step);

tenon_status interp_add(const operands *values);
tenon_status interp_clamp(const operands *values);
tenon_status interp_concat(const operands *values);
tenon_status interp_conv2d(const operands *values);
tenon_status interp_convert(const operands *values);
tenon_status interp_fft(const operands *values);
tenon_status interp_fully_connected(const operands *values);
tenon_status interp_gemm(const operands *values);
tenon_status interp_matmul(const operands *values);
tenon_status interp_max_pool2d(const operands *values);
tenon_status interp_max_pool2d_grad(const operands *values);
tenon_status interp_reduce(const operands *values);
tenon_status interp_sparse_lengths_sum(const operands *values);

// Calls `row` for each index below `count`, on several threads if `work` multiplications pay for
// it.
void for_each_row(const operands *values, int64_t count, double work,
                  void (*row)(const operands *values, int64_t index));

// NaN passes through. Below f64, the ends are first rounded to f32.
double clamp_value(double value, const double clamp[2], tenon_dtype dtype);

// One f32 multiplication, then the node's limits, then rounding to even. NaN gives 0.
// Adding 1.5 * 2^23 and taking it off again is that rounding.
static TENON_INLINED double rescale(const tenon_scaling *scaling, float value, float multiplier) {
  const float low = (float)scaling->low;
  const float high = (float)scaling->high;
  float product = value * multiplier;
  product = isnan(product) ? 0 : product;
  product = product > low ? product : low;
  product = product < high ? product : high;
  return (product + 0x1.8p23F) - 0x1.8p23F;
}

#endif
