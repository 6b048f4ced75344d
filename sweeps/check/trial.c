#include "check/trial.h"

#include <string.h>

#include "check/fft_reference.h"
#include "grid/pins.h"

// A copy of a problem with its own list of inputs.
static tenon_status copy_problem(const problem *source, problem *out) {
  *out = *source;
  out->inputs = pool_take(source->owner, source->input_count * (int64_t)sizeof(problem_input));
  if (out->inputs == nullptr) return out_of_memory();
  memcpy(out->inputs, source->inputs, source->input_count * sizeof(problem_input));
  return TENON_OK;
}

static void reset_attribute(problem *changed, const char *name, size_t size) {
  for (int32_t i = 0; i < changed->op->field_count; i++) {
    const tenon_field *field = &changed->op->fields[i];
    if (strcmp(field->name, name) != 0) continue;
    memcpy(changed->attrs.bytes + field->offset,
           (const char *)changed->op->defaults + field->offset, size);
  }
}

static void remove_clamp(problem *changed) {
  reset_attribute(changed, "clamp", 2 * sizeof(double));
}

static tenon_status f32_form(const problem *source, problem *out) {
  TENON_TRY(copy_problem(source, out));
  reset_attribute(out, "to", sizeof(tenon_dtype));
  for (problem_input *input = out->inputs; input < out->inputs + out->input_count; input++) {
    if (input->reals != nullptr) retype(input, TENON_F32, input->reals);
    if (input->role != ROLE_OLD_OUTPUT) continue;
    retype(input, TENON_F32, pool_zeros(out->owner, input->tensor.elements, sizeof(float)));
    if (input->tensor.data == nullptr) return out_of_memory();
  }
  return TENON_OK;
}

// The same values in f64, where `values[i]` lets the caller change input i.
static tenon_status f64_form(const problem *source, problem *out, double **values) {
  TENON_TRY(copy_problem(source, out));
  for (int32_t i = 0; i < out->input_count; i++) {
    problem_input *input = &out->inputs[i];
    if (input->is_absent || input->role == ROLE_MADE) continue;
    values[i] = pool_take(out->owner, input->tensor.elements * (int64_t)sizeof(double));
    if (values[i] == nullptr) return out_of_memory();
    tenon_widen(input->tensor.type.dtype, input->tensor.data, input->tensor.elements, values[i]);
    retype(input, TENON_F64, values[i]);
  }
  return TENON_OK;
}

// Terms have mean zero if one of their factors does, and no factor is chosen by the grid.
static bool has_zero_mean_terms(const problem *drawn) {
  bool zero_mean = false;
  for (const problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count;
       input++) {
    if (input->role == ROLE_FACTOR && input->is_pinned) return false;
    zero_mean |= input->role == ROLE_FACTOR && input->is_zero_mean && !input->repeats;
  }
  return zero_mean;
}

// docs/checking.md derives these. A unit is one rounding of the sum of the terms' magnitudes.
static constexpr int32_t EXTRA_ROUNDINGS = 3;
static constexpr int32_t SMALL_SUM_UNITS = 4;
static constexpr int32_t ADDEND_WEIGHT = 4;

static double worst_units(const problem *drawn) {
  return (double)drawn->terms + EXTRA_ROUNDINGS;
}

static double bound_units(const problem *drawn) {
  const double likely = sqrt((double)drawn->terms) + SMALL_SUM_UNITS;
  return has_zero_mean_terms(drawn) ? fmin(likely, worst_units(drawn)) : worst_units(drawn);
}

static void scale_to_bounds(trial *made, double *magnitudes) {
  const problem *drawn = &made->problem;
  const tenon_dtype dtype = drawn->outputs[0].type.dtype;
  const double unit = dtype == TENON_F64 ? 0x1p-52 : 0x1p-24;
  const double relative = expm1(bound_units(drawn) * unit);
  // Each operation may underflow, and the bf16 dot product flushes subnormals.
  const double absolute = worst_units(drawn) * (dtype == TENON_BF16 ? 0x1p-126 : 0x1p-150);
  for (int64_t i = 0; i < drawn->outputs[0].elements; i++) {
    // With an infinite term, the result is an infinity, NaN or a clamp's end, and is exact.
    if (!isfinite(magnitudes[i]))
      magnitudes[i] = -0.0;
    else
      magnitudes[i] = magnitudes[i] > 0 ? magnitudes[i] * relative + absolute : 0;
  }
  made->bounds = magnitudes;
}

