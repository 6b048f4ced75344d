// From a function to an executable.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executable.h"
#include "ops/op.h"
#include "passes/passes.h"

static region *region_of(const tenon_executable *executable) {
  return &executable->function->module->region;
}

static int compare_ports(const void *a, const void *b) {
  return strcmp(((const port *)a)->info.name, ((const port *)b)->info.name);
}

const port *find_port(const tenon_executable *executable, const char *name) {
  const port key = {.info.name = name};
  return bsearch(&key, executable->ports, executable->port_count, sizeof key, compare_ports);
}

// A result is computed straight into the first output that names it; the others get copies.
static tenon_status collect_ports(tenon_executable *executable) {
  const tenon_function *function = executable->function;
  const tenon_module *module = function->module;
  int64_t room = module->value_count;
  for (const function_output *each = function->outputs; each != nullptr; each = each->next) room++;
  port *ports = region_allocate(region_of(executable), room, sizeof *ports);
  executable->placements =
      region_allocate(region_of(executable), module->value_count, sizeof(placement));
  if (ports == nullptr || executable->placements == nullptr) return fail_no_memory();

  int64_t count = 0;
  for (const tenon_value *value = module->values; value != nullptr; value = value->next) {
    if (value->kind != VALUE_PLACEHOLDER) continue;
    ports[count++] = (port){{value->name, &value->tensor, false}, value};
  }
  for (const function_output *each = function->outputs; each != nullptr; each = each->next) {
    ports[count++] = (port){{each->name, &each->value->tensor, true}, each->value};
  }
  qsort(ports, count, sizeof *ports, compare_ports);
  executable->ports = ports;
  executable->port_count = count;
  for (const port *each = ports; each < ports + count; each++) {
    REQUIRE(each == ports || compare_ports(each - 1, each) != 0,
            "two of the function's inputs and outputs are named '%s'", each->info.name);
    placement *place = placement_of(executable, each->info.tensor);
    place->is_read |= each->info.is_output;
    const bool is_home = !each->info.is_output || each->value->kind == VALUE_RESULT;
    if (is_home && place->port == nullptr) place->port = each;
  }
  return TENON_OK;
}

tenon_status step_pack(tenon_step *prepared, int32_t input, const tenon_packing *packing) {
  step *self = (step *)prepared;
  REQUIRE_ARGUMENTS(packing != nullptr && packing->layout != nullptr && packing->fill != nullptr);
  tenon_tensor *tensor =
      input >= 0 && input < self->node->abi.input_count ? self->node->inputs[input] : nullptr;
  REQUIRE(tensor != nullptr && (tensor->data != nullptr || tensor->bytes == 0) &&
              self->packed[input] == nullptr && packing->bytes >= 0,
          "the kernel cannot pack input %d: it is no constant, or is packed already", input);
  return packed_acquire(self->backend, value_of(tensor), packing, &self->packed[input]);
}

static double operand_bytes(const tenon_node *counted) {
  double bytes = 0;
  for (int32_t i = 0; i < counted->input_count; i++) {
    if (counted->inputs[i] != nullptr) bytes += (double)counted->inputs[i]->bytes;
  }
  for (int32_t i = 0; i < counted->output_count; i++) bytes += (double)counted->outputs[i]->bytes;
  return bytes;
}

typedef struct kernel_query {
  tenon_backend *backend;
  const tenon_compile_options *options;
} kernel_query;

// Finds a row in the backend, or else in a fallback. A failure gives the reason of each.
static tenon_status choose(const kernel_query *query, const tenon_node *offered, uint64_t signature,
                           tenon_backend **out_backend, int32_t *out_row) {
  *out_backend = query->backend;
  tenon_status status = backend_choose(query->backend, offered, signature, query->options->variant,
                                       query->options->prefer_direct, out_row);
  for (tenon_backend *const *next = query->options->fallbacks;
       status != TENON_OK && next != nullptr && *next != nullptr; next++) {
    char reasons[MESSAGE_SIZE];
    (void)snprintf(reasons, sizeof reasons, "%s", tenon_error_message());
    *out_backend = *next;
    status =
        backend_choose(*next, offered, signature, nullptr, query->options->prefer_direct, out_row);
    if (status == TENON_OK) {
      (void)tenon_fail(TENON_UNSUPPORTED, "%s", reasons);
    } else {
      (void)tenon_fail(status, "%s; %s", reasons, tenon_error_message());
    }
  }
  return status;
}

