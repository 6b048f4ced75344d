// The transform's rows: a launch of kernels/fft.cl for each pass of its plan.
#include <stdlib.h>

#include "fft_strategy.h"
#include "operators.h"

extern const char source_fft_values_cl[], source_fft_butterflies_h[], source_fft_cl[];

_Static_assert(FFT_PARAM_DIMS == FFT_DIMS && sizeof(fft_params) <= MAX_PARAMS_SIZE, "");
_Static_assert(FFT_FORM_PLANAR == FFT_PLANAR && FFT_FORM_REAL == FFT_REAL, "");

enum { MOST_KEPT_TWIDDLES = 512 };

static tile_limits limits_of(const tenon_step *step) {
  const device *on = step->instance;
  const int64_t *large_bytes = step->kernel->data;
  return (tile_limits){
      .value_bytes = INT64_C(2) * tenon_dtype_size(step->node->inputs[0]->type.dtype),
      .local_bytes = large_bytes != NULL ? *large_bytes : tenon_min(on->local_bytes, 48 << 10),
      .group_size = large_bytes != NULL ? on->max_group_size : usual_group_size(on),
      .compute_units = on->compute_units};
}

static void add_list(launch *changed, const char *name, const int32_t *first, size_t step,
                     int32_t count) {
  add_options(changed, " -D%s=", name);
  for (int32_t i = 0; i < count; i++) add_options(changed, "%d,", first[i * step / sizeof *first]);
}

// Dimensions outside the tile cost little, so programs have a few, and serve more shapes.
static int32_t built_dims(const fft_tile *tile) {
  return (int32_t)tenon_max(tile->dim_count, 3);
}

static void describe_program(const fft_pass *pass, const fft_tile *tile,
                             const int32_t *twiddle_starts, launch *made) {
  int32_t extents[FFT_DIMS];
  uint32_t axes = 0;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) {
    extents[dim] = (int32_t)tenon_max(tile->dims[dim].extent, 1);
    axes |= tile->dims[dim].is_axis ? fft_axis_bit(dim) : 0;
  }
  add_options(made, " -DDIMS=%d -DAXES=%u -DDIGITS=%d -DSTAGE_COUNT=%d -DHAS_FACTORS=%d",
              built_dims(tile), axes, tile->digit_count, tile->stage_count, pass->has_factors);
  add_options(made, " -DTILE_SIZE=%d -DSLOTS=%d -DGROUP_SIZE=%d", (int)tile->size, (int)tile->slots,
              (int)tile->group_size);
  const tile_digit *digits = tile->digits;
  add_list(made, "RADICES", &digits->radix, sizeof *digits, tile->digit_count);
  add_list(made, "DIM_OF", &digits->dim, sizeof *digits, tile->digit_count);
  add_list(made, "IN_WEIGHTS", &digits->in_weight, sizeof *digits, tile->digit_count);
  add_list(made, "OUT_WEIGHTS", &digits->out_weight, sizeof *digits, tile->digit_count);
  add_list(made, "PITCHES", &digits->pitch, sizeof *digits, tile->digit_count);
  add_list(made, "STORE_ORDER", tile->store_order, sizeof(int32_t), tile->digit_count);
  add_list(made, "STAGES", tile->stages, sizeof(int32_t), tile->stage_count);
  add_list(made, "TWIDDLE_STARTS", twiddle_starts, sizeof(int32_t), tile->stage_count);
  add_list(made, "EXTENTS", extents, sizeof(int32_t), built_dims(tile));
}

static int64_t bits_of(double value, tenon_dtype dtype) {
  union {
    double wide;
    float narrow;
    int64_t wide_bits;
    int32_t narrow_bits;
  } pun = {value};
  if (dtype == TENON_F64) return pun.wide_bits;
  pun.narrow = (float)value;
  return pun.narrow_bits;
}

static fft_params describe_pass(const fft_pass *pass, const fft_tile *tile, tenon_dtype dtype) {
  fft_params params = {.loaded = pass->loaded,
                       .stored = pass->stored,
                       .real_length = pass->real_length,
                       .scale = bits_of(pass->scale, dtype),
                       .bias = bits_of(pass->bias, dtype),
                       .forms = {pass->sides[FFT_FROM].form, pass->sides[FFT_TO].form},
                       .is_inverse = pass->is_inverse,
                       .drops_ends = (pass->axes & ~fft_axis_bit(pass->along)) == 0};
  for (int32_t side = 0; side < FFT_SIDES; side++) params.offsets[side] = pass->sides[side].offset;
  for (int32_t i = 0; i < FFT_DIMS; i++) {
    const tile_dim *dim = &tile->dims[i];
    params.dims[i] = (fft_dim){make_divisor(1), 1};
    if (i >= tile->dim_count) continue;
    params.dims[i] = (fft_dim){make_divisor(tenon_ceil_div(dim->length, dim->extent)), dim->length,
                               .is_along = dim->source == pass->along};
    for (int32_t side = 0; side < FFT_SIDES; side++)
      params.dims[i].strides[side] = pass->sides[side].strides[dim->source];
  }
  return params;
}

