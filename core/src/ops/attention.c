#include "ops/op.h"

static const tenon_attention_attrs defaults = TENON_ATTENTION_DEFAULTS;

static const tenon_field fields[] = {
    TENON_REAL_FIELD(tenon_attention_attrs, scale, 1),
    TENON_BOOL_FIELD(tenon_attention_attrs, swap_q),
    TENON_BOOL_FIELD(tenon_attention_attrs, swap_k),
    TENON_BOOL_FIELD(tenon_attention_attrs, swap_v),
    TENON_BOOL_FIELD(tenon_attention_attrs, swap_y),
};

static tenon_type swapped_if(bool swaps, tenon_type type) {
  const int64_t second = type.shape[1];
  type.shape[1] = type.shape[swaps ? 2 : 1];
  if (swaps) type.shape[2] = second;
  return type;
}

static int64_t count_keys(const tenon_node *attention) {
  const tenon_attention_attrs *attrs = attention->attrs;
  return attention->inputs[TENON_ATTENTION_K]->type.shape[attrs->swap_k ? 1 : 2];
}

static tenon_status infer(const tenon_node *attention, inference *result) {
  const tenon_attention_attrs *attrs = attention->attrs;
  const tenon_tensor *const *inputs = attention->inputs;
  for (int32_t i = 0; i < TENON_ATTENTION_MASK; i++)
    TENON_TRY(check_rank(op_attention.info.inputs[i], inputs[i], 4));
  TENON_TRY(check_dtype("q", inputs[TENON_ATTENTION_Q], REAL_DTYPES));
  const tenon_type q = swapped_if(attrs->swap_q, inputs[TENON_ATTENTION_Q]->type);
  const int64_t width = inputs[TENON_ATTENTION_V]->type.shape[3];
  const int64_t n = count_keys(attention);
  const tenon_type k =
      swapped_if(attrs->swap_k, (tenon_type){q.dtype, 4, {q.shape[0], q.shape[1], n, q.shape[3]}});
  const tenon_type v =
      swapped_if(attrs->swap_v, (tenon_type){q.dtype, 4, {q.shape[0], q.shape[1], n, width}});
  TENON_TRY(check_type("k", inputs[TENON_ATTENTION_K], &k));
  TENON_TRY(check_type("v", inputs[TENON_ATTENTION_V], &v));
  result->types[0] = swapped_if(attrs->swap_y, q);
  result->types[0].shape[3] = width;

  const tenon_tensor *mask = inputs[TENON_ATTENTION_MASK];
  if (mask == nullptr) return TENON_OK;
  TENON_TRY(check_dtype("mask", mask, TENON_DTYPE_BIT(q.dtype)));
  tenon_type scores = q;
  scores.shape[3] = n;
  tenon_type both = scores;
  REQUIRE(broadcast_with(&both, &mask->type) && same_shape(&both, &scores),
          "mask is %s, which does not broadcast to %s", print_type(&mask->type).text,
          print_type(&scores).text);
  return TENON_OK;
}

static double operations(const tenon_node *attention) {
  return 2 * (double)count_keys(attention) *
         (double)(attention->inputs[TENON_ATTENTION_Q]->elements + attention->outputs[0]->elements);
}

const op_descriptor op_attention = {
    .info = {.name = "attention",
             .summary = "for each query, a mean of values, weighted by a softmax over their keys",
             .inputs = TENON_NAMES("q", "k", "v", "mask"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 3,
             ATTRS(fields, defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer,
    .operations = operations,
};
