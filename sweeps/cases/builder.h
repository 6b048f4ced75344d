// A case builder turns an operator's grid parameters into its input tensors. The operator's own
// attributes are parameters too, and come from its descriptor.
#ifndef TENON_SWEEPS_CASES_BUILDER_H
#define TENON_SWEEPS_CASES_BUILDER_H

#include "support.h"

typedef struct sweep_case sweep_case;
typedef struct problem problem;
struct checker;
struct result;

typedef struct case_builder {
  const char *op;
  const tenon_field *fields;
  int32_t field_count;
  const void *defaults;
  size_t params_size;
  const char *const *required;  // the parameters with no default; ended by nullptr
  bool takes_shapes;

  // Adds the inputs, and says how results are judged. A failure means an invalid combination.
  tenon_status (*describe)(const sweep_case *described, problem *out);
  // Makes the data of the inputs whose role is ROLE_MADE and that are not pinned. Optional.
  tenon_status (*fill)(const sweep_case *filled, problem *out);
  // Gives the sum of the magnitudes of each result's terms, where running the operator in f64 on
  // the inputs' magnitudes cannot. Optional.
  tenon_status (*magnitudes)(const sweep_case *measured, problem *drawn, double *out);
  // For an operator that is no plain sum: replaces each of the reference's values by the bound on
  // its error before the last rounding. Optional.
  void (*bounds)(const problem *drawn, double *values);
  // A hash of the parameters that the data depends on, where that is not all of them. Optional.
  uint64_t (*logical_key)(const sweep_case *keyed);

  // Both or neither are set: for cases that are not one node. `describe` then only validates, and
  // gets no problem. `check` runs the case on the result's target.
  const tenon_op_info *info;
  tenon_status (*check)(const struct checker *how, const sweep_case *checked, struct result *open);
} case_builder;

static inline const tenon_op_info *builder_op(const case_builder *builder) {
  return builder->info != nullptr ? builder->info : tenon_op_find(builder->op);
}

#define PARAMS(table, default_values)                                                  \
  .fields = (table), .field_count = TENON_COUNT(table), .defaults = &(default_values), \
  .params_size = sizeof(default_values)

extern const case_builder add_cases, attention_cases, avg_pool2d_cases, clamp_cases, concat_cases,
    conv2d_cases, convert_cases, elementwise_cases, expand_cases, fft_cases, fully_connected_cases,
    gather_cases, gemm_cases, graph_cases, igemm_cases, layer_norm_cases, matmul_cases,
    max_pool2d_cases, max_pool2d_grad_cases, onnx_cases, pad_cases, reduce_cases, reshape_cases,
    slice_cases, softmax_cases, sparse_lengths_sum_cases, sum_cases, transpose_cases;

// For the operators that multiply matrices: adds the first two inputs, with the case's dtypes.
tenon_status add_factors(const sweep_case *described, problem *out, tenon_type x, tenon_type w,
                         int32_t column_axis, bool constant_w);
tenon_dtype addend_dtype(const sweep_case *described);

// Has f16 and bf16 cases go through the precision pass.
void offer_pass(const sweep_case *described, problem *out);
// One element of a drawn input.
double input_value(const problem *drawn, int32_t input, int64_t element);

size_t field_size(const tenon_field *field);

tenon_status find_builder(const char *op, const case_builder **out_builder);
// Returns nullptr past the last one.
const case_builder *builder_at(int32_t index);
bool builder_requires(const case_builder *builder, const char *parameter);

#endif
