// The vector kernels. The files of this folder are compiled once for each instruction set, and the
// drivers in the folder above reach them through a vector_kernels table.
#ifndef TENON_CPU_KERNELS_KERNELS_H
#define TENON_CPU_KERNELS_KERNELS_H

#include "kernels/attention.h"
#include "kernels/copy.h"
#include "kernels/depthwise.h"
#include "kernels/elementwise.h"
#include "kernels/fft.h"
#include "kernels/gemm.h"
#include "kernels/pool.h"
#include "kernels/reduce.h"
#include "kernels/sparse.h"
#include "kernels/sums.h"
#include "kernels/transpose.h"
#include "kernels/winograd.h"

// clang-format off
#define VECTOR_KERNELS(KERNEL) \
  ATTENTION_KERNELS(KERNEL) \
  COPY_KERNELS(KERNEL) \
  DEPTHWISE_KERNELS(KERNEL) \
  ELEMENTWISE_KERNELS(KERNEL) \
  FFT_KERNELS(KERNEL) \
  GEMM_KERNELS(KERNEL) \
  POOL_KERNELS(KERNEL) \
  REDUCE_KERNELS(KERNEL) \
  SPARSE_KERNELS(KERNEL) \
  SUMS_KERNELS(KERNEL) \
  TRANSPOSE_KERNELS(KERNEL) \
  WINOGRAD_KERNELS(KERNEL)
// clang-format on

#define KERNEL_MEMBER(name) name##_function *(name);
typedef struct vector_kernels {
  int32_t lanes;
  VECTOR_KERNELS(KERNEL_MEMBER)
} vector_kernels;

extern const vector_kernels vector_kernels_generic, vector_kernels_avx2, vector_kernels_avx512;

#endif
