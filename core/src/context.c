// Binding memory to an executable's ports, and running it.
#include <inttypes.h>
#include <stdlib.h>

#include "executable.h"
#include "host/buffer.h"
#include "status.h"
#include "tensor.h"

typedef struct binding {
  bool is_bound;
  tenon_ref ref;         // where the backend finds the port
  void *host;            // the caller's memory, if each run copies it from or to `staging`
  tenon_buffer staging;  // on a device
} binding;

struct tenon_context {
  const tenon_executable *executable;
  region region;
  tenon_buffer arena;
  int64_t arena_offset;
  binding *bindings;         // by port
  const tenon_call **calls;  // by step
  tenon_ref *refs;           // the inputs and outputs of all calls, in order
  void *runner;
  bool has_runner;
  bool is_resolved;  // the calls agree with the bindings
  bool has_copies;   // some port needs more than the steps do for it
  bool is_pending;   // a run has been submitted and not waited for
};

static tenon_ref arena_at(const tenon_context *context, int64_t offset) {
  return buffer_at(&context->arena, context->arena_offset + offset);
}

static tenon_status fill_context(tenon_context *context) {
  const tenon_executable *executable = context->executable;
  const tenon_backend *backend = executable->backend;
  int64_t ref_count = 0;
  for (int64_t i = 0; i < executable->step_count; i++) {
    const tenon_node *each = executable->steps[i].abi.node;
    ref_count += each->input_count + each->output_count;
  }
  region *owner = &context->region;
  tenon_call *calls = region_allocate(owner, executable->step_count, sizeof *calls);
  context->calls = region_allocate(owner, executable->step_count, sizeof(tenon_call *));
  context->refs = region_allocate(owner, ref_count, sizeof(tenon_ref));
  context->bindings = region_allocate(owner, executable->port_count, sizeof(binding));
  if (!(calls && context->calls && context->refs && context->bindings)) return fail_no_memory();
  if (!context->arena.is_borrowed)
    TENON_TRY(buffer_allocate(&context->arena, backend, executable->arena_bytes));

  const tenon_ref *refs = context->refs;
  for (int64_t i = 0; i < executable->step_count; i++) {
    const step *each = &executable->steps[i];
    calls[i] = (tenon_call){TENON_SIZED(tenon_call), .step = &each->abi, .inputs = refs,
                            .outputs = refs + each->abi.node->input_count,
                            .workspace = arena_at(context, each->workspace_offset)};
    context->calls[i] = &calls[i];
    refs = calls[i].outputs + each->abi.node->output_count;
  }
  if (!executable->has_program) return TENON_OK;
  TENON_TRY(backend->compiler.create_runner(executable->program, &context->runner));
  context->has_runner = true;
  return TENON_OK;
}

static tenon_status create_context(const tenon_executable *executable, tenon_buffer arena,
                                   int64_t offset, tenon_context **out_context) {
  tenon_context *context = calloc(1, sizeof *context);
  if (context == NULL) return fail_no_memory();
  *context = (tenon_context){executable, .arena = arena, .arena_offset = offset};
  const tenon_status status = fill_context(context);
  if (status != TENON_OK) {
    tenon_context_destroy(context);
    context = NULL;
  }
  *out_context = context;
  return status;
}

tenon_status tenon_context_create(const tenon_executable *executable, tenon_context **out_context) {
  REQUIRE_ARGUMENTS(executable != NULL && out_context != NULL);
  return create_context(executable, (tenon_buffer){NULL}, 0, out_context);
}

tenon_status tenon_context_create_in(const tenon_executable *executable, tenon_buffer *arena,
                                     int64_t offset, tenon_context **out_context) {
  REQUIRE_ARGUMENTS(executable != NULL && arena != NULL && out_context != NULL);
  REQUIRE(arena->backend == executable->backend, "the arena belongs to another backend");
  TENON_TRY(buffer_check_range(arena, offset, executable->arena_bytes));
  const uintptr_t base = arena->backend->info.has_device_memory ? 0 : (uintptr_t)arena->handle;
  REQUIRE((base + offset) % 64 == 0, "the arena is not aligned to 64 bytes");
  tenon_buffer borrowed = *arena;
  borrowed.is_borrowed = true;
  return create_context(executable, borrowed, offset, out_context);
}

void tenon_context_destroy(tenon_context *context) {
  if (context == NULL) return;
  const tenon_backend *backend = context->executable->backend;
  if (context->is_pending) (void)backend->memory.finish(backend->instance.state);
  if (context->has_runner) backend->compiler.destroy_runner(context->runner);
  for (int64_t i = 0; context->bindings != NULL && i < context->executable->port_count; i++) {
    buffer_release(&context->bindings[i].staging);
  }
  buffer_release(&context->arena);
  region_release(&context->region);
  free(context);
}

static binding *binding_of(const tenon_context *context, const port *bound) {
  return &context->bindings[bound - context->executable->ports];
}

