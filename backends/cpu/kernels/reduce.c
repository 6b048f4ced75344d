// Finding extremes by their ranks. Floats are first searched by their quick ranks, and where that
// meets a NaN, again by their keys.
#include "kernels/reduce.h"
#include "kernels/ranks.h"
#include "simd/formats.h"

// A byte can count this many steps down a column or along a row.
enum { MAX_STEPS = INT8_MAX, GROUP = 4, AHEAD_BYTES = 1024, DENSE_BYTES = 2048 };

// GCC would load it again for each use, and most of these loads straddle two lines.
INLINE vi load_vector(const char *from) {
  vi loaded = load_lanes(from, 4, LANES);
#if LANES > 4
  __asm__("" : "+v"(loaded));
#endif
  return loaded;
}

// A row is read in groups of vectors. These overlap where the row is short, and the last group
// overlaps the one before it.
typedef struct row_layout {
  int64_t offsets[GROUP];  // of a group's vectors
  int64_t last_group;
  vi inside;  // not set in the lanes past the end of a row that is shorter than a vector
} row_layout;

INLINE vi rank_group(const ranking *by, const row_layout *layout, const char *x, vi *probe) {
  vi ranks[GROUP];
  UNROLL for (int32_t i = 0; i < GROUP; i++) ranks[i] =
      rank_of(by, load_vector(x + layout->offsets[i]));
  UNROLL for (int32_t at = 0; at < GROUP * VECTOR_BYTES; at += 64)
      __builtin_prefetch(x + AHEAD_BYTES + at);
  *probe = add_to_probe(
      by, *probe,
      add_to_probe(by, add_to_probe(by, ranks[0], ranks[1]), add_to_probe(by, ranks[2], ranks[3])));
  return higher_rank(by, higher_rank(by, ranks[0], ranks[1]), higher_rank(by, ranks[2], ranks[3]));
}

// The offset of the first element of a group that has the rank `top`. It has no branch, since none
// could be predicted.
INLINE int64_t find_in_group(const ranking *by, const row_layout *layout, const char *x, vi top) {
  const int32_t unit = bytes_per_bit(by->size);
  const int32_t per_word = (int32_t)tenon_min(64 * unit / VECTOR_BYTES, GROUP);
  uint64_t found = UINT64_MAX;
  UNROLL for (int32_t first = 0; first < GROUP; first += per_word) {
    const int64_t *offsets = layout->offsets + first;
    uint64_t ties = 0;
    UNROLL for (int32_t i = 0; i < per_word; i++) {
      const vi same = ties_with(by, top, rank_of(by, load_vector(x + offsets[i])));
      ties |= mask_bits(unit, same) << (uint64_t)(offsets[i] - offsets[0]) / unit;
    }
    if (per_word == GROUP) return (int64_t)__builtin_ctzll(ties) * unit;
    const uint64_t here = (offsets[0] + (int64_t)__builtin_ctzll(ties | UINT64_C(1) << 63) * unit) |
                          -(uint64_t)(ties == 0);
    found = here < found ? here : found;
  }
  return (int64_t)found;
}

