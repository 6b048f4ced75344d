#include "check/problem.h"

typedef struct convert_params {
  tenon_list shape;
  int64_t channel_axis;  // of a qc8 side
} convert_params;

static const convert_params defaults = {.channel_axis = 0};

// A qc8 result has the scale that the grid gives, or else a different one in each channel.
static tenon_status set_channel_scales(const sweep_case *described, const tenon_type *x,
                                       problem *out) {
  const int32_t axis = x->quantization.channel_axis;
  const bool is_fixed = case_setting(described, "y", true) != nullptr;
  float *scales = problem_take(out, x->shape[axis], sizeof(float));
  if (scales == nullptr) return TENON_OUT_OF_MEMORY;
  for (int64_t i = 0; i < x->shape[axis]; i++) {
    scales[i] =
        is_fixed ? out->result_quantization.scale : (float)((1 + random_fraction(out)) / 128);
  }
  out->result_quantization.channel_scales = scales;
  out->result_quantization.channel_axis = axis;
  return TENON_OK;
}

static tenon_status describe(const sweep_case *described, problem *out) {
  const convert_params *p = (const convert_params *)&described->params;
  const tenon_dtype to = ((const tenon_convert_attrs *)&described->attrs)->to;
  tenon_type x = list_type(described->dtype, &p->shape);
  if (x.dtype == TENON_QC8 || to == TENON_QC8) {
    ENSURE(p->channel_axis >= 0 && p->channel_axis < x.rank,
           "channel_axis is not an axis of the shape");
    x.quantization.channel_axis = (int32_t)p->channel_axis;
  }
  TENON_TRY(problem_add(out, "x", &x, ROLE_VALUE, false));
  out->has_f32_form = to != TENON_QC8;
  return to == TENON_QC8 ? set_channel_scales(described, &x, out) : TENON_OK;
}

static const tenon_field fields[] = {TENON_LIST_FIELD(convert_params, shape),
                                     TENON_INT_FIELD(convert_params, channel_axis, 1, 0)};

const case_builder convert_cases = {"convert", PARAMS(fields, defaults),
                                    .required = TENON_NAMES("shape", "to"), .describe = describe};
