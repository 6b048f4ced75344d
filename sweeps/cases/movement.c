// gather, slice, transpose, reshape, expand and pad.
#include "check/problem.h"

typedef struct movement_params {
  tenon_list shape;
  tenon_list index_shape;
  bool wide;  // the indices are i64
} movement_params;

static const movement_params defaults = {.wide = true};

static tenon_status add_source(const sweep_case *described, problem *out) {
  const tenon_type x =
      list_type(described->dtype, &((const movement_params *)&described->params)->shape);
  return problem_add(out, "x", &x, ROLE_VALUE, false);
}

static tenon_status describe_move(const sweep_case *described, problem *out) {
  offer_pass(described, out);
  return add_source(described, out);
}

static tenon_status describe_gather(const sweep_case *described, problem *out) {
  const movement_params *p = (const movement_params *)&described->params;
  const tenon_type indices = list_type(p->wide ? TENON_I64 : TENON_I32, &p->index_shape);
  TENON_TRY(describe_move(described, out));
  return problem_add(out, "indices", &indices, ROLE_MADE, false);
}

// Half of them count from the end.
static tenon_status fill_indices(const sweep_case *filled, problem *out) {
  const tenon_type *x = &out->inputs[0].tensor.type;
  const int64_t rows =
      x->shape[(((const tenon_gather_attrs *)&filled->attrs)->axis + x->rank) % x->rank];
  const problem_input *input = &out->inputs[1];
  const tenon_dtype dtype = input->tensor.type.dtype;
  for (int64_t i = 0; !input->is_pinned && i < input->tensor.elements; i++) {
    const double index = (double)(random_below(out, tenon_max(2 * rows, 1)) - rows);
    tenon_narrow(dtype, &index, 1, (char *)input->storage + i * tenon_dtype_size(dtype));
  }
  return TENON_OK;
}

static const tenon_field fields[] = {TENON_LIST_FIELD(movement_params, shape)};
static const tenon_field gather_fields[] = {TENON_LIST_FIELD(movement_params, shape),
                                            TENON_LIST_FIELD(movement_params, index_shape),
                                            TENON_BOOL_FIELD(movement_params, wide)};

const case_builder expand_cases = {"expand", PARAMS(fields, defaults),
                                   .required = TENON_NAMES("shape", "to"), .describe = add_source};
const case_builder gather_cases = {"gather", PARAMS(gather_fields, defaults),
                                   .required = TENON_NAMES("shape"), .describe = describe_gather,
                                   .fill = fill_indices};
const case_builder pad_cases = {"pad", PARAMS(fields, defaults),
                                .required = TENON_NAMES("shape", "before", "after"),
                                .describe = describe_move};
const case_builder reshape_cases = {"reshape", PARAMS(fields, defaults),
                                    .required = TENON_NAMES("shape", "to"), .describe = add_source};
const case_builder slice_cases = {"slice", PARAMS(fields, defaults),
                                  .required = TENON_NAMES("shape", "start", "size"),
                                  .describe = describe_move};
const case_builder transpose_cases = {"transpose", PARAMS(fields, defaults),
                                      .required = TENON_NAMES("shape", "order"),
                                      .describe = describe_move};
