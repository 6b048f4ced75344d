// What the matrix kernels share: which tile a work-group has, where the rows of A lie, and how sums
// become results. The host defines the tile, BM by BN by BK for ITEMS work-items, and A_FORM and
// B_ALONG_K.

#define QUANTIZED (DTYPE == QS8 || DTYPE == QU8)
#define A_ALONG_K (A_FORM != A_TRANSPOSED)
#define A_IS_GATHERED (A_FORM >= A_IMAGE)

#if QUANTIZED
typedef int sum_t;
typedef int4 sum4;
#else
typedef float sum_t;
typedef float4 sum4;
#endif

typedef struct {
  long a, b, bias, residual, table, multipliers, y, partial, counters;
} gemm_places;

typedef struct {
  global const char *bias, *residual;
  global const float *multipliers;
  global raw *y;
  global sum4 *partial;  // [split][product][m][n / 4, rounded up]
} gemm_outputs;

#define GEMM_OUTPUTS                                                                           \
  {POINTER(char, bias), POINTER(char, residual), POINTER(float, multipliers), POINTER(raw, y), \
   POINTER(sum4, partial)}

typedef struct {
  index_t product, split, tile;
  index_t top, left;
  index_t k_begin, k_end;
  global const raw *a, *b;  // of the product
  global const long *table;
  global uint *counters;  // the tile's two
} gemm_place;

#define FIND_TILE \
  find_tile(&p, POINTER(raw, a), POINTER(raw, b), POINTER(long, table), POINTER(uint, counters))

// Work-groups go through bands of tiles column by column, so those that run at once share their
// rows and columns in the cache.
INLINE gemm_place find_tile(const gemm_params *p, global const raw *a, global const raw *b,
                            global const long *table, global uint *counters) {
  gemm_place place;
  place.product = get_group_id(0);
  place.tile = split_off(&place.product, p->tiles);
  place.split = split_off(&place.product, p->splits);
  index_t band = place.tile;
  const index_t within = split_off(&band, p->band_tiles);
  const bool is_whole = band < (index_t)p->whole_bands;
  const index_t across = is_whole ? within / GEMM_BAND : divide(within, p->last_band);
  const index_t down = within - across * (is_whole ? GEMM_BAND : (index_t)p->last_band.value);
  place.top = (band * GEMM_BAND + down) * BM;
  place.left = across * BN;
  place.k_begin = place.split * (index_t)p->split_depth;
  place.k_end = min(place.k_begin + (index_t)p->split_depth, (index_t)p->k);
  place.a = a + p->a_offset + place.product * (index_t)p->a_batch;
  place.b = b + place.product * (index_t)p->b_batch;
  place.table = table;
  place.counters = counters + 2 * (place.product * (index_t)p->tiles.value + place.tile);
#if HAS_COUNTERS
  if (p->joins == JOIN_TOGETHER) announce(place.counters);
#endif
  return place;
}

// One row of A. For a convolution, the top left corner of an output pixel's window, which past the
// last pixel is outside the image; in the other forms, `top` is the row.
typedef struct {
  index_t top, left;
  index_t corner;  // its offset in A, were it inside the image
} a_row;

INLINE a_row find_row(const gemm_params *p, index_t row) {
  a_row found = {row, 0, 0};
#if A_FORM == A_IMAGE
  index_t image = min(row, (index_t)p->m - 1);
  found.left = split_off(&image, p->out_width) * (index_t)p->stride[1] - (index_t)p->pad[1];
  found.top = split_off(&image, p->out_height) * (index_t)p->stride[0] - (index_t)p->pad[0];
  found.corner = ((image * (index_t)p->height + found.top) * (index_t)p->width + found.left) *
                 (index_t)p->a_stride;
  if (row >= (index_t)p->m) found.top = p->height;
#endif
  return found;
}

