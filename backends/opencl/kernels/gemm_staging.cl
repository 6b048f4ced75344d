// What the tensor-core kernels share: cp.async fills the next of STAGES slices in local memory, and
// the finished tile leaves through local memory too, so that whole rows of it are written at once.
//
// A slice has 128 bytes of k. It keeps its matrix's orientation, in rows of 16-byte chunks.

#define CHUNK (16 / (int)sizeof(raw))  // elements
#define ROW_CHUNKS(along_k, size) ((along_k) ? 8 : (size) / CHUNK)
#define A_CHUNKS (BM * 8)
#define STAGE_CHUNKS ((BM + BN) * 8)
#define COPIES(size) ((size) * 8 / ITEMS)
#define RESULT_PITCH (BN + 8)
// How many single elements a work-item loads before it waits for them: fewer beside many sums.
#define LOOSE_LOADS (BM * BN / ITEMS > 64 ? 8 : (BM * BN / ITEMS > 32 ? 16 : 32))

INLINE uint local_address(local const void *pointer) {
  return (uint)(size_t)pointer;
}

// Copies `bytes` of a chunk, and fills the rest with zero bits.
INLINE void copy_async(local uint4 *to, global const raw *from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(local_address(to)), "l"(from),
               "r"(bytes)
               : "memory");
}

// The same for all of a chunk or none, which takes fewer instructions.
INLINE void copy_whole(local uint4 *to, global const raw *from, bool exists) {
  asm volatile(
      "{.reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p;}" ::"r"(
          local_address(to)),
      "l"(from), "r"((int)exists)
      : "memory");
}

// The same for a chunk that starts only on a word.
INLINE void copy_words(local uint4 *to, global const raw *from, int bytes) {
  UNROLL for (int i = 0; i < 16; i += 4) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(local_address(to) + i),
                 "l"((global const char *)from + i), "r"(clamp(bytes - i, 0, 4))
                 : "memory");
  }
}

// Chunks are shuffled within their row, which keeps reads off bank conflicts. Padding the rows
// would too, but cp.async is much slower into rows that do not start a line. wgmma wants blocks of
// 8 rows by 8 chunks.
INLINE int chunk_at(int width, uint row, uint chunk) {
  if (WGMMA) return row / 8 * 8 * width + chunk / 8 * 64 + row % 8 * 8 + (chunk ^ row) % 8;
  return row * width + (chunk ^ (width >= 8 ? row % 8 : row / 2 % 4));
}

// ldmatrix transposes only 16-bit elements. Bytes work too if k goes in the order 0 1 4 5 8 9 12
// 13, 2 3 6 7 10 11 14 15: see load_block.
INLINE int slice_row(bool along_k, int row) {
  return QUANTIZED && !along_k ? (row & ~14) | (row & 2) << 2 | (row >> 1 & 6) : row;
}

INLINE local raw *element_at(local uint4 *slice, int width, uint row, uint position) {
  return (local raw *)(slice + chunk_at(width, row, position / CHUNK)) + position % CHUNK;
}

// A work-item's share of the copying of a plain matrix: a chunk of every few rows of each slice.
typedef struct {
  global const raw *from;
  index_t stride;
  index_t lines, depth;  // how many of each are left, from the first chunk on
  int chunk;             // the first one's place in a slice
} copier;

INLINE copier start_copier(global const raw *matrix, bool along_k, int size, index_t stride,
                           index_t first, index_t lines, const gemm_place *place) {
  const uint width = ROW_CHUNKS(along_k, size);
  const int row = (uint)get_local_id(0) / width, chunk = (uint)get_local_id(0) % width;
  const index_t line = first + (along_k ? row : chunk * CHUNK);
  const index_t k = place->k_begin + (along_k ? chunk * CHUNK : row);
  return (copier){matrix + locate_stretch(along_k, stride, line, k), stride, lines - line,
                  place->k_end - k, chunk_at(width, slice_row(along_k, row), chunk)};
}

