#include "check/problem.h"

enum { MAX_INPUTS = 1 << 16 };

typedef struct concat_params {
  tenon_list shape;
  int64_t count;
} concat_params;

static const concat_params defaults = {.count = 0};

static tenon_status describe(const sweep_case *described, problem *out) {
  const concat_params *p = (const concat_params *)&described->params;
  const bool has_list = described->shape_count > 0;
  ENSURE(has_list ? p->shape.count == 0 && p->count == 0 : p->count > 0,
         "concat needs either 'shapes', or 'shape' and a 'count' of at least 1");
  const int64_t count = has_list ? described->shape_count : p->count;
  ENSURE(count <= MAX_INPUTS, "concat has %" PRId64 " inputs, which is over the limit of %d", count,
         MAX_INPUTS);
  out->has_f32_form = tenon_dtype_in(described->dtype, TENON_DTYPES_FLOAT | TENON_DTYPES_QUANTIZED);
  out->takes_pass = true;
  for (int32_t i = 0; i < count; i++) {
    char name[TENSOR_NAME_SIZE];
    (void)snprintf(name, sizeof name, "x%d", i);
    const tenon_type type =
        list_type(described->dtype, has_list ? &described->shapes[i] : &p->shape);
    TENON_TRY(problem_add(out, name, &type, ROLE_VALUE, false));
  }
  return TENON_OK;
}

static const tenon_field fields[] = {TENON_LIST_FIELD(concat_params, shape),
                                     TENON_INT_FIELD(concat_params, count, 1, 0)};

const case_builder concat_cases = {"concat", PARAMS(fields, defaults),
                                   .required = (const char *const[]){nullptr}, .takes_shapes = true,
                                   .describe = describe};
