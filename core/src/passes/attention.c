// Makes one attention node of matmul, scale, mask, softmax and matmul, with the reshapes between
// them and the transposes around them.
#include "passes/rewrite.h"

typedef struct match {
  const node *first;
  tenon_tensor *inputs[4];
  const tenon_type *masked;  // the scores, as the mask is added to them
  double scale;
} match;

static bool is_number(tenon_tensor *tensor) {
  return value_of(tensor)->kind == VALUE_CONSTANT && tensor->elements == 1;
}

// If `scaling` multiplies or divides by a constant number, takes that into `scale` and returns the
// other operand.
static tenon_tensor *scaled_input(const node *scaling, double *scale) {
  const tenon_fn fn = link_of(scaling).fn;
  if (fn != TENON_FN_MUL && fn != TENON_FN_DIV) return nullptr;
  tenon_tensor *first = scaling->inputs[0];
  tenon_tensor *second = scaling->inputs[1];
  const bool leads = fn == TENON_FN_MUL && is_number(first);
  if (!leads && !is_number(second)) return nullptr;
  const tenon_tensor *factor = leads ? first : second;
  double number = 0;
  tenon_widen(factor->type.dtype, factor->data, 1, &number);
  const double product = fn == TENON_FN_MUL ? *scale * number : *scale / number;
  if (!isnormal((float)product)) return nullptr;
  *scale = product;
  return leads ? second : first;
}

// Goes back through reshapes, and through scalings unless `scale` is nullptr. With `alone` it
// returns nullptr if anything else reads a value on the way.
static tenon_tensor *trace(tenon_tensor *tensor, double *scale, bool alone) {
  while (!alone || has_one_use(tensor)) {
    const node *producer = producer_of(tensor);
    if (producer == nullptr) return tensor;
    if (producer->op->is_view) {
      tensor = producer->inputs[0];
      continue;
    }
    tenon_tensor *earlier = scale != nullptr ? scaled_input(producer, scale) : nullptr;
    if (earlier == nullptr) return tensor;
    tensor = earlier;
  }
  return nullptr;
}

static node *sole_source(tenon_tensor *tensor, double *scale) {
  tensor = trace(tensor, scale, true);
  return tensor != nullptr ? producer_of(tensor) : nullptr;
}

static bool is_product(const node *asked, bool transposes_b) {
  if (asked == nullptr || asked->op != &op_matmul) return false;
  const tenon_matmul_attrs *attrs = asked->attrs;
  return !attrs->transpose_a && attrs->transpose_b == transposes_b &&
         tenon_dtype_in(asked->inputs[0]->type.dtype, REAL_DTYPES);
}

static bool find_scores(tenon_tensor *scores, const tenon_type *shape, match *found) {
  found->scale = 1;
  found->first = sole_source(scores, &found->scale);
  return is_product(found->first, true) && same_shape(&found->first->outputs[0]->type, shape);
}

static int64_t size_from_end(const tenon_type *type, int32_t back) {
  return back <= type->rank ? type->shape[type->rank - back] : 1;
}

static bool find_match(const node *second, match *found) {
  if (!is_product(second, false)) return false;
  const tenon_type *shape = &second->inputs[0]->type;
  const node *softmax = sole_source(second->inputs[0], nullptr);
  if (softmax == nullptr || softmax->op != &op_softmax) return false;
  const tenon_softmax_attrs *attrs = softmax->attrs;
  const tenon_type *lines = &softmax->inputs[0]->type;
  if (attrs->log || attrs->axis != lines->rank - 1 || size_from_end(lines, 1) != shape->shape[2])
    return false;
  *found = (match){.inputs[TENON_ATTENTION_V] = second->inputs[1]};
  const node *sum = sole_source(softmax->inputs[0], nullptr);
  if (sum == nullptr || link_of(sum).fn != TENON_FN_ADD)
    return find_scores(softmax->inputs[0], shape, found);
  found->masked = &sum->outputs[0]->type;
  for (int32_t side = 0; side < 2; side++) {
    found->inputs[TENON_ATTENTION_MASK] = sum->inputs[1 - side];
    if (sum->inputs[side]->elements == sum->outputs[0]->elements &&
        find_scores(sum->inputs[side], shape, found))
      return size_from_end(found->masked, 1) == shape->shape[2] &&
             size_from_end(found->masked, 2) == shape->shape[1];
  }
  return false;
}

const node *scoring_product(const node *product) {
  match found;
  return find_match(product, &found) ? found.first : nullptr;
}

// The axes of a copy that have a size over 1, with their strides in its source.
typedef struct copy_axes {
  int32_t count;
  int64_t sizes[TENON_MAX_RANK], strides[TENON_MAX_RANK];
} copy_axes;

static copy_axes axes_of(const int64_t *shape, const tenon_list *order) {
  copy_axes axes = {};
  for (const int64_t *axis = order->values; axis < order->values + order->count; axis++) {
    if (shape[*axis] == 1) continue;
    axes.sizes[axes.count] = shape[*axis];
    axes.strides[axes.count] = 1;
    for (int64_t later = *axis + 1; later < order->count; later++)
      axes.strides[axes.count] *= shape[later];
    axes.count++;
  }
  return axes;
}

