#include "run/worker.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/signals.h"

static void send_all(int socket, const char *data, size_t size) {
  while (size > 0) {
    const ssize_t sent = send(socket, data, size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    data += tenon_max(sent, 0);
    size -= tenon_max(sent, 0);
  }
}

// Appends exactly `size` bytes, unless the socket closes.
static bool receive_all(int socket, size_t size, byte_list *to) {
  char block[1 << 14];
  while (size > 0) {
    const ssize_t got = read(socket, block, tenon_min((int64_t)size, sizeof block));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0 || bytes_append(to, block, got) != TENON_OK) return false;
    size -= got;
  }
  return true;
}

// ---- In the worker

typedef struct service {
  int socket;
  station station;
  byte_list inbox, outbox, lines;
} service;

static void flush_outbox(service *self) {
  send_all(self->socket, self->outbox.data, self->outbox.size);
  self->outbox.size = 0;
}

// Passes are sent in bunches. If the worker dies with some in hand, its successor does them again.
static tenon_status serve_batch(service *self, const batch_head *head) {
  const double bunch_seconds = 0.01;
  station *at = &self->station;
  at->deaths = (const death *)self->inbox.data;
  at->death_count = head->death_count;
  const char *next = (const char *)(at->deaths + at->death_count);
  double flushed = seconds_now();
  for (int32_t i = 0; i < head->first; i++) task_skip(&next);
  for (int32_t i = head->first; i < head->count; i++) {
    unpacked_task each;
    at->place->task = i;
    tenon_status status = task_unpack(at->agreed, &next, &each);
    self->lines.size = 0;
    if (status == TENON_OK) status = station_check(at, &each.task, &self->lines);
    case_free(&each.checked);
    TENON_TRY(status);
    if (at->lacks_memory && at->agreed->options.jobs > 1)
      TENON_TRY(bytes_append(&self->outbox, &(char){LACKS_MEMORY}, 1));
    if (self->lines.size > 0)
      TENON_TRY(bytes_append(&self->outbox, self->lines.data, self->lines.size));
    TENON_TRY(bytes_append(&self->outbox, "\n", 1));
    if (i + 1 == head->count) at->place->task = -1;
    if (i + 1 < head->count && !at->has_failure && seconds_now() - flushed < bunch_seconds)
      continue;
    flush_outbox(self);
    flushed = seconds_now();
  }
  return TENON_OK;
}

static tenon_status serve(service *self) {
  TENON_TRY(station_open(&self->station));
  cJSON *backends = targets_describe(&self->station.targets);
  const tenon_status status = bytes_append_json(&self->outbox, backends);
  cJSON_Delete(backends);
  TENON_TRY(status);
  TENON_TRY(bytes_append(&self->outbox, "\n", 1));
  self->station.place->last_words[0] = '\0';
  flush_outbox(self);
  for (batch_head head; receive_all(self->socket, sizeof head, &self->inbox);
       self->inbox.size = 0) {
    memcpy(&head, self->inbox.data, sizeof head);
    self->inbox.size = 0;
    if (!receive_all(self->socket, head.death_count * sizeof(death) + head.task_bytes,
                     &self->inbox))
      break;
    TENON_TRY(serve_batch(self, &head));
  }
  return TENON_OK;
}

static void send_failure(service *self, tenon_status status) {
  const char start[] = {HAS_FAILED, (char)('0' + status)};
  cJSON *message = cJSON_CreateString(tenon_error_message());
  if (bytes_append(&self->outbox, start, sizeof start) == TENON_OK &&
      bytes_append_json(&self->outbox, message) == TENON_OK &&
      bytes_append(&self->outbox, "\n", 1) == TENON_OK)
    flush_outbox(self);
  cJSON_Delete(message);
}

