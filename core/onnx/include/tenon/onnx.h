// libtenon-onnx: turns an ONNX file into a function of a module. docs/onnx.md is the guide.
//
// Errors are reported as in tenon.h. An open model is immutable, so threads may share it.
#ifndef TENON_ONNX_H
#define TENON_ONNX_H

#include "tenon/tenon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_onnx_model tenon_onnx_model;

// Reads and checks a model, with its external data. With TENON_UNSUPPORTED, the message lists every
// operator, attribute and type that is missing.
TENON_EXPORT tenon_status tenon_onnx_open(const char *path, tenon_onnx_model **out_model);
TENON_EXPORT void tenon_onnx_close(tenon_onnx_model *model);

// An input or output as the model declares it.
typedef struct tenon_onnx_port {
  const char *name;
  tenon_type type;                      // a size that is left open is -1, and so is such a rank
  const char *symbols[TENON_MAX_RANK];  // the names of open sizes, or NULL
  bool needs_values;  // an input that a shape or a weight comes from: it becomes a constant
} tenon_onnx_port;

typedef struct tenon_onnx_node {
  const char *name;  // of its first result, if it has none of its own
  const char *op;
} tenon_onnx_node;

// These go in the model's order, and return NULL past the last one.
TENON_EXPORT const tenon_onnx_port *tenon_onnx_input_at(const tenon_onnx_model *model,
                                                        int64_t index);
TENON_EXPORT const tenon_onnx_port *tenon_onnx_output_at(const tenon_onnx_model *model,
                                                         int64_t index);
TENON_EXPORT const tenon_onnx_node *tenon_onnx_node_at(const tenon_onnx_model *model,
                                                       int64_t index);

typedef struct tenon_onnx_input {
  const char *name;
  tenon_type type;
  const void *data;  // read only if the input `needs_values`
} tenon_onnx_input;

// The size of a symbolic dimension, such as {"batch", 8}.
typedef struct tenon_onnx_dimension {
  const char *name;
  int64_t size;
} tenon_onnx_dimension;

typedef struct tenon_onnx_options {
  size_t struct_size;
  // Between them, these two must settle each size that the model leaves open.
  const tenon_onnx_input *inputs;
  int32_t input_count;
  const tenon_onnx_dimension *dimensions;
  int32_t dimension_count;
  // If not 0, only this many nodes count, and the outputs are the results that the rest would read.
  int64_t node_count;
  // The most that the constants worked out by a build may take. The default is the host's memory.
  int64_t constant_bytes;
} tenon_onnx_options;

// Adds a function for these sizes to the module. Its ports have the names and the layouts of the
// model's. The model may be closed afterwards. `options` may be NULL.
TENON_EXPORT tenon_status tenon_onnx_build(const tenon_onnx_model *model, tenon_module *module,
                                           const tenon_onnx_options *options,
                                           tenon_function **out_function);

#ifdef __cplusplus
}
#endif

#endif
