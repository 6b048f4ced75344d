// The transform's rows: the passes of its plan, as launches of kernels/fft.cl.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "fft_strategy.h"
#include "operators.h"

static const unsigned char fft_values_cl[] = {
#embed "kernels/fft_values.cl"
    , 0};
static const unsigned char fft_butterflies_h[] = {
#embed "../common/fft_butterflies.h"
    , 0};
static const unsigned char fft_cl[] = {
#embed "kernels/fft.cl"
    , 0};

static_assert(FFT_PARAM_DIMS == FFT_DIMS && sizeof(fft_params[2]) <= MAX_PARAMS_SIZE);
static_assert(FFT_FORM_PLANAR == FFT_PLANAR && FFT_FORM_REAL == FFT_REAL);

enum { MOST_KEPT_TWIDDLES = 512 };
// In fft_places.
enum { FIRST_SIDE_OPERAND = 2, OPERANDS_OF_PASS = 4 };

typedef struct fft_variant {
  int64_t local_bytes;  // or 0 for what the device reports
  bool meets;
} fft_variant;

static tile_limits limits_of(const tenon_step *step) {
  const device *on = step->instance;
  const fft_variant *variant = step->kernel->data;
  const bool is_large = variant->local_bytes > 0;
  return (tile_limits){
      .value_bytes = INT64_C(2) * tenon_dtype_size(step->node->inputs[0]->type.dtype),
      .local_bytes = is_large ? variant->local_bytes : tenon_min(on->local_bytes, 48 << 10),
      .group_size = is_large ? on->max_group_size : usual_group_size(on),
      .compute_units = on->compute_units,
      .meets = variant->meets,
      // Three lengths hardly leave a program to share.
      .is_fixed = is_large && ((const tenon_fft_attrs *)step->node->attrs)->lengths.count == 3};
}

// A launch that passes are being added to.
typedef struct draft {
  launch made;
  fft_params params[2];
  int32_t pass_count;
  int64_t slots, kept_twiddles, most_items;
} draft;

static void add_list(draft *changed, const char *name, const int32_t *first, size_t step,
                     int32_t count) {
  add_options(&changed->made, " -D%s%d=", name, changed->pass_count);
  for (int32_t i = 0; i < count; i++)
    add_options(&changed->made, "%d,", first[i * step / sizeof *first]);
}

// Dimensions outside the tile cost little, so programs have a few, and serve more shapes.
static int32_t built_dims(const fft_tile *tile) {
  return (int32_t)tenon_max(tile->dim_count, 3);
}

