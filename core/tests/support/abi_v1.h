// A frozen copy of version 1 of tenon/backend.h, with the headers that it includes. Never edit it:
// a plug-in that is built from it must load in every later version.
#ifndef TENON_ABI_V1_H
#define TENON_ABI_V1_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define TENON_EXPORT __attribute__((visibility("default")))
#define TENON_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TENON_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))
#define TENON_MAX_RANK 8
#define TENON_MAX_BYTES (INT64_C(1) << 48)
typedef enum tenon_status {
  TENON_OK = 0,
  TENON_INVALID = 1,
  TENON_UNSUPPORTED = 2,
  TENON_UNAVAILABLE = 3,
  TENON_OUT_OF_MEMORY = 4,
  TENON_DEVICE_ERROR = 5,
} tenon_status;
#define TENON_TRY(call)                              \
  do {                                               \
    const tenon_status tenon_tried = (call);         \
    if (tenon_tried != TENON_OK) return tenon_tried; \
  } while (0)
typedef enum tenon_dtype {
  TENON_F32 = 0,
  TENON_F64 = 1,
  TENON_F16 = 2,
  TENON_BF16 = 3,
  TENON_F8E4M3 = 4,
  TENON_F8E4M3FNUZ = 5,
  TENON_I8 = 6,
  TENON_U8 = 7,
  TENON_I32 = 8,
  TENON_I64 = 9,
  TENON_BOOL = 10,
  TENON_QS8 = 11,
  TENON_QU8 = 12,
  TENON_QC8 = 13,
  TENON_DTYPE_COUNT
} tenon_dtype;
#define TENON_DTYPE_BIT(dtype) (UINT32_C(1) << (dtype))
#define TENON_DTYPES_HALF (TENON_DTYPE_BIT(TENON_F16) | TENON_DTYPE_BIT(TENON_BF16))
#define TENON_DTYPES_FP8 (TENON_DTYPE_BIT(TENON_F8E4M3) | TENON_DTYPE_BIT(TENON_F8E4M3FNUZ))
#define TENON_DTYPES_FLOAT \
  (TENON_DTYPE_BIT(TENON_F32) | TENON_DTYPE_BIT(TENON_F64) | TENON_DTYPES_HALF | TENON_DTYPES_FP8)
#define TENON_DTYPES_QUANTIZED \
  (TENON_DTYPE_BIT(TENON_QS8) | TENON_DTYPE_BIT(TENON_QU8) | TENON_DTYPE_BIT(TENON_QC8))
