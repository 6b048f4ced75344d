// Memory and text, for the whole sweep library.
#ifndef TENON_SWEEPS_SUPPORT_H
#define TENON_SWEEPS_SUPPORT_H

#include <inttypes.h>
#include <stdio.h>

#include "reading/errors.h"
#include "reading/pages.h"
#include "tenon/vectorized.h"

// Allocations that are freed together. Starts as all zeros.
typedef struct pool {
  void **blocks;
  int64_t count, room;
} pool;

// These two return nullptr when memory runs out.
void *pool_take(pool *owner, int64_t bytes);
void *pool_zeros(pool *owner, int64_t count, size_t size);
void pool_free(pool *owner);

typedef struct number_text {
  char text[32];
} number_text;

// The shortest text that reads back as the same double; "nan", "inf" or "-inf" otherwise.
number_text format_number(double value);

double seconds_now(void);

// Sorts the values.
double median(double *values, int32_t count);

#endif
