// QuantizeLinear, DequantizeLinear and the QLinear products.
//
// Each is imported as the arithmetic that defines it, with a note of the grid that its result lies
// on. A product whose factors have grids, and whose result is quantized, is then redone as an int8
// kernel. All such tensors are signed, so that uint8 activations can meet int8 weights.
#include <string.h>

#include "importers.h"

typedef struct steps {
  operand *scale, *zero;  // the zero point may be nullptr
  int64_t axis;           // counts only if there are several scales
} steps;

// The scale or the zero point, shaped to broadcast with x.
static operand *spread(builder *b, operand *values, const operand *x, const steps *by) {
  EXPECT(b, values->elements == by->scale->elements, "the scale and the zero point differ in size");
  if (values->elements == 1) return reshaped(b, values, (tenon_list){});
  const int32_t axis = resolve_axis(b, by->axis, x->type.rank);
  EXPECT(b, values->type.rank == 1 && values->elements == x->type.shape[axis],
         "the scale is %s, which does not fit axis %d of %s", print_type(&values->type).text, axis,
         print_type(&x->type).text);
  return along(b, values, axis, x->type.rank);
}

// Returns nullptr where the kernels have no such quantization.
static const tenon_quantization *grid_of(builder *b, const operand *x, tenon_dtype codes,
                                         const steps *by) {
  const int64_t count = by->scale->elements;
  if (b->status != TENON_OK || !by->scale->is_constant || by->scale->type.dtype != TENON_F32 ||
      (by->zero != nullptr && !by->zero->is_constant) || tenon_dtype_size(codes) != 1 || count == 0)
    return nullptr;
  const float *scales = by->scale->data;
  int32_t zero_point = 0;
  for (int64_t i = 0; i < count; i++) {
    double zero = 0;
    if (by->zero != nullptr) tenon_widen(codes, (const char *)by->zero->data + i, 1, &zero);
    zero_point = (int32_t)zero - (codes == TENON_U8 ? 128 : 0);
    if (!isnormal(scales[i]) || scales[i] < 0 || (count > 1 && zero_point != 0)) return nullptr;
  }
  tenon_quantization *grid = scratch(b, 1, sizeof *grid);
  if (grid == nullptr) return nullptr;
  *grid = count == 1
              ? (tenon_quantization){scales[0], zero_point}
              : (tenon_quantization){.channel_scales = scales,
                                     .channel_axis = resolve_axis(b, by->axis, x->type.rank)};
  return grid;
}

static bool is_per_tensor(const tenon_quantization *grid) {
  return grid != nullptr && grid->channel_scales == nullptr;
}

static operand *on_grid(builder *b, operand *x, const tenon_quantization *grid, operand *codes) {
  x = copy_of(b, x);
  if (b->status != TENON_OK) return x;
  x->grid = grid;
  x->codes = codes;
  x->origin = nullptr;
  return x;
}

// Weights are large, and the interpreter would make three copies of them.
static operand *dequantized_weights(builder *b, operand *x, const tenon_quantization *grid) {
  tenon_type type = x->type;
  type.dtype = TENON_F32;
  void *data = nullptr;
  operand *made = blank(b, &type, &data);
  const int32_t flip = x->type.dtype == TENON_U8 ? 0 : 0x80;
  const int64_t run =
      is_per_tensor(grid) ? x->elements : span(&type, grid->channel_axis + 1, type.rank);
  const uint8_t *codes = x->data;
  for (int64_t first = 0, channel = 0; data != nullptr && first < x->elements; first += run) {
    const float scale = is_per_tensor(grid) ? grid->scale : grid->channel_scales[channel];
    for (int64_t i = first; i < first + run; i++)
      ((float *)data)[i] = (float)((codes[i] ^ flip) - 128 - grid->zero_point) * scale;
    if (++channel == type.shape[grid->channel_axis]) channel = 0;
  }
  return on_grid(b, made, grid, flip != 0 ? x : nullptr);
}