// Whether the node does what swapping the middle axes of `shape` does.
static bool swaps_middle(const node *asked, tenon_list shape) {
  if (asked == nullptr || asked->op != &op_transpose) return false;
  const copy_axes own =
      axes_of(asked->inputs[0]->type.shape, &((const tenon_transpose_attrs *)asked->attrs)->order);
  const copy_axes wanted = axes_of(shape.values, &(tenon_list){4, {0, 2, 1, 3}});
  return memcmp(own.sizes, wanted.sizes, sizeof own.sizes) == 0 &&
         memcmp(own.strides, wanted.strides, sizeof own.strides) == 0;
}

// `matrices` is [batch * heads, rows, columns].
static tenon_list head_shape(const tenon_type *matrices, int64_t heads, bool is_swapped) {
  const int64_t *shape = matrices->shape;
  return (tenon_list){
      4,
      {shape[0] / heads, is_swapped ? shape[1] : heads, is_swapped ? heads : shape[1], shape[2]}};
}

// The heads that a transpose has brought to the front of `operand`, or 1.
static int64_t count_heads(tenon_tensor *operand) {
  const node *source = producer_of(trace(operand, &(double){1}, false));
  for (int32_t axis = 0; source != nullptr && axis < source->outputs[0]->type.rank; axis++) {
    const int64_t heads = source->outputs[0]->type.shape[axis];
    if (operand->type.shape[0] % heads == 0 &&
        swaps_middle(source, head_shape(&operand->type, heads, true)))
      return heads;
  }
  return 1;
}

// Settles the heads too. Returns false if four axes cannot say how the mask is broadcast.
static bool shape_mask(const match *found, int64_t matrices, int64_t *heads, tenon_list *shape) {
  const tenon_tensor *mask = found->inputs[TENON_ATTENTION_MASK];
  const int64_t rows = size_from_end(&mask->type, 2);
  const int64_t columns = size_from_end(&mask->type, 1);
  const int64_t count = mask->elements / (rows * columns);
  *shape = (tenon_list){4, {1, 1, rows, columns}};
  if (count == 1) return true;
  if (count < matrices) *heads = size_from_end(found->masked, 3);
  shape->values[1] = count < matrices ? size_from_end(&mask->type, 3) : *heads;
  shape->values[0] = count / shape->values[1];
  return shape->values[0] == 1 || shape->values[0] == matrices / *heads;
}

// `end` is the second matmul, or a transpose after it.
static tenon_status try_fusion(tenon_function *function, const node *second, node *end,
                               fusion_filter filter) {
  match found;
  if (!find_match(second, &found)) return TENON_OK;
  tenon_tensor **inputs = found.inputs;
  inputs[TENON_ATTENTION_Q] = found.first->inputs[0];
  inputs[TENON_ATTENTION_K] = found.first->inputs[1];
  const tenon_type *y = &second->outputs[0]->type;
  int64_t heads = 1;
  for (int32_t i = 0; heads == 1 && i < TENON_ATTENTION_MASK; i++) heads = count_heads(inputs[i]);
  tenon_list shapes[4];
  const int32_t count = inputs[TENON_ATTENTION_MASK] != nullptr ? 4 : 3;
  if (count == 4 && !shape_mask(&found, y->shape[0], &heads, &shapes[TENON_ATTENTION_MASK]))
    return TENON_OK;
  if (end != second && !swaps_middle(end, head_shape(y, heads, false))) return TENON_OK;

  tenon_attention_attrs attrs = {found.scale, .swap_y = end != second};
  bool *const swaps[] = {&attrs.swap_q, &attrs.swap_k, &attrs.swap_v};
  for (int32_t i = 0; i < TENON_ATTENTION_MASK; i++) {
    const tenon_type *matrices = &inputs[i]->type;
    double *scale = i != TENON_ATTENTION_V ? &attrs.scale : nullptr;
    inputs[i] = trace(inputs[i], scale, false);
    *swaps[i] = swaps_middle(producer_of(inputs[i]), head_shape(matrices, heads, true));
    if (*swaps[i]) inputs[i] = trace(producer_of(inputs[i])->inputs[0], scale, false);
    shapes[i] = head_shape(matrices, heads, *swaps[i]);
  }
  for (int32_t i = 0; i < count; i++)
    TENON_TRY(insert_reshape(function, end, shapes[i], &inputs[i]));
  tenon_node_options options = NODE("attention", count, attrs);
  options.name = found.first->abi.name;
  node *fused = nullptr;
  TENON_TRY(insert_node(function, end, options, inputs, &fused));
  if (!filter.accepts(filter.argument, &fused->abi)) return TENON_OK;
  tenon_tensor *result = fused->outputs[0];
  TENON_TRY(insert_reshape(function, end, shape_list(&end->outputs[0]->type), &result));
  replace_node(function, end, producer_of(result));
  // Nothing matches it again.
  value_of(second->inputs[0])->uses = 0;
  return TENON_OK;
}

// Backwards, so that a transpose is met before the product that it follows.
tenon_status fuse_attention(tenon_function *function, fusion_filter filter) {
  for (node *end = function->last; end != nullptr; end = end->previous) {
    const node *second = end->op == &op_transpose ? sole_source(end->inputs[0], nullptr) : end;
    TENON_TRY(try_fusion(function, second, end, filter));
  }
  return TENON_OK;
}
