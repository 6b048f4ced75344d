#include "host/buffer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "status.h"

static tenon_status host_allocate(void *instance, int64_t bytes, void **out_handle) {
  *out_handle = allocate_aligned(bytes);
  if (*out_handle != nullptr) return TENON_OK;
  return tenon_fail(TENON_OUT_OF_MEMORY, "out of memory for %" PRId64 " bytes", bytes);
}

static void host_free(void *instance, void *handle) {
  free(handle);
}

static tenon_status host_write(void *instance, tenon_ref to, const void *from, int64_t bytes) {
  memcpy(to.data, from, bytes);
  return TENON_OK;
}

static tenon_status host_read(void *instance, void *to, tenon_ref from, int64_t bytes) {
  memcpy(to, from.data, bytes);
  return TENON_OK;
}

static tenon_status host_copy(void *instance, tenon_ref to, tenon_ref from, int64_t bytes) {
  return host_write(instance, to, from.data, bytes);
}

static tenon_status host_finish(void *instance) {
  return TENON_OK;
}

const tenon_memory host_memory = {
    sizeof(tenon_memory), host_allocate, host_free, host_write, host_read, host_copy, host_finish};

tenon_status buffer_allocate(tenon_buffer *buffer, const tenon_backend *backend, int64_t bytes) {
  void *handle = nullptr;
  TENON_TRY(backend->memory.allocate(backend->instance.state, tenon_max(bytes, 1), &handle));
  *buffer = (tenon_buffer){backend, handle, bytes};
  return TENON_OK;
}

tenon_status buffer_import(tenon_buffer *buffer, const tenon_backend *backend, void *handle) {
  REQUIRE(backend->memory.import != nullptr, "backend '%s' takes no handles of device memory",
          backend->info.name);
  int64_t bytes = 0;
  TENON_TRY(backend->memory.import(backend->instance.state, handle, &bytes));
  *buffer = (tenon_buffer){backend, handle, bytes};
  return TENON_OK;
}

void buffer_release(tenon_buffer *buffer) {
  if (buffer->handle == nullptr || buffer->is_borrowed) return;
  buffer->backend->memory.free(buffer->backend->instance.state, buffer->handle);
  buffer->handle = nullptr;
}

tenon_ref buffer_at(const tenon_buffer *buffer, int64_t offset) {
  if (buffer->backend->info.has_device_memory) return (tenon_ref){buffer->handle, offset};
  return (tenon_ref){(char *)buffer->handle + offset, 0};
}

tenon_status buffer_check_range(const tenon_buffer *buffer, int64_t offset, int64_t bytes) {
  REQUIRE(offset >= 0 && bytes >= 0 && bytes <= buffer->bytes && offset <= buffer->bytes - bytes,
          "%" PRId64 " bytes at offset %" PRId64 " do not fit a buffer of %" PRId64, bytes, offset,
          buffer->bytes);
  return TENON_OK;
}

// Hands `made` to the caller, or releases it.
static tenon_status publish(tenon_buffer made, tenon_buffer **out_buffer) {
  *out_buffer = malloc(sizeof made);
  if (*out_buffer == nullptr) {
    buffer_release(&made);
    return fail_no_memory();
  }
  **out_buffer = made;
  return TENON_OK;
}

tenon_status tenon_buffer_create(tenon_backend *backend, int64_t bytes, tenon_buffer **out_buffer) {
  REQUIRE_ARGUMENTS(backend != nullptr && out_buffer != nullptr);
  REQUIRE(bytes >= 0 && bytes <= TENON_MAX_BYTES, "a buffer cannot have %" PRId64 " bytes", bytes);
  tenon_buffer made;
  *out_buffer = nullptr;
  TENON_TRY(buffer_allocate(&made, backend, bytes));
  return publish(made, out_buffer);
}

tenon_status tenon_buffer_wrap(tenon_backend *backend, void *memory, int64_t bytes,
                               tenon_buffer **out_buffer) {
  REQUIRE_ARGUMENTS(backend != nullptr && memory != nullptr && bytes >= 0 && out_buffer != nullptr);
  REQUIRE(!backend->info.has_device_memory, "%s computes in device memory, not in the host's",
          backend->info.name);
  return publish((tenon_buffer){backend, memory, bytes, .is_borrowed = true}, out_buffer);
}

tenon_status tenon_buffer_import(tenon_backend *backend, void *handle, tenon_buffer **out_buffer) {
  REQUIRE_ARGUMENTS(backend != nullptr && handle != nullptr && out_buffer != nullptr);
  tenon_buffer made;
  *out_buffer = nullptr;
  TENON_TRY(buffer_import(&made, backend, handle));
  return publish(made, out_buffer);
}

void *tenon_buffer_handle(const tenon_buffer *buffer) {
  return buffer != nullptr ? buffer->handle : nullptr;
}

void tenon_buffer_destroy(tenon_buffer *buffer) {
  if (buffer != nullptr) buffer_release(buffer);
  free(buffer);
}

tenon_status tenon_buffer_write(tenon_buffer *buffer, int64_t offset, const void *from,
                                int64_t bytes) {
  REQUIRE_ARGUMENTS(buffer != nullptr && (from != nullptr || bytes == 0));
  TENON_TRY(buffer_check_range(buffer, offset, bytes));
  if (bytes == 0) return TENON_OK;
  const tenon_backend *backend = buffer->backend;
  return backend->memory.write(backend->instance.state, buffer_at(buffer, offset), from, bytes);
}

tenon_status tenon_buffer_read(const tenon_buffer *buffer, int64_t offset, void *to,
                               int64_t bytes) {
  REQUIRE_ARGUMENTS(buffer != nullptr && (to != nullptr || bytes == 0));
  TENON_TRY(buffer_check_range(buffer, offset, bytes));
  if (bytes == 0) return TENON_OK;
  const tenon_backend *backend = buffer->backend;
  return backend->memory.read(backend->instance.state, to, buffer_at(buffer, offset), bytes);
}
