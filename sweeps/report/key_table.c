#include "report/key_table.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

uint64_t key_of(const char *const *names) {
  uint64_t hash = 0;
  for (; *names != nullptr; names++) hash = XXH3_64bits_withSeed(*names, strlen(*names) + 1, hash);
  return hash;
}

// Keys are stored with their top bit set, and 0 marks a free place.
static uint64_t stored(uint64_t key) {
  return key | UINT64_C(1) << 63;
}

static int64_t place_of(const key_table *table, uint64_t key) {
  int64_t at = (int64_t)(key & (table->room - 1));
  while (table->keys[at] != 0 && table->keys[at] != stored(key)) at = (at + 1) & (table->room - 1);
  return at;
}

void *table_find(const key_table *table, uint64_t key) {
  if (table->count == 0) return nullptr;
  const int64_t at = place_of(table, key);
  return table->keys[at] != 0 ? table->values + at * table->value_size : nullptr;
}

static void *put(key_table *table, uint64_t key) {
  const int64_t at = place_of(table, key);
  table->count += table->keys[at] == 0;
  table->keys[at] = stored(key);
  return table->values + at * table->value_size;
}

void *table_add(key_table *table, uint64_t key) {
  if (4 * table->count < 3 * table->room) return put(table, key);
  const size_t size = table->value_size;
  const int64_t room = tenon_max(2 * table->room, 64);
  key_table grown = {size, calloc(room, sizeof(uint64_t)), calloc(room * size + 1, 1), 0, room};
  if (grown.keys == nullptr || grown.values == nullptr) {
    table_free(&grown);
    return nullptr;
  }
  for (int64_t i = 0; i < table->room; i++) {
    if (table->keys[i] != 0) memcpy(put(&grown, table->keys[i]), table->values + i * size, size);
  }
  key_table old = *table;
  void *value = put(&grown, key);
  *table = grown;
  table_free(&old);
  return value;
}

void table_free(key_table *table) {
  free(table->keys);
  free(table->values);
  *table = (key_table){table->value_size};
}
