// gemm and igemm.
#include "ops/product.h"

static const tenon_gemm_attrs defaults = TENON_GEMM_DEFAULTS;

// igemm takes all but the last.
static const tenon_field fields[] = {
    TENON_INT_FIELD(tenon_gemm_attrs, m, 1, 0),
    TENON_INT_FIELD(tenon_gemm_attrs, a_stride, 1, 0),
    TENON_INT_FIELD(tenon_gemm_attrs, a_offset, 1, 0),
    TENON_INT_FIELD(tenon_gemm_attrs, nr, 1, 0),
    TENON_INT_FIELD(tenon_gemm_attrs, cm_stride, 1, 0),
    TENON_INT_FIELD(tenon_gemm_attrs, cn_stride, 1, 0),
    TENON_REAL_FIELD(tenon_gemm_attrs, clamp, 2),
    TENON_WORD_FIELD(tenon_gemm_attrs, requant, requant_words),
    TENON_INT_FIELD(tenon_gemm_attrs, a_panel, 1, 0),
};

static int32_t column_axis(const tenon_node *product) {
  return 0;
}

static int64_t depth_of(const tenon_node *product) {
  const tenon_type *b = &product->inputs[1]->type;
  return b->shape[b->rank - 1];
}

// `count` things of `size`, `stride` apart, end here. Doubles hold every valid size exactly.
static double span(int64_t count, int64_t stride, double size) {
  return count > 0 && size > 0 ? (double)(count - 1) * (double)stride + size : 0;
}

static tenon_status lay_out_c(tenon_gemm_attrs *attrs, int64_t n, int64_t *out_length) {
  if (attrs->nr == 0) attrs->nr = tenon_max(n, 1);
  if (attrs->cn_stride == 0) attrs->cn_stride = attrs->nr;
  const int64_t blocks = tenon_ceil_div(n, attrs->nr);
  const double row = span(blocks, attrs->cn_stride, (double)(n - (blocks - 1) * attrs->nr));
  if (attrs->cm_stride == 0) attrs->cm_stride = (int64_t)fmin(row, TENON_MAX_BYTES);
  const double block = span(attrs->m, attrs->cm_stride, (double)tenon_min(attrs->nr, n));
  const double length = span(attrs->m, attrs->cm_stride, row);
  REQUIRE(length <= TENON_MAX_BYTES, "the size of C overflows the limit of 2^48 bytes");
  const bool by_rows = (blocks <= 1 || attrs->cn_stride >= attrs->nr) &&
                       (attrs->m <= 1 || (double)attrs->cm_stride >= row);
  const bool by_blocks = attrs->cm_stride >= attrs->nr && (double)attrs->cn_stride >= block;
  REQUIRE(by_rows || by_blocks || length == 0,
          "with cm_stride %" PRId64 " and cn_stride %" PRId64
          ", neither C's rows nor its blocks of %" PRId64 " columns lie apart",
          attrs->cm_stride, attrs->cn_stride, attrs->nr);
  *out_length = (int64_t)length;
  return TENON_OK;
}

static tenon_status infer_either(const tenon_node *product, const op_descriptor *op,
                                 inference *result) {
  tenon_gemm_attrs *attrs = result->attrs;
  TENON_TRY(check_rank("a", product->inputs[0], 1));
  TENON_TRY(check_rank("b", product->inputs[1], op == &op_igemm ? 3 : 2));
  TENON_TRY(check_clamp(attrs->clamp));
  const int64_t n = product->inputs[1]->type.shape[0];
  if (attrs->a_stride == 0) attrs->a_stride = depth_of(product);
  REQUIRE(attrs->a_stride >= depth_of(product), "a_stride is %" PRId64 ", but k is %" PRId64,
          attrs->a_stride, depth_of(product));
  tenon_type *y = &result->types[0];
  *y = (tenon_type){.rank = 1};
  TENON_TRY(lay_out_c(attrs, n, &y->shape[0]));
  TENON_TRY(infer_product(product, op, result));
  return check_addends(product, &(tenon_type){y->dtype, 2, {attrs->m, n}});
}

