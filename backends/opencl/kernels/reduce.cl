// reduce, by keys (see common/reduce_shape.h). A work-group has some outputs, and `lanes`
// work-items for each, which share out one part of its positions. With several parts, the last
// work-group to finish, or else a second launch, picks among the parts' winners.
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
#define REDUCE_MAX 0
#define REDUCE_MIN 1
#define REDUCE_AMAX 2

// No key is below -GREATEST_KEY.
INLINE key_t key_of(const reduce_params *p, raw bits) {
#if DTYPE == I8
  const key_t value = as_char(bits);
  return max(value * (p->fn == REDUCE_MIN ? -1 : 1), value * (p->fn == REDUCE_MAX ? 1 : -1));
#else
  const key_t magnitude = bits & (SIGN_BIT - 1);
  const raw sign =
      (bits ^ (p->fn == REDUCE_MIN ? SIGN_BIT : 0)) & (p->fn == REDUCE_AMAX ? 0 : SIGN_BIT);
  const key_t of_nan = p->skips_nan ? -GREATEST_KEY : GREATEST_KEY;
  return magnitude > (key_t)p->infinity ? of_nan : (sign != 0 ? -magnitude : magnitude);
#endif
}

// A key gives back the bits that matter, unless it is that of a float's zero or NaN.
INLINE bool is_ambiguous(key_t key) {
  return DTYPE != I8 && (key == 0 || abs(key) == GREATEST_KEY);
}

