// The operators that move elements. Those that work along an axis keep the stored order.
#include <stdckdint.h>

#include "importers.h"

static operand *restored(builder *b, operand *y, tenon_list order) {
  return transposed(b, y, inverse(order));
}

operand *expanded(builder *b, operand *x, tenon_list shape) {
  const tenon_shape_attrs attrs = {shape};
  const tenon_type type = with_shape(x->type, shape);
  x = with_rank(b, x, shape.count);
  return same_shape(&x->type, &type) ? x : apply(b, CALL("expand", 1, attrs), &x, 0);
}

static tenon_slice_attrs whole_slice(const operand *x) {
  const int32_t rank = x->type.rank;
  return (tenon_slice_attrs){{rank}, shape_of(&x->type), {rank, {1, 1, 1, 1, 1, 1, 1, 1}}};
}

static operand *apply_slice(builder *b, operand *x, tenon_slice_attrs slice) {
  bool is_whole = true;
  for (int32_t axis = 0; axis < x->type.rank; axis++)
    is_whole &= slice.size.values[axis] == x->type.shape[axis] && slice.step.values[axis] == 1;
  if (is_whole) return x;
  const tenon_list order = stored_order(x);
  const tenon_slice_attrs attrs = {permuted(slice.start, order), permuted(slice.size, order),
                                   permuted(slice.step, order)};
  x = transposed(b, x, order);
  return restored(b, apply(b, CALL("slice", 1, attrs), &x, 0), order);
}

operand *sliced(builder *b, operand *x, int32_t axis, int64_t start, int64_t size, int64_t step) {
  tenon_slice_attrs slice = whole_slice(x);
  slice.start.values[axis] = start;
  slice.size.values[axis] = size;
  slice.step.values[axis] = step;
  return apply_slice(b, x, slice);
}

static operand *import_slice(builder *b, operand *x) {
  const integers starts = integers_from(b, nullptr, 1);
  const integers ends = integers_from(b, nullptr, 2);
  const integers axes = integers_from(b, nullptr, 3);
  const integers steps = integers_from(b, nullptr, 4);
  (void)resolve_axes(b, axes, x->type.rank);
  EXPECT(b,
         ends.count == starts.count && (!axes.is_given || axes.count == starts.count) &&
             (!steps.is_given || steps.count == starts.count),
         "its lists differ in length");
  tenon_slice_attrs slice = whole_slice(x);
  for (int64_t i = 0; i < starts.count; i++) {
    const int32_t axis = resolve_axis(b, axes.is_given ? axes.values[i] : i, x->type.rank);
    const int64_t size = x->type.shape[axis];
    const int64_t step =
        steps.is_given ? tenon_max(tenon_min(steps.values[i], size + 1), -size - 1) : 1;
    EXPECT(b, step != 0, "a step is 0");
    const int64_t last = step > 0 ? size : size - 1;
    const int64_t from = starts.values[i] + (starts.values[i] < 0 ? size : 0);
    const int64_t to = ends.values[i] + (ends.values[i] < 0 ? size : 0);
    const int64_t start = tenon_min(tenon_max(from, 0), last);
    const int64_t end = tenon_min(tenon_max(to, step > 0 ? 0 : -1), last);
    const int64_t count =
        step > 0 ? tenon_ceil_div(end - start, step) : tenon_ceil_div(start - end, -step);
    slice.start.values[axis] = tenon_max(start, 0);
    slice.size.values[axis] = tenon_max(count, 0);
    slice.step.values[axis] = count > 1 ? step : 1;
  }
  return apply_slice(b, x, slice);
}

static operand *import_split(builder *b, operand *x) {
  const int32_t axis = resolve_axis(b, int_attribute(b, "axis", 0), x->type.rank);
  const integers sizes = integers_from(b, "split", 1);
  const int64_t count = b->node->output_count;
  const int64_t whole = x->type.shape[axis];
  EXPECT(b, (sizes.is_given ? sizes.count : int_attribute(b, "num_outputs", count)) == count,
         "it has %" PRId64 " outputs, but another number of parts", count);
  EXPECT(b, sizes.is_given || b->model->opset >= 18 || whole % count == 0,
         "%" PRId64 " does not split into %" PRId64 " equal parts", whole, count);
  operand *first = &b->nothing;
  int64_t start = 0;
  for (int64_t i = 0; i < count; i++) {
    const int64_t size =
        sizes.is_given ? sizes.values[i] : tenon_min(tenon_ceil_div(whole, count), whole - start);
    EXPECT(b, size >= 0 && size <= whole - start && (i + 1 < count || start + size == whole),
           "the parts do not add up to %" PRId64, whole);
    operand *part = is_wanted(b, i) ? sliced(b, x, axis, start, size, 1) : first;
    if (i == 0) first = part;
    if (i > 0) set_output(b, i, part);
    start += size;
  }
  return first;
}

