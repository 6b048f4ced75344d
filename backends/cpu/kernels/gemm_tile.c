// The microkernel, for every arithmetic, tile and instruction set.
#include "kernels/gemm.h"
#include "simd/formats.h"

enum { MAX_VECTORS = 4, MAX_SUMS = 24 };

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

// Sums have the type that the instruction takes, since compilers copy registers at each cast.
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#if LANES == 16
typedef __m512i sum_vector;
#else
typedef __m256i sum_vector;
#endif
#else
typedef vf sum_vector;
#endif

// Keeps the compiler from putting off or regrouping integer sums until they no longer fit the
// registers.
INLINE sum_vector settled(sum_vector sum) {
#ifdef __x86_64__
  __asm__ volatile("" : "+v"(sum));
#endif
  return sum;
}

INLINE sum_vector accumulate(gemm_arithmetic arithmetic, sum_vector sum, vi a, vi b) {
#if defined(__AVX512VNNI__)
  return _mm512_dpbusd_epi32(sum, (__m512i)a, (__m512i)b);
#elif defined(__AVXVNNI__)
  return _mm256_dpbusd_avx_epi32(sum, (__m256i)a, (__m256i)b);
#elif defined(__AVX512BF16__)
  return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#else
  if (gemm_is_integer(arithmetic)) return settled((vf)add_ints((vi)sum, dot_pairs(a, b)));
  return multiply_add((vf)a, (vf)b, sum);
#endif
}

// Adds the products of one word of each row, `offset` bytes along, to sums[row][vector].
INLINE void multiply_word(gemm_arithmetic arithmetic, int32_t rows, int32_t vectors,
                          const char *const *a, int64_t offset, const char *b, sum_vector *sums) {
  vi columns[MAX_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    columns[v] = load_b(arithmetic, b + v * LANES * gemm_lane_bytes(arithmetic));
  }
  UNROLL for (int32_t row = 0; row < rows; row++) {
    const vi word = load_a(arithmetic, a[row] + offset);
    UNROLL for (int32_t v = 0; v < vectors; v++) {
      sums[row * vectors + v] = accumulate(arithmetic, sums[row * vectors + v], word, columns[v]);
    }
  }
}

// All but `tile` are constants. A small tile has too few sums to keep the multipliers busy, so it
// keeps several sets of them and deals the words out in turn.
INLINE void multiply_tile(const gemm_tile *tile, gemm_arithmetic arithmetic, int32_t mr,
                          int32_t rows, int32_t vectors) {
  const int64_t size = (int64_t)rows * vectors;
  const int32_t sets = size <= 2 ? 4 : (size <= 6 ? 2 : 1);
  const int64_t b_step = (int64_t)vectors * LANES * gemm_lane_bytes(arithmetic);
  sum_vector sums[MAX_SUMS];
  UNROLL for (int64_t row = 0; row < rows; row++) {
    const char *start = tile->start + row * tile->start_stride;
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      sums[row * vectors + v] = (sum_vector)load_lanes(start + v * sizeof(vi), 4, LANES);
    }
  }
  UNROLL for (int64_t i = size; i < sets * size; i++) sums[i] = (sum_vector){0};

  const char *b = tile->b;
  const int64_t end = tile->a_offset + 4 * tile->words;
  for (int64_t tap = 0; tap < tile->taps; tap++) {
    const char *a[GEMM_MAX_MR];
    UNROLL for (int32_t row = 0; row < rows; row++) a[row] = tile->a[tap * mr + row];
    int64_t offset = tile->a_offset;
    for (; offset + INT64_C(4) * GEMM_UNROLL <= end; offset += INT64_C(4) * GEMM_UNROLL) {
      UNROLL for (int64_t i = 0; i < GEMM_UNROLL; i++, b += b_step) {
        multiply_word(arithmetic, rows, vectors, a, offset + 4 * i, b, sums + i % sets * size);
      }
    }
    for (; offset < end; offset += 4, b += b_step) {
      multiply_word(arithmetic, rows, vectors, a, offset, b, sums);
    }
  }

  UNROLL for (int64_t i = size; i < sets * size; i++) {
    sums[i % size] = gemm_is_integer(arithmetic)
                         ? (sum_vector)add_ints((vi)sums[i % size], (vi)sums[i])
                         : (sum_vector)((vf)sums[i % size] + (vf)sums[i]);
  }
  const float *clamp = arithmetic == GEMM_F32 ? tile->clamp : NULL;
  char *out = tile->out;
  const int64_t out_stride = tile->out_stride;
  UNROLL for (int64_t row = 0; row < rows; row++) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vf sum = (vf)sums[row * vectors + v];
      if (clamp != NULL) sum = clamp_lanes(sum, clamp[0], clamp[1]);
      store_lanes(out + row * out_stride + v * sizeof(vi), 4, LANES, (vi)sum);
    }
  }
}

