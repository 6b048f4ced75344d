// Keeps quantized values as their codes for as long as no node computes with them.
#include "passes/rewrite.h"

bool only_picks(const node *asked) {
  const op_descriptor *op = asked->op;
  if (op == &op_max_pool2d)
    return asked->inputs[0]->elements >= asked->outputs[0]->elements &&
           value_of(asked->outputs[1])->uses == 0;
  return op->is_view || op == &op_transpose || op == &op_slice;
}

// Every code comes back from its real value unless that overflows or is subnormal.
static bool is_exact(const tenon_quantization *steps) {
  return steps->scale >= 0x1p-100F && steps->scale <= 0x1p100F;
}

static tenon_status dequantize_later(tenon_function *function, node *picker, tenon_tensor *codes,
                                     fusion_filter filter) {
  node *early = nullptr;
  node *late = nullptr;
  tenon_node_options options = node_options(picker, nullptr);
  TENON_TRY(insert_node(function, picker, options, &codes, &early));
  if (!picker->op->is_view && !filter.accepts(filter.argument, &early->abi)) return TENON_OK;
  options = node_options(producer_of(picker->inputs[0]), nullptr);
  TENON_TRY(insert_node(function, picker, options, early->outputs, &late));
  replace_node(function, picker, late);
  return TENON_OK;
}

static tenon_status skip_round_trip(tenon_function *function, node *back, tenon_tensor *codes) {
  const tenon_type *to = &back->outputs[0]->type;
  if (to->dtype != codes->type.dtype || to->quantization.scale != codes->type.quantization.scale ||
      to->quantization.zero_point != codes->type.quantization.zero_point ||
      value_of(codes)->kind == VALUE_CONSTANT)
    return TENON_OK;
  TENON_TRY(insert_reshape(function, back, shape_list(to), &codes));
  replace_node(function, back, producer_of(codes));
  return TENON_OK;
}

tenon_status keep_codes(tenon_function *function, fusion_filter filter) {
  for (node *each = function->first; each != nullptr; each = each->next) {
    const node *source = producer_of(each->inputs[0]);
    if (!dequantizes(source) || !is_exact(&source->inputs[0]->type.quantization)) continue;
    if (quantizes(each)) {
      TENON_TRY(skip_round_trip(function, each, source->inputs[0]));
    } else if (only_picks(each) && has_one_use(each->inputs[0])) {
      TENON_TRY(dequantize_later(function, each, source->inputs[0], filter));
    }
  }
  return TENON_OK;
}
