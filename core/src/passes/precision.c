// The precision pass. It rebuilds a function node by node, and puts a convert wherever a value is
// needed in the other width. Those of constants fold away when the function is compiled.
#include "ops/op.h"
#include "passes/profile.h"

// The new function's counterparts of one old value, each made when it is first needed.
typedef struct counterparts {
  const tenon_value *wide, *narrow;
} counterparts;

typedef struct narrowing {
  tenon_convert_options options;
  tenon_dtype dtype;  // of all but per-channel weights
  tenon_function *function;
  counterparts *values;
  region scratch;
} narrowing;

static tenon_status add_convert(const narrowing *pass, const tenon_value *input,
                                const tenon_type *to, const tenon_value **out_value) {
  const tenon_convert_attrs attrs = {to->dtype};
  const tenon_node_options options = {TENON_SIZED(tenon_node_options),
                                      .op = "convert",
                                      .inputs = &input,
                                      .input_count = 1,
                                      .attrs = &attrs,
                                      .attrs_size = sizeof attrs,
                                      .quantization = to->quantization};
  return tenon_function_add_node(pass->function, &options, out_value);
}

static tenon_type narrow_type(const narrowing *pass, const tenon_value *old) {
  tenon_type type = old->tensor.type;
  type.dtype = pass->dtype;
  if (!tenon_dtype_in(type.dtype, TENON_DTYPES_QUANTIZED)) return type;
  value_range range = pass->options.profile->ranges[old->index];
  if (old->kind == VALUE_CONSTANT) widen_range(&range, old->tensor.data, old->tensor.elements);
  type.quantization = tenon_choose_quantization(type.dtype, range.low, range.high);
  return type;
}

static tenon_status get_wide(narrowing *pass, const tenon_value *old,
                             const tenon_value **out_value) {
  counterparts *made = &pass->values[old->index];
  if (made->wide == NULL) {
    TENON_TRY(made->narrow != NULL ? add_convert(pass, made->narrow, &old->tensor.type, &made->wide)
                                   : module_import(pass->function->module, old, &made->wide));
  }
  *out_value = made->wide;
  return TENON_OK;
}

static tenon_status get_narrow(narrowing *pass, const tenon_value *old,
                               const tenon_value **out_value) {
  counterparts *made = &pass->values[old->index];
  if (made->narrow == NULL) {
    const tenon_type type = narrow_type(pass, old);
    const tenon_value *wide = NULL;
    if (old->kind == VALUE_PLACEHOLDER && pass->options.narrow_ports && made->wide == NULL) {
      TENON_TRY(
          tenon_module_add_placeholder(pass->function->module, old->name, &type, &made->narrow));
    } else {
      TENON_TRY(get_wide(pass, old, &wide));
      TENON_TRY(add_convert(pass, wide, &type, &made->narrow));
    }
  }
  *out_value = made->narrow;
  return TENON_OK;
}

static tenon_status get_per_channel(narrowing *pass, const tenon_value *old, int32_t axis,
                                    const tenon_value **out_value) {
  tenon_type type = old->tensor.type;
  float *scales = region_allocate(&pass->scratch, type.shape[axis], sizeof(float));
  if (scales == NULL) return fail_no_memory();
  type.dtype = TENON_QC8;
  type.quantization = (tenon_quantization){.channel_scales = scales, .channel_axis = axis};
  const int64_t stride = tenon_channel_stride(&type);
  for (int64_t channel = 0; channel < type.shape[axis]; channel++) {
    value_range range = {0, 0};
    for (int64_t i = channel * stride; i < old->tensor.elements; i += type.shape[axis] * stride) {
      widen_range(&range, (const float *)old->tensor.data + i, stride);
    }
    scales[channel] = tenon_choose_quantization(TENON_QC8, range.low, range.high).scale;
  }
  const tenon_value *wide = NULL;
  TENON_TRY(get_wide(pass, old, &wide));
  return add_convert(pass, wide, &type, out_value);
}

// `inputs` has the node's quantized factors.
static tenon_status get_integer_bias(narrowing *pass, const tenon_tensor *old,
                                     const tenon_value **inputs) {
  int32_t *codes = region_allocate(&pass->scratch, old->elements, sizeof(int32_t));
  if (codes == NULL) return fail_no_memory();
  for (int64_t i = 0; i < old->elements; i++) {
    const double steps = ((const float *)old->data)[i] / (scale_at(&inputs[0]->tensor.type, 0) *
                                                          scale_at(&inputs[1]->tensor.type, i));
    tenon_narrow(TENON_I32, &steps, 1, &codes[i]);
  }
  return tenon_module_add_constant(pass->function->module,
                                   &(tenon_type){TENON_I32, 1, {old->elements}}, codes, old->bytes,
                                   &inputs[TENON_INPUT_BIAS]);
}

static tenon_status narrow_input(narrowing *pass, const node *old, int32_t index,
                                 const tenon_value **inputs) {
  const tenon_value *input = value_of(old->inputs[index]);
  const bool is_quantized_product =
      old->op->column_axis != NULL && tenon_dtype_in(pass->dtype, TENON_DTYPES_QUANTIZED);
  if (is_quantized_product && index == TENON_INPUT_BIAS)
    return get_integer_bias(pass, &input->tensor, inputs);
  if (is_quantized_product && index == TENON_INPUT_W && pass->options.dtype == TENON_QC8 &&
      input->kind == VALUE_CONSTANT) {
    return get_per_channel(pass, input, old->op->column_axis(&old->abi), &inputs[index]);
  }
  return get_narrow(pass, input, &inputs[index]);
}

