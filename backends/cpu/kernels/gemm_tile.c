// The microkernel, for every arithmetic, tile and instruction set.
#include "kernels/gemm_dots.h"

INLINE vi load_b(gemm_arithmetic arithmetic, const char *b) {
  if (arithmetic == GEMM_F16) return (vi)load_f16(b);
  if (arithmetic == GEMM_BF16) return (vi)from_bf16(load_lanes(b, 2, LANES));
  return arithmetic == GEMM_I16 ? load_byte_pairs(b) : load_lanes(b, 4, LANES);
}

INLINE vi load_a(gemm_arithmetic arithmetic, const char *a) {
  float real;
  int32_t word;
  memcpy(&real, a, sizeof real);
  memcpy(&word, a, sizeof word);
  return gemm_kr(arithmetic) == 1 ? (vi)splat(real) : splat_int(word);
}

// Adds the products of one word of each row, `offset` bytes along, to sums[row][vector].
INLINE void multiply_word(gemm_arithmetic arithmetic, int32_t rows, int32_t vectors,
                          const char *const *a, int64_t offset, const char *b, sum_vector *sums) {
  vi columns[MAX_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    columns[v] = load_b(arithmetic, b + v * LANES * gemm_lane_bytes(arithmetic));
  }
  UNROLL for (int32_t row = 0; row < rows; row++) {
    const vi word = load_a(arithmetic, address_of(a[row], offset));
    UNROLL for (int32_t v = 0; v < vectors; v++) {
      sums[row * vectors + v] = accumulate(arithmetic, sums[row * vectors + v], word, columns[v]);
    }
  }
}

INLINE void store_vector(const gemm_block *block, int64_t row, int64_t column, int64_t count,
                         vf sum) {
  if (block->addend != nullptr)
    sum += load_real(TENON_F32, block->addend + row * block->addend_stride, column, count);
  if (block->clamp != nullptr) sum = clamp_lanes(sum, block->clamp[0], block->clamp[1]);
  store_real(TENON_F32, block->out + row * block->out_stride, column, count, sum);
}

// For a tile whose last vector is not whole. Its sums are [vector][row].
APART void store_cut_tile(const gemm_block *given, int64_t top, int64_t column, int64_t rows,
                          const vf *sums) {
  const gemm_block block = *given;
  for (; column + LANES <= block.columns; column += LANES) {
    for (int64_t row = top; row < top + rows; row++)
      store_vector(&block, row, column, LANES, *sums++);
  }
  for (int64_t row = top; row < top + rows; row++)
    store_vector(&block, row, column, (block.columns - column) % LANES, *sums++);
}

// Each combination of `adds` and `clamps` has its own code, or else sums are moved and spilled.
INLINE void store_whole_tile(const gemm_block *block, bool adds, bool clamps, int32_t rows,
                             int32_t vectors, int64_t row, int64_t column, const sum_vector *sums) {
  const float low = clamps && block->clamp != nullptr ? block->clamp[0] : -INFINITY;
  const float high = clamps && block->clamp != nullptr ? block->clamp[1] : INFINITY;
  const int64_t strides[2] = {block->out_stride, adds ? block->addend_stride : 0};
  char *out = block->out + row * strides[0] + 4 * column;
  const char *addend = adds ? block->addend + row * strides[1] + 4 * column : out;
  UNROLL for (int64_t i = 0; i < rows; i++, out += strides[0], addend += strides[1]) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf sum = (vf)sums[i * vectors + v];
      if (adds) sum += load_real(TENON_F32, addend, v * LANES, LANES);
      store_real(TENON_F32, out, v * LANES, LANES, clamps ? clamp_lanes(sum, low, high) : sum);
    }
  }
}

