// The matrix kernel for small and skinny products, where the wait for memory is all that counts. A
// work-group has a tile of only 4 by BN, and its work-items share out k, so every load of a short k
// is in flight at once and no second launch is needed.

#define QUADS (BN / 4)
#define SLICES (BK / 4)

INLINE void multiply_blocks(const gemm_params *p, const packed4 a_bits[4], const packed4 b_bits[4],
                            sum4 sums[4]) {
  sum4 a[4], b[4];  // [row][k] and [k][column]
  UNROLL for (int i = 0; i < 4; i++) {
    a[i] = to_terms(a_bits[i], p->a_zero);
    b[i] = to_terms(b_bits[i], p->b_zero);
  }
  if (!A_ALONG_K) TRANSPOSE4(sum4, a);
  if (B_ALONG_K) TRANSPOSE4(sum4, b);
  UNROLL for (int i = 0; i < 4; i++) {
    sums[i] = multiply_add(a[i].y, b[1], multiply_add(a[i].x, b[0], sums[i]));
    sums[i] = multiply_add(a[i].w, b[3], multiply_add(a[i].z, b[2], sums[i]));
  }
}

INLINE void multiply(const gemm_params *p, const gemm_place *place, sum4 sums[4],
                     const int access) {
  // The narrower the loads, the fewer slices' worth of them are in flight.
  enum { MOST = DTYPE == F32 ? 2 : 4 };
  const int slices = access == AS_QUADS ? MOST : 1;
  const index_t column = place->left + own_column();
  a_row rows[4];
  UNROLL for (int i = 0; i < 4; i++) rows[i] = find_row(p, place->top + (A_ALONG_K ? i : 0));
  for (index_t first = place->k_begin + 4 * own_row(); first < place->k_end; first += slices * BK) {
    packed4 a_bits[MOST][4], b_bits[MOST][4];
    UNROLL for (int each = 0; each < 4 * slices; each++) {
      const int slice = each / 4, i = each % 4;
      const index_t k = first + slice * BK;
      a_bits[slice][i] = load_a(p, place, rows[i], k + (A_ALONG_K ? 0 : i), access);
      b_bits[slice][i] =
          load_b(p, place, column + (B_ALONG_K ? i : 0), k + (B_ALONG_K ? 0 : i), access);
    }
    UNROLL for (int slice = 0; slice < slices; slice++) {
      if (first + slice * BK < place->k_end) multiply_blocks(p, a_bits[slice], b_bits[slice], sums);
    }
  }
}

INLINE bool has_quads(const gemm_params *p, const gemm_place *place) {
  const index_t a_sizes = (index_t)p->a_stride | (index_t)(A_IS_GATHERED ? p->depth.value
                                                           : A_ALONG_K   ? p->k
                                                                         : p->m);
  const index_t b_sizes = (index_t)p->b_stride | (index_t)(B_ALONG_K ? p->k : p->n);
  return (a_sizes | b_sizes) % 4 == 0 && is_aligned(place->a, sizeof(raw4)) &&
         is_aligned(place->b, sizeof(raw4));
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p,
                                                                    gemm_places places, BUFFERS) {
  local sum4 shared[4][ITEMS];
  const gemm_place place = FIND_TILE;
  const int item = get_local_id(0);
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns =
      load_columns(&p, &out, place.product, item < 4 * QUADS ? place.left + own_column() : p.n);
  sum4 sums[4] = {0};
  if (has_quads(&p, &place)) {
    multiply(&p, &place, sums, AS_QUADS);
  } else {
    multiply(&p, &place, sums, AS_ELEMENTS);
  }

  // The slices are added in two rounds: all down to 8, then those.
  UNROLL for (int i = 0; i < 4; i++) shared[i][item] = sums[i];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item < 4 * 8 * QUADS) {
    local sum4 *first = &shared[item / (8 * QUADS)][item % (8 * QUADS)];
    sum4 total = first[0];
    UNROLL for (int i = 1; i < SLICES / 8; i++) total = add_sums(total, first[i * 8 * QUADS]);
    first[0] = total;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (item < 4 * QUADS) {
    sum4 total = 0;
    UNROLL for (int i = 0; i < 8; i++) total =
        add_sums(total, shared[item / QUADS][i * QUADS + item % QUADS]);
    emit4(&p, &out, &place, columns, place.top + item / QUADS, total);
  }
  join_parts(&p, &out, &place, shared);
}
