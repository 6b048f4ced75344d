// The tensors that importers compute with, and the function that grows as they do.
//
// An operand has ONNX's shape, and strides that say how its elements really lie. So a transpose or
// a reshape adds no node until something needs the elements in another order, and an image stays
// NHWC from one convolution to the next. A node whose inputs are all constants is run at once.
//
// The first failure sticks to the builder. From then on, every function here does nothing and gives
// a scalar, so calls can be nested without checks.
#ifndef TENON_ONNX_OPERAND_H
#define TENON_ONNX_OPERAND_H

#include "model.h"

typedef struct operand operand;

// What made an operand, so that a later node can redo it with itself folded in. Compiling then
// drops the first attempt.
typedef struct origin {
  const char *op;  // nullptr if it is unknown
  operand *inputs[3];
  union {
    tenon_conv2d_attrs conv2d;
    tenon_fully_connected_attrs fully_connected;
    tenon_matmul_attrs matmul;
    tenon_elementwise_attrs elementwise;
    tenon_layer_norm_attrs layer_norm;
  } attrs;
} origin;

// The bytes of a constant that the build works out. The module takes them over if a node reads
// them.
typedef struct storage {
  void *data;  // nullptr once they are the module's
  struct storage *next;
} storage;

struct operand {
  tenon_type type;
  int64_t elements;
  int64_t strides[TENON_MAX_RANK];  // a constant's are row-major
  bool is_constant;
  const void *data;
  storage *storage;           // of `data`, or nullptr
  const tenon_value *stored;  // in any shape; for a constant, nullptr until a node reads it
  int64_t age;                // the count of nodes when it was made
  operand *in_order;          // a row-major copy, once one was needed
  int64_t readers;            // in the model
  const origin *origin;

  // Set where the values are whole steps of a scale: signed, as for qs8 or qc8.
  const tenon_quantization *grid;
  operand *codes;  // the same values as qs8, if a node has made them, or as the file has them in i8
};

typedef struct builder {
  const tenon_onnx_model *model;
  tenon_module *module;
  tenon_function *function;
  tenon_backend *interpreter;
  allocation *owner;
  storage *storages;
  tenon_status status;
  int64_t constant_bytes;  // that are left
  int64_t node_count;
  const model_node *node;  // being imported
  operand **values;        // by position in the model
  int64_t *readers;        // the same
  operand nothing;
} builder;

operand *fail(builder *b, tenon_status status, const char *format, ...) TENON_PRINTF(3);
// Returns whether all has gone well, this call included.
bool succeeds(builder *b, tenon_status status);

#define EXPECT(b, condition, ...) \
  if ((b)->status != TENON_OK || !(condition)) return fail(b, TENON_INVALID, __VA_ARGS__)
#define SUPPORT(b, condition, ...) \
  if ((b)->status != TENON_OK || !(condition)) return fail(b, TENON_UNSUPPORTED, __VA_ARGS__)

typedef struct type_text {
  char text[256];
} type_text;

type_text print_type(const tenon_type *type);
bool same_shape(const tenon_type *a, const tenon_type *b);
tenon_list shape_of(const tenon_type *type);
tenon_type with_shape(tenon_type type, tenon_list shape);
// The product of the sizes from `first` up to `end`.
int64_t span(const tenon_type *type, int32_t first, int32_t end);

static inline bool is_real(const operand *x) {
  return tenon_dtype_in(x->type.dtype, TENON_DTYPES_FLOAT);
}

// ---- Making operands

// Returns zeros that live as long as the build, or nullptr.
void *scratch(builder *b, int64_t count, size_t size);
operand *copy_of(builder *b, const operand *x);
operand *placeholder(builder *b, const char *name, const tenon_type *type);
// `data` must outlive the build.
operand *constant(builder *b, const tenon_type *type, const void *data);
// A constant of zeros, for the caller to fill unless `*out_data` is nullptr.
operand *blank(builder *b, const tenon_type *type, void **out_data);
operand *scalar(builder *b, tenon_dtype dtype, double value);

// Adds a node, and gives one of its results. `call.inputs` is ignored.
operand *apply(builder *b, tenon_node_options call, operand *const *inputs, int32_t result);
#define CALL(name, count, attributes)           \
  ((tenon_node_options){.op = (name),           \
                        .input_count = (count), \
                        .attrs = &(attributes), \
                        .attrs_size = sizeof(attributes)})

// A value with the operand's own shape and order.
const tenon_value *value_of(builder *b, operand *x);

// ---- Views

// The operand itself if it is row-major, and else a copy that is.
operand *in_order(builder *b, operand *x);
operand *transposed(builder *b, operand *x, tenon_list order);
operand *reshaped(builder *b, operand *x, tenon_list shape);
// With axes of size 1 in front, up to `rank`.
operand *with_rank(builder *b, operand *x, int32_t rank);
// With one axis moved, and the others in their order.
operand *moved(builder *b, operand *x, int32_t from, int32_t to);
// The elements of `y` as they are stored, seen as those of `like` are.
operand *viewed_like(builder *b, operand *y, const operand *like);

// The order of axes in which `x` is row-major.
tenon_list stored_order(const operand *x);
tenon_list inverse(tenon_list order);
tenon_list permuted(tenon_list list, tenon_list order);

#endif
