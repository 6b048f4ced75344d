#ifndef TENON_OPENCL_PRODUCTS_H
#define TENON_OPENCL_PRODUCTS_H

#include "launch.h"

// describe_product leaves out the tiles, the split of k, and the copies.
typedef struct gemm_problem {
  gemm_params params;
  int32_t a_form;
  bool b_along_k;
  int64_t largest;  // index that the kernel forms, beyond the tensors' own
  realign_params copies;
} gemm_problem;

// The operators that multiply matrices. Returns nullptr past the last one.
const char *product_name(int32_t index);
gemm_problem describe_product(const tenon_node *node);

#endif
