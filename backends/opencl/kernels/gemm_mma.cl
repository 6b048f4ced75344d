// The matrix kernel for NVIDIA's tensor cores, in 16-bit and 8-bit dtypes. Four warps each compute a
// quarter of the tile with mma.sync, while cp.async fills the next of STAGES slices in local memory.
//
// A slice has 128 bytes of k. It keeps its matrix's orientation, in rows of 16-byte chunks with one
// chunk of padding, which keeps ldmatrix off bank conflicts.

#define ITEMS 128
#define CHUNK (16 / (int)sizeof(raw))  // elements
#define BLOCKS_M (BM / 32)             // of 16 rows, in a warp
#define BLOCKS_N (BN / 32)
#define ROW_CHUNKS(along_k, size) ((along_k) ? 8 : (size) / CHUNK)
#define PITCH(along_k, size) (ROW_CHUNKS(along_k, size) + 1)
#define SLICE_CHUNKS(along_k, size) (((along_k) ? (size) : BK) * PITCH(along_k, size))
#define A_CHUNKS SLICE_CHUNKS(A_ALONG_K, BM)
#define STAGE_CHUNKS (A_CHUNKS + SLICE_CHUNKS(B_ALONG_K, BN))
#define COPIES(size) ((size)*8 / ITEMS)
#define RESULT_PITCH (BN + 8)

INLINE uint local_address(local const void *pointer) {
  return (uint)(size_t)pointer;
}

INLINE void copy_async(local uint4 *to, global const raw *from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(local_address(to)), "l"(from) : "memory");
}

// The slow way, for a chunk that is cut short or is not aligned.
__attribute__((noinline)) void copy_elements(local raw *to, global const raw *from, index_t count, raw zero) {
  raw values[CHUNK];
  UNROLL for (int i = 0; i < CHUNK; i++) values[i] = i < count ? from[i] : zero;
  UNROLL for (int i = 0; i < CHUNK; i++) to[i] = values[i];
}

INLINE void copy_chunk(local uint4 *to, global const raw *from, index_t count, raw zero) {
  if (count >= CHUNK && is_aligned(from, 16)) {
    copy_async(to, from);
  } else if (count <= 0) {
    *to = (uint4)(zero * 0x01010101U);
  } else {
    copy_elements((local raw *)to, from, count, zero);
  }
}

// ldmatrix transposes only 16-bit elements. Bytes work too if k goes in the order 0 1 4 5 8 9 12 13,
// 2 3 6 7 10 11 14 15: see load_block.
INLINE int slice_row(bool along_k, int row) {
  return QUANTIZED && !along_k ? (row & ~14) | (row & 2) << 2 | (row >> 1 & 6) : row;
}

INLINE void copy_matrix(local uint4 *slice, global const raw *matrix, bool along_k, int size, index_t stride,
                        index_t first, index_t lines, index_t k, index_t k_end, raw zero) {
  const int width = ROW_CHUNKS(along_k, size), step = ITEMS / width;
  const int row = get_local_id(0) / width, chunk = get_local_id(0) % width;
  const index_t line = first + (along_k ? row : chunk * CHUNK);
  const index_t depth = k + (along_k ? chunk * CHUNK : row);
  global const raw *from = matrix + locate_stretch(along_k, stride, line, depth);
  if (first + size <= lines && k + BK <= k_end && stride % CHUNK == 0 && is_aligned(matrix, 16)) {
    UNROLL for (int i = 0; i < COPIES(size); i++) {
      copy_async(slice + slice_row(along_k, row + i * step) * (width + 1) + chunk, from + i * step * stride);
    }
    return;
  }
#pragma unroll 2
  for (int i = 0; i < COPIES(size); i++) {
    copy_chunk(slice + slice_row(along_k, row + i * step) * (width + 1) + chunk, from + i * step * stride,
               stretch_length(along_k, line + (along_k ? i * step : 0), lines, depth + (along_k ? 0 : i * step), k_end), zero);
  }
}

INLINE void copy_gathered(local uint4 *slice, const gemm_params *p, const gemm_place *place, const a_row *rows, index_t k) {
  const int item = get_local_id(0);
  if ((index_t)p->depth % CHUNK == 0) {
    UNROLL for (int i = 0; i < COPIES(BM); i++) {
      const index_t at = find_element(p, place, rows[i], k + item % 8 * CHUNK);
      copy_chunk(slice + (item / 8 + i * 16) * 9 + item % 8, place->a + at, at < 0 ? 0 : CHUNK, p->a_zero);
    }
    return;
  }
#pragma unroll 2
  for (int element = item % 8; element < BK; element += 8) {
    raw values[COPIES(BM)];
    UNROLL for (int i = 0; i < COPIES(BM); i++) values[i] = gather_a(p, place, rows[i], k + element);
    UNROLL for (int i = 0; i < COPIES(BM); i++) ((local raw *)(slice + (item / 8 + i * 16) * 9))[element] = values[i];
  }
}

