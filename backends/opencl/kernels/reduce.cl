// reduce, by keys (see common/reduce_shape.h). A work-group has some outputs, and `lanes` work-items
// for each, which share out one part of its positions. With several parts, a second launch of the
// same kernel picks among the parts' winners.

#pragma OPENCL FP_CONTRACT OFF

#if DTYPE == F64
typedef long key_t;
#define GREATEST_KEY LONG_MAX
#else
typedef int key_t;
#define GREATEST_KEY INT_MAX
#endif
#define SIGN_BIT ((raw)1 << (8 * sizeof(raw) - 1))

// The values of tenon_reduction.
#define REDUCE_MIN 1
#define REDUCE_AMAX 2

// No key is below -GREATEST_KEY.
INLINE key_t key_of(const reduce_params *p, raw bits) {
#if DTYPE == I8
  const key_t magnitude = abs(as_char(bits));
#else
  const key_t magnitude = bits & (SIGN_BIT - 1);
  if (magnitude > (key_t)p->infinity) return p->skips_nan ? -GREATEST_KEY : GREATEST_KEY;
#endif
  const bool is_negative = p->fn != REDUCE_AMAX && ((bits & SIGN_BIT) != 0) != (p->fn == REDUCE_MIN);
  return is_negative ? -magnitude : magnitude;
}

// Takes the axes from `first` on.
INLINE index_t offset_of(const reduce_axes_params *axes, int first, index_t position) {
  index_t offset = 0;
  UNROLL for (int i = first; i < 4; i++) {
    const index_t outer = i + 1 < axes->count ? position / (index_t)axes->sizes[i] : 0;
    offset += (position - outer * (index_t)axes->sizes[i]) * (index_t)axes->strides[i];
    position = outer;
  }
  return offset;
}

INLINE raw blend(const reduce_params *p, raw bits, global const raw *old) {
  if (p->fn == REDUCE_AMAX) bits = DTYPE == I8 ? min((int)abs((int)(char)bits), 127) : bits & (SIGN_BIT - 1);
  if (!p->blends) return bits;
#if DTYPE != F64
  const float scaled = as_float((uint)p->alpha) * from_bits(DTYPE, bits);
  return to_bits(DTYPE, p->reads_old ? scaled + as_float((uint)p->beta) * from_bits(DTYPE, *old) : scaled);
#elif defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
  const double scaled = as_double(p->alpha) * as_double(bits);
  return as_ulong(p->reads_old ? scaled + as_double(p->beta) * as_double(*old) : scaled);
#else
  return bits;
#endif
}

kernel void reduce(reduce_params p, OPERAND(x), OPERAND(positions), OPERAND(y), OPERAND(index)) {
  local key_t keys[256];
  local index_t places[256];
  // Neighbouring work-items read neighbouring elements. Both counts are powers of two.
  const int item = get_local_id(0), lanes = 1 << p.lane_bits, width = get_local_size(0) >> p.lane_bits;
  const int lane = p.is_along_rows ? item & (lanes - 1) : item >> (31 - clz(width));
  const int lane_stride = p.is_along_rows ? 1 : width;
  const index_t parts = p.parts, block = parts == 1 ? get_group_id(0) : (index_t)get_group_id(0) / parts;
  const index_t part = (index_t)get_group_id(0) - block * parts;
  const index_t output = block * width + (p.is_along_rows ? item >> p.lane_bits : item & (width - 1));
  const bool exists = output < (index_t)p.outputs;
  global const raw *x = POINTER(raw, x) + offset_of(&p.kept, 0, output);
  const index_t end = exists ? min((part + 1) * (index_t)p.part_length, (index_t)p.length) : 0;

  key_t best = -GREATEST_KEY - 1;
  index_t place = 0;
  const index_t run = p.reduced.sizes[0], stride = p.reduced.strides[0];
  index_t run_start = 0, run_offset = 0;
  for (index_t first = part * (index_t)p.part_length + lane; first < end; first += BATCH * lanes) {
    raw bits[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) {
      const index_t position = first + i * lanes;
      if (SEVERAL_RUNS && position - run_start >= run) {
        const index_t number = position / run;
        run_start = number * run;
        run_offset = offset_of(&p.reduced, 1, number);
      }
      bits[i] = position < end ? x[run_offset + (position - run_start) * stride] : 0;
    }
    UNROLL for (int i = 0; i < BATCH; i++) {
      const key_t key = key_of(&p, bits[i]);
      if (first + i * lanes < end && key > best) {
        best = key;
        place = first + i * lanes;
      }
    }
  }

  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) {
      keys[item] = best;
      places[item] = place;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const int other = item + distance * lane_stride;
    if (lane < distance && (keys[other] > best || (keys[other] == best && places[other] < place))) {
      best = keys[other];
      place = places[other];
    }
  }
  if (!exists || lane > 0) return;

  const raw winner = x[offset_of(&p.reduced, 0, place)];
  const long position = p.has_positions ? POINTER(long, positions)[output * (index_t)p.length + place] : place;
  const index_t at = output * parts + part;
  POINTER(raw, y)[at] = parts > 1 ? winner : blend(&p, winner, POINTER(raw, y) + at);
  if (p.index_size == 4) POINTER(int, index)[at] = position;
  if (p.index_size == 8) POINTER(long, index)[at] = position;
}
