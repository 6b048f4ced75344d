// max_pool2d and its gradient, four channels a work-item. STORED is the type of a stored index, and
// BLOCK is 1 where there may be dilation.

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
  const index_t start = window_start(p, axis, window), dilation = BLOCK > 1 ? 1 : p->dilation[axis];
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

// Each index must be that of the window's first real tap, and whole steps down and across from it.
INLINE void check_indices(const pool_params *p, quad out, stored4 indices,
                          global fault_record *fault) {
  index_t top, bottom, left, right;
  real_taps(p, 0, out.row, &top, &bottom);
  real_taps(p, 1, out.column, &left, &right);
  const index_t channels = p->channels.value, width = p->size[1].value;
  const index_t first =
      ((out.image * (index_t)p->size[0].value + top) * width + left) * channels + out.channel;
  const index_t height = (bottom - top) * width * channels, across = (right - left) * channels;
  const stored_t each[4] = {indices.x, indices.y, indices.z, indices.w};
  int bad = 0;
  UNROLL for (int lane = 0; lane < 4; lane++) {
    const index_t reach = (index_t)((ulong)each[lane] - (first + lane));
    index_t rest = reach & (sizeof(index_t) == 8 ? LONG_MAX : INT_MAX);
    rest = split_off(&rest, p->tap_steps[0]);
    const bool is_inside =
        (each[lane] == (index_t)each[lane]) & is_below(reach, height) & (rest < across);
    if (!(is_inside & (split_off(&rest, p->tap_steps[1]) == 0))) bad |= 1 << lane;
  }
  if (bad == 0) return;
  UNROLL for (int lane = 0; lane < 4; lane++) {
    if (lane < out.count && (bad >> lane & 1) != 0)
      record_fault(fault, FAULT_WINDOW, out.at + lane, each[lane]);
  }
}

#if DTYPE == I8
typedef int4 sum4;
#define TERMS(bits) convert_int4(as_char4(bits))
#else
typedef float4 sum4;
#define TERMS(bits) from_raw4(bits)
#endif

// Gathers four channels of BLOCK by BLOCK pixels of dx from the windows that reach it: a first
// one and a count, down and across. Windows go SPAN by SPAN.
INLINE void gather(const pool_params *p, global const raw *dy, global const stored_t *index,
                   long2 down, long2 across, global raw *dx, quad block, const int access) {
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
#pragma unroll 1
  for (index_t row = 0; row < (index_t)down.y; row += SPAN) {
#pragma unroll 1
    for (index_t column = 0; column < (index_t)across.y; column += SPAN) {
      packed4 words[SPAN * SPAN];
      stored4 indices[SPAN * SPAN];
      UNROLL for (int w = 0; w < SPAN * SPAN; w++) {
        const index_t i = row + w / SPAN, j = column + w % SPAN;
        const index_t count = i < (index_t)down.y && j < (index_t)across.y ? block.count : 0;
        const index_t at =
            corner + i * (index_t)p->steps[0] * pitch + j * (index_t)p->steps[1] * channels;
        words[w] = load4_as(access, dy + at, count, 0);
        indices[w] = load_indices(access, index + at, count);
      }
      UNROLL for (int w = 0; w < SPAN * SPAN; w++) {
        const sum4 terms = TERMS(unpack4(words[w]));
        UNROLL for (int each = 0; each < BLOCK * BLOCK; each++) {
          const stored_t pixel = pixels[each];
          if (indices[w].x == pixel) sums[each].x += terms.x;
          if (indices[w].y == pixel + 1) sums[each].y += terms.y;
          if (indices[w].z == pixel + 2) sums[each].z += terms.z;
          if (indices[w].w == pixel + 3) sums[each].w += terms.w;
        }
      }
    }
  }
  UNROLL for (int each = 0; each < BLOCK * BLOCK; each++) {
    if (top + each / BLOCK >= height || left + each % BLOCK >= width) continue;
    const raw4 results = to_raw4(convert_float4(sums[each]));
    if (access == AS_QUADS) *(global raw4 *)(dx + pixels[each]) = results;
    if (access != AS_QUADS) store4(dx + pixels[each], block.count, results);
  }
}

// A work-item checks four indices, and gathers a block. `runs` has the windows of each row of
// blocks, then of each column.
INLINE void differentiate(const pool_params *p, global const raw *dy, global const stored_t *index,
                          global const long2 *runs, global raw *dx, global fault_record *fault,
                          const int access) {
  const quad out = find_quad(p, p->out_size, get_global_id(0));
  const stored4 indices = load_indices(access, index + out.at, out.count);
  const quad block = find_quad(p, p->blocks, get_global_id(0));
  const long2 down = runs[block.row], across = runs[(index_t)p->blocks[0].value + block.column];
  if (block.count > 0) gather(p, dy, index, down, across, dx, block, access);
  if (out.count > 0) check_indices(p, out, indices, fault);
}

typedef struct {
  long dy, index, runs, dx, fault;
} max_pool_grad_places;

kernel void max_pool_grad(pool_params p, max_pool_grad_places places, BUFFERS) {
  global const raw *dy = POINTER(raw, dy);
  global const stored_t *index = POINTER(stored_t, index);
  global fault_record *fault = POINTER(fault_record, fault);
  if (p.channels.value % 4 == 0 && is_aligned(dy, sizeof(raw4)) &&
      is_aligned(POINTER(raw, dx), sizeof(raw4)) && is_aligned(index, sizeof(stored4))) {
    differentiate(&p, dy, index, POINTER(long2, runs), POINTER(raw, dx), fault, AS_QUADS);
  } else {
    differentiate(&p, dy, index, POINTER(long2, runs), POINTER(raw, dx), fault, AS_ELEMENTS);
  }
}
