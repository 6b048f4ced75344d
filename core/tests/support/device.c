// A plug-in that takes whole functions and has memory of its own, with clamp in f32 as its one
// kernel. Its handles are no addresses, so the core cannot touch that memory unnoticed.
#include <stdlib.h>
#include <string.h>

#include "tenon/backend.h"

static void *flip(void *pointer) {
  return (void *)~(uintptr_t)pointer;
}

static void *address_of(tenon_ref ref) {
  return (char *)flip(ref.data) + ref.offset;
}

static tenon_status allocate(void *instance, int64_t bytes, void **out_handle) {
  *out_handle = malloc(bytes);
  if (*out_handle == nullptr) return TENON_OUT_OF_MEMORY;
  *out_handle = flip(*out_handle);
  return TENON_OK;
}

static void release(void *instance, void *handle) {
  free(flip(handle));
}

static tenon_status upload(void *instance, tenon_ref to, const void *from, int64_t bytes) {
  memcpy(address_of(to), from, bytes);
  return TENON_OK;
}

static tenon_status download(void *instance, void *to, tenon_ref from, int64_t bytes) {
  memcpy(to, address_of(from), bytes);
  return TENON_OK;
}

static tenon_status copy(void *instance, tenon_ref to, tenon_ref from, int64_t bytes) {
  return download(instance, address_of(to), from, bytes);
}

static tenon_status finish(void *instance) {
  return TENON_OK;
}

// Both a program and a runner.
typedef struct list {
  int64_t count;
  const tenon_call *const *calls;
} list;

static tenon_status create_runner(void *program, void **out_runner) {
  *out_runner = malloc(sizeof(list));
  if (*out_runner == nullptr) return TENON_OUT_OF_MEMORY;
  memcpy(*out_runner, program, sizeof(list));
  return TENON_OK;
}

static tenon_status compile(void *instance, const tenon_step *const *steps, int64_t count,
                            void **out_program) {
  return create_runner(&(list){count}, out_program);
}

static tenon_status bind(void *runner, const tenon_call *const *calls) {
  ((list *)runner)->calls = calls;
  return TENON_OK;
}

static tenon_status run(void *runner) {
  const list *self = runner;
  for (const tenon_call *const *call = self->calls; call < self->calls + self->count; call++) {
    const tenon_node *node = (*call)->step->node;
    const double *ends = ((const tenon_clamp_attrs *)node->attrs)->clamp;
    const float *x = address_of((*call)->inputs[0]);
    float *y = address_of((*call)->outputs[0]);
    for (int64_t i = 0; i < node->outputs[0]->elements; i++)
      y[i] = (float)fmin(fmax(x[i], ends[0]), ends[1]);
  }
  return TENON_OK;
}

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const tenon_kernel kernel = {sizeof kernel, "any", "clamp", TENON_DTYPE_BIT(TENON_F32)};
  static const tenon_memory memory = {sizeof memory, allocate, release, upload,
                                      download,      copy,     finish};
  static const tenon_compiler compiler = {
      sizeof compiler, compile, free, create_runner, free, bind, run};
  static const tenon_plugin plugin = {sizeof plugin,     TENON_ABI_VERSION,    "device", &kernel, 1,
                                      .memory = &memory, .compiler = &compiler};
  return &plugin;
}
