// The plug-in's table.
#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <strings.h>

#include "operators.h"
#include "user_kernels.h"

enum { MAX_ROWS = 160 };
enum { OPTION_DEVICE, OPTION_MANIFEST, OPTION_KERNELS };

// The instance's state is the device, which comes first.
typedef struct instance_state {
  device on;
  user_kernels added;
  tenon_kernel rows[MAX_ROWS + MAX_ENTRIES];
} instance_state;

static void close_opencl(void *instance) {
  instance_state *state = instance;
  device_close(&state->on);
  user_kernels_free(&state->added);
  free(state);
}

static tenon_status open_opencl(const tenon_host *host, const char *const *values,
                                tenon_instance *instance) {
  const char *kernels = values[OPTION_KERNELS] != nullptr ? values[OPTION_KERNELS] : "all";
  const bool is_standard = strcasecmp(kernels, "standard") == 0;
  if (!is_standard && strcasecmp(kernels, "all") != 0)
    return host->fail(TENON_INVALID, "the option 'kernels' is all or standard, not '%s'", kernels);
  instance_state *state = calloc(1, sizeof *state);
  if (state == nullptr) return host->fail(TENON_OUT_OF_MEMORY, "out of memory");
  tenon_status status = device_open(host, values[OPTION_DEVICE], is_standard, &state->on);
  if (status != TENON_OK) {
    free(state);
    return status;
  }
  int32_t count = operator_rows(&state->on, state->rows);
  if (values[OPTION_MANIFEST] != nullptr)
    status =
        user_kernels_load(&state->on, values[OPTION_MANIFEST], &state->added, state->rows, &count);
  if (status != TENON_OK) {
    close_opencl(state);
    return status;
  }
  for (int32_t i = 0; i < count; i++) {
    state->rows[i].struct_size = sizeof(tenon_kernel);
    state->rows[i].release = plan_release;
  }
  instance->state = state;
  instance->device = state->on.name;
  instance->driver = state->on.driver;
  instance->kernels = state->rows;
  instance->kernel_count = count;
  instance->queue = state->on.queue;
  instance->dlpack_device = kDLOpenCL;
  return TENON_OK;
}

const tenon_plugin *tenon_backend_v1(const tenon_host *host) {
  static const char *const options[] = {"device", "manifest", "kernels", nullptr};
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
