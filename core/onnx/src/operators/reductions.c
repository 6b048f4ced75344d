// The Reduce family, ArgMax and ArgMin, and global pooling.
#include "importers.h"

// Runs a node on x in its stored order. `over` points into the node's attributes.
static operand *reduce(builder *b, operand *x, uint32_t axes, tenon_node_options call,
                       tenon_list *over, int32_t result) {
  const tenon_list order = stored_order(x);
  x = transposed(b, x, order);
  tenon_list kept = shape_of(&x->type);
  for (int32_t i = 0; i < order.count; i++) {
    if ((axes >> order.values[i] & 1) == 0) continue;
    over->values[over->count++] = i;
    kept.values[i] = 1;
  }
  return transposed(b, reshaped(b, apply(b, call, &x, result), kept), inverse(order));
}

operand *summed(builder *b, operand *x, uint32_t axes, bool mean) {
  if (axes == 0 || b->status != TENON_OK) return x;
  tenon_sum_attrs attrs = {.mean = mean && is_real(x)};
  operand *y = reduce(b, x, axes, CALL("sum", 1, attrs), &attrs.over, 0);
  if (mean && !is_real(x)) {
    const int64_t terms = x->elements / tenon_max(y->elements, 1);
    return with_number(b, TENON_FN_DIV, y, (double)terms);
  }
  return mean && axes == 1U << (x->type.rank - 1) ? with_origin(b, y, &(origin){"mean", {x}}) : y;
}

// Types that `reduce` lacks go through one that holds them exactly.
operand *extreme(builder *b, operand *x, uint32_t axes, tenon_reduction fn, bool index) {
  if (axes == 0) return x;
  const tenon_dtype dtype = x->type.dtype;
  SUPPORT(b, dtype != TENON_I64, "i64 is not supported here");
  if (!is_real(x) && dtype != TENON_I8)
    x = converted(b, x, dtype == TENON_I32 ? TENON_F64 : TENON_F32, nullptr);
  tenon_reduce_attrs attrs = TENON_REDUCE_DEFAULTS;
  attrs.fn = fn;
  attrs.index = index;
  operand *y = reduce(b, x, axes, CALL("reduce", 1, attrs), &attrs.over, index);
  return converted(b, y, index ? TENON_I64 : dtype, nullptr);
}

// Halves each axis until one element is left.
static operand *product_of(builder *b, operand *x, uint32_t axes) {
  for (int32_t axis = 0; axis < x->type.rank; axis++) {
    while ((axes >> axis & 1) != 0 && x->type.shape[axis] != 1 && b->status == TENON_OK) {
      const int64_t size = x->type.shape[axis];
      const int64_t half = tenon_max(tenon_ceil_div(size, 2), 1);
      x = padded(b, x, axis, 0, 2 * half - size, 1);
      x = binary(b, TENON_FN_MUL, sliced(b, x, axis, 0, half, 1),
                 sliced(b, x, axis, half, half, 1));
    }
  }
  return x;
}

// The greatest value is taken out first, unless it is infinite.
static operand *log_sum_exp(builder *b, operand *x, uint32_t axes) {
  operand *most = extreme(b, x, axes, TENON_REDUCE_MAX, false);
  most = chosen(b, unary(b, TENON_FN_IS_INF, most), scalar(b, x->type.dtype, 0), most);
  operand *terms = unary(b, TENON_FN_EXP, binary(b, TENON_FN_SUB, x, most));
  return binary(b, TENON_FN_ADD, unary(b, TENON_FN_LOG, summed(b, terms, axes, false)), most);
}

typedef enum reduction {
  MAX,
  MIN,
  SUM,
  MEAN,
  PROD,
  L1,
  L2,
  SUM_SQUARE,
  LOG_SUM,
  LOG_SUM_EXP
} reduction;

