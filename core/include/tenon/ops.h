// The attributes of each operator. docs/operators.md says what the operators compute.
//
// Start from an operator's TENON_..._DEFAULTS and change what differs. The structs grow only at the
// end, and a field that a caller's copy of this header lacks takes its default.
#ifndef TENON_OPS_H
#define TENON_OPS_H

#include <math.h>
#include <string.h>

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
  {#member, TENON_FIELD_INT, count, offsetof(type, member), least, NULL}
#define TENON_REAL_FIELD(type, member, count) \
  {#member, TENON_FIELD_REAL, count, offsetof(type, member), 0, NULL}
#define TENON_BOOL_FIELD(type, member) \
  {#member, TENON_FIELD_BOOL, 1, offsetof(type, member), 0, NULL}
#define TENON_WORD_FIELD(type, member, words) \
  {#member, TENON_FIELD_WORD, 1, offsetof(type, member), 0, words}
#define TENON_LIST_FIELD(type, member) \
  {#member, TENON_FIELD_LIST, 1, offsetof(type, member), -TENON_MAX_RANK, NULL}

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
  {{1, 1}, {0, 0, 0, 0}, {1, 1}, 1, {-INFINITY, INFINITY}, TENON_REQUANT_FP32}

// x [m,k], w [k,n], bias [n], residual like y -> y [m,n]
typedef struct tenon_fully_connected_attrs {
  double clamp[2];
  tenon_requant requant;
} tenon_fully_connected_attrs;
#define TENON_FULLY_CONNECTED_DEFAULTS {{-INFINITY, INFINITY}, TENON_REQUANT_FP32}

// a [batch,m,k], b [batch,k,n] -> y [batch,m,n]. A transposed operand has its last axes swapped.
typedef struct tenon_matmul_attrs {
  bool transpose_a;
  bool transpose_b;
  tenon_requant requant;
} tenon_matmul_attrs;
#define TENON_MATMUL_DEFAULTS {false, false, TENON_REQUANT_FP32}

// x -> y
typedef struct tenon_clamp_attrs {
  double clamp[2];
} tenon_clamp_attrs;
#define TENON_CLAMP_DEFAULTS \
  {                          \
    {                        \
      -INFINITY, INFINITY    \
    }                        \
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
#define TENON_GEMM_DEFAULTS {0, 0, 0, 0, 0, 0, 0, {-INFINITY, INFINITY}, TENON_REQUANT_FP32}

// x0, x1, ... -> y. A negative axis counts from the end; backends get it from the start.
typedef struct tenon_concat_attrs {
  int64_t axis;
} tenon_concat_attrs;
#define TENON_CONCAT_DEFAULTS {0}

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
#define TENON_SPARSE_LENGTHS_SUM_DEFAULTS {TENON_TABLE_PLAIN, TENON_ACCUMULATE_F32}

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
#define TENON_REDUCE_DEFAULTS {{0, {0}}, TENON_REDUCE_MAX, TENON_NAN_PROPAGATE, true, 1, 0}

// max_pool2d: x [N,H,W,C] -> y, index.  max_pool2d_grad: dy, index -> dx.
typedef struct tenon_pool_attrs {
  int64_t kernel[2];
  int64_t stride[2];
  int64_t pad[4];  // top, left, bottom, right
  int64_t dilation[2];
  int64_t input[4];  // the gradient only: the shape of x
} tenon_pool_attrs;
#define TENON_POOL_DEFAULTS {{1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}, {0, 0, 0, 0}}

// x -> y. A quantized y takes its quantization from the node's options.
typedef struct tenon_convert_attrs {
  tenon_dtype to;
} tenon_convert_attrs;
#define TENON_CONVERT_DEFAULTS {TENON_F32}

// fft has a header of its own, fft.h.

// add has no attributes: a, b -> y, broadcast as in NumPy.

// The functions of `elementwise`, in the order of how many operands they take.
typedef enum tenon_fn {
  TENON_FN_ABS,
  TENON_FN_NEG,
  TENON_FN_SIGN,
  TENON_FN_RELU,
  TENON_FN_CLAMP,  // to [alpha, beta]
  TENON_FN_FLOOR,
  TENON_FN_CEIL,
  TENON_FN_ROUND,  // to even
  TENON_FN_TRUNC,
  TENON_FN_RECIPROCAL,
  TENON_FN_SQRT,
  TENON_FN_EXP,
  TENON_FN_LOG,
  TENON_FN_SIN,
  TENON_FN_COS,
  TENON_FN_TAN,
  TENON_FN_ASIN,
  TENON_FN_ACOS,
  TENON_FN_ATAN,
  TENON_FN_SINH,
  TENON_FN_COSH,
  TENON_FN_TANH,
  TENON_FN_ASINH,
  TENON_FN_ACOSH,
  TENON_FN_ATANH,
  TENON_FN_ERF,
  TENON_FN_SIGMOID,
  TENON_FN_SILU,
  TENON_FN_GELU,
  TENON_FN_GELU_TANH,
  TENON_FN_SOFTPLUS,
  TENON_FN_SOFTSIGN,
  TENON_FN_LEAKY_RELU,    // a < 0 ? alpha * a : a
  TENON_FN_ELU,           // beta * (a < 0 ? alpha * (exp(a) - 1) : a)
  TENON_FN_HARD_SIGMOID,  // alpha * a + beta, held to [0, 1]
  TENON_FN_HARD_SWISH,
  TENON_FN_IS_NAN,
  TENON_FN_IS_INF,
  TENON_FN_NOT,
  TENON_FN_ADD,  // the first with two operands
  TENON_FN_SUB,
  TENON_FN_MUL,
  TENON_FN_DIV,
  TENON_FN_POW,
  TENON_FN_MIN,
  TENON_FN_MAX,
  TENON_FN_MOD,    // with the sign of b
  TENON_FN_FMOD,   // with the sign of a
  TENON_FN_PRELU,  // a < 0 ? a * b : a
  TENON_FN_EQUAL,
  TENON_FN_LESS,
  TENON_FN_LESS_EQUAL,
  TENON_FN_GREATER,
  TENON_FN_GREATER_EQUAL,
  TENON_FN_AND,
  TENON_FN_OR,
  TENON_FN_XOR,
  TENON_FN_WHERE,  // condition ? a : b
  TENON_FN_COUNT
} tenon_fn;

static inline int32_t tenon_fn_operands(tenon_fn fn) {
  return 1 + (fn >= TENON_FN_ADD) + (fn == TENON_FN_WHERE);
}

// a, b, condition -> y, broadcast as in NumPy. a and b have one dtype, and the condition is bool.
typedef struct tenon_elementwise_attrs {
  tenon_fn fn;
  double alpha, beta;
} tenon_elementwise_attrs;
#define TENON_ELEMENTWISE_DEFAULTS {TENON_FN_ABS, 1, 1}

// x0, x1, ... -> y: elementwise nodes on reals and bools in one pass. Compiling makes these, for a
// backend that has a kernel for them. The last link gives y. An input of qs8 or qu8 is read as
// convert would make it f32.
enum { TENON_CHAIN_INPUTS = 8, TENON_CHAIN_LINKS = 16 };
typedef struct tenon_link {
  tenon_fn fn;
  int32_t operands[3];  // an input, or TENON_CHAIN_INPUTS plus the number of an earlier link
  double alpha, beta;
} tenon_link;
typedef struct tenon_chain_attrs {
  int32_t count;
  tenon_link links[TENON_CHAIN_LINKS];
  tenon_dtype quantized_to;  // if not 0, an f32 y is converted to this: qs8 or qu8
} tenon_chain_attrs;

// Gives a node of add, clamp, elementwise or chain as a chain, and any other as one with no link.
static inline tenon_chain_attrs tenon_chain_of(const char *op, const void *attrs) {
  if (strcmp(op, "chain") == 0) return *(const tenon_chain_attrs *)attrs;
  tenon_chain_attrs chain = {1, {{TENON_FN_ADD, {0, 1, 2}, 1, 1}}, TENON_F32};
  if (strcmp(op, "elementwise") == 0) {
    chain.links[0].fn = ((const tenon_elementwise_attrs *)attrs)->fn;
    chain.links[0].alpha = ((const tenon_elementwise_attrs *)attrs)->alpha;
    chain.links[0].beta = ((const tenon_elementwise_attrs *)attrs)->beta;
  } else if (strcmp(op, "clamp") == 0) {
    chain.links[0].fn = TENON_FN_CLAMP;
    chain.links[0].alpha = ((const tenon_clamp_attrs *)attrs)->clamp[0];
    chain.links[0].beta = ((const tenon_clamp_attrs *)attrs)->clamp[1];
  } else if (strcmp(op, "add") != 0) {
    chain.count = 0;
  }
  return chain;
}

// x [N,H,W,C] -> y [N,OH,OW,C]
typedef struct tenon_avg_pool2d_attrs {
  int64_t kernel[2];
  int64_t stride[2];
  int64_t pad[4];  // top, left, bottom, right
  int64_t dilation[2];
  int64_t overhang[2];  // more padding at the bottom and the right, which is never counted
  bool count_pad;       // taps in `pad` count as zeros
} tenon_avg_pool2d_attrs;
#define TENON_AVG_POOL2D_DEFAULTS {{1, 1}, {1, 1}, {0, 0, 0, 0}, {1, 1}, {0, 0}, false}

// In the following, negative axes count from the end, and backends get them from the start.

// x -> y, without the axes of `over`
typedef struct tenon_sum_attrs {
  tenon_list over;
  bool mean;
} tenon_sum_attrs;
#define TENON_SUM_DEFAULTS {{0, {0}}, false}

// x -> y
typedef struct tenon_softmax_attrs {
  int64_t axis;
  bool log;
} tenon_softmax_attrs;
#define TENON_SOFTMAX_DEFAULTS {-1, false}

// x, scale, bias -> y, over all axes from `axis` on. scale and bias are optional, and have the
// shape of those axes.
typedef struct tenon_layer_norm_attrs {
  int64_t axis;
  double epsilon;
} tenon_layer_norm_attrs;
#define TENON_LAYER_NORM_DEFAULTS {-1, 1e-5}

// q [batch,heads,m,depth], k [batch,heads,n,depth], v [batch,heads,n,width], mask
// -> y [batch,heads,m,width] = softmax(scale * q·kᵀ + mask) · v
// The mask is optional, and broadcasts to [batch,heads,m,n]. A swapped operand has its heads as
// axis 2, and its rows as axis 1.
enum { TENON_ATTENTION_Q, TENON_ATTENTION_K, TENON_ATTENTION_V, TENON_ATTENTION_MASK };
typedef struct tenon_attention_attrs {
  double scale;
  bool swap_q, swap_k, swap_v, swap_y;
} tenon_attention_attrs;
#define TENON_ATTENTION_DEFAULTS {1, false, false, false, false}

// x, indices (i32 or i64) -> y, which has the axes of the indices in place of `axis`. A negative
// index counts from the end.
typedef struct tenon_gather_attrs {
  int64_t axis;
} tenon_gather_attrs;
#define TENON_GATHER_DEFAULTS {0}

// x -> y, where y[i, ...] = x[start + i * step, ...] for i below `size`. Each list has a value for
// every axis, but an empty `step` stands for ones. A step may be negative.
typedef struct tenon_slice_attrs {
  tenon_list start, size, step;
} tenon_slice_attrs;
#define TENON_SLICE_DEFAULTS \
  {                          \
    {0, {0}}, {0, {0}}, {    \
      0, {0}                 \
    }                        \
  }

// x -> y, whose axis i is x's axis order[i]
typedef struct tenon_transpose_attrs {
  tenon_list order;
} tenon_transpose_attrs;
#define TENON_TRANSPOSE_DEFAULTS \
  {                              \
    {                            \
      0, {0}                     \
    }                            \
  }

// reshape and expand: x -> y of the shape `to`
typedef struct tenon_shape_attrs {
  tenon_list to;
} tenon_shape_attrs;
#define TENON_SHAPE_DEFAULTS \
  {                          \
    {                        \
      0, {0}                 \
    }                        \
  }

// x -> y, with so many elements of `value` before and after x along every axis
typedef struct tenon_pad_attrs {
  tenon_list before, after;
  double value;  // must be 0 for a quantized x
} tenon_pad_attrs;
#define TENON_PAD_DEFAULTS {{0, {0}}, {0, {0}}, 0}

#endif