static void describe_program(const fft_pass *pass, const fft_tile *tile,
                             const int32_t *twiddle_starts, int32_t kept_twiddles, draft *made) {
  int32_t extents[FFT_DIMS];
  uint32_t axes = 0;
  for (int32_t dim = 0; dim < FFT_DIMS; dim++) {
    extents[dim] = (int32_t)tenon_max(tile->dims[dim].extent, 1);
    axes |= tile->dims[dim].is_axis ? fft_axis_bit(dim) : 0;
  }
  const int32_t sizes[] = {built_dims(tile),  (int32_t)axes,     tile->digit_count,
                           tile->stage_count, pass->has_factors, (int32_t)tile->size,
                           kept_twiddles};
  add_list(made, "SIZES", sizes, sizeof(int32_t), TENON_COUNT(sizes));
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
  fft_params params = {.tiles = tile->groups,
                       .loaded = pass->loaded,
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

static void add_pass(const fft_pass *pass, const tile_limits *limits, tile_choice choice,
                     fft_table *table, draft *to) {
  fft_tile tile;
  tile_choose(pass, limits, choice, &tile);
  tile_pad(limits, &tile);
  fft_params *params = &to->params[to->pass_count];
  *params = describe_pass(pass, &tile, table->dtype);
  params->twiddles = table->reals;
  int32_t twiddle_starts[TILE_MAX_STAGES];
  for (int32_t i = 0; i < tile.stage_count; i++) {
    const int64_t radix = tile.digits[tile.stages[i]].radix;
    const int64_t rest = tile.digits[tile.stages[i]].in_weight;
    const fft_twiddles wanted = {radix * rest, radix - 1, rest > 1 ? rest : 0, .first_row = 1};
    twiddle_starts[i] = (int32_t)(fft_add_twiddles(table, wanted) - params->twiddles) / 2;
  }
  // The work-groups that meet have room for their twiddles beyond their limit.
  const int64_t twiddles = (table->reals - params->twiddles) / 2;
  const bool are_kept =
      tile.stage_count > 1 && twiddles <= MOST_KEPT_TWIDDLES &&
      (limits->meets || (tile.slots + twiddles + 1) * limits->value_bytes <= limits->local_bytes);
  describe_program(pass, &tile, twiddle_starts, are_kept ? (int32_t)twiddles : 0, to);
  operand *sides = &to->made.operands[FIRST_SIDE_OPERAND + to->pass_count++ * OPERANDS_OF_PASS];
  set_operands(&pass->sides[FFT_FROM], sides);
  set_operands(&pass->sides[FFT_TO], sides + 2);
  to->made.groups = tenon_max(to->made.groups, tile.groups);
  to->made.group_size = tenon_max(to->made.group_size, tile.group_size);
  to->most_items = tenon_min(to->most_items, tile.most_items);
  to->slots = tenon_max(to->slots, tile.slots);
  to->kept_twiddles = tenon_max(to->kept_twiddles, are_kept ? twiddles : 0);
}

static void fix_params(draft *changed) {
  enum { WORDS = sizeof(fft_params) / sizeof(int64_t) };
  int64_t words[2 * WORDS];
  memcpy(words, changed->params, sizeof words);
  add_options(&changed->made, " -DFIXED_PARAMS=");
  for (int32_t i = 0; i < changed->pass_count * WORDS; i++)
    add_options(&changed->made, "%" PRId64 ",", words[i]);
}

// One launch, for the pass `first` and any that meets it.
static tenon_status plan_passes(tenon_step *step, const fft_plan *plan, const fft_pass *first,
                                tile_choice choice, fft_table *table) {
  const tile_limits limits = limits_of(step);
  draft next = {{.program.sources = {fft_values_cl, fft_butterflies_h, fft_cl},
                 .kernel = "fft",
                 .operands = {{limits.meets ? OPERAND_COPIED_TABLE : OPERAND_TABLE},
                              {limits.meets ? OPERAND_COUNTERS : OPERAND_NONE}}},
                .most_items = limits.group_size};
  launch *made = &next.made;
  add_common_options(made, step->node, table->dtype, plan->workspace_reals);
  for (int32_t i = 0; i <= limits.meets; i++) add_pass(first + i, &limits, choice, table, &next);
  made->group_size = tenon_min(made->group_size, next.most_items);
  add_options(made, " -DPASSES=%d -DHAS_COUNTERS=%d -DSLOTS=%d -DMOST_KEPT=%d -DGROUP_SIZE=%d",
              next.pass_count, limits.meets, (int)next.slots, (int)next.kept_twiddles,
              (int)made->group_size);
  if (limits.is_fixed) fix_params(&next);
  // One program then serves planar sides too.
  made->least_buffers = limits.is_fixed ? 0 : 6;
  return plan_launch(step, made, next.params, next.pass_count * sizeof(fft_params));
}

static fft_schedule schedule_of(const tenon_step *step) {
  const tile_limits limits = limits_of(step);
  return fft_choose_schedule(step->node->attrs, &limits);
}

static tenon_status prepare(tenon_step *step) {
  const fft_schedule schedule = schedule_of(step);
  fft_table table = {step->node->inputs[0]->type.dtype};
  fft_plan plan;
  fft_make_plan(step->node->attrs, &schedule.strategy, &table, &plan);
  step->workspace_bytes = plan.workspace_reals * tenon_dtype_size(table.dtype);
  const bool meets = limits_of(step).meets;
  tenon_status status = TENON_OK;
  for (int32_t i = 0; i < plan.pass_count && status == TENON_OK; i += 1 + meets)
    status = plan_passes(step, &plan, &plan.passes[i], schedule.choice, &table);
  // No buffer may be empty.
  if (table.reals == 0) fft_add_twiddles(&table, (fft_twiddles){1, 1, 1});
  const int64_t bytes = table.reals * tenon_dtype_size(table.dtype);
  if (status == TENON_OK && table.has_failed)
    status = step->host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  if (status == TENON_OK)
    status = (meets ? plan_copied_table : plan_table)(step, table.values, bytes);
  free(table.values);
  return status;
}

static double estimate(const tenon_step *step) {
  return schedule_of(step).time;
}

static const char *refuse(const tenon_step *step) {
  const bool is_wide = step->node->inputs[0]->type.dtype == TENON_F64;
  return is_wide && !((const device *)step->instance)->has_f64 ? "the device has no f64" : nullptr;
}

static const char *refuse_unless_two_passes(const tenon_step *step) {
  return isinf(estimate(step)) ? "it takes only small transforms of two passes" : refuse(step);
}

int32_t fft_rows(const device *on, tenon_kernel *rows) {
  // NVIDIA's compute capability 9 has 227 KB of local memory, though its driver reports 48 KB.
  static const fft_variant variants[] = {{0}, {224 << 10}, {208 << 10, .meets = true}};
  static const char *const names[] = {"standard", "large-local", "one-launch"};
  const int32_t count = on->nvidia_generation == 9 ? TENON_COUNT(variants) : 1;
  for (int32_t i = 0; i < count; i++) {
    rows[i] = (tenon_kernel){.name = names[i],
                             .op = "fft",
                             .dtypes = FFT_DTYPES,
                             .features = FFT_FEATURES,
                             .numerics = TENON_NUMERICS_TRANSFORM,
                             .data = &variants[i],
                             .refuse = variants[i].meets ? refuse_unless_two_passes : refuse,
                             .cost = estimate,
                             .prepare = prepare};
  }
  return count;
}
