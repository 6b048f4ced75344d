// The precision pass. It rebuilds a function node by node, and puts a convert wherever a value is
// needed in the other width. Those of constants fold away when the function is compiled.
#include "passes/profile.h"
#include "passes/rewrite.h"
#include "passes/weights.h"

// The new function's counterparts of one old value, each made when it is first needed.
typedef struct counterparts {
  const tenon_value *wide, *narrow;
  // The others are for quantizing.
  const tenon_value *picked_from;  // codes that hold all of its values, so that their steps fit it
  const tenon_value *balanced;     // narrow, with each column over its divisor
  const float *divisors;
  bool is_factor, is_output, is_of_attention;
} counterparts;

typedef struct narrowing {
  tenon_convert_options options;
  tenon_dtype dtype;  // of all but per-channel weights
  tenon_function *function;
  counterparts *values;
  region scratch;
} narrowing;

// For an operator with one result.
static tenon_status add_node(const narrowing *pass, tenon_node_options options,
                             const tenon_value *const *inputs, const tenon_value **out_value) {
  options.struct_size = sizeof options;
  options.inputs = inputs;
  return tenon_function_add_node(pass->function, &options, out_value);
}

static tenon_status add_convert(const narrowing *pass, const tenon_value *input,
                                const tenon_type *to, const tenon_value **out_value) {
  const tenon_convert_attrs attrs = {to->dtype};
  tenon_node_options options = NODE("convert", 1, attrs);
  options.quantization = to->quantization;
  return add_node(pass, options, &input, out_value);
}

static bool is_quantizing(const narrowing *pass) {
  return tenon_dtype_in(pass->dtype, TENON_DTYPES_QUANTIZED);
}

static tenon_quantization steps_for(const narrowing *pass, value_range range) {
  return tenon_choose_quantization(pass->dtype, range.low, range.high);
}

static tenon_type narrow_type(const narrowing *pass, const tenon_value *old) {
  tenon_type type = old->tensor.type;
  type.dtype = pass->dtype;
  if (!is_quantizing(pass)) return type;
  value_range range = pass->options.profile->ranges[old->index];
  if (old->kind == VALUE_CONSTANT) widen_range(&range, old->tensor.data, old->tensor.elements);
  const tenon_value *codes = pass->values[old->index].picked_from;
  type.quantization = codes != nullptr ? codes->tensor.type.quantization : steps_for(pass, range);
  return type;
}

static tenon_status get_wide(narrowing *pass, const tenon_value *old,
                             const tenon_value **out_value) {
  counterparts *made = &pass->values[old->index];
  if (made->wide == nullptr) {
    TENON_TRY(made->narrow != nullptr
                  ? add_convert(pass, made->narrow, &old->tensor.type, &made->wide)
                  : module_import(pass->function->module, old, &made->wide));
  }
  *out_value = made->wide;
  return TENON_OK;
}

static tenon_status get_narrow(narrowing *pass, const tenon_value *old,
                               const tenon_value **out_value) {
  counterparts *made = &pass->values[old->index];
  if (made->narrow == nullptr) {
    const tenon_type type = narrow_type(pass, old);
    const tenon_value *wide = nullptr;
    if (old->kind == VALUE_PLACEHOLDER && pass->options.narrow_ports && made->wide == nullptr) {
      TENON_TRY(
          tenon_module_add_placeholder(pass->function->module, old->name, &type, &made->narrow));
    } else {
      TENON_TRY(get_wide(pass, old, &wide));
      TENON_TRY(add_convert(pass, wide, &type, &made->narrow));
      // Later readers take the codes too, so that a chain can write those alone.
      if (is_quantizing(pass) && !made->is_output && old->producer != nullptr &&
          link_of(old->producer).fn != TENON_FN_COUNT)
        made->wide = nullptr;
    }
  }
  *out_value = made->narrow;
  return TENON_OK;
}

// Multiplies each column of `*matrix` by a factor, or by its reciprocal.
static tenon_status scale_columns(narrowing *pass, const float *factors, bool inverts,
                                  const tenon_value **matrix) {
  const int64_t count = (*matrix)->tensor.type.shape[1];
  float *row = region_allocate(&pass->scratch, count, sizeof *row);
  if (row == nullptr) return fail_no_memory();
  for (int64_t i = 0; i < count; i++) row[i] = inverts ? 1 / factors[i] : factors[i];
  const tenon_value *inputs[] = {*matrix, nullptr};
  TENON_TRY(tenon_module_add_constant(pass->function->module, &(tenon_type){TENON_F32, 1, {count}},
                                      row, count * (int64_t)sizeof *row, &inputs[1]));
  const tenon_elementwise_attrs attrs = {TENON_FN_MUL, 1, 1};
  return add_node(pass, NODE("elementwise", 2, attrs), inputs, matrix);
}