// Searches one row of at most MAX_STEPS groups. It changes nothing, and returns false, if its probe
// finds a NaN.
INLINE bool scan_row(const ranking *by, const row_layout *layout, const reduce_scan *scan,
                     int64_t output) {
  const int32_t size = by->size;
  const char *x = scan->x + output * scan->stride;
  char *winner = scan->winners + output * size;
  const vi held = scan->first > 0 ? rank_of(by, splat_element(size, winner)) : least_rank(by);
  vi probe = held;
  vi best = least_rank(by);
  // Steps count down, so that the greatest is the earliest.
  vi step = splat_key(size, MAX_STEPS);
  vi steps = step;
  for (int64_t at = 0; at < layout->last_group; at += (int64_t)GROUP * VECTOR_BYTES) {
    const vi ranks = rank_group(by, layout, x + at, &probe);
    steps = select_lanes(outranks(by, ranks, best), step, steps);
    best = higher_rank(by, ranks, best);
    step = (vi)((vu)step - (vu)splat_key(size, 1));
  }
  const vi ranks =
      select_lanes(layout->inside, rank_group(by, layout, x + layout->last_group, &probe), best);
  steps = select_lanes(outranks(by, ranks, best), step, steps);
  best = higher_rank(by, ranks, best);
  if (ranks_are_reals(by) && any_lane(probe_nans(by, probe))) return false;
  if (scan->first > 0 && !any_lane(outranks(by, best, held))) return true;

  const vi top = highest_rank(by, best);
  // Only its place tells which zero came first.
  const bool is_zero = ranks_are_reals(by) && (size == 4 ? ((vf)top)[0] == 0 : ((vd)top)[0] == 0);
  if (by->is_quick && scan->positions == nullptr && !is_zero) {
    const vi bits = ranked_element(by, top);
    memcpy(winner, &bits, size);
    return true;
  }
  int64_t at = 0;
  if (layout->last_group > 0) {
    const ranking whole = {.size = (int32_t)tenon_min(size, 4)};
    const vi earliest = highest_rank(&whole, steps & ties_with(by, top, best));
    at = tenon_min((int64_t)(MAX_STEPS - (earliest[0] & MAX_STEPS)) * GROUP * VECTOR_BYTES,
                   layout->last_group);
  }
  at += find_in_group(by, layout, x + at, top);
  memcpy(winner, x + at, size);
  if (scan->positions != nullptr)
    scan->positions[output] = scan->first + (int32_t)((uint64_t)at / size);
  return true;
}

INLINE bool scan_rows(const ranking *by, const reduce_scan *scan) {
  const int64_t bytes = scan->length * by->size;
  row_layout layout = {.last_group = tenon_max(bytes - (int64_t)GROUP * VECTOR_BYTES, 0),
                       .inside = first_bytes(tenon_min(bytes, VECTOR_BYTES))};
  UNROLL for (int64_t i = 1; i < GROUP; i++) layout.offsets[i] =
      tenon_min(i * VECTOR_BYTES, tenon_max(bytes - VECTOR_BYTES, 0));
  for (int64_t output = 0; output < scan->outputs; output++) {
    if (!scan_row(by, &layout, scan, output)) return false;
  }
  return true;
}

// `steps` has, for each element, the number from 1 of the row that won, or 0.
INLINE void note_positions(int32_t size, vi steps, int32_t first, int32_t *positions) {
  if (size < 4 && !any_lane(steps)) return;
  const int64_t count = size == 8 ? LANES / 2 : LANES;
  const int64_t elements = VECTOR_BYTES / size;
  UNROLL for (int64_t at = 0; at < elements; at += LANES) {
    vi wide = steps;
    if (size < 4) wide = load_lanes((const char *)&steps + at * size, size, LANES);
    UNROLL for (int32_t lane = 0; size == 8 && lane < LANES; lane++) wide[lane] =
        steps[2 * lane % LANES];
    vi noted = wide + (first - 1);
    if (first > 0) {
      vi old = {};
      memcpy(&old, positions + at, count * sizeof *positions);
      noted = select_lanes(wide == 0, old, noted);
    }
    memcpy(positions + at, &noted, count * sizeof *positions);
  }
}

