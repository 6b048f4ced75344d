// Conv, Gemm and MatMul.
#include <string.h>

#include "importers.h"

operand *with_origin(builder *b, operand *x, const origin *source) {
  origin *kept = x->is_constant ? nullptr : scratch(b, 1, sizeof *kept);
  if (kept == nullptr) return x;
  *kept = *source;
  x->origin = kept;
  return x;
}

double *clamp_of(origin *product) {
  if (strcmp(product->op, "conv2d") == 0) return product->attrs.conv2d.clamp;
  return strcmp(product->op, "fully_connected") == 0 ? product->attrs.fully_connected.clamp
                                                     : nullptr;
}

bool is_open_product(const operand *x) {
  if (x->origin == nullptr || x->readers > 1) return false;
  origin source = *x->origin;
  return clamp_of(&source) != nullptr || strcmp(source.op, "matmul") == 0;
}

operand *run_product(builder *b, const origin *product, const tenon_quantization *quantization) {
  tenon_node_options call = {.op = product->op,
                             .input_count = product->inputs[TENON_INPUT_BIAS] != nullptr ? 3 : 2,
                             .attrs = &product->attrs,
                             .attrs_size = tenon_op_find(product->op)->attrs_size};
  if (quantization != nullptr) call.quantization = *quantization;
  return apply(b, call, product->inputs, 0);
}

operand *convolved(builder *b, operand *x, operand *w, operand *bias) {
  EXPECT(b, x->type.rank == w->type.rank, "x is %s and w is %s: their ranks differ",
         print_type(&x->type).text, print_type(&w->type).text);
  origin product = {"conv2d", {as_image(b, x), as_image(b, w), bias}, {TENON_CONV2D_DEFAULTS}};
  const integers kernel = {w->type.shape + 2, w->type.rank - 2, true};
  const integers named = integers_from(b, "kernel_shape", ABSENT);
  EXPECT(
      b,
      !named.is_given || (named.count == kernel.count &&
                          memcmp(named.values, kernel.values, kernel.count * sizeof(int64_t)) == 0),
      "kernel_shape does not match w, which is %s", print_type(&w->type).text);
  const window taps = read_window(b, x, kernel);
  tenon_conv2d_attrs *attrs = &product.attrs.conv2d;
  memcpy(attrs->stride, taps.stride, sizeof taps.stride);
  memcpy(attrs->pad, taps.pad, sizeof taps.pad);
  memcpy(attrs->dilation, taps.dilation, sizeof taps.dilation);
  attrs->groups = int_attribute(b, "group", 1);
  return with_origin(b, from_image(b, run_product(b, &product, nullptr), x->type.rank), &product);
}

static tenon_list batch_of(const operand *x) {
  tenon_list shape = shape_of(&x->type);
  shape.count -= 2;
  return shape;
}

// As [batch, rows, columns], or with the last two swapped where that is how they are stored.
static operand *as_batch(builder *b, operand *x, tenon_list shape, bool *out_is_swapped) {
  const int32_t last = x->type.rank - 1;
  *out_is_swapped =
      x->type.shape[last - 1] > 1 && x->type.shape[last] > 1 && x->strides[last - 1] == 1;
  const int64_t rows = x->type.shape[*out_is_swapped ? last : last - 1];
  const int64_t columns = x->type.shape[*out_is_swapped ? last - 1 : last];
  if (*out_is_swapped) x = moved(b, x, last, last - 1);
  shape.values[shape.count++] = rows;
  shape.values[shape.count++] = columns;
  x = expanded(b, x, shape);
  return reshaped(b, x, (tenon_list){3, {span(&x->type, 0, x->type.rank - 2), rows, columns}});
}

