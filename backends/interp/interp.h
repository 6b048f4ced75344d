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
  const double *const *inputs;  // nullptr for an absent input
  double *const *outputs;
  double *scratch;
} operands;

typedef struct reference_kernel {
  tenon_status (*run)(const operands *values);
  // Whether the kernel takes an operand as it is stored, through `call`. Results count on from the
  // inputs. nullptr for never.
  bool (*is_raw)(const tenon_node *node, int32_t operand);
  // How many doubles of scratch it needs. nullptr for none.
  int64_t (*scratch)(const tenon_step *step);
} reference_kernel;

bool concat_is_raw(const tenon_node *node, int32_t operand);
bool convert_is_raw(const tenon_node *node, int32_t operand);
bool fft_is_raw(const tenon_node *node, int32_t operand);
int64_t fft_scratch(const tenon_step *step);
int64_t reduce_scratch(const tenon_step *step);

tenon_status interp_attention(const operands *values);
tenon_status interp_avg_pool2d(const operands *values);
tenon_status interp_concat(const operands *values);
tenon_status interp_conv2d(const operands *values);
tenon_status interp_convert(const operands *values);
tenon_status interp_elementwise(const operands *values);
tenon_status interp_expand(const operands *values);
tenon_status interp_fft(const operands *values);
tenon_status interp_fully_connected(const operands *values);
tenon_status interp_gather(const operands *values);
tenon_status interp_gemm(const operands *values);
tenon_status interp_layer_norm(const operands *values);
tenon_status interp_matmul(const operands *values);
tenon_status interp_max_pool2d(const operands *values);
tenon_status interp_max_pool2d_grad(const operands *values);
tenon_status interp_pad(const operands *values);
tenon_status interp_reduce(const operands *values);
tenon_status interp_reshape(const operands *values);
tenon_status interp_slice(const operands *values);
tenon_status interp_softmax(const operands *values);
tenon_status interp_sparse_lengths_sum(const operands *values);
tenon_status interp_sum(const operands *values);
tenon_status interp_transpose(const operands *values);

// Whether the node works on integers, which f64 cannot all hold, so that it takes them as stored.
bool integers_are_raw(const tenon_node *node, int32_t operand);
// For i8, u8, i32, i64 and bool. A value that does not fit wraps.
int64_t read_integer(tenon_dtype dtype, const void *data, int64_t index);
void write_integer(tenon_dtype dtype, void *data, int64_t index, int64_t value);

// The position along each axis of a row-major element.
static inline void locate(const tenon_type *type, int64_t element, int64_t *place) {
  for (int32_t axis = type->rank - 1; axis >= 0; element /= type->shape[axis--])
    place[axis] = element % type->shape[axis];
}

// The element of x that broadcasting puts at an element of y.
int64_t broadcast_source(const tenon_tensor *x, const tenon_tensor *y, int64_t element);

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
