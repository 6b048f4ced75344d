// For small cases of every shipped grid: each allocation of a compile, failed in turn, gives an
// error and no leak, and a run on cpu makes none.
#include <glob.h>

#include "cases/random_graph.h"
#include "check/execution.h"
#include "failing.h"
#include "grid/grid.h"

// Of a suite's first cases, one is tried if it is the first, or else if it reaches a kernel with a
// dtype that none has before. Sanitizers are slow, so there each kernel is tried once.
#ifdef __SANITIZE_ADDRESS__
enum { IS_THOROUGH = false };
#else
enum { IS_THOROUGH = true };
#endif
enum {
  CASES_LOOKED_AT = 150,
  MAX_ELEMENTS = 1 << 15,
  MAX_ROWS = 1024,
  GRAPHS = IS_THOROUGH ? 2 : 0
};

typedef struct job {
  const char *id, *backend, *variant;
  const tenon_function *function;
} job;

static tenon_backend *interpreter, *backend;
static workbench *bench;
static uint32_t reached[MAX_ROWS];  // dtypes, by row
static int64_t looked_at, tried, compiles, failures;

static void expect_ok(tenon_status status, const char *id) {
  if (status != TENON_OK) fail_msg("%s: %s", id, tenon_error_message());
}

// A device keeps its programs, so it is opened anew each time.
static tenon_status compile_and_free(const void *argument) {
  const job *asked = argument;
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options),
                                         .variant = asked->variant};
  const bool on_device = tenon_backend_describe(backend)->has_device_memory;
  tenon_backend *opened = nullptr;
  tenon_executable *executable = nullptr;
  tenon_context *context = nullptr;
  tenon_status status = on_device ? tenon_backend_open(asked->backend, nullptr, &opened) : TENON_OK;
  if (status == TENON_OK)
    status = tenon_compile(asked->function, on_device ? opened : backend, &options, &executable);
  if (status == TENON_OK) status = tenon_context_create(executable, &context);
  tenon_context_destroy(context);
  tenon_executable_destroy(executable);
  tenon_backend_close(opened);
  return status;
}

static void fail_each_allocation(const job *asked) {
  char label[1024];
  (void)snprintf(label, sizeof label, "%s on %s, %s", asked->id, asked->backend,
                 asked->variant != nullptr ? asked->variant : "best");
  compiles++;
  failures += fail_in_turn(compile_and_free, asked,
                           tenon_backend_describe(backend)->has_device_memory, label);
}

static void assert_run_allocates_nothing(execution *run, const char *id) {
  expect_ok(execution_run(run, bench), id);
  tenon_context *first = nullptr;
  expect_ok(tenon_context_create(run->executable, &first), id);
  for (const slot *each = run->slots; each < run->slots + run->slot_count; each++) {
    if (each->role != SLOT_WORKSPACE)
      expect_ok(tenon_bind_buffer(first, each->name, each->buffer, each->offset), id);
  }
  // A case that is in place has no slots for its outputs, so there the second run has to do.
  const bool is_in_place =
      run->source->problem.storage != nullptr && run->source->problem.storage->in_place;
  allocations_start(0, false);
  const tenon_status status = tenon_run(is_in_place ? run->context : first);
  if (allocations_stop().made != 0) fail_msg("%s: a run allocates", id);
  expect_ok(status, id);
  tenon_context_destroy(first);
}

static bool is_wanted(const sweep_case *found, int32_t row) {
  const tenon_variant_info *variant = tenon_backend_variant(backend, row);
  if (strcmp(variant->op, found->op->name) != 0) return false;
  if (!IS_THOROUGH && reached[row] != 0) return false;
  return (IS_THOROUGH && tried == 0) ||
         tenon_dtype_in(found->dtype, variant->dtypes & ~reached[row]);
}

static bool is_small(const sweep_case *found) {
  pool owner = {nullptr};
  problem described;
  bool small =
      problem_describe(found, 1, DATA_EXACT, MAX_ELEMENTS, &owner, &described) == TENON_OK &&
      described.outputs[0].elements <= MAX_ELEMENTS;
  for (int32_t i = 0; small && i < described.input_count; i++)
    small = described.inputs[i].tensor.elements <= MAX_ELEMENTS && i < 16;
  pool_free(&owner);
  return small;
}

static void try_node(const sweep_case *found) {
  const char *name = tenon_backend_describe(backend)->name;
  trial source = {.seed = 0};
  bool is_made = false;
  bool was_tried = false;
  for (int32_t row = 0; tenon_backend_variant(backend, row) != nullptr; row++) {
    if (!is_wanted(found, row)) continue;
    if (!is_made && !is_small(found)) return;
    if (!is_made)
      expect_ok(trial_create(found, &(trial_options){interpreter, 1, DATA_EXACT, false, bench, 1},
                             &source),
                found->id);
    is_made = true;
    const job asked = {found->id, name, tenon_backend_variant(backend, row)->name,
                       source.graph.function};
    execution run;
    if (execution_compile(&source, backend, asked.variant, nullptr, &run) == TENON_OK &&
        tenon_executable_step_count(run.executable) > 0) {
      reached[row] |= TENON_DTYPE_BIT(found->dtype);
      was_tried = true;
      fail_each_allocation(&asked);
      if (strcmp(name, "cpu") == 0) assert_run_allocates_nothing(&run, found->id);
    }
    execution_free(&run);
  }
  tried += was_tried;
  if (is_made) trial_free(&source);
}

