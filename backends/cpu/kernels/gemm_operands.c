// Putting A and B in the form that the microkernel reads.
#include "kernels/gemm.h"
#include "simd/formats.h"

// How elements become values. A byte is XORed by `flip`, and then loses `zero`.
typedef struct reading {
  tenon_dtype dtype;  // f32, f16 or bf16 to get an f32; else only its size counts
  int32_t size;       // of an element
  int32_t flip, zero;
} reading;

INLINE reading reals(tenon_dtype dtype) {
  return (reading){dtype, tenon_dtype_size(dtype)};
}

INLINE reading bits(int32_t size, int32_t flip, int32_t zero) {
  return (reading){TENON_I32, size, flip, zero};
}

// As unsigned bytes, or less their zero point.
INLINE reading unsigned_bytes(const gemm_matrix *matrix, bool subtracts) {
  const int32_t flip = matrix->dtype == TENON_QU8 ? 0 : 0x80;
  return bits(1, flip, subtracts ? matrix->zero_point + flip : 0);
}

INLINE vi load_values(reading how, const char *from, int64_t count) {
  if (how.dtype != TENON_I32) return (vi)load_real(how.dtype, from, 0, count);
  const vi loaded = load_lanes(from, how.size, count);
  return how.size == 1 ? (loaded ^ how.flip) - how.zero : loaded;
}

// Fewer than a vector of values, and zeros.
INLINE vi load_few_values(reading how, const char *from, int64_t count, const char *end) {
  const bool has_room = LANES < 16 && end - from >= (int64_t)LANES * how.size;
  return (has_room ? load_values(how, from, LANES) : load_values(how, from, count)) &
         first_lanes(count);
}

// Loads the square at (row, column) as one vector a row. What lies outside the matrix is 0.
INLINE void load_square(const gemm_matrix *matrix, reading how, int64_t row, int64_t column,
                        vi square[LANES]) {
  const bool by_rows = matrix->column_stride == 1;
  const int64_t lines = by_rows ? matrix->rows - row : matrix->columns - column;
  const int64_t length = by_rows ? matrix->columns - column : matrix->rows - row;
  const int64_t stride = (by_rows ? matrix->row_stride : matrix->column_stride) * how.size;
  const char *first =
      matrix->data + (row * matrix->row_stride + column * matrix->column_stride) * how.size;
  if (lines >= LANES && matrix->end - first >= (LANES - 1) * stride + (int64_t)LANES * how.size) {
    const vi inside = first_lanes(length);
    UNROLL for (int64_t i = 0; i < LANES; i++) square[i] =
        load_values(how, first + i * stride, LANES) & inside;
  } else {
    vi rolled[LANES];
    ROLLED for (int64_t i = 0; i < LANES; i++) {
      OPAQUE(i);  // or else GCC clears the lines past the end byte by byte
      rolled[i] =
          i < lines ? load_few_values(how, first + i * stride, length, matrix->end) : splat_int(0);
    }
    UNROLL for (int64_t i = 0; i < LANES; i++) square[i] = rolled[i];
  }
  if (!by_rows) transpose(square);
}

// Returns how many values it has staged, in whole vectors.
INLINE int64_t stage_whole(reading how, int32_t value_bytes, const char *from, int64_t count,
                           char *to) {
  typedef uint8_t bytes __attribute__((vector_size(sizeof(vi))));
  typedef int16_t halves __attribute__((vector_size(sizeof(vi))));
  const int64_t step = (int64_t)sizeof(vi) / value_bytes;
  int64_t k = 0;
  ROLLED for (; k + step <= count; k += step) {
    const char *next = from + k * how.size;
    vi values = value_bytes == 4 ? load_values(how, next, LANES) : splat_int(0);
    if (value_bytes == 1) values = (vi)((bytes)load_lanes(next, 4, LANES) ^ (uint8_t)how.flip);
    if (value_bytes == 2 && how.size == 2) values = load_lanes(next, 4, LANES);
    if (value_bytes == 2 && how.size == 1) {
      values =
          (vi)((((halves)load_byte_pairs(next) & 0xff) ^ (int16_t)how.flip) - (int16_t)how.zero);
    }
    store_lanes(to + k * value_bytes, 4, LANES, values);
  }
  return k;
}

INLINE void stage_rows(reading how, int32_t value_bytes, const gemm_matrix *a, char *to,
                       int64_t to_stride) {
  const int64_t padded = tenon_round_up(a->columns, 4 / value_bytes);
  const char *from = a->data;
  for (int64_t row = 0; row < a->rows; row++, from += a->row_stride * how.size, to += to_stride) {
    int64_t k = stage_whole(how, value_bytes, from, a->columns, to);
    for (; value_bytes < 4 && k + LANES <= a->columns; k += LANES)
      store_lanes(to + k * value_bytes, value_bytes, LANES,
                  load_values(how, from + k * how.size, LANES));
    if (k < padded) {
      store_lanes(to + k * value_bytes, value_bytes, padded - k,
                  load_few_values(how, from + k * how.size, a->columns - k, a->end));
    }
  }
}

