// What the drivers of the CPU backend share.
#ifndef TENON_CPU_CPU_H
#define TENON_CPU_CPU_H

#include "kernels/kernels.h"

// What a row's `data` points to.
typedef struct cpu_variant {
  const vector_kernels *kernels;
  const gemm_microkernel *microkernel;  // a product's own, and else the set's first for f32
  int32_t winograd_size;
  char name[40];
} cpu_variant;

static inline const cpu_variant *variant_of(const tenon_step *step) {
  return step->kernel->data;
}

static inline const vector_kernels *kernels_of(const tenon_call *call) {
  return variant_of(call->step)->kernels;
}

// Patterns for the table. These get a row for each microkernel, with its name, dtypes and tile:
extern const tenon_kernel cpu_conv2d, cpu_fully_connected, cpu_gemm, cpu_igemm, cpu_matmul,
    cpu_winograd;
// and these a row for each instruction set, named after it:
extern const tenon_kernel cpu_add, cpu_attention, cpu_avg_pool2d, cpu_chain, cpu_clamp, cpu_concat,
    cpu_convert, cpu_depthwise, cpu_elementwise, cpu_expand, cpu_fft, cpu_gather, cpu_layer_norm,
    cpu_max_pool2d, cpu_max_pool2d_grad, cpu_pad, cpu_reduce, cpu_reshape, cpu_slice, cpu_softmax,
    cpu_sparse_lengths_sum, cpu_sum, cpu_transpose;

// This one needs AVX2.
extern const tenon_kernel cpu_row_product;

#define CPU_REAL_DTYPES (TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPES_HALF)

// Bytes of L2 cache that one core has.
int64_t cpu_cache_bytes(void);

// Whether the cores take each vector in two halves, and so twice the cycles that cost models count.
static inline bool cpu_halves_vectors(void) {
#ifdef __x86_64__
  return __builtin_cpu_is("znver1");
#else
  return false;
#endif
}

static inline double cpu_real_cycles(double counted) {
  return cpu_halves_vectors() ? 2 * counted : counted;
}

// How many threads pay for themselves on work that takes one core `cycles`.
int32_t cpu_threads_for(const tenon_host *host, double cycles);
// Into how many ranges they cut it, so that a quick one can take some over from a slow one.
int64_t cpu_ranges_for(double cycles, int32_t threads);

// Gets the items from `begin` to before `end`.
typedef void cpu_range_function(const void *argument, int64_t begin, int64_t end, int32_t thread);

// Splits `count` items, which take `cycles` in all, into ranges of a multiple of `grain`, and runs
// them on cpu_threads_for(host, cycles) threads.
void cpu_for_ranges(const tenon_host *host, int64_t count, int64_t grain, double cycles,
                    cpu_range_function *function, const void *argument);

// From one thread's scratch area to the next. A page between them keeps each core's prefetchers off
// the lines that its neighbour writes.
static inline int64_t cpu_scratch_bytes(int64_t bytes, int32_t threads) {
  return tenon_round_up(bytes, 64) + (threads > 1 ? 4096 : 0);
}

// A guess at the cycles that a pass over memory takes.
static inline double cpu_memory_cycles(int64_t bytes) {
  return (double)bytes / 16;
}

// Makes a copy of `state` the step's.
tenon_status cpu_keep_state(tenon_step *step, const void *state, size_t size);

// Frees a step's state.
void cpu_release(tenon_step *step);

#endif
