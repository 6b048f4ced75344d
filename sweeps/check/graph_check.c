#include "check/graph_check.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cases/random_graph.h"
#include "check/execution.h"
#include "grid/case_id.h"

// A graph, compiled and bound to host memory.
typedef struct graph_run {
  random_graph graph;
  tenon_executable *executable;
  tenon_context *context;
  void **results;  // by value; nullptr but for the outputs
} graph_run;

typedef struct graph_trial {
  const sweep_case *checked;
  uint64_t seed;
  tenon_backend *backend;
  const char *variant;
  graph_run reference;  // with every result an output, so that it uses no arena
} graph_trial;

static void graph_run_free(graph_run *freed) {
  tenon_context_destroy(freed->context);
  tenon_executable_destroy(freed->executable);
  random_graph_free(&freed->graph);
}

static tenon_status start_run(tenon_backend *backend, const char *variant, bool unoptimized,
                              graph_run *run) {
  random_graph *built = &run->graph;
  const tenon_compile_options options = {TENON_SIZED(tenon_compile_options), .variant = variant,
                                         .unoptimized = unoptimized, .prefer_direct = true};
  TENON_TRY(tenon_compile(built->function, backend, &options, &run->executable));
  TENON_TRY(tenon_context_create(run->executable, &run->context));
  run->results = pool_zeros(&built->owner, built->value_count, sizeof(void *));
  if (run->results == nullptr) return out_of_memory();
  for (int32_t i = 0; i < built->value_count; i++) {
    const graph_value *each = &built->values[i];
    const int64_t bytes = each->tensor->bytes;
    if (each->node == 0) TENON_TRY(tenon_bind_input(run->context, each->name, each->data, bytes));
    if (!each->is_output) continue;
    run->results[i] = pool_take(&built->owner, bytes);
    if (run->results[i] == nullptr) return out_of_memory();
    TENON_TRY(tenon_bind_output(run->context, each->name, run->results[i], bytes));
  }
  return TENON_OK;
}

// Outputs start as NaN.
static tenon_status run_once(const graph_run *run) {
  for (int32_t i = 0; i < run->graph.value_count; i++) {
    if (run->results[i] != nullptr)
      memset(run->results[i], 0xff, run->graph.values[i].tensor->bytes);
  }
  return tenon_run(run->context);
}

static double element(const tenon_tensor *tensor, const void *data, int64_t at) {
  double value = 0;
  tenon_widen(tensor->type.dtype, (const char *)data + at * tenon_dtype_size(tensor->type.dtype), 1,
              &value);
  return value;
}

// Describes the errors of one output, if it has any.
static void compare(const graph_value *output, const void *got, const void *wanted, result *out) {
  const tenon_tensor *tensor = output->tensor;
  if (memcmp(got, wanted, tensor->bytes) == 0) return;
  error_map map;
  error_map_start(&map, &tensor->type, false, tensor->type.rank == 4, &out->places);
  int64_t worst = -1;
  for (int64_t at = 0; at < tensor->elements; at++) {
    // Whole numbers differ by at least 1, and half of that is the bound.
    const double error = fabs(element(tensor, got, at) - element(tensor, wanted, at));
    if (error == 0) continue;
    const double ratio = error < WORST_RATIO / 2 ? fmax(2 * error, 2) : WORST_RATIO;
    error_map_mark(&map, at, ratio);
    if (ratio > out->error_ratio) worst = at;
    out->error_ratio = fmax(out->error_ratio, ratio);
  }
  if (worst < 0) return;
  error_map_finish(&map);
  char place[128];
  print_position(place, sizeof place, output->name, &tensor->type, worst);
  (void)snprintf(out->message, sizeof out->message,
                 "%s is %g, but the reference is %g; %" PRId64 " of %" PRId64 " elements are wrong",
                 place, element(tensor, got, worst), element(tensor, wanted, worst), map.wrong,
                 tensor->elements);
  out->outcome = OUTCOME_FAIL;
}

// Runs the graph's first nodes twice, the second time on what the first left in the arena. The
// caller frees the run even after a failure.
static tenon_status try_nodes(const graph_trial *tried, int32_t nodes, bool unoptimized,
                              graph_run *run, result *out) {
  *run = (graph_run){.executable = nullptr};
  TENON_TRY(random_graph_build(tried->checked, tried->seed, nodes, false, &run->graph));
  TENON_TRY(start_run(tried->backend, tried->variant, unoptimized, run));
  const tenon_step_info *step = nullptr;
  for (int64_t i = 0; (step = tenon_executable_step(run->executable, i)) != nullptr; i++) {
    if (step->variant->numerics != TENON_NUMERICS_DIRECT) {
      return tenon_fail(TENON_UNSUPPORTED,
                        "variant '%s' is a transform, whose results are not exact",
                        step->variant->name);
    }
    out->operations += step->operations;
    out->bytes += step->bytes;
  }
  for (int32_t turn = 0; turn < 2 && out->outcome == OUTCOME_PASS; turn++) {
    TENON_TRY(run_once(run));
    for (int32_t i = 0; i < run->graph.value_count && out->outcome == OUTCOME_PASS; i++) {
      if (run->results[i] != nullptr)
        compare(&run->graph.values[i], run->results[i], tried->reference.results[i], out);
    }
  }
  return TENON_OK;
}

