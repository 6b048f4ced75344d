#include "check/fft_reference.h"

#include <float.h>
#include <string.h>
#include <xxhash.h>

#include "check/view.h"

enum { LANES = 16 };

static int64_t batch_of(const problem *asked) {
  return asked->storage->in.shape[0];
}

double fft_shared_bytes(const problem *described) {
  return (double)described->inputs[0].tensor.bytes +
         (double)described->outputs[0].elements * sizeof(double) +
         (double)batch_of(described) * sizeof(spectrum);
}

// Whether each axis steps over all that the axes with smaller strides cover.
static bool is_nested(const tenon_fft_layout *side) {
  for (int32_t axis = 0; axis < 4 && side->elements > 0; axis++) {
    int64_t covered = 0;
    for (int32_t other = 0; other < 4; other++) {
      if (other != axis && side->strides[other] <= side->strides[axis])
        covered += (side->shape[other] - 1) * side->strides[other];
    }
    if (side->shape[axis] > 1 && side->strides[axis] <= covered) return false;
  }
  return true;
}

// Input elements that share their memory have one value: the last that is written there.
static tenon_status resolve_overlaps(problem *drawn) {
  problem_input *x = &drawn->inputs[0];
  const int64_t bytes = drawn->storage->node.inputs[0].tensor.bytes;
  char *stored = pool_take(drawn->owner, 2 * bytes);
  char *copy = pool_take(drawn->owner, x->tensor.bytes);
  if (stored == nullptr || copy == nullptr) return out_of_memory();
  const view side = layout_view(&drawn->storage->in, x->tensor.type.dtype, stored, stored + bytes);
  view_write(&side, x->tensor.data);
  const void *resolved = view_read(&side, 0, side.values, copy);
  x->is_zero_mean &= memcmp(resolved, x->tensor.data, x->tensor.bytes) == 0;
  x->tensor.data = resolved;
  return TENON_OK;
}

// These values less `bias` at every `period`-th one from the first.
typedef struct values {
  const double *data;
  int64_t count, period;
  double bias;
} values;

typedef struct measures {
  double largest, squares;
  bool is_finite;
} measures;

static inline void measure_one(double value, double unit, double *largest, double *squares,
                               double *others) {
  const double size = fabs(value) <= DBL_MAX ? fabs(value) : 0;
  *largest = size > *largest ? size : *largest;
  *squares += (size * unit) * (size * unit);
  *others += value - value;  // NOLINT(misc-redundant-expression): NaN unless it is finite
}

TENON_VECTORIZED static measures measure(values of, double unit) {
  double bias[LANES];
  double largest[LANES] = {};
  double squares[LANES] = {};
  double others[LANES] = {};
  for (int32_t i = 0; i < LANES; i++) bias[i] = (i & (of.period - 1)) == 0 ? of.bias : 0;
  int64_t at = 0;
  for (; at + LANES <= of.count; at += LANES) {
#pragma GCC unroll 1
    for (int32_t i = 0; i < LANES; i++)
      measure_one(of.data[at + i] - bias[i], unit, &largest[i], &squares[i], &others[i]);
  }
  for (int32_t i = 0; at + i < of.count; i++)
    measure_one(of.data[at + i] - bias[i], unit, &largest[i], &squares[i], &others[i]);
  measures all = {0, 0, true};
  for (int32_t i = 0; i < LANES; i++) {
    all.largest = largest[i] > all.largest ? largest[i] : all.largest;
    all.squares += squares[i];
    all.is_finite &= others[i] == 0;
  }
  return all;
}

// `x` has no values unless rounding errors of the part that is dropped can reach the result.
static spectrum measure_spectrum(values y, values x, double load_scale) {
  const double gain = fabs(load_scale) * sqrt((double)y.count);
  measures out = measure(y, 1);
  measures in = measure(x, gain);
  const double largest = fmax(out.largest, in.largest * gain);
  double unit = 1;
  if (largest > 0x1p200 || (largest > 0 && largest < 0x1p-200)) {
    unit = ldexp(1, -(int)fmax(fmin(logb(largest), 1000), -1000));
    out = measure(y, unit);
    in = measure(x, gain * unit);
  }
  return (spectrum){unit, sqrt(out.squares), out.largest * unit, sqrt(in.squares), out.is_finite};
}

