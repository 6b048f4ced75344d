// From a transform to jobs and phases. Nothing is measured.
#include <stdlib.h>
#include <string.h>

#include "fft.h"

// A line that is longer is shared out among passes, so that a tile stays in the second cache.
enum { LONGEST_TILE = 2048 };
enum { TINY_VECTORS = 32 };

static fft_strategy choose_strategy(const tenon_fft_attrs *attrs) {
  fft_strategy strategy = {{fft_axis_bit(3), fft_axis_bit(2), fft_axis_bit(1)},
                           .folds_long_rows = true};
  const int64_t elements = tenon_fft_side(attrs, attrs->kind == TENON_FFT_REAL_INVERSE).elements;
  for (int32_t axis = 1; elements > 0 && axis <= FFT_LAST_AXIS; axis++) {
    const int64_t n = fft_length(attrs, axis);
    strategy.longest[axis] = axis == FFT_LAST_AXIS && n <= FFT_LONGEST ? FFT_LONGEST : LONGEST_TILE;
  }
  return strategy;
}

// The fastest first, in the memory that the pass writes. Paired lines must be of one transform.
static void order_dims(const fft_pass *pass, bool has_pairs, int32_t order[FFT_DIMS]) {
  const int64_t *strides = pass->sides[FFT_TO].strides;
  for (int32_t count = 0; count < FFT_DIMS; count++) {
    const int32_t dim = FFT_DIMS - 1 - count;
    int32_t at = count;
    for (; at > 0 && !(has_pairs && dim == 0) && strides[order[at - 1]] > strides[dim]; at--)
      order[at] = order[at - 1];
    order[at] = dim;
  }
}

// Where only the input has the batch innermost, a chunk takes a plane of every transform, so that
// it uses all that it reads. Threads that can have whole transforms gain more from those.
static void bring_batch_inward(const fft_pass *first, int32_t threads, int32_t order[FFT_DIMS]) {
  const int64_t *strides = first->sides[FFT_FROM].strides;
  if (order[FFT_DIMS - 1] != 0 || first->shape[order[FFT_DIMS - 2]] == 1 ||
      strides[0] >= strides[first->along] || (threads > 1 && first->shape[0] % threads == 0))
    return;
  order[FFT_DIMS - 1] = order[FFT_DIMS - 2];
  order[FFT_DIMS - 2] = 0;
}

static int32_t nearest_dim(const fft_pass *pass, const int32_t *order) {
  for (const int32_t *dim = order; dim < order + FFT_DIMS; dim++) {
    if (*dim != pass->along && pass->shape[*dim] > 1) return *dim;
  }
  return FFT_DIMS - 1;
}

static void find_origins(const fft_machine *machine, fft_job *job) {
  static const int64_t bases[] = {[FFT_X] = FFT_X_RE,
                                  [FFT_Y] = FFT_Y_RE,
                                  [FFT_WORKSPACE] = FFT_ARRAYS,
                                  [FFT_TABLE] = FFT_CONSTANTS};
  for (int32_t i = 0; i < FFT_SIDES; i++) {
    const fft_side *side = &job->pass.sides[i];
    const int64_t bytes = side->offset * machine->real_bytes;
    job->origins[i][0] = (fft_origin){bases[side->place], bytes};
    job->origins[i][1] = (fft_origin){bases[side->place] + (side->form == FFT_PLANAR),
                                      bytes + job->lines.ports[i].im_offset};
  }
}

