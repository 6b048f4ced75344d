// A tuning file: for some nodes, the variant that was measured to be fastest on a device.
#ifndef TENON_CORE_HOST_TUNING_H
#define TENON_CORE_HOST_TUNING_H

#include "tenon/backend.h"
#include "tenon/tenon.h"

typedef struct tuning {
  struct tuned_node *nodes;  // sorted by signature; for free()
  size_t count, room;
} tuning;

// What a node's speed depends on. It leaves out all that fusion can add, and attributes that have
// their defaults, so that it stays the same when an operator gains one.
uint64_t node_signature(const tenon_node *described);

// Fills the backend's tuning from the file's part for its device.
tenon_status tuning_load(tenon_backend *backend, const char *path);

// Returns the name of the node's variant, or nullptr.
const char *tuning_find(const tuning *table, uint64_t signature);

#endif
