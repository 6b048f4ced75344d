#include "check/problem.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "check/graph.h"
#include "grid/pins.h"

enum { VALIDATION_ROOM = 4 << 20 };

tenon_type list_type(tenon_dtype dtype, const tenon_list *shape) {
  tenon_type type = {.dtype = dtype, .rank = shape->count};
  memcpy(type.shape, shape->values, sizeof type.shape);
  return type;
}

void retype(problem_input *input, tenon_dtype dtype, const void *data) {
  input->tensor.type.dtype = dtype;
  input->tensor.bytes = input->tensor.elements * tenon_dtype_size(dtype);
  input->tensor.data = data;
}

static distribution usual_distribution(tenon_dtype dtype) {
  if (dtype == TENON_BOOL) return (distribution){0, 1, .levels = 2};
  const bool is_real = tenon_dtype_in(dtype, TENON_DTYPES_FLOAT | TENON_DTYPES_QUANTIZED);
  return (distribution){-1, 1, .bits = !is_real};
}

void *problem_take(problem *owner, int64_t count, size_t size) {
  void *taken = count <= owner->room / (int64_t)size
                    ? pool_take(owner->owner, count * (int64_t)size)
                    : nullptr;
  if (taken != nullptr) return taken;
  (void)tenon_fail(
      TENON_OUT_OF_MEMORY,
      "checking it needs more than %.1f GiB of memory, which this machine cannot spare",
      COPIES_OF_SCALES * (double)count * (double)size * 0x1p-30);
  return nullptr;
}

// Until the data is drawn, every scale is 1.
static tenon_status describe_tensor(problem *owner, tenon_type type, tenon_tensor *out) {
  type.quantization.scale = 1;
  if (type.dtype == TENON_QC8 && type.rank > 0) {
    TENON_TRY(tenon_tensor_describe(
        &(tenon_type){TENON_F32, 1, {type.shape[type.quantization.channel_axis]}}, out));
    float *scales = problem_take(owner, out->elements, sizeof(float));
    if (scales == nullptr) return TENON_OUT_OF_MEMORY;
    for (int64_t i = 0; i < out->elements; i++) scales[i] = 1;
    type.quantization.channel_scales = scales;
  }
  return tenon_tensor_describe(&type, out);
}

tenon_status problem_add(problem *grown, const char *name, const tenon_type *type, input_role role,
                         bool is_constant) {
  if (grown->input_count == grown->input_room) {
    grown->input_room = 2 * grown->input_room + 6;
    problem_input *inputs = pool_take(grown->owner, grown->input_room * (int64_t)sizeof *inputs);
    if (inputs == nullptr) return out_of_memory();
    if (grown->inputs != nullptr)
      memcpy(inputs, grown->inputs, grown->input_count * sizeof *inputs);
    grown->inputs = inputs;
  }
  problem_input *added = &grown->inputs[grown->input_count++];
  *added = (problem_input){.role = role, .is_constant = is_constant, .is_absent = type == nullptr};
  (void)snprintf(added->name, sizeof added->name, "%s", name);
  if (type == nullptr) return TENON_OK;
  // An i32 addend is a quantized real.
  added->distribution =
      usual_distribution(role == ROLE_ADDEND && type->dtype == TENON_I32 ? TENON_F32 : type->dtype);
  return in_context(describe_tensor(grown, *type, &added->tensor), "%s", name);
}

tenon_status problem_infer(problem *checked) {
  graph built = {nullptr};
  const tenon_status status = graph_build(checked, 1, &built);
  checked->output_count = 0;
  while (status == TENON_OK && checked->output_count < TENON_MAX_OUTPUTS &&
         built.outputs[checked->output_count] != nullptr) {
    checked->outputs[checked->output_count] =
        *tenon_value_tensor(built.outputs[checked->output_count]);
    checked->output_count++;
  }
  tenon_module_destroy(built.module);
  return status;
}

static tenon_status fix_quantization(const sweep_case *described, pool *owner,
                                     problem_input *input) {
  const tensor_setting *setting = case_setting(described, input->name, true);
  tenon_type type = input->tensor.type;
  if (setting == nullptr || input->is_absent || !tenon_dtype_in(type.dtype, TENON_DTYPES_QUANTIZED))
    return TENON_OK;
  type.quantization.scale = (float)setting->scale;
  type.quantization.zero_point = (int32_t)setting->zero_point;
  if (type.dtype == TENON_QC8) {
    const int64_t count = type.shape[type.quantization.channel_axis];
    float *scales = pool_take(owner, count * (int64_t)sizeof(float));
    if (scales == nullptr) return out_of_memory();
    for (int64_t i = 0; i < count; i++) scales[i] = type.quantization.scale;
    type.quantization.channel_scales = scales;
  }
  return in_context(tenon_tensor_describe(&type, &input->tensor), "%s", input->name);
}

