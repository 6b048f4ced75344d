// concat, for inputs that lie in up to SLOTS buffers. The result is rows, of which each input has
// some columns, and each input has the same number of work-groups. All sizes count bytes.

#define EIGHT(X, high) \
  X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
// The slots' numbers, in octal.
#if SLOTS == 4
#define EACH_SLOT(X) X(0) X(1) X(2) X(3)
#else
#define EACH_SLOT(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03)
#endif
#define DECLARE(number) , global char *slot##number
#define CHOOSE(number) \
  if (input.slot == number) x = slot##number;

INLINE uint rescale(const concat_params *p, const concat_input *input, uchar code) {
  // Adding 1.5 * 2^23 moves a small integer to and from a float's low bits. On GPUs that is several
  // times as fast as a conversion.
  const float big = 0x1.8p23f;
  const float steps =
      as_float(as_int(big) + (DTYPE == QS8 ? (char)code : code) - input->zero_point) - big;
  return (as_int(clamp(steps * input->multiplier, p->low, p->high) + big) + p->zero_point) & 0xff;
}

INLINE uint rescale_word(const concat_params *p, const concat_input *input, uint word) {
  uint result = 0;
  UNROLL for (int shift = 0; shift < 32; shift += 8) result |=
      rescale(p, input, word >> shift & 0xff) << shift;
  return DTYPE == QS8 || DTYPE == QU8 ? result : word;
}

INLINE uint4 load_piece(global const char *from, const int size) {
#if PASSES_BY
  if (size == 16) {
    uint4 piece;
    asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w)
                 : "l"(from));
    return piece;
  }
#endif
  if (size == 16) return *(global const uint4 *)from;
  if (size == 8) return (*(global const uint2 *)from).xyxy;
  if (size == 4) return (uint4)(*(global const uint *)from);
  return (uint4)(size == 2 ? *(global const ushort *)from : *(global const uchar *)from);
}

INLINE void store_piece(global char *to, const int size, uint4 piece) {
  if (size == 16) *(global uint4 *)to = piece;
  if (size == 8) *(global uint2 *)to = piece.xy;
  if (size == 4) *(global uint *)to = piece.x;
  if (size == 2) *(global ushort *)to = piece.x;
  if (size == 1) *(global uchar *)to = piece.x;
}

// Moves pieces of `size` bytes, a batch at a time.
INLINE void move(const concat_params *p, const concat_input *input, global const char *x,
                 global char *y, index_t group, const int size) {
  const int batch = CONCAT_BATCH, step = get_local_size(0) * size;
  const index_t width = input->width, bytes = (index_t)p->rows * width;
  for (index_t first = group * batch * step + (int)get_local_id(0) * size; first < bytes;
       first += (index_t)p->groups.value * batch * step) {
    uint4 pieces[CONCAT_BATCH];
    UNROLL for (int i = 0; i < batch; i++) pieces[i] =
        load_piece(x + (first + i * step < bytes ? first + i * step : first), size);
    UNROLL for (int i = 0; i < batch; i++) {
      const index_t at = first + i * step;
      const uint4 piece =
          (uint4)(rescale_word(p, input, pieces[i].x), rescale_word(p, input, pieces[i].y),
                  rescale_word(p, input, pieces[i].z), rescale_word(p, input, pieces[i].w));
      if (at < bytes)
        store_piece(y + (at + divide(at, input->by_width) * ((index_t)p->width - width)), size,
                    piece);
    }
  }
}

typedef struct {
  long table, y;
} concat_places;

kernel void concat(concat_params p, concat_places places, BUFFERS EACH_SLOT(DECLARE)) {
  index_t number = get_group_id(0);
  const index_t group = split_off(&number, p.groups);
  const concat_input input = POINTER(concat_input, table)[p.first + number];
  global const char *x = 0;
  EACH_SLOT(CHOOSE)
  x += input.offset;
  global char *y = POINTER(char, y) + input.start;
  const int steps = (size_t)x | (size_t)y | (p.rows > 1 ? p.width : 0) | input.width;
  if (steps % 16 == 0) {
    move(&p, &input, x, y, group, 16);
  } else if (steps % 8 == 0) {
    move(&p, &input, x, y, group, 8);
  } else if (steps % 4 == 0) {
    move(&p, &input, x, y, group, 4);
  } else if (steps % 2 == 0) {
    move(&p, &input, x, y, group, 2);
  } else {
    move(&p, &input, x, y, group, 1);
  }
}
