#include <stdlib.h>

#include "ops/op.h"
#include "passes/passes.h"

// What evaluating one node takes.
typedef struct evaluation {
  tenon_module *module;
  tenon_executable *executable;
  tenon_context *context;
} evaluation;

static bool must_be_constant(const node *user, int32_t input) {
  return input < 32 && (user->op->constant_inputs >> input & 1) != 0;
}

// Builds a function of `folded` alone, and runs it into new blobs of the node's results.
static tenon_status evaluate(node *folded, tenon_backend *interpreter, evaluation *work) {
  tenon_function *function = nullptr;
  TENON_TRY(tenon_module_create(&work->module));
  TENON_TRY(tenon_module_add_function(work->module, &function));
  const tenon_value **inputs =
      region_allocate(&work->module->region, folded->abi.input_count, sizeof(tenon_value *));
  if (inputs == nullptr) return fail_no_memory();
  for (int32_t i = 0; i < folded->abi.input_count; i++) {
    const tenon_tensor *input = folded->inputs[i];
    if (input == nullptr) continue;
    TENON_TRY(tenon_module_borrow_constant(work->module, &input->type, input->data, input->bytes,
                                           &inputs[i]));
  }
  const char *const *names = folded->op->info.outputs;
  const tenon_node_options options = node_options(folded, inputs);
  const tenon_value *outputs[TENON_MAX_OUTPUTS];
  TENON_TRY(tenon_function_add_node(function, &options, outputs));
  for (int32_t i = 0; i < folded->abi.output_count; i++) {
    TENON_TRY(tenon_function_add_output(function, names[i], outputs[i]));
  }
  const tenon_compile_options plain = {TENON_SIZED(tenon_compile_options), .unoptimized = true};
  TENON_TRY(tenon_compile(function, interpreter, &plain, &work->executable));
  TENON_TRY(tenon_context_create(work->executable, &work->context));
  for (int32_t i = 0; i < folded->abi.output_count; i++) {
    tenon_value *result = value_of(folded->outputs[i]);
    result->blob = blob_create(result->tensor.bytes);
    if (result->blob == nullptr) return fail_no_memory();
    result->kind = VALUE_CONSTANT;
    result->tensor.data = result->blob->owned;
    TENON_TRY(
        tenon_bind_output(work->context, names[i], result->blob->owned, result->tensor.bytes));
  }
  return tenon_run(work->context);
}

static tenon_status fold_node(tenon_function *function, node *folded, tenon_backend **interpreter) {
  if (*interpreter == nullptr) TENON_TRY(tenon_backend_open("interp", nullptr, interpreter));
  evaluation work = {nullptr};
  const tenon_status status = evaluate(folded, *interpreter, &work);
  tenon_context_destroy(work.context);
  tenon_executable_destroy(work.executable);
  tenon_module_destroy(work.module);
  function_remove_node(function, folded);
  return status;
}

static bool has_marked_result(const node *producer, const bool *marks) {
  bool marked = false;
  for (int32_t i = 0; i < producer->abi.output_count; i++) {
    marked |= marks[value_of(producer->outputs[i])->index];
  }
  return marked;
}

static void mark_required(const tenon_function *function, bool *required) {
  for (const node *each = function->last; each != nullptr; each = each->previous) {
    const bool all = has_marked_result(each, required);
    for (int32_t i = 0; i < each->abi.input_count; i++) {
      if (each->inputs[i] != nullptr && (all || must_be_constant(each, i))) {
        required[value_of(each->inputs[i])->index] = true;
      }
    }
  }
}

static tenon_status visit(tenon_function *function, node *visited, bool wanted,
                          tenon_backend **interpreter) {
  bool foldable = wanted && (visited->abi.features & TENON_FEATURE_OLD_OUTPUT) == 0;
  for (int32_t i = 0; i < visited->abi.input_count; i++) {
    if (visited->inputs[i] == nullptr || value_of(visited->inputs[i])->kind == VALUE_CONSTANT)
      continue;
    foldable = false;
    if (!must_be_constant(visited, i)) continue;
    (void)tenon_fail(TENON_INVALID, "%s must be a constant", visited->op->info.inputs[i]);
    return fail_in_node(TENON_INVALID, &visited->abi);
  }
  if (visited->op->check_constants != nullptr &&
      visited->op->check_constants(&visited->abi) != TENON_OK) {
    return fail_in_node(TENON_INVALID, &visited->abi);
  }
  return foldable ? fold_node(function, visited, interpreter) : TENON_OK;
}

tenon_status fold_constants(tenon_function *function, bool only_required) {
  bool *required = calloc(function->module->value_count + 1, sizeof *required);
  if (required == nullptr) return fail_no_memory();
  mark_required(function, required);
  tenon_backend *interpreter = nullptr;
  tenon_status status = TENON_OK;
  for (node *each = function->first; each != nullptr && status == TENON_OK; each = each->next) {
    const bool wanted = !only_required || has_marked_result(each, required);
    status = visit(function, each, wanted, &interpreter);
  }
  tenon_backend_close(interpreter);
  free(required);
  return status;
}
