// The 8-bit microkernel that has rows of A in its lanes. gemm_terms.h has the method.
#include "kernels/gemm_terms.h"

#include "kernels/gemm_words.h"
#include "kernels/requantize.h"

// The last slice takes so many columns at a time, and stores them while they are in L1.
enum { VECTORS = TERM_ROWS / LANES, BAND = 4 * LANES };

typedef vi term_line[VECTORS];  // one word, or one column's sums, for a strip of rows

typedef struct strip {
  const gemm_block *block;
  int64_t top, rows;
  int64_t left, columns;
  term_line *copies;
  term_line *sums;  // from `left` on
} strip;

INLINE void store_copies(vi word, int64_t vector, term_line *to) {
  UNROLL for (int32_t copy = 0; copy < TERM_COPIES; copy++) {
    to[copy][vector] = word ^ (int32_t)((copy & 1 ? 0xff00U : 0) | (copy & 2 ? 0xff000000U : 0));
  }
}

// The 16 bytes before `end` along each line, of which only the last `valid` may be read.
INLINE void load_last_columns(const char *const lines[LANES], int64_t valid, int64_t end,
                              vi four[4]) {
  if (valid >= 16) {
    load_columns(lines, end - 16, four);
    return;
  }
  const int64_t low = tenon_max(valid - 8, 0);
  const int64_t high = valid - low;
  __m128i halves[LANES];
  UNROLL for (int64_t i = 0; i < LANES; i++) {
    const uint8_t *from = (const uint8_t *)lines[i] + end - valid;
    halves[i] = _mm_set_epi64x((int64_t)((uint64_t)load_few(from + low, high) << (64 - 8 * high)),
                               (int64_t)((uint64_t)load_few(from, low) << (64 - 8 * low) % 64));
  }
  UNROLL for (int64_t i = 0; i < 4; i++) four[i] = (vi)_mm256_set_m128i(halves[i + 4], halves[i]);
  transpose_halves(four);
}

// Takes some words of one tap. The last row stands in for those after it.
static void copy_words(const strip *at, int64_t tap, int64_t word, int64_t count, term_line *to) {
  const gemm_block *block = at->block;
  const char *const *table = block->a + tap * block->a_pitch + at->top;
  const vi flip = splat_int((int32_t)(block->a_flip * 0x01010101U));
  const int64_t rows = at->rows;
  const int64_t offset = block->a_offset + 4 * word;
  const int64_t bytes = tenon_min(4 * count, block->a_bytes - 4 * word);
  const int32_t spare_bits = (int32_t)(8 * (4 * count - bytes));
  for (int64_t row = 0; row < rows; row += LANES) {
    const char *lines[LANES];
    UNROLL for (int64_t i = 0; i < LANES; i++) lines[i] =
        address_of(table[tenon_min(row + i, rows - 1)], offset);
    // Hardware prefetchers cannot follow so many rows.
    UNROLL for (int64_t i = 0; i < LANES; i++) {
      __builtin_prefetch(address_of(lines[i], 8 * count - 1), 0, 2);
      __builtin_prefetch(address_of(lines[i], 6 * count), 0, 2);
    }
    vi square[LANES / 2];
    int64_t done = 0;
    ROLLED for (; done + LANES / 2 <= bytes / 4; done += LANES / 2) {
      load_columns(lines, 4 * done, square);
      UNROLL for (int64_t i = 0; i < LANES / 2; i++)
          store_copies(square[i] ^ flip, row / LANES, to + (done + i) * TERM_COPIES);
    }
    if (done == count) continue;
    load_last_columns(lines, 4 * word + bytes, bytes, square);
    UNROLL for (int64_t i = 0; i < LANES / 2; i++) {
      const int64_t place = count - LANES / 2 + i;
      if (place < done) continue;
      const __m256i next = (__m256i)(i + 1 < LANES / 2 ? square[i + 1] : splat_int(0));
      const vi joined = (vi)_mm256_srli_epi32((__m256i)square[i], spare_bits) |
                        (vi)_mm256_slli_epi32(next, 32 - spare_bits);
      store_copies(joined ^ flip, row / LANES, to + place * TERM_COPIES);
    }
  }
}

#define IN_ORDER(vector) __asm__ volatile("" : "+v"(vector))

