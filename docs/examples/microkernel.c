// A 4x8 f32 GEMM microkernel of the usual kind, with its packing routine. It knows nothing of
// Tenon: microkernel.json describes both functions.
#include <stddef.h>

enum { MR = 4, NR = 8 };

typedef struct limits {
  float low, high;
} limits;

void pack_f32_8(size_t n, size_t k, const float *b, const float *bias, float *packed);
void gemm_f32_4x8(size_t rows, size_t n, size_t k, const float *a, size_t a_stride, const float *w,
                  float *c, size_t cm_stride, size_t cn_stride, const limits *clamp);

// For each NR rows of b [n,k]: their biases, then their values as [k][NR].
void pack_f32_8(size_t n, size_t k, const float *b, const float *bias, float *packed) {
  for (size_t j = 0; j < n; j++) {
    float *column = packed + j / NR * NR * (k + 1) + j % NR;
    column[0] = bias != nullptr ? bias[j] : 0;
    for (size_t p = 0; p < k; p++) column[(p + 1) * NR] = b[j * k + p];
  }
}

// Computes up to MR rows of C, NR columns at a time. Strides count elements.
void gemm_f32_4x8(size_t rows, size_t n, size_t k, const float *a, size_t a_stride, const float *w,
                  float *c, size_t cm_stride, size_t cn_stride, const limits *clamp) {
  for (size_t block = 0; block * NR < n; block++, w += NR * (k + 1)) {
    float sums[MR][NR];
    for (size_t i = 0; i < MR; i++) {
      for (size_t j = 0; j < NR; j++) sums[i][j] = w[j];
    }
    for (size_t p = 0; p < k; p++) {
      for (size_t i = 0; i < MR; i++) {
        const float value = a[(i < rows ? i : 0) * a_stride + p];
        for (size_t j = 0; j < NR; j++) sums[i][j] += value * w[(p + 1) * NR + j];
      }
    }
    for (size_t i = 0; i < rows; i++) {
      for (size_t j = 0; j < NR && block * NR + j < n; j++) {
        const float raised = sums[i][j] < clamp->low ? clamp->low : sums[i][j];
        c[i * cm_stride + block * cn_stride + j] = raised > clamp->high ? clamp->high : raised;
      }
    }
  }
}
