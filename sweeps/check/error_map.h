// Where in an output its errors lie.
#ifndef TENON_SWEEPS_CHECK_ERROR_MAP_H
#define TENON_SWEEPS_CHECK_ERROR_MAP_H

#include "support.h"

// The error ratio of a wrong NaN or infinity, and the cap on all others.
static constexpr double WORST_RATIO = 1e30;

enum { PICTURE_ROWS = 32, PICTURE_COLUMNS = 64 };

// Plain data, for reports.
typedef struct error_places {
  char where[256];  // in words; empty where no element is wrong
  // The output as a matrix, with the worst element of each cell: '0' to '4' are within the bound,
  // '5' to '9' are ever further outside it, and 'n' is a wrong NaN or infinity.
  int32_t rows, columns;
  char cells[PICTURE_ROWS * PICTURE_COLUMNS + 1];
  char label[96];  // what the rows and columns are
} error_places;

typedef struct error_map {
  tenon_type type;  // without the axis of a complex element's parts
  int32_t parts;
  bool is_image;          // NHWC
  int32_t split;          // the first axis of the picture's columns
  int64_t rows, columns;  // of the matrix
  int64_t wrong, inside;  // the wrong elements, and those of them off an image's border
  int64_t first_wrong, last_wrong;
  int32_t wrong_parts;  // a bit for each
  int64_t low[TENON_MAX_RANK], high[TENON_MAX_RANK], step[TENON_MAX_RANK];
  error_places *places;
} error_map;

void error_map_start(error_map *map, const tenon_type *type, bool is_complex, bool is_image,
                     error_places *places);
// Takes positions in rising order.
void error_map_mark(error_map *map, int64_t at, double ratio);
void error_map_finish(const error_map *map);

// Writes "NAME[i,j,…]".
void print_position(char *text, size_t size, const char *name, const tenon_type *type, int64_t at);

#endif
