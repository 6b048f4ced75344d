// Values of one size, found by a 64-bit hash that stands for their key.
#ifndef TENON_SWEEPS_REPORT_KEY_TABLE_H
#define TENON_SWEEPS_REPORT_KEY_TABLE_H

#include "support.h"

// Starts as all zeros but for `value_size`.
typedef struct key_table {
  size_t value_size;
  uint64_t *keys;
  char *values;
  int64_t count, room;
} key_table;

// The key of a list of names, which ends with nullptr.
uint64_t key_of(const char *const *names);

// A value stays in its place until the next key is added. Returns nullptr if the key is missing.
void *table_find(const key_table *table, uint64_t key);
// Adds the key, with a value of zeros, if it is missing. Returns nullptr when memory runs out.
void *table_add(key_table *table, uint64_t key);
void table_free(key_table *table);

#endif
