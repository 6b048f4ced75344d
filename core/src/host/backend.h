// An opened backend, and the choice among its kernels.
#ifndef TENON_CORE_HOST_BACKEND_H
#define TENON_CORE_HOST_BACKEND_H

#include "allocation.h"
#include "host/packed.h"
#include "host/threads.h"
#include "host/tuning.h"
#include "tenon/backend.h"
#include "tenon/tenon.h"

// The plug-in's tables are copied at full size, so every slot can be read.
struct tenon_backend {
  tenon_host host;        // first, so that the host's functions find the backend
  atomic_int references;  // the opener, and each DLPack tensor on its device
  region region;
  void *library;
  tenon_plugin plugin;
  tenon_memory memory;  // the plug-in's, or host_memory
  tenon_compiler compiler;
  tenon_instance instance;
  bool opened;
  tenon_kernel *kernels;
  tenon_variant_info *variants;
  tenon_backend_info info;
  void (*log)(void *user, tenon_log_level level, const char *message);
  void *log_user;
  thread_pool *pool;
  packed_table packed;
  tuning tuning;
};

// Finds the row for a node: the one named `variant` if the operator has such a row, or else the
// one that is tuned for `signature` if it accepts, or else the best.
tenon_status backend_choose(const tenon_backend *backend, const tenon_node *offered,
                            uint64_t signature, const char *variant, bool prefer_direct,
                            int32_t *out_row);

// A step of row `row` that is not yet prepared.
tenon_step backend_step(const tenon_backend *backend, const tenon_node *offered, int32_t row);

#endif
