// Choosing the kernel and the radices for the lines of a pass. Costs are cycles for each vector.
#include "fft.h"

static constexpr int32_t BUFFER_BYTES = 8 << 10;
static constexpr int32_t NEAR_BYTES = 32 << 10;
static constexpr int32_t FAR_BYTES = 256 << 10;
static constexpr int32_t FAR_TILE_BYTES = 1 << 20;
static constexpr int32_t UNCACHED_BYTES = 4 << 20;
static constexpr int32_t WIDE_BYTES = 512;

fft_packing fft_packing_of(const fft_pass *pass) {
  if (pass->folds) return FFT_FOLDED;
  if (pass->axes == 0 ||
      (pass->sides[FFT_FROM].form != FFT_REAL && pass->sides[FFT_TO].form != FFT_REAL))
    return FFT_UNPACKED;
  return pass->shape[pass->along] % 2 == 0 ? FFT_FOLDED : FFT_PAIRED;
}

static fft_port describe_port(const fft_machine *machine, const fft_pass *pass, int32_t index,
                              int32_t nearest) {
  const fft_side *side = &pass->sides[index];
  const fft_packing packing = fft_packing_of(pass);
  const int64_t size = machine->real_bytes;
  fft_port port = {.count = index == FFT_TO ? pass->stored : pass->loaded,
                   .stride = side->strides[pass->along] * size,
                   .im_offset = side->form == FFT_INTERLEAVED ? size : 0};
  if (side->form == FFT_REAL && packing == FFT_FOLDED) {
    port.count /= 2;
    port.im_offset = port.stride;
    port.stride *= 2;
  }
  port.is_interleaved = port.im_offset == size;
  const int64_t next = port.is_interleaved ? 2 * size : size;
  port.has_rows = port.stride == next;
  port.has_columns = packing != FFT_PAIRED && side->strides[nearest] * size == next;
  return port;
}

static double butterfly_cost(int64_t radix) {
  const bool is_prime = radix > 5 && radix % 2 != 0 && radix % 3 != 0 && radix % 5 != 0;
  return is_prime ? 0.4 * (double)radix : 1.2 + 0.06 * (double)radix + (radix % 2 != 0 ? 0.4 : 0);
}

// Stages, and what they cost.
typedef struct staging {
  fft_radices radices;
  double cost;
} staging;

// A stage on memory may not touch more lines of one set of the first cache than that has ways.
static bool fits_ways(int64_t radix, int64_t step) {
  enum { WAYS = 8, WAY_BYTES = 4096 };
  return radix * tenon_min(step & -step, WAY_BYTES) <= (int64_t)WAYS * WAY_BYTES;
}

// `spans` has the bytes of a whole line on each side that the stages work on in memory, or 0.
static void search_stages(int64_t rest, const int64_t spans[2], staging so_far, staging *best) {
#define LIST_RADIX(radix) radix,
  static const int32_t radices[] = {FFT_CPU_RADICES(LIST_RADIX)};
  if (rest == 1) *best = so_far;
  for (int32_t i = TENON_COUNT(radices) - 1;
       rest > 1 && so_far.radices.count < FFT_MAX_STAGES && i >= 0; i--) {
    const int32_t radix = radices[i];
    if (rest % radix != 0) continue;
    const bool is_crowded =
        (so_far.radices.count == 0 && !fits_ways(radix, spans[FFT_FROM] / radix)) ||
        (rest == radix && !fits_ways(radix, spans[FFT_TO] / radix));
    const double twiddled = (1 - 1.0 / radix) * (1 - (double)radix / (double)rest);
    staging longer = so_far;
    longer.radices.values[longer.radices.count++] = radix;
    longer.cost += butterfly_cost(radix) + 1.2 * twiddled + (is_crowded ? 6 : 0);
    if (longer.cost < best->cost) search_stages(rest / radix, spans, longer, best);
  }
}

static staging choose_stages(int64_t n, int64_t from_stride, int64_t to_stride) {
  staging best = {.cost = INFINITY};
  search_stages(n, (const int64_t[]){n * from_stride, n * to_stride}, (staging){}, &best);
  return best;
}

