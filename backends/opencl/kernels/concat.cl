// concat, for inputs that lie in up to SLOTS buffers. The result is rows, of which each input has
// some columns, and each input has the same number of work-groups.

#define EIGHT(X, high) \
  X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
// The slots' numbers, in octal.
#if SLOTS == 8
#define EACH_SLOT(X) EIGHT(X, 0)
#else
#define EACH_SLOT(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
#endif
#define DECLARE(number) , global char *slot##number
#define CHOOSE(number)     \
  case number:             \
    buffer = slot##number; \
    break;

#define QUANTIZED (DTYPE == QS8 || DTYPE == QU8)
#define CHUNK (16 / (int)sizeof(raw))

INLINE raw rescale(const concat_params *p, const concat_input *input, raw code) {
#if QUANTIZED
  // Adding 1.5 * 2^23 moves a small integer to and from a float's low bits. On GPUs that is several
  // times as fast as a conversion.
  const float big = 0x1.8p23f;
  const float steps =
      as_float(as_int(big) + (DTYPE == QS8 ? (char)code : code) - input->zero_point) - big;
  return as_int(clamp(steps * input->multiplier, p->low, p->high) + big) + p->zero_point;
#else
  return code;
#endif
}

INLINE uint rescale_word(const concat_params *p, const concat_input *input, uint word) {
  uint result = 0;
  UNROLL for (int shift = 0; shift < 32; shift += 8) result |=
      (uint)rescale(p, input, word >> shift & 0xff) << shift;
  return QUANTIZED ? result : word;
}

kernel void concat(concat_params p, OPERAND(table), OPERAND(y) EACH_SLOT(DECLARE)) {
  const uint number = divide(get_group_id(0), p.groups);
  const concat_input input = POINTER(concat_input, table)[p.first + number];
  global char *buffer = 0;
  switch (input.slot) { EACH_SLOT(CHOOSE) }
  global const raw *x = (global const raw *)(buffer + input.offset);
  global raw *y = POINTER(raw, y) + input.start;
  const index_t step = (index_t)p.groups.value * get_local_size(0);
  const index_t first = get_global_id(0) - (long)number * step;
  const index_t width = input.width, pitch = p.width, count = (index_t)p.rows * width;
  if (width % CHUNK != 0 || pitch % CHUNK != 0 || !is_aligned(x, 16) || !is_aligned(y, 16)) {
    for (index_t i = first; i < count; i += step)
      y[i + divide(i, input.by_width) * (pitch - width)] = rescale(&p, &input, x[i]);
    return;
  }
  for (index_t i = first; i < count / CHUNK; i += 2 * step) {
    const bool has_second = i + step < count / CHUNK;
    uint4 chunks[2];
    UNROLL for (int j = 0; j < 2; j++) chunks[j] =
        ((global const uint4 *)x)[i + (has_second ? j * step : 0)];
    UNROLL for (int j = 0; j < 2; j++) {
      if (j > 0 && !has_second) break;
      const index_t at = (i + j * step) * CHUNK;
      *(global uint4 *)(y + at + divide(at, input.by_width) * (pitch - width)) =
          (uint4)(rescale_word(&p, &input, chunks[j].x), rescale_word(&p, &input, chunks[j].y),
                  rescale_word(&p, &input, chunks[j].z), rescale_word(&p, &input, chunks[j].w));
    }
  }
}