static tenon_status infer_gemm(const tenon_node *product, inference *result) {
  const tenon_gemm_attrs *attrs = result->attrs;
  TENON_TRY(infer_either(product, &op_gemm, result));
  const double k = (double)depth_of(product);
  const double needed = attrs->a_panel > 0 ? (double)tenon_round_up(attrs->m, attrs->a_panel) * k
                                           : span(attrs->m, attrs->a_stride, k);
  REQUIRE(attrs->a_panel == 0 || attrs->a_stride == depth_of(product),
          "a packed A has no a_stride");
  REQUIRE((double)product->inputs[0]->elements >= (double)attrs->a_offset + needed,
          "a has %" PRId64 " elements, but its layout needs %.0f", product->inputs[0]->elements,
          (double)attrs->a_offset + needed);
  return TENON_OK;
}

static tenon_status infer_igemm(const tenon_node *product, inference *result) {
  const tenon_gemm_attrs *attrs = result->attrs;
  TENON_TRY(infer_either(product, &op_igemm, result));
  const int64_t taps = product->inputs[1]->type.shape[1];
  REQUIRE(product->inputs[TENON_INPUT_TABLE] != nullptr && taps > 0 && attrs->a_panel == 0,
          "it needs a table with at least one tap a row, and takes no a_panel");
  return check_type("table", product->inputs[TENON_INPUT_TABLE],
                    &(tenon_type){TENON_I64, 2, {attrs->m, taps}});
}

static tenon_status check_table(const tenon_node *product) {
  const tenon_gemm_attrs *attrs = product->attrs;
  const tenon_tensor *table = product->inputs[TENON_INPUT_TABLE];
  const int64_t room = product->inputs[0]->elements - attrs->a_offset - depth_of(product);
  const int64_t rows = room < 0 ? 0 : room / tenon_max(attrs->a_stride, 1) + 1;
  for (int64_t i = 0; i < table->elements; i++) {
    const int64_t row = ((const int64_t *)table->data)[i];
    REQUIRE(row >= -1 && row < rows,
            "table[%" PRId64 "] is %" PRId64 ", but a has %" PRId64 " rows", i, row, rows);
  }
  return TENON_OK;
}

static uint64_t features(const tenon_node *product) {
  const tenon_gemm_attrs *attrs = product->attrs;
  const bool has_gaps =
      product->outputs[0]->elements != attrs->m * product->inputs[1]->type.shape[0];
  return product_features(product, attrs->clamp, attrs->requant) |
         (has_gaps ? TENON_FEATURE_OLD_OUTPUT : 0) |
         (attrs->a_panel > 0 ? TENON_FEATURE_PACKED_A : 0);
}

static tenon_status scale(const tenon_node *product, region *owner, tenon_scaling *out_scaling) {
  return scale_product(product, ((const tenon_gemm_attrs *)product->attrs)->clamp, owner,
                       out_scaling);
}

static double operations(const tenon_node *product) {
  return 2 * (double)((const tenon_gemm_attrs *)product->attrs)->m *
         (double)product->inputs[1]->elements;
}

const op_descriptor op_gemm = {
    .info = {.name = "gemm",
             .summary = "one product, with the strides that a microkernel takes",
             .inputs = TENON_NAMES("a", "b", "bias", "accumulator"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2,
             ATTRS(fields, defaults)},
    .constant_inputs = 1 << TENON_INPUT_W | 1 << TENON_INPUT_BIAS,
    .infer = infer_gemm,
    .column_axis = column_axis,
    .features = features,
    .scale = scale,
    .operations = operations,
};

const op_descriptor op_igemm = {
    .info = {.name = "igemm",
             .summary = "gemm with the rows of A found through a table",
             .inputs = TENON_NAMES("a", "b", "bias", "accumulator", "table"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 2,
             .fields = fields,
             .field_count = TENON_COUNT(fields) - 1,
             .defaults = &defaults,
             .attrs_size = sizeof defaults},
    .constant_inputs = 1 << TENON_INPUT_W | 1 << TENON_INPUT_BIAS | 1 << TENON_INPUT_TABLE,
    .infer = infer_igemm,
    .check_constants = check_table,
    .column_axis = column_axis,
    .features = features,
    .scale = scale,
    .operations = operations,
};
