// Device memory that is the host's, for the build with ON_DEVICE. As on a GPU, a stray access just
// past a buffer goes unnoticed.
#include <stdlib.h>

#include "faulty.h"

enum { SLACK = 64 };

static tenon_status allocate(void *instance, int64_t bytes, void **out_handle) {
  char *memory = calloc(1, SLACK + bytes + SLACK);
  *out_handle = memory != nullptr ? memory + SLACK : nullptr;
  return memory != nullptr ? TENON_OK : TENON_OUT_OF_MEMORY;
}

static void release(void *instance, void *handle) {
  free((char *)handle - SLACK);
}

static tenon_status upload(void *instance, tenon_ref to, const void *from, int64_t bytes) {
  memcpy((char *)to.data + to.offset, from, bytes);
  return TENON_OK;
}

static tenon_status download(void *instance, void *to, tenon_ref from, int64_t bytes) {
  return upload(instance, (tenon_ref){to, 0}, (char *)from.data + from.offset, bytes);
}

static tenon_status copy(void *instance, tenon_ref to, tenon_ref from, int64_t bytes) {
  return download(instance, (char *)to.data + to.offset, from, bytes);
}

static tenon_status finish(void *instance) {
  return TENON_OK;
}

const tenon_memory device_memory = {
    sizeof(tenon_memory), allocate, release, upload, download, copy, finish};