// Adds 1 or 2 terms up in 16 bits, and then to the sums. Each step is taken for two vectors, which
// is the order that spreads best over Zen's ports.
INLINE void add_terms(int64_t count, int32_t vectors, const gemm_term *terms, term_line *copies,
                      vi ones, vu *sums) {
  typedef uint16_t halves __attribute__((vector_size(sizeof(vi))));
  vi weights[2];
  const vi *a[2] = {*copies, *copies};
  UNROLL for (int64_t t = 0; t < count; t++) {
    int32_t word;
    memcpy(&word, terms[t].weights, sizeof word);
    weights[t] = splat_int(word);
    a[t] = (const vi *)((const char *)copies + terms[t].offset);
  }
  UNROLL for (int64_t first = 0; first < vectors; first += 2) {
    const int64_t width = vectors - first > 1 ? 2 : 1;
    halves parts[4];
    UNROLL for (int64_t i = 0; i < width * count; i++) {
      parts[i] = (halves)a[i % count][first + i / count];
      IN_ORDER(parts[i]);
    }
    UNROLL for (int64_t i = 0; i < width * count; i++) {
      parts[i] = (halves)_mm256_maddubs_epi16((__m256i)parts[i], (__m256i)weights[i % count]);
      IN_ORDER(parts[i]);
    }
    UNROLL for (int64_t v = 0; v < width * (count - 1); v++) {
      parts[2 * v] += parts[2 * v + 1];
      IN_ORDER(parts[2 * v]);
    }
    vu wide[2];
    UNROLL for (int64_t v = 0; v < width; v++) {
      wide[v] = (vu)dot_pairs((vi)parts[v * count], ones);
      IN_ORDER(wide[v]);
    }
    UNROLL for (int64_t v = 0; v < width; v++) {
      sums[first + v] += wide[v];
      IN_ORDER(sums[first + v]);
    }
  }
}

INLINE void add_slice(int32_t vectors, const strip *at, int64_t slice) {
  const gemm_block *block = at->block;
  const int64_t record_bytes = block->b_stride;
  const int64_t column_bytes = term_column_bytes(block->taps * block->words, record_bytes);
  const char *record = block->b + at->left * column_bytes + 4 + slice * record_bytes;
  const char *bias = block->start + 4 * at->left;
  term_line *const copies = at->copies;
  term_line *const end = at->sums + at->columns;
  const vi ones = (vi)in_register((vf)splat_int(0x10001));
  for (term_line *kept = at->sums; kept < end; kept++, record += column_bytes, bias += 4) {
    vu sums[VECTORS];
    if (slice == 0) {
      uint32_t starts[2];
      memcpy(&starts[0], bias, 4);
      memcpy(&starts[1], record - 4, 4);
      UNROLL for (int32_t v = 0; v < vectors; v++) sums[v] = (vu){} + (starts[0] + starts[1]);
    } else {
      UNROLL for (int32_t v = 0; v < vectors; v++) sums[v] = (vu)(*kept)[v];
    }
    UNROLL for (int64_t i = 0; i < 4; i++)
        __builtin_prefetch(address_of(record, 3 * column_bytes + 48 * i));
    const term_record *list = (const term_record *)record;
    const gemm_term *term = list->terms;
    const gemm_term *const ends[2] = {term + list->coupled, term + list->count};
    ROLLED for (; term < ends[0]; term += 2) add_terms(2, vectors, term, copies, ones, sums);
    ROLLED for (; term < ends[1]; term++) add_terms(1, vectors, term, copies, ones, sums);
    UNROLL for (int32_t v = 0; v < vectors; v++)(*kept)[v] = (vi)sums[v];
  }
}

static void add_slice_of_any_height(const strip *at, int64_t slice) {
  switch (tenon_ceil_div(at->rows, LANES)) {
    case 1: add_slice(1, at, slice); break;
    case 2: add_slice(2, at, slice); break;
    case 3: add_slice(3, at, slice); break;
    case 4: add_slice(4, at, slice); break;
    case 5: add_slice(5, at, slice); break;
    case 6: add_slice(6, at, slice); break;
    case 7: add_slice(7, at, slice); break;
    default: add_slice(VECTORS, at, slice); break;
  }
}

