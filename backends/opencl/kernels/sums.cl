// sum, avg_pool2d, softmax and layer_norm. A team of work-items shares one sum or one line.
#pragma OPENCL FP_CONTRACT OFF

typedef struct team {
  index_t number;  // among all teams
  int lane, lanes;
  int distance;  // between its members in the work-group
} team;

// Neighbouring work-items read neighbouring memory: they are of one team along rows, and else of
// neighbouring teams. Both counts are powers of two.
INLINE team join_team(index_t group, int lanes, bool is_along_rows) {
  const int item = get_local_id(0), lane_bits = 31 - clz(lanes);
  const int teams = (int)get_local_size(0) >> lane_bits;
  const team joined = {group * teams + (is_along_rows ? item >> lane_bits : item & (teams - 1)),
                       is_along_rows ? item & (lanes - 1) : item >> (31 - clz(teams)), lanes,
                       is_along_rows ? 1 : teams};
  return joined;
}

// Every member gets the team's result. All of the work-group must get here.
#define SHARE(name, type, combine)                                               \
  INLINE type name(team of, local type *shared, type own) {                      \
    local type *first = shared + ((int)get_local_id(0) - of.lane * of.distance); \
    barrier(CLK_LOCAL_MEM_FENCE);                                                \
    first[of.lane * of.distance] = own;                                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                \
    if (of.lane < 8) {                                                           \
      _Pragma("unroll 4") for (int i = of.lane + 8; i < of.lanes; i += 8) own =  \
          combine(own, first[i * of.distance]);                                  \
      first[of.lane * of.distance] = own;                                        \
    }                                                                            \
    barrier(CLK_LOCAL_MEM_FENCE);                                                \
    own = first[0];                                                              \
    UNROLL for (int i = 1; i < 8; i++) {                                         \
      if (i < of.lanes) own = combine(own, first[i * of.distance]);              \
    }                                                                            \
    return own;                                                                  \
  }
#define ADD(a, b) ((a) + (b))

#if DTYPE == I32 || DTYPE == I64
typedef raw total;
typedef raw4 total4;
#define TERMS(bits) (bits)
#define FINISH(sums, by) (sums)
#else
typedef float total;
typedef float4 total4;
#define TERMS(bits) from_raw4(bits)
#define FINISH(sums, by) to_raw4((by) == 1 ? (sums) : (sums) / (by))
#endif

SHARE(share_totals, total4, ADD)

// The offset in x of a position among some axes. `*out_place` is its place along the first.
INLINE index_t offset_among(const sum_axes *axes, index_t rest, index_t *out_place) {
  *out_place = split_off(&rest, axes->sizes[0]);
  index_t offset = *out_place * (index_t)axes->strides[0];
  UNROLL for (int axis = 1; axis < 4; axis++) {
    if (axis < axes->count)
      offset += split_off(&rest, axes->sizes[axis]) * (index_t)axes->strides[axis];
  }
  return offset;
}

typedef struct {
  long x, y, parts;
} sum_places;

// The innermost axis of all goes by fours. With several parts, the sums go to `parts`.
kernel void sum(sum_params p, sum_places places, BUFFERS) {
  local total4 shared[256];
  index_t group = get_group_id(0);
  const index_t part = split_off(&group, p.parts);
  const team own = join_team(group, p.lanes, p.is_along_rows);
  const bool exists = own.number < p.kept.total;
  index_t quad;
  const index_t start = offset_among(&p.kept, own.number, &quad);
  const index_t outputs = p.is_along_rows ? 1 : p.width - 4 * quad;
  const index_t end = exists ? min((part + 1) * p.part_length, p.reduced.total) : 0;
  total4 sums = 0;
  for (index_t at = part * p.part_length + own.lane; at < end; at += 4 * own.lanes) {
    raw4 loaded[4];
    UNROLL for (int i = 0; i < 4; i++) {
      index_t place;
      loaded[i] = 0;
      if (at + i * own.lanes < end) {
        const index_t offset = start + offset_among(&p.reduced, at + i * own.lanes, &place);
        loaded[i] =
            load4(POINTER(raw, x) + offset, p.is_along_rows ? p.width - 4 * place : outputs, 0);
      }
    }
    sums += (TERMS(loaded[0]) + TERMS(loaded[1])) + (TERMS(loaded[2]) + TERMS(loaded[3]));
  }
  sums = share_totals(own, shared, sums);
  if (!exists || own.lane != 0) return;
  if (p.is_along_rows) sums.x = (sums.x + sums.y) + (sums.z + sums.w);
  const index_t first =
      p.is_along_rows ? own.number : divide(own.number, p.kept.sizes[0]) * p.width + 4 * quad;
  if (p.parts.value == 1) {
    store4(POINTER(raw, y) + first, outputs, FINISH(sums, p.divisor));
    return;
  }
  global total *to = POINTER(total, parts) + part * p.results + first;
  to[0] = sums.x;
  if (outputs > 1) to[1] = sums.y;
  if (outputs > 2) to[2] = sums.z;
  if (outputs > 3) to[3] = sums.w;
}