static tenon_status add_step(tenon_executable *executable, const node *source,
                             const kernel_query *query) {
  const tenon_node *abi = &source->abi;
  const op_descriptor *op = source->op;
  for (int32_t i = 0; (abi->features & TENON_FEATURE_OLD_OUTPUT) != 0 && i < abi->output_count;
       i++) {
    // Indices are always written whole.
    if (abi->outputs[i]->type.dtype != abi->outputs[0]->type.dtype) continue;
    placement *result = placement_of(executable, abi->outputs[i]);
    REQUIRE(
        result->port != nullptr,
        "it reads or keeps what its result held before, so that must be an output of the function");
    result->keeps_contents = true;
  }
  int32_t row = 0;
  tenon_backend *backend = nullptr;
  const uint64_t signature =
      source->whole_signature != 0 ? source->whole_signature : node_signature(abi);
  TENON_TRY(choose(query, abi, signature, &backend, &row));
  if (backend != executable->backend) {
    const tenon_host *host = &executable->backend->host;
    host->log(host, TENON_LOG_WARNING, "node '%s' (%s) falls back to %s: %s", abi->name, abi->op,
              backend->info.name, tenon_error_message());
  }
  packed_constant **packed =
      region_allocate(region_of(executable), abi->input_count, sizeof(packed_constant *));
  if (packed == nullptr) return fail_no_memory();
  step *added = &executable->steps[executable->step_count++];
  *added = (step){.abi = backend_step(backend, abi, row),
                  .executable = executable,
                  .backend = backend,
                  .node = source,
                  .packed = packed,
                  .info = {.name = abi->name,
                           .variant = &backend->variants[row],
                           .operations = op->operations ? op->operations(abi)
                                                        : (double)abi->outputs[0]->elements,
                           .bytes = op->bytes != nullptr ? op->bytes(abi) : operand_bytes(abi),
                           .signature = signature,
                           .backend = &backend->info,
                           .inputs = abi->inputs,
                           .outputs = abi->outputs,
                           .input_count = abi->input_count,
                           .output_count = abi->output_count,
                           .attrs = abi->attrs}};
  if (added->abi.kernel->prepare != nullptr) TENON_TRY(added->abi.kernel->prepare(&added->abi));
  for (int32_t i = 0; i < abi->input_count; i++) {
    if (abi->inputs[i] == nullptr || packed[i] != nullptr) continue;
    placement *place = placement_of(executable, abi->inputs[i]);
    const bool stays_on_host =
        leaves_device(added) && value_of(source->inputs[i])->kind == VALUE_CONSTANT;
    *(stays_on_host ? &place->is_read_off_device : &place->is_read) = true;
  }
  return TENON_OK;
}

static void drop_bytes(tenon_value *constant) {
  blob_release(constant->blob);
  constant->blob = nullptr;
  constant->tensor.data = nullptr;
}

// A step that is prepared no longer counts as a use.
static void drop_if_spent(const tenon_executable *executable, tenon_value *value) {
  if (value == nullptr || value->kind != VALUE_CONSTANT) return;
  const placement *place = placement_of(executable, &value->tensor);
  if (value->uses == 0 && !place->is_read && !place->is_read_off_device) drop_bytes(value);
}

static tenon_status add_steps(tenon_executable *executable, const kernel_query *query) {
  executable->steps =
      region_allocate(region_of(executable), executable->function->node_count, sizeof(step));
  if (executable->steps == nullptr) return fail_no_memory();
  for (tenon_value *each = executable->function->module->values; each != nullptr; each = each->next)
    drop_if_spent(executable, each);
  for (const node *each = executable->function->first; each != nullptr; each = each->next) {
    if (!query->options->unoptimized && share_memory(executable, each)) continue;
    const tenon_status status = add_step(executable, each, query);
    if (status != TENON_OK) return fail_in_node(status, &each->abi);
    count_reads(each, -1);
    for (int32_t i = 0; i < each->abi.input_count; i++)
      drop_if_spent(executable, value_of(each->inputs[i]));
  }
  return TENON_OK;
}

static tenon_status compile_programs(tenon_executable *executable) {
  const tenon_backend *backend = executable->backend;
  if (backend->compiler.compile == nullptr) return TENON_OK;
  const int64_t count = executable->step_count;
  const tenon_step **steps = region_allocate(region_of(executable), count, sizeof(tenon_step *));
  executable->stretches = region_allocate(region_of(executable), count, sizeof(stretch));
  if (steps == nullptr || executable->stretches == nullptr) return fail_no_memory();
  for (int64_t first = 0, end = 0; first < count; first = ++end) {
    for (; end < count && executable->steps[end].backend == backend; end++)
      steps[end] = &executable->steps[end].abi;
    if (end == first) continue;
    stretch added = {first, end - first};
    TENON_TRY(backend->compiler.compile(backend->instance.state, steps + first, added.count,
                                        &added.program));
    executable->stretches[executable->stretch_count++] = added;
  }
  return TENON_OK;
}

// Moves to the device the constants that its steps read as they are.
static tenon_status upload_constants(tenon_executable *executable) {
  if (!executable->backend->info.has_device_memory) return TENON_OK;
  for (tenon_value *each = executable->function->module->values; each != nullptr;
       each = each->next) {
    if (each->kind != VALUE_CONSTANT) continue;
    placement *place = placement_of(executable, &each->tensor);
    if (!place->is_read) continue;
    TENON_TRY(packed_acquire(executable->backend, each, nullptr, &place->uploaded));
    if (!place->is_read_off_device) drop_bytes(each);
  }
  return TENON_OK;
}

