// A step is a list of kernel launches. Each operator's prepare describes them, and runner.c builds,
// binds and enqueues them.
//
// Every kernel takes its parameter struct from kernels/params.h, then its operands as
// kernels/common.cl describes them, then any OPERAND_BUFFER.
#ifndef TENON_OPENCL_LAUNCH_H
#define TENON_OPENCL_LAUNCH_H

#include "kernels/params.h"
#include "programs.h"

enum { MAX_OPERANDS = 34, MAX_BUFFERS = 9, MAX_PARAMS_SIZE = 896, COUNTERS = 3072 };

// Global memory moves in sectors, which caches hold in lines.
enum { SECTOR_BYTES = 32, LINE_BYTES = 128 };

typedef enum operand_kind {
  OPERAND_END,     // ends a list
  OPERAND_NONE,    // one that the kernel does not touch
  OPERAND_INPUT,   // `index` is the input's; an absent one is like none
  OPERAND_BUFFER,  // the whole buffer of an input, or nullptr, as an argument of its own
  OPERAND_OUTPUT,  // `index` is the output's
  OPERAND_WORKSPACE,
  OPERAND_TABLE,  // the step's table, from plan_table. The rest share one buffer of the runner's.
  OPERAND_COPIED_TABLE,  // the runner's copy of what plan_copied_table got
  OPERAND_BOUND_TABLE,   // the runner's table for the step, from `arrange`
  OPERAND_FAULT,         // the runner's fault_record
  OPERAND_COUNTERS,      // the runner's COUNTERS words, which are 0 between launches
} operand_kind;

typedef struct operand {
  operand_kind kind;
  int64_t index;
  int64_t offset;  // bytes into it
} operand;

typedef struct launch {
  program_request program;
  const char *kernel;
  int64_t groups, group_size;
  operand operands[MAX_OPERANDS];
  char params[MAX_PARAMS_SIZE];
  size_t params_size;
  int32_t least_buffers;
  int32_t buffer_count;  // set by plan_launch
  struct launch *next;
} launch;

// For a kernel with a signature and a range of its own. Each runner has a `state`, nullptr at
// first.
typedef struct launch_hooks {
  tenon_status (*bind)(const tenon_call *call, cl_kernel kernel, void **state);
  cl_int (*enqueue)(const void *state, cl_kernel kernel, cl_command_queue queue, cl_event *event);
  void (*release)(void *state);
} launch_hooks;

// A step's state.
typedef struct launch_plan {
  launch *first, *last;
  cl_mem table;
  void *copied_table;
  int64_t copied_bytes;
  bool has_faults, has_counters;

  // For a step whose launches depend on where its operands lie. Whenever that changes, `arrange`
  // gets a copy of each launch in turn to adjust, and fills in a table of `bound_bytes`.
  // `*progress` starts at 0. A launch with no work-groups is passed over.
  void (*arrange)(const tenon_call *call, launch *adjusted, void *table, int64_t *progress);
  int64_t bound_bytes;

  const launch_hooks *hooks;  // if not nullptr, they bind and enqueue the step's launches
  void *hook_data;            // freed with the plan
} launch_plan;

// Appends a copy of `added`, with a copy of `params`.
tenon_status plan_launch(tenon_step *step, const launch *added, const void *params, size_t size);
// Puts an array on the device, for OPERAND_TABLE.
tenon_status plan_table(tenon_step *step, const void *data, int64_t bytes);
// For OPERAND_COPIED_TABLE, which saves an argument in a launch that has faults or counters.
tenon_status plan_copied_table(tenon_step *step, const void *data, int64_t bytes);
// Makes the node's multipliers the step's OPERAND_TABLE.
tenon_status plan_multipliers(tenon_step *step);
void plan_release(tenon_step *step);

// Appends to the build options.
void add_options(launch *changed, const char *format, ...) TENON_PRINTF(2);
// Sets the options that common.cl needs: the main dtype, and an index type that holds the node's
// element counts and `largest`.
void add_common_options(launch *changed, const tenon_node *node, tenon_dtype dtype,
                        int64_t largest);

// A value of 0 counts as 1.
divisor make_divisor(int64_t value);

// The work-group size for a kernel that can take any power of two.
int64_t usual_group_size(const device *on);

extern const tenon_compiler launch_compiler;

#endif
