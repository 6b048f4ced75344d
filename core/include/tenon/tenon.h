// The C API: build a function, compile it for a backend, run it. docs/c-api.md is the guide.
//
// Errors. A call that fails returns a status and leaves a message for tenon_error_message. The
// library never prints, exits or aborts.
//
// Ownership. Each create, open or compile has a destroy or close, which takes NULL too. Destroy
// contexts before their executable, and executables and buffers before their backend. A module may
// go as soon as it is compiled. Strings and structs that are passed in are copied.
//
// Threads. A context is for one thread at a time, and so is a module while it is being built.
// Backends, executables and finished modules may be shared.
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include "fft.h"
#include "ops.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

// Options structs start with their size, so that they can grow:
//   &(tenon_compile_options){TENON_SIZED(tenon_compile_options), .variant = "..."}
#define TENON_SIZED(type) .struct_size = sizeof(type)

TENON_EXPORT const char *tenon_version(void);

// The message of the calling thread's last failure.
TENON_EXPORT const char *tenon_error_message(void);

// Sets that message and returns `status`, for layers that report errors as the library does. The
// arguments may include the old message.
TENON_EXPORT tenon_status tenon_fail(tenon_status status, const char *format, ...) TENON_PRINTF(2);

// ---- Number formats

// Indexed by tenon_dtype, and ended by NULL.
TENON_EXPORT extern const char *const tenon_dtype_names[TENON_DTYPE_COUNT + 1];

// Checks a type and works out its sizes.
TENON_EXPORT tenon_status tenon_tensor_describe(const tenon_type *type, tenon_tensor *out_tensor);

// Convert to and from f64. Narrowing rounds once, to nearest even; fp8 and the integers saturate.
// A quantized element counts as its stored integer.
TENON_EXPORT void tenon_widen(tenon_dtype dtype, const void *from, int64_t count, double *to);
TENON_EXPORT void tenon_narrow(tenon_dtype dtype, const double *from, int64_t count, void *to);

// Widens `range` to hold 0 and the finite values.
TENON_EXPORT void tenon_finite_range(const float *values, int64_t count, double range[2]);

// The scale and zero point of qs8 or qu8 for values from `low` to `high`: the range is widened to
// hold 0, and spread over 255 steps. For qc8, the scale of one channel.
TENON_EXPORT tenon_quantization tenon_choose_quantization(tenon_dtype dtype, double low,
                                                          double high);

// An 8-bit table for sparse_lengths_sum. In each row, value = code * scale + offset.
typedef struct tenon_table_options {
  size_t struct_size;
  int64_t rows, dim;
  tenon_table_format format;  // rowwise or fused
  tenon_dtype dtype;          // of the scales and offsets: f32 or f16
} tenon_table_options;

// `out_table` has dim bytes a row, and in the fused format room for a scale and an offset after
// them. The other two are for the rowwise format, and have one element a row.
TENON_EXPORT tenon_status tenon_quantize_table(const float *values,
                                               const tenon_table_options *options,
                                               uint8_t *out_table, void *out_scales,
                                               void *out_offsets);

// ---- Operators

// Return NULL past the last operator, and for an unknown name.
TENON_EXPORT const tenon_op_info *tenon_op_at(int32_t index);
TENON_EXPORT const tenon_op_info *tenon_op_find(const char *name);

// ---- Graphs

typedef struct tenon_module tenon_module;
typedef struct tenon_function tenon_function;  // owned by its module
typedef struct tenon_value tenon_value;        // owned by its module

TENON_EXPORT tenon_status tenon_module_create(tenon_module **out_module);
TENON_EXPORT void tenon_module_destroy(tenon_module *module);

// A tensor that the caller binds by name before a run. Any function of the module may use it.
TENON_EXPORT tenon_status tenon_module_add_placeholder(tenon_module *module, const char *name,
                                                       const tenon_type *type,
                                                       const tenon_value **out_value);

// A constant with a copy of `data`, whose size must be the type's.
TENON_EXPORT tenon_status tenon_module_add_constant(tenon_module *module, const tenon_type *type,
                                                    const void *data, int64_t bytes,
                                                    const tenon_value **out_value);

// The same without the copy: `data` must stay unchanged while the module or an executable lives.
TENON_EXPORT tenon_status tenon_module_borrow_constant(tenon_module *module, const tenon_type *type,
                                                       const void *data, int64_t bytes,
                                                       const tenon_value **out_value);

// The same for `data` from malloc, which the module owns if the call succeeds.
TENON_EXPORT tenon_status tenon_module_adopt_constant(tenon_module *module, const tenon_type *type,
                                                      void *data, int64_t bytes,
                                                      const tenon_value **out_value);

TENON_EXPORT tenon_status tenon_module_add_function(tenon_module *module,
                                                    tenon_function **out_function);

#define TENON_MAX_OUTPUTS 4

typedef struct tenon_node_options {
  size_t struct_size;
  const char *op;
  const char *name;                  // for messages; the default is the node's position
  const tenon_value *const *inputs;  // NULL for an absent optional input
  int32_t input_count;
  const void *attrs;  // the operator's struct from ops.h; NULL for the defaults
  size_t attrs_size;
  tenon_quantization quantization;  // of the result, where that is quantized and can differ
} tenon_node_options;