INLINE void store_tile(const gemm_block *block, gemm_arithmetic arithmetic, int32_t rows,
                       int32_t vectors, int64_t row, int64_t column, const sum_vector *sums) {
  const bool is_f32 = arithmetic == GEMM_F32;
  if (is_f32 && column + (int64_t)vectors * LANES > block->columns &&
      row + rows > block->rows - block->tight_rows) {
    vf kept[MAX_SUMS];
    UNROLL for (int32_t i = 0; i < rows * vectors; i++) kept[i % vectors * rows + i / vectors] =
        (vf)sums[i];
    store_cut_tile(block, row, column, rows, kept);
  } else if (is_f32 && block->addend != nullptr) {
    store_whole_tile(block, true, true, rows, vectors, row, column, sums);
  } else if (is_f32 && block->clamp != nullptr) {
    store_whole_tile(block, false, true, rows, vectors, row, column, sums);
  } else {
    store_whole_tile(block, false, false, rows, vectors, row, column, sums);
  }
}

// Adds all taps to the sums, and returns how far `ahead` got.
INLINE uintptr_t multiply_taps(const gemm_block *block, gemm_arithmetic arithmetic, int32_t rows,
                               int32_t vectors, const char *const *table, const char *b,
                               int64_t b_step, uintptr_t ahead, sum_vector *sums) {
  const int64_t size = (int64_t)rows * vectors;
  // Unrolled further, a large tile's sums change registers, and the compiler spills some.
  const bool is_full = LANES == 16 ? size > 16 : size > 8 && !gemm_is_integer(arithmetic);
  const int64_t unroll =
      tenon_max(sets_for(size), is_full ? 1 : (LANES == 16 && vectors == 1 ? 4 : 2));
  const int64_t ahead_step = block->ahead_step * unroll;
  for (int64_t tap = block->taps; tap > 0; tap--, table += block->a_pitch) {
    OPAQUE(block);
    const int64_t last = block->a_offset + 4 * (block->words - unroll);
    const char *a[GEMM_MAX_MR];
    UNROLL for (int32_t i = 0; i < rows; i++) a[i] = table[i];
    int64_t offset = block->a_offset;
    ROLLED for (; offset <= last; offset += 4 * unroll) {
      OPAQUE(offset);
      if (rows > 2 || __builtin_expect(ahead_step > 0, 0)) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
      }
      UNROLL for (int64_t i = 0; i < unroll; i++, b += b_step) {
        OPAQUE(b);
        multiply_word(arithmetic, rows, vectors, a, offset + 4 * i, b,
                      sums + i % sets_for(size) * size);
      }
    }
    if (unroll == 1) continue;
    ROLLED for (; offset < last + 4 * unroll; offset += 4, b += b_step) {
      OPAQUE(offset);
      OPAQUE(b);
      multiply_word(arithmetic, rows, vectors, a, offset, b, sums);
    }
  }
  return ahead;
}

// Takes 2 words of each row, or 1 and a zero.
INLINE void multiply_pair(int32_t rows, const char *const *a, int64_t offset, int64_t words,
                          vf first, vf second, vf *pairs) {
  typedef uint64_t longs __attribute__((vector_size(sizeof(vf))));
  const vf low = __builtin_shufflevector(first, second, ZIP_LOW);
  const vf high = __builtin_shufflevector(first, second, ZIP_HIGH);
  UNROLL for (int64_t i = 0; i < rows; i++) {
    uint64_t both = 0;
    memcpy(&both, address_of(a[i], offset), 4 * words);
    const vf spread = (vf)((longs){} + both);
    pairs[2 * i] = multiply_add(spread, low, pairs[2 * i]);
    pairs[2 * i + 1] = multiply_add(spread, high, pairs[2 * i + 1]);
  }
}