static bool add_phases(const tenon_host *host, const fft_machine *machine, fft_schedule *made) {
  fft_job *const end = made->jobs + made->job_count;
  const bool has_pairs = fft_packing_of(&made->jobs->pass) == FFT_PAIRED ||
                         fft_packing_of(&end[-1].pass) == FFT_PAIRED;
  for (fft_job *job = made->jobs; job < end; job++) {
    const bool is_part = job->pass.shape[FFT_DIMS - 2] * job->pass.shape[FFT_DIMS - 1] > 1;
    order_dims(is_part ? &job->pass : &made->jobs->pass, has_pairs, job->order);
    if (!is_part && !has_pairs)
      bring_batch_inward(&made->jobs->pass, host->thread_count, job->order);
    fft_choose_method(machine, nearest_dim(&job->pass, job->order), &made->table, job);
    find_origins(machine, job);
    job->kernel = machine->real_bytes == 8 ? machine->kernels->fft_f64 : machine->kernels->fft_f32;
    made->buffers_bytes =
        tenon_max(made->buffers_bytes, 2 * job->lines.buffer_vectors * machine->vector_bytes);
  }
  fft_choose_phases(host, machine, made);
  made->is_one_chunk = true;
  for (const fft_phase *phase = made->phases; phase < made->phases + made->phase_count; phase++) {
    made->is_one_chunk &= phase->chunk_count == 1 && phase->jobs->pass.axes != 0;
    if (!fft_make_chunks(machine, phase)) return false;
  }
  return true;
}

static bool align(fft_table *table) {
  const int64_t bytes = table->reals * tenon_dtype_size(table->dtype);
  if (table->has_failed || bytes == 0) return !table->has_failed;
  void *values = aligned_alloc(64, tenon_round_up(bytes, 64));
  if (values != nullptr) memcpy(values, table->values, bytes);
  free(table->values);
  table->values = values;
  return values != nullptr;
}

// A tiny transform whose rows are not whole vectors does better with narrower ones, down to two
// lanes: the lines that are left over cost more than all the others.
static fft_machine choose_machine(const tenon_step *step) {
  static const vector_kernels *const narrower[] = {
#ifdef __x86_64__
      &vector_kernels_avx2,
#endif
      &vector_kernels_generic};
  const tenon_fft_attrs *attrs = step->node->attrs;
  const tenon_fft_layout bins = tenon_fft_side(attrs, attrs->kind != TENON_FFT_REAL_INVERSE);
  const int64_t size = tenon_dtype_size(step->node->inputs[0]->type.dtype);
  const vector_kernels *kernels = variant_of(step)->kernels;
  for (int32_t i = 0; i < TENON_COUNT(narrower); i++) {
    const int64_t lanes = INT64_C(2) * kernels->lanes / size;
    if (narrower[i]->lanes < kernels->lanes && lanes > 2 &&
        bins.shape[FFT_LAST_AXIS] % lanes != 0 && bins.elements <= TINY_VECTORS * lanes)
      kernels = narrower[i];
  }
  return (fft_machine){size, INT64_C(4) * kernels->lanes, INT64_C(2) * kernels->lanes / size,
                       kernels};
}

tenon_status fft_prepare(tenon_step *step) {
  const tenon_dtype dtype = step->node->inputs[0]->type.dtype;
  const fft_machine machine = choose_machine(step);
  const fft_strategy strategy = choose_strategy(step->node->attrs);
  fft_table table = {dtype};
  fft_plan plan;
  fft_make_plan(step->node->attrs, &strategy, &table, &plan);
  fft_schedule *made =
      calloc(1, sizeof *made + plan.pass_count * (sizeof(fft_job) + sizeof(fft_phase)));
  if (made == nullptr) {
    free(table.values);
    return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  }
  step->state = made;
  made->table = table;
  made->piece_kernel =
      dtype == TENON_F64 ? machine.kernels->fft_piece_f64 : machine.kernels->fft_piece_f32;
  made->job_count = plan.pass_count;
  made->phases = (fft_phase *)(made->jobs + made->job_count);
  for (int32_t i = 0; i < plan.pass_count; i++) made->jobs[i].pass = plan.passes[i];
  if ((plan.pass_count > 0 && !add_phases(step->host, &machine, made)) || !align(&made->table))
    return step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");

  int64_t threads = 1;
  for (int32_t i = 0; i < made->phase_count; i++)
    threads = tenon_max(threads, made->phases[i].threads);
  made->arrays_bytes = plan.workspace_reals * machine.real_bytes;
  made->buffers_bytes = cpu_scratch_bytes(made->buffers_bytes, (int32_t)threads);
  step->workspace_bytes = made->arrays_bytes + threads * made->buffers_bytes;
  return TENON_OK;
}
