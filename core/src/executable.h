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
  struct placement *viewed;  // of the value that this one lies in, which has all but `start`
  int64_t start;             // in that value
  int64_t joined_bytes;      // of a concat's result that its inputs lie in
  const node *claimant;      // the last concat that asked for this value to lie in its result
  const port *port;
  packed_constant *uploaded;  // a constant on a device
  int64_t offset;             // in the arena
  int64_t last_step;          // that writes or reads it, while the arena is planned
  bool is_placed;             // it has its part of the arena, while that is planned
  bool is_read;               // as it is, by a step or an output
  bool is_read_off_device;    // a constant that a step on the host reads as it is
  bool keeps_contents;        // an output whose earlier contents matter
} placement;

typedef struct step {
  tenon_step abi;  // first, so that step_pack finds the rest
  tenon_executable *executable;
  tenon_backend *backend;  // the executable's, or a fallback
  const node *node;
  packed_constant **packed;  // for each input, what the kernel gets in its place, or nullptr
  int64_t workspace_offset;
  tenon_step_info info;
} step;

// Consecutive steps that a backend which takes whole functions has made one program of.
typedef struct stretch {
  int64_t first, count;
  void *program;
} stretch;

struct tenon_executable {
  tenon_backend *backend;
  tenon_function *function;  // the private copy, whose module's region holds the arrays here
  placement *placements;     // by value index
  port *ports;               // sorted by name
  int64_t port_count;
  step *steps;
  int64_t step_count;
  stretch *stretches;
  int64_t stretch_count;
  tenon_footprint footprint;
};

static inline placement *placement_of(const tenon_executable *executable,
                                      const tenon_tensor *tensor) {
  placement *own = &executable->placements[((const tenon_value *)tensor)->index];
  while (own->viewed != nullptr) own = own->viewed;
  return own;
}

// How many bytes into that placement the tensor starts.
static inline int64_t start_of(const tenon_executable *executable, const tenon_tensor *tensor) {
  const placement *own = &executable->placements[((const tenon_value *)tensor)->index];
  int64_t start = 0;
  for (; own->viewed != nullptr; own = own->viewed) start += own->start;
  return start;
}

// Whether the step falls back to the host, while the function's tensors are on a device.
static inline bool leaves_device(const step *asked) {
  const tenon_backend *home = asked->executable->backend;
  return asked->backend != home && home->info.has_device_memory;
}

// The inputs and then the results of a step. An absent input is nullptr.
static inline int32_t operand_count(const step *user) {
  return user->node->abi.input_count + user->node->abi.output_count;
}

static inline tenon_tensor *operand_at(const step *user, int32_t index) {
  const int32_t inputs = user->node->abi.input_count;
  return index < inputs ? user->node->inputs[index] : user->node->outputs[index - inputs];
}

// The room that an operand of a step that leaves the device takes on the host, where copies of the
// operands follow the workspace. Constants need none.
int64_t fallback_room(const step *user, int32_t index);
int64_t fallback_workspace_room(const step *user);

// The host's pack.
tenon_status step_pack(tenon_step *prepared, int32_t input, const tenon_packing *packing);

// Puts a node's result and its inputs in the same memory, if that leaves the node nothing to do.
bool share_memory(const tenon_executable *executable, const node *candidate);
// Points each shared value straight at the outermost one that it lies in.
void shorten_views(const tenon_executable *executable);
// Sets the arena's size, and the offset of every intermediate result and workspace.
tenon_status plan_memory(tenon_executable *executable);
// Works out the rest of the footprint, once the constants are settled.
tenon_status measure_footprint(tenon_executable *executable);

const port *find_port(const tenon_executable *executable, const char *name);

#endif
