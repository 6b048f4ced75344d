// The attributes of each operator. docs/operators.md says what the operators compute.
//
// Start from an operator's TENON_..._DEFAULTS and change what differs. The structs grow only at the
// end, and a field that a caller's copy of this header lacks takes its default.
#ifndef TENON_OPS_H
#define TENON_OPS_H

#include <math.h>

#include "types.h"

// ---- Descriptions of operators

typedef enum tenon_field_kind {
  TENON_FIELD_INT,   // int64_t[count]; in text, one number stands for all
  TENON_FIELD_REAL,  // double[count]
  TENON_FIELD_BOOL,  // bool
  TENON_FIELD_WORD,  // an enum, named by `words`
  TENON_FIELD_LIST,  // tenon_list
} tenon_field_kind;

// One member of an attribute struct.
typedef struct tenon_field {
  const char *name;
  tenon_field_kind kind;
  int32_t count;
  size_t offset;
  int64_t least;             // the smallest valid integer
  const char *const *words;  // ended by NULL
} tenon_field;

// Initialisers for tables of fields, and for lists of names.
#define TENON_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

#define TENON_INT_FIELD(type, member, count, least) \
  { #member, TENON_FIELD_INT, count, offsetof(type, member), least, NULL }
#define TENON_REAL_FIELD(type, member, count) \
  { #member, TENON_FIELD_REAL, count, offsetof(type, member), 0, NULL }
#define TENON_BOOL_FIELD(type, member) \
  { #member, TENON_FIELD_BOOL, 1, offsetof(type, member), 0, NULL }
#define TENON_WORD_FIELD(type, member, words) \
  { #member, TENON_FIELD_WORD, 1, offsetof(type, member), 0, words }
#define TENON_LIST_FIELD(type, member) \
  { #member, TENON_FIELD_LIST, 1, offsetof(type, member), -TENON_MAX_RANK, NULL }

typedef struct tenon_op_info {
  const char *name;
  const char *summary;
  const char *const *inputs;   // names, ended by NULL
  const char *const *outputs;  // names, ended by NULL
  int32_t required_inputs;     // the others are optional
  bool variadic;               // the one named input may be given any number of times
  const tenon_field *fields;
  int32_t field_count;
  const void *defaults;
  size_t attrs_size;
} tenon_op_info;

// ---- Attributes

// A shape, or a set of axes.
typedef struct tenon_list {
  int32_t count;
  int64_t values[TENON_MAX_RANK];
} tenon_list;

// How an i32 sum becomes a quantized result.
typedef enum tenon_requant {
  TENON_REQUANT_FP32 = 0,   // one f32 multiplication, then round half to even
  TENON_REQUANT_RNDNU = 1,  // one fixed-point multiplication, then round half up
} tenon_requant;

// The inputs of conv2d and fully_connected, by position. The last two are optional.
enum { TENON_INPUT_X = 0, TENON_INPUT_W = 1, TENON_INPUT_BIAS = 2, TENON_INPUT_RESIDUAL = 3 };

// x [N,H,W,C], w [filters,kh,kw,C/groups], bias [filters], residual like y -> y [N,OH,OW,filters]
typedef struct tenon_conv2d_attrs {
  int64_t stride[2];
  int64_t pad[4];  // top, left, bottom, right
  int64_t dilation[2];
  int64_t groups;
  double clamp[2];
  tenon_requant requant;
} tenon_conv2d_attrs;
#define TENON_CONV2D_DEFAULTS \
  { {1, 1}, {0, 0, 0, 0}, {1, 1}, 1, {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }

// x [m,k], w [k,n], bias [n], residual like y -> y [m,n]
typedef struct tenon_fully_connected_attrs {
  double clamp[2];
  tenon_requant requant;
} tenon_fully_connected_attrs;
#define TENON_FULLY_CONNECTED_DEFAULTS \
  { {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }

// a [batch,m,k], b [batch,k,n] -> y [batch,m,n]. A transposed operand has its last axes swapped.
typedef struct tenon_matmul_attrs {
  bool transpose_a;
  bool transpose_b;
  tenon_requant requant;
} tenon_matmul_attrs;
#define TENON_MATMUL_DEFAULTS \
  { false, false, TENON_REQUANT_FP32 }

// x -> y
typedef struct tenon_clamp_attrs {
  double clamp[2];
} tenon_clamp_attrs;
#define TENON_CLAMP_DEFAULTS \
  {                          \
    { -INFINITY, INFINITY }  \
  }

// C = clamp(A·Bᵀ + bias + accumulator), with A and C laid out as microkernels see them.
// gemm:  a [any length], b [n,k], bias [n], accumulator [m,n] -> y [up to C's last element]
// igemm: the same with b [n,ks,k], and a fifth input, table [m,ks]: i64 rows of A, or -1 for zeros
// A size or stride of 0 stands for the dense one.
enum { TENON_INPUT_TABLE = 4 };
typedef struct tenon_gemm_attrs {
  int64_t m;
  int64_t a_stride;  // from one row of A to the next
  int64_t a_offset;  // of A's row 0
  int64_t a_panel;   // gemm: if not 0, A is packed as [m / a_panel][k][a_panel]
  int64_t nr;        // C(i,j) is at i * cm_stride + j / nr * cn_stride + j % nr
  int64_t cm_stride;
  int64_t cn_stride;
  double clamp[2];
  tenon_requant requant;
} tenon_gemm_attrs;
#define TENON_GEMM_DEFAULTS \
  { 0, 0, 0, 0, 0, 0, 0, {-INFINITY, INFINITY}, TENON_REQUANT_FP32 }

// x0, x1, ... -> y. A negative axis counts from the end; backends get it from the start.
typedef struct tenon_concat_attrs {
  int64_t axis;
} tenon_concat_attrs;
#define TENON_CONCAT_DEFAULTS \
  { 0 }

typedef enum tenon_table_format {
  TENON_TABLE_PLAIN = 0,    // reals
  TENON_TABLE_ROWWISE = 1,  // u8 codes, with the scales and offsets as inputs of their own
  TENON_TABLE_FUSED = 2,    // u8 rows of codes, scale and offset
} tenon_table_format;

typedef enum tenon_accumulate {
  TENON_ACCUMULATE_F32 = 0,
  TENON_ACCUMULATE_F16 = 1
} tenon_accumulate;

// table [rows,dim], indices i64 [count], lengths i32 [bags], weights [count], scales [rows],
// offsets [rows] -> y [bags,dim]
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

// x -> y, index. Negative axes count from the end; backends get them from the start.
typedef struct tenon_reduce_attrs {
  tenon_list over;
  tenon_reduction fn;
  tenon_nan_rule nan;
  bool index;
  double alpha, beta;  // y = alpha * result + beta * (what y held before)
} tenon_reduce_attrs;
#define TENON_REDUCE_DEFAULTS \
  { {0, {0}}, TENON_REDUCE_MAX, TENON_NAN_PROPAGATE, true, 1, 0 }

// max_pool2d: x [N,H,W,C] -> y, index.  max_pool2d_grad: dy, index -> dx.
typedef struct tenon_pool_attrs {
  int64_t kernel[2];
  int64_t stride[2];
  int64_t pad[4];  // top, left, bottom, right
  int64_t dilation[2];
  int64_t input[4];  // the gradient only: the shape of x
} tenon_pool_attrs;
#define TENON_POOL_DEFAULTS                 \
  {                                         \
    {1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}, { \
      0, 0, 0, 0                            \
    }                                       \
  }

// x -> y. A quantized y takes its quantization from the node's options.
typedef struct tenon_convert_attrs {
  tenon_dtype to;
} tenon_convert_attrs;
#define TENON_CONVERT_DEFAULTS \
  { TENON_F32 }

// fft has a header of its own, fft.h.

// add has no attributes: a, b -> y, where b's shape is a's or the end of a's.

#endif