#define TENON_DTYPES_ALL (TENON_DTYPE_BIT(TENON_DTYPE_COUNT) - 1)
static inline bool tenon_dtype_in(tenon_dtype dtype, uint32_t set) {
  return (TENON_DTYPE_BIT(dtype) & set) != 0;
}
static inline int32_t tenon_dtype_size(tenon_dtype dtype) {
  if (dtype == TENON_F64 || dtype == TENON_I64) return 8;
  if (dtype == TENON_F32 || dtype == TENON_I32) return 4;
  return tenon_dtype_in(dtype, TENON_DTYPES_HALF) ? 2 : 1;
}
typedef struct tenon_quantization {
  float scale;
  int32_t zero_point;
  const float *channel_scales;
  int32_t channel_axis;
} tenon_quantization;
typedef struct tenon_type {
  tenon_dtype dtype;
  int32_t rank;
  int64_t shape[TENON_MAX_RANK];
  tenon_quantization quantization;
} tenon_type;
static inline int64_t tenon_channel_stride(const tenon_type *type) {
  int64_t stride = 1;
  for (int32_t axis = type->rank - 1;
       type->dtype == TENON_QC8 && axis > type->quantization.channel_axis; axis--) {
    stride *= type->shape[axis];
  }
  return stride;
}
typedef struct tenon_tensor {
  tenon_type type;
  int64_t elements;
  int64_t bytes;
  const void *data;
} tenon_tensor;
typedef struct tenon_option {
  const char *key;
  const char *value;
} tenon_option;
typedef enum tenon_log_level { TENON_LOG_WARNING = 0, TENON_LOG_INFO = 1 } tenon_log_level;
typedef enum tenon_numerics {
  TENON_NUMERICS_DIRECT = 0,
  TENON_NUMERICS_TRANSFORM = 1,
} tenon_numerics;
typedef struct tenon_tile {
  int32_t mr, nr, kr, sr, unroll;
} tenon_tile;
static inline int64_t tenon_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}
static inline int64_t tenon_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}
static inline int64_t tenon_ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}
static inline int64_t tenon_round_up(int64_t a, int64_t multiple) {
  return tenon_ceil_div(a, multiple) * multiple;
}
#include <math.h>
typedef struct tenon_list {
  int32_t count;
  int64_t values[TENON_MAX_RANK];
} tenon_list;
typedef enum tenon_requant {
  TENON_REQUANT_FP32 = 0,
  TENON_REQUANT_RNDNU = 1,
} tenon_requant;
enum { TENON_INPUT_X = 0, TENON_INPUT_W = 1, TENON_INPUT_BIAS = 2, TENON_INPUT_RESIDUAL = 3 };
typedef struct tenon_conv2d_attrs {
  int64_t stride[2];
  int64_t pad[4];
  int64_t dilation[2];
  int64_t groups;
  double clamp[2];
  tenon_requant requant;
} tenon_conv2d_attrs;
#define TENON_CONV2D_DEFAULTS \
  { {1, 1}, {0, 0, 0, 0}, {1, 1}, 1, {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }
typedef struct tenon_fully_connected_attrs {
  double clamp[2];
  tenon_requant requant;
} tenon_fully_connected_attrs;
#define TENON_FULLY_CONNECTED_DEFAULTS \
  { {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }
typedef struct tenon_matmul_attrs {
  bool transpose_a;
  bool transpose_b;
  tenon_requant requant;
} tenon_matmul_attrs;
#define TENON_MATMUL_DEFAULTS \
  { false, false, TENON_REQUANT_FP32 }
typedef struct tenon_clamp_attrs {
  double clamp[2];
} tenon_clamp_attrs;
#define TENON_CLAMP_DEFAULTS \
  {                          \
    { -INFINITY, INFINITY }  \
  }
enum { TENON_INPUT_TABLE = 4 };
typedef struct tenon_gemm_attrs {
  int64_t m;
  int64_t a_stride;
  int64_t a_offset;
  int64_t a_panel;
  int64_t nr;
  int64_t cm_stride;
  int64_t cn_stride;
  double clamp[2];
  tenon_requant requant;
} tenon_gemm_attrs;
#define TENON_GEMM_DEFAULTS \
  { 0, 0, 0, 0, 0, 0, 0, {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }
typedef struct tenon_concat_attrs {
  int64_t axis;
} tenon_concat_attrs;
#define TENON_CONCAT_DEFAULTS \
  { 0 }
typedef enum tenon_table_format {
  TENON_TABLE_PLAIN = 0,
  TENON_TABLE_ROWWISE = 1,
  TENON_TABLE_FUSED = 2,
} tenon_table_format;
typedef enum tenon_accumulate {
  TENON_ACCUMULATE_F32 = 0,
  TENON_ACCUMULATE_F16 = 1
} tenon_accumulate;
enum {
  TENON_SPARSE_TABLE = 0,
  TENON_SPARSE_INDICES = 1,
  TENON_SPARSE_LENGTHS = 2,
  TENON_SPARSE_WEIGHTS = 3,
  TENON_SPARSE_SCALES = 4,
  TENON_SPARSE_OFFSETS = 5,
};
typedef struct tenon_sparse_lengths_sum_attrs {
  tenon_table_format format;
  tenon_accumulate accumulate;
} tenon_sparse_lengths_sum_attrs;
#define TENON_SPARSE_LENGTHS_SUM_DEFAULTS \
  { TENON_TABLE_PLAIN, TENON_ACCUMULATE_F32 }
typedef enum tenon_reduction {
  TENON_REDUCE_MAX = 0,
  TENON_REDUCE_MIN = 1,
  TENON_REDUCE_AMAX = 2
} tenon_reduction;
typedef enum tenon_nan_rule { TENON_NAN_PROPAGATE = 0, TENON_NAN_SKIP = 1 } tenon_nan_rule;
typedef struct tenon_reduce_attrs {
  tenon_list over;
  tenon_reduction fn;
  tenon_nan_rule nan;
  bool index;
  double alpha, beta;
} tenon_reduce_attrs;
#define TENON_REDUCE_DEFAULTS \
  { {0, {0}}, TENON_REDUCE_MAX, TENON_NAN_PROPAGATE, true, 1, 0 }
typedef struct tenon_pool_attrs {
  int64_t kernel[2];
  int64_t stride[2];
  int64_t pad[4];
  int64_t dilation[2];
  int64_t input[4];
} tenon_pool_attrs;
#define TENON_POOL_DEFAULTS                 \
  {                                         \
    {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}, { \
      0, 0, 0, 0                            \
    }                                       \
  }
typedef struct tenon_convert_attrs {
  tenon_dtype to;
} tenon_convert_attrs;
#define TENON_CONVERT_DEFAULTS \
  { TENON_F32 }
#define TENON_ABI_VERSION 1
enum {
  TENON_FEATURE_BIAS = 1 << 0,
  TENON_FEATURE_CLAMP = 1 << 1,
  TENON_FEATURE_RESIDUAL = 1 << 2,
  TENON_FEATURE_GROUPS = 1 << 3,
  TENON_FEATURE_DILATION = 1 << 4,
  TENON_FEATURE_TRANSPOSE = 1 << 5,
  TENON_FEATURE_RNDNU = 1 << 6,
  TENON_FEATURE_OLD_OUTPUT = 1 << 7,
  TENON_FEATURE_PACKED_A = 1 << 8,
};
typedef struct tenon_scaling {
  const float *multipliers;
  int64_t count;
  int32_t low, high;
  int32_t zero_point;
} tenon_scaling;
typedef struct tenon_node {
  size_t struct_size;
  const char *op;
  const char *name;
  const void *attrs;
  uint64_t features;
  int32_t input_count;
  int32_t output_count;
  const tenon_tensor *const *inputs;
  const tenon_tensor *const *outputs;
  tenon_scaling scaling;
} tenon_node;
typedef struct tenon_ref {
  void *data;
  int64_t offset;
} tenon_ref;
typedef struct tenon_host tenon_host;
typedef struct tenon_kernel tenon_kernel;
typedef struct tenon_step {
  size_t struct_size;
  const tenon_host *host;
  void *instance;
  const tenon_kernel *kernel;
  const tenon_node *node;
  void *state;
  int64_t workspace_bytes;
} tenon_step;
typedef struct tenon_call {
  size_t struct_size;
  const tenon_step *step;
  const tenon_ref *inputs;
  const tenon_ref *outputs;
  tenon_ref workspace;
} tenon_call;
struct tenon_kernel {
  size_t struct_size;
  const char *name;
  const char *op;
  uint32_t dtypes;
  uint64_t features;
  tenon_tile tile;
  tenon_numerics numerics;
  const void *data;
  const char *(*refuse)(const tenon_step *step);
  double (*cost)(const tenon_step *step);
  tenon_status (*prepare)(tenon_step *step);
  void (*release)(tenon_step *step);
  tenon_status (*run)(const tenon_call *call);
};
typedef struct tenon_packing {
  const char *layout;
  int64_t bytes;
  void (*fill)(const void *argument, void *packed);
  const void *argument;
} tenon_packing;
typedef enum tenon_fault {
  TENON_FAULT_ROW = 1,
  TENON_FAULT_LENGTH = 2,
  TENON_FAULT_TOTAL = 3,
  TENON_FAULT_WINDOW = 4,
} tenon_fault;
typedef void (*tenon_task)(void *argument, int64_t index, int32_t thread);
struct tenon_host {
  size_t struct_size;
  int32_t thread_count;
  tenon_status (*fail)(tenon_status status, const char *format, ...) TENON_PRINTF(2);
  tenon_status (*reject)(const tenon_node *node, tenon_fault fault, int64_t position,
                         int64_t value);
  void (*log)(const tenon_host *host, tenon_log_level level, const char *format, ...)
      TENON_PRINTF(3);
  void (*parallel_for)(const tenon_host *host, int64_t count, int32_t threads, tenon_task task,
                       void *argument);
  tenon_status (*pack)(tenon_step *step, int32_t input, const tenon_packing *packing);
  void *(*cache_load)(const tenon_host *host, const char *key, size_t *out_size);
  void (*cache_store)(const tenon_host *host, const char *key, const void *data, size_t size);
  void (*widen)(tenon_dtype dtype, const void *from, int64_t count, double *to);
  void (*narrow)(tenon_dtype dtype, const double *from, int64_t count, void *to);
};
typedef struct tenon_memory {
  size_t struct_size;
  tenon_status (*allocate)(void *instance, int64_t bytes, void **out_handle);
  void (*free)(void *instance, void *handle);
  tenon_status (*write)(void *instance, tenon_ref to, const void *from, int64_t bytes);
  tenon_status (*read)(void *instance, void *to, tenon_ref from, int64_t bytes);
  tenon_status (*copy)(void *instance, tenon_ref to, tenon_ref from, int64_t bytes);
  tenon_status (*finish)(void *instance);
} tenon_memory;
typedef struct tenon_compiler {
  size_t struct_size;
  tenon_status (*compile)(void *instance, const tenon_step *const *steps, int64_t count,
                          void **out_program);
  void (*destroy_program)(void *program);
  tenon_status (*create_runner)(void *program, void **out_runner);
  void (*destroy_runner)(void *runner);
  tenon_status (*bind)(void *runner, const tenon_call *const *calls);
  tenon_status (*run)(void *runner);
  tenon_status (*check)(void *runner);
} tenon_compiler;
typedef struct tenon_instance {
  size_t struct_size;
  void *state;
  const char *device;
  const char *driver;
  const tenon_kernel *kernels;
  int32_t kernel_count;
} tenon_instance;
typedef struct tenon_plugin {
  size_t struct_size;
  int32_t abi_version;
  const char *name;
  const tenon_kernel *kernels;
  int32_t kernel_count;
  const char *const *options;
  tenon_status (*open)(const tenon_host *host, const char *const *values, tenon_instance *instance);
  void (*close)(void *instance);
  const tenon_memory *memory;
  const tenon_compiler *compiler;
} tenon_plugin;
TENON_EXPORT const tenon_plugin *tenon_backend_v1(const tenon_host *host);
#endif
