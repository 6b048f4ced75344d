// sparse_lengths_sum. A bag's sums stay in registers, a strip of columns at a time, while the same
// strip of a row that is some lookups ahead, perhaps in a later bag, is prefetched.
#include "kernels/sparse.h"
#include "simd/formats.h"
#include "simd/keys.h"

enum { MAX_VECTORS = 14, GROUP = 4, LINE = 64, LONG_STRIP = 4 * LINE };

typedef enum summing {
  SUM_FACTORED,   // (weight * scale) * code, with the sum of weight * offset added at the end
  SUM_SUBNORMAL,  // the same, with a code's bits taken for a subnormal f32, and not converted
  SUM_VALUES,     // weight * (code * scale + offset)
  SUM_F16,        // the same, with each product and each sum rounded to f16
} summing;

// Under SUM_SUBNORMAL a factor is multiplied by this. Those from 2^-73 to 2^32 then lose nothing.
static constexpr float FACTOR_BOOST = 0x1p96F;

// What the code of a loop is specialised for.
typedef struct sum_form {
  tenon_dtype dtype, stored;  // of the result, and of the table
  summing how;
  bool is_fused;
  int32_t most_vectors;
  bool fetches_lines;  // it is known that rows are prefetched, and without a tail
} sum_form;

// How many vectors a strip has, and how many of the first are in groups. A group is one load of
// codes, and its vector i takes byte i of each lane: more of a core's units can mask than widen.
typedef struct strip_size {
  int32_t vectors, grouped;
} strip_size;

// Some vectors of one bag's columns.
typedef struct strip {
  int64_t bag, column;
  int64_t first, end;  // of the bag's indices
  int64_t last;        // where the last vector starts in the strip; it may overlap the one before
  int64_t lanes;       // of each vector
  int64_t tail;        // the last byte that is read from a row, or 0 if it needs no prefetch
} strip;

typedef enum outcome { SUMMED, NOT_FINITE, BAD_INDEX } outcome;

INLINE bool is_factored(sum_form form) {
  return form.how == SUM_FACTORED || form.how == SUM_SUBNORMAL;
}

INLINE vf round_to_f16(vf x) {
  vi halves;
  store_f16(&halves, x);
  return load_f16(&halves);
}

INLINE vf splat_real(tenon_dtype dtype, const char *from) {
  if (dtype == TENON_F16) {
    const vi bits = splat_element(2, from);
    return load_f16(&bits);
  }
  float real;
  memcpy(&real, from, sizeof real);
  return splat(real);
}

// The row may not have been checked, so its address is only a number. The compiler is kept from
// spending a register on each offset from it.
INLINE uintptr_t row_address(const char *first, uint64_t row, int64_t stride) {
  uintptr_t address = (uintptr_t)first + row * stride;
  __asm__("" : "+r"(address));
  return address;
}

INLINE bool find_row(const sparse_bags *bags, const char *table, uint64_t row,
                     uintptr_t *out_address) {
  if (__builtin_expect(row >= (uint64_t)bags->rows, 0)) return false;
  *out_address = row_address(table, row, bags->row_bytes);
  return true;
}

// A second prefetch of a line that is on its way costs as much as the first.
INLINE void prefetch_strip(sum_form form, int32_t vectors, const sparse_bags *bags,
                           const char *table, strip at, uint64_t row) {
  const int64_t bytes = (int64_t)vectors * LANES * tenon_dtype_size(form.stored);
  const uintptr_t stored = row_address(table, row, bags->row_bytes);
  UNROLL for (int64_t offset = 0; offset < bytes; offset += LINE)
      __builtin_prefetch((const void *)(stored + offset));
  // The core's own prefetchers run on from a long strip into its tail.
  if (form.is_fused || (!form.fetches_lines && bytes <= LONG_STRIP && at.tail > 0))
    __builtin_prefetch((const void *)(stored + at.tail));
  if (form.stored != TENON_U8 || form.is_fused) return;
  __builtin_prefetch((const void *)((uintptr_t)bags->scales + row * tenon_dtype_size(form.dtype)));
  __builtin_prefetch((const void *)((uintptr_t)bags->offsets + row * tenon_dtype_size(form.dtype)));
}

// Where a vector, or its group, starts in the strip.
INLINE int64_t column_of(strip_size size, strip at, int64_t v) {
  if (v >= size.grouped) return v + 1 < size.vectors ? v * LANES : at.last;
  return v / GROUP * GROUP + GROUP < size.vectors ? v / GROUP * GROUP * LANES
                                                  : at.last - (int64_t)(GROUP - 1) * LANES;
}

