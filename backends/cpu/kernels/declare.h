// Each family of kernels has a header with a list of them. Kernel NAME has the type NAME_function,
// and a copy for each instruction set, which only the files of this folder see.
#ifndef TENON_CPU_KERNELS_DECLARE_H
#define TENON_CPU_KERNELS_DECLARE_H

#include "tenon/backend.h"

#ifdef ISA
#include "simd/simd.h"
#define DECLARE_KERNEL(name) name##_function FOR_ISA(name);
#define DECLARE_KERNELS(list) list(DECLARE_KERNEL)
#else
#define DECLARE_KERNELS(list)
#endif

#endif