typedef struct {
  long x, y, parts;
} add_parts_places;

kernel void add_parts(sum_params p, add_parts_places places, BUFFERS) {
  local total4 shared[256];
  const team own = join_team(get_group_id(0), p.lanes, false);
  total4 sums = 0;
  for (index_t part = own.lane; own.number < p.results && part < p.parts.value; part += own.lanes)
    sums.x += POINTER(total, parts)[part * p.results + own.number];
  sums = share_totals(own, shared, sums);
  if (own.number < p.results && own.lane == 0)
    store4(POINTER(raw, y) + own.number, 1, FINISH(sums, p.divisor));
}

#if DTYPE != I32 && DTYPE != I64
typedef struct {
  long x, y;
} average_places;

// Four channels of one pixel to a work-item.
kernel void average(average_params p, average_places places, BUFFERS) {
  index_t rest = get_global_id(0);
  if (rest >= p.items) return;
  const index_t channels = p.channels, channel = 4 * split_off(&rest, p.quads);
  global raw *y = POINTER(raw, y) + rest * channels + channel;
  index_t first[2], real[2];
  float counted = 1;
  UNROLL for (int axis = 1; axis >= 0; axis--) {
    const index_t start =
        split_off(&rest, p.out_size[axis]) * (index_t)p.stride[axis] - (index_t)p.pad[axis];
    const index_t taps = p.taps[axis], step = p.dilation[axis].value, size = p.size[axis];
#define TAPS_BEFORE(end) \
  min(divide(max((index_t)(end) - start, (index_t)0) + step - 1, p.dilation[axis]), taps)
    first[axis] = start + TAPS_BEFORE(0) * step;
    real[axis] = TAPS_BEFORE(size) - TAPS_BEFORE(0);
    counted *= p.count_pad ? TAPS_BEFORE(size + p.pad[axis + 2]) : real[axis];
  }
  float4 sums = 0;
  for (index_t i = 0; i < real[0]; i++) {
    const index_t row = rest * (index_t)p.size[0] + first[0] + i * (index_t)p.dilation[0].value;
    for (index_t j = 0; j < real[1]; j++) {
      const index_t pixel = row * (index_t)p.size[1] + first[1] + j * (index_t)p.dilation[1].value;
      sums += from_raw4(load4(POINTER(raw, x) + pixel * channels + channel, channels - channel, 0));
    }
  }
  store4(y, channels - channel, to_raw4(sums / counted));
}

SHARE(share_sum, float, ADD)
SHARE(share_greatest, float, fmax)

// A team's line. That of a team past the last one is empty.
typedef struct line {
  team own;
  global const raw *elements;
  global raw *y;
  index_t length, stride;
  bool has_quads;  // whole and aligned ones, side by side
} line;

INLINE line find_line(const line_params *p, global const raw *x, global raw *y) {
  const team own = join_team(get_group_id(0), p->lanes, p->stride.value == 1);
  const bool exists = own.number < p->lines;
  index_t outer = exists ? own.number : 0;
  const index_t inner = split_off(&outer, p->stride), stride = p->stride.value;
  const index_t first = outer * (index_t)p->length * stride + inner;
  const line found = {own, x + first, y + first, exists ? p->length : 0, stride, false};
  return found;
}

// A member's share of a line is four elements at a time. Where those are whole quads, the first
// HELD are loaded at once, and kept.
#define HELD 4
#define QUAD_START(of, number) (4 * (of.own.lane + (index_t)(number) * of.own.lanes))

INLINE packed4 load_words(line of, global const raw *x, index_t i) {
  if (of.has_quads) return load4_as(AS_QUADS, x + i, of.length - i, 0);
  return i < of.length ? pack4(load_apart(x + i * of.stride, of.stride, of.length - i))
                       : (packed4)0;
}

INLINE void hold(line of, global const raw *x, packed4 held[HELD]) {
  UNROLL for (int j = 0; of.has_quads && j < HELD; j++) held[j] =
      load_words(of, x, QUAD_START(of, j));
}

INLINE float4 to_values(line of, packed4 words, index_t i, float others) {
  const float4 values = from_raw4(unpack4(words));
  return of.has_quads ? values
                      : select((float4)others, values,
                               (int4)(0, 1, 2, 3) < (int)min(of.length - i, (index_t)4));
}

