// A manifest maps operators to kernels that are someone else's: functions in a shared library, or
// OpenCL kernels in a source file. docs/manifests.md describes the format.
#ifndef TENON_BACKENDS_MANIFEST_MANIFEST_H
#define TENON_BACKENDS_MANIFEST_MANIFEST_H

#include <limits.h>

#include "reading/scope.h"
#include "tenon/backend.h"

enum { MANIFEST_VERSION = 1, MAX_ENTRIES = 1024, MAX_LETS = 32 };

// One of the manifest's kernels. Its expressions stay JSON until there is a node to work them out
// for.
typedef struct manifest_entry {
  const struct manifest *owner;
  const cJSON *json;
  const tenon_op_info *op;
  uint32_t dtypes;   // as the manifest has them: qc8 stands for qs8 with qc8 weights
  char **reasons;    // for each condition of "when"
  tenon_kernel row;  // `data` is this entry; the backend adds prepare, release and run
} manifest_entry;

typedef struct manifest {
  const tenon_host *host;
  char *path;
  cJSON *root;
  const char *library, *source;  // as they are written; one of them is nullptr
  manifest_entry *entries;
  int32_t entry_count;
} manifest;

// Checks all that does not depend on a node, and loads no code. `out` must not move. The caller
// calls manifest_free even after a failure.
tenon_status manifest_load(const tenon_host *host, const char *path, manifest *out);
void manifest_free(manifest *loaded);

// The path of a file that the manifest names.
void manifest_locate(const manifest *loaded, const char *name, char out_path[PATH_MAX]);

// Puts the file and the kernel before the error message, unless `status` is TENON_OK.
tenon_status in_entry(tenon_status status, const manifest_entry *entry);

// Returns the member, or nullptr. `object` may be nullptr too.
static inline const cJSON *member(const cJSON *object, const char *key) {
  return cJSON_GetObjectItem(object, key);
}

// In a plug-in, this comes before any other call of the readers.
void report_errors_to(const tenon_host *host);

#endif
