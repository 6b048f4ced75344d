// The tile of the microkernels with 1 lane, whose results are dot products along k.
#ifndef TENON_CPU_KERNELS_GEMM_DOTS_H
#define TENON_CPU_KERNELS_GEMM_DOTS_H

#include "kernels/gemm_words.h"

INLINE void multiply_lines(gemm_arithmetic arithmetic, int32_t rows, int32_t columns,
                           const char *const *a, const char *const *b, int64_t word, int64_t count,
                           sum_vector *sums) {
  vi lines[MAX_VECTORS];
  UNROLL for (int32_t j = 0; j < columns; j++) lines[j] = load_lanes(b[j] + 4 * word, 4, count);
  UNROLL for (int32_t i = 0; i < rows; i++) {
    const vi line = load_lanes(a[i] + 4 * word, 4, count);
    UNROLL for (int32_t j = 0; j < columns; j++) sums[i * columns + j] =
        accumulate(arithmetic, sums[i * columns + j], line, lines[j]);
  }
}

// Leaves the total of sums[i] in lane i of sums[0]. `count` is a power of two up to LANES.
INLINE void add_across(gemm_arithmetic arithmetic, int32_t count, sum_vector *sums) {
  UNROLL for (int32_t width = LANES; width > 1; width /= 2, count = (count + 1) / 2) {
    UNROLL for (int64_t i = 0; i < (count + 1) / 2; i++) {
      const vi first = (vi)sums[2 * i];
      const vi second = (vi)sums[2 * i + (count > 1)];
      sums[i] = add_sums(arithmetic, (sum_vector)__builtin_shufflevector(first, second, EVEN_LANES),
                         (sum_vector)__builtin_shufflevector(first, second, ODD_LANES));
    }
  }
}

// Returns the totals, row by row. `rows` times `columns` is at most LANES.
INLINE vi sum_dots(const gemm_block *block, gemm_arithmetic arithmetic, int32_t rows,
                   int32_t columns, int64_t row, int64_t column) {
  const int32_t size = rows * columns;
  const int32_t sets = sets_for(size);
  const int64_t words = block->words;
  const int64_t pitch = block->b_stride != 0 ? block->b_stride : 4 * block->taps * words;
  sum_vector sums[MAX_SUMS];
  UNROLL for (int32_t i = 0; i < MAX_SUMS; i++) sums[i] = (sum_vector){};
  ROLLED for (int64_t tap = 0; tap < block->taps; tap++) {
    OPAQUE(tap);
    const char *a[GEMM_MAX_MR];
    const char *b[MAX_VECTORS];
    UNROLL for (int32_t i = 0; i < rows; i++) a[i] =
        address_of(block->a[tap * block->a_pitch + row + i], block->a_offset);
    UNROLL for (int32_t j = 0; j < columns; j++) b[j] =
        block->b + (column + j) * pitch + 4 * tap * words;
    int64_t word = 0;
    ROLLED for (; word + (int64_t)sets * LANES <= words; word += (int64_t)sets * LANES) {
      OPAQUE(word);
      UNROLL for (int64_t set = 0; set < sets; set++) multiply_lines(
          arithmetic, rows, columns, a, b, word + set * LANES, LANES, sums + set * size);
    }
    UNROLL for (int64_t set = 1; set < sets; set++, word += LANES) {
      if (word + LANES > words) break;
      multiply_lines(arithmetic, rows, columns, a, b, word, LANES, sums + set * size);
    }
    if (word < words) multiply_lines(arithmetic, rows, columns, a, b, word, words - word, sums);
  }
  UNROLL for (int32_t i = size; i < sets * size; i++) sums[i % size] =
      add_sums(arithmetic, sums[i % size], sums[i]);
  add_across(arithmetic, size <= 2 ? size : (size <= 4 ? 4 : 8), sums);
  return (vi)sums[0];
}

INLINE float finish_dot(const gemm_block *block, int64_t row, int64_t column, float sum) {
  if (block->addend != nullptr)
    sum += ((const float *)(block->addend + row * block->addend_stride))[column];
  if (block->clamp == nullptr) return sum;
  sum = sum < block->clamp[0] ? block->clamp[0] : sum;
  return sum > block->clamp[1] ? block->clamp[1] : sum;
}

INLINE void multiply_dots(const gemm_block *block, gemm_arithmetic arithmetic, int32_t rows,
                          int32_t columns, int64_t row, int64_t column, int64_t panels) {
  ROLLED for (; panels > 0; panels--, column += columns) {
    OPAQUE(block);
    const vi totals = sum_dots(block, arithmetic, rows, columns, row, column);
    OPAQUE(block);
    UNROLL for (int64_t i = 0; i < rows; i++) {
      const char *start = block->start + (row + i) * block->start_stride + 4 * column;
      char *out = block->out + (row + i) * block->out_stride + 4 * column;
      UNROLL for (int64_t j = 0; j < columns; j++) {
        if (gemm_is_integer(arithmetic)) {
          ((uint32_t *)out)[j] = ((const uint32_t *)start)[j] + (uint32_t)totals[i * columns + j];
        } else {
          ((float *)out)[j] = finish_dot(block, row + i, column + j,
                                         ((const float *)start)[j] + ((vf)totals)[i * columns + j]);
        }
      }
    }
  }
}

#endif
