#include "kernels/kernels.h"

#define KERNEL_ENTRY(name) FOR_ISA(name),
const vector_kernels FOR_ISA(vector_kernels) = {LANES, VECTOR_KERNELS(KERNEL_ENTRY)};
