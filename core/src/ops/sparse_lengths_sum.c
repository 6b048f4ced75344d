#include "ops/op.h"

static const tenon_sparse_lengths_sum_attrs defaults = TENON_SPARSE_LENGTHS_SUM_DEFAULTS;
static const char *const formats[] = {"plain", "rowwise", "fused", nullptr};
static const char *const accumulators[] = {"f32", "f16", nullptr};

static const tenon_field fields[] = {
    TENON_WORD_FIELD(tenon_sparse_lengths_sum_attrs, format, formats),
    TENON_WORD_FIELD(tenon_sparse_lengths_sum_attrs, accumulate, accumulators),
};

static tenon_status check_row_inputs(const tenon_node *sum, tenon_dtype dtype) {
  const tenon_sparse_lengths_sum_attrs *attrs = sum->attrs;
  const tenon_type column = {dtype, 1, {sum->inputs[TENON_SPARSE_TABLE]->type.shape[0]}};
  for (int32_t i = TENON_SPARSE_SCALES; i <= TENON_SPARSE_OFFSETS; i++) {
    REQUIRE((sum->inputs[i] != nullptr) == (attrs->format == TENON_TABLE_ROWWISE),
            "the rowwise format, and no other, has scales and offsets as inputs");
    if (sum->inputs[i] != nullptr)
      TENON_TRY(check_type(op_sparse_lengths_sum.info.inputs[i], sum->inputs[i], &column));
  }
  return TENON_OK;
}

static tenon_status infer(const tenon_node *sum, inference *result) {
  const tenon_sparse_lengths_sum_attrs *attrs = sum->attrs;
  const tenon_tensor *table = sum->inputs[TENON_SPARSE_TABLE];
  const tenon_tensor *lengths = sum->inputs[TENON_SPARSE_LENGTHS];
  const tenon_tensor *weights = sum->inputs[TENON_SPARSE_WEIGHTS];
  const tenon_dtype dtype = weights->type.dtype;
  TENON_TRY(check_rank("table", table, 2));
  TENON_TRY(check_rank("weights", weights, 1));
  TENON_TRY(
      check_dtype("weights", weights, TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPE_BIT(TENON_F16)));
  TENON_TRY(check_dtype("table", table,
                        TENON_DTYPE_BIT(attrs->format == TENON_TABLE_PLAIN ? dtype : TENON_U8)));
  TENON_TRY(check_type("indices", sum->inputs[TENON_SPARSE_INDICES],
                       &(tenon_type){TENON_I64, 1, {weights->elements}}));
  TENON_TRY(check_type("lengths", lengths, &(tenon_type){TENON_I32, 1, {lengths->elements}}));
  TENON_TRY(check_row_inputs(sum, dtype));
  REQUIRE(attrs->accumulate == TENON_ACCUMULATE_F32 || dtype == TENON_F16,
          "sums in f16 need f16 weights");
  REQUIRE(lengths->elements > 0 || weights->elements == 0,
          "there are %" PRId64 " indices, but no bags", weights->elements);
  const int64_t dim =
      table->type.shape[1] - (attrs->format == TENON_TABLE_FUSED ? 2 * tenon_dtype_size(dtype) : 0);
  REQUIRE(dim >= 0, "the rows of %s have no room for a scale and an offset",
          print_type(&table->type).text);
  result->types[0] = (tenon_type){dtype, 2, {lengths->elements, dim}};
  return TENON_OK;
}

static double operations(const tenon_node *sum) {
  return 2 * (double)sum->inputs[TENON_SPARSE_INDICES]->elements *
         (double)sum->outputs[0]->type.shape[1];
}

// Of the table, only the rows that are looked up.
static double bytes(const tenon_node *sum) {
  const tenon_tensor *const *inputs = sum->inputs;
  const double rows = (double)tenon_max(inputs[TENON_SPARSE_TABLE]->type.shape[0], 1);
  double total = (double)sum->outputs[0]->bytes;
  for (int32_t i = 0; i < sum->input_count; i++) {
    const bool by_row = i == TENON_SPARSE_TABLE || i >= TENON_SPARSE_SCALES;
    const double share =
        by_row ? fmin((double)inputs[TENON_SPARSE_INDICES]->elements / rows, 1) : 1;
    if (inputs[i] != nullptr) total += share * (double)inputs[i]->bytes;
  }
  return total;
}

const op_descriptor op_sparse_lengths_sum = {
    .info = {.name = "sparse_lengths_sum",
             .summary = "weighted sums of a table's rows, in bags",
             .inputs = TENON_NAMES("table", "indices", "lengths", "weights", "scales", "offsets"),
             .outputs = TENON_NAMES("y"),
             .required_inputs = 4,
             ATTRS(fields, defaults)},
    .infer = infer,
    .operations = operations,
    .bytes = bytes,
};