static operand *reduced(builder *b, operand *x, uint32_t axes, reduction kind) {
  switch (kind) {
    case MAX: return extreme(b, x, axes, TENON_REDUCE_MAX, false);
    case MIN: return extreme(b, x, axes, TENON_REDUCE_MIN, false);
    case PROD: return product_of(b, x, axes);
    case L1: return summed(b, unary(b, TENON_FN_ABS, x), axes, false);
    case L2: return unary(b, TENON_FN_SQRT, reduced(b, x, axes, SUM_SQUARE));
    case SUM_SQUARE: return summed(b, binary(b, TENON_FN_MUL, x, x), axes, false);
    case LOG_SUM: return unary(b, TENON_FN_LOG, summed(b, x, axes, false));
    case LOG_SUM_EXP: return log_sum_exp(b, x, axes);
    default: return summed(b, x, axes, kind == MEAN);
  }
}

static operand *drop_unless_kept(builder *b, operand *y, uint32_t axes) {
  if (int_attribute(b, "keepdims", 1) != 0) return y;
  tenon_list shape = {};
  for (int32_t axis = 0; axis < y->type.rank; axis++) {
    if ((axes >> axis & 1) == 0) shape.values[shape.count++] = y->type.shape[axis];
  }
  return reshaped(b, y, shape);
}

static operand *import_reduce(builder *b, operand *x) {
  uint32_t axes = resolve_axes(b, integers_from(b, "axes", 1), x->type.rank);
  if (b->status != TENON_OK) return x;
  if (axes == 0 && int_attribute(b, "noop_with_empty_axes", 0) == 0)
    axes = (1U << x->type.rank) - 1;
  return drop_unless_kept(b, reduced(b, x, axes, (reduction)b->node->importer->form), axes);
}

static operand *import_global_pool(builder *b, operand *x) {
  EXPECT(b, x->type.rank >= 2, "%s has no channels", print_type(&x->type).text);
  return reduced(b, x, (1U << x->type.rank) - 4, (reduction)b->node->importer->form);
}

// The last of equal extremes is the first of the reversed axis.
static operand *import_position(builder *b, operand *x) {
  const int32_t axis = resolve_axis(b, int_attribute(b, "axis", 0), x->type.rank);
  const int64_t size = x->type.shape[axis];
  EXPECT(b, size > 0, "axis %d is empty", axis);
  const bool is_reversed = int_attribute(b, "select_last_index", 0) != 0;
  if (is_reversed) x = sliced(b, x, axis, size - 1, size, -1);
  operand *y = extreme(b, x, 1U << axis, (tenon_reduction)b->node->importer->form, true);
  if (is_reversed) y = binary(b, TENON_FN_SUB, scalar(b, TENON_I64, (double)(size - 1)), y);
  return drop_unless_kept(b, y, 1U << axis);
}

#define POSITION_ATTRIBUTES "axis:i keepdims:i select_last_index:i"
#define REDUCE_ATTRIBUTES "axes:I keepdims:i noop_with_empty_axes:i"

const importer reduction_importers[] = {
    {"ArgMax", 1, "x", import_position, TENON_REDUCE_MAX, POSITION_ATTRIBUTES},
    {"ArgMin", 1, "x", import_position, TENON_REDUCE_MIN, POSITION_ATTRIBUTES},
    {"GlobalAveragePool", 1, "x", import_global_pool, MEAN},
    {"GlobalMaxPool", 1, "x", import_global_pool, MAX},
    {"ReduceL1", 1, "x|c", import_reduce, L1, REDUCE_ATTRIBUTES},
    {"ReduceL2", 1, "x|c", import_reduce, L2, REDUCE_ATTRIBUTES},
    {"ReduceLogSum", 1, "x|c", import_reduce, LOG_SUM, REDUCE_ATTRIBUTES},
    {"ReduceLogSumExp", 1, "x|c", import_reduce, LOG_SUM_EXP, REDUCE_ATTRIBUTES},
    {"ReduceMax", 1, "x|c", import_reduce, MAX, REDUCE_ATTRIBUTES},
    {"ReduceMean", 1, "x|c", import_reduce, MEAN, REDUCE_ATTRIBUTES},
    {"ReduceMin", 1, "x|c", import_reduce, MIN, REDUCE_ATTRIBUTES},
    {"ReduceProd", 1, "x|c", import_reduce, PROD, REDUCE_ATTRIBUTES},
    {"ReduceSum", 1, "x|c", import_reduce, SUM, REDUCE_ATTRIBUTES},
    {"ReduceSumSquare", 1, "x|c", import_reduce, SUM_SQUARE, REDUCE_ATTRIBUTES},
    {nullptr},
};
