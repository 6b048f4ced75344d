#include "cases/builder.h"

#include <string.h>

static const case_builder *const builders[] = {
    &add_cases,
    &clamp_cases,
    &concat_cases,
    &conv2d_cases,
    &convert_cases,
    &fft_cases,
    &fully_connected_cases,
    &gemm_cases,
    &graph_cases,
    &igemm_cases,
    &matmul_cases,
    &max_pool2d_cases,
    &max_pool2d_grad_cases,
    &reduce_cases,
    &sparse_lengths_sum_cases,
};

size_t field_size(const tenon_field *field) {
  switch (field->kind) {
    case TENON_FIELD_LIST: return sizeof(tenon_list);
    case TENON_FIELD_BOOL: return sizeof(bool);
    case TENON_FIELD_WORD: return sizeof(int32_t);
    default: return field->count * sizeof(int64_t);
  }
}

const case_builder *builder_at(int32_t index) {
  return index < TENON_COUNT(builders) ? builders[index] : NULL;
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
  for (const char *const *name = builder->required; *name != NULL; name++) {
    if (strcmp(*name, parameter) == 0) return true;
  }
  return false;
}
