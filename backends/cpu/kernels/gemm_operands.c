// Putting A and B in the form that the microkernel reads.
#include "kernels/gemm.h"
#include "simd/formats.h"

// Loads the square at (row, column) as one vector a row, with each element XORed by `flip`. What
// lies outside the matrix is 0.
INLINE void load_square(const gemm_matrix *matrix, int32_t size, int32_t flip, int64_t row,
                        int64_t column, vi square[LANES]) {
  const bool by_rows = matrix->column_stride == 1;
  const int64_t lines = by_rows ? matrix->rows - row : matrix->columns - column;
  const int64_t length = by_rows ? matrix->columns - column : matrix->rows - row;
  const int64_t stride = (by_rows ? matrix->row_stride : matrix->column_stride) * size;
  const char *first =
      matrix->data + (row * matrix->row_stride + column * matrix->column_stride) * size;
  const vi inside = first_lanes(length);
  const vi flips = splat_int(size == 1 ? flip : 0);
  if (lines >= LANES && length >= LANES) {
    UNROLL for (int64_t i = 0; i < LANES; i++) {
      square[i] = load_lanes(first + i * stride, size, LANES) ^ flips;
    }
  } else if (lines >= LANES &&
             matrix->end - first >= (LANES - 1) * stride + (int64_t)LANES * size) {
    UNROLL for (int64_t i = 0; i < LANES; i++) {
      square[i] = (load_lanes(first + i * stride, size, LANES) ^ flips) & inside;
    }
  } else {
    UNROLL for (int64_t i = 0; i < LANES; i++) {
      square[i] = i < lines ? (load_lanes(first + i * stride, size, length) ^ flips) & inside
                            : splat_int(0);
    }
  }
  if (!by_rows) transpose(square);
}

// `count` includes the padding of a row's last word.
INLINE vi stage_lanes(gemm_arithmetic arithmetic, vi values, vi zero, char *to, int64_t count) {
  if (arithmetic == GEMM_F16) values = (vi)from_f16(values);
  if (arithmetic == GEMM_BF16) values = (vi)from_bf16(values);
  if (arithmetic == GEMM_I16) values -= zero;
  store_lanes(to, 4 / gemm_kr(arithmetic), count, values);
  return values;
}

INLINE void stage(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to, int64_t to_stride) {
  const int64_t staged_size = 4 / gemm_kr(arithmetic);
  const int64_t padded = tenon_round_up(a->columns, gemm_kr(arithmetic));
  // Bytes are made unsigned, which moves a signed zero point by 128.
  const int32_t flip = a->is_unsigned ? 0 : 0x80;
  for (int64_t row = 0; row < a->rows; row += LANES, to += LANES * to_stride) {
    const int64_t rows = tenon_min(a->rows - row, LANES);
    vi sums[LANES] = {{0}};
    for (int64_t k = 0; k < a->columns; k += LANES) {
      vi square[LANES];
      load_square(a, gemm_element_bytes(arithmetic), flip, row, k, square);
      const vi zero = first_lanes(a->columns - k) & (a->zero_point + flip);
      UNROLL for (int64_t i = 0; i < LANES; i++) {
        if (i == rows) break;
        char *word = to + i * to_stride + k * staged_size;
        sums[i] =
            add_ints(sums[i], padded - k >= LANES
                                  ? stage_lanes(arithmetic, square[i], zero, word, LANES)
                                  : stage_lanes(arithmetic, square[i], zero, word, padded - k));
      }
    }
    for (int64_t i = 0; gemm_is_integer(arithmetic) && a->wants_sums && i < rows; i++) {
      const int32_t sum = sum_lanes(sums[i]);
      memcpy(to + i * to_stride + padded * staged_size, &sum, sizeof sum);
    }
  }
}