// Where an element of a window lies, or -1 for a zero.
INLINE index_t find_tap(const gemm_params *p, a_row window, index_t tap, index_t channel,
                        bool exists) {
  const index_t width = p->width;
  const index_t across = split_off(&tap, p->kernel_width) * (index_t)p->dilation[1];
  const index_t down = tap * (index_t)p->dilation[0];
  exists &= is_below(window.top + down, p->height) & is_below(window.left + across, width);
  return exists ? window.corner + ((down * width + across) * (index_t)p->a_stride + channel) : -1;
}

// The same for any gathered element of A. Its tap's other channels follow it.
INLINE index_t find_element(const gemm_params *p, const gemm_place *place, a_row from, index_t k) {
  index_t tap = min(k, place->k_end);
  const index_t channel = split_off(&tap, p->depth);
#if A_FORM == A_IMAGE
  return find_tap(p, from, tap, channel, k < place->k_end);
#else
  const index_t width = p->width;
  if (k >= place->k_end || from.top >= (index_t)p->m) return -1;
  if (A_FORM == A_PANELS) return (from.top / width * (index_t)p->k + k) * width + from.top % width;
  const index_t row = place->table[from.top * width + tap];
  return row < 0 ? -1 : row * (index_t)p->a_stride + channel;
#endif
}

INLINE raw gather_a(const gemm_params *p, const gemm_place *place, a_row from, index_t k) {
  const index_t at = find_element(p, place, from, k);
  return at < 0 ? (raw)p->a_zero : place->a[at];
}

// Where a stretch of a plain matrix starts, along k or across it, and how much of it exists.
INLINE index_t locate_stretch(bool along_k, index_t stride, index_t line, index_t k) {
  return along_k ? line * stride + k : k * stride + line;
}

INLINE index_t stretch_length(bool along_k, index_t line, index_t lines, index_t k, index_t k_end) {
  return along_k ? (line < lines ? k_end - k : 0) : (k < k_end ? lines - line : 0);
}

// Four neighbours in memory. What lies outside the matrix is a real zero.
INLINE packed4 load_a(const gemm_params *p, const gemm_place *place, a_row from, index_t k,
                      const int access) {
#if A_IS_GATHERED
  if (access == AS_ELEMENTS || (access == AS_EITHER && p->depth.value % 4 != 0)) {
    return pack4((raw4)(gather_a(p, place, from, k), gather_a(p, place, from, k + 1),
                        gather_a(p, place, from, k + 2), gather_a(p, place, from, k + 3)));
  }
  const index_t at = find_element(p, place, from, k);
  return load4_as(access, place->a + at, at < 0 ? 0 : 4, p->a_zero);
#else
  return load4_as(access, place->a + locate_stretch(A_ALONG_K, p->a_stride, from.top, k),
                  stretch_length(A_ALONG_K, from.top, p->m, k, place->k_end), p->a_zero);
#endif
}

INLINE packed4 load_b(const gemm_params *p, const gemm_place *place, index_t column, index_t k,
                      const int access) {
  return load4_as(access, place->b + locate_stretch(B_ALONG_K, p->b_stride, column, k),
                  stretch_length(B_ALONG_K, column, p->n, k, place->k_end), p->b_zero);
}

INLINE sum4 to_terms(packed4 words, int zero) {
  const raw4 bits = unpack4(words);
#if DTYPE == QS8
  return convert_int4(as_char4(bits)) - zero;
#elif DTYPE == QU8
  return convert_int4(bits) - zero;
#else
  return from_raw4(bits);
#endif
}

#if QUANTIZED
// Sums wrap.
INLINE sum4 add_sums(sum4 a, sum4 b) {
  return as_int4(as_uint4(a) + as_uint4(b));
}

INLINE sum4 multiply_add(sum_t a, sum4 b, sum4 sums) {
  return add_sums(sums, a * b);
}

// Where fewer than four exist, the last one is repeated.
INLINE int4 load_words(global const void *from, index_t first, index_t count) {
  global const int *words = (global const int *)from + first;
  if (count >= 4 && is_aligned(words, sizeof(int4))) return *(global const int4 *)words;
  const int last = min(count, (index_t)4) - 1;
  return (int4)(words[0], words[min(1, last)], words[min(2, last)], words[last]);
}

