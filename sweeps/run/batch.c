#include "run/batch.h"

#include <string.h>

#include "grid/case_id.h"

typedef struct packed_task {
  const suite *from;
  tenon_tile tile;
  bool has_tile;
  int32_t binding_count;
} packed_task;

// The value is a copy, since that of a range lasts only as long as its case.
typedef struct packed_binding {
  const char *name;
  cJSON value;
} packed_binding;

tenon_status task_pack(const task *packed, byte_list *to) {
  const scope *within = packed->from != nullptr ? packed->checked->scope : &(scope){.count = 0};
  const packed_task head = {packed->from, within->tile, packed->tile != nullptr, within->count};
  TENON_TRY(bytes_append(to, &head, sizeof head));
  for (int32_t i = 0; i < within->count; i++) {
    const packed_binding binding = {within->bindings[i].name, *within->bindings[i].value};
    TENON_TRY(bytes_append(to, &binding, sizeof binding));
  }
  return TENON_OK;
}

static void take(const char **from, void *out, size_t size) {
  memcpy(out, *from, size);
  *from += size;
}

void task_skip(const char **from) {
  packed_task head;
  take(from, &head, sizeof head);
  *from += head.binding_count * sizeof(packed_binding);
}

tenon_status task_unpack(const plan *agreed, const char **from, unpacked_task *out) {
  packed_task head;
  take(from, &head, sizeof head);
  out->task = (task){head.from, &out->checked, head.has_tile ? &out->scope.tile : nullptr};
  if (head.from == nullptr) return case_from_id(agreed->options.case_id, &out->checked);
  out->scope =
      (scope){.count = head.binding_count, .tile = head.tile, .folder = head.from->grid->folder};
  for (int32_t i = 0; i < head.binding_count; i++) {
    packed_binding binding;
    take(from, &binding, sizeof binding);
    out->values[i] = binding.value;
    out->scope.bindings[i].name = binding.name;
    out->scope.bindings[i].value = &out->values[i];
  }
  return case_read(&head.from->source, &out->scope, &out->checked);
}
