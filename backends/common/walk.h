// Operands that are stepped through together, for the cpu and opencl backends. Axes of size 1 are
// dropped, and neighbours are joined where every operand allows it.
#ifndef TENON_COMMON_WALK_H
#define TENON_COMMON_WALK_H

#include "tenon/backend.h"

#define INTEGER_DTYPES                                                                  \
  (TENON_DTYPE_BIT(TENON_I8) | TENON_DTYPE_BIT(TENON_U8) | TENON_DTYPE_BIT(TENON_I32) | \
   TENON_DTYPE_BIT(TENON_I64))
#define ELEMENTWISE_DTYPES \
  (TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPES_HALF | TENON_DTYPE_BIT(TENON_BOOL) | INTEGER_DTYPES)

// The innermost axis comes first, and those from `rank` on have size 1. All is in elements.
typedef struct walk {
  int32_t rank;
  int64_t total;
  int64_t sizes[TENON_MAX_RANK];
  int64_t strides[TENON_CHAIN_INPUTS][TENON_MAX_RANK];
  int64_t starts[TENON_CHAIN_INPUTS];
} walk;

static inline walk start_walk(void) {
  return (walk){0, 1, {1, 1, 1, 1, 1, 1, 1, 1}};
}

// Adds an axis outside the others.
static inline void extend_walk(walk *grown, int64_t size,
                               const int64_t strides[TENON_CHAIN_INPUTS]) {
  if (size == 1) return;
  const int32_t last = grown->rank - 1;
  bool joins = last >= 0;
  for (int32_t i = 0; joins && i < TENON_CHAIN_INPUTS; i++)
    joins = strides[i] == grown->strides[i][last] * grown->sizes[last];
  for (int32_t i = 0; !joins && i < TENON_CHAIN_INPUTS; i++)
    grown->strides[i][grown->rank] = strides[i];
  grown->rank += !joins;
  grown->sizes[grown->rank - 1] *= size;
  grown->total *= size;
}

// Where an operand is at a row-major position among the axes from `axis` on.
static inline int64_t walk_offset(const walk *over, int32_t which, int32_t axis, int64_t position) {
  int64_t offset = over->starts[which];
  for (; axis + 1 < over->rank; position /= over->sizes[axis++])
    offset += position % over->sizes[axis] * over->strides[which][axis];
  return offset + position * over->strides[which][axis];
}

// The elements from one position along an axis to the next.
static inline int64_t axis_stride(const tenon_type *type, int64_t axis) {
  int64_t stride = 1;
  while (++axis < type->rank) stride *= type->shape[axis];
  return stride;
}

static inline int64_t broadcast_stride(const tenon_type *x, const tenon_type *y, int32_t axis) {
  axis -= y->rank - x->rank;
  return axis >= 0 && x->shape[axis] != 1 ? axis_stride(x, axis) : 0;
}

// Over the result of an elementwise node, in its order. The operands are the node's inputs.
static inline walk walk_broadcast(const tenon_node *node) {
  const tenon_type *y = &node->outputs[0]->type;
  walk made = start_walk();
  for (int32_t axis = y->rank - 1; axis >= 0; axis--) {
    int64_t strides[TENON_CHAIN_INPUTS] = {};
    for (int32_t i = 0; i < node->input_count && node->inputs[i] != nullptr; i++)
      strides[i] = broadcast_stride(&node->inputs[i]->type, y, axis);
    extend_walk(&made, y->shape[axis], strides);
  }
  return made;
}

enum { WALK_FROM, WALK_TO };

// Over the elements that slice, transpose, expand, reshape or pad copies. If the source is dense
// along an axis but the innermost, that comes second.
static inline walk walk_copy(const tenon_node *node) {
  const tenon_type *x = &node->inputs[0]->type;
  const tenon_type *y = &node->outputs[0]->type;
  walk made = start_walk();
  for (int32_t axis = y->rank - 1; axis >= 0; axis--) {
    int64_t size = y->shape[axis];
    int64_t strides[TENON_CHAIN_INPUTS] = {axis_stride(y, axis), axis_stride(y, axis)};
    if (strcmp(node->op, "slice") == 0) {
      const tenon_slice_attrs *attrs = node->attrs;
      strides[WALK_FROM] = axis_stride(x, axis) * (size > 1 ? attrs->step.values[axis] : 0);
      made.starts[WALK_FROM] += axis_stride(x, axis) * attrs->start.values[axis];
    } else if (strcmp(node->op, "transpose") == 0) {
      strides[WALK_FROM] =
          axis_stride(x, ((const tenon_transpose_attrs *)node->attrs)->order.values[axis]);
    } else if (strcmp(node->op, "expand") == 0) {
      strides[WALK_FROM] = broadcast_stride(x, y, axis);
    } else if (strcmp(node->op, "pad") == 0) {
      size = x->shape[axis];
      strides[WALK_FROM] = axis_stride(x, axis);
      made.starts[WALK_TO] +=
          strides[WALK_TO] * ((const tenon_pad_attrs *)node->attrs)->before.values[axis];
    }
    extend_walk(&made, size, strides);
  }
  const walk plain = made;
  for (int32_t axis = 2; axis < made.rank; axis++) {
    if (plain.strides[WALK_FROM][axis] != 1) continue;
    made.sizes[1] = plain.sizes[axis];
    made.sizes[axis] = plain.sizes[1];
    for (int32_t side = WALK_FROM; side <= WALK_TO; side++) {
      made.strides[side][1] = plain.strides[side][axis];
      made.strides[side][axis] = plain.strides[side][1];
    }
    break;
  }
  return made;
}

// Whether a copy reads along its second axis, and writes along its first.
static inline bool walk_transposes(const walk *copy) {
  return copy->strides[WALK_FROM][1] == 1 && copy->strides[WALK_FROM][0] > 1 &&
         copy->strides[WALK_TO][0] == 1;
}

// The element that pad puts around x.
static inline uint64_t pad_bits(const tenon_step *step) {
  const tenon_type *y = &step->node->outputs[0]->type;
  double value = ((const tenon_pad_attrs *)step->node->attrs)->value;
  if (y->quantization.zero_point != 0) value = y->quantization.zero_point;
  uint64_t bits = 0;
  step->host->narrow(y->dtype, &value, 1, &bits);
  return bits;
}

#endif
