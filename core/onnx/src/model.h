// An open model: the parsed file, with every name resolved and every constant read.
#ifndef TENON_ONNX_MODEL_H
#define TENON_ONNX_MODEL_H

#include "onnx.pb-c.h"
#include "reading/errors.h"
#include "reading/pages.h"
#include "tenon/onnx.h"

enum { LAST_OPSET = 21, ABSENT = -1 };

// Allocations that are freed together. Starts as nullptr.
typedef union allocation {
  union allocation *next;
  max_align_t alignment;
} allocation;

// Returns zeros, or nullptr when memory runs out.
void *allocate_in(allocation **owner, int64_t count, size_t size);
void free_all(allocation *owner);

typedef struct model_node {
  tenon_onnx_node info;
  const Onnx__NodeProto *proto;
  const struct importer *importer;
  int64_t *inputs, *outputs;  // positions among the model's values, or ABSENT
  int64_t input_count, output_count;
  tenon_tensor tensor;  // of its tensor attribute
} model_node;

typedef struct model_value {
  const char *name;
  const model_node *producer;  // nullptr for an input or an initializer
  const Onnx__TensorProto *initializer;
  tenon_tensor tensor;  // of the initializer
  bool is_read, needs_values;
} model_value;

typedef struct model_port {
  tenon_onnx_port info;
  int64_t value;
} model_port;

struct tenon_onnx_model {
  allocation *owner;
  const char *path;  // only while it is being opened
  Onnx__ModelProto *proto;
  char *bulk;  // holds the large fields of `proto`
  int64_t bulk_bytes, bulk_used;
  int64_t opset;
  model_value *values;  // sorted by name
  model_node *nodes;
  model_port *inputs, *outputs;
  int64_t value_count, node_count, input_count, output_count;
};

// Parses the file at `model->path` into `model->proto`.
tenon_status read_model_file(tenon_onnx_model *model);
void free_model_file(tenon_onnx_model *model);

// Returns whether Tenon has the ONNX element type.
bool find_dtype(int64_t element_type, tenon_dtype *out_dtype);

// The data belongs to the model.
tenon_status read_tensor(tenon_onnx_model *model, const Onnx__TensorProto *proto,
                         tenon_tensor *out_tensor);

// Gives each node its importer, or fails with a list of all that is missing.
tenon_status check_support(tenon_onnx_model *model);

const Onnx__AttributeProto *find_attribute(const model_node *node, const char *name);

static inline const char *text_or_empty(const char *text) {
  return text != nullptr ? text : "";
}

#endif