// multiply_taps for f32 and one vector, where a load for each multiplication would be the limit. It
// loads two words at once, and keeps each column's even and odd terms in neighbouring lanes. Only
// AVX-512 has the registers and the shuffles for that to pay.
INLINE void multiply_taps_in_pairs(const gemm_block *block, int32_t rows, const char *const *table,
                                   const char *b, int64_t b_step, vf *sums) {
  const vf zeros = {};
  vf pairs[2 * GEMM_MAX_MR];
  UNROLL for (int64_t i = 0; i < rows; i++) {
    pairs[2 * i] = __builtin_shufflevector(sums[i], zeros, ZIP_LOW);
    pairs[2 * i + 1] = __builtin_shufflevector(sums[i], zeros, ZIP_HIGH);
  }
  for (int64_t tap = block->taps; tap > 0; tap--, table += block->a_pitch) {
    OPAQUE(block);
    const int64_t last = block->a_offset + 4 * (block->words - 1);
    const char *a[GEMM_MAX_MR];
    UNROLL for (int32_t i = 0; i < rows; i++) a[i] = table[i];
    int64_t offset = block->a_offset;
    ROLLED for (; offset < last; offset += 8, b += 2 * b_step) {
      OPAQUE(offset);
      OPAQUE(b);
      multiply_pair(rows, a, offset, 2, (vf)load_lanes(b, 4, LANES),
                    (vf)load_lanes(b + b_step, 4, LANES), pairs);
    }
    if (offset > last) continue;
    multiply_pair(rows, a, offset, 1, (vf)load_lanes(b, 4, LANES), zeros, pairs);
    b += b_step;
  }
  UNROLL for (int64_t i = 0; i < rows; i++) {
    sums[i] = __builtin_shufflevector(pairs[2 * i], pairs[2 * i + 1], EVEN_LANES) +
              __builtin_shufflevector(pairs[2 * i], pairs[2 * i + 1], ODD_LANES);
  }
}

// A gemm_form. The three arguments after `block` are constants.
INLINE uintptr_t multiply_tiles(const gemm_block *block, gemm_arithmetic arithmetic, int32_t rows,
                                int32_t vectors, int64_t row, int64_t column, int64_t panels,
                                uintptr_t ahead) {
  const int64_t size = (int64_t)rows * vectors;
  const bool in_pairs = arithmetic == GEMM_F32 && vectors == 1 && rows >= 4 && LANES == 16;
  const int32_t sets = in_pairs ? 1 : sets_for(size);
  const int64_t lane_bytes = gemm_lane_bytes(arithmetic);
  for (; panels > 0; panels--, column += (int64_t)vectors * LANES) {
    OPAQUE(block);
    OPAQUE(column);
    sum_vector sums[MAX_SUMS];
    const char *start = block->start + row * block->start_stride + 4 * column;
    UNROLL for (int64_t i = 0; i < rows; i++, start += block->start_stride) {
      UNROLL for (int64_t v = 0; v < vectors; v++) sums[i * vectors + v] =
          (sum_vector)load_lanes(start + v * sizeof(vi), 4, LANES);
    }
    UNROLL for (int64_t i = size; i < sets * size; i++) sums[i] = (sum_vector){};
    const bool is_packed = arithmetic != GEMM_F32 || block->b_stride == 0;
    const char *b = block->b + column * (is_packed ? block->taps * block->words : 1) * lane_bytes;
    const int64_t b_step = is_packed ? vectors * lane_bytes * LANES : block->b_stride;
    if (in_pairs) {
      multiply_taps_in_pairs(block, rows, block->a + row, b, b_step, (vf *)sums);
    } else {
      ahead =
          multiply_taps(block, arithmetic, rows, vectors, block->a + row, b, b_step, ahead, sums);
    }
    UNROLL for (int64_t i = size; i < sets * size; i++) sums[i % size] =
        add_sums(arithmetic, sums[i % size], sums[i]);
    UNROLL for (int64_t i = 0; i < size; i++) sums[i] = settled(sums[i]);
    OPAQUE(block);
    store_tile(block, arithmetic, rows, vectors, row, column, sums);
  }
  return ahead;
}

