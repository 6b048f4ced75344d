#include "run/queue.h"

#include <stdlib.h>
#include <string.h>

#include "options.h"
#include "run/record.h"
#include "run/worker.h"

enum {
  MAX_BACKLOG = 4 << 20,
  MAX_DEFERRED_BYTES = 64 << 20,
  MAX_DEATHS = 512,  // in one case, before it is given up as a whole
};

tenon_status deliver_lines(delivery to, const char *text, size_t size) {
  case_records done;
  tenon_status status = records_parse(text, size, &done);
  if (status == TENON_OK) status = to.deliver(to.user, &done);
  cJSON_Delete(done.list);
  return status;
}

void batch_free(batch *freed) {
  if (freed == nullptr) return;
  free(freed->tasks.data);
  free(freed->deaths.data);
  free(freed->results.data);
  free(freed);
}

void queue_free(queue *freed) {
  for (batch *next = nullptr; freed->first != nullptr; freed->first = next) {
    next = freed->first->next;
    batch_free(freed->first);
  }
  free(freed->deferred.data);
}

void queue_add(queue *line, batch *added) {
  *(line->last != nullptr ? &line->last->next : &line->first) = added;
  line->last = added;
  added->is_waiting = true;
  line->waiting++;
}

batch *queue_take(queue *line) {
  // The newest is mostly the only one.
  batch *next = line->waiting == 1 && line->last->is_waiting ? line->last : line->first;
  while (!next->is_waiting) next = next->next;
  next->is_waiting = false;
  line->waiting--;
  return next;
}

tenon_status queue_return(queue *line, batch *struck, death *end, bool *out_blamed) {
  struck->is_waiting = true;
  line->waiting++;
  *out_blamed = end->task >= struck->done && end->task < struck->count;
  death *kept = (death *)struck->deaths.data;
  size_t count = 0;
  for (size_t i = 0; i < struck->deaths.size / sizeof(death); i++) {
    // A worker that dies even as it gives a case up would do so for ever.
    *out_blamed &= kept[i].task != end->task || kept[i].run != 0;
    if (kept[i].task >= struck->done) kept[count++] = kept[i];
  }
  struck->deaths.size = count * sizeof(death);
  if (!*out_blamed) return TENON_OK;
  if (end->run == 0) {
    const size_t length = strlen(end->message);
    (void)snprintf(end->message + length, sizeof end->message - length,
                   "; no variant was running, so it was the interpreter or the checker, or else "
                   "an earlier kernel damaged memory");
  }
  if (count >= MAX_DEATHS) end->run = 0;
  return bytes_append(&struck->deaths, end, sizeof *end);
}

static const char *task_at(const batch *of, int32_t index) {
  const char *at = of->tasks.data;
  while (index-- > 0) task_skip(&at);
  return at;
}

tenon_status queue_answer(queue *line, batch *answered, const char *message, size_t size) {
  const int32_t index = answered->done++;
  if (message[0] == LACKS_MEMORY) {
    const char *start = task_at(answered, index);
    if (line->deferred.size < MAX_DEFERRED_BYTES)
      return bytes_append(&line->deferred, start, task_at(answered, index + 1) - start);
    message++;
    size--;
  }
  line->backlog += size;
  return bytes_append(&answered->results, message, size);
}

static tenon_status deliver_batch(queue *line, batch *from) {
  const size_t size = from->results.size;
  line->backlog -= size;
  from->results.size = 0;
  for (size_t at = 0, length = 0; at < size; at += length) {
    length = message_length(from->results.data + at, size - at);
    TENON_TRY(deliver_lines(line->to, from->results.data + at, length - 1));
  }
  return TENON_OK;
}

tenon_status queue_deliver(queue *line, bool in_any_order) {
  in_any_order |= line->backlog > MAX_BACKLOG;
  batch *before = nullptr;
  for (batch **link = &line->first; *link != nullptr;) {
    batch *each = *link;
    TENON_TRY(deliver_batch(line, each));
    if (each->done == each->count) {
      *link = each->next;
      if (line->last == each) line->last = before;
      batch_free(each);
    } else if (in_any_order) {
      before = each;
      link = &each->next;
    } else {
      break;
    }
  }
  return TENON_OK;
}

// Gives the record of a death, from the description of its backend.
static cJSON *death_record(const plan *agreed, const task *struck, const death *end,
                           const cJSON *backends) {
  const cJSON *backend = cJSON_GetArrayItem(backends, end->target);
  const char *keys[MAX_REPEATS + 1] = {nullptr};
  const cJSON *options = cJSON_GetObjectItem(backend, "options");
  for (int32_t i = 0; i < MAX_REPEATS; i++)
    keys[i] = cJSON_GetStringValue(cJSON_GetArrayItem(options, i));
  const tenon_backend_info info = {text_of(backend, "backend"), text_of(backend, "path"),
                                   text_of(backend, "device"), .options = keys};
  const tenon_variant_info variant = {end->variant};
  result found = {&(target){text_of(backend, "path")},
                  end->variant[0] != '\0' ? &variant : nullptr};
  death_settle(end, &found);
  return record_make(agreed, struck, &info, &found);
}

// A batch's last death is the one that took the device down for good.
tenon_status queue_deliver_deaths(const queue *line, const plan *agreed, const cJSON *backends) {
  tenon_status status = TENON_OK;
  for (const batch *each = line->first; each != nullptr && status == TENON_OK; each = each->next) {
    if (each->deaths.size == 0) continue;
    const death *end = (const death *)(each->deaths.data + each->deaths.size) - 1;
    if (end->task < each->done) continue;
    const char *packed = task_at(each, end->task);
    unpacked_task struck;
    cJSON *list = cJSON_CreateArray();
    byte_list lines = {nullptr};
    status = task_unpack(agreed, &packed, &struck);
    if (status == TENON_OK) {
      status = cJSON_AddItemToArray(list, death_record(agreed, &struck.task, end, backends))
                   ? records_print(list, &lines)
                   : out_of_memory();
    }
    if (status == TENON_OK) status = deliver_lines(line->to, lines.data, lines.size);
    free(lines.data);
    cJSON_Delete(list);
    case_free(&struck.checked);
  }
  return status;
}
