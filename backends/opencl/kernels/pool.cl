// max_pool2d and its gradient, four channels a work-item. STORED is the type of a stored index.

#define JOIN(a, b) a##b
#define VECTOR_OF(type) JOIN(type, 4)
#define CONVERT_TO(type) JOIN(convert_, type)
typedef STORED stored_t;
typedef VECTOR_OF(STORED) stored4;
#define to_stored4(x) CONVERT_TO(VECTOR_OF(STORED))(x)

typedef struct {
  index_t image, row, column, channel;
  index_t at, count;  // the first element, and the channels from there on
} quad;

INLINE quad find_quad(const pool_params *p, const divisor size[2], index_t item) {
  quad found;
  found.channel = 4 * split_off(&item, p->quads);
  found.at = item * (index_t)p->channels.value + found.channel;
  found.column = split_off(&item, size[1]);
  found.row = split_off(&item, size[0]);
  found.image = item;
  found.count = item < (index_t)p->images ? (index_t)p->channels.value - found.channel : 0;
  return found;
}

INLINE index_t window_start(const pool_params *p, int axis, index_t window) {
  return window * (index_t)p->stride[axis] - (index_t)p->pad[axis];
}

// The first real tap of a window along an axis, and the end of the real ones.
INLINE void real_taps(const pool_params *p, int axis, index_t window, index_t *first,
                      index_t *end) {
  const index_t start = window_start(p, axis, window), dilation = p->dilation[axis];
  *first = start < 0 ? start + (dilation - 1 - start) / dilation * dilation : start;
  *end = min(start + ((index_t)p->taps[axis] - 1) * dilation + 1, (index_t)p->size[axis].value);
}

kernel void max_pool(pool_params p, OPERAND(x), OPERAND(y), OPERAND(index)) {
  const quad out = find_quad(&p, p.out_size, get_global_id(0));
  if (out.count <= 0) return;
  index_t top, bottom, left, right;
  real_taps(&p, 0, out.row, &top, &bottom);
  real_taps(&p, 1, out.column, &left, &right);
  const index_t channels = p.channels.value, pitch = (index_t)p.size[1].value * channels;
  const index_t image = out.image * (index_t)p.size[0].value * pitch + out.channel;
  float4 best = -INFINITY;
  stored4 winners = image + top * pitch + left * channels;
  for (index_t i = top; i < bottom; i += (index_t)p.dilation[0]) {
    for (index_t j = left; j < right; j += (index_t)p.dilation[1]) {
      const index_t at = image + i * pitch + j * channels;
      const float4 value = from_raw4(load4(POINTER(raw, x) + at, out.count, 0));
      const int4 wins = ~((value <= best) | isnan(best));
      best = select(best, value, wins);
      winners = select(winners, (stored4)at, to_stored4(wins));
    }
  }
  store4(POINTER(raw, y) + out.at, out.count, to_raw4(best));
  winners += (stored4)(0, 1, 2, 3);
  global stored_t *index = POINTER(stored_t, index) + out.at;
  if (out.count >= 4 && is_aligned(index, sizeof(stored4))) {
    *(global stored4 *)index = winners;
    return;
  }
  index[0] = winners.x;
  if (out.count > 1) index[1] = winners.y;
  if (out.count > 2) index[2] = winners.z;
  if (out.count > 3) index[3] = winners.w;
}

INLINE stored4 load_indices(global const stored_t *from, index_t count) {
  if (count >= 4 && is_aligned(from, sizeof(stored4))) return *(global const stored4 *)from;
  return (stored4)(from[0], count > 1 ? from[1] : -1, count > 2 ? from[2] : -1,
                   count > 3 ? from[3] : -1);
}

INLINE bool is_tap(const pool_params *p, int axis, index_t window, index_t position) {
  const index_t reach = position - window_start(p, axis, window), dilation = p->dilation[axis];
  return reach >= 0 && reach <= ((index_t)p->taps[axis] - 1) * dilation &&
         (dilation == 1 || reach % dilation == 0);
}

INLINE void check_index(const pool_params *p, quad out, int lane, stored_t index,
                        global fault_record *fault) {
  if (lane >= out.count) return;
  if (index >= 0 && index == (index_t)index) {
    index_t rest = index;
    const index_t channel = split_off(&rest, p->channels), column = split_off(&rest, p->size[1]),
                  row = split_off(&rest, p->size[0]);
    if (rest == out.image && channel == out.channel + lane && is_tap(p, 0, out.row, row) &&
        is_tap(p, 1, out.column, column))
      return;
  }
  record_fault(fault, FAULT_WINDOW, out.at + lane, index);
}

// A work-item checks four indices, and gathers four elements of dx from the windows that `runs`
// lists: a first one and a count for each input row, then for each input column.
kernel void max_pool_grad(pool_params p, OPERAND(dy), OPERAND(index), OPERAND(runs), OPERAND(dx),
                          OPERAND(fault)) {
  const index_t item = get_global_id(0), channels = p.channels.value;
  if (item < (index_t)p.out_quads) {
    const quad out = find_quad(&p, p.out_size, item);
    const stored4 indices = load_indices(POINTER(stored_t, index) + out.at, out.count);
    check_index(&p, out, 0, indices.x, POINTER(fault_record, fault));
    check_index(&p, out, 1, indices.y, POINTER(fault_record, fault));
    check_index(&p, out, 2, indices.z, POINTER(fault_record, fault));
    check_index(&p, out, 3, indices.w, POINTER(fault_record, fault));
  }
  const quad in = find_quad(&p, p.size, item);
  if (in.count <= 0) return;
  const long2 down = POINTER(long2, runs)[in.row];
  const long2 across = POINTER(long2, runs)[(index_t)p.size[0].value + in.column];
  const stored4 here = (stored4)(0, 1, 2, 3) + (stored_t)in.at;
  const index_t pitch = (index_t)p.out_size[1].value * channels;
  const index_t corner = (in.image * (index_t)p.out_size[0].value + (index_t)down.x) * pitch +
                         (index_t)across.x * channels + in.channel;
#if DTYPE == I8
  int4 sums = 0;
#else
  float4 sums = 0;
#endif
  for (index_t i = 0; i < (index_t)down.y; i++) {
    for (index_t j = 0; j < (index_t)across.y; j++) {
      const index_t at =
          corner + i * (index_t)p.steps[0] * pitch + j * (index_t)p.steps[1] * channels;
      const raw4 bits = load4(POINTER(raw, dy) + at, in.count, 0);
      const int4 matches =
          convert_int4(load_indices(POINTER(stored_t, index) + at, in.count) == here);
#if DTYPE == I8
      sums += convert_int4(as_char4(bits)) & matches;
#else
      sums += select((float4)0, from_raw4(bits), matches);
#endif
    }
  }
  store4(POINTER(raw, dx) + in.at, in.count, to_raw4(convert_float4(sums)));
}
