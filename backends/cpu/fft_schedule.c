// From a transform's passes to tiles, stages and phases. Nothing is measured.
#include <stdlib.h>

#include "fft.h"

typedef struct scheduler {
  const tenon_host *host;
  fft_schedule *made;
  int64_t real_bytes, vector_bytes;
  int64_t lanes;            // complex values in a vector
  int32_t order[FFT_DIMS];  // of the dimensions, the slowest first
} scheduler;

static int64_t elements_of(const fft_pass *pass) {
  int64_t elements = 1;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) elements *= pass->shape[dim];
  return elements;
}

static fft_packing packing_of(const fft_pass *pass) {
  if (pass->axes == 0 ||
      (pass->sides[FFT_FROM].form != FFT_REAL && pass->sides[FFT_TO].form != FFT_REAL))
    return FFT_UNPACKED;
  return pass->shape[pass->along] % 2 == 0 ? FFT_FOLDED : FFT_PAIRED;
}

// Follows the memory that the passes share, except that paired lines must be of one transform.
static void choose_order(scheduler *planning, const fft_plan *plan) {
  const int64_t *strides = plan->passes[0].sides[FFT_TO].strides;
  const bool is_paired = packing_of(&plan->passes[0]) == FFT_PAIRED ||
                         packing_of(&plan->passes[plan->pass_count - 1]) == FFT_PAIRED;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) {
    int32_t at = dim;
    for (;
         at > is_paired && dim <= FFT_LAST_AXIS && strides[planning->order[at - 1]] < strides[dim];
         at--)
      planning->order[at] = planning->order[at - 1];
    planning->order[at] = dim;
  }
}

// The dimensions that number the lines, merged where they continue each other.
static void number_lines(const scheduler *planning, const fft_pass *pass, fft_lines *lines) {
  int32_t order[FFT_DIMS];
  int32_t count = 0;
  for (int32_t i = FFT_DIMS - 1; i >= 0; i--) {
    const int32_t dim = planning->order[i];
    if (dim != pass->along && pass->shape[dim] > 1) order[count++] = dim;
  }
  // The parts of a long axis come after the dimensions that are faster than it.
  const int64_t *strides = pass->sides[FFT_TO].strides;
  for (int32_t i = count - 2; i >= 0; i--) {
    for (int32_t at = i;
         at + 1 < count && order[at] > FFT_LAST_AXIS && strides[order[at + 1]] < strides[order[at]];
         at++) {
      const int32_t part = order[at];
      order[at] = order[at + 1];
      order[at + 1] = part;
    }
  }
  lines->dims = 1;
  lines->shape[0] = 1;
  for (int32_t i = 0, first = 0; i < count; i++) {
    const int32_t dim = order[i];
    int64_t *length = &lines->shape[lines->dims - 1];
    const bool stays_apart = lines->packing == FFT_PAIRED && dim == 0;
    if (i > 0 && !stays_apart && fft_continues(pass, dim, first, *length)) {
      *length *= pass->shape[dim];
      continue;
    }
    lines->dims += i > 0 || stays_apart;
    lines->shape[lines->dims - 1] = pass->shape[dim];
    first = dim;
    for (int32_t side = 0; side < FFT_SIDES; side++) {
      lines->ports[side].line_strides[lines->dims - 1] =
          pass->sides[side].strides[dim] * planning->real_bytes;
    }
  }
}

static void describe_port(const scheduler *planning, const fft_pass *pass, int32_t index,
                          fft_lines *lines) {
  const fft_side *side = &pass->sides[index];
  const int64_t size = planning->real_bytes;
  fft_port *port = &lines->ports[index];
  port->lines = lines->packing == FFT_PAIRED ? 2 : 1;
  port->count = index == FFT_TO ? pass->stored : pass->loaded;
  port->stride = side->strides[pass->along] * size;
  port->im_offset = side->form == FFT_INTERLEAVED ? size : 0;
  if (side->form == FFT_REAL && lines->packing == FFT_FOLDED) {
    port->count /= 2;
    port->im_offset = port->stride;
    port->stride *= 2;
  }
  port->is_interleaved = port->im_offset == size;
  port->has_columns =
      port->lines == 1 && port->line_strides[0] == (port->is_interleaved ? 2 : 1) * size;
  const bool is_plain = index == FFT_TO ? pass->bias == 0 : pass->scale == 1 && !pass->has_factors;
  port->is_direct =
      port->has_columns && port->is_interleaved && is_plain && lines->packing == FFT_UNPACKED;
}

