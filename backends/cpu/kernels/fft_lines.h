// The FFT kernel, for one precision: it gathers lines into tiles, and takes those through a pass.
#include "kernels/fft_moves.h"
#include "kernels/fft_reals.h"
#include "kernels/fft_stages.h"
#include "kernels/kernels.h"

// Lines that wait for their turn, as offsets on each side.
typedef struct queue {
  int64_t lines[FFT_SIDES][FFT_MAX_LANES + CX_COUNT];
  int64_t count;
  bool has_runs;  // the lines of each tile follow each other
} queue;

#define BUFFER_TILE(tile, unused) [(tile)*CX_COUNT] = (int64_t)(tile)*CX_BYTES
static const int64_t buffer_lanes[FFT_MAX_TILES * CX_COUNT] = {EACH_8(BUFFER_TILE, 0, 0),
                                                               EACH_8(BUFFER_TILE, 8, 0)};

typedef struct batch {
  const fft_lines *pass;
  const fft_memory *memory;
  const queue *waiting;
  int64_t tiles;
  cx *held, *spare;
} batch;

static void exchange_buffers(batch *work) {
  cx *const filled = work->spare;
  work->spare = work->held;
  work->held = filled;
}

// Paired lines are one complex line on their real side, and two on the other.
INLINE void move_side(const batch *work, int32_t side, cx *buffer) {
  const fft_port *port = &work->pass->ports[side];
  const int64_t *lines = work->waiting->lines[side];
  const bool is_paired = work->pass->packing == FFT_PAIRED;
  const bool is_real = (side == FFT_TO) == work->pass->is_inverse;
  for (int64_t i = 0; i <= (is_paired && !is_real); i++) {
    const move moved = {port,
                        work->memory->parts[side][0],
                        work->memory->parts[side][1],
                        lines + i,
                        lines + i + (is_paired && is_real),
                        port->has_columns && work->waiting->has_runs,
                        work->tiles,
                        buffer + i * port->count * work->tiles};
    (side == FFT_TO ? store_lines : load_lines)(&moved);
  }
}

// The vectors that a side has in a buffer.
static int64_t vectors_of(const batch *work, int32_t side) {
  const fft_lines *pass = work->pass;
  const bool is_spectrum = pass->packing != FFT_UNPACKED && (side == FFT_TO) != pass->is_inverse;
  return (pass->n + is_spectrum) * work->tiles;
}

static void load_batch(batch *work) {
  const fft_lines *pass = work->pass;
  cx *values = work->held;
  const int64_t count = vectors_of(work, FFT_FROM);
  move_side(work, FFT_FROM, values);
  const real scale = (real)pass->scale;
  for (int64_t i = 0; scale != 1 && i < count; i++) values[i] *= scale;
  if (pass->has_factors) {
    const cx *factors = work->spare;
    move_side(work, FFT_FACTORS, work->spare);
    for (int64_t i = 0; i < count; i++) values[i] = cx_times_each(values[i], factors[i]);
  }
  if (pass->packing != FFT_UNPACKED && pass->is_inverse) {
    combine_reals(pass, work->memory->table, work->tiles, values, work->spare);
    exchange_buffers(work);
  }
}

static void store_batch(batch *work) {
  const fft_lines *pass = work->pass;
  const bool is_packed = pass->packing != FFT_UNPACKED;
  if (is_packed && !pass->is_inverse) {
    separate_reals(pass, work->memory->table, work->tiles, work->held, work->spare);
    exchange_buffers(work);
  }
  cx *values = work->held;
  if (pass->bias != 0) {
    const cx bias = cx_pair((real)pass->bias, is_packed && pass->is_inverse ? (real)pass->bias : 0);
    for (int64_t i = 0, count = vectors_of(work, FFT_TO); i < count; i++) values[i] += bias;
  }
  move_side(work, FFT_TO, values);
}

INLINE bool is_direct(const batch *work, int32_t side) {
  return work->pass->ports[side].is_direct && work->waiting->has_runs;
}

INLINE tile_view view_of(const batch *work, int32_t side, bool is_outermost) {
  if (is_outermost && is_direct(work, side)) {
    return (tile_view){work->memory->parts[side][0], work->waiting->lines[side],
                       work->pass->ports[side].stride};
  }
  return (tile_view){(char *)(side == FFT_FROM ? work->held : work->spare), buffer_lanes,
                     work->tiles * CX_BYTES};
}