// Whether an elementwise node has a constant number that the dtype would make infinite or zero,
// such as the least f32 in an attention mask. Times 0, that would give NaN.
static bool has_unfit_constant(const narrowing *pass, const node *old) {
  for (int32_t i = 0; link_of(old).fn != TENON_FN_COUNT && i < old->abi.input_count; i++) {
    const tenon_tensor *input = old->inputs[i];
    if (input == NULL || input->data == NULL || input->elements != 1 ||
        input->type.dtype != TENON_F32)
      continue;
    const double value = *(const float *)input->data;
    uint16_t bits = 0;
    double rounded = 0;
    tenon_narrow(pass->dtype, &value, 1, &bits);
    tenon_widen(pass->dtype, &bits, 1, &rounded);
    if (rounded != value && (isinf(rounded) || rounded == 0)) return true;
  }
  return false;
}

static bool narrows(const narrowing *pass, const node *old) {
  const uint64_t obstacles =
      tenon_dtype_in(pass->dtype, TENON_DTYPES_QUANTIZED) ? TENON_FEATURE_RESIDUAL : 0;
  return old->inputs[0]->type.dtype == TENON_F32 &&
         tenon_dtype_in(pass->dtype, old->op->narrow_dtypes) &&
         (old->abi.features & (obstacles | TENON_FEATURE_OLD_OUTPUT)) == 0 &&
         !has_unfit_constant(pass, old);
}

static tenon_status rebuild_node(narrowing *pass, const node *old) {
  const bool is_narrow = narrows(pass, old);
  const tenon_value **inputs =
      region_allocate(&pass->scratch, old->abi.input_count, sizeof(tenon_value *));
  if (inputs == NULL) return fail_no_memory();
  for (int32_t i = 0; i < old->abi.input_count; i++) {
    if (old->inputs[i] == NULL) continue;
    TENON_TRY(is_narrow && old->inputs[i]->type.dtype == TENON_F32
                  ? narrow_input(pass, old, i, inputs)
                  : get_wide(pass, value_of(old->inputs[i]), &inputs[i]));
  }
  tenon_node_options options = node_options(old, inputs);
  if (is_narrow) options.quantization = narrow_type(pass, value_of(old->outputs[0])).quantization;
  const tenon_value *outputs[TENON_MAX_OUTPUTS] = {NULL};
  TENON_TRY(tenon_function_add_node(pass->function, &options, outputs));
  for (int32_t i = 0; i < old->abi.output_count; i++) {
    counterparts *made = &pass->values[value_of(old->outputs[i])->index];
    *(is_narrow && old->outputs[i]->type.dtype == TENON_F32 ? &made->narrow : &made->wide) =
        outputs[i];
  }
  return TENON_OK;
}

static tenon_status rebuild(narrowing *pass, const tenon_function *old) {
  pass->values = region_allocate(&pass->scratch, old->module->value_count, sizeof(counterparts));
  if (pass->values == NULL) return fail_no_memory();
  const tenon_value *value = NULL;
  for (const tenon_value *each = old->module->values; each != NULL; each = each->next) {
    if (pass->options.narrow_ports && each->kind == VALUE_PLACEHOLDER &&
        each->tensor.type.dtype == TENON_F32) {
      TENON_TRY(get_narrow(pass, each, &value));
    }
  }
  for (const node *each = old->first; each != NULL; each = each->next)
    TENON_TRY(rebuild_node(pass, each));
  for (const function_output *each = old->outputs; each != NULL; each = each->next) {
    const bool is_narrow =
        pass->options.narrow_ports && each->value->tensor.type.dtype == TENON_F32;
    TENON_TRY(is_narrow ? get_narrow(pass, each->value, &value)
                        : get_wide(pass, each->value, &value));
    TENON_TRY(tenon_function_add_output(pass->function, each->name, value));
  }
  return TENON_OK;
}

tenon_status tenon_function_convert(tenon_function *function, const tenon_convert_options *options,
                                    tenon_function **out_function) {
  narrowing pass = {.function = NULL};
  TENON_TRY(read_sized_struct(options, &pass.options, sizeof pass.options));
  REQUIRE_ARGUMENTS(function != NULL && options != NULL && out_function != NULL);
  const tenon_dtype dtype = pass.options.dtype;
  const tenon_profile *profile = pass.options.profile;
  REQUIRE((uint32_t)dtype < TENON_DTYPE_COUNT &&
              tenon_dtype_in(dtype, TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED),
          "a function can be converted to f16, bf16, qs8, qu8 or qc8");
  const bool quantizes = tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED);
  REQUIRE(!quantizes || (profile != NULL && profile->source == function && profile->run_count > 0),
          "quantizing needs a profile of this function that has seen a sample");
  pass.dtype = dtype == TENON_QC8 ? TENON_QS8 : dtype;

  tenon_function *prepared = NULL;
  tenon_status status = quantizes ? TENON_OK : prepare_for_narrowing(function, &prepared);
  if (status == TENON_OK) status = tenon_module_add_function(function->module, &pass.function);
  if (status == TENON_OK) status = rebuild(&pass, quantizes ? profile->function : prepared);
  if (status == TENON_OK) *out_function = pass.function;
  if (prepared != NULL) tenon_module_destroy(prepared->module);
  region_release(&pass.scratch);
  return status;
}