// Takes a band of at most MAX_STEPS rows, a line's worth of columns at a time. The last vectors
// overlap those before them. Returns false if its probe finds a NaN: the winners are then no worse
// than they were, so the band can be searched again.
INLINE bool scan_columns(const ranking *by, bool has_index, const reduce_scan *scan) {
  enum { WIDTH = LANES == 16 ? 1 : 2 };
  const int32_t size = by->size;
  const int64_t bytes = scan->outputs * size;
  const int64_t last = tenon_max(bytes - VECTOR_BYTES, 0);
  const int64_t lead = tenon_min(bytes, AHEAD_BYTES / 2);
  const bool is_fresh = scan->first == 0;
  const char *end = scan->x + scan->length * scan->stride;
  const bool is_dense = scan->is_far && scan->stride == bytes && bytes <= DENSE_BYTES;
  const int64_t ahead_step = is_dense ? (int64_t)WIDTH * VECTOR_BYTES : scan->stride;
  vi nans = {};
  for (int64_t next = 0; next < bytes; next += (int64_t)WIDTH * VECTOR_BYTES) {
    // Prefetches run on from the end of this band into the next, or go through that in order.
    const char *ahead = is_dense              ? address_of(end, next * scan->length)
                        : next + lead < bytes ? scan->x + next + lead
                                              : address_of(end, next + lead - bytes);
    int64_t at[WIDTH];
    vi winners[WIDTH];
    vi best[WIDTH];
    vi steps[WIDTH];
    vi probes[WIDTH];
    vi step = splat_key(size, is_fresh);
    UNROLL for (int64_t i = 0; i < WIDTH; i++) {
      at[i] = tenon_min(next + i * VECTOR_BYTES, last);
      winners[i] = load_vector((is_fresh ? scan->x : scan->winners) + at[i]);
      probes[i] = best[i] = rank_of(by, winners[i]);
      steps[i] = step;
    }
    __builtin_prefetch(ahead);
    for (const char *x = scan->x + is_fresh * scan->stride; x < end; x += scan->stride) {
      ahead = address_of(ahead, ahead_step);
      __builtin_prefetch(ahead);
      step += splat_key(size, 1);
      UNROLL for (int64_t i = 0; i < WIDTH; i++) {
        const vi bits = load_vector(x + at[i]);
        const vi ranks = rank_of(by, bits);
        const vi wins = outranks(by, ranks, best[i]);
        steps[i] = select_lanes(wins, step, steps[i]);
        winners[i] = select_lanes(wins, bits, winners[i]);
        best[i] = higher_rank(by, ranks, best[i]);
        probes[i] = add_to_probe(by, probes[i], ranks);
      }
    }
    UNROLL for (int64_t i = 0; i < WIDTH; i++) {
      nans |= probe_nans(by, probes[i]);
      store_lanes(scan->winners + at[i], 4, LANES,
                  by->is_quick ? ranked_element(by, best[i]) : winners[i]);
      if (has_index)
        note_positions(size, steps[i], scan->first, scan->positions + (uint64_t)at[i] / size);
    }
  }
  return !any_lane(nans);
}

INLINE bool scan_by(int32_t size, bool is_quick, tenon_reduction fn, const reduce_scan *given) {
  const reduce_scan scan = *given;
  const ranking by = make_ranking(size, is_quick, fn, scan.dtype, scan.attrs->nan);
  if (scan.is_along_rows) return scan_rows(&by, &scan);
  return scan.positions != nullptr ? scan_columns(&by, true, &scan)
                                   : scan_columns(&by, false, &scan);
}

INLINE void scan_in_size(int32_t size, const reduce_scan *scan) {
  const tenon_reduction fn = scan->attrs->fn;
  bool is_done = false;
  UNROLL for (tenon_reduction each = TENON_REDUCE_MAX; each <= TENON_REDUCE_AMAX; each++) {
    if (size != 2 && each == fn) is_done = scan_by(size, true, each, scan);
  }
  if (size > 1 && !is_done) scan_by(size, false, fn, scan);
}

// It may read a whole vector from the start of each row, and write one of winners, with positions.
static void scan_piece(const reduce_scan *scan) {
  switch (tenon_dtype_size(scan->dtype)) {
    case 1: scan_in_size(1, scan); break;
    case 2: scan_in_size(2, scan); break;
    case 4: scan_in_size(4, scan); break;
    default: scan_in_size(8, scan); break;
  }
}

// Bands of columns have few enough rows for the prefetchers to follow, and enough to pay for
// reading and writing the winners.
static void scan_pieces(const reduce_scan *scan) {
  enum { BAND_ROWS = 8, BAND_BYTES = 8192 };
  const int64_t size = tenon_dtype_size(scan->dtype);
  const int64_t most = scan->is_along_rows
                           ? (int64_t)MAX_STEPS * GROUP * VECTOR_BYTES / size
                           : tenon_min(tenon_max(BAND_BYTES / scan->stride, BAND_ROWS), MAX_STEPS);
  reduce_scan piece = *scan;
  for (int64_t done = 0; done < scan->length; done += most) {
    // A row's last piece reaches back, to have a whole vector.
    const int64_t first = scan->is_along_rows && done > 0
                              ? tenon_min(done, scan->length - VECTOR_BYTES / size)
                              : done;
    piece.x = scan->x + first * (scan->is_along_rows ? size : scan->stride);
    piece.first = scan->first + (int32_t)first;
    piece.length = tenon_min(scan->length - first, most);
    scan_piece(&piece);
  }
}

