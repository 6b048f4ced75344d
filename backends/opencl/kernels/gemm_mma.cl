// The matrix kernel for NVIDIA's tensor cores, in 16-bit and 8-bit dtypes. Two rows of warps share
// out the tile and compute it with mma.sync, while cp.async fills the next of STAGES slices in
// local memory.
//
// A slice has 128 bytes of k. It keeps its matrix's orientation, in rows of 16-byte chunks.

#define CHUNK (16 / (int)sizeof(raw))  // elements
#define WARPS_N (ITEMS / 64)
#define BLOCKS_M (BM / 32)  // of 16 rows, in a warp
#define BLOCKS_N (BN / 16 / WARPS_N)
#define ROW_CHUNKS(along_k, size) ((along_k) ? 8 : (size) / CHUNK)
#define A_CHUNKS (BM * 8)
#define STAGE_CHUNKS ((BM + BN) * 8)
#define COPIES(size) ((size)*8 / ITEMS)
#define RESULT_PITCH (BN + 8)

INLINE uint local_address(local const void *pointer) {
  return (uint)(size_t)pointer;
}

// Copies `bytes` of a chunk, and fills the rest with zero bits.
INLINE void copy_async(local uint4 *to, global const raw *from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(to)), "l"(from),
               "r"(bytes)
               : "memory");
}

// Chunks are shuffled within their row, which keeps ldmatrix off bank conflicts. Padding the rows
// would too, but cp.async is much slower into rows that do not start a line.
INLINE int chunk_at(int width, int row, int chunk) {
  return row * width + (chunk ^ (width >= 8 ? row % 8 : row / 2 % 4));
}

// ldmatrix transposes only 16-bit elements. Bytes work too if k goes in the order 0 1 4 5 8 9 12
// 13, 2 3 6 7 10 11 14 15: see load_block.
INLINE int slice_row(bool along_k, int row) {
  return QUANTIZED && !along_k ? (row & ~14) | (row & 2) << 2 | (row >> 1 & 6) : row;
}

// A work-item's share of the copying of a plain matrix: a chunk of every few rows of each slice.
typedef struct {
  global const raw *from;
  index_t stride;
  index_t lines, depth;  // how many of each are left, from the first chunk on
  int row, chunk;
  bool is_aligned;
  index_t whole_above;  // with more depth left than this, every chunk of the work-group is whole
} copier;

INLINE copier start_copier(global const raw *matrix, bool along_k, int size, index_t stride,
                           index_t first, index_t lines, const gemm_place *place) {
  copier made;
  made.row = get_local_id(0) / ROW_CHUNKS(along_k, size);
  made.chunk = get_local_id(0) % ROW_CHUNKS(along_k, size);
  const index_t line = first + (along_k ? made.row : made.chunk * CHUNK);
  const index_t k = place->k_begin + (along_k ? made.chunk * CHUNK : made.row);
  made.from = matrix + locate_stretch(along_k, stride, line, k);
  made.stride = stride;
  made.lines = lines - line;
  made.depth = place->k_end - k;
  made.is_aligned = stride % CHUNK == 0 && is_aligned(matrix, 16);
  made.whole_above =
      made.is_aligned && first + size <= lines ? BK - 1 - (k - place->k_begin) : made.depth;
  return made;
}

INLINE void copy_matrix(local uint4 *slice, copier *work, bool along_k, int size) {
  const int step = ITEMS / ROW_CHUNKS(along_k, size);
  const int count = clamp(along_k ? work->depth : work->lines, (index_t)0, (index_t)CHUNK);
  const index_t rows = along_k ? work->lines : work->depth;
  slice += chunk_at(ROW_CHUNKS(along_k, size), slice_row(along_k, work->row), work->chunk);
  if (work->depth > work->whole_above) {
    global const raw *from = work->from;
    UNROLL for (int i = 0; i < COPIES(size); i++, from += step * work->stride)
        copy_async(slice + i * ITEMS, from, 16);
  } else if (work->is_aligned) {
    UNROLL for (int i = 0; i < COPIES(size); i++) {
      copy_async(slice + i * ITEMS, work->from + i * step * work->stride,
                 i * step < rows ? count * (int)sizeof(raw) : 0);
    }
  } else {
#pragma unroll 1
    for (int i = 0; i < COPIES(size); i++) {
      raw values[CHUNK];
      UNROLL for (int j = 0; j < CHUNK; j++) values[j] =
          i * step < rows && j < count ? work->from[i * step * work->stride + j] : 0;
      UNROLL for (int j = 0; j < CHUNK; j++)((local raw *)(slice + i * ITEMS))[j] = values[j];
    }
  }
  work->from += along_k ? BK : BK * work->stride;
  work->depth -= BK;
}

