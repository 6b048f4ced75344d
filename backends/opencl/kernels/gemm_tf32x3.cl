// The matrix kernel for f32 on tensor cores. Each operand is the sum of a high and a low tf32 part,
// and a·b is taken as low·high + high·low + high·high. Tensor cores round their sums toward zero,
// so they add only one slice, small terms first, and the slices are added in plain f32.
//
// A is split in registers. B is split into local memory, along k, one slice ahead of its use.

#define PART_CHUNKS (BN * 8)

// The parts add up to SCALE times the operand, so that the last bit of a subnormal one still lies
// within tf32. The first product rounds away all but 11 bits of its smaller term.
#define SCALE 0x1p13f

INLINE float4 high_part(float4 x) {
  return fma(x, (float4)(-SCALE * SCALE), x * (SCALE * SCALE + SCALE));
}

INLINE float4 low_part(float4 x) {
  return fma(x, (float4)SCALE, -high_part(x));
}

INLINE float read_element(local uint4 *slice, bool along_k, int size, int line, int k) {
  return as_float(
      *element_at(slice, ROW_CHUNKS(along_k, size), along_k ? line : k, along_k ? k : line));
}

// The work-item's four values of A for one step.
INLINE float4 read_a(local uint4 *slice, int step) {
  const int k = 8 * step + (uint)get_local_id(0) % 4;
  return (float4)(read_element(slice, A_ALONG_K, BM, row_of_sum(0), k),
                  read_element(slice, A_ALONG_K, BM, row_of_sum(2), k),
                  read_element(slice, A_ALONG_K, BM, row_of_sum(0), k + 4),
                  read_element(slice, A_ALONG_K, BM, row_of_sum(2), k + 4));
}

// The work-item's i-th chunk of B, which runs along k.
INLINE float4 read_b(local uint4 *slice, int i) {
  const uint number = (uint)get_local_id(0) + i * ITEMS;
  const int line = number % BN, k = number / BN * 4;
  slice += A_CHUNKS;
  return B_ALONG_K ? as_float4(slice[number])
                   : (float4)(read_element(slice, false, BN, line, k),
                              read_element(slice, false, BN, line, k + 1),
                              read_element(slice, false, BN, line, k + 2),
                              read_element(slice, false, BN, line, k + 3));
}

INLINE void split_b(local uint4 *parts, int i, float4 chunk) {
  const uint number = (uint)get_local_id(0) + i * ITEMS;
  parts += B_ALONG_K ? number : chunk_at(8, number % BN, number / BN);
  parts[0] = as_uint4(high_part(chunk));
  parts[PART_CHUNKS] = as_uint4(low_part(chunk));
}

#define MULTIPLY_PARTS(keeps_sums)                                                   \
  asm volatile(MULTIPLY("k8.f32.tf32.tf32") A_IN_REGISTERS ", " keeps_sums ", 1, 1;" \
               : TIE_SUMS(sums)                                                      \
               : "l"(b), "r"(as_uint(a.x)), "r"(as_uint(a.y)), "r"(as_uint(a.z)),    \
                 "r"(as_uint(a.w)))

INLINE void multiply_parts(float sums[SUMS], float4 a, ulong b, bool is_first) {
  if (is_first) {
    MULTIPLY_PARTS("0");
  } else {
    MULTIPLY_PARTS("1");
  }
}