static double with_overlap(const fft_machine *machine, int64_t count) {
  return (double)tenon_round_up(count, machine->lanes) / (double)count;
}

// Whether a side has the values that the stages take or give.
static bool is_plain(const fft_lines *lines, int32_t side) {
  const bool is_spectrum = lines->packing != FFT_UNPACKED && (side == FFT_TO) != lines->is_inverse;
  return lines->ports[side].is_interleaved && !is_spectrum &&
         (side == FFT_TO ? lines->bias == 0 : !lines->has_factors);
}

// Lines of one radix that tiles would have to gather, or that are too few to pay for setting up a
// stage.
static bool suits_short_lines(const fft_machine *machine, const fft_pass *pass, int32_t nearest,
                              const fft_lines *lines) {
  const fft_port *ports = lines->ports;
  const bool is_narrow = pass->shape[nearest] % machine->lanes != 0 &&
                         ports[FFT_TO].stride < 2 * machine->vector_bytes;
  const bool are_few = fft_elements(pass) <= (pass->shape[nearest] % 2 != 0 ? 160 : 64);
  const bool can_load = ports[FFT_FROM].is_interleaved || lines->n <= FFT_LARGEST_PLANAR_LINE;
  return machine->lanes == 2 && lines->method == FFT_TILES && lines->radices.count == 1 &&
         lines->packing == FFT_UNPACKED && lines->scale == 1 && !lines->has_factors && can_load &&
         is_plain(lines, FFT_TO) &&
         (!ports[FFT_FROM].has_columns || !ports[FFT_TO].has_columns || is_narrow || are_few);
}

// Takes the best way to work on rows, if it costs less than `cost`. Returns the lower cost.
static double try_rows(const fft_machine *machine, double cost, fft_lines *lines) {
  const fft_port *ports = lines->ports;
  if (!ports[FFT_FROM].has_rows || !ports[FFT_TO].has_rows || lines->has_factors) return cost;
  const int32_t real_side = lines->is_inverse ? FFT_TO : FFT_FROM;
  if (lines->radices.count == 1 && ports[!real_side].is_interleaved &&
      (ports[real_side].is_interleaved || lines->packing == FFT_PAIRED)) {
    lines->method = FFT_SHORT_ROWS;
    return butterfly_cost(lines->n) + 2;
  }
  const double moves = 4.0 * (!is_plain(lines, FFT_FROM) + !is_plain(lines, FFT_TO));
  static const int32_t radices[] = {FFT_ROW_RADICES(LIST_RADIX)};
  for (const int32_t *each = radices; each < radices + TENON_COUNT(radices); each++) {
    const int64_t radix = *each;
    const int64_t rest = lines->n / radix;
    if (lines->n % radix != 0 || tenon_min(radix, rest) < tenon_max(machine->lanes, 2)) continue;
    const staging later = choose_stages(rest, 0, radix * 2 * machine->real_bytes);
    const double own = (butterfly_cost(radix) + 2.6) * with_overlap(machine, rest) +
                       later.cost * with_overlap(machine, radix) + moves;
    if (own >= cost) continue;
    cost = own;
    lines->method = FFT_LONG_ROWS;
    lines->row_radix = (int32_t)radix;
    lines->radices = later.radices;
  }
  return cost;
}

// Makes room for `count` of what append_spread adds, and returns where they will start.
static int64_t start_vectors(const fft_machine *machine, int64_t count, fft_table *table) {
  if (!fft_make_room(table, (2 * count + 1) * machine->lanes)) return 0;
  while (table->reals % (2 * machine->lanes) != 0) fft_append(table, (fft_root){});
  return table->reals;
}

// A root for each lane, as the two vectors that cx_times_spread takes.
static void append_spread(const fft_machine *machine, const fft_root *roots, int64_t step,
                          double scale, fft_table *table) {
  for (int64_t i = 0; i < machine->lanes; i++)
    fft_append(table, (fft_root){scale * roots[i * step].re, scale * roots[i * step].re});
  for (int64_t i = 0; i < machine->lanes; i++)
    fft_append(table, (fft_root){-scale * roots[i * step].im, scale * roots[i * step].im});
}