// Fallbacks are not asked, since fusing for them would take nodes away from the backend.
static bool has_kernel(const void *argument, const tenon_node *fused) {
  const kernel_query *query = argument;
  int32_t row = 0;
  return backend_choose(query->backend, fused, node_signature(fused), query->options->variant,
                        false, &row) == TENON_OK;
}

static tenon_status compile(tenon_executable *executable, const tenon_compile_options *options) {
  tenon_function *function = executable->function;
  drop_dead_nodes(function);
  TENON_TRY(fold_constants(function, options->unoptimized));
  drop_dead_nodes(function);
  const kernel_query query = {executable->backend, options};
  if (!options->unoptimized) TENON_TRY(fuse_nodes(function, (fusion_filter){has_kernel, &query}));
  const int64_t cache_bytes = executable->backend->instance.cache_bytes;
  if (!options->unoptimized && cache_bytes > 0) TENON_TRY(split_batches(function, cache_bytes));
  TENON_TRY(collect_ports(executable));
  TENON_TRY(add_steps(executable, &query));
  TENON_TRY(plan_memory(executable));
  TENON_TRY(compile_programs(executable));
  TENON_TRY(upload_constants(executable));
  return measure_footprint(executable);
}

static tenon_status check_variant(const tenon_backend *backend, const char *variant) {
  for (int32_t i = 0; variant != nullptr && i < backend->instance.kernel_count; i++) {
    if (strcmp(backend->variants[i].name, variant) == 0) return TENON_OK;
  }
  REQUIRE(variant == nullptr, "backend '%s' has no variant '%s'", backend->info.name, variant);
  return TENON_OK;
}

static tenon_status check_fallbacks(tenon_backend *const *fallbacks) {
  for (; fallbacks != nullptr && *fallbacks != nullptr; fallbacks++) {
    const tenon_backend *each = *fallbacks;
    REQUIRE(!each->info.has_device_memory && each->compiler.compile == nullptr,
            "backend '%s' cannot be a fallback, which runs single nodes in host memory",
            each->info.name);
  }
  return TENON_OK;
}

// Checks the arguments, and makes the private copy.
static tenon_status start(const tenon_function *function, tenon_backend *backend,
                          const tenon_compile_options *options, tenon_executable **out_executable) {
  REQUIRE(function != nullptr && backend != nullptr && out_executable != nullptr,
          "tenon_compile: an argument is NULL");
  REQUIRE(function->outputs != nullptr, "the function has no output");
  TENON_TRY(check_variant(backend, options->variant));
  TENON_TRY(check_fallbacks(options->fallbacks));
  *out_executable = calloc(1, sizeof **out_executable);
  if (*out_executable == nullptr) return fail_no_memory();
  (*out_executable)->backend = backend;
  return function_copy(function, &(*out_executable)->function);
}

tenon_status tenon_compile(const tenon_function *function, tenon_backend *backend,
                           const tenon_compile_options *options,
                           tenon_executable **out_executable) {
  tenon_compile_options given;
  TENON_TRY(read_sized_struct(options, &given, sizeof given));
  tenon_executable *executable = nullptr;
  tenon_status status = start(function, backend, &given, out_executable ? &executable : nullptr);
  tenon_module_destroy(given.spent_module);
  if (status == TENON_OK) status = compile(executable, &given);
  if (status != TENON_OK) {
    tenon_executable_destroy(executable);
    executable = nullptr;
  }
  if (out_executable != nullptr) *out_executable = executable;
  return status;
}

void tenon_executable_destroy(tenon_executable *executable) {
  if (executable == nullptr) return;
  tenon_backend *backend = executable->backend;
  for (int64_t i = 0; i < executable->stretch_count; i++)
    backend->compiler.destroy_program(executable->stretches[i].program);
  for (int64_t i = 0; i < executable->step_count; i++) {
    step *each = &executable->steps[i];
    if (each->abi.kernel->release != nullptr) each->abi.kernel->release(&each->abi);
    for (int32_t input = 0; input < each->node->abi.input_count; input++) {
      packed_release(each->backend, each->packed[input]);
    }
  }
  if (executable->function != nullptr) {
    tenon_module *module = executable->function->module;
    for (int64_t i = 0; executable->placements != nullptr && i < module->value_count; i++) {
      packed_release(backend, executable->placements[i].uploaded);
    }
    tenon_module_destroy(module);
  }
  free(executable);
}

const tenon_port_info *tenon_executable_port(const tenon_executable *executable, int64_t index) {
  if (executable == nullptr || index < 0 || index >= executable->port_count) return nullptr;
  return &executable->ports[index].info;
}

const tenon_step_info *tenon_executable_step(const tenon_executable *executable, int64_t index) {
  if (executable == nullptr || index < 0 || index >= executable->step_count) return nullptr;
  return &executable->steps[index].info;
}

int64_t tenon_executable_step_count(const tenon_executable *executable) {
  return executable != nullptr ? executable->step_count : 0;
}

const tenon_footprint *tenon_executable_footprint(const tenon_executable *executable) {
  return executable != nullptr ? &executable->footprint : nullptr;
}

int64_t tenon_executable_arena_bytes(const tenon_executable *executable) {
  return executable != nullptr ? executable->footprint.arena_bytes : 0;
}