static void try_graph(const sweep_case *found) {
  random_graph built;
  if (tried++ >= GRAPHS) return;
  expect_ok(random_graph_build(found, 1,
                               (int32_t)tenon_min(((const graph_params *)&found->params)->nodes, 8),
                               false, &built),
            found->id);
  fail_each_allocation(
      &(job){found->id, tenon_backend_describe(backend)->name, nullptr, built.function});
  random_graph_free(&built);
}

// y = clamp(x + clamp(c)), of which the inner clamp is folded and the rest becomes a chain.
static tenon_status build_for_passes(tenon_module *module, tenon_function **out_function) {
  const tenon_type type = {TENON_F32, 1, {2}};
  const tenon_value *values[2];
  TENON_TRY(tenon_module_add_function(module, out_function));
  TENON_TRY(tenon_module_add_constant(module, &type, (float[]){1, 2}, 8, &values[0]));
  TENON_TRY(tenon_module_add_placeholder(module, "x", &type, &values[1]));
  for (int32_t i = 0; i < 3; i++) {
    const tenon_node_options options = {TENON_SIZED(tenon_node_options),
                                        .op = i == 1 ? "add" : "clamp", .inputs = values,
                                        .input_count = i == 1 ? 2 : 1};
    TENON_TRY(tenon_function_add_node(*out_function, &options, values));
  }
  return tenon_function_add_output(*out_function, "y", values[0]);
}

static void try_passes(const char *name) {
  tenon_module *module = nullptr;
  tenon_function *function = nullptr;
  tenon_executable *executable = nullptr;
  expect_ok(tenon_module_create(&module), name);
  expect_ok(build_for_passes(module, &function), name);
  expect_ok(tenon_compile(function, backend, nullptr, &executable), name);
  assert_int_equal(tenon_executable_step_count(executable), 1);
  reached[tenon_executable_step(executable, 0)->variant - tenon_backend_variant(backend, 0)] = 1;
  tenon_executable_destroy(executable);
  fail_each_allocation(&(job){"folding and fusion", name, nullptr, function});
  tenon_module_destroy(module);
}

static tenon_status visit(void *user, const suite *from, const sweep_case *found) {
  if (++looked_at > CASES_LOOKED_AT) return TENON_UNSUPPORTED;
  if (!found->expects_error) (found->builder == &graph_cases ? try_graph : try_node)(found);
  return TENON_OK;
}

static void assert_every_operator_was_reached(void) {
  const tenon_variant_info *each = nullptr;
  for (int32_t row = 0; (each = tenon_backend_variant(backend, row)) != nullptr; row++) {
    uint32_t dtypes = 0;
    for (int32_t other = 0; tenon_backend_variant(backend, other) != nullptr; other++) {
      if (strcmp(tenon_backend_variant(backend, other)->op, each->op) == 0)
        dtypes |= reached[other];
    }
    if (dtypes == 0) fail_msg("no grid has a small case of %s", each->op);
  }
}

static void try_grids(void **state) {
  const tenon_backend_options options = {TENON_SIZED(tenon_backend_options),
                                         .options = &(tenon_option){"threads", "3"},
                                         .option_count = 1};
  expect_ok(tenon_backend_open(*state, &options, &backend), *state);
  memset(reached, 0, sizeof reached);
  compiles = failures = 0;
  glob_t paths;
  assert_int_equal(glob(GRIDS "/*.json", 0, nullptr, &paths), 0);
  for (size_t i = 0; i < paths.gl_pathc; i++) {
    grid loaded;
    expect_ok(grid_load(paths.gl_pathv[i], &loaded), paths.gl_pathv[i]);
    for (const suite *each = loaded.suites; each < loaded.suites + loaded.suite_count; each++) {
      looked_at = tried = 0;
      const tenon_status status = suite_expand(each, (tenon_tile){4, 8, 1, 1, 1}, visit, nullptr);
      if (looked_at <= CASES_LOOKED_AT) expect_ok(status, each->name);
    }
    grid_free(&loaded);
  }
  globfree(&paths);
  try_passes(*state);
  print_message("%" PRId64 " allocations failed in %" PRId64 " compiles\n", failures, compiles);
  assert_every_operator_was_reached();
  tenon_backend_close(backend);
}

int main(void) {
  bench = workbench_create(1);
  if (bench == nullptr || tenon_backend_open("interp", nullptr, &interpreter) != TENON_OK) return 1;
  const struct CMUnitTest tests[] = {
      {"cpu", try_grids, .initial_state = "cpu"},
      {"interp", try_grids, .initial_state = "interp"},
#if HAS_OPENCL
      {"opencl", try_grids, .initial_state = "opencl"},
#endif
  };
  const int failed = cmocka_run_group_tests(tests, nullptr, nullptr);
  tenon_backend_close(interpreter);
  workbench_destroy(bench);
  return failed;
}
