// An importer turns one ONNX operator into Tenon's. This is their table, and what they share.
#ifndef TENON_ONNX_IMPORTERS_H
#define TENON_ONNX_IMPORTERS_H

#include "operand.h"

typedef struct importer {
  const char *op;
  int64_t since;  // the opset that began what opset 11 defines, or that added the operator
  // A letter for each input: x is any tensor, c must be known when the function is built, and of t
  // only the type is read. Those after | are optional, and + repeats the last.
  const char *inputs;
  // Gives the first result. `x` is the first input, or nullptr.
  operand *(*import)(builder *b, operand *x);
  int64_t form;  // tells apart the operators that share a function
  // Each is NAME:KIND, where i, f, s, t and d are an integer, a real, a string, a tensor and a data
  // type, and I and F are lists. =A|B after it gives the only values that are supported.
  const char *attributes;
  int64_t more_outputs;
} importer;

// Each ends with a row of zeros.
extern const importer arithmetic_importers[], movement_importers[], normalization_importers[],
    product_importers[], quantization_importers[], reduction_importers[], shape_importers[],
    signal_importers[], window_importers[];

const importer *find_importer(const char *op);
// The letter of an input, or NUL past the last.
char input_role(const importer *row, int64_t index);

// ---- The node being imported

typedef struct integers {
  const int64_t *values;
  int64_t count;
  bool is_given;
} integers;

// Returns nullptr for an absent input.
operand *input(const builder *b, int64_t index);
bool is_wanted(const builder *b, int64_t output);
void set_output(builder *b, int64_t output, operand *y);

int64_t int_attribute(const builder *b, const char *name, int64_t otherwise);
double real_attribute(const builder *b, const char *name, double otherwise);
bool attribute_is(const builder *b, const char *name, const char *word);
// A list that is an attribute or, in later opsets, an input. Either may be left out: nullptr,
// ABSENT.
integers integers_from(builder *b, const char *attribute, int64_t index);
// The value of a constant with one element.
double number_of(builder *b, const operand *x);
tenon_list as_list(builder *b, integers values);
// Counted from the start. After a failure it is 0.
int32_t resolve_axis(builder *b, int64_t axis, int32_t rank);
// A bit for each.
uint32_t resolve_axes(builder *b, integers axes, int32_t rank);

// ---- What importers borrow from each other

// arithmetic.c. All of these broadcast.
operand *unary(builder *b, tenon_fn fn, operand *x);
operand *binary(builder *b, tenon_fn fn, operand *x, operand *y);
operand *with_number(builder *b, tenon_fn fn, operand *x, double number);
operand *clamped(builder *b, operand *x, double low, double high);
operand *chosen(builder *b, operand *condition, operand *x, operand *y);
// As Tenon's convert: it rounds and saturates. `quantization` may be nullptr.
operand *converted(builder *b, operand *x, tenon_dtype dtype,
                   const tenon_quantization *quantization);
bool comes_from(const operand *x, const char *op);
// Input `index` of the function that made x, or nullptr if another one did. Both take nullptr.
operand *argument(const operand *x, tenon_fn fn, int32_t index);
tenon_list broadcast_shapes(builder *b, tenon_list first, tenon_list second);
// A vector, shaped to broadcast along one axis of a tensor of this rank.
operand *along(builder *b, operand *vector, int32_t axis, int32_t rank);

// movement.c
operand *expanded(builder *b, operand *x, tenon_list shape);
operand *sliced(builder *b, operand *x, int32_t axis, int64_t start, int64_t size, int64_t step);
// A negative amount cuts.
operand *padded(builder *b, operand *x, int32_t axis, int64_t before, int64_t after, double value);

// reductions.c. These keep the axes, with size 1.
operand *summed(builder *b, operand *x, uint32_t axes, bool mean);
operand *extreme(builder *b, operand *x, uint32_t axes, tenon_reduction fn, bool index);

// normalization.c. Gives x fn y as one layer_norm where it completes one, and else nullptr.
operand *match_layer_norm(builder *b, tenon_fn fn, operand *x, operand *y);

// products.c
operand *convolved(builder *b, operand *x, operand *w, operand *bias);
operand *multiplied(builder *b, operand *x, operand *w, operand *bias);
// Adds a product's node. `quantization` may be nullptr.
operand *run_product(builder *b, const origin *product, const tenon_quantization *quantization);
// Whether `x` is the result of a product, and has one reader.
bool is_open_product(const operand *x);
// Returns the ends of a product's clamp, or nullptr if it can have none.
double *clamp_of(origin *product);
operand *with_origin(builder *b, operand *x, const origin *source);

// windows.c
typedef struct window {
  int64_t kernel[2], stride[2], pad[4], dilation[2];
  int64_t overhang[2];  // what ceil_mode adds at the end
} window;

#define WINDOW_ATTRIBUTES \
  "auto_pad:s=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations:I kernel_shape:I pads:I strides:I"

// Between ONNX's layout with one or two spatial axes, and NHWC.
operand *as_image(builder *b, operand *x);
operand *from_image(builder *b, operand *image, int32_t rank);
// `kernel` has a size for each spatial axis of `x`.
window read_window(builder *b, const operand *x, integers kernel);

#endif