// Checks the node and appends it. `out_values` needs room for each output that the operator names;
// one that this node does not produce is set to NULL.
TENON_EXPORT tenon_status tenon_function_add_node(tenon_function *function,
                                                  const tenon_node_options *options,
                                                  const tenon_value **out_values);

// Makes a value a result of the function, which the caller binds by name.
TENON_EXPORT tenon_status tenon_function_add_output(tenon_function *function, const char *name,
                                                    const tenon_value *value);

TENON_EXPORT const tenon_tensor *tenon_value_tensor(const tenon_value *value);

// ---- Backends

typedef struct tenon_backend tenon_backend;

typedef struct tenon_backend_options {
  size_t struct_size;
  const char *const *directories;  // searched first; ended by NULL
  const tenon_option *options;     // the last of a key counts
  int32_t option_count;
  bool ignore_unknown_options;
  // Receives warnings and notes, from any thread. Without it they are dropped.
  void (*log)(void *user, tenon_log_level level, const char *message);
  void *log_user;
  // The caller's own queue, on which all work then goes. For opencl it is an in-order
  // cl_command_queue, which settles the context and the device too. The backend retains it.
  void *queue;
} tenon_backend_options;

// Loads libtenon-NAME.so from the given directories, then from TENON_BACKEND_PATH, then from
// beside libtenon. A name with a slash is a path. `options` may be NULL.
TENON_EXPORT tenon_status tenon_backend_open(const char *name, const tenon_backend_options *options,
                                             tenon_backend **out_backend);
TENON_EXPORT void tenon_backend_close(tenon_backend *backend);

// Calls `found` with the name of each plug-in file on the search path. A name can come twice.
TENON_EXPORT tenon_status tenon_backend_scan(const tenon_backend_options *options,
                                             void (*found)(void *user, const char *name),
                                             void *user);

typedef struct tenon_backend_info {
  const char *name;
  const char *path;
  const char *device;
  const char *driver;
  const char *const *options;  // the keys that it takes, ended by NULL
  int32_t thread_count;
  bool has_device_memory;
  void *queue;  // the one in use, whoever made it; NULL if the backend shares none
} tenon_backend_info;

typedef struct tenon_variant_info {
  const char *name;
  const char *op;
  uint32_t dtypes;
  tenon_tile tile;
  tenon_numerics numerics;
} tenon_variant_info;

TENON_EXPORT const tenon_backend_info *tenon_backend_describe(const tenon_backend *backend);
// Returns NULL past the last variant.
TENON_EXPORT const tenon_variant_info *tenon_backend_variant(const tenon_backend *backend,
                                                             int32_t index);

// ---- Buffers: memory where a backend computes, which is the host's if it has no device

typedef struct tenon_buffer tenon_buffer;

TENON_EXPORT tenon_status tenon_buffer_create(tenon_backend *backend, int64_t bytes,
                                              tenon_buffer **out_buffer);
// For a backend with no device memory: a buffer over the caller's memory, which must outlive it.
TENON_EXPORT tenon_status tenon_buffer_wrap(tenon_backend *backend, void *memory, int64_t bytes,
                                            tenon_buffer **out_buffer);
// For a backend with device memory: a buffer over all of the caller's `handle`, which it retains.
// For opencl that is a cl_mem of the queue's context.
TENON_EXPORT tenon_status tenon_buffer_import(tenon_backend *backend, void *handle,
                                              tenon_buffer **out_buffer);
TENON_EXPORT void tenon_buffer_destroy(tenon_buffer *buffer);
// The host address, or the device's handle. It lasts as long as the buffer.
TENON_EXPORT void *tenon_buffer_handle(const tenon_buffer *buffer);
TENON_EXPORT tenon_status tenon_buffer_write(tenon_buffer *buffer, int64_t offset, const void *from,
                                             int64_t bytes);
TENON_EXPORT tenon_status tenon_buffer_read(const tenon_buffer *buffer, int64_t offset, void *to,
                                            int64_t bytes);

// The bytes of host memory that this process may use: the machine's, or its cgroup's limit.
TENON_EXPORT int64_t tenon_host_memory(void);

// ---- Compiling

typedef struct tenon_executable tenon_executable;

typedef struct tenon_compile_options {
  size_t struct_size;
  const char *variant;  // nodes whose operator has a variant of this name must use it
  bool unoptimized;     // no fusion, and no folding but of inputs that have to be constants
  // A node that the backend has no kernel for runs on the first of these that has one. They compute
  // in host memory, and outlive the executable. Ended by NULL.
  tenon_backend *const *fallbacks;
  bool prefer_direct;  // a variant with transform numerics runs only where no direct one can
  // The function's module, for the call to destroy even if it fails. Each weight is then freed as
  // soon as it is packed.
  tenon_module *spent_module;
} tenon_compile_options;

// `options` may be NULL.
TENON_EXPORT tenon_status tenon_compile(const tenon_function *function, tenon_backend *backend,
                                        const tenon_compile_options *options,
                                        tenon_executable **out_executable);
