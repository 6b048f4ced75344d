// Pooling, and the windows that it shares with convolution.
#include "importers.h"

operand *as_image(builder *b, operand *x) {
  const int64_t *shape = x->type.shape;
  EXPECT(b, x->type.rank >= 3, "%s has no spatial axis", print_type(&x->type).text);
  SUPPORT(b, x->type.rank <= 4, "windows of over 2 axes are not supported");
  if (x->type.rank == 3) x = reshaped(b, x, (tenon_list){4, {shape[0], shape[1], 1, shape[2]}});
  return moved(b, x, 1, 3);
}

operand *from_image(builder *b, operand *image, int32_t rank) {
  const int64_t *shape = image->type.shape;
  if (rank == 3) image = reshaped(b, image, (tenon_list){3, {shape[0], shape[2], shape[3]}});
  return moved(b, image, rank - 1, 1);
}

// Fills the end of each pair in `to`, since a single spatial axis is the width.
static void take_list(builder *b, const char *name, integers given, int32_t axes, int32_t pairs,
                      int64_t least, int64_t *to) {
  if (!given.is_given) return;
  if (given.count != (int64_t)axes * pairs)
    (void)fail(b, TENON_INVALID, "%s must have %d numbers", name, axes * pairs);
  for (int32_t i = 0; i < given.count && b->status == TENON_OK; i++) {
    if (given.values[i] < least || given.values[i] > INT32_MAX) {
      (void)fail(b, TENON_INVALID, "%s has the value %" PRId64, name, given.values[i]);
    } else {
      to[i / axes * 2 + 2 - axes + i % axes] = given.values[i];
    }
  }
}

window read_window(builder *b, const operand *x, integers kernel) {
  window w = {{1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}};
  const int32_t axes = x->type.rank - 2;
  if (b->status != TENON_OK) return w;
  take_list(b, "kernel_shape", kernel, axes, 1, 1, w.kernel);
  take_list(b, "strides", integers_from(b, "strides", ABSENT), axes, 1, 1, w.stride);
  take_list(b, "dilations", integers_from(b, "dilations", ABSENT), axes, 1, 1, w.dilation);
  const bool is_upper = attribute_is(b, "auto_pad", "SAME_UPPER");
  const bool is_same = is_upper || attribute_is(b, "auto_pad", "SAME_LOWER");
  if (!is_same && !attribute_is(b, "auto_pad", "VALID"))
    take_list(b, "pads", integers_from(b, "pads", ABSENT), axes, 2, 0, w.pad);
  for (int32_t i = 2 - axes; i < 2; i++) {
    const int64_t size = x->type.shape[axes + i];
    const int64_t reach = (w.kernel[i] - 1) * w.dilation[i] + 1;
    if (is_same) {
      const int64_t total =
          tenon_max(tenon_round_up(size, w.stride[i]) - w.stride[i] + reach - size, 0);
      w.pad[i] = is_upper ? total / 2 : total - total / 2;
      w.pad[i + 2] = total - w.pad[i];
    } else if (int_attribute(b, "ceil_mode", 0) != 0) {
      // A last window is added only if it starts before the end of the input.
      const int64_t room = size + w.pad[i] + w.pad[i + 2] - reach;
      const int64_t last = room > -w.stride[i] ? tenon_round_up(room, w.stride[i]) : room;
      if (last < size + w.pad[i]) w.overhang[i] = last - room;
    }
  }
  return w;
}

static window read_pool_window(builder *b, const operand *x) {
  integers kernel = integers_from(b, "kernel_shape", ABSENT);
  kernel.is_given = true;
  return read_window(b, x, kernel);
}

static operand *import_max_pool(builder *b, operand *x) {
  operand *image = as_image(b, x);
  const window w = read_pool_window(b, x);
  const tenon_pool_attrs attrs = {
      {w.kernel[0], w.kernel[1]},
      {w.stride[0], w.stride[1]},
      {w.pad[0], w.pad[1], w.pad[2] + w.overhang[0], w.pad[3] + w.overhang[1]},
      {w.dilation[0], w.dilation[1]}};
  if (x->type.dtype == TENON_U8) image = converted(b, image, TENON_F32, nullptr);
  image = apply(b, CALL("max_pool2d", 1, attrs), &image, 0);
  return from_image(b, converted(b, image, x->type.dtype, nullptr), x->type.rank);
}

static operand *import_average_pool(builder *b, operand *x) {
  operand *image = as_image(b, x);
  const window w = read_pool_window(b, x);
  const tenon_avg_pool2d_attrs attrs = {{w.kernel[0], w.kernel[1]},
                                        {w.stride[0], w.stride[1]},
                                        {w.pad[0], w.pad[1], w.pad[2], w.pad[3]},
                                        {w.dilation[0], w.dilation[1]},
                                        {w.overhang[0], w.overhang[1]},
                                        int_attribute(b, "count_include_pad", 0) != 0};
  return from_image(b, apply(b, CALL("avg_pool2d", 1, attrs), &image, 0), x->type.rank);
}

const importer window_importers[] = {
    {"AveragePool", 1, "x", import_average_pool, 0,
     WINDOW_ATTRIBUTES " ceil_mode:i count_include_pad:i"},
    {"MaxPool", 1, "x", import_max_pool, 0, WINDOW_ATTRIBUTES " ceil_mode:i storage_order:i"},
    {nullptr},
};