static tenon_status compute(const problem *drawn, tenon_backend *interpreter, pool *scratch,
                            double *y, spectrum *spectra) {
  problem wide = *drawn;
  problem_input x = drawn->inputs[0];
  wide.owner = scratch;
  wide.inputs = &x;
  if (x.tensor.type.dtype != TENON_F64) {
    double *widened = pool_take(scratch, 2 * x.tensor.bytes);
    if (widened == nullptr) return out_of_memory();
    tenon_widen(TENON_F32, x.tensor.data, x.tensor.elements, widened);
    retype(&x, TENON_F64, widened);
  }
  TENON_TRY(run_reference(&wide, interpreter, (void *[TENON_MAX_OUTPUTS]){y}));

  const tenon_fft_attrs *attrs = (const tenon_fft_attrs *)&drawn->attrs;
  const tenon_fft_layout *out = &drawn->storage->out;
  const int64_t batch = batch_of(drawn);
  const bool drops = !out->is_complex && out->shape[1] * out->shape[2] > 1;
  const int64_t x_count = x.tensor.elements / batch;
  const int64_t y_count = drawn->outputs[0].elements / batch;
  for (int64_t i = 0; i < batch; i++) {
    spectra[i] = measure_spectrum(
        (values){y + i * y_count, y_count, out->is_complex ? 2 : 1, attrs->store_bias},
        (values){(const double *)x.tensor.data + i * x_count, drops ? x_count : 0, 1, 0},
        attrs->load_scale);
  }
  return TENON_OK;
}

static cached *find_block(const trial_options *options, const trial *made, bool is_data,
                          int64_t bytes) {
  const problem *drawn = &made->problem;
  const bool has_dtype = is_data || drawn->kind != DATA_EXACT;
  const uint64_t parts[] = {drawn->random, is_data,
                            has_dtype ? drawn->inputs[0].tensor.type.dtype + 1 : 0};
  return workbench_block(options->bench, XXH3_64bits(parts, sizeof parts), bytes);
}

tenon_status fft_reference(const sweep_case *tried, const trial_options *options, trial *made) {
  problem *drawn = &made->problem;
  problem_input *x = &drawn->inputs[0];
  const int64_t batch = batch_of(drawn);
  if (drawn->outputs[0].elements == 0) {
    made->unrounded = pool_take(&made->owner, 0);
    return made->unrounded != nullptr ? problem_draw(tried, drawn) : out_of_memory();
  }
  const int64_t y_count = drawn->outputs[0].elements / batch;
  const int64_t each_bytes = y_count * (int64_t)sizeof(double) + (int64_t)sizeof(spectrum);
  made->overlaps = !is_nested(&drawn->storage->in);
  cached own[2] = {{.bytes = batch * each_bytes}};
  cached *reference = &own[0];
  cached *data = &own[1];
  if (tried->inputs == nullptr && !made->overlaps) {
    reference = find_block(options, made, false, reference->bytes);
    data = find_block(options, made, true, x->tensor.bytes);
  } else {
    reference->data = pool_take(&made->owner, reference->bytes);
  }
  if (reference == nullptr || data == nullptr || reference->data == nullptr) return out_of_memory();
  x->storage = data->data;
  x->is_drawn = data->is_filled;
  TENON_TRY(problem_draw(tried, drawn));
  data->is_filled = true;
  if (made->overlaps) TENON_TRY(resolve_overlaps(drawn));

  // The block may be that of a larger batch.
  double *y = reference->data;
  spectrum *spectra = (spectrum *)(y + reference->bytes / each_bytes * y_count);
  made->unrounded = y;
  made->spectra = spectra;
  if (reference->is_filled) return TENON_OK;
  pool scratch = {nullptr};
  const tenon_status status = compute(drawn, options->interpreter, &scratch, y, spectra);
  pool_free(&scratch);
  reference->is_filled = status == TENON_OK;
  return status;
}