TENON_EXPORT void tenon_executable_destroy(tenon_executable *executable);

// An input or output of an executable.
typedef struct tenon_port_info {
  const char *name;
  const tenon_tensor *tensor;
  bool is_output;
} tenon_port_info;

// A node that is left after the passes, with its kernel.
typedef struct tenon_step_info {
  const char *name;
  const tenon_variant_info *variant;
  double operations;                  // a multiplication and an addition count as two
  double bytes;                       // read and written, each once
  uint64_t signature;                 // names the node in a tuning file
  const tenon_backend_info *backend;  // where it runs
  // The node, as a kernel sees it. A constant's `data` may be gone.
  const tenon_tensor *const *inputs;  // NULL for an absent optional input
  const tenon_tensor *const *outputs;
  int32_t input_count, output_count;
  const void *attrs;
} tenon_step_info;

// The memory that tensors take, none of which grows in a run. With n contexts the peak is
// constant_bytes + n * (arena_bytes + staging_bytes + fallback_bytes).
typedef struct tenon_footprint {
  int64_t constant_bytes;  // packed or as they are; executables of one module may share them
  int64_t arena_bytes;     // intermediate results and workspace
  int64_t staging_bytes;   // a device's copies of the ports, if all are bound to host memory
  int64_t fallback_bytes;  // host memory for the steps that leave a device
} tenon_footprint;

// These two return NULL past the last one. Ports come in the order of their names.
TENON_EXPORT const tenon_port_info *tenon_executable_port(const tenon_executable *executable,
                                                          int64_t index);
TENON_EXPORT const tenon_step_info *tenon_executable_step(const tenon_executable *executable,
                                                          int64_t index);
TENON_EXPORT int64_t tenon_executable_step_count(const tenon_executable *executable);
TENON_EXPORT const tenon_footprint *tenon_executable_footprint(const tenon_executable *executable);
// What each context allocates for intermediate results and workspace.
TENON_EXPORT int64_t tenon_executable_arena_bytes(const tenon_executable *executable);

// ---- Running

typedef struct tenon_context tenon_context;

TENON_EXPORT tenon_status tenon_context_create(const tenon_executable *executable,
                                               tenon_context **out_context);
// The same, with the arena at `offset` in a buffer that outlives the context. That place is aligned
// to 64 bytes. Contexts that never run at once may share it.
TENON_EXPORT tenon_status tenon_context_create_in(const tenon_executable *executable,
                                                  tenon_buffer *arena, int64_t offset,
                                                  tenon_context **out_context);
TENON_EXPORT void tenon_context_destroy(tenon_context *context);

// A binding holds until it is replaced. Memory is aligned to its element, and no output overlaps
// another port, except that an in-place node's result may be its input if nothing reads that later.
// A host backend works on host memory in place; a device gets copies in each run.
TENON_EXPORT tenon_status tenon_bind_input(tenon_context *context, const char *name,
                                           const void *data, int64_t bytes);
TENON_EXPORT tenon_status tenon_bind_output(tenon_context *context, const char *name, void *data,
                                            int64_t bytes);
TENON_EXPORT tenon_status tenon_bind_buffer(tenon_context *context, const char *name,
                                            tenon_buffer *buffer, int64_t offset);

// Runs the function and waits for it: tenon_submit, then tenon_wait.
TENON_EXPORT tenon_status tenon_run(tenon_context *context);
// Starts a run. Several can be submitted back to back; outputs are ready after tenon_wait.
TENON_EXPORT tenon_status tenon_submit(tenon_context *context);
TENON_EXPORT tenon_status tenon_wait(tenon_context *context);
// A run that also gives the time of each step, by a device's own clock where it has one. `count` is
// tenon_executable_step_count.
TENON_EXPORT tenon_status tenon_run_timed(tenon_context *context, double *out_seconds,
                                          int64_t count);

// ---- Narrower precision

// The range of each f32 value of a function, over the sample inputs that it has seen.
typedef struct tenon_profile tenon_profile;

TENON_EXPORT tenon_status tenon_profile_create(const tenon_function *function,
                                               tenon_backend *backend, tenon_profile **out_profile);
TENON_EXPORT void tenon_profile_destroy(tenon_profile *profile);
// Bind the inputs of a sample to this context, which the profile owns, then call tenon_profile_run.
TENON_EXPORT tenon_context *tenon_profile_context(tenon_profile *profile);
TENON_EXPORT tenon_status tenon_profile_run(tenon_profile *profile);

typedef struct tenon_convert_options {
  size_t struct_size;
  tenon_dtype dtype;             // f16, bf16, qs8, qu8, or qc8 for qs8 with per-channel weights
  const tenon_profile *profile;  // of this function; the quantized dtypes need one
  bool narrow_ports;             // inputs and outputs become narrow too, instead of staying f32
} tenon_convert_options;

// Adds a function to the module that computes the same, with each f32 node whose operator has the
// dtype in that dtype.
TENON_EXPORT tenon_status tenon_function_convert(tenon_function *function,
                                                 const tenon_convert_options *options,
                                                 tenon_function **out_function);

#ifdef __cplusplus
}
#endif

#endif