static tenon_status add_inputs(const sweep_case *described, uint64_t seed, data_kind kind,
                               int64_t room, pool *owner, problem *out) {
  *out = (problem){
      .owner = owner,
      .room = room,
      .op = described->op,
      .attrs = described->attrs,
      .kind = kind,
      .result_quantization.scale = 1,
      .random = XXH3_64bits_withSeed(&described->reference_key, sizeof(uint64_t), seed) + kind};
  const tensor_setting *result = case_setting(described, described->op->outputs[0], true);
  if (result != nullptr) {
    out->result_quantization =
        (tenon_quantization){(float)result->scale, (int32_t)result->zero_point};
  }
  TENON_TRY(described->builder->describe(described, out));
  for (problem_input *input = out->inputs; input < out->inputs + out->input_count; input++) {
    const tensor_setting *setting = case_setting(described, input->name, false);
    if (setting != nullptr) input->distribution = setting->distribution;
    TENON_TRY(fix_quantization(described, owner, input));
  }
  return TENON_OK;
}

tenon_status problem_describe(const sweep_case *described, uint64_t seed, data_kind kind,
                              int64_t room, pool *owner, problem *out) {
  TENON_TRY(add_inputs(described, seed, kind, room, owner, out));
  return problem_infer(out);
}

static bool is_stem(const char *stem, const char *name) {
  const size_t length = strcspn(name, "0123456789");
  return strncasecmp(stem, name, length) == 0 && stem[length] == '\0';
}

const cJSON *find_pin(const cJSON *pins, const char *name) {
  const cJSON *found = nullptr;
  for (const cJSON *pin = pins != nullptr ? pins->child : nullptr; pin != nullptr;
       pin = pin->next) {
    if (strcasecmp(pin->string, name) == 0) return pin;
    if (is_stem(pin->string, name)) found = pin;
  }
  return found;
}

static tenon_status check_name(const problem *described, const char *name, bool inputs,
                               bool outputs) {
  name_hint hint = {.wrong = name};
  for (int32_t i = 0; inputs && i < described->input_count; i++) {
    const problem_input *input = &described->inputs[i];
    if (!input->is_absent && (is_stem(name, input->name) || hint_offer(&hint, input->name)))
      return TENON_OK;
  }
  for (int32_t i = 0; outputs && i < described->output_count; i++) {
    if (hint_offer(&hint, described->op->outputs[i])) return TENON_OK;
  }
  return hint_fail(&hint, inputs ? "input" : "output");
}

static tenon_status check_pins(const sweep_case *checked, const problem *described) {
  for (const tensor_setting *each = checked->settings;
       each < checked->settings + checked->setting_count; each++) {
    TENON_TRY(in_context(check_name(described, each->name, true, !each->has_distribution),
                         each->has_distribution ? "distribution" : "params.quant"));
  }
  for (const cJSON *pin = checked->inputs != nullptr ? checked->inputs->child : nullptr;
       pin != nullptr; pin = pin->next) {
    TENON_TRY(in_context(check_name(described, pin->string, true, false), "inputs"));
  }
  for (const problem_input *input = described->inputs;
       input < described->inputs + described->input_count; input++) {
    const cJSON *pin = input->is_absent ? nullptr : find_pin(checked->inputs, input->name);
    if (pin != nullptr)
      TENON_TRY(in_context(pin_read(checked->scope, pin, &input->tensor, nullptr), "inputs.%s",
                           input->name));
  }
  for (const cJSON *pin = checked->expect != nullptr ? checked->expect->child : nullptr;
       pin != nullptr; pin = pin->next) {
    TENON_TRY(in_context(check_name(described, pin->string, false, true), "expect"));
    const int32_t index =
        hint_offer_all(&(name_hint){.wrong = pin->string}, described->op->outputs);
    TENON_TRY(in_context(pin_read(checked->scope, pin, &described->outputs[index], nullptr),
                         "expect.%s", pin->string));
  }
  return TENON_OK;
}

tenon_status case_validate(const sweep_case *checked, bool *out_impossible) {
  *out_impossible = false;
  if (checked->builder->check != nullptr)
    return in_context(checked->builder->describe(checked, nullptr), "case %.400s", checked->id);
  pool owner = {nullptr};
  problem described;
  tenon_status status =
      problem_describe(checked, 0, DATA_REAL, VALIDATION_ROOM, &owner, &described);
  *out_impossible = status == TENON_INVALID;
  if (status == TENON_OK) status = check_pins(checked, &described);
  // A case that is too large for this machine is skipped when its turn comes.
  if (status == TENON_OUT_OF_MEMORY || (*out_impossible && checked->expects_error))
    status = TENON_OK;
  pool_free(&owner);
  return in_context(status, "case %.400s", checked->id);
}