// Padding is A's zero point, but what lies past the end of k is zero bits, as it is in B.
INLINE void copy_gathered(local uint4 *slice, const gemm_params *p, const gemm_place *place,
                          const a_row *rows, index_t k) {
  const int item = get_local_id(0);
  local uint4 *first = slice + chunk_at(8, item / 8, item % 8);
  if (((index_t)p->depth.value | (index_t)p->a_stride) % CHUNK == 0 && is_aligned(place->a, 16)) {
    k += item % 8 * CHUNK;
    UNROLL for (int i = 0; i < COPIES(BM); i++) {
      const index_t at = find_element(p, place, rows[i], k);
      if (QUANTIZED && at < 0) {
        first[i * ITEMS] = k < place->k_end ? (p->a_zero & 0xff) * 0x01010101U : 0;
      } else {
        copy_async(first + i * ITEMS, place->a + at, at < 0 ? 0 : 16);
      }
    }
    return;
  }
#pragma unroll 4
  for (int element = item % 8; element < BK; element += 8) {
    raw values[COPIES(BM)];
    UNROLL for (int i = 0; i < COPIES(BM); i++) values[i] =
        k + element < place->k_end ? gather_a(p, place, rows[i], k + element) : 0;
    UNROLL for (int i = 0; i < COPIES(BM); i++)((
        local raw *)(slice + chunk_at(8, item / 8, element / CHUNK) + i * ITEMS))[element % CHUNK] =
        values[i];
  }
}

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
// The zero points come off afterwards: Σ(a - za)(b - zb) = Σab - zb·Σa - za·Σb + k·za·zb.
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

// All that a work-item needs to copy its share of one slice after another.
typedef struct {
  copier a, b;
  a_row rows[COPIES(BM)];
  index_t k;
  int stage;
} feeder;

INLINE void feed(local uint4 *memory, const gemm_params *p, const gemm_place *place, feeder *next) {
  if (next->k < place->k_end) {
    local uint4 *to = memory + next->stage * STAGE_CHUNKS;
    if (A_IS_GATHERED) {
      copy_gathered(to, p, place, next->rows, next->k);
    } else {
      copy_matrix(to, &next->a, A_ALONG_K, BM);
    }
    copy_matrix(to + A_CHUNKS, &next->b, B_ALONG_K, BN);
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
  next->k += BK;
  next->stage = next->stage == STAGES - 1 ? 0 : next->stage + 1;
}

INLINE void await_slice(void) {
  asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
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

// In the quantized dtypes, the totals of A's rows and then of B's columns follow the tile.
INLINE sum4 read_sums(const gemm_params *p, const gemm_place *place, local const sum_t *tile,
                      int row, int column) {
  const sum4 sums = *(local const sum4 *)(tile + row * RESULT_PITCH + column);
#if QUANTIZED
  local const uint *totals = (local const uint *)tile + BM * RESULT_PITCH;
  const uint a_zero = p->a_zero, b_zero = B_HAS_ZERO ? p->b_zero : 0;
  return as_int4(as_uint4(sums) - a_zero * *(local const uint4 *)(totals + BM + column) +
                 b_zero * ((uint)(place->k_end - place->k_begin) * a_zero - totals[row]));
#else
  return sums;
#endif
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p, GEMM_OPERANDS) {
  local uint4 memory[STAGES * STAGE_CHUNKS] __attribute__((aligned(128)));
  const gemm_place place = FIND_TILE;
  const int item = get_local_id(0);
  const int first_m = item / 32 / WARPS_N * BLOCKS_M, first_n = item / 32 % WARPS_N * BLOCKS_N;
  feeder next = {start_copier(place.a, A_ALONG_K, BM, p.a_stride, place.top, p.m, &place),
                 start_copier(place.b, B_ALONG_K, BN, p.b_stride, place.left, p.n, &place),
                 .k = place.k_begin};
  UNROLL for (int i = 0; A_IS_GATHERED && i < COPIES(BM); i++) next.rows[i] =
      find_row(&p, place.top + (item + i * ITEMS) / 8);
#pragma unroll 1
  for (int i = 0; i < STAGES - 1; i++) feed(memory, &p, &place, &next);

  const gemm_outputs out = GEMM_OUTPUTS;
  const int column = item % (BN / 4) * 4;
  const columns4 columns = load_columns(&p, &out, place.product, place.left + column);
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
        stage = stage == STAGES - 1 ? 0 : stage + 1;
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

  // The tile goes through local memory, so that whole rows of it are written at once.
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
  barrier(CLK_LOCAL_MEM_FENCE);

  const int rows = min((index_t)BM, (index_t)p.m - place.top), step = ITEMS / (BN / 4);
  global raw *y =
      out.y + place.product * (index_t)p.y_batch + place.top * (index_t)p.y_stride + columns.first;
  // The usual tile needs none of emit4's tests, so its rows can overlap.
  if (rows == BM && columns.count >= 4 && p.splits == 1 && !p.has_residual && !Y_IN_BLOCKS &&
      !p.rndnu && (index_t)p.y_stride % 4 == 0 && is_aligned(y, sizeof(raw4))) {
#pragma unroll 8
    for (int i = 0; i < BM / step; i++) {
      const int row = item / (BN / 4) + i * step;
      *(global raw4 *)(y + row * (index_t)p.y_stride) =
          to_results(&p, columns, read_sums(&p, &place, tile, row, column));
    }
    return;
  }
  for (int row = item / (BN / 4); row < rows; row += step) {
    emit4(&p, &out, &place, columns, place.top + row, read_sums(&p, &place, tile, row, column));
  }
}
