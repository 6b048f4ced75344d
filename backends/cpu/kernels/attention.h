// What lies between and after the two products of attention.
#ifndef TENON_CPU_KERNELS_ATTENTION_H
#define TENON_CPU_KERNELS_ATTENTION_H

#include "kernels/declare.h"

enum { ATTENTION_ROWS = 48 };

// Up to ATTENTION_ROWS queries of one head. Rows of f32 have room for whole vectors, and strides
// count elements.
typedef struct attention_strip {
  tenon_dtype dtype;
  int64_t rows, keys, width;
  float scale;
  const void *mask;
  int64_t mask_strides[2];  // to the next row, and to the next key
  float *scores;
  int64_t scores_stride;
  float *means;
  int64_t means_stride;
  void *y;
  int64_t y_stride;
  float divisors[ATTENTION_ROWS];
} attention_strip;

// Turns the scores into weights, which add up to the divisors.
typedef void attention_weigh_function(attention_strip *strip);
// Stores the means over the divisors.
typedef void attention_store_function(const attention_strip *strip);

#define ATTENTION_KERNELS(KERNEL) \
  KERNEL(attention_store)         \
  KERNEL(attention_weigh)
DECLARE_KERNELS(ATTENTION_KERNELS)

#endif