// Loads 16 lines by 32 bytes of k. x and z are the two halves of k for one set of 8 lines, and y and
// w for the other; line_of says which those are.
INLINE uint4 load_block(local const uint4 *slice, bool along_k, int size, int block, int step) {
  const int lane = get_local_id(0) % 32, pitch = PITCH(along_k, size);
  uint x, y, z, w;
  if (along_k) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                 : "r"(local_address(slice + (block * 16 + lane % 16) * pitch + step * 2 + lane / 16)));
    return (uint4)(x, y, z, w);
  }
  const int at = QUANTIZED ? (step * 32 + lane) * pitch + block
                           : (step * 16 + lane / 16 * 8 + lane % 8) * pitch + block * 2 + lane / 8 % 2;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
               : "r"(local_address(slice + at)));
  if (!QUANTIZED) return (uint4)(x, y, z, w);
  // Each word has two values of k for an even line and an odd one.
  uint4 sorted;
  asm("prmt.b32 %0, %4, %5, 0x6420; prmt.b32 %1, %4, %5, 0x7531;"
      "prmt.b32 %2, %6, %7, 0x6420; prmt.b32 %3, %6, %7, 0x7531;"
      : "=&r"(sorted.x), "=&r"(sorted.y), "=&r"(sorted.z), "=&r"(sorted.w)
      : "r"(x), "r"(y), "r"(z), "r"(w));
  return sorted;
}

INLINE int line_of(bool along_k, int set, int member) {
  return QUANTIZED && !along_k ? 2 * member + set : 8 * set + member;
}

#if DTYPE == F16
#define MMA "m16n8k16.row.col.f32.f16.f16.f32"
#elif DTYPE == BF16
#define MMA "m16n8k16.row.col.f32.bf16.bf16.f32"
#elif DTYPE == QS8
#define MMA "m16n8k32.row.col.s32.s8.s8.s32"
#define DOT "dp4a.s32.s32"
#else
#define MMA "m16n8k32.row.col.s32.u8.u8.s32"
#define DOT "dp4a.u32.u32"
#endif

#if QUANTIZED
#define SUM "+r"
#else
#define SUM "+f"
#endif

INLINE void multiply_blocks(sum_t sums[4], uint4 a, uint b_low, uint b_high) {
  asm volatile("mma.sync.aligned." MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : SUM(sums[0]), SUM(sums[1]), SUM(sums[2]), SUM(sums[3])
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b_low), "r"(b_high));
}

#if QUANTIZED
// The zero points come off afterwards: Σ(a - za)(b - zb) = Σab - zb·Σa - za·Σb + k·za·zb.
INLINE void add_codes(uint totals[2], uint4 block) {
  asm(DOT " %0, %2, %6, %0;" DOT " %1, %3, %6, %1;" DOT " %0, %4, %6, %0;" DOT " %1, %5, %6, %1;"
      : "+r"(totals[0]), "+r"(totals[1])
      : "r"(block.x), "r"(block.y), "r"(block.z), "r"(block.w), "r"(0x01010101));
}

