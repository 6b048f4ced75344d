// The matrix kernel for wgmma in f16 and bf16, which reads both slices from local memory.

// A work-group that has its compute unit to itself starts a slice before the last one is done.
#define PENDING (BN == 256)
#define AHEAD (STAGES - 1 - PENDING)

#if DTYPE == F16
#define TYPES "k16.f32.f16.f16"
#else
#define TYPES "k16.f32.bf16.bf16"
#endif

#if A_ALONG_K
#define A_TURNED ", 0"
#else
#define A_TURNED ", 1"
#endif

#if B_ALONG_K
#define B_TURNED ", 0"
#else
#define B_TURNED ", 1"
#endif

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void gemm(gemm_params p,
                                                                    gemm_places places, BUFFERS) {
  local uint4 memory[STAGES * STAGE_CHUNKS] __attribute__((aligned(1024)));
  const gemm_place place = FIND_TILE;
  feeder next;
  start_feeding(memory, &p, &place, AHEAD, &next);
  const gemm_outputs out = GEMM_OUTPUTS;
  const columns4 columns = load_columns(&p, &out, place.product, place.left + own_column());

  const uint own_rows = (uint)get_local_id(0) / 128 * (A_ALONG_K ? 64 * 128 : 1024);
  float sums[SUMS] = {0};
  int stage = 0;
#pragma unroll 1
  for (index_t k = place.k_begin; k < place.k_end; k += BK, stage = next_stage(stage)) {
    AWAIT_COPIES(AHEAD - 1);
    publish();
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint slice = local_address(memory + stage * STAGE_CHUNKS);
    begin_products(sums);
    UNROLL for (int step = 0; step < 4; step++) {
      asm volatile(MULTIPLY(TYPES) BOTH_IN_MEMORY ", 1, 1, 1" A_TURNED B_TURNED ";"
                   : TIE_SUMS(sums)
                   : "l"(describe_slice(slice + 16 * A_CHUNKS, B_ALONG_K, BN, step)),
                     "l"(describe_slice(slice + own_rows, A_ALONG_K, BM, step)));
    }
    end_products();
    feed(memory, &p, &place, &next);
    AWAIT_PRODUCTS(PENDING);
  }
  AWAIT_PRODUCTS(0);
  pin_sums(sums);
  stage_sums((local float *)memory, sums);
  write_tile(&p, &out, &place, columns, (local float *)memory);
}