// Runs a statement for each quad `x`, the j-th, which starts at `i` and is filled up with `others`.
#define FOR_QUADS(of, others, statement)                                             \
  UNROLL for (int j = 0; of.has_quads && j < HELD; j++) {                            \
    const index_t i = QUAD_START(of, j);                                             \
    const float4 x = to_values(of, held[j], i, others);                              \
    if (i < of.length) statement;                                                    \
  }                                                                                  \
  for (index_t j = HELD, i = QUAD_START(of, of.has_quads ? HELD : 0); i < of.length; \
       i += 4 * of.own.lanes) {                                                      \
    const float4 x = to_values(of, load_words(of, of.elements, i), i, others);       \
    statement;                                                                       \
  }

INLINE void store_quad(line of, index_t i, float4 values) {
  if (of.has_quads) {
    *(global raw4 *)(of.y + i) = to_raw4(values);
  } else {
    store_apart(of.y + i * of.stride, of.stride, of.length - i, to_raw4(values));
  }
}

INLINE float add_quad(float4 x) {
  return (x.x + x.y) + (x.z + x.w);
}

// `addresses` are those of the tensors, joined by or.
INLINE bool has_quads(const line_params *p, size_t addresses) {
  return p->stride.value == 1 && p->length % 4 == 0 && addresses % sizeof(raw4) == 0;
}

// The same line, for code that is built a second time without the tests.
INLINE line with_quads(line of) {
  of.has_quads = true;
  return of;
}

INLINE void softmax_line(const line_params *p, line of, local float *shared) {
  packed4 held[HELD];
  hold(of, of.elements, held);
  // A NaN is lost here, but not in the sum.
  float4 greatest = -INFINITY, sums = 0;
  FOR_QUADS(of, -INFINITY, greatest = fmax(greatest, x))
  const float most = share_greatest(
      of.own, shared, fmax(fmax(greatest.x, greatest.y), fmax(greatest.z, greatest.w)));
  FOR_QUADS(of, -INFINITY, sums += exp(x - most))
  const float all = share_sum(of.own, shared, add_quad(sums));
  const float last = p->takes_log ? log(all) : 1 / all;
  FOR_QUADS(of, most, store_quad(of, i, p->takes_log ? x - most - last : exp(x - most) * last))
}

typedef struct {
  long x, y;
} softmax_places;

kernel void softmax(line_params p, softmax_places places, BUFFERS) {
  local float shared[256];
  global raw *x = POINTER(raw, x), *y = POINTER(raw, y);
  const line of = find_line(&p, x, y);
  if (has_quads(&p, (size_t)x | (size_t)y)) {
    softmax_line(&p, with_quads(of), shared);
  } else {
    softmax_line(&p, of, shared);
  }
}

// The j-th quad of the scale or the bias.
INLINE float4 column_values(line of, global const raw *from, const packed4 held[HELD], index_t j,
                            index_t i) {
  return from_raw4(unpack4(j < HELD ? held[j % HELD] : load_words(of, from, i)));
}

INLINE void normalize_line(const line_params *p, line of, global const raw *scale,
                           global const raw *bias, local float *shared) {
  packed4 held[HELD], scales[HELD] = {0}, biases[HELD] = {0};
  hold(of, of.elements, held);
  if (p->has_scale) hold(of, scale, scales);
  if (p->has_bias) hold(of, bias, biases);
  float4 sums = 0, squares = 0;
  FOR_QUADS(of, 0, sums += x)
  const float mean = share_sum(of.own, shared, add_quad(sums)) / (index_t)p->length;
  FOR_QUADS(of, mean, squares += (x - mean) * (x - mean))
  const float factor =
      rsqrt(share_sum(of.own, shared, add_quad(squares)) / (index_t)p->length + p->epsilon);
  FOR_QUADS(of, mean, {
    float4 values = (x - mean) * factor;
    if (p->has_scale) values *= column_values(of, scale, scales, j, i);
    if (p->has_bias) values += column_values(of, bias, biases, j, i);
    store_quad(of, i, values);
  })
}

typedef struct {
  long x, y, scale, bias;
} layer_norm_places;

kernel void layer_norm(line_params p, layer_norm_places places, BUFFERS) {
  local float shared[256];
  global raw *x = POINTER(raw, x), *y = POINTER(raw, y);
  global const raw *scale = POINTER(raw, scale), *bias = POINTER(raw, bias);
  const line of = find_line(&p, x, y);
  if (has_quads(&p, (size_t)x | (size_t)y | (size_t)scale | (size_t)bias)) {
    normalize_line(&p, with_quads(of), scale, bias, shared);
  } else {
    normalize_line(&p, of, scale, bias, shared);
  }
}
#endif