static void add_twiddles(fft_table *table, fft_lines *lines) {
  for (int64_t i = 0, done = 1; i < lines->radices.count; done *= lines->radices.values[i++]) {
    const int64_t radix = lines->radices.values[i];
    lines->twiddles[i] = fft_add_twiddles(
        table, (fft_twiddles){done * radix, done - 1, radix - 1, lines->is_inverse, 1, 1});
  }
  if (lines->packing != FFT_FOLDED) return;
  // Bin k of the doubled length, and a quarter turn more.
  lines->fold_twiddles = fft_add_twiddles(
      table, (fft_twiddles){4 * lines->n, lines->n / 2 + 1, 1, lines->is_inverse, lines->n, 1, 1});
}

static void describe_lines(const scheduler *planning, const fft_pass *pass, fft_lines *lines) {
  *lines = (fft_lines){.packing = packing_of(pass),
                       .is_inverse = pass->is_inverse,
                       .has_factors = pass->has_factors,
                       .scale = pass->scale,
                       .bias = pass->bias};
  if (pass->axes != 0) number_lines(planning, pass, lines);
  for (int32_t side = 0; side < FFT_SIDES; side++) describe_port(planning, pass, side, lines);
  if (pass->axes == 0) return;
  lines->n = pass->shape[pass->along] / (lines->packing == FFT_FOLDED ? 2 : 1);
  lines->radices = fft_choose_radices(lines->n, (int32_t)25);
  add_twiddles(&planning->made->table, lines);

  const int64_t tile_bytes = lines->n * planning->vector_bytes;
  int64_t tiles = 8192 / tile_bytes;
  const int64_t span = lines->n * lines->ports[FFT_TO].stride;
  if (span > 256 << 10) {
    tiles = tenon_max(tiles, 256 / planning->vector_bytes);
    if (lines->n > 8) lines->ports[FFT_FROM].is_direct = lines->ports[FFT_TO].is_direct = false;
  }
  const int64_t needed =
      tenon_ceil_div(elements_of(pass) / pass->shape[pass->along], planning->lanes);
  lines->tiles = (int32_t)tenon_max(tenon_min(tenon_min(tiles, needed), FFT_MAX_TILES), 1);
  planning->made->buffers_bytes =
      tenon_max(planning->made->buffers_bytes,
                tenon_round_up(2 * (tile_bytes + planning->vector_bytes) * lines->tiles, 128));
}

static double cycles_of(const scheduler *planning, const fft_job *job) {
  const double elements = (double)elements_of(&job->pass);
  if (job->pass.axes == 0) return 6 * elements;
  double each = job->lines.ports[FFT_FROM].is_direct ? 0 : 2;
  for (int32_t i = 0; i < job->lines.radices.count; i++)
    each += 1 + job->lines.radices.values[i] / 8.0;
  return elements * each / (double)planning->lanes / (job->lines.packing != FFT_UNPACKED ? 1.5 : 1);
}

// The slowest dimensions that none of the jobs transforms make the units.
static int64_t shared_units(const scheduler *planning, const fft_job *jobs, int32_t count) {
  uint32_t axes = 0;
  for (const fft_job *job = jobs; job < jobs + count; job++) {
    if (job->pass.axes == 0 || job->pass.shape[FFT_DIMS - 2] * job->pass.shape[FFT_DIMS - 1] > 1 ||
        job->pass.has_factors || (axes & job->pass.axes) != 0)
      return 0;
    axes |= job->pass.axes;
  }
  int64_t units = 1;
  for (const int32_t *dim = planning->order; (axes & fft_axis_bit(*dim)) == 0; dim++)
    units *= jobs->pass.shape[*dim];
  return units;
}

