// Number formats and memory access, for every program. The host defines DTYPE, the dtype of the
// main tensors, and INDEX, an integer type that holds their element counts.
//
// Tensors are read and written as raw bits, so f16 needs no extension.

// The values of tenon_dtype.
#define F32 0
#define F64 1
#define F16 2
#define BF16 3
#define F8E4M3 4
#define F8E4M3FNUZ 5
#define I8 6
#define U8 7
#define I32 8
#define I64 9
#define BOOL 10
#define QS8 11
#define QU8 12
#define QC8 13

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// Each argument adds to the cost of a launch. So a kernel's operands are one struct, `places`, with
// a word for each: which of the BUFFER_COUNT buffers that follow it lies in, and where.
#if BUFFER_COUNT == 2
#define LATER_BUFFERS(X) X(1)
#elif BUFFER_COUNT == 3
#define LATER_BUFFERS(X) X(1) X(2)
#elif BUFFER_COUNT == 4
#define LATER_BUFFERS(X) X(1) X(2) X(3)
#elif BUFFER_COUNT == 6
#define LATER_BUFFERS(X) X(1) X(2) X(3) X(4) X(5)
#else
#define LATER_BUFFERS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8)
#endif
#define DECLARE_BUFFER(number) , global char *buffer##number
#define PASS_BUFFER(number) , buffer##number
#define PICK_BUFFER(number) \
  if ((int)(place >> PLACE_SHIFT) == number) buffer0 = buffer##number;
#define BUFFERS global char *buffer0 LATER_BUFFERS(DECLARE_BUFFER)

INLINE global char *find_place(long place, BUFFERS) {
  LATER_BUFFERS(PICK_BUFFER)
  return buffer0 + (place & ((1L << PLACE_SHIFT) - 1));
}

#define POINTER(type, name) \
  ((global type *)find_place(places.name, buffer0 LATER_BUFFERS(PASS_BUFFER)))

typedef INDEX index_t;

#if DTYPE == F64 || DTYPE == I64
typedef ulong raw;
typedef ulong4 raw4;
typedef ulong4 packed4;
#elif DTYPE == F32 || DTYPE == I32
typedef uint raw;
typedef uint4 raw4;
typedef uint4 packed4;
#elif DTYPE == F16 || DTYPE == BF16
typedef ushort raw;
typedef ushort4 raw4;
typedef uint2 packed4;
#else
typedef uchar raw;
typedef uchar4 raw4;
typedef uint packed4;
#endif

// A packed4 is a raw4 in whole words, as it comes from memory. It takes fewer registers, and its
// load is not waited for until it is unpacked.
typedef union {
  raw4 elements;
  packed4 words;
} either4;

INLINE packed4 pack4(raw4 elements) {
  return (either4){.elements = elements}.words;
}

INLINE raw4 unpack4(packed4 words) {
  return (either4){.words = words}.elements;
}

// Whether 0 <= number < limit.
INLINE bool is_below(index_t number, index_t limit) {
  return sizeof(index_t) == 8 ? (ulong)number < (ulong)limit : (uint)number < (uint)limit;
}

// `number` is not negative.
INLINE index_t divide(index_t number, divisor by) {
  if (sizeof(index_t) == 8) return number / by.value;
  return (mul_hi((uint)number, (uint)by.multiplier) + (uint)number) >> by.shift;
}

// Divides `*number`, and returns the remainder.
INLINE index_t split_off(index_t *number, divisor by) {
  const index_t whole = *number;
  *number = divide(whole, by);
  return whole - *number * (index_t)by.value;
}

// NaN passes through.
INLINE float clamp_real(float x, float low, float high) {
  return x < low ? low : (x > high ? high : x);
}

// Holds x to a range and rounds it to nearest even. NaN gives 0.
INLINE int round_within(float x, float low, float high) {
  return isnan(x) ? 0 : convert_int_rte(clamp_real(x, low, high));
}