// The middle bytes stay where they are, so their sums are 2^8 and 2^16 times too large.
INLINE vi codes_in_group(vi group, int64_t byte) {
  return byte == 3 ? (vi)((vu)group >> 24) : group & 0xff << 8 * byte;
}

INLINE void order_group(vf sums[GROUP]) {
#if LANES == 8
  // Each half of a vector is transposed on its own, which takes fewer shuffles than zipping.
  const __m256d pairs[GROUP] = {
      (__m256d)_mm256_unpacklo_ps(sums[0], sums[1]), (__m256d)_mm256_unpacklo_ps(sums[2], sums[3]),
      (__m256d)_mm256_unpackhi_ps(sums[0], sums[1]), (__m256d)_mm256_unpackhi_ps(sums[2], sums[3])};
  UNROLL for (int64_t i = 0; i < 2; i++) {
    const vf even = (vf)_mm256_unpacklo_pd(pairs[2 * i], pairs[2 * i + 1]);
    const vf odd = (vf)_mm256_unpackhi_pd(pairs[2 * i], pairs[2 * i + 1]);
    sums[i] = _mm256_permute2f128_ps(even, odd, 0x20);
    sums[i + 2] = _mm256_permute2f128_ps(even, odd, 0x31);
  }
#else
  UNROLL for (int32_t round = 0; round < 2; round++) {
    const vf old[GROUP] = {sums[0], sums[1], sums[2], sums[3]};
    UNROLL for (int64_t i = 0; i < 2; i++) {
      sums[2 * i] = __builtin_shufflevector(old[i], old[i + 2], ZIP_LOW);
      sums[2 * i + 1] = __builtin_shufflevector(old[i], old[i + 2], ZIP_HIGH);
    }
  }
#endif
}

INLINE outcome store_sums(sum_form form, strip_size size, const sparse_bags *bags, strip at,
                          vf sums[MAX_VECTORS], vf offsets) {
  char *y = bags->y + (at.bag * bags->dim + at.column) * tenon_dtype_size(form.dtype);
  vf totals[2] = {-(vf){}, -(vf){}};
  UNROLL for (int64_t v = 0; v < size.vectors; v++) {
    if (!is_factored(form)) break;
    const int64_t byte = v < size.grouped ? v % GROUP % 3 : 0;
    const float unit = form.how == SUM_SUBNORMAL ? 1 / (0x1p-149F * FACTOR_BOOST) : 1;
    sums[v] = multiply_add(sums[v], splat(unit / (float)(1 << 8 * byte)), offsets);
    totals[v % 2] += sums[v];
  }
  UNROLL for (int64_t v = 0; v < size.vectors; v++) {
    if (v < size.grouped && v % GROUP == 0) order_group(sums + v);
    store_real(form.dtype, y, column_of(size, at, v) + (v < size.grouped ? v % GROUP * LANES : 0),
               at.lanes, sums[v]);
  }
  const vf total = totals[0] + totals[1];
  return form.how == SUM_FACTORED && any_lane(is_nan(total * 0)) ? NOT_FINITE : SUMMED;
}

