#include <string.h>

#include "check/problem.h"
#include "grid/pins.h"

typedef struct sparse_params {
  int64_t rows, dim, bags;
  int64_t bag_size[2];
} sparse_params;

static const sparse_params defaults = {.bag_size = {0, 8}};

static const sparse_params *params_of(const sweep_case *described) {
  return (const sparse_params *)&described->params;
}

static tenon_table_format format_of(const sweep_case *described) {
  return ((const tenon_sparse_lengths_sum_attrs *)&described->attrs)->format;
}

// The length of a pinned list, or -1.
static tenon_status pinned_count(const sweep_case *described, const char *name,
                                 int64_t *out_count) {
  const cJSON *pin = find_pin(described->inputs, name);
  return pin != nullptr && *out_count < 0 ? pin_count(described->scope, pin, out_count) : TENON_OK;
}

// The lengths decide the shape of the indices, so they are drawn with the types. Where the grid
// lists indices or weights and no lengths, those are dealt out evenly.
static tenon_status draw_lengths(const sweep_case *described, problem *out, int32_t *lengths,
                                 int64_t *out_count) {
  const sparse_params *p = params_of(described);
  const cJSON *pin = find_pin(described->inputs, "lengths");
  int64_t count = -1;
  TENON_TRY(pinned_count(described, "indices", &count));
  TENON_TRY(pinned_count(described, "weights", &count));
  const tenon_tensor tensor = {{TENON_I32, 1, {p->bags}}, p->bags, 4 * p->bags};
  if (pin != nullptr)
    TENON_TRY(in_context(pin_read(described->scope, pin, &tensor, lengths), "inputs.lengths"));
  int64_t total = 0;
  for (int64_t bag = 0; bag < p->bags; bag++) {
    if (pin == nullptr) {
      lengths[bag] =
          (int32_t)(count >= 0
                        ? (count + bag) / p->bags
                        : p->bag_size[0] + random_below(out, p->bag_size[1] - p->bag_size[0] + 1));
    }
    total += tenon_max(lengths[bag], 0);
    out->terms = tenon_max(out->terms, lengths[bag]);
  }
  *out_count = count >= 0 ? count : total;
  return TENON_OK;
}

static void spread_by_size(problem_input *input, double size) {
  input->distribution.high = sqrt(1.5 / fmax(size, 1));
  input->distribution.low = -input->distribution.high;
  input->distribution.bits = false;
}

static tenon_status describe(const sweep_case *described, problem *out) {
  const sparse_params *p = params_of(described);
  const tenon_dtype dtype = described->dtype;
  const tenon_table_format format = format_of(described);
  ENSURE(p->bag_size[0] >= 0 && p->bag_size[0] <= p->bag_size[1] && p->bag_size[1] <= INT32_MAX,
         "bag_size must be [least, most], from 0 to below 2^31");
  ENSURE(p->bags >= 0 && p->bags <= 1 << 26 && p->dim >= 0,
         "dim is negative, or bags is not from 0 to 2^26");
  int32_t *lengths = problem_take(out, p->bags, sizeof *lengths);
  int64_t count = 0;
  if (lengths == nullptr) return TENON_OUT_OF_MEMORY;
  TENON_TRY(draw_lengths(described, out, lengths, &count));
  ENSURE(p->rows > 0 || count == 0 || described->expects_error,
         "a table with no rows has nothing to look up");

  const bool is_plain = format == TENON_TABLE_PLAIN;
  const int64_t width = p->dim + (format == TENON_TABLE_FUSED ? 2 * tenon_dtype_size(dtype) : 0);
  const tenon_type column = {dtype, 1, {p->rows}};
  TENON_TRY(problem_add(out, "table",
                        &(tenon_type){is_plain ? dtype : TENON_U8, 2, {p->rows, width}},
                        is_plain ? ROLE_FACTOR : ROLE_MADE, true));
  TENON_TRY(problem_add(out, "indices", &(tenon_type){TENON_I64, 1, {count}}, ROLE_MADE, false));
  TENON_TRY(problem_add(out, "lengths", &(tenon_type){TENON_I32, 1, {p->bags}}, ROLE_MADE, false));
  TENON_TRY(problem_add(out, "weights", &(tenon_type){dtype, 1, {count}}, ROLE_FACTOR, false));
  TENON_TRY(problem_add(out, "scales", format == TENON_TABLE_ROWWISE ? &column : nullptr, ROLE_MADE,
                        true));
  TENON_TRY(problem_add(out, "offsets", format == TENON_TABLE_ROWWISE ? &column : nullptr,
                        ROLE_MADE, true));
  out->inputs[TENON_SPARSE_LENGTHS].storage = lengths;
  spread_by_size(&out->inputs[TENON_SPARSE_TABLE], (double)p->rows * (double)p->dim);
  spread_by_size(&out->inputs[TENON_SPARSE_WEIGHTS], (double)count);
  // A row can be looked up many times, so only the weights make the terms' signs independent.
  out->inputs[TENON_SPARSE_TABLE].repeats = true;
  // Sums in f16 have a prescribed order, so they have one right value.
  const bool in_f16 = ((const tenon_sparse_lengths_sum_attrs *)&described->attrs)->accumulate ==
                      TENON_ACCUMULATE_F16;
  out->judge = in_f16 ? JUDGE_VALUES : JUDGE_SUM;
  out->never_exact = !is_plain && out->terms > 4096;
  return TENON_OK;
}

