// The matrix kernel for small and skinny products, where the wait for memory is all that counts. A
// work-group has a tile of only 4 by BN, and its work-items share out k, so every load of a short k
// is in flight at once and no second launch is needed.

#define QUADS (BN / 4)
#define SLICES (BK / 4)

INLINE void transpose4(sum4 block[4]) {
  const sum4 a = block[0], b = block[1], c = block[2], d = block[3];
  block[0] = (sum4)(a.x, b.x, c.x, d.x);
  block[1] = (sum4)(a.y, b.y, c.y, d.y);
  block[2] = (sum4)(a.z, b.z, c.z, d.z);
  block[3] = (sum4)(a.w, b.w, c.w, d.w);
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p, GEMM_OPERANDS) {
  local sum4 shared[4][ITEMS];
  const gemm_place place = FIND_TILE;
  const int item = get_local_id(0);
  const index_t column = place.left + item % QUADS * 4;
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns = load_columns(&p, &out, place.product, item < 4 * QUADS ? column : p.n);
  a_row rows_of_a[4];
  sum4 sums[4];
  UNROLL for (int i = 0; i < 4; i++) {
    rows_of_a[i] = find_row(&p, place.top + (A_ALONG_K ? i : 0));
    sums[i] = 0;
  }
#pragma unroll 2
  for (index_t k = place.k_begin + item / QUADS * 4; k < place.k_end; k += BK) {
    raw4 a_bits[4], b_bits[4];
    UNROLL for (int i = 0; i < 4; i++) {
      a_bits[i] = load_a(&p, &place, rows_of_a[i], k + (A_ALONG_K ? 0 : i));
      b_bits[i] = load_b(&p, &place, column + (B_ALONG_K ? i : 0), k + (B_ALONG_K ? 0 : i));
    }
    sum4 a[4], b[4];  // [row][k] and [k][column]
    UNROLL for (int i = 0; i < 4; i++) {
      a[i] = to_terms(a_bits[i], p.a_zero);
      b[i] = to_terms(b_bits[i], p.b_zero);
    }
    if (!A_ALONG_K) transpose4(a);
    if (B_ALONG_K) transpose4(b);
    UNROLL for (int i = 0; i < 4; i++) {
      sums[i] = multiply_add(a[i].y, b[1], multiply_add(a[i].x, b[0], sums[i]));
      sums[i] = multiply_add(a[i].w, b[3], multiply_add(a[i].z, b[2], sums[i]));
    }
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
}