// A row's address is worked out a turn early, so that its vectors wait less in the core's queues.
// `next` has that of the strip in the bag's first row, and is left at the row after the bag.
INLINE outcome sum_strip(sum_form form, strip_size size, const sparse_bags *bags, strip at,
                         uintptr_t *next) {
  const char *table = bags->table + at.column * tenon_dtype_size(form.stored);
  const int64_t real = tenon_dtype_size(form.dtype);
  // Counting up to 0 from the bag's end leaves a register free.
  const int64_t *indices = bags->indices + at.end;
  const char *weights = bags->weights + at.end * real;
  const int64_t prefetches_end = bags->index_count - at.end - tenon_max(bags->ahead, 1);
  const bool prefetches = form.fetches_lines || form.stored != TENON_F32 || bags->ahead > 0;
  const int64_t scale_at = bags->dim - at.column;
  vf sums[MAX_VECTORS] = {{0}};
  vf offsets = {};
  for (int64_t i = at.first - at.end; i != 0; i++) {
    const char *stored = (const char *)*next;
    if (__builtin_expect(i < prefetches_end, 1)) {
      if (!find_row(bags, table, indices[i + 1], next)) return BAD_INDEX;
      if (prefetches) prefetch_strip(form, size.vectors, bags, table, at, indices[i + bags->ahead]);
    } else if (i + 1 < bags->index_count - at.end && !find_row(bags, table, indices[i + 1], next)) {
      return BAD_INDEX;
    }
    vf weight = splat_real(form.dtype, weights + i * real);
    vf scale = {};
    vf offset = {};
    if (form.stored == TENON_U8) {
      const char *fused = stored + scale_at;
      const int64_t row = indices[i];
      scale = splat_real(form.dtype, form.is_fused ? fused : bags->scales + row * real);
      offset = splat_real(form.dtype, form.is_fused ? fused + real : bags->offsets + row * real);
    }
    if (is_factored(form)) {
      offsets = multiply_add(weight, offset, offsets);
      weight = (form.how == SUM_SUBNORMAL ? weight * FACTOR_BOOST : weight) * scale;
    }
    vi group = {};
    UNROLL for (int64_t v = 0; v < size.vectors; v++) {
      const int64_t column = column_of(size, at, v);
      if (v < size.grouped && v % GROUP == 0)
        group = (vi)in_register((vf)load_lanes(stored + column, 4, LANES));
      vf value;
      if (form.stored == TENON_U8) {
        const vi codes = v < size.grouped ? codes_in_group(group, v % GROUP)
                                          : load_lanes(stored + column, 1, at.lanes);
        value = form.how == SUM_SUBNORMAL ? (vf)codes : __builtin_convertvector(codes, vf);
        if (!is_factored(form)) value = multiply_add(value, scale, offset);
      } else {
        value = load_real(form.stored, stored, column, at.lanes);
      }
      sums[v] = form.how == SUM_F16 ? round_to_f16(sums[v] + round_to_f16(weight * value))
                                    : multiply_add(weight, value, sums[v]);
    }
  }
  return store_sums(form, size, bags, at, sums, offsets);
}

// An infinite factor times a code of 0 gives a NaN that is not in the true sum, and a group's sums
// overflow early.
APART void sum_unfactored(const sparse_bags *bags, int64_t bag, int64_t first, uintptr_t row) {
  const sum_form form = {bags->dtype == TENON_F16 ? TENON_F16 : TENON_F32, TENON_U8, SUM_VALUES,
                         bags->format == TENON_TABLE_FUSED};
  strip at = {bag, 0, first, first + bags->lengths[bag]};
  for (; at.column < bags->dim; at.column += LANES) {
    at.lanes = bags->dim - at.column;
    uintptr_t next = row + at.column;
    sum_strip(form, (strip_size){1}, bags, at, &next);
  }
}

// Whether a strip from afar often ends in one line more than its size needs.
INLINE bool needs_tail(const sparse_bags *bags, int64_t bytes) {
  const int64_t steps = bytes < bags->row_bytes ? bytes : 0;
  const uint64_t starts = (uintptr_t)bags->table | bags->row_bytes | steps | LINE;
  const int64_t latest_start = LINE - (int64_t)(starts & -starts);
  return bags->is_far && latest_start + bytes - tenon_round_up(bytes, LINE) >= LINE / 4;
}

// Strips are all as wide, so two may overlap. They go from the right, where a fused row has its
// scale.
INLINE bool sum_strips(sum_form form, strip_size size, int64_t lanes, const sparse_bags *given,
                       bag_range range) {
  const sparse_bags bags = *given;
  const int64_t width = tenon_min((int64_t)size.vectors * LANES, bags.dim);
  const int64_t bytes = width * tenon_dtype_size(form.stored);
  // A row is split only into strips of over half the most.
  const bool is_alone = 2 * size.vectors <= form.most_vectors;
  const int64_t tail = form.is_fused || needs_tail(&bags, bytes) ? bytes - 1 : 0;
  strip at = {.end = range.first, .last = size.vectors > 1 ? width - LANES : 0, .lanes = lanes};
  uintptr_t next = (uintptr_t)bags.table;
  if (range.first < bags.index_count &&
      !find_row(&bags, bags.table, bags.indices[range.first], &next))
    return false;
  for (at.bag = range.begin; at.bag < range.end; at.bag++) {
    at.first = at.end;
    at.end += bags.lengths[at.bag];
    at.tail = form.is_fused ? bags.row_bytes - (bags.dim - width) - 1 : tail;
    const uintptr_t first_row = next;
    bool is_finite = true;
    for (at.column = is_alone ? 0 : bags.dim - width;;
         at.column = tenon_max(at.column - width, 0)) {
      next = first_row + at.column * tenon_dtype_size(form.stored);
      const outcome result = sum_strip(form, size, &bags, at, &next);
      if (result == BAD_INDEX) return false;
      is_finite &= result == SUMMED;
      if (at.column == 0) break;
      at.tail = tail;
    }
    if (!is_finite) sum_unfactored(given, at.bag, at.first, first_row);
  }
  return true;
}

