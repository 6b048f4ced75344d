#include "ops/product.h"

const char *const requant_words[] = {"fp32", "rndnu", nullptr};
const double no_clamp[2] = {-INFINITY, INFINITY};

static bool is_quantized(const tenon_type *type) {
  return tenon_dtype_in(type->dtype, TENON_DTYPES_QUANTIZED);
}

static bool clamps(const double clamp[2]) {
  return clamp[0] != -INFINITY || clamp[1] != INFINITY;
}

tenon_status infer_product(const tenon_node *checked, const op_descriptor *op, inference *result) {
  const char *const *names = op->info.inputs;
  const int32_t column_axis = op->column_axis(checked);
  const tenon_type *x = &checked->inputs[0]->type;
  const tenon_type *w = &checked->inputs[1]->type;
  const uint32_t dtypes = (TENON_DTYPES_FLOAT & ~TENON_DTYPES_FP8) | TENON_DTYPE_BIT(TENON_QS8) |
                          TENON_DTYPE_BIT(TENON_QU8);
  TENON_TRY(check_dtype(names[0], checked->inputs[0], dtypes));
  const uint32_t per_channel = x->dtype == TENON_QS8 ? TENON_DTYPE_BIT(TENON_QC8) : 0;
  TENON_TRY(check_dtype(names[1], checked->inputs[1], TENON_DTYPE_BIT(x->dtype) | per_channel));
  REQUIRE(w->dtype != TENON_QC8 || w->quantization.channel_axis == column_axis,
          "the channel axis of %s is %d, but must be %d", names[1], w->quantization.channel_axis,
          column_axis);
  result->types[0].dtype = x->dtype;
  result->types[0].quantization = result->quantization;
  return TENON_OK;
}

tenon_status check_addends(const tenon_node *checked, const tenon_type *y) {
  const tenon_tensor *bias = checked->inputs[TENON_INPUT_BIAS];
  const tenon_tensor *residual = checked->inputs[TENON_INPUT_RESIDUAL];
  const tenon_type row = {
      .dtype = is_quantized(y) ? TENON_I32 : y->dtype, .rank = 1, .shape = {y->shape[y->rank - 1]}};
  if (bias != nullptr) TENON_TRY(check_type("bias", bias, &row));
  tenon_type whole = *y;
  whole.dtype = row.dtype;
  return residual != nullptr
             ? check_type(find_op(checked->op)->info.inputs[TENON_INPUT_RESIDUAL], residual, &whole)
             : TENON_OK;
}

static bool has_input(const tenon_node *checked, int32_t index) {
  return index < checked->input_count && checked->inputs[index] != nullptr;
}

uint64_t product_features(const tenon_node *checked, const double clamp[2], tenon_requant requant) {
  const bool rndnu = requant == TENON_REQUANT_RNDNU && is_quantized(&checked->outputs[0]->type);
  return (has_input(checked, TENON_INPUT_BIAS) ? TENON_FEATURE_BIAS : 0) |
         (has_input(checked, TENON_INPUT_RESIDUAL) ? TENON_FEATURE_RESIDUAL : 0) |
         (clamps(clamp) ? TENON_FEATURE_CLAMP : 0) | (rndnu ? TENON_FEATURE_RNDNU : 0);
}

// A clamp's end is quantized as any other value is.
static int32_t quantize_limit(double limit, double scale, const tenon_scaling *range) {
  const double steps = (float)limit * (float)(1 / scale);
  int32_t rounded = 0;
  tenon_narrow(TENON_I32, &steps, 1, &rounded);
  return (int32_t)tenon_min(tenon_max(rounded, range->low), range->high);
}

tenon_status scale_product(const tenon_node *checked, const double clamp[2], region *owner,
                           tenon_scaling *out_scaling) {
  const tenon_type *y = &checked->outputs[0]->type;
  if (!is_quantized(y) || checked->outputs[0]->elements == 0) return TENON_OK;
  const tenon_type *w = &checked->inputs[1]->type;
  tenon_scaling scaling;
  float *multipliers = nullptr;
  TENON_TRY(start_scaling(y, w->shape[find_op(checked->op)->column_axis(checked)], owner, &scaling,
                          &multipliers));
  for (int64_t column = 0; column < scaling.count; column++) {
    const double exact =
        scale_at(&checked->inputs[0]->type, 0) * scale_at(w, column) / scale_at(y, 0);
    // Below this range every i32 sum rounds to 0, and above it every other sum saturates. Holding
    // to it changes no result, and keeps rndnu's shift between 15 and 62.
    multipliers[column] = (float)fmin(fmax(exact, 0x1p-39), 256);
  }
  *out_scaling = scaling;
  out_scaling->low = quantize_limit(clamp[0], scale_at(y, 0), &scaling);
  out_scaling->high = quantize_limit(clamp[1], scale_at(y, 0), &scaling);
  return TENON_OK;
}

bool absorb_into_product(node *producer, const node *consumer, double clamp[2]) {
  const tenon_tensor *y = producer->outputs[0];
  if (clamps(clamp) || is_quantized(&y->type)) return false;
  const tenon_link link = link_of(consumer);
  if (link.fn == TENON_FN_CLAMP || link.fn == TENON_FN_RELU) {
    clamp[0] = link.fn == TENON_FN_CLAMP ? link.alpha : 0;
    clamp[1] = link.fn == TENON_FN_CLAMP ? link.beta : INFINITY;
    return true;
  }
  if (link.fn != TENON_FN_ADD || !same_shape(&consumer->outputs[0]->type, &y->type)) return false;
  tenon_tensor *addend = consumer->inputs[consumer->inputs[0] == y ? 1 : 0];
  const bool is_bias = addend->type.rank == 1 && value_of(addend)->kind == VALUE_CONSTANT &&
                       addend->elements == y->type.shape[y->type.rank - 1];
  if (!is_bias && !same_shape(&addend->type, &y->type)) return false;
  tenon_tensor **slot = &producer->inputs[is_bias ? TENON_INPUT_BIAS : TENON_INPUT_RESIDUAL];
  if (*slot != nullptr) return false;
  *slot = addend;
  return true;
}
