// Loads a manifest, and works its arguments out for one node. No code is loaded.
#include <string.h>

#include "fuzz.h"
#include "manifest/arguments.h"

static void work_out(const manifest_entry *entry) {
  static const tenon_tensor a = {{TENON_F32, 3, {2, 3, 0}}, 0, 0};
  static const tenon_tensor b = {{TENON_F32, 3, {2, 0, 5}}, 0, 0};
  static const tenon_tensor y = {{TENON_F32, 3, {2, 3, 5}}, 30, 120};
  const tenon_node node = {.op = entry->op->name,
                           .attrs = entry->op->defaults,
                           .input_count = 2,
                           .output_count = 1,
                           .inputs = (const tenon_tensor *const[]){&a, &b},
                           .outputs = (const tenon_tensor *const[]){&y}};
  node_scope within;
  if (node_scope_start(entry, &node, &within) != TENON_OK) return;
  for (call_role role = CALL_KERNEL; role <= CALL_GENERATOR; role++) {
    call_list calls = {nullptr};
    if (find_call(entry, role) != nullptr) (void)read_calls(&within, role, &calls);
    free(calls.arguments);
  }
  if (entry->owner->source != nullptr) (void)read_work_range(&within, &(work_range){});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const tenon_host host = {.op_at = tenon_op_at, .dtype_names = tenon_dtype_names};
  const char *path = as_file(data, size);
  manifest loaded;
  const bool is_valid = manifest_load(&host, path, &loaded) == TENON_OK;
  insist(is_valid || strstr(tenon_error_message(), path) != nullptr, "a refusal names no file");
  for (int32_t i = 0; is_valid && i < loaded.entry_count; i++) work_out(&loaded.entries[i]);
  manifest_free(&loaded);
  return 0;
}