// Each form of the tile gets its own copy of the loop, with its sums in registers.
INLINE void choose_rows(const gemm_tile *tile, gemm_arithmetic arithmetic, int32_t mr,
                        int32_t vectors) {
#define FORM(rows)                                                        \
  case rows:                                                              \
    if ((rows) <= mr) multiply_tile(tile, arithmetic, mr, rows, vectors); \
    return
  switch (tile->rows) {
    FORM(1);
    FORM(2);
    FORM(3);
    FORM(4);
    FORM(5);
    FORM(6);
    FORM(7);
    FORM(8);
    FORM(9);
    FORM(10);
    FORM(11);
    FORM(12);
    default: return;
  }
#undef FORM
}

INLINE void choose_form(const gemm_tile *tile, gemm_arithmetic arithmetic, int32_t mr,
                        int32_t vectors) {
  if (vectors >= 4 && tile->vectors == 4) {
    choose_rows(tile, arithmetic, mr, 4);
  } else if (vectors >= 3 && tile->vectors == 3) {
    choose_rows(tile, arithmetic, mr, 3);
  } else if (vectors >= 2 && tile->vectors == 2) {
    choose_rows(tile, arithmetic, mr, 2);
  } else {
    choose_rows(tile, arithmetic, mr, 1);
  }
}

// The wide tile has 6 rows and the narrow one 12. Both fill three quarters of the registers.
#if LANES == 16
#define WIDE 64
#define NARROW 32
#elif LANES == 8
#define WIDE 16
#define NARROW 8
#else
#define WIDE 8
#define NARROW 4
#endif

// X(type, arithmetic, mr, nr)
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
#define MICROKERNELS(X) X(q8, GEMM_VNNI, 6, WIDE)
#elif defined(__AVX512BF16__)
#define MICROKERNELS(X) X(bf16, GEMM_BF16_DOT, 6, WIDE)
#else
#define MICROKERNELS(X)        \
  X(f32, GEMM_F32, 6, WIDE)    \
  X(f32, GEMM_F32, 12, NARROW) \
  X(f16, GEMM_F16, 6, WIDE)    \
  X(bf16, GEMM_BF16, 6, WIDE)  \
  X(q8, GEMM_I16, 6, WIDE)     \
  X(q8w, GEMM_I16_WIDE, 6, WIDE)
#endif

#define DEFINE(type, arithmetic, mr, nr)             \
  static void type##_##mr(const gemm_tile *tile) {   \
    choose_form(tile, arithmetic, mr, (nr) / LANES); \
  }
MICROKERNELS(DEFINE)

#define QUOTE(token) #token
#define TEXT(macro) QUOTE(macro)
#define DESCRIBE(type, arithmetic, mr, nr) \
  {#type "-" #mr "x" TEXT(nr) "-" TEXT(ISA), arithmetic, mr, nr, LANES, type##_##mr},
const gemm_microkernel FOR_ISA(gemm_microkernels)[] = {MICROKERNELS(DESCRIBE){NULL}};
