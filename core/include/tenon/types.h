// Types that embedders (tenon.h) and backends (backend.h) share.
#ifndef TENON_TYPES_H
#define TENON_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TENON_EXPORT __attribute__((visibility("default")))
#define TENON_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define TENON_COUNT(array) ((int32_t)(sizeof(array) / sizeof((array)[0])))

#define TENON_MAX_RANK 8
// No tensor is larger, so a few sizes can be added or padded without overflow.
#define TENON_MAX_BYTES (INT64_C(1) << 48)

typedef enum tenon_status {
  TENON_OK = 0,
  TENON_INVALID = 1,        // an argument, a graph or an input value breaks a rule
  TENON_UNSUPPORTED = 2,    // the graph is valid, but the backend has no kernel for it
  TENON_UNAVAILABLE = 3,    // the backend or its device is missing
  TENON_OUT_OF_MEMORY = 4,  // on the host or on the device
  TENON_DEVICE_ERROR = 5,   // the driver failed
} tenon_status;

// Returns from the calling function when `call` fails.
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
  TENON_F8E4M3 = 4,      // bias 7, largest 448
  TENON_F8E4M3FNUZ = 5,  // bias 8, largest 240, 0x80 is NaN
  TENON_I8 = 6,
  TENON_U8 = 7,
  TENON_I32 = 8,
  TENON_I64 = 9,
  TENON_BOOL = 10,
  TENON_QS8 = 11,  // scale * (q - zero_point), q signed
  TENON_QU8 = 12,  // the same, q unsigned
  TENON_QC8 = 13,  // channel_scales[c] * q, q signed
  TENON_DTYPE_COUNT
} tenon_dtype;

// Sets of dtypes are bit masks.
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

// Bytes in one element.
static inline int32_t tenon_dtype_size(tenon_dtype dtype) {
  if (dtype == TENON_F64 || dtype == TENON_I64) return 8;
  if (dtype == TENON_F32 || dtype == TENON_I32) return 4;
  return tenon_dtype_in(dtype, TENON_DTYPES_HALF) ? 2 : 1;
}

// Read only for the quantized dtypes.
typedef struct tenon_quantization {
  float scale;                  // qs8, qu8
  int32_t zero_point;           // qs8, qu8
  const float *channel_scales;  // qc8: one for each position along channel_axis
  int32_t channel_axis;         // qc8
} tenon_quantization;

// The type of a dense, row-major tensor.
typedef struct tenon_type {
  tenon_dtype dtype;
  int32_t rank;
  int64_t shape[TENON_MAX_RANK];
  tenon_quantization quantization;
} tenon_type;

// The elements from one channel of a qc8 tensor to the next.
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
  const void *data;  // a constant's values, else NULL
} tenon_tensor;

// A backend setting, such as {"isa", "avx2"}.
typedef struct tenon_option {
  const char *key;
  const char *value;
} tenon_option;

typedef enum tenon_log_level { TENON_LOG_WARNING = 0, TENON_LOG_INFO = 1 } tenon_log_level;

// How a kernel's result is judged.
typedef enum tenon_numerics {
  TENON_NUMERICS_DIRECT = 0,     // it forms the operator's own products and sums, in any order
  TENON_NUMERICS_TRANSFORM = 1,  // it computes in another basis, as Winograd and FFT methods do
} tenon_numerics;

// A matrix kernel's tile: mr rows by nr columns, with k taken kr at a time, shuffled in groups of
// sr, and unrolled by `unroll`. All zero for a kernel that has none.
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

#endif
