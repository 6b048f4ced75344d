// Finding and loading plug-in files.
#ifndef TENON_CORE_HOST_LOADER_H
#define TENON_CORE_HOST_LOADER_H

#include <limits.h>

#include "tenon/backend.h"

typedef const tenon_plugin *(*plugin_entry)(const tenon_host *host);

typedef struct loaded_plugin {
  void *library;  // for dlclose
  plugin_entry entry;
  char path[PATH_MAX];
} loaded_plugin;

// `directories` may be nullptr.
tenon_status load_plugin(const char *name, const char *const *directories, loaded_plugin *out);

#endif
