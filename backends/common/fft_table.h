// The constants of a planned transform: one array of complex values in the node's dtype.
#ifndef TENON_COMMON_FFT_TABLE_H
#define TENON_COMMON_FFT_TABLE_H

#include "tenon/backend.h"

typedef struct fft_root {
  double re, im;
} fft_root;

// exp(-2πi k / n), for k of either sign.
fft_root fft_root_of_unity(int64_t k, int64_t n);

// Starts as all zeros but for `dtype`. The owner frees `values`.
typedef struct fft_table {
  tenon_dtype dtype;
  void *values;
  int64_t reals;
  bool has_failed;  // memory ran out, and nothing more is added
} fft_table;

// Makes room for `count` values, which fft_append then adds. Returns false if memory has run out.
bool fft_make_room(fft_table *table, int64_t count);
void fft_append(fft_table *table, fft_root value);

// These append, and return where their values start, in reals.

// A matrix of roots with the powers row * column, conjugated for an inverse transform.
typedef struct fft_twiddles {
  int64_t n;
  int64_t rows, columns;
  bool is_inverse;
  int64_t first_row, first_column;  // the numbers that they start from
  int64_t row_gap;                  // the numbers that are left out after each row
} fft_twiddles;
int64_t fft_add_twiddles(fft_table *table, fft_twiddles wanted);

// Bluestein's method for the length n: its chirp, and then the spectrum of the filter that it
// convolves with, which has `length` values and is divided by that.
int64_t fft_add_chirp(fft_table *table, int64_t n, int64_t length, bool is_inverse);

#endif
