// Finding, choosing and opening a device.
#include "device.h"

#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "programs.h"
#include "signals.h"

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, NVIDIA_VENDOR_ID = 0x10de };

typedef struct candidate {
  cl_device_id id;
  cl_device_type type;
  int32_t rank;  // a GPU with its own memory, then any GPU, then the rest
  char name[NAME_SIZE];
} candidate;

typedef struct survey {
  candidate devices[MAX_DEVICES];
  int32_t count;
  bool has_nvidia;
} survey;

tenon_status device_check(const device *on, cl_int result, const char *action) {
  if (result == CL_SUCCESS) return TENON_OK;
  const bool no_memory =
      result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY;
  return on->host->fail(no_memory ? TENON_OUT_OF_MEMORY : TENON_DEVICE_ERROR,
                        "%s on %s: %sOpenCL error %d", action, on->name,
                        no_memory ? "out of memory, " : "", result);
}

// Reads a property of up to 64 bits. One that the device lacks is 0.
static int64_t device_number(cl_device_id id, cl_device_info property) {
  cl_ulong value = 0;
  (void)clGetDeviceInfo(id, property, sizeof value, &value, nullptr);
  return (int64_t)value;
}

static void device_text(cl_device_id id, cl_device_info property, char text[NAME_SIZE]) {
  if (clGetDeviceInfo(id, property, NAME_SIZE, text, nullptr) != CL_SUCCESS) text[0] = '\0';
}

static void list_devices(survey *found) {
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint platform_count = 0;
  if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) return;
  for (cl_uint i = 0; i < platform_count && i < MAX_PLATFORMS; i++) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS)
      continue;
    for (cl_uint j = 0; j < count && found->count < MAX_DEVICES; j++) {
      candidate *added = &found->devices[found->count++];
      added->id = ids[j];
      added->type = device_number(ids[j], CL_DEVICE_TYPE);
      if ((added->type & CL_DEVICE_TYPE_GPU) != 0) {
        added->rank = device_number(ids[j], CL_DEVICE_HOST_UNIFIED_MEMORY) != 0 ? 1 : 2;
      }
      device_text(ids[j], CL_DEVICE_NAME, added->name);
      found->has_nvidia |= device_number(ids[j], CL_DEVICE_VENDOR_ID) == NVIDIA_VENDOR_ID;
    }
  }
}

// Returns the advice for a machine whose NVIDIA driver the ICD loader does not know, or "".
static const char *missing_icd_advice(const survey *found) {
  void *driver =
      found->has_nvidia ? nullptr : dlopen("libnvidia-opencl.so.1", RTLD_LAZY | RTLD_NODELETE);
  if (driver == nullptr) return "";
  dlclose(driver);
  return "NVIDIA's OpenCL driver is installed, but OpenCL lists none of its GPUs. Most likely its "
         "ICD file is missing. To mend that, write the line libnvidia-opencl.so.1 into "
         "/etc/OpenCL/vendors/nvidia.icd, or into DIR/nvidia.icd and set OCL_ICD_VENDORS=DIR.";
}

static bool matches(const survey *found, int32_t index, const char *wanted) {
  const candidate *each = &found->devices[index];
  if (wanted == nullptr) return true;
  if (strcasecmp(wanted, "gpu") == 0) return (each->type & CL_DEVICE_TYPE_GPU) != 0;
  if (strcasecmp(wanted, "cpu") == 0) return (each->type & CL_DEVICE_TYPE_CPU) != 0;
  // A longer number, such as 4090, is part of a name.
  char *end = nullptr;
  const long number = strtol(wanted, &end, 10);
  if (end != wanted && *end == '\0' && number < MAX_DEVICES) return number == index;
  return strcasestr(each->name, wanted) != nullptr;
}

static tenon_status choose_device(device *opened, const char *wanted) {
  survey found = {.count = 0};
  list_devices(&found);
  const candidate *best = nullptr;
  for (int32_t i = 0; i < found.count; i++) {
    const candidate *each = &found.devices[i];
    if (matches(&found, i, wanted) && (best == nullptr || each->rank > best->rank)) best = each;
  }
  const tenon_host *host = opened->host;
  const char *advice = missing_icd_advice(&found);
  if (best != nullptr) {
    if (advice[0] != '\0') host->log(host, TENON_LOG_WARNING, "%s", advice);
    opened->id = best->id;
    return TENON_OK;
  }
  if (found.count == 0) {
    return host->fail(TENON_UNAVAILABLE, "there is no OpenCL device. %s",
                      advice[0] != '\0' ? advice
                                        : "Install your GPU's OpenCL driver, or PoCL "
                                          "(pocl-opencl-icd) to run on the CPU.");
  }
  char list[2048] = "";
  for (int32_t i = 0; i < found.count; i++) {
    const size_t length = strlen(list);
    (void)snprintf(list + length, sizeof list - length, "\n  %d: %s", i, found.devices[i].name);
  }
  return host->fail(TENON_UNAVAILABLE, "no OpenCL device matches '%s'. There are:%s%s%s", wanted,
                    list, advice[0] != '\0' ? "\n" : "", advice);
}