static tenon_status look_up(const tenon_context *context, const char *name, const port **out_port) {
  REQUIRE(context != NULL && name != NULL, "binding: the context or the name is NULL");
  REQUIRE(!context->is_pending, "binding '%s': a run is pending, so call tenon_wait first", name);
  *out_port = find_port(context->executable, name);
  REQUIRE(*out_port != NULL, "the function has no input or output named '%s'", name);
  return TENON_OK;
}

static tenon_status bind(tenon_context *context, const port *target, tenon_ref ref, void *host) {
  const tenon_type *type = &target->info.tensor->type;
  const bool on_device = context->executable->backend->info.has_device_memory;
  REQUIRE(
      (on_device ? (uintptr_t)ref.offset : (uintptr_t)ref.data) % tenon_dtype_size(type->dtype) ==
          0,
      "the memory for '%s' is not aligned to an element of %s", target->info.name,
      print_type(type).text);
  binding *bound = binding_of(context, target);
  context->is_resolved &=
      bound->ref.data == ref.data && bound->ref.offset == ref.offset && bound->host == host;
  bound->is_bound = true;
  bound->ref = ref;
  bound->host = host;
  return TENON_OK;
}

static tenon_status bind_host(tenon_context *context, const char *name, void *data, int64_t bytes,
                              bool is_output) {
  const port *target = NULL;
  TENON_TRY(look_up(context, name, &target));
  const tenon_tensor *tensor = target->info.tensor;
  REQUIRE(target->info.is_output == is_output, "'%s' is an %s", name,
          is_output ? "input, not an output" : "output, not an input");
  REQUIRE(bytes == tensor->bytes, "'%s' is %s, which has %" PRId64 " bytes, not %" PRId64, name,
          print_type(&tensor->type).text, tensor->bytes, bytes);
  REQUIRE(data != NULL || bytes == 0, "the memory for '%s' is NULL", name);
  const tenon_backend *backend = context->executable->backend;
  if (!backend->info.has_device_memory) return bind(context, target, (tenon_ref){data, 0}, NULL);
  tenon_buffer *staging = &binding_of(context, target)->staging;
  if (staging->handle == NULL) TENON_TRY(buffer_allocate(staging, backend, bytes));
  return bind(context, target, buffer_at(staging, 0), data);
}

tenon_status tenon_bind_input(tenon_context *context, const char *name, const void *data,
                              int64_t bytes) {
  return bind_host(context, name, (void *)(uintptr_t)data, bytes, false);
}

tenon_status tenon_bind_output(tenon_context *context, const char *name, void *data,
                               int64_t bytes) {
  return bind_host(context, name, data, bytes, true);
}

tenon_status tenon_bind_buffer(tenon_context *context, const char *name, tenon_buffer *buffer,
                               int64_t offset) {
  const port *target = NULL;
  TENON_TRY(look_up(context, name, &target));
  REQUIRE(buffer != NULL && buffer->backend == context->executable->backend,
          "the buffer for '%s' is NULL, or belongs to another backend", name);
  TENON_TRY(buffer_check_range(buffer, offset, target->info.tensor->bytes));
  // A new buffer may have the handle of one that is gone, so the runner has to be told again.
  context->is_resolved &= !context->has_runner;
  return bind(context, target, buffer_at(buffer, offset), NULL);
}

static tenon_ref locate(const tenon_context *context, const tenon_tensor *tensor) {
  if (tensor == NULL || tensor->bytes == 0) return (tenon_ref){NULL, 0};
  const placement *place = placement_of(context->executable, tensor);
  if (place->port != NULL) return binding_of(context, place->port)->ref;
  if (place->uploaded != NULL) return packed_ref(place->uploaded);
  if (tensor->data != NULL) return (tenon_ref){(void *)(uintptr_t)tensor->data, 0};
  return arena_at(context, place->offset);
}

// The bytes that the caller gave for a port: in host memory, or else in the buffer `space`.
typedef struct extent {
  const void *space;
  uintptr_t start, end;
} extent;

static extent extent_of(const tenon_context *context, int64_t index) {
  const binding *bound = &context->bindings[index];
  extent given = {.start = (uintptr_t)(bound->host != NULL ? bound->host : bound->ref.data)};
  if (bound->host == NULL && context->executable->backend->info.has_device_memory) {
    given = (extent){.space = bound->ref.data, .start = bound->ref.offset};
  }
  given.end =
      given.start + (bound->is_bound ? context->executable->ports[index].info.tensor->bytes : 0);
  return given;
}

// Whether a step computes `output` in place of `input`, and nothing reads that afterwards.
static bool replaces(const tenon_executable *executable, const port *output, const port *input) {
  const tenon_tensor *replaced = input->info.tensor;
  if (input->info.is_output || placement_of(executable, output->info.tensor)->port != output)
    return false;
  for (int64_t i = 0; i < executable->port_count; i++) {
    if (executable->ports[i].info.is_output && executable->ports[i].info.tensor == replaced)
      return false;
  }
  for (int64_t i = executable->step_count - 1; i >= 0; i--) {
    const tenon_node *reader = executable->steps[i].abi.node;
    int32_t reads = 0;
    bool in_place = false;
    for (int32_t at = 0; at < reader->input_count; at++) {
      if (reader->inputs[at] != replaced) continue;
      reads++;
      in_place = at < reader->output_count && reader->outputs[at] == output->info.tensor;
    }
    if (reads > 0)
      return reads == 1 && in_place && (reader->features & TENON_FEATURE_IN_PLACE) != 0;
  }
  return false;
}