// Stores a multiple of 4 rows.
static void store_sums(const strip *at) {
  const int64_t stride = at->block->out_stride;
  const int64_t rows = at->rows;
  for (int64_t column = 0; column < at->columns; column += LANES) {
    const char *lines[LANES];
    UNROLL for (int64_t i = 0; i < LANES; i++) lines[i] = (const char *)at->sums[column + i];
    char *out = at->block->out + at->top * stride + 4 * (at->left + column);
    ROLLED for (int64_t row = 0; row < rows; row += LANES / 2) {
      vi square[LANES / 2];
      load_columns(lines, 4 * row, square);
      UNROLL for (int64_t i = 0; i < LANES / 2; i++, out += stride)
          store_lanes(out, 4, LANES, square[i]);
    }
  }
}

// For 8 rows, the codes of 4 columns as a word for each row.
INLINE vi four_columns(const tenon_scaling *scaling, bool is_unsigned, term_line *sums,
                       int64_t vector, const float *multipliers) {
  const vi by_rows = {0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703,
                      0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703};
  vf scaled[4];
  UNROLL for (int64_t j = 0; j < 4; j++) scaled[j] =
      __builtin_convertvector(sums[j][vector], vf) * multipliers[j];
  const vi codes = four_codes_by(round_halves_to_bytes, scaling, is_unsigned, scaled);
  return (vi)_mm256_shuffle_epi8((__m256i)codes, (__m256i)by_rows);
}

static void store_codes(const strip *given) {
  const strip at = *given;
  const gemm_finish finish = *at.block->finish;
  const tenon_scaling scaling = *finish.scaling;
  float multipliers[BAND];
  UNROLL for (int64_t j = 0; j < BAND; j += LANES) {
    const int64_t count = at.columns - j;
    store_real(TENON_F32, multipliers, j, LANES,
               count > 0 ? load_real(TENON_F32, finish.multipliers, at.left + j, count) : splat(0));
  }
  char *y = finish.y + at.top * finish.y_stride + at.left;
  ROLLED for (int64_t row = 0; row < at.rows; row += LANES) {
    vi square[LANES];
    UNROLL for (int64_t j = 0; j < BAND; j += 4) {
      square[j / 4] = j >= at.columns ? splat_int(0)
                                      : four_columns(&scaling, finish.dtype == TENON_QU8,
                                                     at.sums + j, row / LANES, multipliers + j);
    }
    transpose(square);
    UNROLL for (int64_t i = 0; i < LANES; i++, y += finish.y_stride) {
      if (row + i < at.rows) store_bytes(y, at.columns, square[i]);
    }
  }
}

static void multiply_strip(const gemm_block *block, int64_t top, int64_t rows) {
  term_line *const sums = (term_line *)block->room + (ptrdiff_t)TERM_SLICE_WORDS * TERM_COPIES;
  strip at = {block, top, rows, 0, block->columns, (term_line *)block->room, sums};
  int64_t slice = 0;
  int64_t filled = 0;
  for (int64_t tap = 0; tap < block->taps; tap++) {
    for (int64_t word = 0, count = 0; word < block->words; word += count) {
      if (filled == TERM_SLICE_WORDS) {
        add_slice_of_any_height(&at, slice++);
        filled = 0;
      }
      count = tenon_min(block->words - word, TERM_SLICE_WORDS - filled);
      copy_words(&at, tap, word, count, at.copies + filled * TERM_COPIES);
      filled += count;
    }
  }
  for (; at.left < block->columns; at.left += BAND) {
    at.columns = tenon_min(block->columns - at.left, BAND);
    at.sums = sums + (slice > 0 ? at.left : 0);
    add_slice_of_any_height(&at, slice);
    (block->finish != nullptr ? store_codes : store_sums)(&at);
  }
}

static uintptr_t multiply(const gemm_block *block) {
  for (int64_t top = 0, rows = 0; top < block->rows; top += rows) {
    const int64_t left = block->rows - top;
    rows = tenon_min(tenon_round_up(left / tenon_ceil_div(left, TERM_ROWS), LANES), left);
    multiply_strip(block, top, rows);
  }
  return 0;
}

const gemm_microkernel gemm_microkernels_avx2_terms[] = {
    {"q8t-64x8-avx2", GEMM_BYTES, TERM_ROWS, LANES, LANES, 3, .has_terms = true, .run = multiply},
    {nullptr}};
