// One arena for all intermediate results and workspaces. The steps are walked in order, and each
// buffer takes the smallest gap that dead ones have left.
#include <string.h>

#include "executable.h"
#include "status.h"

// Enough for any vector access, on the host and on GPUs.
enum { ARENA_ALIGNMENT = 256 };

typedef struct gap {
  int64_t start, end;
} gap;

// The gaps are sorted and never touch. The last one has no end.
typedef struct arena {
  gap *gaps;
  int64_t gap_count;
  int64_t size;
} arena;

static void remove_gap(arena *space, int64_t index) {
  space->gap_count--;
  memmove(&space->gaps[index], &space->gaps[index + 1], (space->gap_count - index) * sizeof(gap));
}

static tenon_status take(arena *space, int64_t bytes, int64_t *out_offset) {
  REQUIRE(bytes >= 0 && bytes <= TENON_MAX_BYTES && space->size <= TENON_MAX_BYTES,
          "the function's working memory overflows the limit of 2^48 bytes");
  bytes = tenon_round_up(bytes, ARENA_ALIGNMENT);
  gap *best = &space->gaps[space->gap_count - 1];
  for (gap *each = space->gaps; bytes > 0 && each < space->gaps + space->gap_count; each++) {
    const int64_t room = each->end - each->start;
    if (room >= bytes && room < best->end - best->start) best = each;
  }
  *out_offset = best->start;
  best->start += bytes;
  space->size = tenon_max(space->size, best->start);
  if (best->start == best->end) remove_gap(space, best - space->gaps);
  return TENON_OK;
}

static void give_back(arena *space, int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  gap *gaps = space->gaps;
  int64_t at = 0;
  while (gaps[at].start < offset) at++;
  const int64_t end = offset + tenon_round_up(bytes, ARENA_ALIGNMENT);
  if (gaps[at].start == end) {
    gaps[at].start = offset;
  } else {
    memmove(&gaps[at + 1], &gaps[at], (space->gap_count++ - at) * sizeof(gap));
    gaps[at] = (gap){offset, end};
  }
  if (at > 0 && gaps[at - 1].end == offset) {
    gaps[at - 1].end = gaps[at].end;
    remove_gap(space, at);
  }
}

// nullptr for an operand that is not in the arena.
static tenon_tensor *arena_operand(const step *user, int32_t index) {
  tenon_tensor *tensor = operand_at(user, index);
  if (tensor == nullptr || value_of(tensor)->kind != VALUE_RESULT) return nullptr;
  return placement_of(user->executable, tensor)->port == nullptr ? tensor : nullptr;
}

// The first piece of a concat's result takes the room for them all, and the last one gives it back.
static int64_t room_for(const placement *place, const tenon_tensor *tensor) {
  return tenon_max(place->joined_bytes, tensor->bytes);
}

static tenon_status place_step(tenon_executable *executable, int64_t index, arena *space) {
  step *current = &executable->steps[index];
  for (int32_t i = current->node->abi.input_count; i < operand_count(current); i++) {
    const tenon_tensor *result = arena_operand(current, i);
    if (result == nullptr) continue;
    placement *place = placement_of(executable, result);
    if (!place->is_placed) TENON_TRY(take(space, room_for(place, result), &place->offset));
    place->is_placed = true;
  }
  if (!leaves_device(current)) {
    TENON_TRY(take(space, current->abi.workspace_bytes, &current->workspace_offset));
    give_back(space, current->workspace_offset, current->abi.workspace_bytes);
  }
  for (int32_t i = 0; i < operand_count(current); i++) {
    const tenon_tensor *operand = arena_operand(current, i);
    if (operand == nullptr) continue;
    placement *place = placement_of(executable, operand);
    if (place->last_step != index) continue;
    give_back(space, place->offset, room_for(place, operand));
    place->last_step = -1;  // it may be an input twice
  }
  return TENON_OK;
}

tenon_status plan_memory(tenon_executable *executable) {
  shorten_views(executable);
  for (int64_t index = 0; index < executable->step_count; index++) {
    for (int32_t i = 0; i < operand_count(&executable->steps[index]); i++) {
      const tenon_tensor *operand = arena_operand(&executable->steps[index], i);
      if (operand != nullptr) placement_of(executable, operand)->last_step = index;
    }
  }
  tenon_module *module = executable->function->module;
  arena space = {.gaps = region_allocate(&module->region, module->value_count + 2, sizeof(gap)),
                 .gap_count = 1};
  if (space.gaps == nullptr) return fail_no_memory();
  space.gaps[0] = (gap){0, INT64_MAX};
  for (int64_t index = 0; index < executable->step_count; index++) {
    TENON_TRY(place_step(executable, index, &space));
  }
  executable->footprint.arena_bytes = space.size;
  return TENON_OK;
}
