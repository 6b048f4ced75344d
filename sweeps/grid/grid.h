// Grid files, and the cases of their suites. docs/grids.md describes the format.
#ifndef TENON_SWEEPS_GRID_GRID_H
#define TENON_SWEEPS_GRID_GRID_H

#include "grid/case.h"

enum { MAX_AXES = 32 };
#define MAX_CASES INT64_C(100000000)

typedef struct suite {
  const struct grid *grid;
  const char *name;
  char default_name[24];
  case_source source;
  const cJSON *axes;
  bool spreads[MAX_AXES];  // the axis's values are objects that set several names
  bool skip_invalid;
  bool uses_tile;
} suite;

typedef struct grid {
  char *path;
  char *folder;
  cJSON *root;
  suite *suites;
  int64_t suite_count;
} grid;

// Checks all that does not depend on a case. The caller calls grid_free even after a failure.
tenon_status grid_load(const char *path, grid *out_grid);
// The same for JSON that stands for the file, and that the grid then owns.
tenon_status grid_adopt(const char *path, cJSON *root, grid *out_grid);
void grid_free(grid *loaded);

// The number of combinations, or MAX_CASES + 1 if it is more.
tenon_status suite_count(const suite *counted, tenon_tile tile, int64_t *out_count);
// Adds that to the grid's `*total`, and fails if it is then over the limit.
tenon_status suite_add_count(const suite *counted, tenon_tile tile, int64_t *total);

// The case lives until the visitor returns.
typedef tenon_status (*case_visitor)(void *user, const suite *from, const sweep_case *visited);

// Visits each valid combination in order, with the last axis fastest, until a visit fails.
tenon_status suite_expand(const suite *expanded, tenon_tile tile, case_visitor visit, void *user);

#endif