static bool diverges(const graph_trial *tried, int32_t nodes, bool unoptimized, result *out) {
  graph_run run;
  *out = (result){.outcome = OUTCOME_PASS};
  (void)try_nodes(tried, nodes, unoptimized, &run, out);
  graph_run_free(&run);
  return out->outcome == OUTCOME_FAIL;
}

static tenon_status name_shorter_case(const sweep_case *checked, int32_t nodes, result *open) {
  sweep_case shorter = *checked;
  shorter.id = nullptr;
  ((graph_params *)&shorter.params)->nodes = nodes;
  const tenon_status status = case_make_id(&shorter);
  if (status == TENON_OK) (void)snprintf(open->shrunk, sizeof open->shrunk, "%s", shorter.id);
  free(shorter.id);
  return status;
}

// Making a result an output would undo its fusion and take it out of the arena. So the node to
// blame is the last of the shortest start of the graph that is wrong too.
static tenon_status blame(const graph_trial *tried, int32_t all_nodes, result *open) {
  result shortest;
  result unfused;
  int32_t nodes = 1;
  while (nodes < all_nodes && !diverges(tried, nodes, false, &shortest)) nodes++;
  if (nodes == all_nodes) shortest = *open;
  open->places = shortest.places;
  const graph_value *values = tried->reference.graph.values;
  const graph_value *last = values;
  while (last->node != nodes) last++;
  size_t length =
      snprintf(open->message, sizeof open->message,
               "%s = %s is the first node that diverges: %.300s; without fusion it is %s",
               last->name, last->made_by, shortest.message,
               diverges(tried, nodes, true, &unfused) ? "wrong too" : "right");
  const char *joint = "; before it:";
  while (last-- > values && length + sizeof *last < sizeof open->message) {
    if (last->node == 0) continue;
    length += snprintf(open->message + length, sizeof open->message - length, "%s %s = %s", joint,
                       last->name, last->made_by);
    joint = ",";
  }
  return nodes < all_nodes ? name_shorter_case(tried->checked, nodes, open) : TENON_OK;
}

static bool has_only_zeros(const graph_run *run) {
  for (int32_t i = 0; i < run->graph.value_count; i++) {
    const tenon_tensor *tensor = run->graph.values[i].tensor;
    for (int64_t at = 0; run->results[i] != nullptr && at < tensor->elements; at++) {
      if (element(tensor, run->results[i], at) != 0) return false;
    }
  }
  return true;
}

tenon_status choose_graph_variant(const char *wanted, result *open, const char **out_name) {
  static const tenon_variant_info best = {.name = "best", .op = "graph"};
  open->variant = &best;
  if (strcasecmp(wanted, "all") == 0 || strcasecmp(wanted, "best") == 0) return TENON_OK;
  for (int32_t i = 0; (open->variant = tenon_backend_variant(open->target->backend, i)) != nullptr;
       i++) {
    *out_name = open->variant->name;
    if (strcasecmp(*out_name, wanted) == 0) return TENON_OK;
  }
  return tenon_fail(TENON_UNSUPPORTED, "there is no such variant");
}

static tenon_status judge_graph(const checker *how, graph_trial *tried, graph_run *run,
                                result *open) {
  const int32_t nodes = (int32_t)((const graph_params *)&tried->checked->params)->nodes;
  TENON_TRY(choose_graph_variant(how->options->variant, open, &tried->variant));
  TENON_TRY(random_graph_build(tried->checked, tried->seed, nodes, true, &tried->reference.graph));
  TENON_TRY(start_run(how->interpreter, nullptr, true, &tried->reference));
  TENON_TRY(run_once(&tried->reference));
  TENON_TRY(try_nodes(tried, nodes, false, run, open));
  if (open->outcome == OUTCOME_FAIL) return blame(tried, nodes, open);
  open->is_weak = has_only_zeros(run);
  return how->options->time ? context_time(run->context, &open->seconds) : TENON_OK;
}

tenon_status check_random_graph(const checker *how, const sweep_case *checked, result *open) {
  graph_trial tried = {checked, how->options->seed, open->target->backend};
  graph_run run = {.executable = nullptr};
  const tenon_status status = judge_graph(how, &tried, &run, open);
  graph_run_free(&run);
  graph_run_free(&tried.reference);
  return status;
}
