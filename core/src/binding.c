// Binding the caller's memory to an executable's ports.
#include <inttypes.h>

#include "context.h"
#include "status.h"
#include "tensor.h"

static binding *binding_of(const tenon_context *context, const port *bound) {
  return &context->bindings[bound - context->executable->ports];
}

tenon_status context_find_port(const tenon_context *context, const char *name,
                               const port **out_port) {
  REQUIRE(context != nullptr && name != nullptr, "binding: the context or the name is NULL");
  REQUIRE(!context->is_pending, "binding '%s': a run is pending, so call tenon_wait first", name);
  *out_port = find_port(context->executable, name);
  REQUIRE(*out_port != nullptr, "the function has no input or output named '%s'", name);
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
  buffer_release(&bound->imported);
  bound->is_bound = true;
  bound->ref = ref;
  bound->host = host;
  return TENON_OK;
}

static tenon_status bind_host(tenon_context *context, const char *name, void *data, int64_t bytes,
                              bool is_output) {
  const port *target = nullptr;
  TENON_TRY(context_find_port(context, name, &target));
  const tenon_tensor *tensor = target->info.tensor;
  REQUIRE(target->info.is_output == is_output, "'%s' is an %s", name,
          is_output ? "input, not an output" : "output, not an input");
  REQUIRE(bytes == tensor->bytes, "'%s' is %s, which has %" PRId64 " bytes, not %" PRId64, name,
          print_type(&tensor->type).text, tensor->bytes, bytes);
  REQUIRE(data != nullptr || bytes == 0, "the memory for '%s' is NULL", name);
  const tenon_backend *backend = context->executable->backend;
  if (!backend->info.has_device_memory) return bind(context, target, (tenon_ref){data, 0}, nullptr);
  tenon_buffer *staging = &binding_of(context, target)->staging;
  if (staging->handle == nullptr) TENON_TRY(buffer_allocate(staging, backend, bytes));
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
  const port *target = nullptr;
  TENON_TRY(context_find_port(context, name, &target));
  REQUIRE(buffer != nullptr && buffer->backend == context->executable->backend,
          "the buffer for '%s' is NULL, or belongs to another backend", name);
  TENON_TRY(buffer_check_range(buffer, offset, target->info.tensor->bytes));
  // A new buffer may have the handle of one that is gone, so the runner has to be told again.
  context->is_resolved &= context->runner_count == 0;
  return bind(context, target, buffer_at(buffer, offset), nullptr);
}

tenon_status context_bind_handle(tenon_context *context, const port *target, void *handle,
                                 int64_t offset) {
  tenon_buffer imported;
  TENON_TRY(buffer_import(&imported, context->executable->backend, handle));
  binding *bound = binding_of(context, target);
  // The handle that is held cannot have been given to another buffer since.
  const bool is_held = bound->imported.handle == handle;
  tenon_status status = buffer_check_range(&imported, offset, target->info.tensor->bytes);
  if (status == TENON_OK) status = bind(context, target, buffer_at(&imported, offset), nullptr);
  if (status != TENON_OK) {
    buffer_release(&imported);
    return status;
  }
  bound->imported = imported;
  context->is_resolved &= is_held;
  return TENON_OK;
}

tenon_ref context_locate(const tenon_context *context, const tenon_tensor *tensor) {
  if (tensor == nullptr || tensor->bytes == 0) return (tenon_ref){nullptr, 0};
  const placement *place = placement_of(context->executable, tensor);
  const int64_t start = start_of(context->executable, tensor);
  if (place->port != nullptr) {
    const tenon_ref whole = binding_of(context, place->port)->ref;
    return context->executable->backend->info.has_device_memory
               ? (tenon_ref){whole.data, whole.offset + start}
               : (tenon_ref){(char *)whole.data + start, 0};
  }
  if (place->uploaded != nullptr) return packed_ref(place->uploaded);
  if (tensor->data != nullptr) return (tenon_ref){(void *)(uintptr_t)tensor->data, 0};
  return arena_at(context, place->offset + start);
}

// The bytes that the caller gave for a port: in host memory, or else in the buffer `space`.
typedef struct extent {
  const void *space;
  uintptr_t start, end;
} extent;

static extent extent_of(const tenon_context *context, int64_t index) {
  const binding *bound = &context->bindings[index];
  extent given = {.start = (uintptr_t)(bound->host != nullptr ? bound->host : bound->ref.data)};
  if (bound->host == nullptr && context->executable->backend->info.has_device_memory) {
    given = (extent){.space = bound->ref.data, .start = bound->ref.offset};
  }
  given.end =
      given.start + (bound->is_bound ? context->executable->ports[index].info.tensor->bytes : 0);
  return given;
}

// Whether a step computes `output` in place of `input`, and nothing reads that afterwards.
static bool replaces(const tenon_executable *executable, const port *output, const port *input) {
  const placement *replaced = placement_of(executable, input->info.tensor);
  if (input->info.is_output || placement_of(executable, output->info.tensor)->port != output)
    return false;
  for (int64_t i = 0; i < executable->port_count; i++) {
    const tenon_port_info *each = &executable->ports[i].info;
    if (each->is_output && placement_of(executable, each->tensor) == replaced) return false;
  }
  for (int64_t i = executable->step_count - 1; i >= 0; i--) {
    const tenon_node *reader = executable->steps[i].abi.node;
    int32_t reads = 0;
    bool in_place = false;
    for (int32_t at = 0; at < reader->input_count; at++) {
      if (reader->inputs[at] == nullptr || placement_of(executable, reader->inputs[at]) != replaced)
        continue;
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

static void resolve_step(const tenon_context *context, const step *user, tenon_ref *refs) {
  const bool is_guest = leaves_device(user);
  int64_t offset = fallback_workspace_room(user);
  for (int32_t i = 0; i < operand_count(user); i++) {
    const tenon_tensor *operand = operand_at(user, i);
    if (i < user->node->abi.input_count && user->packed[i] != nullptr) {
      refs[i] = packed_ref(user->packed[i]);
    } else if (!is_guest || operand == nullptr || operand->bytes == 0) {
      refs[i] = context_locate(context, operand);
    } else if (operand->data != nullptr) {
      refs[i] = (tenon_ref){(void *)(uintptr_t)operand->data, 0};
    } else {
      refs[i] = (tenon_ref){context->fallback_memory + offset, 0};
      offset += fallback_room(user, i);
    }
  }
}

tenon_status context_resolve(tenon_context *context) {
  const tenon_executable *executable = context->executable;
  context->has_copies = false;
  for (int64_t i = 0; i < executable->port_count; i++) {
    TENON_TRY(check_port(context, i));
    context->has_copies |=
        context->bindings[i].host != nullptr || is_copied(executable, &executable->ports[i]);
  }
  tenon_ref *refs = context->refs;
  for (int64_t i = 0; i < executable->step_count; i++) {
    resolve_step(context, &executable->steps[i], refs);
    refs += operand_count(&executable->steps[i]);
  }
  for (int64_t i = 0; i < context->runner_count; i++) {
    TENON_TRY(executable->backend->compiler.bind(context->runners[i],
                                                 context->calls + executable->stretches[i].first));
  }
  context->is_plain = !context->has_copies && context->runner_count == 0 &&
                      !executable->backend->info.has_device_memory;
  context->is_resolved = true;
  return TENON_OK;
}
