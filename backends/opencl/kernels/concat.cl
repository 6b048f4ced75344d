// concat, for up to INPUTS inputs a launch. The result is rows, of which each input has some
// columns, and each input has the same number of work-groups.

#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
// The inputs' numbers, in octal.
#if INPUTS == 8
#define EACH_INPUT(X) EIGHT(X, 0)
#elif INPUTS == 32
#define EACH_INPUT(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
#else
#define SIXTY_FOUR(X, high) \
  EIGHT(X, high##0) EIGHT(X, high##1) EIGHT(X, high##2) EIGHT(X, high##3) EIGHT(X, high##4) EIGHT(X, high##5) EIGHT(X, high##6) EIGHT(X, high##7)
#define EACH_INPUT(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)
#endif
#define DECLARE(number) , OPERAND(x##number)
#define CHOOSE(number) case number: x = POINTER(raw, x##number); break;

#define QUANTIZED (DTYPE == QS8 || DTYPE == QU8)
#define CHUNK (16 / (int)sizeof(raw))

INLINE raw rescale(const concat_params *p, const concat_input *input, raw code) {
#if QUANTIZED
  const float steps = (from_bits(DTYPE, code) - input->zero_point) * input->multiplier;
  return convert_int_rte(clamp(steps, p->low, p->high)) + p->zero_point;
#else
  return code;
#endif
}

INLINE uint rescale_word(const concat_params *p, const concat_input *input, uint word) {
  uint result = 0;
  UNROLL for (int shift = 0; shift < 32; shift += 8) result |= (uint)rescale(p, input, word >> shift & 0xff) << shift;
  return QUANTIZED ? result : word;
}

kernel void concat(concat_params p, OPERAND(table), OPERAND(y) EACH_INPUT(DECLARE)) {
  const uint number = get_group_id(0) / (uint)p.groups;
  const concat_input input = POINTER(concat_input, table)[p.first + number];
  global const raw *x = 0;
  switch (number) { EACH_INPUT(CHOOSE) }
  global raw *y = POINTER(raw, y) + input.start;
  const index_t step = (index_t)p.groups * get_local_size(0);
  const index_t first = get_global_id(0) - (long)number * step;
  const index_t width = input.width, pitch = p.width, count = (index_t)p.rows * width;
  if (width % CHUNK != 0 || pitch % CHUNK != 0 || !is_aligned(x, 16) || !is_aligned(y, 16)) {
    for (index_t i = first; i < count; i += step) y[i / width * pitch + i % width] = rescale(&p, &input, x[i]);
    return;
  }
  for (index_t i = first; i < count / CHUNK; i += 2 * step) {
    const bool has_second = i + step < count / CHUNK;
    uint4 chunks[2];
    UNROLL for (int j = 0; j < 2; j++) chunks[j] = ((global const uint4 *)x)[i + (has_second ? j * step : 0)];
    UNROLL for (int j = 0; j < 2; j++) {
      if (j > 0 && !has_second) break;
      const index_t at = (i + j * step) * CHUNK;
      *(global uint4 *)(y + at / width * pitch + at % width) =
          (uint4)(rescale_word(&p, &input, chunks[j].x), rescale_word(&p, &input, chunks[j].y),
                  rescale_word(&p, &input, chunks[j].z), rescale_word(&p, &input, chunks[j].w));
    }
  }
}
