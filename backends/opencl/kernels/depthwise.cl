// Convolution with one filter for each channel: four channels of one pixel a work-item. Here k
// counts the taps and n the channels, and B is [tap][channel].

#define TAPS_AT_ONCE 9

INLINE sum4 convolve(const gemm_params *p, global const raw *x, global const raw *w, a_row window,
                     index_t count, const int access) {
  sum4 sums = 0;
  for (index_t first = 0; first < (index_t)p->k; first += TAPS_AT_ONCE) {
    packed4 x_bits[TAPS_AT_ONCE], w_bits[TAPS_AT_ONCE];
    UNROLL for (int i = 0; i < TAPS_AT_ONCE; i++) {
      const index_t tap = min(first + i, (index_t)p->k);
      const index_t at = find_tap(p, window, tap, 0, tap < (index_t)p->k);
      x_bits[i] = load4_as(access, x + at, at < 0 ? 0 : count, p->a_zero);
      w_bits[i] = load4_as(access, w + tap * (index_t)p->n, tap < (index_t)p->k ? count : 0, 0);
    }
    UNROLL for (int i = 0; i < TAPS_AT_ONCE; i++) sums =
        add_sums(sums, to_terms(x_bits[i], p->a_zero) * to_terms(w_bits[i], p->b_zero));
  }
  return sums;
}

kernel void gemm(gemm_params p, gemm_places places, BUFFERS) {
  index_t pixel = get_global_id(0);
  const index_t channel = 4 * split_off(&pixel, p.quads), count = (index_t)p.n - channel;
  if (pixel >= (index_t)p.m) return;
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns = load_columns(&p, &out, 0, channel);
  global const raw *x = POINTER(raw, a) + channel, *w = POINTER(raw, b) + channel;
  const a_row window = find_row(&p, pixel);
  const sum4 sums =
      (index_t)p.n % 4 == 0 && is_aligned(x, sizeof(raw4)) && is_aligned(w, sizeof(raw4))
          ? convolve(&p, x, w, window, count, AS_QUADS)
          : convolve(&p, x, w, window, count, AS_ELEMENTS);
  finish4(&p, &out, columns, pixel, sums);
}
