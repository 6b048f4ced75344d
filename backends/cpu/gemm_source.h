// The rows of A. The microkernel reads them through a table of pointers, with one entry for each of
// a row's taps, so a convolution is a table that points into the image. Where A's elements are not
// the microkernel's words, a task first stages a copy of the part that it needs.
#ifndef TENON_CPU_GEMM_SOURCE_H
#define TENON_CPU_GEMM_SOURCE_H

#include "cpu.h"

typedef enum gemm_source_kind {
  SOURCE_MATRIX,  // row i has one tap, which is row i of `a`
  SOURCE_IMAGE,   // the rows of `a` are the pixels of a conv2d's input
  SOURCE_TABLE,   // igemm's table names a row of `a` for each tap
} gemm_source_kind;

typedef enum gemm_staging {
  STAGE_NOTHING,
  STAGE_RUNS,     // the rows of a matrix, or the lines of an image with their padding
  STAGE_BORDERS,  // the joined taps that reach into the padding at a side
  STAGE_ENTRIES,  // each tap of each row
} gemm_staging;

// The part of an image that some windows lie on. Lines count through the whole batch.
typedef struct gemm_band {
  int64_t top, bottom;
  int64_t left, span;  // columns, with the padding if it is staged
  int64_t line_bytes;
} gemm_band;

// A is the node's first input. Distances count elements.
typedef struct gemm_source {
  gemm_source_kind kind;
  gemm_matrix a;  // with no data
  int64_t offset, batch_stride;
  int64_t panel;  // if not 0, the rows of `a` come in dense blocks of this many
  int64_t taps;
  bool is_raw;  // the microkernel takes bytes as they are, signed or not, and any number of them

  // gemm_plan_source sets the rest. It joins taps that lie side by side into one.
  const tenon_node *node;
  gemm_arithmetic arithmetic;
  gemm_staging staging;
  int64_t depth, words;  // of one tap
  int64_t across;        // taps in one row of a window
  int64_t pitch;         // bytes from one row of `a` to the next, as the microkernel reads them
  int64_t element_bytes;
  bool is_flat;  // rows follow each other with no gap, staged or not
  bool is_empty;

  // gemm_learn_rows sets these.
  gemm_band band;
  int64_t known_rows;
  const char *const *known_table;
  bool has_zero_rows;
} gemm_source;

enum { GEMM_MAX_REQUEST = 512 };

// A request for the table of some rows of one product.
typedef struct gemm_rows {
  const tenon_call *call;
  int64_t product, first, count;
  const char *zeros;   // a tap of real zeros, as words
  const char **table;  // [tap][row]
  char *staged;
} gemm_rows;

void gemm_plan_source(const tenon_node *node, gemm_arithmetic arithmetic, gemm_source *source);
// Room for staging so many rows.
int64_t gemm_staged_bytes(const gemm_source *source, int64_t rows);
// The estimated cycles for one row's entries and staging.
double gemm_row_cycles(const gemm_source *source);
void gemm_find_rows(const gemm_source *source, const gemm_rows *rows);

// A small product keeps its table, made for an A that starts at this address and for a row of zeros
// at none. That works for the rows from 0 of product 0, and not for every source.
enum { GEMM_KNOWN_ORIGIN = 64 };
bool gemm_learn_rows(gemm_source *source, int64_t count, const char **table);
void gemm_stage_known_rows(const gemm_source *source, const tenon_call *call, const char *zeros,
                           char *staged);
void gemm_move_known_table(const gemm_source *source, const char *origin, const char *zeros,
                           const char **table);

#endif
