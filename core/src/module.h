// The node IR. Compiling copies a function into a private module, which the passes then rewrite.
#ifndef TENON_CORE_MODULE_H
#define TENON_CORE_MODULE_H

#include "allocation.h"
#include "tenon/backend.h"
#include "tenon/tenon.h"

typedef struct op_descriptor op_descriptor;

typedef enum value_kind { VALUE_PLACEHOLDER, VALUE_CONSTANT, VALUE_RESULT } value_kind;

struct tenon_value {
  tenon_tensor tensor;  // first, so that value_of works
  value_kind kind;
  int64_t index;  // among the module's values
  const tenon_module *module;
  const tenon_function *function;  // of a result
  const char *name;                // of a placeholder
  blob *blob;                      // of a constant, unless it is borrowed
  tenon_value *next;
  // In a private copy, once drop_dead_nodes has run. Being an output counts as a use.
  struct node *producer;
  int64_t uses;
};

// What a backend sees of a node is `abi`, whose lists are the two arrays here.
typedef struct node {
  tenon_node abi;
  const op_descriptor *op;
  void *attrs;
  tenon_tensor **inputs;  // has room for every optional input
  tenon_tensor *outputs[TENON_MAX_OUTPUTS];
  uint64_t whole_signature;  // if this takes a part of a batch, that of the node for all of it
  struct node *previous, *next;
} node;

typedef struct function_output {
  const char *name;
  tenon_value *value;
  struct function_output *next;
} function_output;

struct tenon_function {
  tenon_module *module;
  node *first, *last;  // producers come before their consumers
  int64_t node_count;
  function_output *outputs;
};

struct tenon_module {
  region region;
  uint64_t serial;  // a private copy keeps its source's
  tenon_value *values;
  int64_t value_count;
};

static inline tenon_value *value_of(tenon_tensor *tensor) {
  return (tenon_value *)tensor;
}

// Adds a value with no name, data or function yet.
tenon_status module_add_value(tenon_module *module, value_kind kind, const tenon_type *type,
                              tenon_value **out_value);

// Works out a node's features and scaling, which follow from its inputs and attributes.
tenon_status node_derive(region *owner, node *changed);

// Puts "node 'NAME' (OP): " before the error message, unless that names a node already, and returns
// `status`.
tenon_status fail_in_node(tenon_status status, const tenon_node *failed);

// Puts a node before `next`, or last if that is nullptr.
void function_link_node(tenon_function *function, node *linked, node *next);
// The removed node keeps its own links, so that a walk can go on from it.
void function_remove_node(tenon_function *function, node *removed);

// Adds to the uses of each input.
void count_reads(const node *reader, int64_t by);

// Copies a function, and the values that it uses, to a new module. The caller destroys
// (*out_copy)->module.
tenon_status function_copy(const tenon_function *source, tenon_function **out_copy);

// Gives `module` a placeholder or constant like `source`; a constant's bytes are shared.
tenon_status module_import(tenon_module *module, const tenon_value *source,
                           const tenon_value **out_value);

// The options that would add `source` again, with other inputs.
tenon_node_options node_options(const node *source, const tenon_value *const *inputs);

#endif
