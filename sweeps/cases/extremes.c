// reduce, max_pool2d and its gradient.
#include "check/problem.h"

typedef struct extreme_params {
  tenon_list shape;
  int64_t input[4];
} extreme_params;

static const extreme_params defaults = {.input = {}};

static tenon_status describe_reduce(const sweep_case *described, problem *out) {
  const tenon_type x =
      list_type(described->dtype, &((const extreme_params *)&described->params)->shape);
  TENON_TRY(problem_add(out, "x", &x, ROLE_VALUE, false));
  if (((const tenon_reduce_attrs *)&described->attrs)->beta == 0) return TENON_OK;
  TENON_TRY(problem_infer(out));
  return problem_add(out, "y", &out->outputs[0].type, ROLE_OLD_OUTPUT, false);
}

static tenon_status add_image(problem *out, tenon_dtype dtype, const int64_t shape[4]) {
  return problem_add(out, "x", &(tenon_type){dtype, 4, {shape[0], shape[1], shape[2], shape[3]}},
                     ROLE_VALUE, false);
}

static tenon_status describe_pool(const sweep_case *described, problem *out) {
  return add_image(out, described->dtype, ((const extreme_params *)&described->params)->input);
}

static tenon_status describe_gradient(const sweep_case *described, problem *out) {
  const tenon_pool_attrs *attrs = (const tenon_pool_attrs *)&described->attrs;
  problem forward = {.owner = out->owner, .op = tenon_op_find("max_pool2d"), .attrs = out->attrs};
  TENON_TRY(add_image(&forward, described->dtype, attrs->input));
  TENON_TRY(problem_infer(&forward));
  const int64_t *y = forward.outputs[0].type.shape;
  out->judge = JUDGE_SUM;
  out->terms = tenon_min(attrs->kernel[0], y[1]) * tenon_min(attrs->kernel[1], y[2]);
  TENON_TRY(problem_add(out, "dy", &forward.outputs[0].type, ROLE_FACTOR, false));
  return problem_add(out, "index", &forward.outputs[1].type, ROLE_MADE, false);
}

// One of the real taps of a window along an axis.
static int64_t random_tap(problem *drawn, const tenon_pool_attrs *attrs, int32_t axis,
                          int64_t window) {
  const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
  const int64_t step = attrs->dilation[axis];
  const int64_t first = tenon_ceil_div(tenon_max(-start, 0), step);
  const int64_t end =
      tenon_min(attrs->kernel[axis], tenon_ceil_div(attrs->input[axis + 1] - start, step));
  return start + (first + random_below(drawn, end - first)) * step;
}

static tenon_status fill_index(const sweep_case *filled, problem *out) {
  const tenon_pool_attrs *attrs = (const tenon_pool_attrs *)&filled->attrs;
  const problem_input *input = &out->inputs[1];
  const int64_t *x = attrs->input;
  const int64_t *y = input->tensor.type.shape;
  const int64_t size = tenon_dtype_size(input->tensor.type.dtype);
  for (int64_t i = 0; !input->is_pinned && i < input->tensor.elements; i++) {
    const int64_t pixel = i / y[3];
    const int64_t row = pixel / y[2] / y[1] * x[1] + random_tap(out, attrs, 0, pixel / y[2] % y[1]);
    const int64_t index = (row * x[2] + random_tap(out, attrs, 1, pixel % y[2])) * x[3] + i % y[3];
    tenon_narrow(input->tensor.type.dtype, &(double){(double)index}, 1,
                 (char *)input->storage + i * size);
  }
  return TENON_OK;
}

static const tenon_field reduce_fields[] = {TENON_LIST_FIELD(extreme_params, shape)};
static const tenon_field pool_fields[] = {TENON_INT_FIELD(extreme_params, input, 4, 0)};

const case_builder reduce_cases = {"reduce", PARAMS(reduce_fields, defaults),
                                   .required = TENON_NAMES("shape", "over"),
                                   .describe = describe_reduce};
const case_builder max_pool2d_cases = {"max_pool2d", PARAMS(pool_fields, defaults),
                                       .required = TENON_NAMES("input", "kernel"),
                                       .describe = describe_pool};
const case_builder max_pool2d_grad_cases = {"max_pool2d_grad",
                                            .required = TENON_NAMES("input", "kernel"),
                                            .describe = describe_gradient, .fill = fill_index};