INLINE raw bits_of(const reduce_params *p, key_t key) {
  if (p->fn == REDUCE_MIN) key = -key;
  return DTYPE == I8 ? (raw)key : (raw)abs(key) | (key < 0 ? SIGN_BIT : 0);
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

typedef struct __attribute__((aligned(8))) {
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

// Past the end, the first position is read again, and cannot win again.
INLINE void load_batch(const reduce_params *p, global const unit *x, index_t first, index_t end,
                       int lanes, aligned_unit loaded[BATCH], const bool aligned) {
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
}

INLINE void scan(const reduce_params *p, global const unit *x, index_t begin, index_t end,
                 int lanes, candidate best[UNIT], const bool aligned) {
  for (index_t first = begin; first < end; first += BATCH * lanes) {
    aligned_unit loaded[BATCH];
    load_batch(p, x, first, end, lanes, loaded, aligned);
    UNROLL for (int i = 0; i < BATCH; i++) {
      UNROLL for (int j = 0; j < UNIT; j++) {
        const candidate next = {key_of(p, loaded[i].all.elements[j]), first + i * lanes};
        if (next.key > best[j].key) best[j] = next;
      }
    }
  }
}

// Comparing floats takes less than half the instructions of comparing keys. Returns false where it
// may have gone wrong: after a NaN, or with a winner that a device could take for 0.
INLINE bool scan_floats(const reduce_params *p, global const unit *x, index_t begin, index_t end,
                        int lanes, candidate best[UNIT]) {
  const uint flip = p->fn == REDUCE_MIN ? 1U << 31 : 0, mask = p->fn == REDUCE_AMAX ? INT_MAX : ~0U;
  float greatest[UNIT], total = 0;
  UNROLL for (int j = 0; j < UNIT; j++) greatest[j] = -INFINITY;
  for (index_t first = begin; first < end; first += BATCH * lanes) {
    aligned_unit loaded[BATCH];
    load_batch(p, x, first, end, lanes, loaded, true);
    UNROLL for (int i = 0; i < BATCH; i++) {
      UNROLL for (int j = 0; j < UNIT; j++) {
        const float value =
            as_float((as_uint(from_bits(DTYPE, loaded[i].all.elements[j])) ^ flip) & mask);
        total += value;
        if (value > greatest[j]) best[j].place = first + i * lanes;
        greatest[j] = fmax(greatest[j], value);
      }
    }
  }
  bool is_sure = !isnan(total);
  UNROLL for (int j = 0; j < UNIT; j++) {
    const key_t magnitude = to_bits(DTYPE, fabs(greatest[j]));
    best[j].key = greatest[j] < 0 ? -magnitude : magnitude;
    is_sure &= greatest[j] > -INFINITY && (KEEPS_SUBNORMALS || fabs(greatest[j]) >= FLT_MIN);
  }
  return is_sure;
}

#define RESULTS (ALONG_ROWS ? 1 : UNIT)
#define GATHERED (RESULTS == 1 ? 8 : 4)
#define NOBODY ((candidate){-GREATEST_KEY - 1, 0})

// Leaves the best of all lanes in lane 0, going from four to one in each round. Lanes lie `apart`.
INLINE void compare_lanes(local candidate (*shared)[ITEMS], int lane, int lanes, int apart,
                          candidate best[UNIT]) {
  const int item = get_local_id(0);
  for (int count = lanes; count > 1; count = (count + 3) / 4) {
    const int left = (count + 3) / 4;
    UNROLL for (int j = 0; j < RESULTS; j++) {
      if (lane >= left && lane < count) shared[j][item] = best[j];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 1; i < 4; i++) {
      if (lane >= left) break;
      const int other = item + (i < count ? i : 1) * left * apart;
      UNROLL for (int j = 0; j < RESULTS; j++) best[j] = better(best[j], shared[j][other]);
    }
  }
}

INLINE void gather_winners(global const candidate *winners, int lane, index_t parts, int lanes,
                           candidate best[UNIT]) {
  for (index_t first = lane; first < parts; first += GATHERED * lanes) {
    UNROLL for (int i = 0; i < GATHERED; i++) {
      const index_t part = min(first + i * lanes, parts - 1);
      UNROLL for (int j = 0; j < RESULTS; j++) best[j] =
          better(best[j], winners[part * RESULTS + j]);
    }
  }
}

#if HAS_COUNTERS
// The better of two candidates is the greater number, and NOBODY is below all others.
INLINE void raise_maxima(global ulong *maxima, const candidate best[UNIT]) {
  UNROLL for (int j = 0; j < RESULTS; j++) {
    asm volatile("red.relaxed.gpu.global.max.u64 [%0], %1;" ::"l"(maxima + j),
                 "l"(upsample((uint)best[j].key ^ 1U << 31, ~(uint)best[j].place))
                 : "memory");
  }
}

INLINE void take_maxima(global ulong *maxima, candidate best[UNIT]) {
  UNROLL for (int j = 0; j < RESULTS; j++) best[j] =
      (candidate){as_int((uint)(maxima[j] >> 32) ^ 1U << 31), ~(uint)maxima[j]};
  UNROLL for (int j = 0; j < RESULTS; j++) maxima[j] = 0;
}
#endif

INLINE void write_results(const reduce_params *p, global const unit *x, const candidate best[UNIT],
                          global raw *y, global char *index) {
  raw results[4] = {0};
  uint places[4] = {0};
  UNROLL for (int j = 0; j < RESULTS; j++) {
    const index_t place = best[j].place;
    raw bits = bits_of(p, best[j].key);
    if (is_ambiguous(best[j].key)) {
      bits = x[offset_of(&p->reduced, ALONG_ROWS ? place / UNIT : place)]
                 .elements[ALONG_ROWS ? place % UNIT : j];
    }
    results[j] = blend(p, bits, y + j);
    places[j] = place;
    if (p->index_size == 8) ((global long *)index)[j] = place;
  }
  store4(y, RESULTS, (raw4)(results[0], results[1], results[2], results[3]));
  if (p->index_size != 4) return;
  if (RESULTS == 4 && is_aligned(index, 16)) {
    *(global uint4 *)index = (uint4)(places[0], places[1], places[2], places[3]);
    return;
  }
  UNROLL for (int j = 0; j < RESULTS; j++)((global uint *)index)[j] = places[j];
}

typedef struct {
  long x, y, index, winners, counters;
} reduce_places;

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1))) void reduce(reduce_params p,
                                                                      reduce_places places,
                                                                      BUFFERS) {
  local candidate shared[RESULTS][ITEMS];
  // Neighbouring work-items read neighbouring elements. Both counts are powers of two.
  const int item = get_local_id(0), lanes = 1 << p.lane_bits, width = ITEMS >> p.lane_bits;
  const int lane = ALONG_ROWS ? item & (lanes - 1) : item >> (31 - clz(width));
  const int apart = ALONG_ROWS ? 1 : width;
  const index_t parts = p.parts.value;
  index_t block = get_group_id(0);
  const index_t part = p.stages == REDUCE_JOIN ? 0 : split_off(&block, p.parts);
  const index_t output = block * width + (ALONG_ROWS ? item >> p.lane_bits : item & (width - 1));
  const bool exists = output < (index_t)p.outputs, writes = exists && lane == 0;
  global const unit *x = POINTER(unit, x) + offset_of(&p.kept, output);
  global candidate *winners = POINTER(candidate, winners) + output * parts * RESULTS;

  const index_t begin = part * (index_t)p.part_length + lane;
  const index_t end = exists && p.stages != REDUCE_JOIN
                          ? min((part + 1) * (index_t)p.part_length, (index_t)p.length)
                          : 0;
  candidate best[UNIT];
  UNROLL for (int j = 0; j < UNIT; j++) best[j] = NOBODY;
  const bool aligned = is_aligned(POINTER(unit, x), sizeof(unit));
  if (!BY_FLOATS && aligned) {
    scan(&p, x, begin, end, lanes, best, true);
  } else if (!aligned || !scan_floats(&p, x, begin, end, lanes, best)) {
    UNROLL for (int j = 0; j < UNIT; j++) best[j] = NOBODY;
    scan(&p, x, begin, end, lanes, best, false);
  }
  UNROLL for (int j = 0; ALONG_ROWS && j < UNIT; j++) {
    best[j].place = best[j].place * UNIT + j;
    best[0] = better(best[0], best[j]);
  }
  if (p.stages == REDUCE_JOIN) gather_winners(winners, lane, exists ? parts : 0, lanes, best);
  compare_lanes(shared, lane, lanes, apart, best);
  if (parts > 1 && p.stages != REDUCE_JOIN) {
    const bool by_max = HAS_COUNTERS && (p.stages & REDUCE_JOIN_BY_MAX) != 0;
    UNROLL for (int j = 0; j < RESULTS; j++) {
      if (writes && !by_max) winners[part * RESULTS + j] = best[j];
    }
#if HAS_COUNTERS
    global uint *counters = POINTER(uint, counters);
    global ulong *maxima = (global ulong *)(counters + REDUCE_MAXIMA) + output * RESULTS;
    if (writes && by_max) raise_maxima(maxima, best);
    if (p.stages == REDUCE_SCAN || !is_last_to_arrive(counters + block, parts)) return;
    if (!by_max) {
      gather_winners(winners, lane, exists ? parts : 0, lanes, best);
      compare_lanes(shared, lane, lanes, apart, best);
    } else if (writes) {
      take_maxima(maxima, best);
    }
#else
    return;
#endif
  }
  if (writes) {
    write_results(&p, x, best, POINTER(raw, y) + output * RESULTS,
                  POINTER(char, index) + (size_t)output * RESULTS * p.index_size);
  }
}
