// The plug-in ABI, version 1. A backend includes this header alone and does not link libtenon.
//
// A struct with a struct_size grows only at its end; the core treats a slot that a plug-in's copy
// of this header lacks as zero.
//
// The core may call into a plug-in from several threads at once, but never with the same runner.
// A function that fails returns host->fail(...), and keeps nothing that it allocated unless its
// comment says otherwise.
#ifndef TENON_BACKEND_H
#define TENON_BACKEND_H

#include "fft.h"
#include "ops.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_ABI_VERSION 1

// What a node may use beyond the plainest form of its operator. The core never offers a node to a
// kernel that lacks one of the node's features.
enum {
  TENON_FEATURE_BIAS = 1 << 0,
  TENON_FEATURE_CLAMP = 1 << 1,
  TENON_FEATURE_RESIDUAL = 1 << 2,
  TENON_FEATURE_GROUPS = 1 << 3,
  TENON_FEATURE_DILATION = 1 << 4,
  TENON_FEATURE_TRANSPOSE = 1 << 5,
  TENON_FEATURE_RNDNU = 1 << 6,
  TENON_FEATURE_OLD_OUTPUT = 1 << 7,  // a result's earlier contents are read, or partly kept
  TENON_FEATURE_PACKED_A = 1 << 8,    // gemm's a_panel
  TENON_FEATURE_IN_PLACE =
      1 << 9,  // each result may be the very memory of the input in its position
  TENON_FEATURE_PLANAR = 1 << 10,     // a side of an fft has its imaginary parts in a second tensor
  TENON_FEATURE_STRIDES = 1 << 11,    // a side of an fft is not packed
  TENON_FEATURE_SCALE = 1 << 12,      // fft's load_scale
  TENON_FEATURE_QUANTIZED = 1 << 13,  // a chain has a quantized input or result
};

// Worked out by the core, so that no kernel divides by a scale. A quantized result is
// round(clamp(value * multiplier, low, high)) + zero_point.
typedef struct tenon_scaling {
  const float *multipliers;  // docs/operators.md says what each operator's are
  int64_t count;
  int32_t low, high;  // the limits of the result, less its zero point
  int32_t zero_point;
} tenon_scaling;

// A verified node with at least one element in a result. It stays valid until the step's release,
// but the data of its constants only until prepare returns.
typedef struct tenon_node {
  size_t struct_size;
  const char *op;
  const char *name;
  const void *attrs;  // the operator's struct from ops.h
  uint64_t features;
  int32_t input_count;  // absent optional inputs are counted
  int32_t output_count;
  const tenon_tensor *const *inputs;  // NULL for an absent optional input
  const tenon_tensor *const *outputs;
  tenon_scaling scaling;  // count is 0 where nothing is quantized
} tenon_node;

// Where a tensor lies. Host memory is aligned only to the element, and may end where the tensor
// does. `data` may be NULL for an empty or absent tensor.
typedef struct tenon_ref {
  void *data;      // a host address, or a handle from tenon_memory.allocate
  int64_t offset;  // bytes into a device buffer; always 0 on the host
} tenon_ref;

typedef struct tenon_host tenon_host;
typedef struct tenon_kernel tenon_kernel;

// A node paired with a kernel.
typedef struct tenon_step {
  size_t struct_size;
  const tenon_host *host;
  void *instance;  // tenon_instance.state
  const tenon_kernel *kernel;
  const tenon_node *node;
  void *state;              // prepare may set it; runs share it, so they change only its atomics
  int64_t workspace_bytes;  // prepare may set it
} tenon_step;

// A step with its memory.
typedef struct tenon_call {
  size_t struct_size;
  const tenon_step *step;
  const tenon_ref *inputs;
  const tenon_ref *outputs;
  tenon_ref workspace;  // aligned to 64 bytes, with undefined contents
} tenon_call;

// One row of a backend's table. Several rows for one operator are its variants.
struct tenon_kernel {
  size_t struct_size;
  const char *name;  // stable, and unique among the operator's rows
  const char *op;
  uint32_t dtypes;    // the dtypes of the first input that it takes
  uint64_t features;  // the features that it understands
  tenon_tile tile;
  tenon_numerics numerics;
  const void *data;  // the backend's own

  // Returns why the kernel cannot take the node, as a static string, or NULL. Optional.
  const char *(*refuse)(const tenon_step *step);
  // Estimates the time in any one unit. Optional: the first row that accepts a node is chosen,
  // unless it has a cost and a later one that accepts has a lower cost.
  double (*cost)(const tenon_step *step);
  // Packs weights and asks for workspace. Optional.
  tenon_status (*prepare)(tenon_step *step);
  // Frees step->state; also called after a failed prepare. Optional.
  void (*release)(tenon_step *step);
  // Computes the node, or enqueues it, without allocating. Unused with a tenon_compiler.
  tenon_status (*run)(const tenon_call *call);
};

// A constant in the form that a kernel wants.
typedef struct tenon_packing {
  const char *layout;  // equal layouts of equal bytes must give equal results: they are shared
  int64_t bytes;
  void (*fill)(const void *argument, void *packed);  // `packed` is host memory, aligned to 64
  const void *argument;
} tenon_packing;

// An input value that breaks its operator's rules.
typedef enum tenon_fault {
  TENON_FAULT_ROW = 1,     // an index that is no row of the table
  TENON_FAULT_LENGTH = 2,  // a negative length
  TENON_FAULT_TOTAL = 3,   // lengths that add up to `value`, which is not the count of indices
  TENON_FAULT_WINDOW = 4,  // an index outside its own window
} tenon_fault;

