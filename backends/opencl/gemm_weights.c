#include "gemm_weights.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16 };

typedef struct packing_job {
  const tenon_tensor *b;
  const weight_layout *layout;
  int64_t tail_offset, tail_bytes;
  unsigned char *tail;  // the multipliers, then the bias
} packing_job;

static void fill(const void *argument, void *packed) {
  const packing_job *job = argument;
  const weight_layout *layout = job->layout;
  const int64_t size = tenon_dtype_size(job->b->type.dtype);
  const char *from = job->b->data;
  char *to = packed;
  if (layout->is_transposed) {
    for (int64_t i = 0; i < job->b->elements; i++)
      memcpy(to + (i % layout->length * layout->rows + i / layout->length) * size, from + i * size,
             size);
  } else {
    for (int64_t i = 0; i < layout->rows; i++)
      memcpy(to + i * layout->stride * size, from + i * layout->length * size,
             layout->length * size);
  }
  memcpy(to + job->tail_offset, job->tail, job->tail_bytes);
}

// Steps share a packed B if its layouts have the same name, so that spells out the tail.
static char *name_layout(const packing_job *job) {
  enum { HEAD_SIZE = 96 };
  char *name = calloc(HEAD_SIZE + 2 * job->tail_bytes, 1);
  if (name == nullptr) return nullptr;
  char *next =
      name + snprintf(name, HEAD_SIZE, "%jd rows %jd apart, %d ", (intmax_t)job->layout->rows,
                      (intmax_t)job->layout->stride, job->layout->is_transposed);
  for (int64_t i = 0; i < job->tail_bytes; i++) {
    *next++ = (char)('a' + job->tail[i] / 16);
    *next++ = (char)('a' + job->tail[i] % 16);
  }
  return name;
}

tenon_status pack_weights(tenon_step *step, const weight_layout *layout, operand *out_bias,
                          operand *out_multipliers) {
  const tenon_node *node = step->node;
  const int64_t scaling_bytes = node->scaling.count * (int64_t)sizeof(float);
  *out_bias = (operand){OPERAND_INPUT, TENON_INPUT_BIAS};
  *out_multipliers = (operand){scaling_bytes > 0 ? OPERAND_TABLE : OPERAND_NONE};
  if (layout->rows == 0) return scaling_bytes > 0 ? plan_multipliers(step) : TENON_OK;

  const tenon_tensor *b = node->inputs[1];
  const tenon_tensor *bias =
      (node->features & TENON_FEATURE_BIAS) != 0 ? node->inputs[TENON_INPUT_BIAS] : nullptr;
  const int64_t bias_bytes = bias != nullptr && bias->data != nullptr ? bias->bytes : 0;
  const int64_t bias_offset = tenon_round_up(scaling_bytes, ALIGNMENT);
  packing_job job = {
      b, layout,
      tenon_round_up(layout->rows * layout->stride * tenon_dtype_size(b->type.dtype), ALIGNMENT),
      bias_offset + bias_bytes};
  if (job.tail_bytes == 0 && layout->stride == layout->length && !layout->is_transposed)
    return TENON_OK;
  job.tail = calloc(job.tail_bytes + 1, 1);
  if (job.tail != nullptr && scaling_bytes > 0) {
    memcpy(job.tail, node->scaling.multipliers, scaling_bytes);
    *out_multipliers = (operand){OPERAND_INPUT, 1, job.tail_offset};
  }
  if (job.tail != nullptr && bias_bytes > 0) {
    memcpy(job.tail + bias_offset, bias->data, bias_bytes);
    *out_bias = (operand){OPERAND_INPUT, 1, job.tail_offset + bias_offset};
  }
  char *name = job.tail != nullptr ? name_layout(&job) : nullptr;
  const tenon_packing packing = {name, job.tail_offset + job.tail_bytes, fill, &job};
  const tenon_status status = name != nullptr
                                  ? step->host->pack(step, 1, &packing)
                                  : step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  free(name);
  free(job.tail);
  return status;
}
