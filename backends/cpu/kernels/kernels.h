// The vector kernels. The files of this folder are compiled once for each instruction set, and the
// drivers in the folder above reach them through a vector_kernels table.
#ifndef TENON_CPU_KERNELS_KERNELS_H
#define TENON_CPU_KERNELS_KERNELS_H

#include "kernels/gemm.h"

// y = clamp(a + b), where b may be NULL.
typedef void add_clamp_function(tenon_dtype dtype, const void *a, const void *b,
                                const float clamp[2], void *y, int64_t count);

// Kernel NAME has the type NAME_function.
#define VECTOR_KERNELS(X) X(add_clamp) X(gemm_finish) X(gemm_pack) X(gemm_stage)

#define KERNEL_MEMBER(name) name##_function *(name);
typedef struct vector_kernels {
  VECTOR_KERNELS(KERNEL_MEMBER)
} vector_kernels;

#ifdef ISA
#include "simd/simd.h"
#define DECLARE_KERNEL(name) name##_function FOR_ISA(name);
VECTOR_KERNELS(DECLARE_KERNEL)
#endif

extern const vector_kernels vector_kernels_generic, vector_kernels_avx2, vector_kernels_avx512;

extern const gemm_microkernel gemm_microkernels_generic[], gemm_microkernels_avx2[],
    gemm_microkernels_avx2_vnni[], gemm_microkernels_avx512[], gemm_microkernels_avx512_vnni[],
    gemm_microkernels_avx512_bf16[];

#endif
