// One descriptor per operator, and the checks that descriptors share.
#ifndef TENON_CORE_OPS_OP_H
#define TENON_CORE_OPS_OP_H

#include <inttypes.h>

#include "module.h"
#include "status.h"
#include "tensor.h"

typedef struct inference {
  tenon_type types[TENON_MAX_OUTPUTS];
  int32_t count;                    // starts as the number of named outputs
  tenon_quantization quantization;  // what the caller asked for
  void *attrs;                      // the node's, to be put in the one form that backends get
} inference;

struct op_descriptor {
  tenon_op_info info;
  uint32_t constant_inputs;  // a bit for each input that must be constant once folded
  uint32_t narrow_dtypes;    // what the precision pass may turn an f32 node into
  bool is_view;              // its result has the very bytes of its first input

  // Checks the inputs and the attributes, whose integers and words are known to be in range, and
  // gives the result types.
  tenon_status (*infer)(const tenon_node *checked, inference *result);

  // The others are optional.
  // Checks the values of the constant inputs, once they are folded.
  tenon_status (*check_constants)(const tenon_node *checked);
  uint64_t (*features)(const tenon_node *checked);
  tenon_status (*scale)(const tenon_node *checked, region *owner, tenon_scaling *out_scaling);
  // The default is one for each element of the first result.
  double (*operations)(const tenon_node *checked);
  // The default is the size of all inputs and results.
  double (*bytes)(const tenon_node *checked);
  // For an operator that multiplies matrices: the second input's axis along the result's columns.
  int32_t (*column_axis)(const tenon_node *checked);
  // Changes the inputs and attributes of `producer` so that it computes the result of `consumer`,
  // its only user, or returns false.
  bool (*absorb)(node *producer, const node *consumer);
  // The same for `consumer`, so that it does the work of `producer` too.
  bool (*absorb_input)(node *consumer, const node *producer);
};

extern const op_descriptor op_add, op_attention, op_avg_pool2d, op_chain, op_clamp, op_concat,
    op_conv2d, op_convert, op_elementwise, op_expand, op_fft, op_fully_connected, op_gather,
    op_gemm, op_igemm, op_layer_norm, op_matmul, op_max_pool2d, op_max_pool2d_grad, op_pad,
    op_reduce, op_reshape, op_slice, op_softmax, op_sparse_lengths_sum, op_sum, op_transpose;

enum { REAL_DTYPES = TENON_DTYPES_FLOAT & ~TENON_DTYPES_FP8 };

// What an elementwise node of one function computes. For any other node, fn is TENON_FN_COUNT.
static inline tenon_link link_of(const node *viewed) {
  const tenon_chain_attrs chain = tenon_chain_of(viewed->abi.op, viewed->attrs);
  return chain.count == 1 && viewed->op != &op_chain ? chain.links[0]
                                                     : (tenon_link){TENON_FN_COUNT};
}

const op_descriptor *find_op(const char *name);

#define ATTRS(table, default_values)                                                   \
  .fields = (table), .field_count = TENON_COUNT(table), .defaults = &(default_values), \
  .attrs_size = sizeof(default_values)

tenon_status check_fields(const tenon_op_info *info, const void *attrs);
tenon_status check_rank(const char *name, const tenon_tensor *tensor, int32_t rank);
tenon_status check_dtype(const char *name, const tenon_tensor *tensor, uint32_t dtypes);
// Checks the dtype and the shape.
tenon_status check_type(const char *name, const tenon_tensor *tensor, const tenon_type *expected);
tenon_status check_clamp(const double clamp[2]);

// Makes a negative axis count from the end.
tenon_status resolve_axis(const tenon_type *type, int64_t *axis);

// Resolves the axes, and gives the type that lacks them.
tenon_status drop_axes(const tenon_type *x, tenon_list *over, tenon_type *out_type);

// Grows `shape` to what broadcasting it with `other` gives, or returns false.
bool broadcast_with(tenon_type *shape, const tenon_type *other);

// For an operator whose work goes by its first input.
double count_input(const tenon_node *checked);

// The dtype of indices that count up to `elements`.
static inline tenon_dtype index_dtype(int64_t elements) {
  return elements > INT32_MAX ? TENON_I64 : TENON_I32;
}

// The host's reject.
tenon_status reject_value(const tenon_node *failed, tenon_fault fault, int64_t position,
                          int64_t value);

// The number of positions of a sliding window along the height (axis 0) or the width (axis 1).
tenon_status count_windows(int32_t axis, int64_t size, int64_t kernel, const int64_t stride[2],
                           const int64_t pad[4], const int64_t dilation[2], int64_t *out_count);

// Starts the scaling of a result of type `y`, with room for `count` multipliers.
tenon_status start_scaling(const tenon_type *y, int64_t count, region *owner,
                           tenon_scaling *out_scaling, float **out_multipliers);

#endif
