// Choosing the kernel and the radices for the lines of a pass. Costs are cycles for each vector.
#include "fft.h"

enum { BUFFER_BYTES = 8 << 10, FAR_BYTES = 256 << 10, UNCACHED_BYTES = 4 << 20, WIDE_BYTES = 256 };

fft_packing fft_packing_of(const fft_pass *pass) {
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
  return is_prime ? 0.2 + 0.35 * (double)radix
                  : 1 + 0.14 * (double)radix + (radix % 2 != 0 ? 0.4 : 0);
}

static double stages_cost(const fft_radices *radices) {
  double cost = 0;
  for (int32_t i = 0; i < radices->count; i++)
    cost += butterfly_cost(radices->values[i]) + (i > 0 ? 1.3 : 0);
  return cost;
}

// Radix 25 spills so much that it pays only as the one stage. A stage on memory whose positions are
// `stride` apart may not touch more lines of one set of the first cache than that has ways.
static fft_radices choose_radices(int64_t n, int64_t stride) {
  enum { WAYS = 8, WAY_BYTES = 4096 };
  fft_radices radices = fft_choose_radices(n, n == 25 ? 25 : 20);
  const int64_t step = radices.count > 0 ? stride * n / radices.values[0] : 0;
  if (step != 0 &&
      radices.values[0] * tenon_min(step & -step, WAY_BYTES) > (int64_t)WAYS * WAY_BYTES)
    radices = fft_choose_radices(n, WAYS);
  return radices;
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
  for (int64_t radix = tenon_max(machine->lanes, 2); radix <= FFT_MAX_SMALL_RADIX; radix++) {
    const int64_t rest = lines->n / radix;
    if (lines->n % radix != 0 || rest < tenon_max(machine->lanes, 2)) continue;
    const fft_radices radices = choose_radices(rest, 0);
    const double own = (butterfly_cost(radix) + 3.3) * with_overlap(machine, rest) +
                       stages_cost(&radices) * with_overlap(machine, radix) + moves;
    if (own >= cost) continue;
    cost = own;
    lines->method = FFT_LONG_ROWS;
    lines->row_radix = (int32_t)radix;
    lines->radices = radices;
  }
  return cost;
}

static void add_twiddles(fft_table *table, fft_lines *lines) {
  const bool is_inverse = lines->is_inverse;
  const int64_t n = lines->n;
  for (int64_t i = 0, done = 1; i < lines->radices.count; done *= lines->radices.values[i++]) {
    const int64_t radix = lines->radices.values[i];
    lines->twiddles[i] = fft_add_twiddles(
        table, (fft_twiddles){done * radix, done - 1, radix - 1, is_inverse, 1, 1});
  }
  if (lines->method == FFT_LONG_ROWS) {
    lines->row_twiddles = fft_add_twiddles(
        table, (fft_twiddles){n, lines->row_radix - 1, n / lines->row_radix, is_inverse, 1});
  }
  // Bin k of the doubled length, and a quarter turn more.
  if (lines->packing == FFT_FOLDED)
    lines->fold_twiddles =
        fft_add_twiddles(table, (fft_twiddles){4 * n, n / 2 + 1, 1, is_inverse, n, 1, 1});
}

// The buffers stay in the first cache, unless far-apart positions need wider tiles.
static void size_buffers(const fft_machine *machine, int64_t line_count, fft_lines *lines) {
  const bool is_long = lines->method == FFT_LONG_ROWS;
  const int64_t tiles = is_long ? tenon_ceil_div(lines->row_radix, machine->lanes) : 1;
  const int64_t vectors = tiles * (is_long ? lines->n / lines->row_radix : lines->n) + 1;
  int64_t together = BUFFER_BYTES / ((vectors - 1) * machine->vector_bytes);
  if (!is_long && lines->ports[FFT_FROM].has_columns) {
    together = tenon_max(together, 64 / machine->vector_bytes);
    if (lines->n * lines->ports[FFT_FROM].stride > FAR_BYTES) {
      together = tenon_max(together, WIDE_BYTES / machine->vector_bytes);
    }
  }
  together = tenon_min(together, is_long ? line_count : tenon_ceil_div(line_count, machine->lanes));
  lines->together = (int32_t)tenon_max(tenon_min(together, FFT_MAX_TILES / tiles), 1);
  lines->buffer_vectors = vectors * lines->together;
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
  job->cycles = 6 * (double)fft_elements(pass);
  if (pass->axes == 0) return;

  const int64_t line_count = tenon_ceil_div(fft_elements(pass) / pass->shape[pass->along],
                                            lines->packing == FFT_PAIRED ? 2 : 1);
  lines->n = pass->shape[pass->along] / (lines->packing == FFT_FOLDED ? 2 : 1);
  lines->radices =
      choose_radices(lines->n, lines->ports[FFT_TO].has_columns ? lines->ports[FFT_TO].stride : 0);
  const double moves =
      1.6 * (!lines->ports[FFT_FROM].has_columns + !lines->ports[FFT_TO].has_columns) +
      (lines->packing != FFT_UNPACKED ? 1.5 : 0);
  const double cost = try_rows(
      machine, (stages_cost(&lines->radices) + moves) * with_overlap(machine, line_count), lines);
  job->cycles = (cost + 1) * (double)line_count * (double)lines->n / (double)machine->lanes;

  for (int32_t side = FFT_FROM; side <= FFT_TO; side++) {
    fft_port *port = &lines->ports[side];
    const bool is_staged =
        lines->method == FFT_TILES && (!port->has_columns || lines->radices.count == 0 ||
                                       (side == FFT_FROM && lines->scale != 1));
    port->is_direct = is_plain(lines, side) && !is_staged;
  }
  // Rows that are written in place have just been read.
  const double bytes = 2 * (double)line_count * (double)(lines->n * machine->real_bytes);
  lines->ports[FFT_FROM].is_prefetched = bytes >= UNCACHED_BYTES;
  lines->ports[FFT_TO].is_prefetched =
      bytes >= FAR_BYTES && pass->sides[FFT_FROM].place != pass->sides[FFT_TO].place;
  add_twiddles(table, lines);
  size_buffers(machine, line_count, lines);
}
