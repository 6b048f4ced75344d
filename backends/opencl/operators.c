#include "operators.h"

int32_t operator_rows(const device *on, tenon_kernel *rows) {
  static const tenon_kernel *const others[] = {
      &opencl_add,         &opencl_avg_pool2d, &opencl_chain,
      &opencl_clamp,       &opencl_concat,     &opencl_convert,
      &opencl_elementwise, &opencl_expand,     &opencl_gather,
      &opencl_layer_norm,  &opencl_max_pool2d, &opencl_max_pool2d_grad,
      &opencl_pad,         &opencl_reduce,     &opencl_reshape,
      &opencl_slice,       &opencl_softmax,    &opencl_sparse_lengths_sum,
      &opencl_sum,         &opencl_transpose};
  int32_t count = product_rows(on, rows);
  count += attention_rows(on, rows + count);
  count += fft_rows(on, rows + count);
  for (int32_t i = 0; i < TENON_COUNT(others); i++) rows[count++] = *others[i];
  return count;
}
