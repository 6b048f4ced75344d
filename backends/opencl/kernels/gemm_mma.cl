// The matrix kernel for NVIDIA's mma.sync, in 16-bit and 8-bit dtypes. Two rows of warps share out
// the tile.

#define WARPS_N (ITEMS / 64)
#define BLOCKS_M (BM / 32)  // of 16 rows, in a warp
#define BLOCKS_N (BN / 16 / WARPS_N)

// A block is 16 lines by 32 bytes of k, in four parts: two sets of 8 lines by two halves of k. The
// instruction wants A's parts with the set changing fastest, and B's with the half.
typedef struct {
  uint parts[2][2];  // [set][half]; line_of says which lines a set has
} block;

// The chunk of a warp's first block that this lane points ldmatrix to.
INLINE int lane_chunk(bool along_k, int size, bool is_b, int first_block) {
  const int lane = get_local_id(0) % 32, width = ROW_CHUNKS(along_k, size);
  const int set = is_b ? lane / 16 : lane / 8 % 2, high = is_b ? lane / 8 % 2 : lane / 16;
  if (along_k) return chunk_at(width, first_block * 16 + set * 8 + lane % 8, high);
  return QUANTIZED ? chunk_at(width, lane, first_block)
                   : chunk_at(width, high * 8 + lane % 8, first_block * 2 + set);
}

INLINE block load_block(uint lane_address, bool along_k, int size, bool is_b, int number,
                        int step) {
  const int rows = along_k ? number * 16 : step * (BK / 4),
            chunks = along_k ? step * 2 : number * 16 / CHUNK;
  const uint address = (lane_address ^ 16 * chunks) + 16 * rows * ROW_CHUNKS(along_k, size);
  uint x, y, z, w;
  if (along_k) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w)
                 : "r"(address));
  }
  block loaded = {{{x, is_b ? y : z}, {is_b ? z : y, w}}};
  if (QUANTIZED && !along_k) {
    // Each word has two values of k for an even line and an odd one.
    asm("prmt.b32 %0, %4, %5, 0x6420; prmt.b32 %1, %4, %5, 0x7531;"
        "prmt.b32 %2, %6, %7, 0x6420; prmt.b32 %3, %6, %7, 0x7531;"
        : "=&r"(loaded.parts[0][0]), "=&r"(loaded.parts[1][0]), "=&r"(loaded.parts[0][1]),
          "=&r"(loaded.parts[1][1])
        : "r"(x), "r"(y), "r"(z), "r"(w));
  }
  return loaded;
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

INLINE void multiply_blocks(sum_t sums[4], block a, block b, int set) {
  asm volatile("mma.sync.aligned." MMA
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : SUM(sums[0]), SUM(sums[1]), SUM(sums[2]), SUM(sums[3])
               : "r"(a.parts[0][0]), "r"(a.parts[1][0]), "r"(a.parts[0][1]), "r"(a.parts[1][1]),
                 "r"(b.parts[set][0]), "r"(b.parts[set][1]));
}

#if QUANTIZED
// For read_sums, which takes the zero points off.
INLINE void add_codes(uint totals[2], block codes) {
  asm(DOT " %0, %2, %6, %0;" DOT " %1, %3, %6, %1;" DOT " %0, %4, %6, %0;" DOT " %1, %5, %6, %1;"
      : "+r"(totals[0]), "+r"(totals[1])
      : "r"(codes.parts[0][0]), "r"(codes.parts[1][0]), "r"(codes.parts[0][1]),
        "r"(codes.parts[1][1]), "r"(0x01010101));
}

// Four neighbouring lanes each have a quarter of a line's total.
INLINE void store_totals(local uint *lines, bool along_k, uint totals[2], bool is_writer) {
  const int lane = get_local_id(0) % 32;
  UNROLL for (int set = 0; set < 2; set++) {
    UNROLL for (int distance = 1; distance <= 2; distance++) {
      uint other;
      asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                   : "=r"(other)
                   : "r"(totals[set]), "r"(distance));
      totals[set] += other;
    }
    if (is_writer && lane % 4 == 0) lines[line_of(along_k, set, lane / 4)] = totals[set];
  }
}
#endif

