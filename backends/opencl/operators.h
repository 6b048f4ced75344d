// The backend's rows. opencl.c fills in struct_size and release.
#ifndef TENON_OPENCL_OPERATORS_H
#define TENON_OPENCL_OPERATORS_H

#include "launch.h"

#define OPENCL_REAL_DTYPES (TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPES_HALF)

extern const tenon_kernel opencl_add, opencl_avg_pool2d, opencl_chain, opencl_clamp, opencl_concat,
    opencl_convert, opencl_elementwise, opencl_expand, opencl_gather, opencl_layer_norm,
    opencl_max_pool2d, opencl_max_pool2d_grad, opencl_pad, opencl_reduce, opencl_reshape,
    opencl_slice, opencl_softmax, opencl_sparse_lengths_sum, opencl_sum, opencl_transpose;

// Writes the rows of the operators that multiply matrices, and returns how many.
int32_t product_rows(const device *on, tenon_kernel *rows);

// The same for attention, and for the Fourier transform.
int32_t attention_rows(const device *on, tenon_kernel *rows);
int32_t fft_rows(const device *on, tenon_kernel *rows);

// Writes the built-in rows, best first, and returns their count.
int32_t operator_rows(const device *on, tenon_kernel *rows);

#endif