// Gives a product its x, with the columns balanced where that helps.
static tenon_status get_balanced(narrowing *pass, const tenon_value *old,
                                 const tenon_value **out_value, const float **out_divisors) {
  counterparts *made = &pass->values[old->index];
  value_range range = {0, 0};
  if (made->balanced == nullptr && made->narrow == nullptr && made->picked_from == nullptr)
    TENON_TRY(balance_columns(pass->options.profile, old, &pass->scratch, &made->divisors, &range));
  *out_divisors = made->divisors;
  if (made->divisors == nullptr) return get_narrow(pass, old, out_value);
  if (made->balanced == nullptr) {
    const tenon_type type = {pass->dtype, .quantization = steps_for(pass, range)};
    const tenon_value *wide = nullptr;
    TENON_TRY(get_wide(pass, old, &wide));
    TENON_TRY(scale_columns(pass, made->divisors, true, &wide));
    TENON_TRY(add_convert(pass, wide, &type, &made->balanced));
  }
  *out_value = made->balanced;
  return TENON_OK;
}

// For a product with constant weights.
static tenon_status quantize_product(narrowing *pass, const node *old) {
  const tenon_value *x = value_of(old->inputs[TENON_INPUT_X]);
  const tenon_value *y = value_of(old->outputs[0]);
  counterparts *made = &pass->values[y->index];
  const tenon_value *inputs[TENON_INPUT_RESIDUAL + 1] = {nullptr};
  const bool balances = old->op == &op_fully_connected && pass->options.dtype == TENON_QC8;
  balance by = {nullptr, nullptr};
  value_range range = pass->options.profile->ranges[y->index];
  TENON_TRY(balances ? get_balanced(pass, x, inputs, &by.x) : get_narrow(pass, x, inputs));
  if (balances && !made->is_factor && (old->abi.features & TENON_FEATURE_CLAMP) == 0)
    TENON_TRY(balance_columns(pass->options.profile, y, &pass->scratch, &by.y, &range));
  TENON_TRY(quantize_constants(old, pass->options.dtype, by, pass->function->module, inputs));
  tenon_node_options options = node_options(old, inputs);
  options.quantization = steps_for(pass, range);
  const tenon_value *codes = nullptr;
  TENON_TRY(add_node(pass, options, inputs, &codes));
  if (by.y == nullptr) {
    made->narrow = made->picked_from = codes;
    return TENON_OK;
  }
  TENON_TRY(add_convert(pass, codes, &y->tensor.type, &made->wide));
  return scale_columns(pass, by.y, false, &made->wide);
}

