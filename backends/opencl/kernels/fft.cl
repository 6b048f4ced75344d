// One pass of a transform. A work-group takes a tile: whole lines along the transformed dimensions,
// and a few positions of others. Each coordinate in the tile is written in mixed-radix digits, and
// a stage does the butterflies along one digit, the most significant first, in place in local
// memory. That leaves the digits of each bin in reverse order, which the last stage undoes as it
// stores. The first stage loads straight from global memory.
//
// The host lists the digits in the order of the input's memory, and fft_tile.h says what each list
// means. A last digit of radix 1 serves the stages that only copy.
constant int radices[] = {RADICES 1};
constant int dim_of[] = {DIM_OF 0};
constant int in_weights[] = {IN_WEIGHTS 1};
constant int out_weights[] = {OUT_WEIGHTS 1};
constant int pitches[] = {PITCHES 0};
constant int store_order[] = {STORE_ORDER 0};
constant int stages[] = {STAGES 0};
constant int twiddle_starts[] = {TWIDDLE_STARTS 0};
constant int extents[] = {EXTENTS 1};

#define FROM 0
#define TO 1
#define FACTORS 2
// A work-item keeps about this many loads in flight.
#define IN_FLIGHT (DTYPE == F64 ? 8 : 16)

typedef struct buffers {
  global real *re[2], *im[2];
  global const real *table;
  local const cx *kept;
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
  index_t left[DIMS];
} corner;

INLINE corner find_corner(const fft_params *p) {
  corner found = {{0, 0, true, {0, 0, 0}, 0}};
  index_t rest = get_group_id(0);
  UNROLL for (int dim = 0; dim < DIMS; dim++) {
    const index_t start =
        (dim < DIMS - 1 ? split_off(&rest, p->dims[dim].groups) : rest) * extents[dim];
    found.left[dim] = (index_t)p->dims[dim].length - start;
    found.at.position += start * (index_t)p->dims[dim].is_along;
    UNROLL for (int side = 0; side < 3; side++) found.at.offsets[side] +=
        start * (index_t)p->dims[dim].strides[side];
  }
  return found;
}

// Neighbouring work-items take butterflies that are neighbours in the memory of `side`.
INLINE place locate(const fft_params *p, const corner *tile, const int digit, const int side,
                    uint number) {
  place at = tile->at;
  at.is_inside = number < TILE_SIZE / radices[digit];
  int coordinates[DIMS] = {0};
  uint covered = radices[digit];
  UNROLL for (int i = 0; i < DIGITS; i++) {
    const int other = side == TO ? store_order[i] : i;
    if (other == digit) continue;
    covered *= radices[other];
    const int value = covered == TILE_SIZE ? number : number % radices[other];
    number /= radices[other];
    at.slot += value * pitches[other];
    coordinates[dim_of[other]] += value * (side == TO ? out_weights[other] : in_weights[other]);
    if (dim_of[other] == dim_of[digit] && in_weights[other] < in_weights[digit])
      at.twiddle += value * in_weights[other];
  }
  UNROLL for (int dim = 0; dim < DIMS; dim++) {
    if (extents[dim] == 1) continue;
    if ((AXES >> dim & 1) == 0) at.is_inside &= coordinates[dim] < tile->left[dim];
    at.position += coordinates[dim] * (index_t)p->dims[dim].is_along;
    UNROLL for (int i = 0; i < 3; i++) at.offsets[i] +=
        coordinates[dim] * (index_t)p->dims[dim].strides[i];
  }
  return at;
}

INLINE bool has_pairs(const fft_params *p, const buffers *data, const int side) {
  return p->forms[side] == FFT_FORM_INTERLEAVED && is_aligned(data->re[side], sizeof(cx));
}

INLINE void load(const fft_params *p, const buffers *data, const int digit, place at, cx *v) {
  const fft_dim *dim = &p->dims[dim_of[digit]];
  const index_t step = in_weights[digit] * (index_t)dim->strides[FROM];
  const index_t advance = in_weights[digit] * (index_t)dim->is_along;
  const index_t left = at.is_inside ? (index_t)p->loaded - at.position : 0;
  UNROLL for (int i = 0; i < radices[digit]; i++) v[i] = 0;
  if (has_pairs(p, data, FROM)) {
    UNROLL for (int i = 0; i < radices[digit]; i++) {
      if (i * advance < left)
        v[i] = *(global const cx *)(data->re[FROM] + (at.offsets[FROM] + i * step));
    }
    return;
  }
  const index_t im_left = p->forms[FROM] == FFT_FORM_REAL ? 0 : left;
  UNROLL for (int i = 0; i < radices[digit]; i++) {
    if (i * advance < left) v[i].x = data->re[FROM][at.offsets[FROM] + i * step];
    if (i * advance < im_left) v[i].y = data->im[FROM][at.offsets[FROM] + i * step];
  }
}

// An inverse transform is a forward one between two conjugations.
INLINE void prepare(const fft_params *p, const buffers *data, const int digit, place at, cx *v) {
  const fft_dim *dim = &p->dims[dim_of[digit]];
  const real scale = REAL_FROM_BITS(p->scale);
  const cx sign = (cx)(1, p->is_inverse ? -1 : 1);
  const index_t real_length = p->real_length;
  if (real_length == 0) {
    UNROLL for (int i = 0; i < radices[digit]; i++) v[i] *= scale * sign;
  } else {
    UNROLL for (int i = 0; i < radices[digit]; i++) {
      const index_t bin = at.position + i * in_weights[digit] * (index_t)dim->is_along;
      const bool is_end = bin == 0 || bin == real_length - bin;
      v[i] *= (is_end ? scale : 2 * scale) * sign;
      if (is_end && p->drops_ends) v[i].y = 0;
    }
  }
  UNROLL for (int i = 0; HAS_FACTORS && i < radices[digit]; i++) {
    const index_t offset =
        at.offsets[FACTORS] + i * in_weights[digit] * (index_t)dim->strides[FACTORS];
    if (at.position < (index_t)p->loaded)
      v[i] =
          cx_times(v[i], sign * *(global const cx *)(data->table + p->offsets[FACTORS] + offset));
  }
}