// The longest run of jobs that makes one phase, unless that would starve threads or miss the cache.
static fft_phase take_phase(const scheduler *planning, fft_job *jobs, int32_t count) {
  for (;; count--) {
    fft_phase phase = {jobs, count, shared_units(planning, jobs, count), .grain = 1};
    int64_t bytes = 0;
    for (int32_t i = 0; i < count; i++) {
      phase.cycles += cycles_of(planning, &jobs[i]) * (double)10 / 10;
      bytes = tenon_max(bytes, elements_of(&jobs[i].pass) * planning->real_bytes *
                                   (jobs[i].lines.packing == FFT_UNPACKED ? 2 : 1));
    }
    if (count == 1) {
      const fft_pass *pass = &jobs->pass;
      phase.chunk = phase.units =
          elements_of(pass) / pass->shape[pass->axes == 0 ? fft_copy_axis(pass) : pass->along];
      phase.grain = pass->axes == 0 ? 1 : planning->lanes * 4;
      jobs->unit_lines = 1;
      return phase;
    }
    const int64_t threads = cpu_threads_for(planning->host, phase.cycles);
    if (phase.units == 0 || tenon_round_up(phase.units, threads) * 4 > phase.units * 5 ||
        (count > 2 && bytes / phase.units > 32768))
      continue;
    phase.chunk = tenon_max(16384 * phase.units / bytes, 1);
    for (fft_job *job = jobs; job < jobs + count; job++)
      job->unit_lines = elements_of(&job->pass) / job->pass.shape[job->pass.along] / phase.units;
    return phase;
  }
}

// A long line is shared out so that its parts fit the cache, and so is one with too few others to
// fill a vector.
static fft_strategy choose_strategy(const scheduler *planning, const tenon_fft_attrs *attrs) {
  fft_strategy strategy = {{fft_axis_bit(3), fft_axis_bit(2), fft_axis_bit(1)}};
  const int64_t elements = tenon_fft_side(attrs, attrs->kind == TENON_FFT_REAL_INVERSE).elements;
  for (int32_t axis = 1; axis <= FFT_LAST_AXIS; axis++) {
    const int64_t n = fft_length(attrs, axis);
    const bool is_real = axis == FFT_LAST_AXIS && attrs->kind >= TENON_FFT_REAL_FORWARD;
    strategy.longest[axis] = is_real && fft_is_smooth(n) ? FFT_LONGEST : 2048;
    if (n >= 64 && 2 * elements <= n * planning->lanes && !(is_real && fft_is_smooth(n)))
      strategy.longest[axis] = tenon_min(strategy.longest[axis], n - 1);
  }
  return strategy;
}

tenon_status fft_prepare(tenon_step *step) {
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  scheduler planning = {step->host, .real_bytes = tenon_dtype_size(dtype),
                        .vector_bytes = INT64_C(4) * variant_of(step)->kernels->lanes};
  planning.lanes = planning.vector_bytes / (2 * planning.real_bytes);
  const fft_strategy strategy = choose_strategy(&planning, step->node->attrs);
  fft_table table = {dtype};
  fft_plan plan;
  fft_make_plan(step->node->attrs, &strategy, &table, &plan);
  fft_schedule *made = calloc(1, sizeof *made + plan.pass_count * sizeof(fft_job));
  if (made == NULL) {
    free(table.values);
    return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  }
  step->state = planning.made = made;
  made->table = table;
  made->arrays_bytes = plan.workspace_reals * planning.real_bytes;

  if (plan.pass_count > 0) choose_order(&planning, &plan);
  for (int32_t i = 0; i < plan.pass_count; i++) {
    made->jobs[i].pass = plan.passes[i];
    describe_lines(&planning, &plan.passes[i], &made->jobs[i].lines);
  }
  int32_t threads = 1;
  for (int32_t first = 0; first < plan.pass_count;) {
    const fft_phase phase =
        take_phase(&planning, made->jobs + first, (int32_t)tenon_min(plan.pass_count - first, 3));
    made->phases[made->phase_count++] = phase;
    first += phase.job_count;
    threads = (int32_t)tenon_max(threads, cpu_threads_for(step->host, phase.cycles));
  }
  step->workspace_bytes = made->arrays_bytes + threads * made->buffers_bytes;
  return made->table.has_failed ? step->host->fail(TENON_OUT_OF_MEMORY, "out of memory") : TENON_OK;
}