// Whether an elementwise node has a constant number that the dtype would make infinite or zero,
// such as the least f32 in an attention mask. Times 0, that would give NaN.
static bool has_unfit_constant(const narrowing *pass, const node *old) {
  for (int32_t i = 0; link_of(old).fn != TENON_FN_COUNT && i < old->abi.input_count; i++) {
    const tenon_tensor *input = old->inputs[i];
    if (input == nullptr || input->data == nullptr || input->elements != 1 ||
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
  const uint64_t obstacles = is_quantizing(pass) ? TENON_FEATURE_RESIDUAL : 0;
  return old->inputs[0]->type.dtype == TENON_F32 &&
         tenon_dtype_in(pass->dtype, old->op->narrow_dtypes) &&
         (old->abi.features & (obstacles | TENON_FEATURE_OLD_OUTPUT)) == 0 &&
         !has_unfit_constant(pass, old) &&
         !pass->values[value_of(old->outputs[0])->index].is_of_attention;
}

static tenon_status rebuild_node(narrowing *pass, const node *old) {
  const bool is_narrow = narrows(pass, old);
  if (is_narrow && is_quantizing(pass) && old->op->column_axis != nullptr &&
      value_of(old->inputs[TENON_INPUT_W])->kind == VALUE_CONSTANT)
    return quantize_product(pass, old);
  if (only_picks(old)) {
    pass->values[value_of(old->outputs[0])->index].picked_from =
        pass->values[value_of(old->inputs[0])->index].picked_from;
  }
  const tenon_value **inputs =
      region_allocate(&pass->scratch, old->abi.input_count, sizeof(tenon_value *));
  if (inputs == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < old->abi.input_count; i++) {
    if (old->inputs[i] == nullptr) continue;
    TENON_TRY(is_narrow && old->inputs[i]->type.dtype == TENON_F32
                  ? get_narrow(pass, value_of(old->inputs[i]), &inputs[i])
                  : get_wide(pass, value_of(old->inputs[i]), &inputs[i]));
  }
  tenon_node_options options = node_options(old, inputs);
  if (is_narrow) options.quantization = narrow_type(pass, value_of(old->outputs[0])).quantization;
  const tenon_value *outputs[TENON_MAX_OUTPUTS] = {nullptr};
  TENON_TRY(tenon_function_add_node(pass->function, &options, outputs));
  for (int32_t i = 0; i < old->abi.output_count; i++) {
    counterparts *made = &pass->values[value_of(old->outputs[i])->index];
    *(is_narrow && old->outputs[i]->type.dtype == TENON_F32 ? &made->narrow : &made->wide) =
        outputs[i];
  }
  return TENON_OK;
}

// An attention stays in f32 among quantized nodes: 8 bits are too few for its weights.
static void mark_values(const narrowing *pass, const tenon_function *old) {
  for (const function_output *each = old->outputs; each != nullptr; each = each->next)
    pass->values[each->value->index].is_output = true;
  for (const node *each = old->first; each != nullptr; each = each->next) {
    const node *first = scoring_product(each);
    if (first != nullptr) {
      pass->values[value_of(first->outputs[0])->index].is_of_attention = true;
      pass->values[value_of(each->outputs[0])->index].is_of_attention = true;
    } else if (each->op->column_axis != nullptr) {
      pass->values[value_of(each->inputs[TENON_INPUT_X])->index].is_factor = true;
    }
  }
}

static tenon_status rebuild(narrowing *pass, const tenon_function *old) {
  pass->values = region_allocate(&pass->scratch, old->module->value_count, sizeof(counterparts));
  if (pass->values == nullptr) return fail_no_memory();
  if (is_quantizing(pass)) mark_values(pass, old);
  const tenon_value *value = nullptr;
  for (const tenon_value *each = old->module->values; each != nullptr; each = each->next) {
    if (pass->options.narrow_ports && each->kind == VALUE_PLACEHOLDER &&
        each->tensor.type.dtype == TENON_F32) {
      TENON_TRY(get_narrow(pass, each, &value));
    }
  }
  for (const node *each = old->first; each != nullptr; each = each->next)
    TENON_TRY(rebuild_node(pass, each));
  for (const function_output *each = old->outputs; each != nullptr; each = each->next) {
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
  narrowing pass = {.function = nullptr};
  TENON_TRY(read_sized_struct(options, &pass.options, sizeof pass.options));
  REQUIRE_ARGUMENTS(function != nullptr && options != nullptr && out_function != nullptr);
  const tenon_dtype dtype = pass.options.dtype;
  const tenon_profile *profile = pass.options.profile;
  REQUIRE((uint32_t)dtype < TENON_DTYPE_COUNT &&
              tenon_dtype_in(dtype, TENON_DTYPES_HALF | TENON_DTYPES_QUANTIZED),
          "a function can be converted to f16, bf16, qs8, qu8 or qc8");
  const bool needs_profile = tenon_dtype_in(dtype, TENON_DTYPES_QUANTIZED);
  REQUIRE(!needs_profile ||
              (profile != nullptr && profile->source == function && profile->run_count > 0),
          "quantizing needs a profile of this function that has seen a sample");
  pass.dtype = dtype == TENON_QC8 ? TENON_QS8 : dtype;

  tenon_function *prepared = nullptr;
  tenon_status status = needs_profile ? TENON_OK : prepare_for_narrowing(function, &prepared);
  if (status == TENON_OK) status = tenon_module_add_function(function->module, &pass.function);
  if (status == TENON_OK) status = rebuild(&pass, needs_profile ? profile->function : prepared);
  if (status == TENON_OK) *out_function = pass.function;
  if (prepared != nullptr) tenon_module_destroy(prepared->module);
  region_release(&pass.scratch);
  return status;
}