// Those of a long row's first stage, which carry the scale too.
static int64_t add_row_twiddles(const fft_machine *machine, const fft_lines *lines,
                                fft_table *table) {
  const int64_t lanes = machine->lanes;
  const int64_t rest = lines->n / lines->row_radix;
  const int64_t start =
      start_vectors(machine, tenon_ceil_div(rest, lanes) * lines->row_radix, table);
  for (int64_t next = 0; next < rest && !table->has_failed; next += lanes) {
    const int64_t first = tenon_min(next, rest - lanes);
    for (int64_t q = 1; q < lines->row_radix; q++) {
      fft_root roots[FFT_MAX_LANES];
      for (int64_t i = 0; i < lanes; i++)
        roots[i] = fft_root_of_unity((lines->is_inverse ? -q : q) * (first + i), lines->n);
      append_spread(machine, roots, 1, lines->scale, table);
    }
  }
  return start;
}

// An inverse butterfly's results come in reverse order, and so do their twiddles.
static int64_t add_stage_twiddles(const fft_machine *machine, int64_t radix, int64_t left,
                                  bool is_inverse, fft_table *table) {
  const int64_t start = start_vectors(machine, (left - 1) * radix, table);
  for (int64_t j = 1; j < left && !table->has_failed; j++) {
    for (int64_t q = 1; q < radix; q++) {
      const fft_root root = fft_root_of_unity(j * (is_inverse ? q - radix : q), radix * left);
      if (FFT_SPREADS_TWIDDLES(machine->vector_bytes)) {
        append_spread(machine, &root, 0, 1, table);
      } else {
        fft_append(table, root);
      }
    }
  }
  return start;
}

// A vector has neighbouring bins of a row, or one bin of a tile's lines.
static int64_t add_fold_twiddles(const fft_machine *machine, const fft_lines *lines,
                                 bool is_along_row, fft_table *table) {
  const int64_t n = lines->n;
  const int64_t bins = n / 2 + 1;
  const int64_t step = is_along_row ? machine->lanes : 1;
  const int64_t start = start_vectors(machine, tenon_ceil_div(bins, step), table);
  for (int64_t next = 0; next < bins && !table->has_failed; next += step) {
    fft_root roots[FFT_MAX_LANES];
    for (int64_t i = 0; i < step; i++) {
      // Bin k of the doubled length, and a quarter turn more.
      const int64_t power = n + 2 * (tenon_min(next, bins - step) + i);
      roots[i] = fft_root_of_unity(lines->is_inverse ? -power : power, 4 * n);
      roots[i].re -= 1;
    }
    append_spread(machine, roots, is_along_row, lines->is_inverse ? 1 : 0.5, table);
  }
  return start;
}

static void add_twiddles(const fft_machine *machine, bool is_along_row, fft_table *table,
                         fft_lines *lines) {
  const bool is_inverse = lines->is_inverse;
  const int64_t n = lines->n;
  int64_t left = lines->method == FFT_LONG_ROWS ? n / lines->row_radix : n;
  for (int32_t i = 0; i < lines->radices.count; i++) {
    left /= lines->radices.values[i];
    lines->twiddles[i] =
        add_stage_twiddles(machine, lines->radices.values[i], left, is_inverse, table);
  }
  if (lines->method == FFT_LONG_ROWS) lines->row_twiddles = add_row_twiddles(machine, lines, table);
  if (lines->packing == FFT_FOLDED)
    lines->fold_twiddles = add_fold_twiddles(machine, lines, is_along_row, table);
}