// Drops the low bits of an f32, rounding to nearest even.
INLINE uint round_bits(uint bits, int dropped) {
  return (bits + ((1U << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

INLINE float from_f16(uint bits) {
  const ushort stored = bits;
  return vload_half(0, (const half *)&stored);
}

INLINE uint to_f16(float x) {
  ushort stored;
  vstore_half_rte(x, 0, (half *)&stored);
  return stored;
}

INLINE float from_fp8(bool fnuz, uint bits) {
  if (fnuz ? bits == 0x80 : (bits & 0x7f) == 0x7f) return NAN;
  // With its fields moved into an f16, a code is too small by the difference of the biases.
  return from_f16((bits & 0x7f) << 7 | (bits & 0x80) << 8) * (fnuz ? 128.0f : 256.0f);
}

INLINE uint to_fp8(bool fnuz, float x) {
  if (isnan(x)) return fnuz ? 0x80 : 0x7f;
  const float size = fmin(fabs(x), fnuz ? 240.0f : 448.0f);
  const uint code = size < (fnuz ? 0x1p-7f : 0x1p-6f)
                        ? convert_uint_rte(size * (fnuz ? 1024.0f : 512.0f))
                        : round_bits(as_uint(size), 20) - ((127 - (fnuz ? 8 : 7)) << 3);
  return fnuz && code == 0 ? 0 : code | (as_uint(x) >> 24 & 0x80);
}

// For f32 and every dtype of up to 16 bits. A quantized element counts as its stored integer.
INLINE float from_bits(int dtype, uint bits) {
  if (dtype == F32) return as_float(bits);
  if (dtype == F16) return from_f16(bits);
  if (dtype == BF16) return as_float(bits << 16);
  if (dtype == F8E4M3 || dtype == F8E4M3FNUZ) return from_fp8(dtype == F8E4M3FNUZ, bits);
  if (dtype == BOOL) return bits != 0;
  return dtype == U8 || dtype == QU8 ? (float)bits : (float)as_char((uchar)bits);
}

INLINE uint to_bits(int dtype, float x) {
  if (dtype == F32) return as_uint(x);
  if (dtype == F16) return to_f16(x);
  if (dtype == BF16) return isnan(x) ? 0x7fc0 : round_bits(as_uint(x), 16);
  if (dtype == F8E4M3 || dtype == F8E4M3FNUZ) return to_fp8(dtype == F8E4M3FNUZ, x);
  if (dtype == BOOL) return x != 0;
  return dtype == U8 || dtype == QU8 ? round_within(x, 0, 255) : round_within(x, -128, 127) & 0xff;
}

INLINE float4 from_raw4(raw4 bits) {
  return (float4)(from_bits(DTYPE, bits.x), from_bits(DTYPE, bits.y), from_bits(DTYPE, bits.z),
                  from_bits(DTYPE, bits.w));
}

INLINE raw4 to_raw4(float4 x) {
  return (raw4)((raw)to_bits(DTYPE, x.x), (raw)to_bits(DTYPE, x.y), (raw)to_bits(DTYPE, x.z),
                (raw)to_bits(DTYPE, x.w));
}

INLINE float4 clamp_real4(float4 x, float low, float high) {
  return select(select(x, (float4)high, x > high), (float4)low, x < low);
}

#define TRANSPOSE4(type, block)                                                    \
  do {                                                                             \
    const type row0 = block[0], row1 = block[1], row2 = block[2], row3 = block[3]; \
    block[0] = (type)(row0.x, row1.x, row2.x, row3.x);                             \
    block[1] = (type)(row0.y, row1.y, row2.y, row3.y);                             \
    block[2] = (type)(row0.z, row1.z, row2.z, row3.z);                             \
    block[3] = (type)(row0.w, row1.w, row2.w, row3.w);                             \
  } while (0)

// Callers' buffers are aligned only to an element, so wide accesses are decided as the kernel runs.
INLINE bool is_aligned(global const void *address, size_t bytes) {
  return ((size_t)address & (bytes - 1)) == 0;
}

// Loads up to four elements; those from `count` on are `fill`, and their memory is not touched.
// Loads that each choose their width wait for each other, so a batch of them chooses once.
#define AS_EITHER 0
#define AS_QUADS 1  // `from` is aligned, and `count` is not from 1 to 3
#define AS_ELEMENTS 2
INLINE packed4 load4_as(const int access, global const raw *from, index_t count, raw fill) {
  if (access == AS_QUADS) return count > 0 ? *(global const packed4 *)from : pack4((raw4)fill);
  if (access == AS_EITHER && count >= 4 && is_aligned(from, sizeof(raw4)))
    return *(global const packed4 *)from;
  return pack4((raw4)(count > 0 ? from[0] : fill, count > 1 ? from[1] : fill,
                      count > 2 ? from[2] : fill, count > 3 ? from[3] : fill));
}

INLINE raw4 load4(global const raw *from, index_t count, raw fill) {
  return unpack4(load4_as(AS_EITHER, from, count, fill));
}

INLINE void store4(global raw *to, index_t count, raw4 values) {
  if (count >= 4 && is_aligned(to, sizeof(raw4))) {
    *(global raw4 *)to = values;
    return;
  }
  if (count > 0) to[0] = values.x;
  if (count > 1) to[1] = values.y;
  if (count > 2) to[2] = values.z;
  if (count > 3) to[3] = values.w;
}

// The same for elements that are `step` apart. At least one is loaded; those from `count` on are
// undefined.
INLINE raw4 load_apart(global const raw *from, index_t step, index_t count) {
  if (step == 1) return load4(from, count, 0);
  return (raw4)(from[0], from[count > 1 ? step : 0], from[count > 2 ? 2 * step : 0],
                from[count > 3 ? 3 * step : 0]);
}

INLINE void store_apart(global raw *to, index_t step, index_t count, raw4 values) {
  if (step == 1) {
    store4(to, count, values);
    return;
  }
  to[0] = values.x;
  if (count > 1) to[step] = values.y;
  if (count > 2) to[2 * step] = values.z;
  if (count > 3) to[3 * step] = values.w;
}

INLINE void record_fault(global fault_record *fault, int kind, long position, long value) {
  if (atomic_cmpxchg(&fault->kind, 0, kind) != 0) return;
  fault->position = position;
  fault->value = value;
}

#if HAS_COUNTERS
// Each of `count` work-groups calls this once, with all its work-items. The last sees what the
// others wrote before, and leaves the counter at 0 again. OpenCL C 1.2 has no way to promise that.
INLINE bool is_last_to_arrive(global uint *counter, uint count) {
  uint before = count, is_last;
  barrier(CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) {
    asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(count - 1)
                 : "memory");
  }
  asm volatile(
      "{.reg .pred p; setp.eq.u32 p, %1, %2; barrier.red.or.pred p, 1, p; selp.u32 %0, 1, 0, p;}"
      : "=r"(is_last)
      : "r"(before), "r"(count - 1)
      : "memory");
  return is_last;
}

// A meeting lets `count` work-groups share out work that needs all their earlier results. Each
// calls `announce` as it starts, and `meet` when it has written. Nobody waits for a work-group that
// has not started, since that may need the waiter's compute unit: one that is done before the last
// has started leaves the rest to the others. The last to start always stays.
//
// The first counter has the starts. The second has three fields: those that have stopped waiting,
// those that stay, and those that leave. Both end at 0 again.
typedef struct {
  uint rank, count;  // among those that stay. One that leaves has a count of 0.
} attendance;

#define STAYS (MOST_AT_MEETING + 1U)
#define LEAVES (STAYS * STAYS)

INLINE void announce(global uint *counters) {
  if (get_local_id(0) == 0)
    asm volatile("red.relaxed.gpu.global.add.u32 [%0], 1;" ::"l"(counters) : "memory");
}

INLINE uint count_starts(global uint *counters) {
  uint starts;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(starts) : "l"(counters) : "memory");
  return starts;
}

INLINE uint count_arrivals(uint fields) {
  return fields / STAYS % STAYS + fields / LEAVES;
}

INLINE attendance attend(global uint *counters, uint count, uint starts) {
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
  if (starts < count) starts = count_starts(counters);
  const uint own = starts == count ? STAYS : LEAVES;
  uint fields;
  asm volatile("atom.acquire.gpu.global.add.u32 %0, [%1+4], %2;"
               : "=r"(fields)
               : "l"(counters), "r"(own)
               : "memory");
  const uint rank = fields / STAYS % STAYS;
  fields += own;
  if (count_arrivals(fields) == count) counters[0] = 0;
  if (own == LEAVES) return (attendance){0, 0};
  while (count_arrivals(fields) < count)
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1+4];" : "=r"(fields) : "l"(counters) : "memory");
  const uint stayers = fields / STAYS % STAYS;
  asm volatile("red.relaxed.gpu.global.inc.u32 [%0+4], %1;" ::"l"(counters),
               "r"(fields / STAYS * STAYS + stayers - 1)
               : "memory");
  return (attendance){rank, stayers};
}

// For all work-items. `note` may be memory that they have been using.
INLINE attendance meet(global uint *counters, uint count, local attendance *note) {
  const uint starts = get_local_id(0) == 0 ? count_starts(counters) : 0;
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  if (get_local_id(0) == 0) *note = attend(counters, count, starts);
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
  return *note;
}
#endif