// The real parts of a side, then the imaginary ones: none, unless it is planar.
static void set_operands(const fft_side *side, operand pair[2]) {
  static const operand_kind kinds[] = {OPERAND_INPUT, OPERAND_OUTPUT, OPERAND_WORKSPACE};
  pair[0] = (operand){kinds[side->place], 0};
  pair[1] = side->form == FFT_PLANAR ? (operand){pair[0].kind, 1} : (operand){OPERAND_NONE};
}

static tenon_status plan_pass(tenon_step *step, const fft_pass *pass, int64_t largest,
                              fft_table *table) {
  const tile_limits limits = limits_of(step);
  fft_tile tile;
  tile_choose(pass, &limits, &tile);
  tile_pad(&limits, &tile);
  fft_params params = describe_pass(pass, &tile, table->dtype);
  params.twiddles = table->reals;
  int32_t twiddle_starts[TILE_MAX_STAGES];
  for (int32_t i = 0; i < tile.stage_count; i++) {
    const int64_t radix = tile.digits[tile.stages[i]].radix;
    const int64_t rest = tile.digits[tile.stages[i]].in_weight;
    const fft_twiddles wanted = {radix * rest, radix - 1, rest > 1 ? rest : 0, .first_row = 1};
    twiddle_starts[i] = (int32_t)(fft_add_twiddles(table, wanted) - params.twiddles) / 2;
  }
  launch made = {.program.sources = {source_fft_values_cl, source_fft_butterflies_h, source_fft_cl},
                 .kernel = "fft",
                 .groups = tile.groups,
                 .group_size = tile.group_size,
                 .operands = {[4] = {OPERAND_TABLE}}};
  set_operands(&pass->sides[FFT_FROM], made.operands);
  set_operands(&pass->sides[FFT_TO], made.operands + 2);
  add_common_options(&made, step->node, table->dtype, largest);
  describe_program(pass, &tile, twiddle_starts, &made);
  const int64_t twiddles = (table->reals - params.twiddles) / 2;
  const bool are_kept = tile.stage_count > 2 && twiddles <= MOST_KEPT_TWIDDLES &&
                        (tile.slots + twiddles + 1) * limits.value_bytes <= limits.local_bytes;
  add_options(&made, " -DKEPT_TWIDDLES=%d", are_kept ? (int)twiddles : 0);
  return plan_launch(step, &made, &params, sizeof params);
}

static tenon_status prepare(tenon_step *step) {
  const tile_limits limits = limits_of(step);
  double cost = 0;
  const fft_strategy strategy = fft_choose_strategy(step->node->attrs, &limits, &cost);
  fft_table table = {step->node->inputs[0]->type.dtype};
  fft_plan plan;
  fft_make_plan(step->node->attrs, &strategy, &table, &plan);
  step->workspace_bytes = plan.workspace_reals * limits.value_bytes / 2;
  tenon_status status = TENON_OK;
  for (int32_t i = 0; i < plan.pass_count && status == TENON_OK; i++)
    status = plan_pass(step, &plan.passes[i], plan.workspace_reals, &table);
  // No buffer may be empty.
  if (table.reals == 0) fft_add_twiddles(&table, (fft_twiddles){1, 1, 1});
  if (status == TENON_OK) {
    status = table.has_failed
                 ? step->host->fail(TENON_OUT_OF_MEMORY, "out of memory")
                 : plan_table(step, table.values, table.reals * limits.value_bytes / 2);
  }
  free(table.values);
  return status;
}

static double estimate(const tenon_step *step) {
  const tile_limits limits = limits_of(step);
  double cost = 0;
  (void)fft_choose_strategy(step->node->attrs, &limits, &cost);
  return cost;
}

static const char *refuse(const tenon_step *step) {
  const bool is_wide = step->node->inputs[0]->type.dtype == TENON_F64;
  return is_wide && !((const device *)step->instance)->has_f64 ? "the device has no f64" : NULL;
}

int32_t fft_rows(const device *on, tenon_kernel *rows) {
  // NVIDIA's compute capability 9 has this much local memory, though its driver reports 48 KB.
  static const int64_t large_bytes = 224 << 10;
  rows[0] = (tenon_kernel){.name = "standard",
                           .op = "fft",
                           .dtypes = FFT_DTYPES,
                           .features = FFT_FEATURES,
                           .numerics = TENON_NUMERICS_TRANSFORM,
                           .refuse = refuse,
                           .cost = estimate,
                           .prepare = prepare};
  if (on->nvidia_generation != 9) return 1;
  rows[1] = rows[0];
  rows[1].name = "large-local";
  rows[1].data = &large_bytes;
  return 2;
}