// The buffers stay in the first cache, unless far-apart positions need wider tiles.
static void size_buffers(const fft_machine *machine, int64_t line_count, fft_lines *lines) {
  const bool is_long = lines->method == FFT_LONG_ROWS;
  const int64_t tiles = is_long ? tenon_ceil_div(lines->row_radix, machine->lanes) : 1;
  const int64_t vectors = tiles * (is_long ? lines->n / lines->row_radix : lines->n) + 1;
  int64_t together = BUFFER_BYTES / ((vectors - 1) * machine->vector_bytes);
  if (!is_long && lines->ports[FFT_FROM].has_columns) {
    together = tenon_max(together, 64 / machine->vector_bytes);
    if (lines->n * lines->ports[FFT_FROM].stride > NEAR_BYTES) {
      together = tenon_max(together, WIDE_BYTES / machine->vector_bytes);
    }
  }
  together = tenon_min(together, is_long ? line_count : tenon_ceil_div(line_count, machine->lanes));
  lines->together = (int32_t)tenon_max(tenon_min(together, FFT_MAX_TILES / tiles), 1);
  lines->buffer_vectors = vectors * (lines->together + !is_long);
}

void fft_choose_method(const fft_machine *machine, int32_t nearest, fft_table *table,
                       fft_job *job) {
  const fft_pass *pass = &job->pass;
  fft_lines *lines = &job->lines;
  *lines = (fft_lines){.packing = fft_packing_of(pass),
                       .is_inverse = pass->is_inverse,
                       .has_factors = pass->has_factors,
                       .scale = pass->scale,
                       .bias = pass->bias};
  for (int32_t side = 0; side < FFT_SIDES; side++)
    lines->ports[side] = describe_port(machine, pass, side, nearest);
  lines->n = pass->shape[pass->along] / (lines->packing == FFT_FOLDED ? 2 : 1);
  if (pass->axes == 0) {
    job->cycles =
        (double)fft_elements(pass) * (fft_copies_vectors(job) ? 2 / (double)machine->lanes : 5);
    add_twiddles(machine, true, table, lines);
    return;
  }

  const int64_t line_count = tenon_ceil_div(fft_elements(pass) / pass->shape[pass->along],
                                            lines->packing == FFT_PAIRED ? 2 : 1);
  const fft_port *ports = lines->ports;
  const staging stages =
      choose_stages(lines->n, ports[FFT_FROM].has_columns ? ports[FFT_FROM].stride : 0,
                    ports[FFT_TO].has_columns ? ports[FFT_TO].stride : 0);
  lines->radices = stages.radices;
  const double moves =
      1.6 * (!lines->ports[FFT_FROM].has_columns + !lines->ports[FFT_TO].has_columns) +
      (lines->packing != FFT_UNPACKED ? 1.5 : 0);
  const double cost =
      try_rows(machine, (stages.cost + moves) * with_overlap(machine, line_count), lines);
  if (suits_short_lines(machine, pass, nearest, lines)) lines->method = FFT_SHORT_ROWS;
  const double bytes = 2 * (double)line_count * (double)(lines->n * machine->real_bytes);
  const double stalls = (bytes >= FAR_BYTES ? 3 : 1.5) + (pass->has_factors ? 5 : 0);
  job->cycles = (cost + stalls) * (double)line_count * (double)lines->n / (double)machine->lanes;

  for (int32_t side = FFT_FROM; side <= FFT_TO; side++) {
    fft_port *port = &lines->ports[side];
    const bool is_staged =
        lines->method == FFT_TILES && (!port->has_columns || lines->radices.count == 0 ||
                                       (side == FFT_FROM && lines->scale != 1));
    port->is_direct = is_plain(lines, side) && !is_staged;
  }
  // Rows that are written in place have just been read.
  const bool has_tiles = lines->method == FFT_TILES;
  lines->ports[FFT_FROM].is_prefetched = bytes >= (has_tiles ? FAR_TILE_BYTES : UNCACHED_BYTES);
  lines->ports[FFT_TO].is_prefetched = bytes >= (has_tiles ? FAR_TILE_BYTES : FAR_BYTES) &&
                                       pass->sides[FFT_FROM].place != pass->sides[FFT_TO].place;
  add_twiddles(machine, lines->method == FFT_LONG_ROWS, table, lines);
  size_buffers(machine, line_count, lines);
}
