// add and clamp.
#include "check/problem.h"

typedef struct elementwise_params {
  tenon_list shape;
  int64_t broadcast;  // the leading axes that b lacks
} elementwise_params;

static const elementwise_params defaults = {.broadcast = 0};

static tenon_status describe_add(const sweep_case *described, problem *out) {
  const elementwise_params *p = (const elementwise_params *)&described->params;
  ENSURE(p->broadcast >= 0 && p->broadcast <= p->shape.count,
         "broadcast is not from 0 to the rank");
  const tenon_type a = list_type(described->dtype, &p->shape);
  tenon_type b = {.dtype = a.dtype};
  for (int64_t axis = p->broadcast; axis < a.rank; axis++) b.shape[b.rank++] = a.shape[axis];
  out->judge = JUDGE_SUM;
  out->terms = 1;
  out->has_f32_form = out->takes_pass = true;
  TENON_TRY(problem_add(out, "a", &a, ROLE_FACTOR, false));
  return problem_add(out, "b", &b, ROLE_FACTOR, false);
}

static tenon_status describe_clamp(const sweep_case *described, problem *out) {
  const tenon_type x =
      list_type(described->dtype, &((const elementwise_params *)&described->params)->shape);
  out->has_f32_form = out->takes_pass = true;
  return problem_add(out, "x", &x, ROLE_VALUE, false);
}

static const tenon_field add_fields[] = {TENON_LIST_FIELD(elementwise_params, shape),
                                         TENON_INT_FIELD(elementwise_params, broadcast, 1, 0)};
static const tenon_field shape_fields[] = {TENON_LIST_FIELD(elementwise_params, shape)};

const case_builder add_cases = {"add", PARAMS(add_fields, defaults),
                                .required = TENON_NAMES("shape"), .describe = describe_add};
const case_builder clamp_cases = {"clamp", PARAMS(shape_fields, defaults),
                                  .required = TENON_NAMES("shape"), .describe = describe_clamp};
