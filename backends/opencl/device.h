// An opened OpenCL device.
#ifndef TENON_OPENCL_DEVICE_H
#define TENON_OPENCL_DEVICE_H

#include <CL/cl.h>
#include <pthread.h>

#include "staging.h"
#include "tenon/backend.h"

enum { NAME_SIZE = 256 };

typedef struct device {
  const tenon_host *host;
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  char name[NAME_SIZE];
  char driver[3 * NAME_SIZE];
  int64_t compute_units;
  int64_t max_group_size;
  int64_t local_bytes;
  int64_t max_buffer_bytes;
  bool has_f64;
  bool keeps_subnormals;      // in f32
  int32_t nvidia_generation;  // the major compute capability; 0 on other vendors' devices
  // What leans on NVIDIA's hardware or driver is used only where it has been swept.
  bool has_counters;  // for is_last_to_arrive and the meetings of kernels/common.cl
  bool has_wgmma;

  bool has_own_memory;
  staging ring;

  pthread_mutex_t programs_lock;
  struct built_program *programs;
} device;

// `wanted` is the `device` option, or nullptr. With `is_standard`, the vendor makes no difference.
tenon_status device_open(const tenon_host *host, const char *wanted, bool is_standard,
                         device *opened);
void device_close(device *closed);

// Turns an OpenCL result into a status, with a message that names `action`.
tenon_status device_check(const device *on, cl_int result, const char *action);

extern const tenon_memory device_memory;

#endif
