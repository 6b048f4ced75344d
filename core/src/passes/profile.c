#include "passes/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "passes/rewrite.h"

void widen_range(value_range *range, const float *values, int64_t count) {
  double ends[] = {range->low, range->high};
  tenon_finite_range(values, count, ends);
  *range = (value_range){ends[0], ends[1]};
}

// A node with a residual cannot be quantized, and what a backend takes is not yet known.
static bool is_plain(const void *argument, const tenon_node *fused) {
  const op_descriptor *op = find_op(fused->op);
  return (fused->features & TENON_FEATURE_RESIDUAL) == 0 && op != &op_chain &&
         op != &op_attention && op != &op_max_pool2d;
}

tenon_status prepare_for_narrowing(const tenon_function *source, tenon_function **out_copy) {
  TENON_TRY(function_copy(source, out_copy));
  TENON_TRY(fold_constants(*out_copy, false));
  TENON_TRY(fuse_nodes(*out_copy, (fusion_filter){is_plain, nullptr}));
  // An input that only dead nodes read is still a port.
  for (const tenon_value *each = (*out_copy)->module->values; each != nullptr; each = each->next) {
    if (each->kind != VALUE_PLACEHOLDER || each->uses > 0) continue;
    const tenon_convert_attrs attrs = {TENON_F32};
    tenon_node_options options = NODE("convert", 1, attrs);
    options.struct_size = sizeof options;
    options.inputs = &each;
    TENON_TRY(tenon_function_add_node(*out_copy, &options, (const tenon_value *[1]){nullptr}));
  }
  return TENON_OK;
}

static double magnitude_of(value_range range) {
  return fmax(-range.low, range.high);
}

// Dividing by the whole excess would put all of it into the weights, whose steps it then wastes.
tenon_status balance_columns(const tenon_profile *profile, const tenon_value *matrix, region *owner,
                             const float **out_divisors, value_range *out_range) {
  enum { LEAST_ROWS = 256 };
  const value_range *columns = profile->columns[matrix->index];
  const int64_t *shape = matrix->tensor.type.shape;
  *out_divisors = nullptr;
  if (columns == nullptr || shape[0] * profile->run_count < LEAST_ROWS) return TENON_OK;
  double usual = 0;
  for (int64_t i = 0; i < shape[1]; i++) usual += 2 * magnitude_of(columns[i]) / (double)shape[1];
  if (magnitude_of(profile->ranges[matrix->index]) <= 1.5 * usual) return TENON_OK;
  float *divisors = region_allocate(owner, shape[1], sizeof *divisors);
  if (divisors == nullptr) return fail_no_memory();
  *out_range = (value_range){0, 0};
  for (int64_t i = 0; i < shape[1]; i++) {
    divisors[i] = (float)pow(fmax(magnitude_of(columns[i]) / usual, 1), 0.75);
    include_value(out_range, columns[i].low / divisors[i]);
    include_value(out_range, columns[i].high / divisors[i]);
  }
  *out_divisors = divisors;
  return TENON_OK;
}

typedef struct probe_name {
  char text[40];
} probe_name;

static probe_name name_probe(const tenon_value *value) {
  probe_name name;
  (void)snprintf(name.text, sizeof name.text, "<profile %" PRId64 ">", value->index);
  return name;
}

static tenon_status add_probe(tenon_profile *profile, tenon_tensor *tensor) {
  const tenon_value *value = value_of(tensor);
  if (tensor == nullptr || tensor->type.dtype != TENON_F32 || value->kind == VALUE_CONSTANT ||
      profile->samples[value->index] != nullptr) {
    return TENON_OK;
  }
  profile->samples[value->index] =
      region_allocate(&profile->function->module->region, tensor->elements, sizeof(float));
  if (profile->samples[value->index] == nullptr) return fail_no_memory();
  return tenon_function_add_output(profile->function, name_probe(value).text, value);
}

