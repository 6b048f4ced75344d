// Creating and destroying contexts.
#include "context.h"

#include <stdlib.h>

#include "status.h"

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
  context->runners = region_allocate(owner, executable->stretch_count, sizeof(void *));
  context->fallback_memory = allocate_aligned(executable->footprint.fallback_bytes);
  if (!(calls && context->calls && context->refs && context->bindings && context->runners &&
        context->fallback_memory))
    return fail_no_memory();
  if (!context->arena.is_borrowed)
    TENON_TRY(buffer_allocate(&context->arena, backend, executable->footprint.arena_bytes));

  const tenon_ref *refs = context->refs;
  for (int64_t i = 0; i < executable->step_count; i++) {
    const step *each = &executable->steps[i];
    calls[i] =
        (tenon_call){TENON_SIZED(tenon_call), .step = &each->abi, .inputs = refs,
                     .outputs = refs + each->abi.node->input_count,
                     .workspace = leaves_device(each) ? (tenon_ref){context->fallback_memory, 0}
                                                      : arena_at(context, each->workspace_offset)};
    context->calls[i] = &calls[i];
    refs = calls[i].outputs + each->abi.node->output_count;
  }
  for (int64_t i = 0; i < executable->stretch_count; i++) {
    TENON_TRY(
        backend->compiler.create_runner(executable->stretches[i].program, &context->runners[i]));
    context->runner_count++;
  }
  return TENON_OK;
}

static tenon_status create_context(const tenon_executable *executable, tenon_buffer arena,
                                   int64_t offset, tenon_context **out_context) {
  tenon_context *context = calloc(1, sizeof *context);
  if (context == nullptr) return fail_no_memory();
  *context = (tenon_context){executable, .arena = arena, .arena_offset = offset};
  const tenon_status status = fill_context(context);
  if (status != TENON_OK) {
    tenon_context_destroy(context);
    context = nullptr;
  }
  *out_context = context;
  return status;
}

tenon_status tenon_context_create(const tenon_executable *executable, tenon_context **out_context) {
  REQUIRE_ARGUMENTS(executable != nullptr && out_context != nullptr);
  return create_context(executable, (tenon_buffer){nullptr}, 0, out_context);
}

tenon_status tenon_context_create_in(const tenon_executable *executable, tenon_buffer *arena,
                                     int64_t offset, tenon_context **out_context) {
  REQUIRE_ARGUMENTS(executable != nullptr && arena != nullptr && out_context != nullptr);
  REQUIRE(arena->backend == executable->backend, "the arena belongs to another backend");
  TENON_TRY(buffer_check_range(arena, offset, executable->footprint.arena_bytes));
  const uintptr_t base = arena->backend->info.has_device_memory ? 0 : (uintptr_t)arena->handle;
  REQUIRE((base + offset) % 64 == 0, "the arena is not aligned to 64 bytes");
  tenon_buffer borrowed = *arena;
  borrowed.is_borrowed = true;
  return create_context(executable, borrowed, offset, out_context);
}

void tenon_context_destroy(tenon_context *context) {
  if (context == nullptr) return;
  const tenon_backend *backend = context->executable->backend;
  if (context->is_pending) (void)backend->memory.finish(backend->instance.state);
  for (int64_t i = 0; i < context->runner_count; i++)
    backend->compiler.destroy_runner(context->runners[i]);
  for (int64_t i = 0; context->bindings != nullptr && i < context->executable->port_count; i++) {
    buffer_release(&context->bindings[i].staging);
    buffer_release(&context->bindings[i].imported);
  }
  buffer_release(&context->arena);
  free(context->fallback_memory);
  region_release(&context->region);
  free(context);
}