// `thread` is below the thread limit, and no two tasks that run at once share one.
typedef void (*tenon_task)(void *argument, int64_t index, int32_t thread);

// The core's services. The table stays valid until the instance is closed.
struct tenon_host {
  size_t struct_size;
  int32_t thread_count;

  // Sets the calling thread's error message and returns `status`.
  tenon_status (*fail)(tenon_status status, const char *format, ...) TENON_PRINTF(2);
  // Fails as TENON_INVALID, with the words that every backend uses for the fault.
  tenon_status (*reject)(const tenon_node *node, tenon_fault fault, int64_t position,
                         int64_t value);
  void (*log)(const tenon_host *host, tenon_log_level level, const char *format, ...)
      TENON_PRINTF(3);
  // Runs the tasks 0 to count - 1 on at most `threads` threads, and waits for them.
  void (*parallel_for)(const tenon_host *host, int64_t count, int32_t threads, tenon_task task,
                       void *argument);
  // For use in prepare: runs get the packed form, on the device if there is one, in place of the
  // constant input. Functions of one module share it.
  tenon_status (*pack)(tenon_step *step, int32_t input, const tenon_packing *packing);
  // Returns the intact entry stored under `key`, for the caller to free(), or NULL.
  void *(*cache_load)(const tenon_host *host, const char *key, size_t *out_size);
  // Stores an entry on disk if it can.
  void (*cache_store)(const tenon_host *host, const char *key, const void *data, size_t size);
  // tenon_widen and tenon_narrow of tenon.h: the reference's conversions, not made for speed.
  void (*widen)(tenon_dtype dtype, const void *from, int64_t count, double *to);
  void (*narrow)(tenon_dtype dtype, const double *from, int64_t count, void *to);
  // tenon_error_message, tenon_op_at and tenon_dtype_names of tenon.h.
  const char *(*error_message)(void);
  const tenon_op_info *(*op_at)(int32_t index);
  const char *const *dtype_names;
  // The embedder's own queue, or NULL. A plug-in that takes it makes it tenon_instance.queue.
  void *queue;
};

// Device memory, behind one in-order queue. No size is ever 0.
typedef struct tenon_memory {
  size_t struct_size;
  tenon_status (*allocate)(void *instance, int64_t bytes, void **out_handle);
  // Work that is already in the queue must still find the buffer.
  void (*free)(void *instance, void *handle);
  // These two are done with the host memory when they return.
  tenon_status (*write)(void *instance, tenon_ref to, const void *from, int64_t bytes);
  tenon_status (*read)(void *instance, void *to, tenon_ref from, int64_t bytes);
  tenon_status (*copy)(void *instance, tenon_ref to, tenon_ref from, int64_t bytes);
  // Waits until the queue is empty.
  tenon_status (*finish)(void *instance);
  // Checks a handle of the embedder's, gives its size, and holds it until `free`. Optional.
  tenon_status (*import)(void *instance, void *handle, int64_t *out_bytes);
} tenon_memory;

// For a backend that takes the whole function. The core still chooses and prepares a row for each
// node, and plans the memory. A program is immutable; each run context has a runner of its own.
// Where nodes fall back to another backend, each stretch between them is a program.
typedef struct tenon_compiler {
  size_t struct_size;
  // `steps` stays valid until destroy_program.
  tenon_status (*compile)(void *instance, const tenon_step *const *steps, int64_t count,
                          void **out_program);
  void (*destroy_program)(void *program);
  tenon_status (*create_runner)(void *program, void **out_runner);
  void (*destroy_runner)(void *runner);
  // Gives one call for each step, before the first run and whenever a buffer has changed.
  tenon_status (*bind)(void *runner, const tenon_call *const *calls);
  // Enqueues the function.
  tenon_status (*run)(void *runner);
  // Reports errors that kernels found since the last check. The queue is empty. Optional.
  tenon_status (*check)(void *runner);
  // In place of `run`: runs the function, waits, and gives the time of each step. The queue is
  // empty. Optional.
  tenon_status (*run_timed)(void *runner, double *out_seconds);
} tenon_compiler;

// An opened device. What it points to stays valid until close.
typedef struct tenon_instance {
  size_t struct_size;
  void *state;
  const char *device;           // for people; the default is "host"
  const char *driver;           // for people; may be NULL
  const tenon_kernel *kernels;  // best first; the default is the plug-in's table
  int32_t kernel_count;
  void *queue;            // the device's own handle of its queue, for embedders; may be NULL
  int32_t dlpack_device;  // the DLDeviceType that its memory's handles have; 0 for none
  // If not 0, a batch of images goes through the nodes in parts whose tensors fit so many bytes.
  int64_t cache_bytes;
} tenon_instance;

typedef struct tenon_plugin {
  size_t struct_size;
  int32_t abi_version;  // TENON_ABI_VERSION
  const char *name;
  const tenon_kernel *kernels;  // best first
  int32_t kernel_count;
  const char *const *options;  // the keys that open takes, ended by NULL; may be NULL

  // Fills in what differs from the defaults. values[i] belongs to options[i], and is NULL where
  // the user gave none. TENON_UNSUPPORTED means that it has no kernels with these options.
  // Optional.
  tenon_status (*open)(const tenon_host *host, const char *const *values, tenon_instance *instance);
  // Optional.
  void (*close)(void *instance);
  const tenon_memory *memory;      // NULL: kernels work on host memory
  const tenon_compiler *compiler;  // NULL: the core calls each row's run in turn
} tenon_plugin;

// The one symbol that libtenon-NAME.so exports. It returns a static table.
TENON_EXPORT const tenon_plugin *tenon_backend_v1(const tenon_host *host);

#ifdef __cplusplus
}
#endif

#endif