static tenon_status reference_in_f64(trial *made, tenon_backend *interpreter, bool wants_bounds) {
  const problem *drawn = &made->problem;
  const tenon_tensor *y = &drawn->outputs[0];
  double **values = pool_zeros(&made->owner, drawn->input_count, sizeof(double *));
  void *rounded = pool_take(&made->owner, y->bytes);
  if (values == nullptr || rounded == nullptr) return out_of_memory();
  problem wide;
  TENON_TRY(f64_form(drawn, &wide, values));
  TENON_TRY(run_reference(&wide, interpreter, made->reference));
  made->unrounded = made->reference[0];
  tenon_narrow(y->type.dtype, made->unrounded, y->elements, rounded);
  made->reference[0] = rounded;
  if (!wants_bounds) return TENON_OK;

  // An addend is in every partial sum, so its roundings do not shrink as those of terms do.
  const double addend_weight = fmin(ADDEND_WEIGHT, worst_units(drawn) / bound_units(drawn));
  for (int32_t i = 0; i < wide.input_count; i++) {
    const input_role role = wide.inputs[i].role;
    const double weight = role == ROLE_ADDEND ? addend_weight : role != ROLE_OLD_OUTPUT;
    for (int64_t j = 0; values[i] != nullptr && j < wide.inputs[i].tensor.elements; j++) {
      values[i][j] = fabs(values[i][j]) * weight;
    }
  }
  remove_clamp(&wide);
  void *magnitudes[TENON_MAX_OUTPUTS] = {nullptr};
  TENON_TRY(run_reference(&wide, interpreter, magnitudes));
  scale_to_bounds(made, magnitudes[0]);
  return TENON_OK;
}

static bool has_pinned_values(const problem *drawn) {
  for (const problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count;
       input++) {
    if (input->is_pinned && input->tensor.elements > 0 &&
        tenon_dtype_in(input->tensor.type.dtype,
                       ~(TENON_DTYPE_BIT(TENON_I32) | TENON_DTYPE_BIT(TENON_I64))))
      return true;
  }
  return false;
}

static tenon_status compute_reference(const sweep_case *tried, const trial_options *options,
                                      trial *made) {
  problem *drawn = &made->problem;
  const bool is_sum =
      drawn->judge == JUDGE_SUM && tenon_dtype_in(drawn->outputs[0].type.dtype, TENON_DTYPES_FLOAT);
  made->is_exact =
      !is_sum || (drawn->kind == DATA_EXACT && !drawn->never_exact && !has_pinned_values(drawn));
  const bool wants_bounds = is_sum && (!made->is_exact || options->for_transforms);
  if (is_sum && tried->builder->magnitudes == nullptr && tried->builder->bounds == nullptr)
    return reference_in_f64(made, options->interpreter, wants_bounds);
  TENON_TRY(run_reference(drawn, options->interpreter, made->reference));
  if (!wants_bounds) return TENON_OK;
  double *magnitudes =
      pool_take(&made->owner, drawn->outputs[0].elements * (int64_t)sizeof(double));
  if (magnitudes == nullptr) return out_of_memory();
  if (tried->builder->bounds != nullptr) {
    const tenon_tensor *y = &drawn->outputs[0];
    tenon_widen(y->type.dtype, made->reference[0], y->elements, magnitudes);
    tried->builder->bounds(drawn, magnitudes);
    for (int64_t i = 0; i < y->elements; i++)
      magnitudes[i] = isfinite(magnitudes[i]) ? magnitudes[i] : 0;
    made->bounds = magnitudes;
    return TENON_OK;
  }
  TENON_TRY(tried->builder->magnitudes(tried, drawn, magnitudes));
  scale_to_bounds(made, magnitudes);
  return TENON_OK;
}

