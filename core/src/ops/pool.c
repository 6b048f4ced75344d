// max_pool2d, its gradient, and avg_pool2d.
#include <string.h>

#include "ops/op.h"

enum { POOL_DTYPES = TENON_DTYPES_FLOAT | TENON_DTYPE_BIT(TENON_I8) };

static const tenon_pool_attrs defaults = TENON_POOL_DEFAULTS;

// Only the gradient takes the first.
static const tenon_field fields[] = {
    TENON_INT_FIELD(tenon_pool_attrs, input, 4, 0),
    TENON_INT_FIELD(tenon_pool_attrs, kernel, 2, 1),
    TENON_INT_FIELD(tenon_pool_attrs, stride, 2, 1),
    TENON_INT_FIELD(tenon_pool_attrs, pad, 4, 0),
    TENON_INT_FIELD(tenon_pool_attrs, dilation, 2, 1),
};

static bool has_real_tap(const tenon_pool_attrs *attrs, int32_t axis, int64_t size,
                         int64_t window) {
  const int64_t start = window * attrs->stride[axis] - attrs->pad[axis];
  const int64_t skipped = tenon_ceil_div(tenon_max(-start, 0), attrs->dilation[axis]);
  return skipped < attrs->kernel[axis] && start + skipped * attrs->dilation[axis] < size;
}

// A window between the first and the last can miss only by stepping over the whole input, and where
// those steps land repeats after at most `size` windows.
static tenon_status check_windows(const tenon_pool_attrs *attrs, int32_t axis, int64_t size,
                                  int64_t count) {
  const int64_t tried = attrs->dilation[axis] > size ? tenon_min(count, size + 1) : 1;
  for (int64_t i = 0; i <= tried; i++) {
    const int64_t window = i < tried ? i : count - 1;
    REQUIRE(has_real_tap(attrs, axis, size, window),
            "window %" PRId64 " along the %s lies wholly in the padding", window,
            axis == 0 ? "height" : "width");
  }
  return TENON_OK;
}

// Gives the types of y and of the index.
static tenon_status pool_types(const tenon_pool_attrs *attrs, const tenon_tensor *x,
                               tenon_type types[2]) {
  types[0] = x->type;
  for (int32_t axis = 0; axis < 2; axis++) {
    const int64_t size = x->type.shape[axis + 1];
    int64_t *count = &types[0].shape[axis + 1];
    TENON_TRY(count_windows(axis, size, attrs->kernel[axis], attrs->stride, attrs->pad,
                            attrs->dilation, count));
    TENON_TRY(check_windows(attrs, axis, size, *count));
  }
  types[1] = types[0];
  types[1].dtype = index_dtype(x->elements);
  return TENON_OK;
}

static tenon_status infer(const tenon_node *pool, inference *result) {
  TENON_TRY(check_rank("x", pool->inputs[0], 4));
  TENON_TRY(check_dtype("x", pool->inputs[0],
                        POOL_DTYPES | TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8)));
  return pool_types(pool->attrs, pool->inputs[0], result->types);
}

static tenon_status infer_gradient(const tenon_node *gradient, inference *result) {
  const tenon_pool_attrs *attrs = gradient->attrs;
  TENON_TRY(check_dtype("dy", gradient->inputs[0], POOL_DTYPES));
  tenon_type *dx = &result->types[0];
  *dx = (tenon_type){.dtype = gradient->inputs[0]->type.dtype, .rank = 4};
  memcpy(dx->shape, attrs->input, sizeof attrs->input);
  tenon_tensor x;
  tenon_type pooled[2];
  TENON_TRY(tenon_tensor_describe(dx, &x));
  TENON_TRY(pool_types(attrs, &x, pooled));
  TENON_TRY(check_type("dy", gradient->inputs[0], &pooled[0]));
  return check_type("index", gradient->inputs[1], &pooled[1]);
}

const op_descriptor op_max_pool2d = {
    .info = {.name = "max_pool2d",
             .summary = "the largest value in each window of NHWC images, and its position",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y", "index"),
             .required_inputs = 1,
             .fields = fields + 1,
             .field_count = TENON_COUNT(fields) - 1,
             .defaults = &defaults,
             .attrs_size = sizeof defaults},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer,
};

const op_descriptor op_max_pool2d_grad = {
    .info = {.name = "max_pool2d_grad",
             .summary = "each gradient added to the position that won its window",
             .inputs = TENON_NAMES("dy", "index"),
             .outputs = TENON_NAMES("dx"),
             .required_inputs = 2,
             ATTRS(fields, defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_gradient,
};

static const tenon_avg_pool2d_attrs average_defaults = TENON_AVG_POOL2D_DEFAULTS;
static const tenon_field average_fields[] = {
    TENON_INT_FIELD(tenon_avg_pool2d_attrs, kernel, 2, 1),
    TENON_INT_FIELD(tenon_avg_pool2d_attrs, stride, 2, 1),
    TENON_INT_FIELD(tenon_avg_pool2d_attrs, pad, 4, 0),
    TENON_INT_FIELD(tenon_avg_pool2d_attrs, dilation, 2, 1),
    TENON_INT_FIELD(tenon_avg_pool2d_attrs, overhang, 2, 0),
    TENON_BOOL_FIELD(tenon_avg_pool2d_attrs, count_pad),
};

static tenon_status infer_average(const tenon_node *pool, inference *result) {
  const tenon_avg_pool2d_attrs *attrs = pool->attrs;
  TENON_TRY(check_rank("x", pool->inputs[0], 4));
  TENON_TRY(check_dtype("x", pool->inputs[0], REAL_DTYPES));
  // Counted padding is as good as the image.
  tenon_tensor counted = *pool->inputs[0];
  tenon_pool_attrs windows = TENON_POOL_DEFAULTS;
  for (int32_t axis = 0; axis < 2; axis++) {
    windows.kernel[axis] = attrs->kernel[axis];
    windows.stride[axis] = attrs->stride[axis];
    windows.dilation[axis] = attrs->dilation[axis];
    windows.pad[axis + 2] = attrs->overhang[axis];
    for (int32_t side = axis; side < 4; side += 2) {
      *(attrs->count_pad ? &counted.type.shape[axis + 1] : &windows.pad[side]) += attrs->pad[side];
    }
  }
  return pool_types(&windows, &counted, result->types);
}

const op_descriptor op_avg_pool2d = {
    .info = {.name = "avg_pool2d",
             .summary = "the mean of each window of NHWC images",
             .inputs = TENON_NAMES("x"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 1,
             ATTRS(average_fields, average_defaults)},
    .narrow_dtypes = TENON_DTYPES_HALF,
    .infer = infer_average,
};
