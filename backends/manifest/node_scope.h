// The names that an entry's expressions can use: its own, and a node's attributes and sizes.
#ifndef TENON_BACKENDS_MANIFEST_NODE_SCOPE_H
#define TENON_BACKENDS_MANIFEST_NODE_SCOPE_H

#include "manifest/manifest.h"

enum { MAX_LOOPS = 4, MAX_NAMED_INPUTS = 8, MAX_WORDS = 64 };

// It points into itself, so it must not move.
typedef struct node_scope {
  scope names;  // the first MAX_LOOPS bindings are the loops', with "" for one that is not running
  const manifest_entry *entry;
  const tenon_node *node;     // nullptr in a rehearsal
  const char *const *inputs;  // their names, ended by nullptr
  const char *refusal;        // the first condition of "when" that does not hold, or nullptr

  const char *words[MAX_WORDS + 1];
  char spelled[MAX_BINDINGS][32];
  cJSON values[MAX_BINDINGS][1 + TENON_MAX_RANK];  // a number, or a list and its items
} node_scope;

// Without a node, the scope rehearses: it checks the names and the form of what is read.
tenon_status node_scope_start(const manifest_entry *entry, const tenon_node *node, node_scope *out);

// These two return nullptr for a tensor that the node lacks.
const tenon_tensor *node_input(const tenon_node *node, int32_t index);
const tenon_tensor *node_output(const tenon_node *node, int32_t index);

// The `refuse` of every row. A condition that cannot be worked out is left for `prepare` to report.
const char *refuse_by_entry(const tenon_step *step);

// Reads a size, which is 0 where `owner` lacks the key.
tenon_status read_size(const node_scope *within, const cJSON *owner, const char *key, int64_t *out);

#endif
