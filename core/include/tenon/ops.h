// The attributes of each operator. docs/operators.md says what the operators compute.
//
// Start from an operator's TENON_..._DEFAULTS and change what differs. The structs grow only at the
// end, and a field that a caller's copy of this header lacks takes its default.
#ifndef TENON_OPS_H
#define TENON_OPS_H

#include <math.h>

#include "types.h"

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
  { {-INFINITY, INFINITY} }

// x -> y. A quantized y takes its quantization from the node's options.
typedef struct tenon_convert_attrs {
  tenon_dtype to;
} tenon_convert_attrs;
#define TENON_CONVERT_DEFAULTS \
  { TENON_F32 }

// add has no attributes: a, b -> y, where b's shape is a's or the end of a's.

#endif