static tenon_status check_port(const tenon_context *context, int64_t index) {
  const tenon_executable *executable = context->executable;
  const tenon_port_info *info = &executable->ports[index].info;
  if (info->tensor->bytes == 0 || !placement_of(executable, info->tensor)->is_read) return TENON_OK;
  REQUIRE(context->bindings[index].is_bound, "'%s' is not bound", info->name);
  const extent own = extent_of(context, index);
  for (int64_t i = 0; info->is_output && i < executable->port_count; i++) {
    const extent other = extent_of(context, i);
    REQUIRE(i == index || other.space != own.space || other.start == other.end ||
                other.end <= own.start || own.end <= other.start ||
                (own.start == other.start &&
                 replaces(executable, &executable->ports[index], &executable->ports[i])),
            "the memory of output '%s' overlaps that of '%s'", info->name,
            executable->ports[i].info.name);
  }
  return TENON_OK;
}

// Whether the steps leave an output's value elsewhere.
static bool is_copied(const tenon_executable *executable, const port *each) {
  return each->info.is_output && each->info.tensor->bytes > 0 &&
         placement_of(executable, each->info.tensor)->port != each;
}

static tenon_status resolve(tenon_context *context) {
  const tenon_executable *executable = context->executable;
  context->has_copies = false;
  for (int64_t i = 0; i < executable->port_count; i++) {
    TENON_TRY(check_port(context, i));
    context->has_copies |=
        context->bindings[i].host != NULL || is_copied(executable, &executable->ports[i]);
  }
  tenon_ref *ref = context->refs;
  for (const step *each = executable->steps; each < executable->steps + executable->step_count;
       each++) {
    const tenon_node *abi = each->abi.node;
    for (int32_t i = 0; i < abi->input_count; i++) {
      *ref++ =
          each->packed[i] != NULL ? packed_ref(each->packed[i]) : locate(context, abi->inputs[i]);
    }
    for (int32_t i = 0; i < abi->output_count; i++) *ref++ = locate(context, abi->outputs[i]);
  }
  if (context->has_runner) {
    TENON_TRY(executable->backend->compiler.bind(context->runner, context->calls));
  }
  context->is_resolved = true;
  return TENON_OK;
}

// Moves the staged inputs to the device, or the staged outputs from it.
static tenon_status transfer(tenon_context *context, bool outputs) {
  for (int64_t i = 0; context->has_copies && i < context->executable->port_count; i++) {
    binding *bound = &context->bindings[i];
    tenon_buffer *staging = &bound->staging;
    const tenon_port_info *info = &context->executable->ports[i].info;
    const bool goes_in =
        !info->is_output || placement_of(context->executable, info->tensor)->keeps_contents;
    if (bound->host == NULL || !(outputs ? info->is_output : goes_in)) continue;
    TENON_TRY(outputs ? tenon_buffer_read(staging, 0, bound->host, staging->bytes)
                      : tenon_buffer_write(staging, 0, bound->host, staging->bytes));
  }
  return TENON_OK;
}

static tenon_status run_steps(const tenon_context *context) {
  const tenon_executable *executable = context->executable;
  const tenon_backend *backend = executable->backend;
  if (context->has_runner) TENON_TRY(backend->compiler.run(context->runner));
  for (int64_t i = 0; !context->has_runner && i < executable->step_count; i++) {
    const tenon_call *call = context->calls[i];
    const tenon_status status = call->step->kernel->run(call);
    if (status != TENON_OK) return fail_in_node(status, call->step->node);
  }
  for (int64_t i = 0; context->has_copies && i < executable->port_count; i++) {
    const tenon_tensor *tensor = executable->ports[i].info.tensor;
    if (!is_copied(executable, &executable->ports[i])) continue;
    TENON_TRY(backend->memory.copy(backend->instance.state, context->bindings[i].ref,
                                   locate(context, tensor), tensor->bytes));
  }
  return TENON_OK;
}

tenon_status tenon_submit(tenon_context *context) {
  REQUIRE_ARGUMENTS(context != NULL);
  if (!context->is_resolved) TENON_TRY(resolve(context));
  TENON_TRY(transfer(context, false));
  TENON_TRY(run_steps(context));
  context->is_pending = true;
  return TENON_OK;
}

tenon_status tenon_wait(tenon_context *context) {
  REQUIRE_ARGUMENTS(context != NULL);
  if (!context->is_pending) return TENON_OK;
  context->is_pending = false;
  const tenon_backend *backend = context->executable->backend;
  TENON_TRY(backend->memory.finish(backend->instance.state));
  if (backend->compiler.check != NULL) TENON_TRY(backend->compiler.check(context->runner));
  return transfer(context, true);
}

tenon_status tenon_run(tenon_context *context) {
  TENON_TRY(tenon_submit(context));
  return tenon_wait(context);
}
