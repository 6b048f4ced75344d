// The memory that an executable and its contexts take beside the arena.
#include <stdlib.h>

#include "executable.h"
#include "status.h"

enum { HOST_ALIGNMENT = 64 };

int64_t fallback_room(const step *user, int32_t index) {
  tenon_tensor *operand = operand_at(user, index);
  if (operand == nullptr || value_of(operand)->kind == VALUE_CONSTANT) return 0;
  return tenon_round_up(operand->bytes, HOST_ALIGNMENT);
}

int64_t fallback_workspace_room(const step *user) {
  return tenon_round_up(user->abi.workspace_bytes, HOST_ALIGNMENT);
}

static tenon_status measure_fallback(const step *user, tenon_footprint *footprint) {
  int64_t bytes = fallback_workspace_room(user);
  for (int32_t i = 0; i < operand_count(user); i++) {
    bytes += fallback_room(user, i);
    REQUIRE(bytes <= TENON_MAX_BYTES, "its operands overflow the limit of 2^48 bytes");
  }
  footprint->fallback_bytes = tenon_max(footprint->fallback_bytes, bytes);
  return TENON_OK;
}

// Equal constants have one packed form, which counts once.
typedef struct holding {
  uintptr_t address;
  int64_t bytes;
} holding;

static int compare_holdings(const void *a, const void *b) {
  const uintptr_t first = ((const holding *)a)->address;
  const uintptr_t second = ((const holding *)b)->address;
  return (first > second) - (first < second);
}

static void hold_packed(const packed_constant *packed, holding **end) {
  if (packed != nullptr) *(*end)++ = (holding){(uintptr_t)packed, packed_bytes(packed)};
}

static tenon_status measure_constants(tenon_executable *executable) {
  const tenon_module *module = executable->function->module;
  int64_t room = module->value_count + 1;
  for (int64_t i = 0; i < executable->step_count; i++) room += operand_count(&executable->steps[i]);
  holding *held = calloc(room, sizeof *held);
  if (held == nullptr) return fail_no_memory();
  holding *end = held;
  int64_t bytes = 0;
  for (const tenon_value *each = module->values; each != nullptr; each = each->next) {
    if (each->tensor.data != nullptr) bytes += each->tensor.bytes;
    hold_packed(executable->placements[each->index].uploaded, &end);
  }
  for (int64_t i = 0; i < executable->step_count; i++) {
    const step *each = &executable->steps[i];
    for (int32_t at = 0; at < each->node->abi.input_count; at++)
      hold_packed(each->packed[at], &end);
  }
  qsort(held, end - held, sizeof *held, compare_holdings);
  for (const holding *each = held; each < end; each++) {
    if (each == held || each[-1].address != each->address) bytes += each->bytes;
  }
  free(held);
  executable->footprint.constant_bytes = bytes;
  return TENON_OK;
}

tenon_status measure_footprint(tenon_executable *executable) {
  tenon_footprint *footprint = &executable->footprint;
  for (int64_t i = 0; executable->backend->info.has_device_memory && i < executable->port_count;
       i++) {
    footprint->staging_bytes += executable->ports[i].info.tensor->bytes;
    REQUIRE(footprint->staging_bytes <= INT64_MAX / 2, "the function's ports overflow 2^62 bytes");
  }
  for (int64_t i = 0; i < executable->step_count; i++) {
    const step *each = &executable->steps[i];
    if (leaves_device(each) && measure_fallback(each, footprint) != TENON_OK)
      return fail_in_node(TENON_INVALID, each->abi.node);
  }
  return measure_constants(executable);
}