static operand *import_concat(builder *b, operand *x) {
  EXPECT(b, find_attribute(b->node, "axis") != nullptr, "it has no attribute 'axis'");
  const int32_t axis = resolve_axis(b, int_attribute(b, "axis", 0), x->type.rank);
  const int32_t count = (int32_t)b->node->input_count;
  const operand *leader = x;
  for (int32_t i = 0; i < count; i++) {
    EXPECT(b, input(b, i)->type.rank == x->type.rank, "its inputs differ in rank");
    if (input(b, i)->age > leader->age && !input(b, i)->is_constant) leader = input(b, i);
  }
  const tenon_list order = stored_order(leader);
  operand **parts = scratch(b, count, sizeof(operand *));
  if (parts == nullptr) return &b->nothing;
  for (int32_t i = 0; i < count; i++) parts[i] = transposed(b, input(b, i), order);
  const tenon_concat_attrs attrs = {inverse(order).values[axis]};
  return restored(b, apply(b, CALL("concat", count, attrs), parts, 0), order);
}

static operand *gathered(builder *b, operand *x, int32_t axis, operand *indices) {
  const tenon_gather_attrs attrs = {axis};
  return apply(b, CALL("gather", 2, attrs), (operand *[]){x, indices}, 0);
}

static operand *import_gather(builder *b, operand *x) {
  return gathered(b, x, resolve_axis(b, int_attribute(b, "axis", 0), x->type.rank), input(b, 1));
}

static operand *import_expand(builder *b, operand *x) {
  const tenon_list shape = as_list(b, integers_from(b, nullptr, 1));
  return expanded(b, x, broadcast_shapes(b, shape_of(&x->type), shape));
}

static operand *import_tile(builder *b, operand *x) {
  const integers repeats = integers_from(b, nullptr, 1);
  EXPECT(b, repeats.count == x->type.rank, "repeats must have a number for each axis");
  for (int32_t axis = 0; axis < repeats.count; axis++) {
    if (repeats.values[axis] == 1) continue;
    tenon_list shape = shape_of(&x->type);
    tenon_list blocks = {3, {span(&x->type, 0, axis), 1, span(&x->type, axis, shape.count)}};
    x = reshaped(b, x, blocks);
    blocks.values[1] = repeats.values[axis];
    x = expanded(b, x, blocks);
    if (b->status != TENON_OK ||
        ckd_mul(&shape.values[axis], shape.values[axis], repeats.values[axis]))
      return fail(b, TENON_INVALID, "the result is too large");
    x = reshaped(b, x, shape);
  }
  return x;
}

static operand *cut(builder *b, operand *x, int32_t axis, int64_t before, int64_t after) {
  const int64_t size = x->type.shape[axis];
  EXPECT(b, tenon_min(before, after) >= -size && tenon_max(before, after) <= TENON_MAX_BYTES,
         "the pads %" PRId64 " and %" PRId64 " do not fit a size of %" PRId64, before, after, size);
  const int64_t start = tenon_max(-before, 0);
  return sliced(b, x, axis, start, size - start + tenon_min(after, 0), 1);
}

static operand *apply_pad(builder *b, operand *x, tenon_pad_attrs attrs) {
  bool grows = false;
  for (int32_t axis = 0; axis < attrs.before.count; axis++) {
    int64_t *before = &attrs.before.values[axis];
    int64_t *after = &attrs.after.values[axis];
    x = cut(b, x, axis, *before, *after);
    *before = tenon_max(*before, 0);
    *after = tenon_max(*after, 0);
    grows |= *before > 0 || *after > 0;
  }
  if (!grows) return x;
  const tenon_list order = stored_order(x);
  attrs.before = permuted(attrs.before, order);
  attrs.after = permuted(attrs.after, order);
  x = transposed(b, x, order);
  return restored(b, apply(b, CALL("pad", 1, attrs), &x, 0), order);
}