static operand *dequantized(builder *b, operand *x, steps by) {
  const tenon_dtype dtype = x->type.dtype;
  EXPECT(b, dtype == TENON_I8 || dtype == TENON_U8 || dtype == TENON_I32, "%s is not quantized",
         print_type(&x->type).text);
  EXPECT(b, is_real(by.scale) && (by.zero == nullptr || by.zero->type.dtype == dtype),
         "the scale or the zero point has the wrong type");
  operand *scale = converted(b, spread(b, by.scale, x, &by), TENON_F32, nullptr);
  operand *zero =
      by.zero != nullptr ? converted(b, spread(b, by.zero, x, &by), TENON_F32, nullptr) : nullptr;
  const tenon_quantization *grid = grid_of(b, x, dtype, &by);
  if (x->codes != nullptr && is_per_tensor(grid) && grid->scale == x->grid->scale &&
      grid->zero_point == x->grid->zero_point)
    return on_grid(b, converted(b, x->codes, TENON_F32, nullptr), grid, x->codes);
  if (x->is_constant && grid != nullptr) return dequantized_weights(b, x, grid);
  x = converted(b, x, TENON_F32, nullptr);
  if (zero != nullptr) x = binary(b, TENON_FN_SUB, x, zero);
  x = converted(b, binary(b, TENON_FN_MUL, x, scale), by.scale->type.dtype, nullptr);
  return on_grid(b, x, grid, nullptr);
}

// Values that lie on their grid come back from reals exactly.
static operand *codes_of(builder *b, operand *x) {
  const tenon_dtype dtype = is_per_tensor(x->grid) ? TENON_QS8 : TENON_QC8;
  if (x->codes == nullptr) return converted(b, x, dtype, x->grid);
  if (x->codes->type.dtype == dtype) return x->codes;
  operand *codes = copy_of(b, x->codes);
  if (b->status != TENON_OK) return codes;
  codes->type.dtype = dtype;
  codes->type.quantization = *x->grid;
  codes->stored = nullptr;
  return codes;
}

// Where a channel's weights are tiny beside its bias, their steps grow until that takes at most
// half of i32. They then lose a small part of one step of the result.
static operand *with_room_for(builder *b, operand *w, const operand *bias, double x_scale) {
  if (is_per_tensor(w->grid)) return w;
  tenon_quantization *grid = scratch(b, 1, sizeof *grid);
  float *scales = scratch(b, bias->elements, sizeof *scales);
  if (grid == nullptr || scales == nullptr) return w;
  *grid = *w->grid;
  for (int64_t i = 0; i < bias->elements; i++) {
    const float needed = (float)(fabs(((const float *)bias->data)[i] / x_scale) * 0x1.01p-30);
    scales[i] = isfinite(needed) ? fmaxf(grid->channel_scales[i], needed) : grid->channel_scales[i];
  }
  if (memcmp(scales, grid->channel_scales, bias->elements * sizeof *scales) == 0) return w;
  grid->channel_scales = scales;
  return on_grid(b, w, grid, nullptr);
}

static operand *integer_bias(builder *b, const operand *bias, double x_scale,
                             const tenon_quantization *w) {
  void *data = nullptr;
  operand *codes = blank(b, &(tenon_type){TENON_I32, 1, {bias->elements}}, &data);
  for (int64_t i = 0; data != nullptr && i < bias->elements; i++) {
    const double count = ((const float *)bias->data)[i] /
                         (x_scale * (is_per_tensor(w) ? w->scale : w->channel_scales[i]));
    // A bias of reals can be too large for the scale of the sum.
    if (!(fabs(count) < 0x1p30)) return nullptr;
    tenon_narrow(TENON_I32, &count, 1, (int32_t *)data + i);
  }
  return codes;
}

// Returns nullptr unless an int8 kernel can give y.
static operand *integer_product(builder *b, const operand *y, const tenon_quantization *grid) {
  if (!is_open_product(y)) return nullptr;
  origin product = *y->origin;
  operand *x = product.inputs[TENON_INPUT_X];
  operand *w = product.inputs[TENON_INPUT_W];
  operand **bias = &product.inputs[TENON_INPUT_BIAS];
  if (!is_per_tensor(x->grid) || w->grid == nullptr) return nullptr;
  const int32_t columns = strcmp(product.op, "conv2d") == 0 ? 0 : 1;
  if (!is_per_tensor(w->grid) &&
      (clamp_of(&product) == nullptr || w->grid->channel_axis != columns))
    return nullptr;
  if (*bias != nullptr) {
    w = with_room_for(b, w, *bias, x->grid->scale);
    *bias = b->status == TENON_OK ? integer_bias(b, *bias, x->grid->scale, w->grid) : nullptr;
    if (*bias == nullptr) return nullptr;
  }
  product.inputs[TENON_INPUT_X] = codes_of(b, x);
  product.inputs[TENON_INPUT_W] = codes_of(b, w);
  return viewed_like(b, run_product(b, &product, grid), y);
}

