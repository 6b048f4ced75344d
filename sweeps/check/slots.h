// The memory of one execution, arranged to catch stray accesses. Each tensor lies in a slot in host
// memory, with canaries around it and against a guard page on one side. A device has a copy.
#ifndef TENON_SWEEPS_CHECK_SLOTS_H
#define TENON_SWEEPS_CHECK_SLOTS_H

#include "check/workbench.h"

typedef enum slot_role { SLOT_CONSTANT, SLOT_INPUT, SLOT_OUTPUT, SLOT_WORKSPACE } slot_role;

typedef struct slot {
  char name[32];
  slot_role role;
  int64_t bytes;

  // Set by slots_place.
  char *data;
  int64_t before, after;  // the bytes of canaries
  tenon_buffer *buffer;
  int64_t offset;  // of the data in the buffer
  area room;
  bool owns_buffer, is_alone, on_device, is_sealed;
} slot;

// Puts `count` slots in one buffer, in the workbench's area of this number. With an `element_size`,
// the first is aligned to that and no further; with 0, each is aligned to a cache line. A constant
// has no backend, and gets no buffer.
tenon_status slots_place(slot *slots, int32_t count, int32_t element_size, workbench *bench,
                         int32_t area_number, tenon_backend *backend);
void slot_free(slot *freed);

// Makes a write fault, until the slot is freed. It must have its area to itself.
void slot_seal(slot *sealed);

// Fills the data, or the start of a large workspace.
void slot_fill(const slot *filled, uint8_t byte);

// These two copy to and from a device, and do nothing on the host.
tenon_status slot_upload(const slot *copied);
tenon_status slot_download(const slot *copied);

// Returns whether the canaries are intact, and says where not.
bool slot_check(const slot *checked, char *message, size_t size);

typedef struct slot_list {
  slot *slots;
  int32_t count;
} slot_list;

// Until the next call, a fault in or near these slots is explained in `last_words`, if that is not
// nullptr.
void slots_watch(slot_list constants, slot_list ports, char *last_words, size_t size);

#endif
