// sum, avg_pool2d, softmax and layer_norm. A team of work-items shares one sum or one line.
#pragma OPENCL FP_CONTRACT OFF

typedef struct team {
  index_t number;  // among all teams
  int lane, lanes;
  int distance;  // between its members in the work-group
} team;

// Neighbouring work-items read neighbouring memory: they are of one team along rows, and else of
// neighbouring teams.
INLINE team join_team(index_t group, int lanes, bool is_along_rows) {
  const int item = get_local_id(0), teams = (int)get_local_size(0) / lanes;
  const team joined = {group * teams + (is_along_rows ? item / lanes : item % teams),
                       is_along_rows ? item % lanes : item / teams, lanes,
                       is_along_rows ? 1 : teams};
  return joined;
}

// Every member gets the team's result. All of the work-group must get here.
#define SHARE(name, type, combined)                                          \
  INLINE type name(team of, local type *shared, type own) {                  \
    const int item = get_local_id(0);                                        \
    barrier(CLK_LOCAL_MEM_FENCE);                                            \
    shared[item] = own;                                                      \
    barrier(CLK_LOCAL_MEM_FENCE);                                            \
    for (int apart = of.lanes / 2; apart > 0; apart /= 2) {                  \
      if (of.lane < apart) {                                                 \
        const type a = shared[item], b = shared[item + apart * of.distance]; \
        shared[item] = combined;                                             \
      }                                                                      \
      barrier(CLK_LOCAL_MEM_FENCE);                                          \
    }                                                                        \
    return shared[item - of.lane * of.distance];                             \
  }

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

SHARE(share_totals, total4, a + b)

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

// The innermost axis of all goes by fours. With several parts, the sums go to `parts`.
kernel void sum(sum_params p, OPERAND(x), OPERAND(y), OPERAND(parts)) {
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

kernel void add_parts(sum_params p, OPERAND(x), OPERAND(y), OPERAND(parts)) {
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
// Four channels of one pixel to a work-item.
kernel void average(average_params p, OPERAND(x), OPERAND(y)) {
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
  min(divide(max((index_t)(end)-start, (index_t)0) + step - 1, p.dilation[axis]), taps)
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

SHARE(share_sum, float, a + b)
SHARE(share_greatest, float, fmax(a, b))

// A team's line. That of a team past the last one is empty.
typedef struct line {
  team own;
  global const raw *x;
  global raw *y;
  index_t length, stride;
} line;

INLINE line find_line(const line_params *p, global const raw *x, global raw *y) {
  const team own = join_team(get_group_id(0), p->lanes, p->stride.value == 1);
  const bool exists = own.number < p->lines;
  index_t outer = exists ? own.number : 0;
  const index_t inner = split_off(&outer, p->stride), stride = p->stride.value;
  const index_t first = outer * (index_t)p->length * stride + inner;
  const line found = {own, x + first, y + first, exists ? p->length : 0, stride};
  return found;
}

// Goes over a member's share of the line, four elements from `i` on at a time.
#define FOR_QUADS(of) for (index_t i = 4 * of.own.lane; i < of.length; i += 4 * of.own.lanes)

INLINE float4 load_quad(line of, index_t i, float others) {
  const index_t count = of.length - i;
  const raw4 bits = load_apart(of.x + i * of.stride, of.stride, count);
  return select((float4)others, from_raw4(bits), (int4)(0, 1, 2, 3) < (int)min(count, (index_t)4));
}

INLINE void store_quad(line of, index_t i, float4 values) {
  store_apart(of.y + i * of.stride, of.stride, of.length - i, to_raw4(values));
}

INLINE float add_quad(float4 x) {
  return (x.x + x.y) + (x.z + x.w);
}

kernel void softmax(line_params p, OPERAND(x), OPERAND(y)) {
  local float shared[256];
  const line of = find_line(&p, POINTER(raw, x), POINTER(raw, y));
  // A NaN is lost here, but not in the sum.
  float4 greatest = -INFINITY, sums = 0;
  FOR_QUADS(of) greatest = fmax(greatest, load_quad(of, i, -INFINITY));
  const float most = share_greatest(
      of.own, shared, fmax(fmax(greatest.x, greatest.y), fmax(greatest.z, greatest.w)));
  FOR_QUADS(of) sums += exp(load_quad(of, i, -INFINITY) - most);
  const float all = share_sum(of.own, shared, add_quad(sums));
  const float last = p.takes_log ? log(all) : 1 / all;
  FOR_QUADS(of) {
    const float4 shifted = load_quad(of, i, most) - most;
    store_quad(of, i, p.takes_log ? shifted - last : exp(shifted) * last);
  }
}

kernel void layer_norm(line_params p, OPERAND(x), OPERAND(y), OPERAND(scale), OPERAND(bias)) {
  local float shared[256];
  const line of = find_line(&p, POINTER(raw, x), POINTER(raw, y));
  float4 sums = 0, squares = 0;
  FOR_QUADS(of) sums += load_quad(of, i, 0);
  const float mean = share_sum(of.own, shared, add_quad(sums)) / p.length;
  FOR_QUADS(of) {
    const float4 distance = load_quad(of, i, mean) - mean;
    squares += distance * distance;
  }
  const float factor = rsqrt(share_sum(of.own, shared, add_quad(squares)) / p.length + p.epsilon);
  FOR_QUADS(of) {
    float4 values = (load_quad(of, i, mean) - mean) * factor;
    if (p.has_scale) values *= from_raw4(load4(POINTER(raw, scale) + i, of.length - i, 0));
    if (p.has_bias) values += from_raw4(load4(POINTER(raw, bias) + i, of.length - i, 0));
    store_quad(of, i, values);
  }
}
#endif
