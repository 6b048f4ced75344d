// What the matrix kernels share: which tile a work-group has, where a convolution's rows lie, and
// how sums become results. The host defines the tile, BM by BN by BK, and A_FORM.

#define QUANTIZED (DTYPE == QS8 || DTYPE == QU8)

#if QUANTIZED
typedef int sum_t;
typedef int4 sum4;
#else
typedef float sum_t;
typedef float4 sum4;
#endif

#define GEMM_OPERANDS                                                                  \
  OPERAND(a), OPERAND(b), OPERAND(bias), OPERAND(residual), OPERAND(multipliers), OPERAND(y), \
      OPERAND(partial)

typedef struct {
  global const char *bias;
  global const raw *residual;
  global const float *multipliers;
  global raw *y;
  global sum4 *partial;  // [split][product][m][n / 4, rounded up]
} gemm_outputs;

#define GEMM_OUTPUTS                                                                         \
  {POINTER(char, bias), POINTER(raw, residual), POINTER(float, multipliers), POINTER(raw, y), \
   POINTER(sum4, partial)}

typedef struct {
  index_t product, split;
  index_t top, left;
  index_t k_begin, k_end;
} gemm_place;

// Work-groups go through bands of tiles column by column, so those that run at once share their
// rows and columns in the cache.
INLINE gemm_place find_tile(const gemm_params *p) {
  const index_t tiles_m = p->tiles_m, tiles_n = p->tiles_n, band = 8;
  const index_t tile = (index_t)get_group_id(0) % (tiles_m * tiles_n);
  const index_t rest = (index_t)get_group_id(0) / (tiles_m * tiles_n);
  const index_t band_top = tile / (band * tiles_n) * band;
  const index_t band_height = min(band, tiles_m - band_top);
  const index_t within = tile - band_top * tiles_n;
  gemm_place place;
  place.top = (band_top + within % band_height) * BM;
  place.left = within / band_height * BN;
  place.product = rest / (index_t)p->splits;
  place.split = rest % (index_t)p->splits;
  place.k_begin = place.split * (index_t)p->split_depth;
  place.k_end = min(place.k_begin + (index_t)p->split_depth, (index_t)p->k);
  return place;
}

// The top left corner of one output pixel's window. Past the last pixel it is outside the image.
typedef struct {
  index_t image_row;  // of the image's top, among all images' rows
  index_t top, left;
} window;

INLINE window find_window(const gemm_params *p, index_t pixel) {
  const index_t line = pixel / (index_t)p->out_width;
  const index_t image = line / (index_t)p->out_height;
  window found;
  found.image_row = image * (index_t)p->height;
  found.top = (line - image * (index_t)p->out_height) * (index_t)p->stride[0] - (index_t)p->pad[0];
  found.left = (pixel - line * (index_t)p->out_width) * (index_t)p->stride[1] - (index_t)p->pad[1];
  if (pixel >= (index_t)p->m) found.top = p->height;
  return found;
}

// One value of k, as a place in a window.
typedef struct {
  index_t down, across, channel;
} tap;

INLINE tap find_tap(const gemm_params *p, index_t k) {
  const index_t number = k / (index_t)p->depth;
  const index_t row = number / (index_t)p->kernel_width;
  tap found;
  found.down = row * (index_t)p->dilation[0];
  found.across = (number - row * (index_t)p->kernel_width) * (index_t)p->dilation[1];
  found.channel = k - number * (index_t)p->depth;
  return found;
}

// The element of A there, or -1 in the padding.
INLINE index_t find_element(const gemm_params *p, window from, tap at) {
  const index_t row = from.top + at.down, column = from.left + at.across;
  if (row < 0 || row >= (index_t)p->height || column < 0 || column >= (index_t)p->width) return -1;
  return ((from.image_row + row) * (index_t)p->width + column) * (index_t)p->a_stride + at.channel;
}

#if QUANTIZED
// Sums wrap.
INLINE sum4 add_sums(sum4 a, sum4 b) {
  return as_int4(as_uint4(a) + as_uint4(b));
}

INLINE raw requantize(const gemm_params *p, const gemm_outputs *out, int sum, index_t column) {
  if (p->has_bias) sum = (uint)sum + ((global const uint *)out->bias)[column];
  const float multiplier = out->multipliers[column];
  if (!p->rndnu) return round_within(convert_float_rte(sum) * multiplier, p->low, p->high) + p->y_zero;
  const long significand = (as_int(multiplier) & 0x7fffff) | 0x800000;
  const int shift = 150 - (as_int(multiplier) >> 23);
  const long rounded = (sum * significand + (1L << (shift - 1))) >> shift;
  return clamp(rounded, (long)p->low, (long)p->high) + p->y_zero;
}
#else
INLINE sum4 add_sums(sum4 a, sum4 b) {
  return a + b;
}
#endif

// Writes the results from `column` on, of which at least one exists.
INLINE void finish4(const gemm_params *p, const gemm_outputs *out, index_t product, index_t row,
                    index_t column, sum4 sums) {
  const index_t count = (index_t)p->n - column;
  const index_t at = product * (index_t)p->y_batch + row * (index_t)p->y_stride + column;
  const index_t channel = product * (index_t)p->column_batch + column;
#if QUANTIZED
  const raw4 results = (raw4)(requantize(p, out, sums.x, channel),
                              requantize(p, out, sums.y, channel + (count > 1 ? 1 : 0)),
                              requantize(p, out, sums.z, channel + (count > 2 ? 2 : 0)),
                              requantize(p, out, sums.w, channel + (count > 3 ? 3 : 0)));
#else
  if (p->has_bias) sums += from_raw4(load4((global const raw *)out->bias + channel, count, 0));
  if (p->has_residual) sums += from_raw4(load4(out->residual + at, count, 0));
  const raw4 results = to_raw4(clamp_real4(sums, p->low, p->high));
#endif
  store4(out->y + at, count, results);
}

// Hands over four sums of a tile: as results, or to gemm_combine.
INLINE void emit4(const gemm_params *p, const gemm_outputs *out, const gemm_place *place,
                  index_t row, index_t column, sum4 sums) {
  if (row >= (index_t)p->m || column >= (index_t)p->n) return;
  if (p->splits == 1) {
    finish4(p, out, place->product, row, column, sums);
    return;
  }
  const index_t matrix = place->split * (index_t)p->batch + place->product;
  out->partial[(matrix * (index_t)p->m + row) * (((index_t)p->n + 3) / 4) + column / 4] = sums;
}

// Adds the parts of a split k, always in the same order.
kernel void gemm_combine(gemm_params p, GEMM_OPERANDS) {
  const gemm_outputs out = GEMM_OUTPUTS;
  const index_t quads = ((index_t)p.n + 3) / 4, m = p.m;
  const index_t count = (index_t)p.batch * m * quads;
  const index_t item = get_global_id(0);
  if (item >= count) return;
  sum4 sums = 0;
#pragma unroll 4
  for (index_t split = 0; split < (index_t)p.splits; split++) {
    sums = add_sums(sums, out.partial[split * count + item]);
  }
  finish4(&p, &out, item / quads / m, item / quads % m, item % quads * 4, sums);
}
