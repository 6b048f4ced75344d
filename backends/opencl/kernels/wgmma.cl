// The warpgroup instructions of NVIDIA's compute capability 9. Each 128 work-items multiply 64 rows
// by all BN columns of the tile. The driver's compiler refuses these instructions, so they are
// written as comments, which programs.c makes live in its output.

#define LIVE "//sm_90a "
#define SUMS (BN / 2)  // of a work-item

#define TEN(tens)                                                                         \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define TIE4(s, i) "+f"(s[i]), "+f"(s[i + 1]), "+f"(s[i + 2]), "+f"(s[i + 3])
#define TIE16(s, i) TIE4(s, i), TIE4(s, i + 4), TIE4(s, i + 8), TIE4(s, i + 12)
#define TIE64(s, i) TIE16(s, i), TIE16(s, i + 16), TIE16(s, i + 32), TIE16(s, i + 48)

// The operands are the sums, B's descriptor, and then A's descriptor or A's four registers.
#if BN == 32
#define SHAPE "m64n32"
#define TIE_SUMS(s) TIE16(s, 0)
#define SUM_NAMES "{" TEN() "%10, %11, %12, %13, %14, %15}, "
#define A_IN_REGISTERS "{%17, %18, %19, %20}, %16"
#elif BN == 64
#define SHAPE "m64n64"
#define TIE_SUMS(s) TIE16(s, 0), TIE16(s, 16)
#define SUM_NAMES "{" TEN() TEN(1) TEN(2) "%30, %31}, "
#define BOTH_IN_MEMORY "%33, %32"
#define A_IN_REGISTERS "{%33, %34, %35, %36}, %32"
#elif BN == 128
#define SHAPE "m64n128"
#define TIE_SUMS(s) TIE64(s, 0)
#define SUM_NAMES "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) "%60, %61, %62, %63}, "
#define BOTH_IN_MEMORY "%65, %64"
#define A_IN_REGISTERS "{%65, %66, %67, %68}, %64"
#else
#define SHAPE "m64n256"
#define TIE_SUMS(s) TIE64(s, 0), TIE64(s, 64)
#define SUM_NAMES                                                                  \
  "{" TEN() TEN(1) TEN(2) TEN(3) TEN(4) TEN(5) TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) \
      TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127}, "
#define BOTH_IN_MEMORY "%129, %128"
#endif
#define MULTIPLY(types) LIVE "wgmma.mma_async.sync.aligned." SHAPE types " " SUM_NAMES

// Describes a slice, laid out by chunk_at, from one of its four steps of k on.
INLINE ulong describe_slice(uint address, bool along_k, int size, int step) {
  const int eight_rows = 128 * ROW_CHUNKS(along_k, size);
  address += along_k ? 32 * step : 2 * eight_rows * step;
  return upsample(1U << 30 | eight_rows / 16, address / 16 + (1024 / 16 << 16));
}

// Keeps the compiler from moving a use of the sums past this point.
INLINE void pin_sums(float sums[SUMS]) {
  UNROLL for (int i = 0; i < SUMS; i++) asm volatile("" : "+f"(sums[i])::"memory");
}

INLINE void begin_products(float sums[SUMS]) {
  pin_sums(sums);
  asm volatile(LIVE "wgmma.fence.sync.aligned;" ::: "memory");
}

INLINE void end_products(void) {
  asm volatile(LIVE "wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for the products, but for the latest `count` groups.
#define AWAIT_PRODUCTS(count) \
  asm volatile(LIVE "wgmma.wait_group.sync.aligned %0;" ::"n"(count) : "memory")

// After the next barrier, the tensor cores see what this work-item has put in local memory.
INLINE void publish(void) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

INLINE int row_of_sum(int number) {
  const uint item = get_local_id(0);
  return item / 32 * 16 + item % 32 / 4 + number / 2 % 2 * 8;
}

INLINE int column_of_sum(int number) {
  return number / 4 * 8 + (uint)get_local_id(0) % 4 * 2 + number % 2;
}

INLINE void stage_sums(local float *tile, const float sums[SUMS]) {
  barrier(CLK_LOCAL_MEM_FENCE);
  UNROLL for (int i = 0; i < SUMS; i += 2) {
    *(local float2 *)(tile + row_of_sum(i) * RESULT_PITCH + column_of_sum(i)) =
        (float2)(sums[i], sums[i + 1]);
  }
}
