// Built programs. Each is built once for a device, and its binary goes to the disk cache.
#ifndef TENON_OPENCL_PROGRAMS_H
#define TENON_OPENCL_PROGRAMS_H

#include "device.h"

enum { MAX_SOURCES = 4, OPTIONS_SIZE = 3072 };

// Shapes are kernel arguments and not build options, so a sweep needs few programs.
typedef struct program_request {
  const unsigned char *sources[MAX_SOURCES];  // embedded files, which follow params.h and common.cl
  char options[OPTIONS_SIZE];
  // A user's file, which is the first source alone. It may include others, so it is never cached.
  bool is_standalone;
  bool has_wgmma;    // whether kernels/wgmma.cl is among the sources
  cl_program built;  // the result, owned by the device
} program_request;

// Builds, side by side, those that the device does not have yet.
tenon_status build_programs(device *on, program_request *const *requests, int64_t count);
void release_programs(device *on);

#endif
