// Convolution with one filter for each channel: four channels of one pixel a work-item. Here k
// counts the taps and n the channels, and B is [tap][channel].
kernel void gemm(gemm_params p, GEMM_OPERANDS) {
  index_t pixel = get_global_id(0);
  const index_t channel = 4 * split_off(&pixel, p.quads), count = (index_t)p.n - channel;
  if (pixel >= (index_t)p.m) return;
  const gemm_place place = {.k_end = p.k};
  const a_row window = find_row(&p, pixel);
  sum4 sums = 0;
#pragma unroll 3
  for (index_t k = 0; k < place.k_end; k++) {
    const index_t at = find_element(&p, &place, window, k);
    const sum4 x =
        to_terms(load4(POINTER(raw, a) + at + channel, at < 0 ? 0 : count, p.a_zero), p.a_zero);
    sums = add_sums(
        sums,
        x * to_terms(load4(POINTER(raw, b) + k * (index_t)p.n + channel, count, 0), p.b_zero));
  }
  const gemm_outputs out = GEMM_OUTPUTS;
  finish4(&p, &out, load_columns(&p, &out, 0, channel), pixel, sums);
}
