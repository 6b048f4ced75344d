// A context: the memory of one run at a time. context.c makes it, binding.c gives it the caller's
// memory, and run.c runs it.
#ifndef TENON_CORE_CONTEXT_H
#define TENON_CORE_CONTEXT_H

#include "executable.h"
#include "host/buffer.h"

typedef struct binding {
  bool is_bound;
  tenon_ref ref;          // where the backend finds the port
  void *host;             // the caller's memory, if each run copies it from or to `staging`
  tenon_buffer staging;   // on a device
  tenon_buffer imported;  // the caller's device memory, held while it is bound
} binding;

struct tenon_context {
  const tenon_executable *executable;
  region region;
  tenon_buffer arena;
  int64_t arena_offset;
  char *fallback_memory;
  binding *bindings;         // by port
  const tenon_call **calls;  // by step
  tenon_ref *refs;           // the inputs and outputs of all calls, in order
  void **runners;            // by stretch
  int64_t runner_count;
  bool is_resolved;  // the calls agree with the bindings
  bool has_copies;   // some port needs more than the steps do for it
  bool is_plain;     // a run is only its kernels, on the host
  bool is_pending;   // a run has been submitted and not waited for
};

static inline tenon_ref arena_at(const tenon_context *context, int64_t offset) {
  return buffer_at(&context->arena, context->arena_offset + offset);
}

// Whether the steps leave an output's value elsewhere.
static inline bool is_copied(const tenon_executable *executable, const port *each) {
  return each->info.is_output && each->info.tensor->bytes > 0 &&
         placement_of(executable, each->info.tensor)->port != each;
}

// Finds a port that can be bound now.
tenon_status context_find_port(const tenon_context *context, const char *name,
                               const port **out_port);
// Binds the bytes at `offset` in a handle of the caller's device memory.
tenon_status context_bind_handle(tenon_context *context, const port *target, void *handle,
                                 int64_t offset);

// Where a tensor lies in the memory of the executable's backend.
tenon_ref context_locate(const tenon_context *context, const tenon_tensor *tensor);
// Checks the bindings, and brings the calls and the runners up to date with them.
tenon_status context_resolve(tenon_context *context);

#endif