static tenon_status create_queue(device *opened, const char *wanted) {
  TENON_TRY(choose_device(opened, wanted));
  device_text(opened->id, CL_DEVICE_NAME, opened->name);
  cl_int result = CL_SUCCESS;
  opened->context = clCreateContext(nullptr, 1, &opened->id, nullptr, nullptr, &result);
  if (result == CL_SUCCESS)
    opened->queue = clCreateCommandQueue(opened->context, opened->id, 0, &result);
  return device_check(opened, result, "creating a context") == TENON_OK ? TENON_OK
                                                                        : TENON_UNAVAILABLE;
}

static tenon_status adopt_queue(device *opened, const char *wanted) {
  const tenon_host *host = opened->host;
  cl_command_queue queue = host->queue;
  cl_command_queue_properties properties = 0;
  cl_context context = nullptr;
  if (wanted != nullptr)
    return host->fail(TENON_INVALID,
                      "the queue settles the device, so leave out the option 'device'");
  if (clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, nullptr) !=
          CL_SUCCESS ||
      clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), &opened->id, nullptr) !=
          CL_SUCCESS ||
      clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr) !=
          CL_SUCCESS)
    return host->fail(TENON_INVALID, "the queue is no cl_command_queue");
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
    return host->fail(TENON_INVALID,
                      "the queue runs commands out of order, but must run them in order");
  device_text(opened->id, CL_DEVICE_NAME, opened->name);
  clRetainContext(opened->context = context);
  clRetainCommandQueue(opened->queue = queue);
  return TENON_OK;
}

static tenon_status start_device(device *opened, const char *wanted, bool is_standard) {
  TENON_TRY(opened->host->queue != nullptr ? adopt_queue(opened, wanted)
                                           : create_queue(opened, wanted));
  cl_device_id id = opened->id;
  char version[NAME_SIZE];
  char driver[NAME_SIZE];
  device_text(id, CL_DEVICE_VERSION, version);
  device_text(id, CL_DRIVER_VERSION, driver);
  (void)snprintf(opened->driver, sizeof opened->driver, "%s, driver %s", version, driver);
  opened->compute_units = tenon_max(device_number(id, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
  size_t item_sizes[16] = {};
  (void)clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes, nullptr);
  opened->max_group_size =
      tenon_min(device_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), (int64_t)item_sizes[0]);
  opened->local_bytes = device_number(id, CL_DEVICE_LOCAL_MEM_SIZE);
  opened->max_buffer_bytes = device_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  opened->has_own_memory = device_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY) == 0;
  opened->has_f64 = device_number(id, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
  opened->keeps_subnormals = (device_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_DENORM) != 0;
  if (!is_standard && device_number(id, CL_DEVICE_VENDOR_ID) == NVIDIA_VENDOR_ID) {
    opened->nvidia_generation = (int32_t)device_number(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
  }
  opened->has_counters = opened->nvidia_generation == 9;
  opened->has_wgmma = opened->nvidia_generation == 9 && strncmp(driver, "580.", 4) == 0;
  return TENON_OK;
}

tenon_status device_open(const tenon_host *host, const char *wanted, bool is_standard,
                         device *opened) {
  *opened = (device){.host = host,
                     .ring.lock = PTHREAD_MUTEX_INITIALIZER,
                     .programs_lock = PTHREAD_MUTEX_INITIALIZER};
  signal_handlers handlers;
  save_signal_handlers(&handlers);
  const tenon_status status = start_device(opened, wanted, is_standard);
  restore_signal_handlers(&handlers);
  if (status != TENON_OK) device_close(opened);
  return status;
}

void device_close(device *closed) {
  if (closed->queue != nullptr) {
    staging_release(&closed->ring, closed->queue);
    clFinish(closed->queue);
    clReleaseCommandQueue(closed->queue);
  }
  release_programs(closed);
  if (closed->context != nullptr) clReleaseContext(closed->context);
}
