#include "cases/builder.h"

#include <string.h>

#include "check/problem.h"

static const case_builder *const builders[] = {
    &add_cases,
    &attention_cases,
    &avg_pool2d_cases,
    &clamp_cases,
    &concat_cases,
    &conv2d_cases,
    &convert_cases,
    &elementwise_cases,
    &expand_cases,
    &fft_cases,
    &fully_connected_cases,
    &gather_cases,
    &gemm_cases,
    &graph_cases,
    &igemm_cases,
    &layer_norm_cases,
    &matmul_cases,
    &max_pool2d_cases,
    &max_pool2d_grad_cases,
    &pad_cases,
    &reduce_cases,
    &reshape_cases,
    &slice_cases,
    &softmax_cases,
    &sparse_lengths_sum_cases,
    &sum_cases,
    &transpose_cases,
#ifdef TENON_HAS_ONNX
    &onnx_cases,
#endif
};

void offer_pass(const sweep_case *described, problem *out) {
  out->has_f32_form = out->takes_pass = tenon_dtype_in(described->dtype, TENON_DTYPES_HALF);
}

double input_value(const problem *drawn, int32_t input, int64_t element) {
  const tenon_tensor *tensor = &drawn->inputs[input].tensor;
  double value = 0;
  tenon_widen(tensor->type.dtype,
              (const char *)tensor->data + element * tenon_dtype_size(tensor->type.dtype), 1,
              &value);
  return value;
}

size_t field_size(const tenon_field *field) {
  switch (field->kind) {
    case TENON_FIELD_LIST: return sizeof(tenon_list);
    case TENON_FIELD_BOOL: return sizeof(bool);
    case TENON_FIELD_WORD: return sizeof(int32_t);
    default: return field->count * sizeof(int64_t);
  }
}

const case_builder *builder_at(int32_t index) {
  return index < TENON_COUNT(builders) ? builders[index] : nullptr;
}

tenon_status find_builder(const char *op, const case_builder **out_builder) {
  name_hint hint = {.wrong = op};
  for (int32_t i = 0; i < TENON_COUNT(builders); i++) {
    *out_builder = builders[i];
    if (hint_offer(&hint, builders[i]->op)) return TENON_OK;
  }
  return hint_fail(&hint, "operator");
}

bool builder_requires(const case_builder *builder, const char *parameter) {
  for (const char *const *name = builder->required; *name != nullptr; name++) {
    if (strcmp(*name, parameter) == 0) return true;
  }
  return false;
}
