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
  found.at = (size_t)item * p->channels.value + found.channel;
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

typedef struct {
  long x, y, index;
} max_pool_places;

kernel void max_pool(pool_params p, max_pool_places places, BUFFERS) {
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

// Those from `count` on are -1.
INLINE stored4 load_indices(const int access, global const stored_t *from, index_t count) {
  if (access == AS_QUADS) return count > 0 ? *(global const stored4 *)from : (stored4)(-1);
  return (stored4)(count > 0 ? from[0] : -1, count > 1 ? from[1] : -1, count > 2 ? from[2] : -1,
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

#if DTYPE == I8
typedef int4 sum4;
#define TERMS(bits) convert_int4(as_char4(bits))
#else
typedef float4 sum4;
#define TERMS(bits) from_raw4(bits)
#endif

// Gathers four channels of BLOCK by BLOCK pixels of dx from the windows that `runs` lists: a first
// one and a count for each row of blocks, then for each column. Windows go two by two.
INLINE void gather(const pool_params *p, global const raw *dy, global const stored_t *index,
                   global const long2 *runs, global raw *dx, quad block, const int access) {
  const long2 down = runs[block.row], across = runs[(index_t)p->blocks[0].value + block.column];
  const index_t channels = p->channels.value, pitch = (index_t)p->out_size[1].value * channels;
  const index_t corner = (block.image * (index_t)p->out_size[0].value + (index_t)down.x) * pitch +
                         (index_t)across.x * channels + block.channel;
  const index_t height = p->size[0].value, width = p->size[1].value;
  const index_t top = BLOCK * block.row, left = BLOCK * block.column;
  const index_t first = ((block.image * height + top) * width + left) * channels + block.channel;
  index_t pixels[BLOCK * BLOCK];
  sum4 sums[BLOCK * BLOCK];
  UNROLL for (int each = 0; each < BLOCK * BLOCK; each++) {
    pixels[each] = first + (each / BLOCK * width + each % BLOCK) * channels;
    sums[each] = 0;
  }
  for (index_t row = 0; row < (index_t)down.y; row += 2) {
    for (index_t column = 0; column < (index_t)across.y; column += 2) {
      packed4 words[4];
      stored4 indices[4];
      UNROLL for (int w = 0; w < 4; w++) {
        const index_t i = row + w / 2, j = column + w % 2;
        const index_t count = i < (index_t)down.y && j < (index_t)across.y ? block.count : 0;
        const index_t at =
            corner + i * (index_t)p->steps[0] * pitch + j * (index_t)p->steps[1] * channels;
        words[w] = load4_as(access, dy + at, count, 0);
        indices[w] = load_indices(access, index + at, count);
      }
      UNROLL for (int w = 0; w < 4; w++) {
        const sum4 terms = TERMS(unpack4(words[w]));
        UNROLL for (int each = 0; each < BLOCK * BLOCK; each++) {
          const int4 matches =
              convert_int4(indices[w] == (stored4)(0, 1, 2, 3) + (stored_t)pixels[each]);
          sums[each] = select(sums[each], sums[each] + terms, matches);
        }
      }
    }
  }
  UNROLL for (int each = 0; each < BLOCK * BLOCK; each++) {
    if (top + each / BLOCK < height && left + each % BLOCK < width)
      store4(dx + pixels[each], block.count, to_raw4(convert_float4(sums[each])));
  }
}

// A work-item checks four indices, and gathers a block.
INLINE void differentiate(const pool_params *p, global const raw *dy, global const stored_t *index,
                          global const long2 *runs, global raw *dx, global fault_record *fault,
                          const int access) {
  const quad out = find_quad(p, p->out_size, get_global_id(0));
  const stored4 indices = load_indices(access, index + out.at, out.count);
  const quad block = find_quad(p, p->blocks, get_global_id(0));
  if (block.count > 0) gather(p, dy, index, runs, dx, block, access);
  check_index(p, out, 0, indices.x, fault);
  check_index(p, out, 1, indices.y, fault);
  check_index(p, out, 2, indices.z, fault);
  check_index(p, out, 3, indices.w, fault);
}

typedef struct {
  long dy, index, runs, dx, fault;
} max_pool_grad_places;

kernel void max_pool_grad(pool_params p, max_pool_grad_places places, BUFFERS) {
  global const raw *dy = POINTER(raw, dy);
  global const stored_t *index = POINTER(stored_t, index);
  global fault_record *fault = POINTER(fault_record, fault);
  if (p.channels.value % 4 == 0 && is_aligned(dy, sizeof(raw4)) &&
      is_aligned(index, sizeof(stored4))) {
    differentiate(&p, dy, index, POINTER(long2, runs), POINTER(raw, dx), fault, AS_QUADS);
  } else {
    differentiate(&p, dy, index, POINTER(long2, runs), POINTER(raw, dx), fault, AS_ELEMENTS);
  }
}
