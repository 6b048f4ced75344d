// The plug-in's table.
#include <stdlib.h>

#include "operators.h"

enum { MAX_ROWS = 128 };

// The instance's state is the device, which comes first.
typedef struct instance_state {
  device on;
  tenon_kernel rows[MAX_ROWS];
} instance_state;

static tenon_status open_opencl(const tenon_host *host, const char *const *values,
                                tenon_instance *instance) {
  instance_state *state = calloc(1, sizeof *state);
  if (state == NULL) return host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  const tenon_status status = device_open(host, values[0], &state->on);
  if (status != TENON_OK) {
    free(state);
    return status;
  }
  const int32_t count = operator_rows(&state->on, state->rows);
  for (int32_t i = 0; i < count; i++) {
    state->rows[i].struct_size = sizeof(tenon_kernel);
    state->rows[i].release = plan_release;
  }
  instance->state = state;
  instance->device = state->on.name;
  instance->driver = state->on.driver;
  instance->kernels = state->rows;
  instance->kernel_count = count;
  return TENON_OK;
}

static void close_opencl(void *instance) {
  device_close(instance);
  free(instance);
}

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const char *const options[] = {"device", NULL};
  static const tenon_plugin plugin = {.struct_size = sizeof plugin,
                                      .abi_version = TENON_ABI_VERSION,
                                      .name = "opencl",
                                      .options = options,
                                      .open = open_opencl,
                                      .close = close_opencl,
                                      .memory = &device_memory,
                                      .compiler = &launch_compiler};
  return &plugin;
}