// Strips of 0 vectors stand for rows that are narrower than one.
INLINE bool sum_in_form(sum_form form, int32_t vectors, const sparse_bags *bags, bag_range range) {
  if (vectors > form.most_vectors) unreachable();
  if (vectors == 0) return sum_strips(form, (strip_size){1}, bags->dim, bags, range);
  // These loops are short enough to feel a branch.
  if (form.stored == TENON_F32 && LANES > 4 && vectors <= 8 && bags->ahead > 0 &&
      !needs_tail(bags, 4 * tenon_min((int64_t)vectors * LANES, bags->dim))) {
    form.fetches_lines = true;
    return sum_strips(form, (strip_size){vectors}, LANES, bags, range);
  }
  const bool has_groups =
      is_factored(form) && (vectors != GROUP || bags->dim >= (int64_t)GROUP * LANES);
  return has_groups
             ? sum_strips(form, (strip_size){vectors, vectors / GROUP * GROUP}, LANES, bags, range)
             : sum_strips(form, (strip_size){vectors}, LANES, bags, range);
}

// The widest strips are kept for f32, where the work for each row counts most. Without instructions
// for f16, its conversions are all that takes time.
enum {
  WIDEST = LANES > 4 ? MAX_VECTORS : 8,
  WIDEST_CODES = LANES > 4 ? 12 : 8,
  WIDEST_F16_CODES = LANES > 4 ? 8 : GROUP,
  WIDEST_F16 = LANES > 4 ? 8 : 1,
};

// clang-format off
#define EACH_WIDTH(APPLY, ...) \
  APPLY(0, __VA_ARGS__) APPLY(1, __VA_ARGS__) APPLY(2, __VA_ARGS__) APPLY(3, __VA_ARGS__) \
  APPLY(4, __VA_ARGS__) APPLY(5, __VA_ARGS__) APPLY(6, __VA_ARGS__) APPLY(7, __VA_ARGS__) \
  APPLY(8, __VA_ARGS__) APPLY(9, __VA_ARGS__) APPLY(10, __VA_ARGS__) APPLY(11, __VA_ARGS__) \
  APPLY(12, __VA_ARGS__) APPLY(13, __VA_ARGS__) APPLY(14, __VA_ARGS__)
// clang-format on

// Each loop has a function of its own: in a shared one, GCC keeps its addresses on the stack.
#define DEFINE_LOOP(vectors, name, ...)                                    \
  static bool name##_##vectors(const sparse_bags *bags, bag_range range) { \
    return sum_in_form((sum_form){__VA_ARGS__}, vectors, bags, range);     \
  }
#define LIST_LOOP(vectors, name) name##_##vectors,
#define DEFINE_LOOPS(name, dtype, stored, how, is_fused, most)      \
  EACH_WIDTH(DEFINE_LOOP, name, dtype, stored, how, is_fused, most) \
  static const loop_family name = {most, {EACH_WIDTH(LIST_LOOP, name)}}

typedef struct loop_family {
  int64_t most_vectors;
  sum_bags_function *by_vectors[MAX_VECTORS + 1];
} loop_family;

DEFINE_LOOPS(plain_f32, TENON_F32, TENON_F32, SUM_VALUES, false, WIDEST);
DEFINE_LOOPS(rowwise_f32, TENON_F32, TENON_U8, SUM_FACTORED, false, WIDEST_CODES);
DEFINE_LOOPS(fused_f32, TENON_F32, TENON_U8, SUM_FACTORED, true, WIDEST_CODES);
DEFINE_LOOPS(plain_f16, TENON_F16, TENON_F16, SUM_VALUES, false, WIDEST_F16);
DEFINE_LOOPS(rowwise_f16, TENON_F16, TENON_U8, SUM_FACTORED, false, WIDEST_F16_CODES);
DEFINE_LOOPS(fused_f16, TENON_F16, TENON_U8, SUM_FACTORED, true, WIDEST_F16_CODES);
// Sums in f16 are bound by their roundings, so they do with less specialised code.
DEFINE_LOOPS(plain_in_f16, TENON_F16, TENON_F16, SUM_F16, false, WIDEST_F16);
DEFINE_LOOPS(codes_in_f16, TENON_F16, TENON_U8, SUM_F16, bags->format == TENON_TABLE_FUSED,
             WIDEST_F16);