INLINE raw4 requantize(const gemm_params *p, int4 sums, int4 multipliers) {
  int4 steps;
  if (p->rndnu) {
    const long4 significand = convert_long4((multipliers & 0x7fffff) | 0x800000);
    const long4 shift = convert_long4(150 - (multipliers >> 23));
    const long4 rounded = (convert_long4(sums) * significand + ((long4)1 << (shift - 1))) >> shift;
    steps = convert_int4(clamp(rounded, (long4)((long)p->low), (long4)((long)p->high)));
  } else {
    steps = convert_int4_rte(clamp(convert_float4(sums) * as_float4(multipliers), p->low, p->high));
  }
  return convert_uchar4((steps + p->y_zero) & 0xff);
}
#else
INLINE sum4 add_sums(sum4 a, sum4 b) {
  return a + b;
}

INLINE sum4 multiply_add(sum_t a, sum4 b, sum4 sums) {
  return a * b + sums;
}
#endif

// What four columns of the result have in every row.
typedef struct {
  index_t product, first, count;
#if QUANTIZED
  int4 bias;
  int4 multipliers;  // as bits
#else
  packed4 bias;
#endif
} columns4;

INLINE columns4 load_columns(const gemm_params *p, const gemm_outputs *out, index_t product,
                             index_t first) {
  columns4 found = {product, first, (index_t)p->n - first};
  const index_t channel = product * (index_t)p->column_batch + first;
  if (found.count <= 0) return found;
#if QUANTIZED
  if (p->has_bias) found.bias = load_words(out->bias, channel, found.count);
  found.multipliers = load_words(out->multipliers, channel, found.count);
#else
  if (p->has_bias)
    found.bias = load4_as(AS_EITHER, (global const raw *)out->bias + channel, found.count, 0);
#endif
  return found;
}

INLINE raw4 to_results(const gemm_params *p, columns4 columns, sum4 sums) {
#if QUANTIZED
  return requantize(p, add_sums(sums, columns.bias), columns.multipliers);
#else
  return to_raw4(clamp_real4(sums + to_terms(columns.bias, 0), p->low, p->high));
#endif
}

INLINE index_t residual_at(const gemm_params *p, columns4 columns, index_t row) {
  return row * (index_t)p->residual_stride + columns.product * (index_t)p->column_batch +
         columns.first;
}

INLINE global raw *result_row(const gemm_params *p, const gemm_outputs *out, index_t product,
                              index_t row) {
  return out->y + product * (index_t)p->y_batch + row * (index_t)p->y_stride;
}

// Writes one row's results, of which at least one exists.
INLINE void finish4(const gemm_params *p, const gemm_outputs *out, columns4 columns, index_t row,
                    sum4 sums) {
  const index_t column = columns.first, count = columns.count;
  const index_t addend = residual_at(p, columns, row);
#if QUANTIZED
  if (p->has_residual) sums = add_sums(sums, load_words(out->residual, addend, count));
#else
  if (p->has_residual)
    sums += from_raw4(load4((global const raw *)out->residual + addend, count, 0));
#endif
  const raw4 results = to_results(p, columns, sums);
  global raw *y = result_row(p, out, columns.product, row);
#if Y_IN_BLOCKS
  const raw each[4] = {results.x, results.y, results.z, results.w};
  const index_t block = p->y_block;
  UNROLL for (int i = 0; i < 4; i++) {
    if (i < count)
      y[(column + i) / block * (index_t)p->y_block_stride + (column + i) % block] = each[i];
  }
#else
  store4(y + column, count, results);
#endif
}

INLINE global sum4 *part_at(const gemm_params *p, const gemm_outputs *out, index_t split,
                            columns4 columns, index_t row) {
  const index_t matrix = split * (index_t)p->batch + columns.product;
  return out->partial +
         ((matrix * (index_t)p->m + row) * (index_t)p->quads.value + columns.first / 4);
}