// Cuts a block into tiles. The last two strips share their rows where one would be very low. The
// last columns go first, since they may overrun into the next row.
INLINE uintptr_t cover(const gemm_block *block, gemm_form *const forms[MAX_VECTORS][GEMM_MAX_MR],
                       int32_t mr, int32_t nr, int32_t lanes) {
  const uint64_t vectors = ((uint64_t)block->columns + lanes - 1) / lanes;
  const bool is_cut = (uint64_t)block->columns % lanes != 0;
  const int64_t panels = (int64_t)((vectors - is_cut) / (nr / lanes));
  const int64_t edge = (int64_t)vectors - panels * (nr / lanes);
  uintptr_t ahead = block->ahead != 0 ? block->ahead : (uintptr_t)block;
  for (int64_t row = 0, rows = 0; row < block->rows; row += rows) {
    const int64_t left = block->rows - row;
    rows = left > mr && left <= mr + 2 ? (left + 1) / 2 : tenon_min(left, mr);
    if (edge > 0) ahead = forms[edge - 1][rows - 1](block, row, panels * nr, 1, ahead);
    if (panels > 0) ahead = forms[nr / lanes - 1][rows - 1](block, row, 0, panels, ahead);
  }
  return ahead;
}

// The tiles fill three quarters of the registers, except that none has over GEMM_MAX_MR rows.
// FAMILY(name, arithmetic, has 1 lane, most rows, most vectors) has a form for each size that fits,
// and VARIANT(family, arithmetic, lanes, mr, nr) takes those up to its own.
#if LANES == 16
#define WIDE 64
#define OTHER_TILES(VARIANT) VARIANT(f32, GEMM_F32, LANES, 8, 48)
#elif LANES == 8
#define WIDE 16
#define OTHER_TILES(VARIANT) \
  VARIANT(f32, GEMM_F32, LANES, 4, 24) VARIANT(f32, GEMM_F32, LANES, 8, 8)
#else
#define WIDE 8
#define OTHER_TILES(VARIANT) VARIANT(f32, GEMM_F32, LANES, 8, 4)
#endif
#if LANES == 4
#define DOT_VARIANT(VARIANT, family, arithmetic) VARIANT(family, arithmetic, 1, 2, 2)
#else
#define DOT_VARIANT(VARIANT, family, arithmetic) VARIANT(family, arithmetic, 1, 4, 2)
#endif

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define FAMILIES(FAMILY) \
  FAMILY(q8, GEMM_BYTES, false, 6, WIDE / LANES) FAMILY(q8w, GEMM_I16_WIDE, false, 6, WIDE / LANES)
#define VARIANTS(VARIANT) \
  VARIANT(q8, GEMM_BYTES, LANES, 6, WIDE) VARIANT(q8w, GEMM_I16_WIDE, LANES, 6, WIDE)
#elif defined(__AVX512BF16__)
#define FAMILIES(FAMILY) FAMILY(bf16, GEMM_BF16_DOT, false, 6, WIDE / LANES)
#define VARIANTS(VARIANT) VARIANT(bf16, GEMM_BF16_DOT, LANES, 6, WIDE)
#else
#define FAMILIES(FAMILY)                                         \
  FAMILY(f32, GEMM_F32, false, 8, (WIDE / LANES + (LANES == 8))) \
  FAMILY(f16, GEMM_F16, false, 6, WIDE / LANES)                  \
  FAMILY(bf16, GEMM_BF16, false, 6, WIDE / LANES)                \
  FAMILY(q8, GEMM_I16, false, 6, WIDE / LANES)                   \
  FAMILY(q8w, GEMM_I16_WIDE, false, 6, WIDE / LANES)             \
  FAMILY(f32dot, GEMM_F32, true, (LANES == 4 ? 2 : 4), 2)        \
  FAMILY(q8dot, GEMM_I16_WIDE, true, (LANES == 4 ? 2 : 4), 2)