// Exact rows are whole numbers that span 255 or 510, so that their scale is 1 or 2.
static void draw_row(problem *out, int64_t dim, float *row) {
  enum { CHUNK = 256 };
  const double scale = (double)(1 + random_below(out, 2));
  const double offset = (double)random_below(out, 64) - 160 * scale;
  const distribution whole = {offset, offset + UINT8_MAX * scale, .levels = UINT8_MAX + 1};
  const bool is_exact = out->kind == DATA_EXACT;
  double values[CHUNK];
  for (int64_t first = 0; first < dim; first += CHUNK) {
    const int32_t count = (int32_t)tenon_min(dim - first, CHUNK);
    draw_values(out, is_exact ? &whole : &out->inputs[TENON_SPARSE_TABLE].distribution, count,
                values);
    tenon_narrow(TENON_F32, values, count, row + first);
  }
  if (!is_exact || dim < 2) return;
  const int64_t lowest = random_below(out, dim);
  row[lowest] = (float)whole.low;
  row[(lowest + 1) % dim] = (float)whole.high;
}

// What the grid pins of the table, its scales and its offsets stays as it is.
static tenon_status fill_table(const sweep_case *filled, problem *out) {
  const sparse_params *p = params_of(filled);
  static const int32_t parts[] = {TENON_SPARSE_TABLE, TENON_SPARSE_SCALES, TENON_SPARSE_OFFSETS};
  uint8_t *targets[3];
  for (int32_t i = 0; i < 3; i++) {
    const problem_input *input = &out->inputs[parts[i]];
    targets[i] = input->is_pinned || input->is_absent ? pool_take(out->owner, input->tensor.bytes)
                                                      : input->storage;
    if (targets[i] == nullptr) return out_of_memory();
  }
  // A few rows at a time stay in the cache.
  const int64_t most = tenon_max(4096 / tenon_max(p->dim, 1), 1);
  const int64_t width = out->inputs[TENON_SPARSE_TABLE].tensor.type.shape[1];
  const int64_t size =
      format_of(filled) == TENON_TABLE_ROWWISE ? tenon_dtype_size(filled->dtype) : 0;
  float *values = pool_take(out->owner, most * p->dim * (int64_t)sizeof(float));
  if (values == nullptr) return out_of_memory();
  for (int64_t first = 0; first < p->rows; first += most) {
    const tenon_table_options options = {TENON_SIZED(tenon_table_options),
                                         tenon_min(p->rows - first, most), p->dim,
                                         format_of(filled), filled->dtype};
    for (int64_t row = 0; row < options.rows; row++) draw_row(out, p->dim, values + row * p->dim);
    TENON_TRY(in_context(tenon_quantize_table(values, &options, targets[0] + first * width,
                                              targets[1] + first * size, targets[2] + first * size),
                         "the table from row %" PRId64 " on", first));
  }
  return TENON_OK;
}

