// What the attention kernels share. A work-group of 256 has some queries of one head, and BAND
// columns of their results. It goes through the keys a block at a time, and rescales its sums when
// the greatest score grows.

#define BAND ATTENTION_BAND  // also of the depth
#define QUADS (BAND / 4)
#define PITCH (QUADS + 1)  // which keeps rows off each other's banks

typedef struct {
  long q, k, v, mask, y;
} attention_places;

typedef struct {
  global raw *first;
  index_t stride, rows, columns;
} matrix;

typedef struct {
  matrix q, k, v, mask, y;
  index_t top, left;  // of the work-group's results
} head;

INLINE matrix find_matrix(global raw *tensor, const long strides[4], index_t batch, index_t number,
                          index_t rows, index_t columns) {
  return (matrix){tensor + (batch * (index_t)strides[0] + number * (index_t)strides[1]), strides[2],
                  rows, columns};
}

#define FIND_HEAD(queries)                                                                      \
  find_head(&p, queries, POINTER(raw, q), POINTER(raw, k), POINTER(raw, v), POINTER(raw, mask), \
            POINTER(raw, y))

INLINE head find_head(const attention_params *p, int queries, global raw *q, global raw *k,
                      global raw *v, global raw *mask, global raw *y) {
  index_t batch = get_group_id(0);
  const index_t left = BAND * split_off(&batch, p->bands[1]);
  const index_t top = queries * split_off(&batch, p->bands[0]);
  const index_t number = split_off(&batch, p->heads);
  return (head){find_matrix(q, p->strides[0], batch, number, p->m, p->depth),
                find_matrix(k, p->strides[1], batch, number, p->n, p->depth),
                find_matrix(v, p->strides[2], batch, number, p->n, p->width),
                find_matrix(mask, p->strides[3], batch, number, p->m, p->n),
                find_matrix(y, p->strides[4], batch, number, p->m, p->width),
                top,
                left};
}

INLINE float element(matrix of, index_t row, index_t column) {
  return from_bits(DTYPE, of.first[row * of.stride + column]);
}

// What lies outside the matrix is 0.
INLINE packed4 load_quad(matrix from, index_t row, index_t column) {
  return load4_as(AS_EITHER, from.first + (row * from.stride + column),
                  row < from.rows ? from.columns - column : 0, 0);
}

// The work-item's share of BAND rows by BAND columns.
INLINE packed4 load_share(matrix from, index_t top, index_t left) {
  const uint item = get_local_id(0);
  return load_quad(from, top + item / QUADS, left + item % QUADS * 4);
}

INLINE void store_share(local float4 *rows, packed4 words) {
  const uint item = get_local_id(0);
  rows[item / QUADS * PITCH + item % QUADS] = from_raw4(unpack4(words));
}

INLINE raw load_mask(const attention_params *p, const head *own, index_t row, index_t key) {
  const index_t at = (MASK_HAS_ROWS ? min(row, own->mask.rows - 1) * own->mask.stride : 0) +
                     min(key, own->mask.columns - 1) * (index_t)p->strides[3][3];
  return HAS_MASK ? own->mask.first[(unsigned INDEX)at] : 0;
}

INLINE float to_score(const attention_params *p, float product, raw mask, index_t key) {
  const float score = product * p->scale + from_bits(DTYPE, mask);
  return key < (index_t)p->n ? score : -INFINITY;
}

// What comes off the scores before they become weights. A NaN is lost in the greatest score, but
// not in the sums.
INLINE float to_shift(float greatest) {
  return greatest == -INFINITY ? 0 : greatest;
}

INLINE void store_result(const attention_params *p, const head *own, index_t row, index_t column,
                         float4 sums, float total) {
  const matrix y = own->y;
  store4(y.first + (row * y.stride + column), row < y.rows ? y.columns - column : 0,
         to_raw4(p->n > 0 ? sums / total : 0));
}