[[noreturn]] static void live(service *self, pid_t parent) {
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(EXIT_FAILURE);
  signals_ignore();
  // A sweep can have thousands of crashes. --in-process leaves a core file.
  (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  const tenon_status status = serve(self);
  if (status != TENON_OK) send_failure(self, status);
  station_close(&self->station);
  free(self->lines.data);
  free(self->inbox.data);
  free(self->outbox.data);
  exit(EXIT_SUCCESS);
}

// ---- In its parent

static tenon_status cannot_start(void) {
  return tenon_fail(TENON_UNAVAILABLE, "cannot start a worker: %s", strerror(errno));
}

tenon_status worker_start(worker *started, const plan *agreed, bool is_quiet) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return cannot_start();
  whereabouts *place =
      mmap(nullptr, sizeof *place, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (place != MAP_FAILED) place->task = -1;
  (void)signal(SIGCHLD, SIG_DFL);
  (void)fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t pid = place != MAP_FAILED ? fork() : -1;
  if (pid == 0) {
    (void)close(ends[0]);
    live(&(service){ends[1], {agreed, place, .targets.is_quiet = is_quiet}}, parent);
  }
  const tenon_status status = pid > 0 ? TENON_OK : cannot_start();
  (void)close(ends[1]);
  if (pid > 0) {
    // No later worker's stray write can reach it.
    (void)madvise(place, sizeof *place, MADV_DONTFORK);
    *started = (worker){pid, ends[0], place};
  } else {
    (void)close(ends[0]);
    if (place != MAP_FAILED) (void)munmap(place, sizeof *place);
  }
  return status;
}

void worker_send(const worker *to, const void *data, size_t size) {
  send_all(to->socket, data, size);
}

tenon_status worker_receive(worker *from, bool *out_ended) {
  char block[1 << 16];
  const ssize_t got = recv(from->socket, block, sizeof block, MSG_DONTWAIT);
  *out_ended = got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN);
  return got > 0 ? bytes_append(&from->inbox, block, got) : TENON_OK;
}

size_t message_length(const char *text, size_t size) {
  if (*text == '\n') return 1;
  const char *end = memmem(text, size, "\n\n", 2);
  return end != nullptr ? end + 2 - text : 0;
}

tenon_status message_status(const char *message, size_t size) {
  if (message[0] != HAS_FAILED || size < 2) return TENON_OK;
  cJSON *text = cJSON_ParseWithLength(message + 2, size - 2);
  const tenon_status status =
      tenon_fail((tenon_status)(message[1] - '0'), "%s",
                 cJSON_IsString(text) ? text->valuestring : "a worker failed");
  cJSON_Delete(text);
  return status;
}

static void describe_end(int how, const whereabouts *place, death *out) {
  char cause[128];
  if (!WIFSIGNALED(how)) {
    (void)snprintf(cause, sizeof cause, "the process exited with status %d", WEXITSTATUS(how));
  } else {
    (void)snprintf(cause, sizeof cause, "the process died of signal %d (%s)%s", WTERMSIG(how),
                   strsignal(WTERMSIG(how)),
                   WTERMSIG(how) == SIGKILL ? ", as when the machine is out of memory" : "");
  }
  *out = (death){place->task, place->run, place->lost_device ? OUTCOME_FAIL : OUTCOME_CRASH,
                 .target = place->target};
  (void)snprintf(out->variant, sizeof out->variant, "%.*s", NAME_BYTES - 1, place->variant);
  (void)snprintf(out->message, sizeof out->message, "%s%s%.880s", place->lost_device ? "" : cause,
                 place->lost_device || place->last_words[0] == '\0' ? "" : ": ", place->last_words);
}

bool worker_stop(worker *stopped, death *out) {
  int how = 0;
  (void)kill(stopped->pid, SIGKILL);
  while (waitpid(stopped->pid, &how, 0) < 0 && errno == EINTR) {
  }
  describe_end(how, stopped->place, out);
  (void)close(stopped->socket);
  (void)munmap(stopped->place, sizeof *stopped->place);
  free(stopped->inbox.data);
  *stopped = (worker){};
  return WIFEXITED(how) && WEXITSTATUS(how) == 0;
}
