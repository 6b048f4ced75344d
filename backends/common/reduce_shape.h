// A reduction's shape in its simplest form, for the cpu and opencl backends: axes of size 1 are
// dropped, and neighbours that are both kept or both reduced are joined.
#ifndef TENON_COMMON_REDUCE_SHAPE_H
#define TENON_COMMON_REDUCE_SHAPE_H

#include "tenon/backend.h"

enum { MAX_REDUCE_AXES = TENON_MAX_RANK / 2 };

// The innermost comes first. There is at least one, perhaps of size 1.
typedef struct reduce_axes {
  int64_t sizes[MAX_REDUCE_AXES], strides[MAX_REDUCE_AXES];
  int64_t total;
  int32_t count;
} reduce_axes;

typedef struct reduce_shape {
  reduce_axes kept, reduced;
  bool is_along_rows;  // the innermost axis of all is reduced
} reduce_shape;

static inline reduce_shape simplify_reduction(const tenon_node *node) {
  const tenon_list *over = node->attrs;  // the first attribute of reduce and of sum
  const tenon_type *x = &node->inputs[0]->type;
  reduce_shape shape = {{{1}, {1}, 1, 0}, {{1}, {1}, 1, 0}, false};
  const reduce_axes *previous = nullptr;
  int64_t stride = 1;
  for (int32_t axis = x->rank - 1; axis >= 0; stride *= x->shape[axis--]) {
    if (x->shape[axis] == 1) continue;
    reduce_axes *group = &shape.kept;
    for (int32_t i = 0; i < over->count; i++)
      group = over->values[i] == axis ? &shape.reduced : group;
    if (previous == nullptr) shape.is_along_rows = group == &shape.reduced;
    if (group != previous) {
      group->sizes[group->count] = 1;
      group->strides[group->count++] = stride;
    }
    group->sizes[group->count - 1] *= x->shape[axis];
    group->total *= x->shape[axis];
    previous = group;
  }
  shape.kept.count += shape.kept.count == 0;
  shape.reduced.count += shape.reduced.count == 0;
  return shape;
}

// The offset in x of a row-major position among the axes.
static inline int64_t reduce_offset(const reduce_axes *axes, int64_t position) {
  int64_t offset = 0;
  for (int32_t i = 0; i + 1 < axes->count; position /= axes->sizes[i++]) {
    offset += position % axes->sizes[i] * axes->strides[i];
  }
  return offset + position * axes->strides[axes->count - 1];
}

// Both backends turn an element's bits into a signed integer key, so that every function and dtype
// looks for the first greatest key. A float's key is its magnitude, negated where the float is
// negative (for min, positive; for amax, never), so -0 ties with 0. Above these bits it is NaN,
// whose key is the greatest or the least of all.
static inline int64_t infinity_bits(tenon_dtype dtype) {
  if (dtype == TENON_F64) return INT64_C(0x7ff) << 52;
  if (dtype == TENON_F32) return 0x7f800000;
  return dtype == TENON_F16 ? 0x7c00 : 0x7f80;
}

#define REDUCE_DTYPES ((TENON_DTYPES_FLOAT & ~TENON_DTYPES_FP8) | TENON_DTYPE_BIT(TENON_I8))

#endif