void FOR_ISA(gemm_stage)(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                         int64_t to_stride) {
  const gemm_matrix matrix = *a;
  switch (arithmetic) {
    case GEMM_F32: stage(GEMM_F32, &matrix, to, to_stride); break;
    case GEMM_F16: stage(GEMM_F16, &matrix, to, to_stride); break;
    case GEMM_BF16: stage(GEMM_BF16, &matrix, to, to_stride); break;
    case GEMM_BF16_DOT: stage(GEMM_BF16_DOT, &matrix, to, to_stride); break;
    case GEMM_I16_WIDE:
    case GEMM_I16: stage(GEMM_I16, &matrix, to, to_stride); break;
    case GEMM_VNNI: stage(GEMM_VNNI, &matrix, to, to_stride); break;
  }
}

// Stores the first `words` words of a square, and returns the sums of its columns.
INLINE vi store_square(gemm_arithmetic arithmetic, const vi square[LANES], int64_t words, char *to,
                       int64_t word_bytes) {
  const int32_t kr = gemm_kr(arithmetic);
  vi sums = {0};
  const int64_t square_words = LANES / kr;
  UNROLL for (int64_t word = 0; word < square_words; word++) {
    vu lanes = {0};
    UNROLL for (int32_t i = 0; i < kr; i++) {
      const vi value = arithmetic == GEMM_I16_WIDE
                           ? sign_extend_bytes(square[word * kr + i]) & 0xffff
                           : square[word * kr + i];
      lanes |= (vu)value << (8 * gemm_lane_bytes(arithmetic) / kr * i);
      if (arithmetic == GEMM_VNNI) sums += sign_extend_bytes(square[word * kr + i]);
    }
    if (word < words)
      store_lanes(to + word * word_bytes, gemm_lane_bytes(arithmetic), LANES, (vi)lanes);
  }
  return sums;
}

// Goes through B in bands, along its contiguous axis, so that whole cache lines are used at once.
INLINE void pack(gemm_arithmetic arithmetic, int64_t nr, const gemm_matrix *b, int64_t first_word,
                 char *panels, int64_t panel_bytes) {
  const int32_t kr = gemm_kr(arithmetic);
  const int64_t lane_bytes = gemm_lane_bytes(arithmetic);
  const int64_t band = b->column_stride == 1 ? 2 * LANES : 64 * LANES;
  for (int64_t top = 0; top < tenon_max(b->rows, 1); top += band) {
    char *panel = panels;
    for (int64_t left = 0; left < b->columns; left += nr, panel += panel_bytes) {
      const int64_t width = tenon_min(nr, tenon_round_up(b->columns - left, LANES));
      for (int64_t column = 0; column < width; column += LANES) {
        vi sums = first_word + top == 0 ? splat_int(0) : load_lanes(panel + 4 * column, 4, LANES);
        for (int64_t k = top; k < tenon_min(top + band, b->rows); k += LANES) {
          vi square[LANES];
          load_square(b, gemm_element_bytes(arithmetic), b->is_unsigned ? 0x80 : 0, k,
                      left + column, square);
          char *to = panel + 4 * nr + ((first_word + k / kr) * width + column) * lane_bytes;
          sums = add_ints(sums, store_square(arithmetic, square, tenon_ceil_div(b->rows - k, kr),
                                             to, width * lane_bytes));
        }
        store_lanes(panel + 4 * column, 4, LANES, sums);
      }
    }
  }
}

void FOR_ISA(gemm_pack)(const gemm_microkernel *kernel, const gemm_matrix *b, int64_t first_word,
                        char *panels, int64_t panel_bytes) {
  const gemm_matrix matrix = *b;
  const int64_t nr = kernel->nr;
  switch (kernel->arithmetic) {
    case GEMM_F32: pack(GEMM_F32, nr, &matrix, first_word, panels, panel_bytes); break;
    case GEMM_F16:
    case GEMM_BF16: pack(GEMM_F16, nr, &matrix, first_word, panels, panel_bytes); break;
    case GEMM_BF16_DOT: pack(GEMM_BF16_DOT, nr, &matrix, first_word, panels, panel_bytes); break;
    case GEMM_I16: pack(GEMM_I16, nr, &matrix, first_word, panels, panel_bytes); break;
    case GEMM_I16_WIDE: pack(GEMM_I16_WIDE, nr, &matrix, first_word, panels, panel_bytes); break;
    case GEMM_VNNI: pack(GEMM_VNNI, nr, &matrix, first_word, panels, panel_bytes); break;
  }
}
