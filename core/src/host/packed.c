#include "host/packed.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "host/buffer.h"
#include "status.h"

// The key has the contents and not the constant, so that folded constants are shared too.
typedef struct packed_key {
  uint64_t module;
  int64_t bytes;
  XXH128_hash_t contents, layout;
} packed_key;

struct packed_constant {
  packed_key key;  // first, since the tree compares keys
  tenon_buffer buffer;
  int64_t users;
};

static int compare_keys(const void *a, const void *b) {
  return memcmp(a, b, sizeof(packed_key));
}

static tenon_status fill(tenon_buffer *buffer, const tenon_tensor *constant,
                         const tenon_packing *packing) {
  if (packing == nullptr) return tenon_buffer_write(buffer, 0, constant->data, constant->bytes);
  if (!buffer->backend->info.has_device_memory) {
    packing->fill(packing->argument, buffer->handle);
    return TENON_OK;
  }
  void *staged = allocate_aligned(packing->bytes);
  if (staged == nullptr) return fail_no_memory();
  packing->fill(packing->argument, staged);
  const tenon_status status = tenon_buffer_write(buffer, 0, staged, packing->bytes);
  free(staged);
  return status;
}

static tenon_status insert(tenon_backend *backend, const packed_key *key,
                           const tenon_tensor *constant, const tenon_packing *packing,
                           packed_constant **out_packed) {
  packed_constant *packed = calloc(1, sizeof *packed);
  if (packed == nullptr) return fail_no_memory();
  packed->key = *key;
  tenon_status status = buffer_allocate(&packed->buffer, backend, key->bytes);
  if (status == TENON_OK) status = fill(&packed->buffer, constant, packing);
  if (status == TENON_OK && tsearch(packed, &backend->packed.tree, compare_keys) == nullptr) {
    status = fail_no_memory();
  }
  if (status != TENON_OK) {
    buffer_release(&packed->buffer);
    free(packed);
    return status;
  }
  *out_packed = packed;
  return TENON_OK;
}

tenon_status packed_acquire(tenon_backend *backend, const tenon_value *constant,
                            const tenon_packing *packing, packed_constant **out_packed) {
  const tenon_tensor *tensor = &constant->tensor;
  packed_key key = {.module = constant->module->serial,
                    .bytes = packing != nullptr ? packing->bytes : tensor->bytes,
                    .contents = XXH3_128bits(tensor->data, tensor->bytes)};
  if (packing != nullptr) key.layout = XXH3_128bits(packing->layout, strlen(packing->layout));

  pthread_mutex_lock(&backend->packed.lock);
  packed_constant *const *found = tfind(&key, &backend->packed.tree, compare_keys);
  tenon_status status = TENON_OK;
  if (found != nullptr) {
    *out_packed = *found;
  } else {
    status = insert(backend, &key, tensor, packing, out_packed);
  }
  if (status == TENON_OK) (*out_packed)->users++;
  pthread_mutex_unlock(&backend->packed.lock);
  return status;
}

void packed_release(tenon_backend *backend, packed_constant *packed) {
  if (packed == nullptr) return;
  pthread_mutex_lock(&backend->packed.lock);
  if (--packed->users == 0) {
    tdelete(packed, &backend->packed.tree, compare_keys);
    buffer_release(&packed->buffer);
    free(packed);
  }
  pthread_mutex_unlock(&backend->packed.lock);
}

tenon_ref packed_ref(const packed_constant *packed) {
  return buffer_at(&packed->buffer, 0);
}

int64_t packed_bytes(const packed_constant *packed) {
  return packed->buffer.bytes;
}