#define WHOLE_CHUNKS 17  // in place of a piece's bytes

INLINE void copy_matrix(local uint4 *slice, copier *work, bool along_k, int size, int piece) {
  const int step = ITEMS / ROW_CHUNKS(along_k, size);
  slice += work->chunk;
  if (piece == WHOLE_CHUNKS) {
    global const raw *from = work->from;
    UNROLL for (int i = 0; i < COPIES(size); i++, from += step * work->stride)
        copy_whole(slice + i * ITEMS, from, (along_k ? i * step : 0) < work->lines);
  } else {
    const int count = clamp(along_k ? work->depth : work->lines, (index_t)0, (index_t)CHUNK);
    const index_t rows = along_k ? work->lines : work->depth;
    const int bytes = count * (int)sizeof(raw);
    if (DTYPE != F32 && piece == 4) {
      _Pragma("unroll 2") for (int i = 0; i < COPIES(size); i++) copy_words(
          slice + i * ITEMS, work->from + i * step * work->stride, i * step < rows ? bytes : 0);
    } else {
      UNROLL for (int i = 0; i < COPIES(size); i++) copy_async(
          slice + i * ITEMS, work->from + i * step * work->stride, i * step < rows ? bytes : 0);
    }
  }
  work->from += along_k ? BK : BK * work->stride;
  work->depth -= BK;
}

// Padding is A's zero point, but what lies past the end of k is zero bits, as it is in B.
INLINE uint padding(const gemm_params *p, const gemm_place *place, index_t k) {
  return QUANTIZED && k < place->k_end ? p->a_zero & 0xff : 0;
}

// All that a work-item needs to copy its share of one slice after another.
typedef struct {
  copier a, b;
  int a_piece, b_piece;  // the bytes of one copy: 16, 4, or 0 for an element
  a_row rows[COPIES(BM)];
  index_t k;
  index_t usual_end;  // before this k, slices have only whole chunks, which start on 16 bytes
  int stage;
} feeder;

INLINE void copy_gathered(local uint4 *slice, const gemm_params *p, const gemm_place *place,
                          const feeder *next) {
  const index_t k = next->k + (uint)get_local_id(0) % 8 * CHUNK;
  UNROLL for (int i = 0; i < COPIES(BM); i++) {
    local uint4 *to = slice + next->a.chunk + i * ITEMS;
    const index_t at = find_element(p, place, next->rows[i], k);
    if (QUANTIZED && at < 0) {
      *to = padding(p, place, k) * 0x01010101U;
    } else {
      copy_whole(to, place->a + at, at >= 0);
    }
  }
}

// Only f32 is wide enough for cp.async. A narrower element is left in `*value`.
INLINE void fetch_element(local raw *to, global const raw *from, bool exists, uint *value) {
#if DTYPE == F32
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(local_address(to)), "l"(from),
               "r"(exists ? 4 : 0)
               : "memory");
#else
#if QUANTIZED
#define LOAD_RAW "ld.global.u8"
#else
#define LOAD_RAW "ld.global.u16"
#endif
  asm("{.reg .pred p; setp.ne.b32 p, %2, 0; @p " LOAD_RAW " %0, [%1];}"
      : "+r"(*value)
      : "l"(from), "r"((int)exists));
#endif
}

// For a matrix whose rows allow no wider piece.
INLINE void copy_elements(local uint4 *slice, const gemm_params *p, const gemm_place *place,
                          const feeder *next, const bool is_a) {
  const bool along_k = is_a ? A_ALONG_K : B_ALONG_K, is_gathered = is_a && A_IS_GATHERED;
  const int width = ROW_CHUNKS(along_k, is_a ? BM : BN), copies = COPIES(is_a ? BM : BN);
  const int count = copies * CHUNK < LOOSE_LOADS ? copies * CHUNK : LOOSE_LOADS;
  // Unlike get_local_id, this keeps what follows from being held in registers across the slices.
  uint item;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(item));
  const int first_row = item % ITEMS / width;
