// Transposes and reshapes, which move elements only when they must.
#include <string.h>

#include "operand.h"

static bool is_row_major(const operand *x) {
  for (int32_t axis = 0; axis < x->type.rank; axis++) {
    if (x->type.shape[axis] > 1 && x->strides[axis] != span(&x->type, axis + 1, x->type.rank))
      return false;
  }
  return true;
}

// Axes of size 1 have no stride to speak of, and stay where they are.
tenon_list stored_order(const operand *x) {
  tenon_list order = {x->type.rank};
  int64_t *axes = order.values;
  for (int32_t i = 0; i < order.count; i++) axes[i] = i;
  for (int32_t i = 0; i < order.count; i++) {
    for (int32_t j = i + 1; j < order.count; j++) {
      const int64_t first = axes[i];
      if (x->type.shape[i] <= 1 || x->type.shape[j] <= 1 ||
          x->strides[first] >= x->strides[axes[j]])
        continue;
      axes[i] = axes[j];
      axes[j] = first;
    }
  }
  return order;
}

tenon_list inverse(tenon_list order) {
  tenon_list back = {order.count};
  for (int32_t i = 0; i < order.count; i++) back.values[order.values[i]] = i;
  return back;
}

tenon_list permuted(tenon_list list, tenon_list order) {
  tenon_list result = {order.count};
  for (int32_t i = 0; i < order.count; i++) result.values[i] = list.values[order.values[i]];
  return result;
}

static operand *view_of(builder *b, const operand *x, tenon_list shape) {
  operand view = *x;
  view.type = with_shape(x->type, shape);
  view.in_order = nullptr;
  view.origin = nullptr;
  view.readers = 0;
  if (x->is_constant) view.stored = nullptr;
  return copy_of(b, &view);
}

// Weights are large, and the interpreter's transpose is written to be read.
static operand *copy_constant(builder *b, const operand *x) {
  void *data = nullptr;
  operand *copy = blank(b, &x->type, &data);
  const int64_t size = tenon_dtype_size(x->type.dtype);
  int64_t place[TENON_MAX_RANK] = {};
  const int32_t last = x->type.rank - 1;
  const int64_t length = x->type.shape[last];
  const int64_t step = x->strides[last] * size;
  int64_t source = 0;
  for (int64_t first = 0; data != nullptr && first < x->elements; first += length) {
    char *to = (char *)data + first * size;
    const char *from = (const char *)x->data + source * size;
    for (int64_t i = 0; size == 4 && i < length; i++) memcpy(to + 4 * i, from + i * step, 4);
    for (int64_t i = 0; size == 1 && i < length; i++) to[i] = from[i * step];
    for (int64_t i = 0; size != 4 && size != 1 && i < length; i++)
      memcpy(to + size * i, from + i * step, size);
    for (int32_t axis = last - 1; axis >= 0; axis--) {
      source += x->strides[axis];
      if (++place[axis] < x->type.shape[axis]) break;
      source -= place[axis] * x->strides[axis];
      place[axis] = 0;
    }
  }
  return copy;
}

operand *in_order(builder *b, operand *x) {
  if (b->status != TENON_OK) return &b->nothing;
  if (is_row_major(x)) return x;
  if (x->in_order != nullptr) return x->in_order;
  if (x->is_constant) {
    x->in_order = copy_constant(b, x);
  } else {
    const tenon_list order = stored_order(x);
    const tenon_transpose_attrs attrs = {inverse(order)};
    x->in_order = apply(b, CALL("transpose", 1, attrs), (operand *[]){transposed(b, x, order)}, 0);
  }
  if (b->status != TENON_OK) return &b->nothing;
  x->in_order->grid = x->grid;
  x->in_order->codes = x->codes;
  return x->in_order;
}

operand *transposed(builder *b, operand *x, tenon_list order) {
  bool moves = false;
  for (int32_t i = 0; i < order.count; i++) moves |= order.values[i] != i;
  if (!moves) return x;
  operand *view = view_of(b, x, permuted(shape_of(&x->type), order));
  if (b->status != TENON_OK) return view;
  for (int32_t i = 0; i < order.count; i++) view->strides[i] = x->strides[order.values[i]];
  if (x->codes != nullptr) view->codes = transposed(b, x->codes, order);
  if (x->grid != nullptr && x->grid->channel_scales != nullptr) {
    tenon_quantization *grid = scratch(b, 1, sizeof *grid);
    if (grid == nullptr) return &b->nothing;
    *grid = *x->grid;
    grid->channel_axis = (int32_t)inverse(order).values[grid->channel_axis];
    view->grid = grid;
  }
  return view->is_constant ? in_order(b, view) : view;
}

// Succeeds where only axes of size 1 come or go.
static bool carry_strides(const operand *x, operand *view) {
  int32_t from = 0;
  for (int32_t axis = 0; axis < view->type.rank; axis++) {
    if (view->type.shape[axis] == 1) continue;
    while (from < x->type.rank && x->type.shape[from] == 1) from++;
    if (from == x->type.rank || x->type.shape[from] != view->type.shape[axis]) return false;
    view->strides[axis] = x->strides[from++];
  }
  return true;
}

operand *reshaped(builder *b, operand *x, tenon_list shape) {
  const tenon_type type = with_shape(x->type, shape);
  tenon_tensor tensor;
  if (b->status != TENON_OK || !succeeds(b, tenon_tensor_describe(&type, &tensor)))
    return &b->nothing;
  if (same_shape(&type, &x->type)) return x;
  EXPECT(b, tensor.elements == x->elements, "%s cannot become %s", print_type(&x->type).text,
         print_type(&type).text);
  operand *view = view_of(b, x, shape);
  if (b->status != TENON_OK) return view;
  if (x->elements == 0 || !carry_strides(x, view)) {
    view = view_of(b, in_order(b, x), shape);
    if (b->status != TENON_OK) return view;
    for (int32_t axis = 0; axis < type.rank; axis++)
      view->strides[axis] = span(&type, axis + 1, type.rank);
  }
  if (x->codes != nullptr) view->codes = reshaped(b, x->codes, shape);
  if (x->grid != nullptr && x->grid->channel_scales != nullptr &&
      (x->grid->channel_axis != 0 || type.rank == 0 || type.shape[0] != x->type.shape[0]))
    view->grid = nullptr;
  return view;
}

operand *with_rank(builder *b, operand *x, int32_t rank) {
  tenon_list shape = {};
  while (shape.count < rank - x->type.rank) shape.values[shape.count++] = 1;
  for (int32_t axis = 0; axis < x->type.rank; axis++)
    shape.values[shape.count++] = x->type.shape[axis];
  return reshaped(b, x, shape);
}

operand *moved(builder *b, operand *x, int32_t from, int32_t to) {
  tenon_list order = {x->type.rank};
  for (int32_t i = 0, next = 0; i < order.count; i++) {
    next += next == from;
    order.values[i] = i == to ? from : next++;
  }
  return transposed(b, x, order);
}

operand *viewed_like(builder *b, operand *y, const operand *like) {
  operand *view = view_of(b, y, shape_of(&like->type));
  if (b->status == TENON_OK) memcpy(view->strides, like->strides, sizeof view->strides);
  return view;
}
