// A manifest's argument lists, worked out for one node so that a run evaluates nothing.
#ifndef TENON_BACKENDS_MANIFEST_ARGUMENTS_H
#define TENON_BACKENDS_MANIFEST_ARGUMENTS_H

#include "manifest/node_scope.h"

static constexpr int32_t MAX_ARGUMENTS = 64;
static constexpr int32_t MAX_CALLS = 1 << 20;

typedef enum argument_type {
  ARGUMENT_I8,
  ARGUMENT_U8,
  ARGUMENT_I16,
  ARGUMENT_U16,
  ARGUMENT_I32,
  ARGUMENT_U32,
  ARGUMENT_I64,
  ARGUMENT_U64,
  ARGUMENT_F32,
  ARGUMENT_F64,
  ARGUMENT_POINTER,  // `value.i64` bytes into `target`
  ARGUMENT_REF,      // a pointer to a struct of the `value.i64` arguments that follow
  ARGUMENT_LOCAL,    // `value.i64` bytes of a work-group's memory
} argument_type;

// The key of each argument_type, then "offset" and nullptr.
extern const char *const argument_keys[];

typedef enum pointer_target {
  TARGET_NONE,
  TARGET_INPUT,
  TARGET_OUTPUT,
  TARGET_MULTIPLIERS,
  TARGET_WORKSPACE,
  TARGET_PACKED,
  TARGET_GENERATED,
} pointer_target;

// It has no padding, so lists can be compared as bytes.
typedef struct argument {
  argument_type type;
  int16_t target;  // a pointer_target
  int16_t index;   // of the input or output
  union {
    int64_t i64;
    int32_t i32;
    int16_t i16;
    int8_t i8;
    float f32;
    double f64;
  } value;
} argument;

// `count` calls of `width` arguments each, with the members of a ref counted. The owner frees
// `arguments`, even after a failure.
typedef struct call_list {
  argument *arguments;
  int32_t width;
  int64_t count, room;
} call_list;

// The places where a manifest has "args". They differ in what a pointer may name.
typedef enum call_role { CALL_KERNEL, CALL_PACK, CALL_PACKED_SIZE, CALL_GENERATOR } call_role;

// Reads the "args" of the entry's call in that role, once for each turn of its loops. A generator
// has the kernel's loops. Fails as TENON_UNSUPPORTED where a number does not fit its type.
tenon_status read_calls(node_scope *within, call_role role, call_list *out);

// The object that has the "args" of that role, or nullptr.
const cJSON *find_call(const manifest_entry *entry, call_role role);

// Reads a call's "success". Without one, the type is ARGUMENT_POINTER.
tenon_status read_success(const node_scope *within, const cJSON *call, argument *out);

// The bytes of a number or a pointer.
size_t argument_size(argument_type type);

// An OpenCL kernel's range, with `global` rounded up to whole work-groups.
typedef struct work_range {
  uint32_t rank;
  size_t global[3];
  size_t local[3];  // zeros leave the choice to the driver
} work_range;

tenon_status read_work_range(const node_scope *within, work_range *out);

#endif