// Runs the f32 form where the limit or the result's quantization needs it.
static tenon_status run_unconverted(const sweep_case *tried, tenon_backend *interpreter,
                                    trial *made) {
  problem *drawn = &made->problem;
  const tenon_tensor *y = &drawn->outputs[0];
  const bool needs_range = tenon_dtype_in(y->type.dtype, TENON_DTYPES_QUANTIZED) &&
                           case_setting(tried, drawn->op->outputs[0], true) == nullptr;
  const bool is_narrow = y->type.dtype != TENON_F32 || tried->dtype != TENON_F32;
  if (!drawn->has_f32_form || !(needs_range || (made->limit >= 0 && is_narrow))) return TENON_OK;
  problem plain;
  void *results[TENON_MAX_OUTPUTS] = {nullptr};
  TENON_TRY(f32_form(drawn, &plain));
  // A range that ends where the clamp does would leave the clamp untested.
  if (drawn->kind == DATA_EXACT) remove_clamp(&plain);
  TENON_TRY(run_reference(&plain, interpreter, results));
  made->unconverted = results[0];
  if (!needs_range) return TENON_OK;
  double range[2] = {0, 0};
  tenon_finite_range(results[0], y->elements, range);
  drawn->result_quantization = tenon_choose_quantization(y->type.dtype, range[0], range[1]);
  return problem_infer(drawn);
}

TENON_VECTORIZED static void measure_loss(trial *made) {
  enum { CHUNK = 1024 };
  const tenon_tensor *y = &made->problem.outputs[0];
  const bool is_quantized = tenon_dtype_in(y->type.dtype, TENON_DTYPES_QUANTIZED);
  const double scale = is_quantized ? y->type.quantization.scale : 1;
  const float *unconverted = made->unconverted;
  made->loss = y->type.dtype == TENON_F32 && unconverted == nullptr ? -1 : 0;
  double values[CHUNK];
  for (int64_t first = 0; unconverted != nullptr && made->limit >= 0 && first < y->elements;
       first += CHUNK) {
    const int64_t count = tenon_min(y->elements - first, CHUNK);
    tenon_widen(y->type.dtype,
                (const char *)made->reference[0] + first * tenon_dtype_size(y->type.dtype), count,
                values);
    const double known = made->loss;
    int64_t larger = 0;
    for (int64_t i = 0; i < count; i++) {
      values[i] =
          fabs((values[i] - y->type.quantization.zero_point) * scale - unconverted[first + i]);
      larger += values[i] > known;
    }
    for (int64_t i = 0; larger > 0 && i < count; i++) made->loss = fmax(made->loss, values[i]);
  }
}

static tenon_status read_expected(const sweep_case *tried, trial *made) {
  for (int32_t i = 0; i < made->problem.output_count; i++) {
    const cJSON *pin = find_pin(tried->expect, tried->op->outputs[i]);
    if (pin == nullptr) continue;
    made->expected[i] = pool_take(&made->owner, made->problem.outputs[i].bytes);
    if (made->expected[i] == nullptr) return out_of_memory();
    TENON_TRY(pin_read(tried->scope, pin, &made->problem.outputs[i], made->expected[i]));
  }
  return TENON_OK;
}

// Real data in a narrow format reaches the backends through the precision pass, unless the grid
// fixes something that the pass would choose. The reference does not, so the pass is checked too.
static tenon_status build_graph(const sweep_case *tried, tenon_backend *interpreter, trial *made) {
  const problem *drawn = &made->problem;
  bool converts = drawn->takes_pass && drawn->kind == DATA_REAL && tried->inputs == nullptr &&
                  tenon_dtype_in(tried->dtype, TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED);
  for (int32_t i = 0; i < tried->setting_count; i++) {
    converts &= !tried->settings[i].has_quantization && !tried->settings[i].distribution.bits;
  }
  if (drawn->storage != nullptr) drawn = &drawn->storage->node;
  if (!converts) return graph_build(drawn, made->clones, &made->graph);
  problem plain;
  TENON_TRY(f32_form(drawn, &plain));
  return graph_build_converted(&plain, made->clones, tried->dtype, interpreter, &made->graph);
}

static double tensor_bytes(const problem *described, double *out_elements) {
  double bytes = 0;
  for (int32_t i = 0; i < described->input_count + described->output_count; i++) {
    const tenon_tensor *tensor = i < described->input_count
                                     ? &described->inputs[i].tensor
                                     : &described->outputs[i - described->input_count];
    bytes += (double)tensor->bytes;
    *out_elements += (double)tensor->elements;
  }
  return bytes;
}