#pragma unroll 1
  for (int first = item % width; first < CHUNK * width; first += count / copies * width) {
    local raw *to[LOOSE_LOADS];
    uint values[LOOSE_LOADS];
    UNROLL for (int each = 0; each < count; each++) {
      const int i = each % copies, position = first + each / copies * width;
      const int row = first_row + i * (ITEMS / width);
      const index_t line = (is_a ? place->top : place->left) + (along_k ? row : position);
      const index_t k = next->k + (along_k ? position : row);
      const index_t at = is_gathered
                             ? find_element(p, place, next->rows[i], k)
                             : locate_stretch(along_k, is_a ? p->a_stride : p->b_stride, line, k);
      const bool exists =
          is_gathered ? at >= 0 : (line < (index_t)(is_a ? p->m : p->n)) & (k < place->k_end);
      to[each] = element_at(slice + i * ITEMS, width, slice_row(along_k, first_row), position);
      values[each] = is_gathered ? padding(p, place, k) : 0;
      fetch_element(to[each], (is_a ? place->a : place->b) + at, exists, &values[each]);
    }
    UNROLL for (int each = 0; DTYPE != F32 && each < count; each++) * to[each] = values[each];
  }
}

INLINE int next_stage(int stage) {
  return stage == STAGES - 1 ? 0 : stage + 1;
}

INLINE void feed(local uint4 *memory, const gemm_params *p, const gemm_place *place, feeder *next) {
  local uint4 *to = memory + next->stage * STAGE_CHUNKS;
  if (next->k < next->usual_end) {
    copy_matrix(to + A_CHUNKS, &next->b, B_ALONG_K, BN, WHOLE_CHUNKS);
    if (A_IS_GATHERED) {
      copy_gathered(to, p, place, next);
    } else {
      copy_matrix(to, &next->a, A_ALONG_K, BM, WHOLE_CHUNKS);
    }
  } else if (next->k < place->k_end) {
    if (next->b_piece > 0) copy_matrix(to + A_CHUNKS, &next->b, B_ALONG_K, BN, next->b_piece);
    if (next->a_piece == 0) {
      copy_elements(to, p, place, next, true);
    } else if (A_IS_GATHERED) {
      copy_gathered(to, p, place, next);
    } else {
      copy_matrix(to, &next->a, A_ALONG_K, BM, next->a_piece);
    }
    if (next->b_piece == 0) copy_elements(to + A_CHUNKS, p, place, next, false);
  }
  asm volatile("cp.async.commit_group;" ::: "memory");
  next->k += BK;
  next->stage = next_stage(next->stage);
}

INLINE int widest_piece(global const raw *matrix, index_t steps, bool is_gathered) {
  const uint starts = (uint)(size_t)matrix | (uint)steps * (uint)sizeof(raw);
  return starts % 16 == 0 ? 16 : (starts % 4 == 0 && DTYPE != F32 && !is_gathered ? 4 : 0);
}

INLINE bool ends_on_chunk(index_t first, int size, index_t lines) {
  return first + size <= lines || lines % CHUNK == 0;
}

// Starts the copies of the first `slices`.
INLINE void start_feeding(local uint4 *memory, const gemm_params *p, const gemm_place *place,
                          int slices, feeder *next) {
  next->a = start_copier(place->a, A_ALONG_K, BM, p->a_stride, place->top, p->m, place);
  next->b = start_copier(place->b, B_ALONG_K, BN, p->b_stride, place->left, p->n, place);
  const index_t a_steps = (index_t)p->a_stride | (A_IS_GATHERED ? (index_t)p->depth.value : 0);
  next->a_piece = widest_piece(place->a, a_steps, A_IS_GATHERED);
  next->b_piece = widest_piece(place->b, p->b_stride, false);
  UNROLL for (int i = 0; A_IS_GATHERED && i < COPIES(BM); i++) next->rows[i] =
      find_row(p, place->top + ((uint)get_local_id(0) + i * ITEMS) / 8);
  const bool is_usual = next->a_piece == 16 && next->b_piece == 16 &&
                        (A_ALONG_K || ends_on_chunk(place->top, BM, p->m)) &&
                        (B_ALONG_K || ends_on_chunk(place->left, BN, p->n));
  next->usual_end = is_usual ? place->k_end - (BK - 1) : 0;
  next->k = place->k_begin;
  next->stage = 0;
#pragma unroll 1
  for (int i = 0; i < slices; i++) feed(memory, p, place, next);
}

