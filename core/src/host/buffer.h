// Memory where a backend computes. Host backends get the same table as devices do.
#ifndef TENON_CORE_HOST_BUFFER_H
#define TENON_CORE_HOST_BUFFER_H

#include "host/backend.h"

struct tenon_buffer {
  const tenon_backend *backend;
  void *handle;
  int64_t bytes;
  bool is_borrowed;
};

extern const tenon_memory host_memory;

// `buffer` starts as all zeros, and may be released whether or not this succeeds.
tenon_status buffer_allocate(tenon_buffer *buffer, const tenon_backend *backend, int64_t bytes);
tenon_status buffer_import(tenon_buffer *buffer, const tenon_backend *backend, void *handle);
void buffer_release(tenon_buffer *buffer);

tenon_ref buffer_at(const tenon_buffer *buffer, int64_t offset);
tenon_status buffer_check_range(const tenon_buffer *buffer, int64_t offset, int64_t bytes);

#endif