INLINE void store(const fft_params *p, const buffers *data, const int digit, place at, cx *v) {
  const fft_dim *dim = &p->dims[dim_of[digit]];
  const index_t step = out_weights[digit] * (index_t)dim->strides[TO];
  const index_t advance = out_weights[digit] * (index_t)dim->is_along;
  const index_t left = (index_t)p->stored - at.position;
  const real sign = p->is_inverse ? -1 : 1;
  UNROLL for (int i = 0; i < radices[digit]; i++) v[i] =
      (cx)(v[i].x + REAL_FROM_BITS(p->bias), v[i].y * sign);
  if (has_pairs(p, data, TO)) {
    UNROLL for (int i = 0; i < radices[digit]; i++) {
      if (i * advance < left) *(global cx *)(data->re[TO] + (at.offsets[TO] + i * step)) = v[i];
    }
    return;
  }
  const index_t im_left = p->forms[TO] == FFT_FORM_REAL ? 0 : left;
  UNROLL for (int i = 0; i < radices[digit]; i++) {
    if (i * advance < left) data->re[TO][at.offsets[TO] + i * step] = v[i].x;
    if (i * advance < im_left) data->im[TO][at.offsets[TO] + i * step] = v[i].y;
  }
}

INLINE void run_stage(const fft_params *p, const buffers *data, const corner *tile, local cx *slots,
                      const int stage) {
  const int digit = stages[stage];
  const int radix = radices[digit];
  const bool is_first = stage == 0;
  const bool is_last = stage == STAGE_COUNT - 1;
  const int rounds = (TILE_SIZE / radix + GROUP_SIZE - 1) / GROUP_SIZE;
  const int most = is_first && radix < IN_FLIGHT ? IN_FLIGHT / radix : 1;
  const int together = rounds < most ? rounds : most;
  if (!is_first) barrier(CLK_LOCAL_MEM_FENCE);
  _Pragma("unroll 1") for (int round = 0; round < rounds; round += together) {
    place at[IN_FLIGHT];
    cx values[MAX_RADIX];
    UNROLL for (int j = 0; j < together; j++) {
      at[j] = locate(p, tile, digit, is_last ? TO : FROM,
                     (round + j) * GROUP_SIZE + (uint)get_local_id(0));
      if (is_first) load(p, data, digit, at[j], values + j * radix);
    }
    UNROLL for (int j = 0; j < together; j++) {
      if (!at[j].is_inside) continue;
      cx *v = values + j * radix;
      local cx *own = slots + at[j].slot;
      if (is_first) prepare(p, data, digit, at[j], v);
      UNROLL for (int i = 0; !is_first && i < radix; i++) v[i] = own[i * pitches[digit]];
      if (radix > 1) butterfly(radix, v);
      global const cx *twiddles = (global const cx *)(data->table + p->twiddles);
      UNROLL for (int i = 1; in_weights[digit] > 1 && i < radix; i++) {
        const int number = twiddle_starts[stage] + at[j].twiddle + (i - 1) * in_weights[digit];
        v[i] =
            cx_times(v[i], KEPT_TWIDDLES > 0 && !is_first ? data->kept[number] : twiddles[number]);
      }
      UNROLL for (int i = 0; !is_last && i < radix; i++) own[i * pitches[digit]] = v[i];
      if (is_last) store(p, data, digit, at[j], v);
    }
  }
}

#define STAGE(number) \
  if (number < STAGE_COUNT) run_stage(&p, &data, &tile, slots, number)

typedef struct {
  long x, x_imag, y, y_imag, table;
} fft_places;

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) kernel void fft(fft_params p,
                                                                        fft_places places,
                                                                        BUFFERS) {
  local cx slots[SLOTS];
  buffers data;
  data.re[FROM] = POINTER(real, x) + p.offsets[FROM];
  data.re[TO] = POINTER(real, y) + p.offsets[TO];
  data.im[FROM] = p.forms[FROM] == FFT_FORM_PLANAR ? POINTER(real, x_imag) + p.offsets[FROM]
                                                   : data.re[FROM] + 1;
  data.im[TO] =
      p.forms[TO] == FFT_FORM_PLANAR ? POINTER(real, y_imag) + p.offsets[TO] : data.re[TO] + 1;
  data.table = POINTER(real, table);
  // Later stages find their twiddles in local memory, if those are few. They arrive during the
  // first.
  local cx kept[KEPT_TWIDDLES + 1];
  data.kept = kept;
  cx arriving[KEPT_TWIDDLES / GROUP_SIZE + 1];
  const int item = get_local_id(0);
  UNROLL for (int i = 0; i * GROUP_SIZE < KEPT_TWIDDLES; i++) arriving[i] =
      ((global const cx *)(data.table + p.twiddles))[min(i * GROUP_SIZE + item, KEPT_TWIDDLES - 1)];
  const corner tile = find_corner(&p);
  STAGE(0);
  UNROLL for (int i = 0; i * GROUP_SIZE < KEPT_TWIDDLES; i++) {
    if (i * GROUP_SIZE + item < KEPT_TWIDDLES) kept[i * GROUP_SIZE + item] = arriving[i];
  }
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