#define VARIANTS(VARIANT)                     \
  VARIANT(f32, GEMM_F32, LANES, 6, WIDE)      \
  OTHER_TILES(VARIANT)                        \
  VARIANT(f16, GEMM_F16, LANES, 6, WIDE)      \
  VARIANT(bf16, GEMM_BF16, LANES, 6, WIDE)    \
  VARIANT(q8, GEMM_I16, LANES, 6, WIDE)       \
  VARIANT(q8w, GEMM_I16_WIDE, LANES, 6, WIDE) \
  DOT_VARIANT(VARIANT, f32dot, GEMM_F32)      \
  DOT_VARIANT(VARIANT, q8dot, GEMM_I16_WIDE)
#endif

#define EACH_HEIGHT(X, ...) \
  X(1, __VA_ARGS__)         \
  X(2, __VA_ARGS__)         \
  X(3, __VA_ARGS__)         \
  X(4, __VA_ARGS__) X(5, __VA_ARGS__) X(6, __VA_ARGS__) X(7, __VA_ARGS__) X(8, __VA_ARGS__)
#define FITS(rows, vectors, most_rows, most_vectors) \
  ((rows) <= (most_rows) && (vectors) <= (most_vectors) && (rows) * (vectors) <= MAX_SUMS)
#define DEFINE_FORM(rows, vectors, name, arithmetic, is_dot, ...)                                  \
  static uintptr_t name##_##rows##_##vectors(const gemm_block *block, int64_t row, int64_t column, \
                                             int64_t panels, uintptr_t ahead) {                    \
    if (!FITS(rows, vectors, __VA_ARGS__)) return ahead;                                           \
    if (is_dot) multiply_dots(block, arithmetic, rows, vectors, row, column, panels);              \
    return (is_dot)                                                                                \
               ? ahead                                                                             \
               : multiply_tiles(block, arithmetic, rows, vectors, row, column, panels, ahead);     \
  }
#define NAME_FORM(rows, vectors, name) name##_##rows##_##vectors,
#define DEFINE_FAMILY(name, ...)                                     \
  EACH_HEIGHT(DEFINE_FORM, 1, name, __VA_ARGS__)                     \
  EACH_HEIGHT(DEFINE_FORM, 2, name, __VA_ARGS__)                     \
  EACH_HEIGHT(DEFINE_FORM, 3, name, __VA_ARGS__)                     \
  EACH_HEIGHT(DEFINE_FORM, 4, name, __VA_ARGS__)                     \
  static gemm_form *const name##_forms[MAX_VECTORS][GEMM_MAX_MR] = { \
      {EACH_HEIGHT(NAME_FORM, 1, name)},                             \
      {EACH_HEIGHT(NAME_FORM, 2, name)},                             \
      {EACH_HEIGHT(NAME_FORM, 3, name)},                             \
      {EACH_HEIGHT(NAME_FORM, 4, name)}};
FAMILIES(DEFINE_FAMILY)

#define DEFINE_VARIANT(family, arithmetic, lanes, mr, nr)   \
  static uintptr_t family##_##mr(const gemm_block *block) { \
    return cover(block, family##_forms, mr, nr, lanes);     \
  }
VARIANTS(DEFINE_VARIANT)

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__AVX512BF16__)
#define STEPS(arithmetic) 1
#else
#define STEPS(arithmetic) (LANES == 4 || (arithmetic) >= GEMM_I16 ? 2 : 1)
#endif
#define QUOTE(token) #token
#define TEXT(macro) QUOTE(macro)
#define DESCRIBE(family, arithmetic, lanes, mr, nr) \
  {#family "-" #mr "x" TEXT(nr) "-" TEXT(ISA),      \
   arithmetic,                                      \
   mr,                                              \
   nr,                                              \
   lanes,                                           \
   STEPS(arithmetic),                               \
   .run = family##_##mr},
const gemm_microkernel FOR_ISA(gemm_microkernels)[] = {VARIANTS(DESCRIBE){nullptr}};