INLINE void await_slice(void) {
  AWAIT_COPIES(STAGES - 2);
  barrier(CLK_LOCAL_MEM_FENCE);
}

typedef struct {
  block a[BLOCKS_M], b[BLOCKS_N];
} blocks;

INLINE void load_blocks(blocks *to, uint2 lanes, int stage, int step) {
  lanes += (uint)(stage * STAGE_CHUNKS * 16);
  UNROLL for (int i = 0; i < BLOCKS_M; i++) to->a[i] =
      load_block(lanes.x, A_ALONG_K, BM, false, i, step);
  UNROLL for (int j = 0; j < BLOCKS_N; j++) to->b[j] =
      load_block(lanes.y, B_ALONG_K, BN, true, j, step);
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p,
                                                                    gemm_places places, BUFFERS) {
  local uint4 memory[STAGES * STAGE_CHUNKS] __attribute__((aligned(128)));
  const gemm_place place = FIND_TILE;
  const int item = get_local_id(0);
  const int first_m = item / 32 / WARPS_N * BLOCKS_M, first_n = item / 32 % WARPS_N * BLOCKS_N;
  feeder next;
  start_feeding(memory, &p, &place, STAGES - 1, &next);
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns = load_columns(&p, &out, place.product, place.left + own_column());

  const uint2 lanes =
      (uint2)(local_address(memory + lane_chunk(A_ALONG_K, BM, false, first_m)),
              local_address(memory + A_CHUNKS + lane_chunk(B_ALONG_K, BN, true, first_n)));
  sum_t sums[BLOCKS_M][BLOCKS_N][2][4] = {0};
  uint a_totals[BLOCKS_M][2] = {0}, b_totals[BLOCKS_N][2] = {0};

  // A slice is four steps. Each step's blocks are loaded during the step before it.
  blocks loaded[2];
  int stage = 0;
  await_slice();
  load_blocks(&loaded[0], lanes, stage, 0);
#pragma unroll 1
  for (index_t k = place.k_begin; k < place.k_end; k += BK) {
    UNROLL for (int step = 0; step < 4; step++) {
      if (step == 3) {
        await_slice();
        stage = next_stage(stage);
      }
      load_blocks(&loaded[(step + 1) % 2], lanes, stage, (step + 1) % 4);
      const blocks *now = &loaded[step % 2];
      UNROLL for (int i = 0; i < BLOCKS_M; i++) {
        UNROLL for (int j = 0; j < 2 * BLOCKS_N; j++)
            multiply_blocks(sums[i][j / 2][j % 2], now->a[i], now->b[j / 2], j % 2);
      }
#if QUANTIZED
      UNROLL for (int i = 0; B_HAS_ZERO && i < BLOCKS_M; i++) add_codes(a_totals[i], now->a[i]);
      UNROLL for (int j = 0; j < BLOCKS_N; j++) add_codes(b_totals[j], now->b[j]);
#endif
      if (step == 0) feed(memory, &p, &place, &next);
    }
  }

  barrier(CLK_LOCAL_MEM_FENCE);
  local sum_t *tile = (local sum_t *)memory;
  UNROLL for (int i = 0; i < BLOCKS_M; i++) {
    UNROLL for (int j = 0; j < BLOCKS_N; j++) {
      UNROLL for (int each = 0; each < 8; each++) {
        const int row = (first_m + i) * 16 + line_of(A_ALONG_K, each / 2 % 2, item % 32 / 4);
        const int column =
            (first_n + j) * 16 + line_of(B_ALONG_K, each / 4, item % 4 * 2 + each % 2);
        tile[row * RESULT_PITCH + column] = sums[i][j][each / 4][each % 4];
      }
    }
  }
#if QUANTIZED
  local uint *row_totals = (local uint *)tile + BM * RESULT_PITCH, *column_totals = row_totals + BM;
  UNROLL for (int i = 0; i < BLOCKS_M; i++)
      store_totals(row_totals + (first_m + i) * 16, A_ALONG_K, a_totals[i], first_n == 0);
  UNROLL for (int j = 0; j < BLOCKS_N; j++)
      store_totals(column_totals + (first_n + j) * 16, B_ALONG_K, b_totals[j], first_m == 0);
#endif
  write_tile(&p, &out, &place, columns, tile);
}