// Each tensor is held by the trial and by each clone, whose backend may need as much again. The
// reference holds it in f32 and f64 besides, and an fft's for both kinds of data.
static tenon_status reserve_memory(const problem *described, const trial_options *options) {
  double elements = 0;
  double bytes = tensor_bytes(described, &elements);
  double shared = 0;
  double own = bytes + 16 * elements;
  if (described->storage != nullptr) {
    shared = (double)DATA_KINDS * fft_shared_bytes(described);
    own = shared + 8 * elements;
    bytes = tensor_bytes(&described->storage->node, &elements);
  }
  return workbench_reserve(options->bench, own + 1.5 * bytes * options->clones, shared);
}

static tenon_status draw_fft(const sweep_case *tried, const trial_options *options, trial *made) {
  const tenon_tensor *y = &made->problem.outputs[0];
  TENON_TRY(fft_reference(tried, options, made));
  if (made->limit >= 0 || tried->expect != nullptr) {
    made->reference[0] = pool_take(&made->owner, y->bytes);
    if (made->reference[0] == nullptr) return out_of_memory();
    tenon_narrow(y->type.dtype, made->unrounded, y->elements, made->reference[0]);
  }
  return build_graph(tried, options->interpreter, made);
}

// Backends borrow the constants, so those are drawn where a stray read or any write faults.
static tenon_status draw_guarded(const sweep_case *tried, workbench *bench, trial *made) {
  problem *drawn = &made->problem;
  slot_list *constants = &made->constants;
  for (problem_input *input = drawn->inputs; input < drawn->inputs + drawn->input_count; input++) {
    if (!input->is_constant || input->is_absent) continue;
    if (constants->slots == nullptr)
      constants->slots = pool_take(&made->owner, drawn->input_count * (int64_t)sizeof(slot));
    if (constants->slots == nullptr) return out_of_memory();
    slot *placed = &constants->slots[constants->count];
    *placed = (slot){.role = SLOT_CONSTANT, .bytes = input->tensor.bytes};
    memcpy(placed->name, input->name, sizeof input->name);
    TENON_TRY(slots_place(placed, 1, misalignment(drawn, &input->tensor), bench, constants->count++,
                          nullptr));
    input->storage = placed->data;
  }
  TENON_TRY(problem_draw(tried, drawn));
  for (int32_t i = 0; i < constants->count; i++) slot_seal(&constants->slots[i]);
  return TENON_OK;
}

static tenon_status draw_plain(const sweep_case *tried, const trial_options *options, trial *made) {
  TENON_TRY(draw_guarded(tried, options->bench, made));
  TENON_TRY(run_unconverted(tried, options->interpreter, made));
  TENON_TRY(build_graph(tried, options->interpreter, made));
  const tenon_status status = compute_reference(tried, options, made);
  made->is_refused = status == TENON_INVALID && tried->expects_error;
  return made->is_refused ? TENON_OK : status;
}

static tenon_status widen_expected(trial *made) {
  const tenon_tensor *y = &made->problem.outputs[0];
  double *wide = pool_take(&made->owner, y->elements * (int64_t)sizeof(double));
  if (wide == nullptr) return out_of_memory();
  tenon_widen(y->type.dtype, made->expected[0], y->elements, wide);
  made->wide_expected = wide;
  return TENON_OK;
}

tenon_status trial_create(const sweep_case *tried, const trial_options *options, trial *out) {
  *out =
      (trial){.clones = options->clones, .limit = options->kind == DATA_REAL ? tried->limit : -1};
  TENON_TRY(problem_describe(tried, options->seed, options->kind,
                             workbench_budget(options->bench) / COPIES_OF_SCALES, &out->owner,
                             &out->problem));
  out->seed = out->problem.random;
  TENON_TRY(reserve_memory(&out->problem, options));
  const bool is_fft = out->problem.judge == JUDGE_FFT;
  TENON_TRY(is_fft ? draw_fft(tried, options, out) : draw_plain(tried, options, out));
  if (out->is_refused) return TENON_OK;
  measure_loss(out);
  TENON_TRY(read_expected(tried, out));
  return is_fft && out->expected[0] != nullptr ? widen_expected(out) : TENON_OK;
}

void trial_free(trial *freed) {
  tenon_module_destroy(freed->graph.module);
  for (int32_t i = 0; i < freed->constants.count; i++) slot_free(&freed->constants.slots[i]);
  pool_free(&freed->owner);
}

bool trial_is_pinned(const trial *asked) {
  for (int32_t i = 0; i < asked->problem.input_count; i++) {
    const problem_input *input = &asked->problem.inputs[i];
    if (!input->is_pinned && input->tensor.elements > 0) return false;
  }
  return true;
}
