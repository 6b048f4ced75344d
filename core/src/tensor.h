// Tensor types: comparing, printing and copying them.
#ifndef TENON_CORE_TENSOR_H
#define TENON_CORE_TENSOR_H

#include "allocation.h"
#include "tenon/tenon.h"

typedef struct type_text {
  char text[32 + TENON_MAX_RANK * 21];
} type_text;

// Gives, for example, "f32[1,5,5,8]".
type_text print_type(const tenon_type *type);

bool same_shape(const tenon_type *a, const tenon_type *b);

// The least and greatest stored integer of an 8-bit dtype.
static inline int32_t least_code(tenon_dtype dtype) {
  return dtype == TENON_QU8 || dtype == TENON_U8 ? 0 : INT8_MIN;
}

static inline int32_t greatest_code(tenon_dtype dtype) {
  return least_code(dtype) + UINT8_MAX;
}

// How many scales a quantized type has, and one of them. The scale of any other type is 1.
int64_t scale_count(const tenon_type *type);
double scale_at(const tenon_type *type, int64_t channel);

// The multiplier from one quantization to another, held to a finite f32.
float scale_ratio(const tenon_type *from, const tenon_type *to, int64_t channel);

// Makes `owner` hold the channel scales that `type` points to.
tenon_status adopt_type(region *owner, tenon_type *type);

#endif
