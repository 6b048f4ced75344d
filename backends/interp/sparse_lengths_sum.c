#include <string.h>

#include "interp.h"

// The address need not be aligned.
static double read_stored(const operands *values, tenon_dtype dtype, const char *from) {
  uint64_t element = 0;
  double value = 0;
  memcpy(&element, from, tenon_dtype_size(dtype));
  values->host->widen(dtype, &element, 1, &value);
  return value;
}

enum { CHUNK = 128 };

static void round_to_f16(const operands *values, double *chunk, int64_t count) {
  uint16_t halves[CHUNK];
  values->host->narrow(TENON_F16, chunk, count, halves);
  values->host->widen(TENON_F16, halves, count, chunk);
}

TENON_VECTORIZED static void add_row(const operands *values, int64_t row, double weight,
                                     double *y) {
  const tenon_sparse_lengths_sum_attrs *attrs = values->node->attrs;
  const tenon_type *table = &values->node->inputs[TENON_SPARSE_TABLE]->type;
  const tenon_type *result = &values->node->outputs[0]->type;
  const int64_t dim = result->shape[1];
  const int64_t size = tenon_dtype_size(table->dtype);
  const char *stored =
      (const char *)values->call->inputs[TENON_SPARSE_TABLE].data + row * table->shape[1] * size;
  double scale = 1;
  double offset = 0;
  if (attrs->format == TENON_TABLE_ROWWISE) {
    scale = values->inputs[TENON_SPARSE_SCALES][row];
    offset = values->inputs[TENON_SPARSE_OFFSETS][row];
  } else if (attrs->format == TENON_TABLE_FUSED) {
    scale = read_stored(values, result->dtype, stored + dim);
    offset = read_stored(values, result->dtype, stored + dim + tenon_dtype_size(result->dtype));
  }
  double chunk[CHUNK];
  const bool in_f16 = attrs->accumulate == TENON_ACCUMULATE_F16;
  for (int64_t first = 0; first < dim; first += CHUNK) {
    const int64_t count = tenon_min(dim - first, CHUNK);
    values->host->widen(table->dtype, stored + first * size, count, chunk);
    for (int64_t j = 0; j < count; j++) {
      const double value = chunk[j] * scale + offset;
      chunk[j] = in_f16 ? (float)weight * (float)value : weight * value;
    }
    if (in_f16) round_to_f16(values, chunk, count);
    for (int64_t j = 0; j < count; j++) y[first + j] += chunk[j];
    if (in_f16) round_to_f16(values, y + first, count);
  }
}

tenon_status interp_sparse_lengths_sum(const operands *values) {
  const tenon_node *node = values->node;
  const int64_t *indices = values->call->inputs[TENON_SPARSE_INDICES].data;
  const double *lengths = values->inputs[TENON_SPARSE_LENGTHS];
  const int64_t bags = node->outputs[0]->type.shape[0];
  const int64_t dim = node->outputs[0]->type.shape[1];
  int64_t total = 0;
  for (int64_t bag = 0; bag < bags; bag++) {
    if (lengths[bag] < 0)
      return values->host->reject(node, TENON_FAULT_LENGTH, bag, (int64_t)lengths[bag]);
    total += (int64_t)lengths[bag];
  }
  if (total != node->inputs[TENON_SPARSE_INDICES]->elements)
    return values->host->reject(node, TENON_FAULT_TOTAL, bags - 1, total);

  int64_t at = 0;
  for (int64_t bag = 0; bag < bags; bag++) {
    double *y = values->outputs[0] + bag * dim;
    for (int64_t j = 0; j < dim; j++) y[j] = 0;
    for (const int64_t end = at + (int64_t)lengths[bag]; at < end; at++) {
      if (indices[at] < 0 || indices[at] >= node->inputs[TENON_SPARSE_TABLE]->type.shape[0]) {
        return values->host->reject(node, TENON_FAULT_ROW, at, indices[at]);
      }
      add_row(values, indices[at], values->inputs[TENON_SPARSE_WEIGHTS][at], y);
    }
  }
  return TENON_OK;
}