INLINE void stage_columns(reading how, int32_t value_bytes, const gemm_matrix *a, char *to,
                          int64_t to_stride) {
  const int64_t padded = tenon_round_up(a->columns, 4 / value_bytes);
  for (int64_t row = 0; row < a->rows; row += LANES, to += LANES * to_stride) {
    const int64_t rows = tenon_min(a->rows - row, LANES);
    for (int64_t k = 0; k < a->columns; k += LANES) {
      vi square[LANES];
      load_square(a, how, row, k, square);
      if (rows == LANES && padded - k >= LANES) {
        UNROLL for (int64_t i = 0; i < LANES; i++)
            store_lanes(to + i * to_stride + k * value_bytes, value_bytes, LANES, square[i]);
        continue;
      }
      ROLLED for (int64_t i = 0; i < rows; i++)
          store_lanes(to + i * to_stride + k * value_bytes, value_bytes, padded - k, square[i]);
    }
  }
}

INLINE void stage_as(bool by_rows, reading how, int32_t value_bytes, const gemm_matrix *a, char *to,
                     int64_t to_stride) {
  const gemm_matrix matrix = *a;
  if (by_rows) {
    stage_rows(how, value_bytes, &matrix, to, to_stride);
  } else {
    stage_columns(how, value_bytes, &matrix, to, to_stride);
  }
}

INLINE void stage(bool by_rows, gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                  int64_t to_stride) {
  if (LANES > 4 && arithmetic == GEMM_BYTES) {
    stage_as(by_rows, unsigned_bytes(a, false), 1, a, to, to_stride);
  } else if (gemm_is_integer(arithmetic)) {
    stage_as(by_rows, unsigned_bytes(a, true), 2, a, to, to_stride);
  } else if (LANES == 16 && arithmetic == GEMM_BF16_DOT) {
    stage_as(by_rows, bits(2, 0, 0), 2, a, to, to_stride);
  } else if (a->dtype == TENON_F16) {
    stage_as(by_rows, reals(TENON_F16), 4, a, to, to_stride);
  } else if (a->dtype == TENON_BF16) {
    stage_as(by_rows, reals(TENON_BF16), 4, a, to, to_stride);
  } else {
    stage_as(by_rows, reals(TENON_F32), 4, a, to, to_stride);
  }
}

APART void stage_transposed(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                            int64_t to_stride) {
  stage(false, arithmetic, a, to, to_stride);
}

void FOR_ISA(gemm_stage)(gemm_arithmetic arithmetic, const gemm_matrix *a, char *to,
                         int64_t to_stride) {
  if (a->column_stride == 1) {
    stage(true, arithmetic, a, to, to_stride);
  } else {
    stage_transposed(arithmetic, a, to, to_stride);
  }
}

// Joins kr rows into each word, stores the first `words` of them, and returns the columns' sums.
INLINE vi store_square(gemm_arithmetic arithmetic, const vi square[LANES], int64_t words, char *to,
                       int64_t word_bytes) {
  const int32_t kr = gemm_kr(arithmetic);
  const int32_t value_bits = 8 * gemm_lane_bytes(arithmetic) / kr;
  vi sums = {};
  const int64_t square_words = LANES / kr;
  UNROLL for (int64_t word = 0; word < square_words; word++) {
    vu lanes = {};
    UNROLL for (int32_t i = 0; i < kr; i++) {
      const vi value = square[word * kr + i];
      const bool may_be_negative = gemm_is_integer(arithmetic) && i + 1 < kr;
      lanes |= ((vu)value & (may_be_negative ? (1U << value_bits) - 1 : ~0U)) << (value_bits * i);
      if (arithmetic == GEMM_BYTES) sums += value;
    }
    if (word < words)
      store_lanes(to + word * word_bytes, gemm_lane_bytes(arithmetic), LANES, (vi)lanes);
  }
  return sums;
}

// Takes whole words of a vector of columns for GEMM_I16_WIDE, from rows of bytes, which it joins
// before it widens them. Lanes past the last column get whatever follows. Returns the next row.
INLINE int64_t pack_byte_rows(reading how, const gemm_matrix *b, int64_t k, int64_t end,
                              int64_t column, char *to, int64_t word_bytes) {
  typedef uint8_t row __attribute__((vector_size(LANES)));
  typedef uint8_t pairs __attribute__((vector_size(2 * LANES)));
  typedef int16_t halves __attribute__((vector_size(sizeof(vi))));
  const int64_t stride = b->row_stride;
  const int64_t room = b->end - b->data - column - LANES - stride;
  for (to += k / 2 * word_bytes; k + 2 <= end && k * stride <= room; k += 2, to += word_bytes) {
    row two[2];
    memcpy(&two[0], b->data + k * stride + column, LANES);
    memcpy(&two[1], b->data + (k + 1) * stride + column, LANES);
    const pairs joined =
        __builtin_shufflevector(two[0], two[1], ZIP_LOW, ZIP_HIGH) ^ (uint8_t)(how.flip ^ 0x80);
    store_lanes(to, 4, LANES, (vi)((halves)load_byte_pairs(&joined) + (int16_t)(128 - how.zero)));
  }
  return k;
}

