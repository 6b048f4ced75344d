// Reading JSON values, with "$name" standing for an axis's current value or a size of a node.
#ifndef TENON_READING_SCOPE_H
#define TENON_READING_SCOPE_H

#include <cjson/cJSON.h>

#include "reading/errors.h"

enum { MAX_BINDINGS = 128 };

typedef struct scope {
  struct {
    const char *name;
    const cJSON *value;
  } bindings[MAX_BINDINGS];
  int32_t count;
  tenon_tile tile;     // what mr, nr, kr, sr and unroll stand for
  const char *folder;  // of the grid

  // Grids leave these zero.
  const char *noun;          // what messages call a bound name, if not an axis
  const char *const *words;  // ended by nullptr; in an expression, each stands for its position
  bool is_rehearsal;         // only the form of an expression is checked, and its value is 1
} scope;

// Returns nullptr where there is no such binding.
const cJSON *scope_find(const scope *within, const char *name);

// Follows "$name" until `*value` is something else.
tenon_status scope_resolve(const scope *within, const cJSON **value);

// An integer is a number, or a string with an expression such as "2*nr+$k".
tenon_status read_int(const scope *within, const cJSON *value, int64_t *out);
// The same in real arithmetic.
tenon_status read_formula(const scope *within, const cJSON *value, double *out);
tenon_status read_real(const scope *within, const cJSON *value, double *out);
tenon_status read_bool(const scope *within, const cJSON *value, bool *out);
tenon_status read_word(const scope *within, const cJSON *value, const char *const *words,
                       int32_t *out);

// Reads a list, or one number as a list of one.
tenon_status read_list(const scope *within, const cJSON *value, tenon_list *out);
tenon_status read_reals(const scope *within, const cJSON *value, int32_t count, double *out);

// Fails with "WANTED is needed, not VALUE".
tenon_status wrong_value(const cJSON *value, const char *wanted);

// Whether a string anywhere in `value` has "$name", or a name of the tile.
bool mentions_axis(const cJSON *value, const char *name);
bool mentions_tile(const cJSON *value);

#endif