// The last line stands in for those that a tile lacks: it is merely written more than once.
static void repeat_last_line(queue *waiting) {
  for (int32_t side = 0; side < FFT_SIDES; side++)
    waiting->lines[side][waiting->count] = waiting->lines[side][waiting->count - 1];
  waiting->count++;
}

static void flush(const fft_lines *pass, const fft_memory *memory, queue *waiting) {
  const int32_t shift = __builtin_ctz(CX_COUNT) + (pass->packing == FFT_PAIRED);
  if (waiting->count == 0) return;
  while (waiting->count >> shift << shift != waiting->count) repeat_last_line(waiting);
  cx *buffers = (cx *)(void *)memory->buffers;
  batch work = {pass,    memory,
                waiting, waiting->count >> shift,
                buffers, buffers + (pass->n + 1) * pass->tiles};
  if (!is_direct(&work, FFT_FROM)) load_batch(&work);
  stage next = {.tiles = work.tiles, .done = 1, .is_inverse = pass->is_inverse};
  for (int32_t i = 0; i < pass->radices.count; i++) {
    next.from = view_of(&work, FFT_FROM, i == 0);
    next.to = view_of(&work, FFT_TO, i == pass->radices.count - 1);
    next.twiddles = (const real *)memory->table + pass->twiddles[i];
    next.left = 1;
    for (int32_t later = i + 1; later < pass->radices.count; later++)
      next.left *= pass->radices.values[later];
    stages[pass->radices.values[i]](&next);
    next.done *= pass->radices.values[i];
    exchange_buffers(&work);
  }
  if (!is_direct(&work, FFT_TO)) store_batch(&work);
  waiting->count = 0;
}

// Adds `count` lines that follow each other, and moves `offsets` past them.
INLINE void enqueue(const fft_lines *pass, const fft_memory *memory, queue *waiting,
                    int64_t offsets[FFT_SIDES], int64_t count) {
  const int64_t room = (int64_t)pass->tiles * CX_COUNT * pass->ports[FFT_FROM].lines;
  while (count > 0) {
    if (waiting->count == room) flush(pass, memory, waiting);
    const int64_t taken = tenon_min(count, room - waiting->count);
    UNROLL for (int32_t side = 0; side < FFT_SIDES; side++) {
      if (side == FFT_FACTORS && !pass->has_factors) continue;
      const int64_t stride = pass->ports[side].line_strides[0];
      int64_t *lines = waiting->lines[side] + waiting->count;
      // Whole vectors of offsets, for which the queue has slack.
      for (int64_t first = 0; first < taken; first += CX_COUNT) {
        UNROLL for (int64_t i = 0; i < CX_COUNT; i++) lines[first + i] =
            offsets[side] + first * stride + i * stride;
      }
      offsets[side] += taken * stride;
    }
    waiting->count += taken;
    count -= taken;
  }
}

void FFT_KERNEL(const fft_lines *pass, const fft_memory *memory, int64_t begin, int64_t end) {
  const bool wants_runs = pass->ports[FFT_FROM].has_columns || pass->ports[FFT_TO].has_columns;
  queue runs;
  queue others;
  runs.count = others.count = 0;
  runs.has_runs = true;
  others.has_runs = false;

  int64_t at[FFT_DIMS] = {0};
  for (int64_t dim = 0, rest = begin; rest > 0; rest /= pass->shape[dim++])
    at[dim] = rest % pass->shape[dim];
  while (begin < end) {
    int64_t offsets[FFT_SIDES] = {0};
    for (int32_t dim = 0; dim < pass->dims; dim++) {
      UNROLL for (int32_t side = 0; side < FFT_SIDES; side++) offsets[side] +=
          at[dim] * pass->ports[side].line_strides[dim];
    }
    const int64_t count = tenon_min(pass->shape[0] - at[0], end - begin);
    const int64_t in_runs = wants_runs ? count & -(int64_t)CX_COUNT : 0;
    enqueue(pass, memory, &runs, offsets, in_runs);
    enqueue(pass, memory, &others, offsets, count - in_runs);
    // Only lines of one transform are paired, so that no other's size or NaN can reach them.
    if (pass->packing == FFT_PAIRED && others.count % 2 != 0) repeat_last_line(&others);
    begin += count;
    at[0] = 0;
    for (int32_t dim = 1; dim < pass->dims && ++at[dim] == pass->shape[dim]; dim++) at[dim] = 0;
  }
  flush(pass, memory, &runs);
  flush(pass, memory, &others);
}