// Four neighbouring lanes each have a quarter of a line's total.
INLINE void store_totals(local uint *lines, bool along_k, uint totals[2], bool is_writer) {
  const int lane = get_local_id(0) % 32;
  UNROLL for (int set = 0; set < 2; set++) {
    UNROLL for (int distance = 1; distance <= 2; distance++) {
      uint other;
      asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;" : "=r"(other) : "r"(totals[set]), "r"(distance));
      totals[set] += other;
    }
    if (is_writer && lane % 4 == 0) lines[line_of(along_k, set, lane / 4)] = totals[set];
  }
}
#endif

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p, GEMM_OPERANDS) {
  local uint4 memory[STAGES * STAGE_CHUNKS];
  const gemm_place place = FIND_TILE;
  const int item = get_local_id(0);
  const int first_m = item / 64 * BLOCKS_M, first_n = item / 32 % 2 * BLOCKS_N;
  a_row rows_of_a[COPIES(BM)];
  UNROLL for (int i = 0; A_IS_GATHERED && i < COPIES(BM); i++) rows_of_a[i] = find_row(&p, place.top + item / 8 + i * 16);
  sum_t sums[BLOCKS_M][BLOCKS_N][2][4] = {0};
  uint a_totals[BLOCKS_M][2] = {0}, b_totals[BLOCKS_N][2] = {0};

  // Round r starts to copy slice r, and multiplies slice r - (STAGES - 1).
  const index_t slices = (place.k_end - place.k_begin + BK - 1) / BK;
  int stage = 0;
#pragma unroll 1
  for (index_t round = 0; round < slices + STAGES - 1; round++) {
    if (round >= STAGES - 1) {
      asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (round < slices) {
      local uint4 *to = memory + stage * STAGE_CHUNKS;
      const index_t k = place.k_begin + round * BK;
      if (A_IS_GATHERED) {
        copy_gathered(to, &p, &place, rows_of_a, k);
      } else {
        copy_matrix(to, place.a, A_ALONG_K, BM, p.a_stride, place.top, p.m, k, place.k_end, p.a_zero);
      }
      copy_matrix(to + A_CHUNKS, place.b, B_ALONG_K, BN, p.b_stride, place.left, p.n, k, place.k_end, p.b_zero);
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    if (round < STAGES - 1) continue;

    local const uint4 *from = memory + stage * STAGE_CHUNKS;
    UNROLL for (int step = 0; step < 4; step++) {
      uint4 a[BLOCKS_M], b[BLOCKS_N];
      UNROLL for (int i = 0; i < BLOCKS_M; i++) a[i] = load_block(from, A_ALONG_K, BM, first_m + i, step);
      UNROLL for (int j = 0; j < BLOCKS_N; j++) b[j] = load_block(from + A_CHUNKS, B_ALONG_K, BN, first_n + j, step);
      UNROLL for (int i = 0; i < BLOCKS_M; i++) {
        UNROLL for (int j = 0; j < BLOCKS_N; j++) {
          multiply_blocks(sums[i][j][0], a[i], b[j].x, b[j].z);
          multiply_blocks(sums[i][j][1], a[i], b[j].y, b[j].w);
        }
      }
#if QUANTIZED
      UNROLL for (int i = 0; B_HAS_ZERO && i < BLOCKS_M; i++) add_codes(a_totals[i], a[i]);
      UNROLL for (int j = 0; j < BLOCKS_N; j++) add_codes(b_totals[j], b[j]);
#endif
    }
  }

  // The tile goes through local memory, so that whole rows of it are written at once.
  barrier(CLK_LOCAL_MEM_FENCE);
  local sum_t *tile = (local sum_t *)memory;
  UNROLL for (int i = 0; i < BLOCKS_M; i++) {
    UNROLL for (int j = 0; j < BLOCKS_N; j++) {
      UNROLL for (int each = 0; each < 8; each++) {
        const int row = (first_m + i) * 16 + line_of(A_ALONG_K, each / 2 % 2, item % 32 / 4);
        const int column = (first_n + j) * 16 + line_of(B_ALONG_K, each / 4, item % 4 * 2 + each % 2);
        tile[row * RESULT_PITCH + column] = sums[i][j][each / 4][each % 4];
      }
    }
  }
#if QUANTIZED
  local uint *row_totals = (local uint *)tile + BM * RESULT_PITCH, *column_totals = row_totals + BM;
  UNROLL for (int i = 0; i < BLOCKS_M; i++) store_totals(row_totals + (first_m + i) * 16, A_ALONG_K, a_totals[i], first_n == 0);
  UNROLL for (int j = 0; j < BLOCKS_N; j++) store_totals(column_totals + (first_n + j) * 16, B_ALONG_K, b_totals[j], first_m == 0);
#endif
  barrier(CLK_LOCAL_MEM_FENCE);

  const gemm_outputs out = GEMM_OUTPUTS;
  const int column = item % (BN / 4) * 4;
  const int rows = min((index_t)BM, (index_t)p.m - place.top);
#pragma unroll 4
  for (int row = item / (BN / 4); row < rows; row += ITEMS / (BN / 4)) {
    sum4 four = *(local const sum4 *)(tile + row * RESULT_PITCH + column);
#if QUANTIZED
    const uint a_zero = p.a_zero, b_zero = p.b_zero;
    four = as_int4(as_uint4(four) - a_zero * *(local const uint4 *)(column_totals + column) +
                   b_zero * ((uint)slices * BK * a_zero - row_totals[row]));
#endif
    emit4(&p, &out, &place, place.top + row, place.left + column, four);
  }
}
