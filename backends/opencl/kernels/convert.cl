// convert, four elements a work-item. FROM and TO are constants for the common pairs, and else the
// parameters, so that 196 pairs do not need 196 programs.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

INLINE int size_of(int dtype) {
  if (dtype == F64 || dtype == I64) return 8;
  if (dtype == F32 || dtype == I32) return 4;
  return dtype == F16 || dtype == BF16 ? 2 : 1;
}

INLINE ulong4 load_bits(global const char *from, int size, index_t count) {
  if (count >= 4 && is_aligned(from, 4 * size)) {
    if (size == 1) return convert_ulong4(*(global const uchar4 *)from);
    if (size == 2) return convert_ulong4(*(global const ushort4 *)from);
    return size == 4 ? convert_ulong4(*(global const uint4 *)from) : *(global const ulong4 *)from;
  }
  ulong bits[4] = {0};
  UNROLL for (int i = 0; i < 4; i++) {
    if (i >= count) break;
    if (size == 1) bits[i] = ((global const uchar *)from)[i];
    if (size == 2) bits[i] = ((global const ushort *)from)[i];
    if (size == 4) bits[i] = ((global const uint *)from)[i];
    if (size == 8) bits[i] = ((global const ulong *)from)[i];
  }
  return (ulong4)(bits[0], bits[1], bits[2], bits[3]);
}

INLINE void store_bits(global char *to, int size, index_t count, ulong4 bits) {
  if (count >= 4 && is_aligned(to, 4 * size)) {
    if (size == 1) *(global uchar4 *)to = convert_uchar4(bits);
    if (size == 2) *(global ushort4 *)to = convert_ushort4(bits);
    if (size == 4) *(global uint4 *)to = convert_uint4(bits);
    if (size == 8) *(global ulong4 *)to = bits;
    return;
  }
  const ulong each[4] = {bits.x, bits.y, bits.z, bits.w};
  UNROLL for (int i = 0; i < 4; i++) {
    if (i >= count) break;
    if (size == 1) ((global uchar *)to)[i] = each[i];
    if (size == 2) ((global ushort *)to)[i] = each[i];
    if (size == 4) ((global uint *)to)[i] = each[i];
    if (size == 8) ((global ulong *)to)[i] = each[i];
  }
}

// From the nearest f32 to the odd neighbour of the true value. A second, coarser rounding then
// gives what a single one would.
INLINE float make_odd(float nearest, bool is_above, bool is_below) {
  return as_float((as_uint(nearest) - is_above) | is_above | is_below);
}

#define SATURATE(x) \
  (isnan(x) ? 0 : ((x) >= 0x1p63f ? LONG_MAX : ((x) <= -0x1p63f ? LONG_MIN : (long)rint(x))))

INLINE ulong to_integer(int to, long value) {
  return to == I32 ? (uint)clamp(value, (long)INT_MIN, (long)INT_MAX) : value;
}

INLINE ulong convert_one(const convert_params *p, int from, int to, float multiplier, ulong bits) {
  const bool to_integers = to == I32 || to == I64;
  const bool rounds_again = to != F32 && to < QS8;
  float value = 0;
  if (from == I32 || from == I64) {
    const long whole = from == I32 ? (long)(int)bits : (long)bits;
    if (to_integers) return to_integer(to, whole);
#ifdef cl_khr_fp64
    if (to == F64) return as_ulong((double)whole);
#endif
    value = (float)whole;
    if (rounds_again)
      value = make_odd(value, (ulong)fabs(value) > abs(whole), (ulong)fabs(value) < abs(whole));
  } else if (from == F64) {
#ifdef cl_khr_fp64
    const double wide = as_double(bits);
    if (to_integers) return to_integer(to, SATURATE(wide));
    if (to == F64) return bits;
    value = (float)wide;
    if (rounds_again)
      value = make_odd(value, fabs((double)value) > fabs(wide), fabs((double)value) < fabs(wide));
#endif
  } else {
    value = from_bits(from, bits);
  }
  if (from >= QS8) value -= p->from_zero;
  if (from >= QS8 || to >= QS8) value *= multiplier;
  if (to >= QS8) return round_within(value, p->low, p->high) + p->to_zero;
#ifdef cl_khr_fp64
  if (to == F64) return as_ulong((double)value);
#endif
  return to_integers ? to_integer(to, SATURATE(value)) : to_bits(to, value);
}

typedef struct {
  long x, multipliers, y;
} convert_places;

kernel void convert(convert_params p, convert_places places, BUFFERS) {
  const index_t first = 4 * (index_t)get_global_id(0);
  const index_t count = p.count - first;
  if (count <= 0) return;
  const ulong4 bits =
      load_bits(POINTER(char, x) + (long)first * size_of(FROM), size_of(FROM), count);
  float multipliers[4];
  UNROLL for (int i = 0; i < 4; i++) {
    multipliers[i] =
        FROM == QC8 || TO == QC8
            ? POINTER(float,
                      multipliers)[(first + i) / (index_t)p.channel_stride % (index_t)p.channels]
            : p.multiplier;
  }
  store_bits(POINTER(char, y) + (long)first * size_of(TO), size_of(TO), count,
             (ulong4)(convert_one(&p, FROM, TO, multipliers[0], bits.x),
                      convert_one(&p, FROM, TO, multipliers[1], bits.y),
                      convert_one(&p, FROM, TO, multipliers[2], bits.z),
                      convert_one(&p, FROM, TO, multipliers[3], bits.w)));
}