static operand *quantized(builder *b, operand *x, steps by, tenon_dtype dtype) {
  EXPECT(b, is_real(by.scale) && (dtype == TENON_I8 || dtype == TENON_U8),
         "the scale or the zero point has the wrong type");
  operand *scale = converted(b, spread(b, by.scale, x, &by), TENON_F32, nullptr);
  operand *zero =
      by.zero != nullptr ? converted(b, spread(b, by.zero, x, &by), TENON_F32, nullptr) : nullptr;
  const tenon_quantization *grid = grid_of(b, x, dtype, &by);
  operand *codes = nullptr;
  if (is_per_tensor(grid) && !x->is_constant && x->type.dtype == TENON_F32) {
    codes = integer_product(b, x, grid);
    if (codes != nullptr) x = converted(b, codes, TENON_F32, nullptr);
    if (codes == nullptr && x->codes != nullptr && x->grid->scale == grid->scale &&
        x->grid->zero_point == grid->zero_point)
      codes = x->codes;
    if (codes == nullptr) codes = converted(b, x, TENON_QS8, grid);
  }
  x = unary(b, TENON_FN_ROUND, binary(b, TENON_FN_DIV, converted(b, x, TENON_F32, nullptr), scale));
  if (zero != nullptr) x = binary(b, TENON_FN_ADD, x, zero);
  return on_grid(b, converted(b, x, dtype, nullptr), codes != nullptr ? grid : nullptr, codes);
}

// A scale and a zero point that follow each other among the node's inputs.
static steps steps_at(const builder *b, int64_t index, int64_t axis) {
  return (steps){input(b, index), input(b, index + 1), axis};
}

static operand *import_dequantize(builder *b, operand *x) {
  return dequantized(b, x, steps_at(b, 1, int_attribute(b, "axis", 1)));
}

static operand *import_quantize(builder *b, operand *x) {
  const steps by = steps_at(b, 1, int_attribute(b, "axis", 1));
  const tenon_dtype named = int_attribute(b, "output_dtype", 0) == 3 ? TENON_I8 : TENON_U8;
  return quantized(b, x, by, by.zero != nullptr ? by.zero->type.dtype : named);
}

static operand *import_qlinear_conv(builder *b, operand *x) {
  x = dequantized(b, x, steps_at(b, 1, 1));
  operand *w = dequantized(b, input(b, 3), steps_at(b, 4, 0));
  operand *bias = input(b, 8);
  if (bias != nullptr)
    bias = dequantized(b, bias, (steps){binary(b, TENON_FN_MUL, input(b, 4), input(b, 1))});
  return quantized(b, convolved(b, x, w, bias), steps_at(b, 6, 1), input(b, 7)->type.dtype);
}

static operand *import_qlinear_matmul(builder *b, operand *x) {
  x = dequantized(b, x, steps_at(b, 1, -2));
  operand *y = multiplied(b, x, dequantized(b, input(b, 3), steps_at(b, 4, -1)), nullptr);
  SUPPORT(b, input(b, 6)->elements == 1, "the result must have one scale");
  return quantized(b, y, steps_at(b, 6, 0), input(b, 7)->type.dtype);
}

const importer quantization_importers[] = {
    {"DequantizeLinear", 10, "xx|x", import_dequantize, 0, "axis:i block_size:i=0"},
    {"QLinearConv", 10, "xccccccc|c", import_qlinear_conv, 0, WINDOW_ATTRIBUTES " group:i"},
    {"QLinearMatMul", 10, "xccxcccc", import_qlinear_matmul},
    {"QuantizeLinear", 10, "xx|x", import_quantize, 0,
     "axis:i block_size:i=0 output_dtype:i=0|2|3 saturate:i"},
    {nullptr},
};
