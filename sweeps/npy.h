// NumPy's .npy files.
#ifndef TENON_SWEEPS_NPY_H
#define TENON_SWEEPS_NPY_H

#include "support.h"

// Reads a file of either byte order and either axis order, and gives a row-major tensor whose data
// is in `owner`. The parts of complex values become a last axis.
tenon_status npy_read(const char *path, pool *owner, tenon_tensor *out_tensor,
                      bool *out_is_complex);

// NumPy has no bf16 or fp8, so those are widened to f32. Quantized values are their integers.
// With `as_complex`, the last axis is the parts of complex values.
tenon_status npy_write(const char *path, const tenon_tensor *tensor, bool as_complex);

#endif
