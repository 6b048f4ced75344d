#include <fbgemm/FbgemmEmbedding.h>

extern "C" {
#include "fbgemm_kernel.h"
}

struct fbgemm_kernel {
  const void *table;
  int64_t rows;
  fbgemm::EmbeddingSpMDMKernelSignature<float, int64_t, int64_t>::Type plain;
  fbgemm::EmbeddingSpMDMKernelSignature<uint8_t, int64_t, int64_t>::Type fused;
};

fbgemm_kernel *fbgemm_create(const void *table, int64_t rows, int64_t dim, bool is_fused) {
  auto *kernel = new fbgemm_kernel{table, rows, nullptr, nullptr};
  if (is_fused) {
    kernel->fused = fbgemm::GenerateEmbeddingSpMDM<uint8_t, int64_t, int64_t>(dim, true, false);
  } else {
    kernel->plain = fbgemm::GenerateEmbeddingSpMDM<float, int64_t, int64_t>(dim, true, false);
  }
  return kernel;
}

void fbgemm_sum(const fbgemm_kernel *kernel, int64_t bags, const int64_t *starts,
                const int64_t *indices, const float *weights, float *y) {
  const int64_t count = starts[bags] - starts[0];
  if (kernel->fused) {
    kernel->fused(bags, count, kernel->rows, static_cast<const uint8_t *>(kernel->table), indices,
                  starts, weights, y);
  } else {
    kernel->plain(bags, count, kernel->rows, static_cast<const float *>(kernel->table), indices,
                  starts, weights, y);
  }
}

void fbgemm_destroy(fbgemm_kernel *kernel) {
  delete kernel;
}
