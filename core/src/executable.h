// A compiled function. Nothing in it changes once tenon_compile has returned.
#ifndef TENON_CORE_EXECUTABLE_H
#define TENON_CORE_EXECUTABLE_H

#include "host/backend.h"
#include "module.h"

typedef struct port {
  tenon_port_info info;
  const tenon_value *value;
} port;

// Where a value lies during a run: in a port, in a constant, or else in the arena.
typedef struct placement {
  const port *port;
  packed_constant *uploaded;  // a constant on a device
  int64_t offset;             // in the arena
  int64_t last_step;          // that writes or reads it, while the arena is planned
  bool is_read;               // as it is, by a step or an output
  bool keeps_contents;        // an output whose earlier contents matter
} placement;

typedef struct step {
  tenon_step abi;  // first, so that step_pack finds the rest
  tenon_executable *executable;
  const node *node;
  packed_constant **packed;  // for each input, what the kernel gets in its place, or NULL
  int64_t workspace_offset;
  tenon_step_info info;
} step;

struct tenon_executable {
  tenon_backend *backend;
  tenon_function *function;  // the private copy, whose module's region holds the arrays here
  placement *placements;     // by value index
  port *ports;               // sorted by name
  int64_t port_count;
  step *steps;
  int64_t step_count;
  int64_t arena_bytes;
  void *program;  // of a backend that takes the whole function
  bool has_program;
};

static inline placement *placement_of(const tenon_executable *executable,
                                      const tenon_tensor *tensor) {
  return &executable->placements[((const tenon_value *)tensor)->index];
}

// The host's pack.
tenon_status step_pack(tenon_step *prepared, int32_t input, const tenon_packing *packing);

// Sets the arena's size, and the offset of every intermediate result and workspace.
tenon_status plan_memory(tenon_executable *executable);

const port *find_port(const tenon_executable *executable, const char *name);

#endif
