#include "passes/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "passes/passes.h"
#include "status.h"

void widen_range(value_range *range, const float *values, int64_t count) {
  double ends[] = {range->low, range->high};
  tenon_finite_range(values, count, ends);
  *range = (value_range){ends[0], ends[1]};
}

// A node with a residual cannot be quantized, and whether a backend takes chains is not yet known.
static bool is_plain(const void *argument, const tenon_node *fused) {
  return (fused->features & TENON_FEATURE_RESIDUAL) == 0 && strcmp(fused->op, "chain") != 0;
}

tenon_status prepare_for_narrowing(const tenon_function *source, tenon_function **out_copy) {
  TENON_TRY(function_copy(source, out_copy));
  TENON_TRY(fold_constants(*out_copy, false));
  return fuse_nodes(*out_copy, (fusion_filter){is_plain, NULL});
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
  if (tensor == NULL || tensor->type.dtype != TENON_F32 || value->kind == VALUE_CONSTANT ||
      profile->samples[value->index] != NULL) {
    return TENON_OK;
  }
  profile->samples[value->index] =
      region_allocate(&profile->function->module->region, tensor->elements, sizeof(float));
  if (profile->samples[value->index] == NULL) return fail_no_memory();
  return tenon_function_add_output(profile->function, name_probe(value).text, value);
}

// Compiles the function with every f32 value as one more output, and binds all outputs.
static tenon_status start_profile(tenon_profile *profile, tenon_backend *backend) {
  TENON_TRY(prepare_for_narrowing(profile->source, &profile->function));
  tenon_function *function = profile->function;
  tenon_module *module = function->module;
  profile->ranges = region_allocate(&module->region, module->value_count, sizeof(value_range));
  profile->samples = region_allocate(&module->region, module->value_count, sizeof(void *));
  if (profile->ranges == NULL || profile->samples == NULL) return fail_no_memory();
  function_output *outputs = function->outputs;
  for (const node *each = function->first; each != NULL; each = each->next) {
    for (int32_t i = 0; i < each->abi.input_count; i++)
      TENON_TRY(add_probe(profile, each->inputs[i]));
    for (int32_t i = 0; i < each->abi.output_count; i++)
      TENON_TRY(add_probe(profile, each->outputs[i]));
  }
  TENON_TRY(tenon_compile(function, backend, NULL, &profile->executable));
  TENON_TRY(tenon_context_create(profile->executable, &profile->context));
  bool is_probe = true;
  for (const function_output *each = function->outputs; each != NULL; each = each->next) {
    is_probe &= each != outputs;
    const int64_t bytes = each->value->tensor.bytes;
    void *memory = is_probe ? profile->samples[each->value->index]
                            : region_allocate(&module->region, bytes, 1);
    if (memory == NULL) return fail_no_memory();
    TENON_TRY(tenon_bind_output(profile->context, each->name, memory, bytes));
  }
  function->outputs = outputs;
  return TENON_OK;
}

tenon_status tenon_profile_create(const tenon_function *function, tenon_backend *backend,
                                  tenon_profile **out_profile) {
  REQUIRE_ARGUMENTS(function != NULL && backend != NULL && out_profile != NULL);
  tenon_profile *profile = calloc(1, sizeof *profile);
  if (profile == NULL) return fail_no_memory();
  profile->source = function;
  const tenon_status status = start_profile(profile, backend);
  if (status != TENON_OK) {
    tenon_profile_destroy(profile);
    profile = NULL;
  }
  *out_profile = profile;
  return status;
}

void tenon_profile_destroy(tenon_profile *profile) {
  if (profile == NULL) return;
  tenon_context_destroy(profile->context);
  tenon_executable_destroy(profile->executable);
  if (profile->function != NULL) tenon_module_destroy(profile->function->module);
  free(profile);
}

tenon_context *tenon_profile_context(tenon_profile *profile) {
  return profile != NULL ? profile->context : NULL;
}

tenon_status tenon_profile_run(tenon_profile *profile) {
  REQUIRE_ARGUMENTS(profile != NULL);
  TENON_TRY(tenon_run(profile->context));
  for (const tenon_value *each = profile->function->module->values; each != NULL;
       each = each->next) {
    const float *sample = profile->samples[each->index];
    if (sample != NULL) widen_range(&profile->ranges[each->index], sample, each->tensor.elements);
  }
  profile->run_count++;
  return TENON_OK;
}