static const loop_family *family_of(const sparse_bags *bags) {
  static const loop_family *const families[][3] = {
      [TENON_TABLE_PLAIN] = {&plain_f32, &plain_f16, &plain_in_f16},
      [TENON_TABLE_ROWWISE] = {&rowwise_f32, &rowwise_f16, &codes_in_f16},
      [TENON_TABLE_FUSED] = {&fused_f32, &fused_f16, &codes_in_f16}};
  return families[bags->format][(bags->dtype == TENON_F16) + bags->in_f16];
}

#if LANES > 4
DEFINE_LOOPS(rowwise_subnormal, TENON_F32, TENON_U8, SUM_SUBNORMAL, false, WIDEST_CODES);
DEFINE_LOOPS(fused_subnormal, TENON_F32, TENON_U8, SUM_SUBNORMAL, true, WIDEST_CODES);

// Raising a flag is slow, so those that are expected are raised already.
enum { QUIET_MODE = _MM_MASK_MASK | _MM_EXCEPT_DENORM | _MM_EXCEPT_INEXACT };

// Unless the processor flags an underflow, an overflow or an invalid operation, the sums are those
// of SUM_FACTORED. The caller's mode, which may read subnormals as 0, is set aside meanwhile.
static bool sum_as_subnormals(const sparse_bags *bags, bag_range range) {
  const loop_family *family =
      bags->format == TENON_TABLE_FUSED ? &fused_subnormal : &rowwise_subnormal;
  const uint32_t mode = _mm_getcsr();
  _mm_setcsr(QUIET_MODE);
  const bool is_valid = family->by_vectors[bags->vectors](bags, range);
  const uint32_t flags = _mm_getcsr();
  _mm_setcsr(mode);
  if ((flags & (_MM_EXCEPT_UNDERFLOW | _MM_EXCEPT_OVERFLOW | _MM_EXCEPT_INVALID)) == 0)
    return is_valid;
  return family_of(bags)->by_vectors[bags->vectors](bags, range);
}

APART uint64_t ticks_to_multiply(float factor) {
  uint64_t least = UINT64_MAX;
  for (int32_t trial = 0; trial < 4; trial++) {
    const uint64_t start = __builtin_ia32_rdtsc();
    vf sum = splat(1);
    ROLLED for (int32_t i = 0; i < 256; i++) sum =
        in_register(multiply_add(in_register(splat(factor)), splat(FACTOR_BOOST), sum));
    const uint64_t ticks = __builtin_ia32_rdtsc() - start;
    least = ticks < least ? ticks : least;
  }
  return least;
}

// Some cores multiply a subnormal as fast as any number, and others take over a hundred cycles.
static bool are_subnormals_fast(void) {
  const uint32_t mode = _mm_getcsr();
  _mm_setcsr(QUIET_MODE);
  const bool is_fast = 2 * ticks_to_multiply(0x1p-140F) < 3 * ticks_to_multiply(1);
  _mm_setcsr(mode);
  return is_fast;
}
#endif

sum_bags_function *FOR_ISA(choose_summing)(sparse_bags *bags) {
  const loop_family *family = family_of(bags);
  const int64_t all = tenon_ceil_div(bags->dim, LANES);
  bags->vectors =
      bags->dim < LANES ? 0 : tenon_ceil_div(all, tenon_ceil_div(all, family->most_vectors));
#if LANES > 4
  if (bags->dtype == TENON_F32 && bags->format != TENON_TABLE_PLAIN && are_subnormals_fast())
    return sum_as_subnormals;
#endif
  return family->by_vectors[bags->vectors];
}

int64_t FOR_ISA(sum_lengths)(const int32_t *lengths, int64_t count) {
  uint64_t total = 0;
  int32_t signs = 0;
  for (int64_t i = 0; i < count; i++) {
    total += (uint32_t)lengths[i];
    signs |= lengths[i];
  }
  return signs < 0 ? -1 : (int64_t)total;
}
