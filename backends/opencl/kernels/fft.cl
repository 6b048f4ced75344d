// One pass of a transform. A work-group takes a tile: whole lines along the transformed dimensions,
// and a few positions of others. Each coordinate in the tile is written in mixed-radix digits, and
// a stage does the butterflies along one digit, the most significant first, in place in local
// memory. That leaves the digits of each bin in reverse order, which the last stage undoes as it
// stores. The first stage loads straight from global memory.
//
// A launch has PASSES passes: one, or two with a meeting of its work-groups between them.

// What the program is built for, of each pass. The host lists the digits in the order of the
// input's memory, and fft_tile.h says what each list means. A last digit of radix 1 serves the
// stages that only copy.
#define LISTED (FFT_MOST_STAGES + FFT_PARAM_DIMS + 1)
typedef struct shape {
  int dims, axes, digits, stage_count, has_factors, size, kept_twiddles;
  int radices[LISTED], dim_of[LISTED], in_weights[LISTED], out_weights[LISTED], pitches[LISTED];
  int store_order[LISTED], stages[LISTED], twiddle_starts[LISTED], extents[LISTED];
} shape;

#define SHAPE(pass)                 \
  {                                 \
      SIZES##pass{RADICES##pass 1}, \
      {DIM_OF##pass 0},             \
      {IN_WEIGHTS##pass 1},         \
      {OUT_WEIGHTS##pass 1},        \
      {PITCHES##pass 0},            \
      {STORE_ORDER##pass 0},        \
      {STAGES##pass 0},             \
      {TWIDDLE_STARTS##pass 0},     \
      {EXTENTS##pass 1},            \
  }
constant shape first_shape = SHAPE(0);
#if PASSES == 2
constant shape second_shape = SHAPE(1);
#endif

#define FROM 0
#define TO 1
#define FACTORS 2
// A work-item keeps about this many loads in flight.
#define IN_FLIGHT (DTYPE == F64 ? 8 : 16)

typedef struct buffers {
  global real *re[2], *im[2];
  global const real *table;
  local cx *kept;
  bool has_kept;  // from the start
} buffers;

// Where a butterfly's first value lies.
typedef struct place {
  int slot;     // in local memory
  int twiddle;  // what the less significant digits of its dimension stand for
  bool is_inside;
  index_t offsets[3];
  index_t position;
} place;

// The tile's corner, and how much of each dimension is left from there on.
typedef struct corner {
  place at;
  index_t left[FFT_PARAM_DIMS];
} corner;

INLINE corner find_corner(constant shape *s, const fft_params *p, index_t rest) {
  corner found = {{0, 0, true, {0, 0, 0}, 0}};
  UNROLL for (int dim = 0; dim < s->dims; dim++) {
    const index_t start =
        (dim < s->dims - 1 ? split_off(&rest, p->dims[dim].groups) : rest) * s->extents[dim];
    found.left[dim] = (index_t)p->dims[dim].length - start;
    found.at.position += start * (index_t)p->dims[dim].is_along;
    UNROLL for (int side = 0; side < 3; side++) found.at.offsets[side] +=
        start * (index_t)p->dims[dim].strides[side];
  }
  return found;
}

// Neighbouring work-items take butterflies that are neighbours in the memory of `side`.
INLINE place locate(constant shape *s, const fft_params *p, const corner *tile, const int digit,
                    const int side, uint number) {
  place at = tile->at;
  at.is_inside = number < s->size / s->radices[digit];
  int coordinates[FFT_PARAM_DIMS] = {0};
  uint covered = s->radices[digit];
  UNROLL for (int i = 0; i < s->digits; i++) {
    const int other = side == TO ? s->store_order[i] : i;
    if (other == digit) continue;
    covered *= s->radices[other];
    const int value = covered == s->size ? number : number % s->radices[other];
    number /= s->radices[other];
    at.slot += value * s->pitches[other];
    coordinates[s->dim_of[other]] +=
        value * (side == TO ? s->out_weights[other] : s->in_weights[other]);
    if (s->dim_of[other] == s->dim_of[digit] && s->in_weights[other] < s->in_weights[digit])
      at.twiddle += value * s->in_weights[other];
  }
  UNROLL for (int dim = 0; dim < s->dims; dim++) {
    if (s->extents[dim] == 1) continue;
    if ((s->axes >> dim & 1) == 0) at.is_inside &= coordinates[dim] < tile->left[dim];
    at.position += coordinates[dim] * (index_t)p->dims[dim].is_along;
    UNROLL for (int i = 0; i < 3; i++) at.offsets[i] +=
        coordinates[dim] * (index_t)p->dims[dim].strides[i];
  }
  return at;
}

INLINE bool has_pairs(const fft_params *p, const buffers *data, const int side) {
  return p->forms[side] == FFT_FORM_INTERLEAVED && is_aligned(data->re[side], sizeof(cx));
}

INLINE void load(constant shape *s, const fft_params *p, const buffers *data, const int digit,
                 place at, cx *v) {
  const fft_dim *dim = &p->dims[s->dim_of[digit]];
  const index_t step = s->in_weights[digit] * (index_t)dim->strides[FROM];
  const index_t advance = s->in_weights[digit] * (index_t)dim->is_along;
  const index_t left = at.is_inside ? (index_t)p->loaded - at.position : 0;
  UNROLL for (int i = 0; i < s->radices[digit]; i++) v[i] = 0;
  if (has_pairs(p, data, FROM)) {
    UNROLL for (int i = 0; i < s->radices[digit]; i++) {
      if (i * advance < left)
        v[i] = *(global const cx *)(data->re[FROM] + (at.offsets[FROM] + i * step));
    }
    return;
  }
  const index_t im_left = p->forms[FROM] == FFT_FORM_REAL ? 0 : left;
  UNROLL for (int i = 0; i < s->radices[digit]; i++) {
    if (i * advance < left) v[i].x = data->re[FROM][at.offsets[FROM] + i * step];
    if (i * advance < im_left) v[i].y = data->im[FROM][at.offsets[FROM] + i * step];
  }
}

// An inverse transform is a forward one between two conjugations.
INLINE void prepare(constant shape *s, const fft_params *p, const buffers *data, const int digit,
                    place at, cx *v) {
  const fft_dim *dim = &p->dims[s->dim_of[digit]];
  const real scale = REAL_FROM_BITS(p->scale);
  const cx sign = (cx)(1, p->is_inverse ? -1 : 1);
  const index_t real_length = p->real_length;
  if (real_length == 0) {
    UNROLL for (int i = 0; i < s->radices[digit]; i++) v[i] *= scale * sign;
  } else {
    UNROLL for (int i = 0; i < s->radices[digit]; i++) {
      const index_t bin = at.position + i * s->in_weights[digit] * (index_t)dim->is_along;
      const bool is_end = bin == 0 || bin == real_length - bin;
      v[i] *= (is_end ? scale : 2 * scale) * sign;
      if (is_end && p->drops_ends) v[i].y = 0;
    }
  }
  UNROLL for (int i = 0; s->has_factors && i < s->radices[digit]; i++) {
    const index_t offset =
        at.offsets[FACTORS] + i * s->in_weights[digit] * (index_t)dim->strides[FACTORS];
    if (at.position < (index_t)p->loaded)
      v[i] =
          cx_times(v[i], sign * *(global const cx *)(data->table + p->offsets[FACTORS] + offset));
  }
}

INLINE void store(constant shape *s, const fft_params *p, const buffers *data, const int digit,
                  place at, cx *v) {
  const fft_dim *dim = &p->dims[s->dim_of[digit]];
  const index_t step = s->out_weights[digit] * (index_t)dim->strides[TO];
  const index_t advance = s->out_weights[digit] * (index_t)dim->is_along;
  const index_t left = (index_t)p->stored - at.position;
  const real sign = p->is_inverse ? -1 : 1;
  UNROLL for (int i = 0; i < s->radices[digit]; i++) v[i] =
      (cx)(v[i].x + REAL_FROM_BITS(p->bias), v[i].y * sign);
  if (has_pairs(p, data, TO)) {
    UNROLL for (int i = 0; i < s->radices[digit]; i++) {
      if (i * advance < left) *(global cx *)(data->re[TO] + (at.offsets[TO] + i * step)) = v[i];
    }
    return;
  }
  const index_t im_left = p->forms[TO] == FFT_FORM_REAL ? 0 : left;
  UNROLL for (int i = 0; i < s->radices[digit]; i++) {
    if (i * advance < left) data->re[TO][at.offsets[TO] + i * step] = v[i].x;
    if (i * advance < im_left) data->im[TO][at.offsets[TO] + i * step] = v[i].y;
  }
}

INLINE void run_stage(constant shape *s, const fft_params *p, const buffers *data,
                      const corner *tile, local cx *slots, const int stage) {
  const int digit = s->stages[stage];
  const int radix = s->radices[digit];
  const bool is_first = stage == 0;
  const bool is_last = stage == s->stage_count - 1;
  const int rounds = (s->size / radix + GROUP_SIZE - 1) / GROUP_SIZE;
  const int most = is_first && radix < IN_FLIGHT ? IN_FLIGHT / radix : 1;
  const int together = rounds < most ? rounds : most;
  // In place, the last stage overwrites what other work-items have loaded.
  if (!is_first) barrier(CLK_LOCAL_MEM_FENCE | (is_last ? CLK_GLOBAL_MEM_FENCE : 0));
  _Pragma("unroll 1") for (int round = 0; round < rounds; round += together) {
    place at[IN_FLIGHT];
    cx values[MAX_RADIX];
    UNROLL for (int j = 0; j < together; j++) {
      at[j] = locate(s, p, tile, digit, is_last ? TO : FROM,
                     (round + j) * GROUP_SIZE + (uint)get_local_id(0));
      if (is_first) load(s, p, data, digit, at[j], values + j * radix);
    }
    UNROLL for (int j = 0; j < together; j++) {
      if (!at[j].is_inside) continue;
      cx *v = values + j * radix;
      local cx *own = slots + at[j].slot;
      if (is_first) prepare(s, p, data, digit, at[j], v);
      UNROLL for (int i = 0; !is_first && i < radix; i++) v[i] = own[i * s->pitches[digit]];
      if (radix > 1) butterfly(radix, v);
      global const cx *twiddles = (global const cx *)(data->table + p->twiddles);
      UNROLL for (int i = 1; s->in_weights[digit] > 1 && i < radix; i++) {
        const int number =
            s->twiddle_starts[stage] + at[j].twiddle + (i - 1) * s->in_weights[digit];
        v[i] = cx_times(v[i], s->kept_twiddles > 0 && (!is_first || data->has_kept)
                                  ? data->kept[number]
                                  : twiddles[number]);
      }
      UNROLL for (int i = 0; !is_last && i < radix; i++) own[i * s->pitches[digit]] = v[i];
      if (is_last) store(s, p, data, digit, at[j], v);
    }
  }
}

// Later stages find their twiddles in local memory, if those are few. They arrive during the first,
// or those of a second pass during the first pass.
#define ARRIVING (MOST_KEPT / GROUP_SIZE + 1)

INLINE void fetch_twiddles(constant shape *s, const fft_params *p, global const real *table,
                           cx arriving[ARRIVING]) {
  global const cx *twiddles = (global const cx *)(table + p->twiddles);
  UNROLL for (int i = 0; i * GROUP_SIZE < s->kept_twiddles; i++) arriving[i] =
      twiddles[min(i * GROUP_SIZE + (int)get_local_id(0), s->kept_twiddles - 1)];
}

INLINE void keep_twiddles(constant shape *s, const cx arriving[ARRIVING], local cx *kept) {
  UNROLL for (int i = 0; i * GROUP_SIZE < s->kept_twiddles; i++) {
    const int number = i * GROUP_SIZE + get_local_id(0);
    if (number < s->kept_twiddles) kept[number] = arriving[i];
  }
}

#define STAGE(number) \
  if (number < s->stage_count) run_stage(s, p, data, &tile, slots, number)

INLINE void run_tile(constant shape *s, const fft_params *p, const buffers *data, local cx *slots,
                     index_t number) {
  cx arriving[ARRIVING];
  if (!data->has_kept) fetch_twiddles(s, p, data->table, arriving);
  const corner tile = find_corner(s, p, number);
  STAGE(0);
  if (!data->has_kept) keep_twiddles(s, arriving, data->kept);
  STAGE(1);
  STAGE(2);
  STAGE(3);
  STAGE(4);
  STAGE(5);
  STAGE(6);
  STAGE(7);
  STAGE(8);
  STAGE(9);
  STAGE(10);
  STAGE(11);
}

typedef struct {
  long table, counters;
  long sides[PASSES][2][2];  // the real parts, and the imaginary ones of a planar side
} fft_places;

typedef struct {
  fft_params passes[PASSES];
} fft_launch;

INLINE buffers find_buffers(const fft_params *p, fft_places places, const int pass, local cx *kept,
                            BUFFERS) {
  buffers data = {.table = POINTER(real, table), .kept = kept, .has_kept = pass == 1};
  UNROLL for (int side = FROM; side <= TO; side++) {
    data.re[side] = POINTER(real, sides[pass][side][0]) + p->offsets[side];
    data.im[side] = p->forms[side] == FFT_FORM_PLANAR
                        ? POINTER(real, sides[pass][side][1]) + p->offsets[side]
                        : data.re[side] + 1;
  }
  return data;
}

#define FIND_BUFFERS(pass) \
  find_buffers(&p.passes[pass], places, pass, kept[pass], buffer0 LATER_BUFFERS(PASS_BUFFER))

__attribute__((reqd_work_group_size(GROUP_SIZE, 1,
                                    1))) kernel void fft(fft_launch p, fft_places places, BUFFERS) {
  local cx slots[SLOTS], kept[PASSES][MOST_KEPT + 1];
#ifdef FIXED_PARAMS
  const union {
    long words[sizeof(fft_launch) / 8];
    fft_launch all;
  } fixed = {{FIXED_PARAMS}};
  p = fixed.all;
#endif
  const buffers first = FIND_BUFFERS(0);
#if PASSES == 1
  run_tile(&first_shape, &p.passes[0], &first, slots, get_group_id(0));
#else
  local attendance note;
  announce(POINTER(uint, counters));
  const buffers second = FIND_BUFFERS(1);
  cx arriving[ARRIVING];
  fetch_twiddles(&second_shape, &p.passes[1], second.table, arriving);
  if (get_group_id(0) < p.passes[0].tiles)
    run_tile(&first_shape, &p.passes[0], &first, slots, get_group_id(0));
  keep_twiddles(&second_shape, arriving, second.kept);
  const attendance own = meet(POINTER(uint, counters), get_num_groups(0), &note);
  if (own.count == 0) return;
  _Pragma("unroll 1") for (uint tile = own.rank; tile < p.passes[1].tiles; tile += own.count) {
    if (tile > own.rank) barrier(CLK_LOCAL_MEM_FENCE);
    run_tile(&second_shape, &p.passes[1], &second, slots, tile);
  }
#endif
}