static tenon_status watch_columns(tenon_profile *profile, tenon_tensor *matrix) {
  const int64_t index = value_of(matrix)->index;
  if (profile->samples[index] == nullptr) return TENON_OK;
  profile->columns[index] = region_allocate(&profile->function->module->region,
                                            matrix->type.shape[1], sizeof(value_range));
  return profile->columns[index] != nullptr ? TENON_OK : fail_no_memory();
}

// Compiles the function with every f32 value as one more output, and binds all outputs.
static tenon_status start_profile(tenon_profile *profile, tenon_backend *backend) {
  TENON_TRY(prepare_for_narrowing(profile->source, &profile->function));
  tenon_function *function = profile->function;
  tenon_module *module = function->module;
  profile->ranges = region_allocate(&module->region, module->value_count, sizeof(value_range));
  profile->samples = region_allocate(&module->region, module->value_count, sizeof(void *));
  profile->columns = region_allocate(&module->region, module->value_count, sizeof(value_range *));
  if (profile->ranges == nullptr || profile->samples == nullptr || profile->columns == nullptr)
    return fail_no_memory();
  function_output *outputs = function->outputs;
  for (const node *each = function->first; each != nullptr; each = each->next) {
    for (int32_t i = 0; i < each->abi.input_count; i++)
      TENON_TRY(add_probe(profile, each->inputs[i]));
    for (int32_t i = 0; i < each->abi.output_count; i++)
      TENON_TRY(add_probe(profile, each->outputs[i]));
    if (each->op != &op_fully_connected) continue;
    TENON_TRY(watch_columns(profile, each->inputs[TENON_INPUT_X]));
    TENON_TRY(watch_columns(profile, each->outputs[0]));
  }
  TENON_TRY(tenon_compile(function, backend, nullptr, &profile->executable));
  TENON_TRY(tenon_context_create(profile->executable, &profile->context));
  bool is_probe = true;
  for (const function_output *each = function->outputs; each != nullptr; each = each->next) {
    is_probe &= each != outputs;
    const int64_t bytes = each->value->tensor.bytes;
    void *memory = is_probe ? profile->samples[each->value->index]
                            : region_allocate(&module->region, bytes, 1);
    if (memory == nullptr) return fail_no_memory();
    TENON_TRY(tenon_bind_output(profile->context, each->name, memory, bytes));
  }
  function->outputs = outputs;
  return TENON_OK;
}

tenon_status tenon_profile_create(const tenon_function *function, tenon_backend *backend,
                                  tenon_profile **out_profile) {
  REQUIRE_ARGUMENTS(function != nullptr && backend != nullptr && out_profile != nullptr);
  tenon_profile *profile = calloc(1, sizeof *profile);
  if (profile == nullptr) return fail_no_memory();
  profile->source = function;
  const tenon_status status = start_profile(profile, backend);
  if (status != TENON_OK) {
    tenon_profile_destroy(profile);
    profile = nullptr;
  }
  *out_profile = profile;
  return status;
}

void tenon_profile_destroy(tenon_profile *profile) {
  if (profile == nullptr) return;
  tenon_context_destroy(profile->context);
  tenon_executable_destroy(profile->executable);
  if (profile->function != nullptr) tenon_module_destroy(profile->function->module);
  free(profile);
}

tenon_context *tenon_profile_context(tenon_profile *profile) {
  return profile != nullptr ? profile->context : nullptr;
}

tenon_status tenon_profile_run(tenon_profile *profile) {
  REQUIRE_ARGUMENTS(profile != nullptr);
  TENON_TRY(tenon_run(profile->context));
  for (const tenon_value *each = profile->function->module->values; each != nullptr;
       each = each->next) {
    const float *sample = profile->samples[each->index];
    if (sample != nullptr)
      widen_range(&profile->ranges[each->index], sample, each->tensor.elements);
    value_range *columns = profile->columns[each->index];
    for (int64_t row = 0;
         sample != nullptr && columns != nullptr && row < each->tensor.type.shape[0]; row++) {
      for (int64_t i = 0; i < each->tensor.type.shape[1]; i++)
        include_value(&columns[i], *sample++);
    }
  }
  profile->run_count++;
  return TENON_OK;
}
