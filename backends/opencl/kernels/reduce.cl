// reduce, by keys (see common/reduce_shape.h). A work-group has some outputs, and `lanes`
// work-items for each, which share out one part of its positions. With several parts, a second
// launch of the same kernel picks among the parts' winners.
//
// Sizes and strides count units of UNIT neighbouring elements: so many positions where ALONG_ROWS,
// and else so many outputs.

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
  const bool is_negative =
      p->fn != REDUCE_AMAX && ((bits & SIGN_BIT) != 0) != (p->fn == REDUCE_MIN);
  return is_negative ? -magnitude : magnitude;
}

INLINE index_t offset_of(const reduce_axes_params *axes, index_t position) {
  index_t offset = 0;
  UNROLL for (int i = 0; i < 4; i++) {
    if (i + 1 >= axes->count) return offset + position * (index_t)axes->strides[i];
    offset += split_off(&position, axes->sizes[i]) * (index_t)axes->strides[i];
  }
  return offset;
}

typedef struct {
  raw elements[UNIT];
} unit;

typedef struct __attribute__((aligned(sizeof(unit)))) {
  unit all;
} aligned_unit;

typedef struct {
  key_t key;
  index_t place;
} candidate;

INLINE candidate better(candidate a, candidate b) {
  return b.key > a.key || (b.key == a.key && b.place < a.place) ? b : a;
}

INLINE raw blend(const reduce_params *p, raw bits, global const raw *old) {
  if (p->fn == REDUCE_AMAX)
    bits = DTYPE == I8 ? min((int)abs((int)(char)bits), 127) : bits & (SIGN_BIT - 1);
  if (!p->blends) return bits;
#if DTYPE != F64
  const float scaled = as_float((uint)p->alpha) * from_bits(DTYPE, bits);
  return to_bits(DTYPE,
                 p->reads_old ? scaled + as_float((uint)p->beta) * from_bits(DTYPE, *old) : scaled);
#elif defined(cl_khr_fp64)
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
  const double scaled = as_double(p->alpha) * as_double(bits);
  return as_ulong(p->reads_old ? scaled + as_double(p->beta) * as_double(*old) : scaled);
#else
  return bits;
#endif
}

INLINE void scan(const reduce_params *p, global const unit *x, bool aligned, index_t begin,
                 index_t end, int lanes, candidate best[UNIT]) {
  for (index_t first = begin; first < end; first += BATCH * lanes) {
    // Past the end, the first position is read again, and cannot win again.
    aligned_unit loaded[BATCH];
    UNROLL for (int i = 0; i < BATCH; i++) {
      const index_t position = first + i * lanes < end ? first + i * lanes : first;
      global const unit *from = x + (SEVERAL_RUNS ? offset_of(&p->reduced, position)
                                                  : position * (index_t)p->reduced.strides[0]);
      if (aligned) {
        loaded[i] = *(global const aligned_unit *)from;
      } else {
        UNROLL for (int j = 0; j < UNIT; j++) loaded[i].all.elements[j] = from->elements[j];
      }
    }
    UNROLL for (int i = 0; i < BATCH; i++) {
      UNROLL for (int j = 0; j < UNIT; j++) {
        const candidate next = {key_of(p, loaded[i].all.elements[j]), first + i * lanes};
        if (next.key > best[j].key) best[j] = next;
      }
    }
  }
}

#define RESULTS (ALONG_ROWS ? 1 : UNIT)

kernel void reduce(reduce_params p, OPERAND(x), OPERAND(positions), OPERAND(y), OPERAND(index)) {
  local candidate shared[RESULTS][256];
  // Neighbouring work-items read neighbouring elements. Both counts are powers of two.
  const int item = get_local_id(0), lanes = 1 << p.lane_bits,
            width = get_local_size(0) >> p.lane_bits;
  const int lane = ALONG_ROWS ? item & (lanes - 1) : item >> (31 - clz(width));
  const index_t parts = p.parts.value;
  index_t block = get_group_id(0);
  const index_t part = split_off(&block, p.parts);
  const index_t output = block * width + (ALONG_ROWS ? item >> p.lane_bits : item & (width - 1));
  const bool exists = output < (index_t)p.outputs;
  global const unit *x = POINTER(unit, x) + offset_of(&p.kept, output);
  const index_t begin = part * (index_t)p.part_length + lane;
  const index_t end = exists ? min((part + 1) * (index_t)p.part_length, (index_t)p.length) : 0;

  candidate best[UNIT];
  UNROLL for (int j = 0; j < UNIT; j++) best[j] = (candidate){-GREATEST_KEY - 1, 0};
  if (is_aligned(POINTER(unit, x), sizeof(unit))) {
    scan(&p, x, true, begin, end, lanes, best);
  } else {
    scan(&p, x, false, begin, end, lanes, best);
  }
  UNROLL for (int j = 0; ALONG_ROWS && j < UNIT; j++) {
    best[j].place = best[j].place * UNIT + j;
    best[0] = better(best[0], best[j]);
  }

  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    UNROLL for (int j = 0; j < RESULTS; j++) {
      if (lane >= distance && lane < 2 * distance) shared[j][item] = best[j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int j = 0; j < RESULTS; j++) {
      if (lane < distance)
        best[j] = better(best[j], shared[j][item + distance * (ALONG_ROWS ? 1 : width)]);
    }
  }
  if (!exists || lane > 0) return;

  raw winners[RESULTS];
  UNROLL for (int j = 0; j < RESULTS; j++) {
    const index_t place = best[j].place;
    winners[j] = x[offset_of(&p.reduced, ALONG_ROWS ? place / UNIT : place)]
                     .elements[ALONG_ROWS ? place % UNIT : j];
  }
  UNROLL for (int j = 0; j < RESULTS; j++) {
    const long position = p.has_positions
                              ? POINTER(long, positions)[output * (index_t)p.length + best[j].place]
                              : best[j].place;
    const index_t at = (output * RESULTS + j) * parts + part;
    POINTER(raw, y)[at] = parts > 1 ? winners[j] : blend(&p, winners[j], POINTER(raw, y) + at);
    if (p.index_size == 4) POINTER(int, index)[at] = position;
    if (p.index_size == 8) POINTER(long, index)[at] = position;
  }
}
