// Constants in a kernel's layout, or on a device. Executables of one module share them.
#ifndef TENON_CORE_HOST_PACKED_H
#define TENON_CORE_HOST_PACKED_H

#include <pthread.h>

#include "module.h"

typedef struct packed_constant packed_constant;

typedef struct packed_table {
  pthread_mutex_t lock;
  void *tree;  // for tsearch
} packed_table;

// Finds or makes the packed form of a constant. nullptr for `packing` means the bytes as they are.
tenon_status packed_acquire(tenon_backend *backend, const tenon_value *constant,
                            const tenon_packing *packing, packed_constant **out_packed);
// Takes nullptr too.
void packed_release(tenon_backend *backend, packed_constant *packed);
tenon_ref packed_ref(const packed_constant *packed);
int64_t packed_bytes(const packed_constant *packed);

#endif
