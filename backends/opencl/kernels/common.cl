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

// A kernel's pair of parameters for one operand, and the pointer that they make.
#define OPERAND(name) global char *name##_buffer, long name##_offset
#define POINTER(type, name) ((global type *)(name##_buffer + name##_offset))

typedef INDEX index_t;

#if DTYPE == F64 || DTYPE == I64
typedef ulong raw;
typedef ulong4 raw4;
#elif DTYPE == F32 || DTYPE == I32
typedef uint raw;
typedef uint4 raw4;
#elif DTYPE == F16 || DTYPE == BF16
typedef ushort raw;
typedef ushort4 raw4;
#else
typedef uchar raw;
typedef uchar4 raw4;
#endif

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

// Callers' buffers are aligned only to an element, so wide accesses are decided as the kernel runs.
INLINE bool is_aligned(global const void *address, size_t bytes) {
  return ((size_t)address & (bytes - 1)) == 0;
}

// Loads up to four elements; those from `count` on are `fill`, and their memory is not touched.
INLINE raw4 load4(global const raw *from, index_t count, raw fill) {
  if (count >= 4 && is_aligned(from, sizeof(raw4))) return *(global const raw4 *)from;
  return (raw4)(count > 0 ? from[0] : fill, count > 1 ? from[1] : fill, count > 2 ? from[2] : fill,
                count > 3 ? from[3] : fill);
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