operand *padded(builder *b, operand *x, int32_t axis, int64_t before, int64_t after, double value) {
  tenon_pad_attrs attrs = {{x->type.rank}, {x->type.rank}, value};
  attrs.before.values[axis] = before;
  attrs.after.values[axis] = after;
  return apply_pad(b, x, attrs);
}

// The modes edge, reflect and wrap, as a gather.
static operand *pad_with_itself(builder *b, operand *x, int32_t axis, int64_t before,
                                int64_t after) {
  x = cut(b, x, axis, before, after);
  if (before <= 0 && after <= 0) return x;
  const int64_t size = x->type.shape[axis];
  EXPECT(b, size > 0, "axis %d is empty, so it has nothing to pad with", axis);
  before = tenon_max(before, 0);
  const bool is_edge = attribute_is(b, "mode", "edge");
  const int64_t period = attribute_is(b, "mode", "wrap") ? size : tenon_max(2 * size - 2, 1);
  void *data = nullptr;
  operand *indices =
      blank(b, &(tenon_type){TENON_I64, 1, {before + size + tenon_max(after, 0)}}, &data);
  for (int64_t i = 0; data != nullptr && i < indices->elements; i++) {
    const int64_t at = ((i - before) % period + period) % period;
    ((int64_t *)data)[i] = is_edge     ? tenon_min(tenon_max(i - before, 0), size - 1)
                           : at < size ? at
                                       : period - at;
  }
  const tenon_list order = stored_order(x);
  x = transposed(b, x, order);
  return restored(b, gathered(b, x, (int32_t)inverse(order).values[axis], indices), order);
}

static operand *import_pad(builder *b, operand *x) {
  const int32_t rank = x->type.rank;
  const integers pads = integers_from(b, nullptr, 1);
  const integers axes = integers_from(b, nullptr, 3);
  const int64_t count = axes.is_given ? axes.count : rank;
  (void)resolve_axes(b, axes, rank);
  EXPECT(b, pads.count == 2 * count, "pads must have two numbers for each axis");
  const operand *value = input(b, 2);
  tenon_pad_attrs attrs = {
      {rank}, {rank}, value != nullptr && value->elements > 0 ? number_of(b, value) : 0};
  SUPPORT(b, is_real(x) || fabs(attrs.value) < 0x1p53, "its value is beyond 2^53");
  for (int64_t i = 0; i < count; i++) {
    const int32_t axis = resolve_axis(b, axes.is_given ? axes.values[i] : i, rank);
    attrs.before.values[axis] = pads.values[i];
    attrs.after.values[axis] = pads.values[count + i];
  }
  if (find_attribute(b->node, "mode") == nullptr || attribute_is(b, "mode", "constant"))
    return apply_pad(b, x, attrs);
  for (int32_t axis = 0; axis < rank; axis++)
    x = pad_with_itself(b, x, axis, attrs.before.values[axis], attrs.after.values[axis]);
  return x;
}

static operand *import_trilu(builder *b, operand *x) {
  const int32_t rank = x->type.rank;
  EXPECT(b, rank >= 2, "%s is no matrix", print_type(&x->type).text);
  const double diagonal = input(b, 1) != nullptr ? number_of(b, input(b, 1)) : 0;
  const bool is_upper = int_attribute(b, "upper", 1) != 0;
  const int64_t columns = x->type.shape[rank - 1];
  void *data = nullptr;
  operand *kept = blank(b, &(tenon_type){TENON_BOOL, 2, {x->type.shape[rank - 2], columns}}, &data);
  for (int64_t i = 0; data != nullptr && i < kept->elements; i++) {
    const int64_t own = i % columns - i / columns;
    ((bool *)data)[i] = is_upper ? (double)own >= diagonal : (double)own <= diagonal;
  }
  return chosen(b, kept, x, scalar(b, x->type.dtype, 0));
}

const importer movement_importers[] = {
    {"Concat", 4, "x+", import_concat, 0, "axis:i"},
    {"Expand", 8, "xc", import_expand},
    {"Gather", 1, "xx", import_gather, 0, "axis:i"},
    {"Pad", 11, "xc|cc", import_pad, 0, "mode:s=constant|edge|reflect|wrap"},
    {"Slice", 10, "xcc|cc", import_slice},
    {"Split", 2, "x|c", import_split, 0, "axis:i num_outputs:i split:I", INT32_MAX - 1},
    {"Tile", 6, "xc", import_tile},
    {"Trilu", 14, "x|c", import_trilu, 0, "upper:i"},
    {nullptr},
};
