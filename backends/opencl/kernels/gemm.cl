// The matrix kernel in standard OpenCL C. A work-group computes a BM by BN tile, and a work-item TM
// by TN of it, in blocks of 4 by 4. While it multiplies one slice of BK from local memory, the next
// is on its way from global memory to registers.

#define ITEMS_M (BM / TM)
#define ITEMS_N (BN / TN)
#define A_LOADS (BM * BK / 4 / ITEMS)
#define B_LOADS (BN * BK / 4 / ITEMS)
// The padding keeps the stores of a transposed slice off each other's banks.
#define A_PITCH (BM / 4 + 1)
#define B_PITCH (BN / 4 + 1)

// Which four elements of a slice a work-item's i-th load takes. They run along k or across it.
INLINE int2 load_position(bool along_k, int size, int i) {
  const int load = (int)get_local_id(0) + i * ITEMS;
  return along_k ? (int2)(load / (BK / 4), load % (BK / 4) * 4)
                 : (int2)(load % (size / 4) * 4, load / (size / 4));
}

// Slices are kept as [k][row or column].
INLINE void store_slice(local sum4 *slice, int pitch, bool along_k, int2 at, sum4 values) {
  if (!along_k) {
    slice[at.y * pitch + at.x / 4] = values;
    return;
  }
  local sum_t *first = (local sum_t *)(slice + at.y * pitch) + at.x;
  first[0] = values.x;
  first[4 * pitch] = values.y;
  first[8 * pitch] = values.z;
  first[12 * pitch] = values.w;
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p,
                                                                    gemm_places places, BUFFERS) {
  local sum4 a_slices[2][BK * A_PITCH];
  local sum4 b_slices[2][BK * B_PITCH];
  const gemm_place place = FIND_TILE;

  // Each 32 neighbours cover 4 by 8 blocks, so that they read few distinct words of a slice.
  const int item = get_local_id(0);
  const int item_n = item % 8 + item / 32 % (ITEMS_N / 8) * 8;
  const int item_m = item / 8 % 4 + item / 32 / (ITEMS_N / 8) * 4;

  a_row rows_of_a[A_LOADS];
  UNROLL for (int i = 0; i < A_LOADS; i++) {
    rows_of_a[i] = find_row(&p, place.top + load_position(A_ALONG_K, BM, i).x);
  }
  sum4 sums[TM][TN / 4];
  UNROLL for (int i = 0; i < TM; i++) {
    UNROLL for (int j = 0; j < TN / 4; j++) sums[i][j] = 0;
  }

  // Round r loads slice r and multiplies slice r - 1.
  int side = 0;
  for (index_t k = place.k_begin; k < place.k_end + BK; k += BK, side ^= 1) {
    packed4 next_a[A_LOADS], next_b[B_LOADS];
    if (k < place.k_end) {
      UNROLL for (int i = 0; i < A_LOADS; i++) {
        next_a[i] =
            load_a(&p, &place, rows_of_a[i], k + load_position(A_ALONG_K, BM, i).y, AS_EITHER);
      }
      UNROLL for (int i = 0; i < B_LOADS; i++) {
        const int2 at = load_position(B_ALONG_K, BN, i);
        next_b[i] = load_b(&p, &place, place.left + at.x, k + at.y, AS_EITHER);
      }
    }
    if (k > place.k_begin) {
      UNROLL for (int step = 0; step < BK; step++) {
        sum4 columns[TN / 4];
        UNROLL for (int j = 0; j < TN / 4; j++) {
          columns[j] = b_slices[side ^ 1][step * B_PITCH + j * ITEMS_N + item_n];
        }
        UNROLL for (int i = 0; i < TM; i += 4) {
          const sum4 rows = a_slices[side ^ 1][step * A_PITCH + i / 4 * ITEMS_M + item_m];
          UNROLL for (int j = 0; j < TN / 4; j++) {
            sums[i][j] = multiply_add(rows.x, columns[j], sums[i][j]);
            sums[i + 1][j] = multiply_add(rows.y, columns[j], sums[i + 1][j]);
            sums[i + 2][j] = multiply_add(rows.z, columns[j], sums[i + 2][j]);
            sums[i + 3][j] = multiply_add(rows.w, columns[j], sums[i + 3][j]);
          }
        }
      }
    }
    if (k < place.k_end) {
      UNROLL for (int i = 0; i < A_LOADS; i++) {
        store_slice(a_slices[side], A_PITCH, A_ALONG_K, load_position(A_ALONG_K, BM, i),
                    to_terms(next_a[i], p.a_zero));
      }
      UNROLL for (int i = 0; i < B_LOADS; i++) {
        store_slice(b_slices[side], B_PITCH, B_ALONG_K, load_position(B_ALONG_K, BN, i),
                    to_terms(next_b[i], p.b_zero));
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  const gemm_outputs out = GEMM_OUTPUTS;
  UNROLL for (int j = 0; j < TN / 4; j++) {
    const columns4 columns =
        load_columns(&p, &out, place.product, place.left + (j * ITEMS_N + item_n) * 4);
    UNROLL for (int i = 0; i < TM; i++) {
      emit4(&p, &out, &place, columns, place.top + (i / 4 * ITEMS_M + item_m) * 4 + i % 4,
            sums[i][j]);
    }
  }
  join_parts(&p, &out, &place, a_slices);
}