// Waits for this work-item's copies, but for those of the latest `count` slices.
#define AWAIT_COPIES(count) asm volatile("cp.async.wait_group %0;" ::"n"(count) : "memory")

// In the quantized dtypes, the totals of A's rows and then of B's columns follow the tile. The zero
// points come off here: Σ(a - za)(b - zb) = Σab - zb·Σa - za·Σb + k·za·zb.
INLINE sum4 read_sums(const gemm_params *p, const gemm_place *place, local const sum_t *tile,
                      int row) {
  const int column = own_column();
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

#define ROWS_AT_ONCE (BM / ROW_STEP < 16 ? BM / ROW_STEP : 16)

// The usual tile needs none of emit4's tests, so the loads and stores of its rows can overlap.
INLINE void write_rows(const gemm_params *p, const gemm_place *place, columns4 columns,
                       local const sum_t *tile, int rows, global raw *y, global const raw *residual,
                       const bool has_residual) {
#pragma unroll 1
  for (int first = own_row(); first < rows; first += ROWS_AT_ONCE * ROW_STEP) {
    // Past the last row, that one is written again.
    packed4 addends[ROWS_AT_ONCE];
    UNROLL for (int i = 0; has_residual && i < ROWS_AT_ONCE; i++) {
      const int row = min(first + i * ROW_STEP, rows - 1);
      addends[i] = *(global const packed4 *)(residual + row * (index_t)p->residual_stride);
    }
    UNROLL for (int i = 0; i < ROWS_AT_ONCE; i++) {
      const int row = min(first + i * ROW_STEP, rows - 1);
      sum4 sums = read_sums(p, place, tile, row);
      if (has_residual) sums += to_terms(addends[i], 0);
      *(global raw4 *)(y + row * (index_t)p->y_stride) = to_results(p, columns, sums);
    }
  }
}

// `columns` are those from own_column on.
INLINE void write_tile(const gemm_params *p, const gemm_outputs *out, const gemm_place *place,
                       columns4 columns, local sum_t *tile) {
  barrier(CLK_LOCAL_MEM_FENCE);
  const int rows = min((index_t)BM, (index_t)p->m - place->top);
  global raw *y = result_row(p, out, place->product, place->top) + columns.first;
  global const raw *residual =
      (global const raw *)out->residual + residual_at(p, columns, place->top);
  const bool is_usual = columns.count >= 4 && p->splits.value == 1 && !Y_IN_BLOCKS &&
                        !(QUANTIZED && p->rndnu) && (index_t)p->y_stride % 4 == 0 &&
                        is_aligned(y, sizeof(raw4));
  if (is_usual && !p->has_residual) {
    write_rows(p, place, columns, tile, rows, y, residual, false);
  } else if (is_usual && !QUANTIZED && (index_t)p->residual_stride % 4 == 0 &&
             is_aligned(residual, sizeof(raw4))) {
    write_rows(p, place, columns, tile, rows, y, residual, true);
  } else if (p->splits.value > 1) {
#pragma unroll 4
    for (int row = own_row(); row < rows && columns.count > 0; row += ROW_STEP)
      *part_at(p, out, place->split, columns, place->top + row) = read_sums(p, place, tile, row);
  } else {
    for (int row = own_row(); row < rows && columns.count > 0; row += ROW_STEP)
      finish4(p, out, columns, place->top + row, read_sums(p, place, tile, row));
  }
  join_parts(p, out, place, tile);
}
