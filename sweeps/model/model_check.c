// The case of a whole ONNX model: its outputs are held to the interpreter's.
#include <string.h>

#include "check/execution.h"
#include "check/graph_check.h"
#include "model/model_grid.h"
#include "reading/json_file.h"

typedef struct model_trial {
  pool owner;
  tenon_onnx_model *model;
  tenon_onnx_options options;
  tenon_backend *interpreter, *backend;
  const char *variant;
  model_run reference, tested;
} model_trial;

static tenon_status run_on(model_trial *tried, tenon_backend *backend, const char *variant,
                           bool unoptimized, model_run *run) {
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options), variant, unoptimized};
  model_run_free(run);
  TENON_TRY(model_run_build(run, tried->model, &tried->options));
  TENON_TRY(model_run_compile(run, backend, &options));
  tenon_onnx_input *ports = nullptr;
  TENON_TRY(select_ports(tried->model, tried->options.inputs, &run->owner, &ports));
  TENON_TRY(bind_model_inputs(run->context, ports));
  return tenon_run(run->context);
}

// Of the relative L2 error. It follows the narrowest format in which the model rounds.
static double tolerance_of(const tenon_executable *executable) {
  double tolerance = 1e-4;
  const tenon_step_info *step = nullptr;
  for (int64_t i = 0; (step = tenon_executable_step(executable, i)) != nullptr; i++) {
    const tenon_dtype dtype = step->outputs[0]->type.dtype;
    if (dtype == TENON_F16) tolerance = fmax(tolerance, 1e-2);
    if (tenon_dtype_in(dtype, TENON_DTYPE_BIT(TENON_BF16) | TENON_DTYPES_QUANTIZED))
      tolerance = 5e-2;
  }
  return tolerance;
}

// Values that are not finite must be the same on both sides.
static double relative_error(const tenon_tensor *got, const tenon_tensor *wanted, bool *is_weak) {
  const tenon_dtype dtype = wanted->type.dtype;
  double error = 0;
  double size = 0;
  for (int64_t at = 0; at < wanted->bytes; at += tenon_dtype_size(dtype)) {
    double own = 0;
    double right = 0;
    tenon_widen(dtype, (const char *)got->data + at, 1, &own);
    tenon_widen(dtype, (const char *)wanted->data + at, 1, &right);
    if (isfinite(right)) size += right * right;
    if (own != right && !(isnan(own) && isnan(right))) error += (own - right) * (own - right);
  }
  *is_weak &= size == 0;
  return error == 0 ? 0 : isnan(error) ? INFINITY : sqrt(error / size);
}

static void compare_outputs(const model_trial *tried, result *out) {
  const double tolerance = tolerance_of(tried->reference.executable);
  out->is_weak = true;
  for (int64_t i = 0; i < tried->reference.port_count; i++) {
    if (tried->reference.ports[i].data == nullptr) continue;
    const double error =
        relative_error(&tried->tested.ports[i], &tried->reference.ports[i], &out->is_weak);
    if (error / tolerance <= out->error_ratio) continue;
    out->error_ratio = fmin(error / tolerance, WORST_RATIO);
    if (out->error_ratio <= 1) continue;
    out->outcome = OUTCOME_FAIL;
    (void)snprintf(out->message, sizeof out->message,
                   "'%.200s' has a relative L2 error of %.2g, and the limit is %g",
                   tenon_executable_port(tried->reference.executable, i)->name, error, tolerance);
  }
}

// Runs the model's first nodes, or all of them for 0.
static tenon_status try_nodes(model_trial *tried, int64_t count, result *out) {
  tried->options.node_count = count;
  TENON_TRY(run_on(tried, tried->backend, tried->variant, false, &tried->tested));
  TENON_TRY(run_on(tried, tried->interpreter, nullptr, true, &tried->reference));
  compare_outputs(tried, out);
  return TENON_OK;
}

// Bisects over starts of the model, whose outputs are all that the rest would read. So the nodes
// before the cut keep their fusion and their place in the arena.
static void blame(model_trial *tried, result *open) {
  int64_t right = 0;
  int64_t wrong = 0;
  while (tenon_onnx_node_at(tried->model, wrong) != nullptr) wrong++;
  if (wrong == 0) return;
  result shortest = *open;
  while (wrong - right > 1) {
    const int64_t middle = (right + wrong) / 2;
    result found = {.outcome = OUTCOME_PASS};
    (void)try_nodes(tried, middle, &found);
    *(found.outcome == OUTCOME_FAIL ? &wrong : &right) = middle;
    if (found.outcome == OUTCOME_FAIL) shortest = found;
  }
  const tenon_onnx_node *node = tenon_onnx_node_at(tried->model, wrong - 1);
  (void)snprintf(open->message, sizeof open->message,
                 "'%.200s' (%s) is the first node that diverges: %.400s", node->name, node->op,
                 shortest.message);
}

static tenon_status judge_model(const checker *how, const sweep_case *checked, model_trial *tried,
                                result *open) {
  const char *name = cJSON_GetObjectItem(checked->inputs, "model")->valuestring;
  char path[2 * PATH_MAX];
  (void)snprintf(path, sizeof path, "%s/%s", name[0] == '/' ? "" : checked->scope->folder, name);
  open->data = "real";
  TENON_TRY(choose_graph_variant(how->options->variant, open, &tried->variant));
  TENON_TRY(tenon_onnx_open(path, &tried->model));
  TENON_TRY(draw_model_inputs(tried->model, cJSON_GetObjectItem(checked->inputs, "dimensions"),
                              how->options->seed, &tried->owner, &tried->options));
  TENON_TRY(try_nodes(tried, 0, open));
  const tenon_step_info *step = nullptr;
  for (int64_t i = 0; (step = tenon_executable_step(tried->tested.executable, i)) != nullptr; i++) {
    open->operations += step->operations;
    open->bytes += step->bytes;
  }
  if (open->outcome == OUTCOME_PASS && how->options->time)
    return context_time(tried->tested.context, &open->seconds);
  if (open->outcome == OUTCOME_FAIL && !how->options->no_shrink) blame(tried, open);
  return TENON_OK;
}

static tenon_status check_model(const checker *how, const sweep_case *checked, result *open) {
  model_trial tried = {.interpreter = how->interpreter, .backend = open->target->backend};
  const tenon_status status = judge_model(how, checked, &tried, open);
  model_run_free(&tried.tested);
  model_run_free(&tried.reference);
  tenon_onnx_close(tried.model);
  pool_free(&tried.owner);
  return status;
}

static tenon_status validate(const sweep_case *checked, problem *none) {
  ENSURE(cJSON_IsString(cJSON_GetObjectItem(checked->inputs, "model")),
         "'inputs' must name the 'model' file");
  return json_check_keys(checked->inputs, TENON_NAMES("model", "dimensions"));
}

static const tenon_op_info info = {.name = "onnx", .summary = "a whole ONNX model"};

const case_builder onnx_cases = {"onnx", .required = (const char *const[]){nullptr},
                                 .describe = validate, .info = &info, .check = check_model};