// As NumPy's matmul. A bias is a constant vector, and needs a constant matrix `w`.
operand *multiplied(builder *b, operand *x, operand *w, operand *bias) {
  const tenon_type left = x->type;
  const tenon_type right = w->type;
  EXPECT(b, left.rank > 0 && right.rank > 0, "a factor is a scalar");
  SUPPORT(b, is_real(x), "%s is not supported here", tenon_dtype_names[left.dtype]);
  const int64_t depth = left.shape[left.rank - 1];
  EXPECT(b, depth == right.shape[tenon_max(right.rank - 2, 0)], "%s and %s cannot be multiplied",
         print_type(&left).text, print_type(&right).text);
  x = with_rank(b, x, 2);
  if (right.rank == 1) w = reshaped(b, w, (tenon_list){2, {depth, 1}});
  if (b->status != TENON_OK) return &b->nothing;
  tenon_list shape = broadcast_shapes(b, batch_of(x), batch_of(w));
  origin product = {
      "fully_connected", {x, w, bias}, .attrs.fully_connected = TENON_FULLY_CONNECTED_DEFAULTS};
  if (right.rank <= 2) x = reshaped(b, x, (tenon_list){2, {span(&left, 0, left.rank - 1), depth}});
  if (b->status != TENON_OK) return &b->nothing;
  if (right.rank <= 2 && w->is_constant) {
    product.inputs[0] = x;
  } else {
    const tenon_list batch = right.rank <= 2 ? (tenon_list){} : shape;
    product = (origin){"matmul", .attrs.matmul = TENON_MATMUL_DEFAULTS};
    product.inputs[0] = as_batch(b, x, batch, &product.attrs.matmul.transpose_a);
    product.inputs[1] = as_batch(b, w, batch, &product.attrs.matmul.transpose_b);
  }
  if (left.rank > 1) shape.values[shape.count++] = left.shape[left.rank - 2];
  if (right.rank > 1) shape.values[shape.count++] = right.shape[right.rank - 1];
  return with_origin(b, reshaped(b, run_product(b, &product, nullptr), shape), &product);
}

static operand *import_conv(builder *b, operand *x) {
  return convolved(b, x, input(b, 1), input(b, 2));
}

static operand *import_matmul(builder *b, operand *x) {
  return multiplied(b, x, input(b, 1), nullptr);
}

static operand *scaled(builder *b, operand *x, double factor) {
  return factor == 1 ? x : with_number(b, TENON_FN_MUL, x, factor);
}

static operand *import_gemm(builder *b, operand *x) {
  operand *w = input(b, 1);
  EXPECT(b, x->type.rank == 2 && w->type.rank == 2, "%s and %s are not both matrices",
         print_type(&x->type).text, print_type(&w->type).text);
  if (int_attribute(b, "transA", 0) != 0) x = moved(b, x, 0, 1);
  if (int_attribute(b, "transB", 0) != 0) w = moved(b, w, 0, 1);
  const double alpha = real_attribute(b, "alpha", 1);
  const double beta = real_attribute(b, "beta", 1);
  operand *c = input(b, 2) != nullptr && beta != 0 ? scaled(b, input(b, 2), beta) : nullptr;
  const int64_t columns = w->type.shape[1];
  if (c != nullptr && c->is_constant && w->is_constant && alpha == 1 && c->elements == columns &&
      c->type.rank > 0 && c->type.rank <= 2 && c->type.shape[c->type.rank - 1] == columns)
    return multiplied(b, x, w, reshaped(b, c, (tenon_list){1, {columns}}));
  operand *y = scaled(b, multiplied(b, x, w, nullptr), alpha);
  if (c == nullptr) return y;
  operand *sum = binary(b, TENON_FN_ADD, y, c);
  EXPECT(b, same_shape(&sum->type, &y->type), "C is %s, but the product is %s",
         print_type(&c->type).text, print_type(&y->type).text);
  return sum;
}

const importer product_importers[] = {
    {"Conv", 1, "xc|c", import_conv, 0, WINDOW_ATTRIBUTES " group:i"},
    {"Gemm", 7, "xx|x", import_gemm, 0, "alpha:f beta:f transA:i transB:i"},
    {"MatMul", 1, "xx", import_matmul},
    {nullptr},
};
