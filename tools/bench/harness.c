// What bench.py needs of Tenon: a case's data and reference, and Tenon's own run of it.
#include <stdlib.h>

#include "check/compare.h"
#include "check/execution.h"
#include "grid/case_id.h"
#include "peer.h"

// Those that return a pointer return nullptr on failure, and bench_error says why.
TENON_EXPORT const char *bench_error(void);
TENON_EXPORT tenon_backend *bench_open(const char *name, const tenon_option *options,
                                       int32_t count);
TENON_EXPORT const tenon_backend_info *bench_describe(const tenon_backend *backend);
TENON_EXPORT bench_case *bench_case_create(const char *id, tenon_backend *interpreter);
TENON_EXPORT void bench_case_destroy(bench_case *source);
TENON_EXPORT const char *bench_params(const bench_case *source);
// Past the inputs comes the reference's first result, then nullptr. An absent input has no data.
TENON_EXPORT const tenon_tensor *bench_tensor(bench_case *source, int32_t index);
// Also holds the results to their bounds. A case has memory for one execution at a time.
TENON_EXPORT execution *bench_start(const bench_case *source, tenon_backend *backend,
                                    const char *variant);
TENON_EXPORT const tenon_step_info *bench_step(const execution *run);
TENON_EXPORT tenon_status bench_run(const execution *run, int64_t runs);
TENON_EXPORT void bench_stop(execution *run);

const char *bench_error(void) {
  return tenon_error_message();
}

tenon_backend *bench_open(const char *name, const tenon_option *options, int32_t count) {
  const tenon_backend_options settings = {TENON_SIZED(tenon_backend_options), .options = options,
                                          .option_count = count};
  tenon_backend *backend = nullptr;
  return tenon_backend_open(name, &settings, &backend) == TENON_OK ? backend : nullptr;
}

const tenon_backend_info *bench_describe(const tenon_backend *backend) {
  return tenon_backend_describe(backend);
}

// A transform's reference is only there in f64.
static bool keep_reference(trial *made) {
  tenon_tensor *y = &made->problem.outputs[0];
  y->data = made->reference[0];
  if (y->data != nullptr) return true;
  void *rounded = pool_take(&made->owner, y->bytes);
  if (rounded != nullptr) tenon_narrow(y->type.dtype, made->unrounded, y->elements, rounded);
  y->data = rounded;
  return rounded != nullptr;
}

bench_case *bench_case_create(const char *id, tenon_backend *interpreter) {
  bench_case *made = calloc(1, sizeof *made);
  if (made == nullptr) return nullptr;
  made->bench = workbench_create(1);
  const trial_options options = {interpreter, .kind = DATA_REAL, .bench = made->bench, .clones = 1};
  if (made->bench == nullptr || case_from_id(id, &made->spec) != TENON_OK ||
      trial_create(&made->spec, &options, &made->trial) != TENON_OK ||
      !keep_reference(&made->trial)) {
    bench_case_destroy(made);
    return nullptr;
  }
  cJSON *params = case_params_json(&made->spec);
  made->params = cJSON_PrintUnformatted(params);
  cJSON_Delete(params);
  return made;
}

void bench_case_destroy(bench_case *source) {
  trial_free(&source->trial);
  workbench_destroy(source->bench);
  case_free(&source->spec);
  cJSON_free(source->params);
  free(source);
}

const char *bench_params(const bench_case *source) {
  return source->params;
}

const tenon_tensor *bench_tensor(bench_case *source, int32_t index) {
  const problem *drawn = &source->trial.problem;
  if (index < drawn->input_count) return &drawn->inputs[index].tensor;
  return index == drawn->input_count ? &drawn->outputs[0] : nullptr;
}

execution *bench_start(const bench_case *source, tenon_backend *backend, const char *variant) {
  execution *run = malloc(sizeof *run);
  if (run == nullptr) return nullptr;
  if (execution_compile(&source->trial, backend, variant, nullptr, run) == TENON_OK &&
      execution_run(run, source->bench) == TENON_OK) {
    verdict found;
    judge_results(&source->trial, run->results, bench_step(run)->variant->numerics, &found);
    if (found.ratio <= 1) return run;
    (void)tenon_fail(TENON_INVALID, "%s", found.message);
  }
  bench_stop(run);
  return nullptr;
}

const tenon_step_info *bench_step(const execution *run) {
  return tenon_executable_step(run->executable, 0);
}

tenon_status bench_run(const execution *run, int64_t runs) {
  for (int64_t i = 0; i < runs; i++) TENON_TRY(tenon_submit(run->context));
  return tenon_wait(run->context);
}

void bench_stop(execution *run) {
  execution_free(run);
  free(run);
}