static tenon_status fill(const sweep_case *filled, problem *out) {
  const problem_input *indices = &out->inputs[TENON_SPARSE_INDICES];
  for (int64_t i = 0; !indices->is_pinned && i < indices->tensor.elements; i++) {
    ((int64_t *)indices->storage)[i] = random_below(out, tenon_max(params_of(filled)->rows, 1));
  }
  return format_of(filled) == TENON_TABLE_PLAIN ? TENON_OK : fill_table(filled, out);
}

static double magnitude_at(tenon_dtype dtype, const void *data, int64_t index) {
  uint64_t element = 0;
  double value = 0;
  memcpy(&element, (const char *)data + index * tenon_dtype_size(dtype), tenon_dtype_size(dtype));
  tenon_widen(dtype, &element, 1, &value);
  return fabs(value);
}

// A kernel may sum weight * scale * code and weight * offset apart, so each counts as a term.
TENON_VECTORIZED static void add_magnitudes(const sweep_case *measured, const problem *drawn,
                                            int64_t at, double *sums) {
  enum { CHUNK = 128 };
  const tenon_tensor *table = &drawn->inputs[TENON_SPARSE_TABLE].tensor;
  const int64_t dim = params_of(measured)->dim;
  const int64_t row = ((const int64_t *)drawn->inputs[TENON_SPARSE_INDICES].storage)[at];
  const int64_t size = tenon_dtype_size(table->type.dtype);
  const char *stored = (const char *)table->data + row * table->type.shape[1] * size;
  const double weight =
      magnitude_at(measured->dtype, drawn->inputs[TENON_SPARSE_WEIGHTS].storage, at);
  double row_terms[2] = {1, 0};  // the scale and the offset
  for (int32_t i = 0; format_of(measured) != TENON_TABLE_PLAIN && i < 2; i++) {
    row_terms[i] =
        format_of(measured) == TENON_TABLE_FUSED
            ? magnitude_at(measured->dtype, stored + dim, i)
            : magnitude_at(measured->dtype, drawn->inputs[TENON_SPARSE_SCALES + i].storage, row);
  }
  // Rounding weight * scale may underflow, and the code multiplies that error.
  const double factor =
      weight * row_terms[0] + (format_of(measured) != TENON_TABLE_PLAIN ? 0x1p-126 : 0);
  double values[CHUNK];
  for (int64_t first = 0; first < dim; first += CHUNK) {
    const int64_t count = tenon_min(dim - first, CHUNK);
    tenon_widen(table->type.dtype, stored + first * size, count, values);
    for (int64_t j = 0; j < count; j++)
      sums[first + j] += factor * fabs(values[j]) + weight * row_terms[1];
  }
}

static tenon_status magnitudes(const sweep_case *measured, problem *drawn, double *out) {
  const sparse_params *p = params_of(measured);
  const int32_t *lengths = drawn->inputs[TENON_SPARSE_LENGTHS].storage;
  memset(out, 0, p->bags * p->dim * sizeof *out);
  int64_t at = 0;
  for (int64_t bag = 0; bag < p->bags && p->dim > 0; bag++) {
    for (int32_t i = 0; i < lengths[bag]; i++)
      add_magnitudes(measured, drawn, at++, out + bag * p->dim);
  }
  return TENON_OK;
}

static const tenon_field fields[] = {
    TENON_INT_FIELD(sparse_params, rows, 1, 0),
    TENON_INT_FIELD(sparse_params, dim, 1, 0),
    TENON_INT_FIELD(sparse_params, bags, 1, 0),
    TENON_INT_FIELD(sparse_params, bag_size, 2, 0),
};

const case_builder sparse_lengths_sum_cases = {"sparse_lengths_sum",
                                               PARAMS(fields, defaults),
                                               .required = TENON_NAMES("rows", "dim", "bags"),
                                               .describe = describe,
                                               .fill = fill,
                                               .magnitudes = magnitudes};
