#include "check/slots.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { LINE = 64, SPACING = 256, MARGIN = 1024, POISONED_WORKSPACE = 4 << 20 };

// An input's is NaN in the floating-point formats. The others differ, so that a copy of it shows.
static uint8_t canary_of(const slot *asked) {
  return asked->role <= SLOT_INPUT ? 0xff : 0xc5;
}

tenon_status slots_place(slot *slots, int32_t count, int32_t element_size, workbench *bench,
                         int32_t area_number, tenon_backend *backend) {
  slot *last = &slots[count - 1];
  int64_t bytes = last->bytes;
  for (slot *each = slots; each < last; each++) {
    each->after = tenon_round_up(each->bytes, SPACING) - each->bytes + SPACING;
    bytes += each->bytes + each->after;
  }
  const area room = workbench_area(bench, area_number, bytes + INT64_C(2) * MARGIN);
  if (room.start == nullptr) return out_of_memory();
  // Memory that ends at the guard page is aligned as its size is. So each tensor lies there on one
  // kind of data, and at the other guard page on the other.
  const bool at_end = (bytes % LINE == 0) == (element_size == 0);
  char *data = at_end ? room.start + room.bytes - bytes : room.start + element_size;
  slots->before = at_end ? MARGIN + (int64_t)((uintptr_t)data % LINE) : element_size;
  last->after = at_end ? 0 : MARGIN;

  const bool on_device = backend != nullptr && tenon_backend_describe(backend)->has_device_memory;
  const int64_t window = slots->before + bytes + last->after;
  tenon_buffer *buffer = nullptr;
  if (backend != nullptr) {
    TENON_TRY(on_device ? tenon_buffer_create(backend, window, &buffer)
                        : tenon_buffer_wrap(backend, data - slots->before, window, &buffer));
  }
  slots->room = room;
  slots->owns_buffer = true;
  slots->is_alone = count == 1;
  for (slot *each = slots; each <= last; data += each->bytes + each->after, each++) {
    each->data = data;
    each->buffer = buffer;
    each->offset = slots->before + (data - slots->data);
    each->on_device = on_device;
    memset(data - each->before, canary_of(each), each->before);
    memset(data + each->bytes, canary_of(each), each->after);
  }
  return TENON_OK;
}

// The area may be far larger than the slot. Whole huge pages are changed, so that none is split.
static bool protect(const slot *changed, int access) {
  const uintptr_t start = (uintptr_t)changed->room.start;
  const int64_t first =
      tenon_max((int64_t)((uintptr_t)changed->data / HUGE_PAGE * HUGE_PAGE - start), 0);
  const int64_t end =
      tenon_min(tenon_round_up((int64_t)(uintptr_t)changed->data + changed->bytes, HUGE_PAGE) -
                    (int64_t)start,
                changed->room.bytes);
  return mprotect(changed->room.start + first, end - first, access) == 0;
}

void slot_seal(slot *sealed) {
  sealed->is_sealed = protect(sealed, PROT_READ);
}

void slot_free(slot *freed) {
  if (freed->is_sealed) (void)protect(freed, PROT_READ | PROT_WRITE);
  if (freed->owns_buffer) tenon_buffer_destroy(freed->buffer);
}

static int64_t filled_bytes(const slot *asked) {
  return asked->role == SLOT_WORKSPACE ? tenon_min(asked->bytes, POISONED_WORKSPACE) : asked->bytes;
}

void slot_fill(const slot *filled, uint8_t byte) {
  memset(filled->data, byte, filled_bytes(filled));
}

static tenon_status copy_range(const slot *copied, int64_t from, int64_t to, bool uploads) {
  char *host = copied->data + from;
  return uploads ? tenon_buffer_write(copied->buffer, copied->offset + from, host, to - from)
                 : tenon_buffer_read(copied->buffer, copied->offset + from, host, to - from);
}

// Copies the canaries, and the first `bytes` of the data.
static tenon_status copy_slot(const slot *copied, int64_t bytes, bool uploads) {
  const int64_t end = copied->bytes + copied->after;
  if (!copied->on_device) return TENON_OK;
  if (bytes == copied->bytes) return copy_range(copied, -copied->before, end, uploads);
  TENON_TRY(copy_range(copied, -copied->before, bytes, uploads));
  return copy_range(copied, copied->bytes, end, uploads);
}

tenon_status slot_upload(const slot *copied) {
  return copy_slot(copied, filled_bytes(copied), true);
}

tenon_status slot_download(const slot *copied) {
  return copy_slot(copied, copied->role == SLOT_WORKSPACE ? 0 : copied->bytes, false);
}

// `at` counts from the start of the data.
static void describe_access(const slot *near, const char *what, int64_t at, char *message,
                            size_t size) {
  (void)snprintf(message, size,
                 "a stray %s at byte %" PRId64 " %s of %s, which has %" PRId64 " bytes", what,
                 at < 0 ? -at : at - near->bytes + 1, at < 0 ? "before the start" : "past the end",
                 near->name, near->bytes);
}

static bool is_all(const char *bytes, int64_t count, uint8_t byte) {
  return count == 0 || ((uint8_t)bytes[0] == byte && memcmp(bytes, bytes + 1, count - 1) == 0);
}

bool slot_check(const slot *checked, char *message, size_t size) {
  const uint8_t canary = canary_of(checked);
  const bool is_after = !is_all(checked->data + checked->bytes, checked->after, canary);
  if (!is_after && is_all(checked->data - checked->before, checked->before, canary)) return true;
  int64_t at = is_after ? checked->bytes : -1;
  while ((uint8_t)checked->data[at] == canary) at += is_after ? 1 : -1;
  describe_access(checked, "write", at, message, size);
  return false;
}

static struct {
  slot_list lists[2];
  char *last_words;
  size_t size;
  bool is_installed;
  struct sigaction previous;
} watch;

// The access is repeated when this returns, and the previous handler gets it.
static void explain_fault(int number, siginfo_t *info, void *context) {
  int64_t nearest = GUARD_BYTES;
  for (const slot_list *list = watch.lists; list < watch.lists + 2 && watch.last_words != nullptr;
       list++) {
    for (int32_t i = 0; i < list->count; i++) {
      const slot *each = &list->slots[i];
      const int64_t at = (int64_t)((uintptr_t)info->si_addr - (uintptr_t)each->data);
      const int64_t distance = at < 0 ? -at : at - each->bytes;
      if (each->data == nullptr || distance >= nearest) continue;
      nearest = distance;
      describe_access(each, "read or write", at, watch.last_words, watch.size);
      if (distance < 0)
        (void)snprintf(watch.last_words, watch.size, "a write to the %s %s",
                       each->role == SLOT_CONSTANT ? "constant" : "input", each->name);
    }
  }
  (void)sigaction(number, &watch.previous, nullptr);
  if (info->si_code <= 0) (void)raise(number);  // it was sent, so nothing would repeat it
}

void slots_watch(slot_list constants, slot_list ports, char *last_words, size_t size) {
  watch.lists[0] = constants;
  watch.lists[1] = ports;
  watch.last_words = last_words;
  watch.size = size;
  if (last_words == nullptr || watch.is_installed) return;
  const struct sigaction action = {.sa_sigaction = explain_fault,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK};
  watch.is_installed = sigaction(SIGSEGV, &action, &watch.previous) == 0;
}