// Hands over four sums of a tile: as results, or as a part of them.
INLINE void emit4(const gemm_params *p, const gemm_outputs *out, const gemm_place *place,
                  columns4 columns, index_t row, sum4 sums) {
  if (row >= (index_t)p->m || columns.count <= 0) return;
  if (p->splits.value == 1) {
    finish4(p, out, columns, row, sums);
  } else {
    *part_at(p, out, place->split, columns, row) = sums;
  }
}

// Where a work-group goes through its tile row by row, a work-item has four columns of every
// ROW_STEP-th.
#define ROW_STEP (ITEMS / (BN / 4))

INLINE int own_row(void) {
  return (uint)get_local_id(0) / (BN / 4);
}

INLINE int own_column(void) {
  return (uint)get_local_id(0) % (BN / 4) * 4;
}

#define MOST_ROWS 4
#define PART_LOADS 16

// Adds the parts of a split k, always in the same order, for those of `count` rows that lie before
// `end`.
INLINE void add_parts(const gemm_params *p, const gemm_outputs *out, columns4 columns,
                      index_t first, index_t end, const int count) {
  const index_t splits = p->splits.value;
  sum4 sums[MOST_ROWS] = {0};
#pragma unroll 1
  for (index_t split = 0; split < splits; split += PART_LOADS / count) {
    sum4 parts[PART_LOADS];
    UNROLL for (int i = 0; i < PART_LOADS; i++) {
      const index_t row = first + i % count * ROW_STEP;
      parts[i] = 0;
      if (split + i / count < splits && row < end)
        parts[i] = *part_at(p, out, split + i / count, columns, row);
    }
    UNROLL for (int i = 0; i < PART_LOADS; i++) sums[i % count] =
        add_sums(sums[i % count], parts[i]);
  }
  UNROLL for (int i = 0; i < count; i++) {
    if (first + i * ROW_STEP < end) finish4(p, out, columns, first + i * ROW_STEP, sums[i]);
  }
}

// Ends a tile, for which `scratch` is no longer needed. With counters, its work-groups add its
// parts.
INLINE void join_parts(const gemm_params *p, const gemm_outputs *out, const gemm_place *place,
                       local void *scratch) {
#if HAS_COUNTERS
  if (p->joins == JOIN_LATER) return;
  const columns4 columns = load_columns(p, out, place->product, place->left + own_column());
  const attendance own = p->joins == JOIN_TOGETHER
                             ? meet(place->counters, p->splits.value, scratch)
                             : (attendance){0, is_last_to_arrive(place->counters, p->splits.value)};
  if (own.count == 0) return;
  const int rows = min((index_t)BM, (index_t)p->m - place->top);
  const int share = (uint)(rows + own.count - 1) / own.count;
  const index_t first = place->top + own.rank * share;
  const index_t end = columns.count > 0 ? min(first + share, place->top + rows) : 0;
  if (BM >= MOST_ROWS * ROW_STEP && share > ROW_STEP) {
#pragma unroll 1
    for (index_t row = first + own_row(); row < end; row += MOST_ROWS * ROW_STEP)
      add_parts(p, out, columns, row, end, MOST_ROWS);
  } else {
#pragma unroll 1
    for (index_t row = first + own_row(); row < end; row += ROW_STEP)
      add_parts(p, out, columns, row, end, 1);
  }
#endif
}

// Without them, this second launch does.
kernel void gemm_combine(gemm_params p, gemm_places places, BUFFERS) {
  const gemm_outputs out = GEMM_OUTPUTS;
  index_t rest = get_global_id(0);
  const index_t column = 4 * split_off(&rest, p.quads), m = p.m;
  if (rest < (index_t)p.batch * m)
    add_parts(&p, &out, load_columns(&p, &out, rest / m, column), rest % m, m, 1);
}