// The parts of an infinity are NaN, and scaling overflows from about 2^100 on. So a sum that is not
// finite is formed again, plainly.
INLINE void redo_sums(const gemm_params *p, const gemm_place *place, local float *tile) {
#pragma unroll 1
  for (int i = 0; i < SUMS; i++) {
    local float *sum = tile + row_of_sum(i) * RESULT_PITCH + column_of_sum(i);
    const index_t row = place->top + row_of_sum(i), column = place->left + column_of_sum(i);
    if (isfinite(*sum) || row >= (index_t)p->m || column >= (index_t)p->n) continue;
    const a_row from = find_row(p, row);
    float plain = 0;
#pragma unroll 1
    for (index_t k = place->k_begin; k < place->k_end && !isnan(plain); k++) {
      const raw a = A_IS_GATHERED ? gather_a(p, place, from, k)
                                  : place->a[locate_stretch(A_ALONG_K, p->a_stride, row, k)];
      plain += as_float(a) * as_float(place->b[locate_stretch(B_ALONG_K, p->b_stride, column, k)]);
    }
    *sum = plain;
  }
}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p,
                                                                    gemm_places places, BUFFERS) {
  local uint4 memory[STAGES * STAGE_CHUNKS + 4 * PART_CHUNKS] __attribute__((aligned(1024)));
  local uint4 *buffers = memory + STAGES * STAGE_CHUNKS;
  const gemm_place place = FIND_TILE;
  feeder next;
  start_feeding(memory, &p, &place, STAGES, &next);
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns = load_columns(&p, &out, place.product, place.left + own_column());

  float4 a[4], b[COPIES(BN)];
  AWAIT_COPIES(STAGES - 1);
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < COPIES(BN); i++) split_b(buffers, i, read_b(memory, i));
  UNROLL for (int step = 0; step < 4; step++) a[step] = read_a(memory, step);
  publish();
  AWAIT_COPIES(STAGES - 2);
  barrier(CLK_LOCAL_MEM_FENCE);

  // A round multiplies one slice, splits the next, and ends when the one after that has arrived.
  float totals[SUMS] = {0}, sums[SUMS] = {0};
  int stage = 0, buffer = 0;
#pragma unroll 1
  for (index_t k = place.k_begin; k < place.k_end; k += BK) {
    const uint b_high = local_address(buffers + buffer * 2 * PART_CHUNKS);
    stage = next_stage(stage);
    buffer ^= 1;
    local uint4 *slice = memory + stage * STAGE_CHUNKS;
    float4 high[4], low[4];
    UNROLL for (int step = 0; step < 4; step++) {
      high[step] = high_part(a[step]);
      low[step] = low_part(a[step]);
      asm volatile(""
                   : "+f"(high[step].x), "+f"(high[step].y), "+f"(high[step].z), "+f"(high[step].w),
                     "+f"(low[step].x), "+f"(low[step].y), "+f"(low[step].z), "+f"(low[step].w));
    }
    begin_products(sums);
    UNROLL for (int i = 0; i < 12; i++) {
      const uint part = b_high + (i / 4 == 1 ? 16 * PART_CHUNKS : 0);
      multiply_parts(sums, i < 4 ? low[i % 4] : high[i % 4], describe_slice(part, true, BN, i % 4),
                     i == 0);
      if (i < COPIES(BN)) b[i] = read_b(slice, i);
      if (i >= 4 && i < 4 + COPIES(BN))
        split_b(buffers + buffer * 2 * PART_CHUNKS, i - 4, b[i - 4]);
      if (i >= 8) a[i - 8] = read_a(slice, i - 8);
    }
    end_products();
    publish();
    feed(memory, &p, &place, &next);
    AWAIT_COPIES(STAGES - 2);
    AWAIT_PRODUCTS(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    pin_sums(sums);
    UNROLL for (int i = 0; i < SUMS; i++) totals[i] += sums[i];
  }

  local float *tile = (local float *)memory;
  UNROLL for (int i = 0; i < SUMS; i++) totals[i] *= 1 / (SCALE * SCALE);
  stage_sums(tile, totals);
  float zeros[4] = {0};
  UNROLL for (int i = 0; i < SUMS; i++) zeros[i % 4] += totals[i] * 0;
  if (isnan(zeros[0] + zeros[1] + zeros[2] + zeros[3])) redo_sums(&p, &place, tile);
  write_tile(&p, &out, &place, columns, tile);
}