// Goes through B in bands, along its contiguous axis, so that whole cache lines are used at once.
INLINE void pack(gemm_arithmetic arithmetic, reading how, int64_t nr, const gemm_matrix *b,
                 const gemm_panels *to) {
  const int32_t kr = gemm_kr(arithmetic);
  const int64_t lane_bytes = gemm_lane_bytes(arithmetic);
  const bool has_long_rows = b->column_stride == 1 && b->row_stride * how.size > 64;
  const int64_t band = has_long_rows ? 2 * LANES : 64 * LANES;
  for (int64_t top = 0; top < b->rows; top += band) {
    for (int64_t left = 0; left < b->columns; left += nr) {
      const int64_t width = tenon_min(nr, tenon_round_up(b->columns - left, LANES));
      char *panel = to->first + (left * to->words + to->first_word * width) * lane_bytes;
      for (int64_t column = 0; column < width; column += LANES) {
        vi sums = {};
        const int64_t bottom = tenon_min(top + band, b->rows);
        int64_t k = top;
        if (arithmetic == GEMM_I16_WIDE && b->column_stride == 1) {
          k = pack_byte_rows(how, b, k, bottom, left + column, panel + column * lane_bytes,
                             width * lane_bytes);
        }
        for (; k < bottom; k += LANES) {
          vi square[LANES];
          load_square(b, how, k, left + column, square);
          sums += store_square(arithmetic, square, tenon_ceil_div(b->rows - k, kr),
                               panel + (k / kr * width + column) * lane_bytes, width * lane_bytes);
        }
        if (arithmetic != GEMM_BYTES) continue;
        int32_t *kept = to->column_sums + left + column;
        store_lanes(kept, 4, LANES, add_ints(sums, load_lanes(kept, 4, LANES)));
      }
    }
  }
}

void FOR_ISA(gemm_pack)(const gemm_microkernel *kernel, const gemm_matrix *b,
                        const gemm_panels *to) {
  const gemm_matrix matrix = *b;
  const gemm_panels panels = *to;
  const int64_t nr = kernel->nr;
  const reading signed_bytes = bits(1, unsigned_bytes(b, false).flip, 128);
  switch (kernel->arithmetic) {
    case GEMM_F16:
    case GEMM_BF16: pack(GEMM_F16, bits(2, 0, 0), nr, &matrix, &panels); break;
    case GEMM_I16: pack(GEMM_I16, signed_bytes, nr, &matrix, &panels); break;
    case GEMM_I16_WIDE: pack(GEMM_I16_WIDE, unsigned_bytes(b, true), nr, &matrix, &panels); break;
#if LANES == 16
    case GEMM_BF16_DOT: pack(GEMM_BF16_DOT, bits(2, 0, 0), nr, &matrix, &panels); break;
#endif
#if LANES > 4
    case GEMM_BYTES: pack(GEMM_BYTES, signed_bytes, nr, &matrix, &panels); break;
#endif
    default:
      if (b->dtype == TENON_F16) {
        pack(GEMM_F32, reals(TENON_F16), nr, &matrix, &panels);
      } else if (b->dtype == TENON_BF16) {
        pack(GEMM_F32, reals(TENON_BF16), nr, &matrix, &panels);
      } else {
        pack(GEMM_F32, reals(TENON_F32), nr, &matrix, &panels);
      }
  }
}

INLINE vi sum_words(gemm_arithmetic arithmetic, vi words) {
  const vi pairs =
      arithmetic == GEMM_BYTES ? (words & 0xff00ff) + ((words >> 8) & 0xff00ff) : words;
  return dot_pairs(pairs, splat_int(0x10001));
}

void FOR_ISA(gemm_sum_rows)(gemm_arithmetic arithmetic, const char *const *table, int64_t rows,
                            int64_t taps, int64_t depth, int32_t *sums) {
  const int64_t bytes = depth * gemm_value_bytes(arithmetic);
  const int64_t whole = bytes - bytes % (int64_t)sizeof(vi);
  const int64_t last_words = tenon_ceil_div(bytes - whole, 4);
  const int32_t last_bits = (int32_t)(8 * (bytes % 4));
  const vi inside =
      first_lanes((bytes - whole) / 4) | (first_lanes(last_words) & ((1 << last_bits) - 1));
  for (int64_t row = 0; row < rows; row++) {
    vi sum = {};
    for (int64_t tap = 0; tap < taps; tap++) {
      const char *a = table[tap * rows + row];
      for (int64_t at = 0; at < whole; at += sizeof(vi))
        sum = add_ints(sum, sum_words(arithmetic, load_lanes(a + at, 4, LANES)));
      if (last_words > 0)
        sum = add_ints(sum, sum_words(arithmetic, load_lanes(a + whole, 4, last_words) & inside));
    }
    sums[row] = sum_lanes(sum);
  }
}
