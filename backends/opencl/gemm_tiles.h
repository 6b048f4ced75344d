// The matrix kernels' tiles, and the model that chooses among them and splits k.
#ifndef TENON_OPENCL_GEMM_TILES_H
#define TENON_OPENCL_GEMM_TILES_H

#include "products.h"

typedef enum gemm_engine {
  ENGINE_DEPTHWISE,
  ENGINE_SKINNY,
  ENGINE_TILE,
  ENGINE_MMA,  // from here on, tensor cores
  ENGINE_WGMMA,
  ENGINE_TF32X3,
} gemm_engine;

typedef struct tiling {
  const char *name;
  gemm_engine engine;
  int32_t bm, bn, bk;  // of a work-group; bk counts bytes on tensor cores, and else elements
  int32_t tm, tn;      // of a work-item, or of a tensor core's instruction
  int32_t group_size;
  int32_t local_bytes;  // of a standard kernel
  int32_t stages;       // on tensor cores
  int32_t registers;    // the most that a work-item may have on NVIDIA's devices, or 0
  int32_t resident;     // work-groups that a compute unit runs at once

  // Microseconds of one compute unit, fitted on an H100.
  double slice;    // for each slice of each work-group, when there are many
  double latency;  // for each slice, when there are few
  double start;    // for each set of resident work-groups
  double end;      // for each work-group's last stores
} tiling;

// Returns nullptr past the last one.
const tiling *tiling_at(int32_t index);

// The elements of k in a slice.
int32_t slice_depth(const tiling *tile, tenon_dtype dtype);

// Sets the tile counts and the best split of k for the step's tiling, and returns its estimate.
double cut_product(const tenon_step *step, gemm_problem *made);

#endif