// Rows that are shorter than a vector. Those at the tensor's end are searched in a copy.
static void scan_short_rows(reduce_scan scan) {
  const int64_t size = tenon_dtype_size(scan.dtype);
  int64_t *rows = scan.is_along_rows ? &scan.outputs : &scan.length;
  const int64_t all = *rows;
  const int64_t room = scan.end - scan.x - VECTOR_BYTES;
  const int64_t safe = room < 0 ? 0 : tenon_min(room / scan.stride + 1, all);
  *rows = safe;
  if (safe > 0) scan_pieces(&scan);
  if (safe == all) return;
  char copy[2 * VECTOR_BYTES] = {};
  scan.x += safe * scan.stride;
  scan.x = memcpy(copy, scan.x, scan.end - scan.x);
  *rows = all - safe;
  if (scan.is_along_rows) {
    scan.winners += safe * size;
    if (scan.positions != nullptr) scan.positions += safe;
  } else {
    scan.first += (int32_t)safe;
  }
  scan_pieces(&scan);
}

void FOR_ISA(reduce_scan)(const reduce_scan *scan) {
  const int64_t bytes =
      (scan->is_along_rows ? scan->length : scan->outputs) * tenon_dtype_size(scan->dtype);
  if (bytes >= VECTOR_BYTES) {
    scan_pieces(scan);
  } else if (scan->is_along_rows) {
    scan_short_rows(*scan);
  } else {
    char winners[VECTOR_BYTES] = {};
    int32_t positions[VECTOR_BYTES] = {};
    const int64_t index_bytes = scan->outputs * (int64_t)sizeof *positions;
    reduce_scan padded = *scan;
    padded.winners = memcpy(winners, scan->winners, bytes);
    if (scan->positions != nullptr)
      padded.positions = memcpy(positions, scan->positions, index_bytes);
    scan_short_rows(padded);
    memcpy(scan->winners, winners, bytes);
    if (scan->positions != nullptr) memcpy(scan->positions, positions, index_bytes);
  }
}

INLINE void finish(tenon_dtype dtype, const tenon_reduce_attrs *attrs, const void *winners, void *y,
                   int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vf value = load_real(dtype, winners, i, count - i);
    if (attrs->fn == TENON_REDUCE_AMAX)
      value = at_most(magnitude(value), splat(dtype == TENON_I8 ? INT8_MAX : INFINITY));
    value *= (float)attrs->alpha;
    if (attrs->beta != 0) value += (float)attrs->beta * load_real(dtype, y, i, count - i);
    store_real(dtype, y, i, count - i, value);
  }
}

static void finish_f64(const tenon_reduce_attrs *attrs, const double *winners, double *restrict y,
                       int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const double value =
        attrs->alpha * (attrs->fn == TENON_REDUCE_AMAX ? fabs(winners[i]) : winners[i]);
    y[i] = attrs->beta != 0 ? value + attrs->beta * y[i] : value;
  }
}

void FOR_ISA(reduce_finish)(const reduce_scan *scan, void *y) {
  const tenon_reduce_attrs attrs = *scan->attrs;
  const int64_t count = scan->outputs;
  switch (scan->dtype) {
    case TENON_F64: finish_f64(&attrs, (const double *)scan->winners, y, count); break;
    case TENON_F16: finish(TENON_F16, &attrs, scan->winners, y, count); break;
    case TENON_BF16: finish(TENON_BF16, &attrs, scan->winners, y, count); break;
    case TENON_I8: finish(TENON_I8, &attrs, scan->winners, y, count); break;
    default: finish(TENON_F32, &attrs, scan->winners, y, count); break;
  }
}
