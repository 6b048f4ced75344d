// FBGEMM's embedding sums, whose own interface is C++.
#ifndef TENON_BENCH_FBGEMM_KERNEL_H
#define TENON_BENCH_FBGEMM_KERNEL_H

#include <stdint.h>

typedef struct fbgemm_kernel fbgemm_kernel;

// For a table in f32, or in bytes with an f32 scale and offset after each row.
fbgemm_kernel *fbgemm_create(const void *table, int64_t rows, int64_t dim, bool is_fused);
// `starts` has an entry past the last bag. `indices` and `weights` begin with the first bag's.
void fbgemm_sum(const fbgemm_kernel *kernel, int64_t bags, const int64_t *starts,
                const int64_t *indices, const float *weights, float *y);
void fbgemm_destroy(fbgemm_kernel *kernel);

#endif
