// Copies up to two matrices into rows that start on a line of the cache, 16 bytes a work-item. What
// follows the end of a row is undefined.

#define COPY_PIECES(type)                                                                 \
  do {                                                                                    \
    union {                                                                               \
      type pieces[16 / sizeof(type)];                                                     \
      uint4 whole;                                                                        \
    } chunk = {0};                                                                        \
    UNROLL for (int i = 0; i < 16 / (int)sizeof(type); i++) {                             \
      if (i * (int)sizeof(type) < left) chunk.pieces[i] = ((global const type *)from)[i]; \
    }                                                                                     \
    *(global uint4 *)to = chunk.whole;                                                    \
  } while (0)

INLINE void copy_chunk(const realigned *matrix, index_t row, global const char *from,
                       global char *to) {
  const uint starts = (uint)(size_t)from | (uint)matrix->length;
  const index_t at = 16 * split_off(&row, matrix->chunks), left = (index_t)matrix->length - at;
  from += row * (index_t)matrix->length + at;
  to += row * (index_t)matrix->stride + at;
  if (starts % 16 == 0) {
    COPY_PIECES(uint4);
  } else if (starts % 4 == 0) {
    COPY_PIECES(uint);
  } else {
    COPY_PIECES(raw);
  }
}

typedef struct {
  long a, b, new_a, new_b;
} realign_places;

kernel void realign(realign_params p, realign_places places, BUFFERS) {
  const index_t item = get_global_id(0), past_a = item - (index_t)p.matrices[0].items;
  if (past_a < 0) {
    copy_chunk(&p.matrices[0], item, POINTER(char, a), POINTER(char, new_a));
  } else if (past_a < (index_t)p.matrices[1].items) {
    copy_chunk(&p.matrices[1], past_a, POINTER(char, b), POINTER(char, new_b));
  }
}
