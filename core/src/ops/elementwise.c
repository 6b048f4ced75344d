#include <string.h>

#include "ops/op.h"

enum { ELEMENTWISE_DTYPES = TENON_DTYPES_FLOAT & ~TENON_DTYPES_FP8 };

static tenon_status infer_add(const tenon_node *add, inference *result) {
  const tenon_type *a = &add->inputs[0]->type;
  const tenon_type *b = &add->inputs[1]->type;
  TENON_TRY(check_dtype("a", add->inputs[0], ELEMENTWISE_DTYPES));
  TENON_TRY(check_dtype("b", add->inputs[1], TENON_DTYPE_BIT(a->dtype)));
  REQUIRE(b->rank <= a->rank &&
              memcmp(a->shape + a->rank - b->rank, b->shape, b->rank * sizeof(int64_t)) == 0,
          "b is %s, but its shape must be the end of a's, %s", print_type(b).text,
          print_type(a).text);
  result->types[0] = *a;
  return TENON_OK;
}

const op_descriptor op_add = {
    .info = {.name = "add",
             .summary = "a + b, with b repeated along a's leading axes",
             .inputs = TENON_NAMES("a", "b"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_add,
};

static const tenon_clamp_attrs clamp_defaults = TENON_CLAMP_DEFAULTS;
static const tenon_field clamp_fields[] = {TENON_REAL_FIELD(tenon_clamp_attrs, clamp, 2)};

static tenon_status infer_clamp(const tenon_node *clamp, inference *result) {
  const tenon_clamp_attrs *attrs = clamp->attrs;
  TENON_TRY(check_dtype("x", clamp->inputs[0], ELEMENTWISE_DTYPES));
  result->types[0] = clamp->inputs[0]->type;
  return check_clamp(attrs->clamp);
}

const op_descriptor op_clamp = {
    .info = {.name = "clamp",
             .summary = "each element held to a range",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(clamp_fields, clamp_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_clamp,
};
