#include "run/crew.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "run/signals.h"
#include "run/worker.h"

static constexpr int32_t MAX_BATCH = 32;  // cases, unless they share a reference
static constexpr int32_t MAX_SHARING_BATCH = 1024;
static constexpr int32_t MAX_FALSE_STARTS = 3;
static constexpr int32_t LEAST_OPENING_SECONDS = 60;
static constexpr int32_t OPENINGS_PER_DOUBLING = 4;
// A batch is long enough to hide the cost of handing it over, and short enough to share out evenly.
static constexpr double batch_seconds = 0.005;

// The place of one worker after another.
typedef struct seat {
  worker worker;
  bool is_ready;  // its backends are open
  batch *batch;
  uint64_t beat;
  double idle_seconds;  // since the beat changed
  int32_t false_starts;
} seat;

struct crew {
  const plan *agreed;
  plan alone;        // the same with one job
  station *station;  // for --in-process
  cJSON *backends;   // as the first worker described them
  int32_t surveyed_jobs;

  seat *seats;
  struct pollfd *polls;
  int32_t seat_count;
  double last_look;
  double opening_seconds, start_time;  // of the survey's worker, and of the sweep
  bool is_closing, is_clean;

  queue queue;
  batch *filling;
  uint64_t sharing_key;  // of the last case
  int32_t batch_size;
  int64_t left;
};

// ---- Workers

static tenon_status fill_seat(const crew *team, seat *empty) {
  *empty = (seat){.false_starts = empty->false_starts};
  return worker_start(&empty->worker, team->agreed, team->surveyed_jobs != 0);
}

// Takes the error message. Only the first worker's failure to start is the sweep's at once.
static tenon_status false_start(crew *team, seat *failed, tenon_status status) {
  death end;
  if (failed->worker.pid != 0) (void)worker_stop(&failed->worker, &end);
  *failed = (seat){.false_starts = failed->false_starts + 1};
  if (team->backends == nullptr) return status;
  if (failed->false_starts < MAX_FALSE_STARTS || team->is_closing) return TENON_OK;
  for (const seat *each = team->seats; each < team->seats + team->seat_count; each++) {
    if (each->false_starts >= MAX_FALSE_STARTS) continue;
    (void)fprintf(stderr, "warning: going on with one worker fewer: %s\n", tenon_error_message());
    return TENON_OK;
  }
  return tenon_fail(TENON_UNAVAILABLE, "no worker can be started any more: %s",
                    tenon_error_message());
}

// A GPU that is lost for good must not give way to another device unseen. A driver's text may have
// the number of threads, which can differ.
static tenon_status greet(crew *team, const char *message, size_t size) {
  TENON_TRY(message_status(message, size));
  cJSON *backends = cJSON_ParseWithLength(message, size);
  if (backends == nullptr) return out_of_memory();
  if (team->backends == nullptr) {
    team->backends = backends;
    return TENON_OK;
  }
  bool is_same = cJSON_GetArraySize(backends) == cJSON_GetArraySize(team->backends);
  for (const cJSON *was = team->backends->child, *is = backends->child; is_same && is != nullptr;
       was = was->next, is = is->next) {
    is_same = same_device(was, is) && cJSON_Compare(cJSON_GetObjectItem(was, "variants"),
                                                    cJSON_GetObjectItem(is, "variants"), true);
  }
  cJSON_Delete(backends);
  return is_same ? TENON_OK
                 : tenon_fail(TENON_UNAVAILABLE, "the backends or devices are no longer the same");
}

static tenon_status take_results(crew *team, seat *from, const char *message, size_t size) {
  batch *current = from->batch;
  TENON_TRY(message_status(message, size));
  ENSURE(current != nullptr, "a worker sent a damaged record");
  TENON_TRY(queue_answer(&team->queue, current, message, size));
  from->false_starts = 0;
  if (current->done < current->count) return TENON_OK;
  const double per_case = (seconds_now() - current->started) / current->count;
  if (team->filling == nullptr || team->filling->from == current->from) {
    team->batch_size =
        (int32_t)fmin(fmax(batch_seconds / per_case, 1), fmin(2 * team->batch_size, MAX_BATCH));
  }
  from->batch = nullptr;
  return TENON_OK;
}

// The batch goes back to wait, with the death, and the next worker reports it as a result.
static tenon_status bury(crew *team, seat *dead, bool timed_out) {
  death end;
  char opening[MESSAGE_BYTES];
  (void)snprintf(opening, sizeof opening, "%.900s", dead->worker.place->last_words);
  const bool was_orderly = worker_stop(&dead->worker, &end);
  TENON_TRY(signals_check());
  if (timed_out) {
    end.outcome = OUTCOME_TIMEOUT;
    (void)snprintf(
        end.message, sizeof end.message, "it did not finish within %.3g s",
        dead->is_ready && !team->is_closing ? team->agreed->options.timeout : dead->idle_seconds);
  }
  if (!dead->is_ready) {
    return false_start(team, dead,
                       tenon_fail(TENON_UNAVAILABLE, "cannot open a backend: %s%s%s", end.message,
                                  timed_out ? ": " : "", timed_out ? opening : ""));
  }
  dead->is_ready = false;
  if (team->is_closing && !was_orderly) {
    (void)fprintf(stderr, "sweep-runner: a worker failed as it closed the backends: %s\n",
                  end.message);
    team->is_clean = false;
  }
  batch *struck = dead->batch;
  if (struck == nullptr) return TENON_OK;
  dead->batch = nullptr;
  bool is_blamed = false;
  TENON_TRY(queue_return(&team->queue, struck, &end, &is_blamed));
  if (is_blamed) return TENON_OK;
  return false_start(team, dead, tenon_fail(TENON_UNAVAILABLE, "between cases, %s", end.message));
}

static tenon_status listen_to(crew *team, seat *from) {
  bool ended = false;
  TENON_TRY(worker_receive(&from->worker, &ended));
  byte_list *inbox = &from->worker.inbox;
  size_t at = 0;
  for (size_t length = 0;
       at < inbox->size && (length = message_length(inbox->data + at, inbox->size - at)) > 0;
       at += length) {
    if (from->is_ready) {
      TENON_TRY(take_results(team, from, inbox->data + at, length));
      continue;
    }
    const tenon_status status = greet(team, inbox->data + at, length);
    if (status != TENON_OK) return false_start(team, from, status);
    from->is_ready = true;
    from->idle_seconds = 0;
  }
  bytes_drop_front(inbox, at);
  return ended ? bury(team, from, false) : TENON_OK;
}

static void hand_over(batch *next, seat *idle) {
  const batch_head head = {next->done, next->count, (int32_t)(next->deaths.size / sizeof(death)),
                           next->tasks.size};
  next->started = seconds_now();
  idle->batch = next;
  idle->idle_seconds = 0;
  worker_send(&idle->worker, &head, sizeof head);
  worker_send(&idle->worker, next->deaths.data, next->deaths.size);
  worker_send(&idle->worker, next->tasks.data, next->tasks.size);
}

// Opening a device is slow, and holds up the workers that use it. So their number doubles each time
// that the sweep has lasted some openings longer.
static int32_t seats_in_use(const crew *team) {
  const double doubling_seconds = OPENINGS_PER_DOUBLING * team->opening_seconds;
  const double doublings = floor((seconds_now() - team->start_time) / doubling_seconds);
  return (int32_t)fmin(team->seat_count, exp2(doublings));
}

static tenon_status assign(crew *team) {
  const seat *end = team->seats + seats_in_use(team);
  for (seat *each = team->seats; each < end && team->queue.waiting > 0; each++) {
    // After a false start, a device gets a second to come back.
    if (each->worker.pid == 0 && each->false_starts < MAX_FALSE_STARTS &&
        (each->false_starts == 0 || each->idle_seconds >= 1)) {
      const tenon_status status = fill_seat(team, each);
      if (status != TENON_OK) TENON_TRY(false_start(team, each, status));
    }
    if (each->is_ready && each->batch == nullptr) hand_over(queue_take(&team->queue), each);
  }
  return TENON_OK;
}

// Time is added up in short steps, so that a sweep that was suspended does not time out.
static tenon_status watch(crew *team, seat *watched, double step) {
  const double timeout = team->agreed->options.timeout;
  const whereabouts *place = watched->worker.place;
  watched->idle_seconds += step;
  if (place == nullptr || (watched->is_ready && watched->batch == nullptr && !team->is_closing))
    return TENON_OK;
  if (place->beat != watched->beat) watched->idle_seconds = 0;
  watched->beat = place->beat;
  const bool is_checking = watched->batch != nullptr && place->task >= 0;
  const double limit = is_checking ? timeout : fmax(timeout, LEAST_OPENING_SECONDS);
  return watched->idle_seconds >= limit ? bury(team, watched, true) : TENON_OK;
}

// Waits until something happens, or a short while.
static tenon_status attend(crew *team) {
  const double tick = fmin(team->agreed->options.timeout / 4, 0.1);
  for (int32_t i = 0; i < team->seat_count; i++) {
    const worker *each = &team->seats[i].worker;
    team->polls[i] = (struct pollfd){each->pid != 0 ? each->socket : -1, POLLIN};
  }
  if (poll(team->polls, team->seat_count, (int)ceil(tick * 1000)) < 0 && errno != EINTR)
    return tenon_fail(TENON_UNAVAILABLE, "cannot wait for %d workers: %s", team->seat_count,
                      strerror(errno));
  const double now = seconds_now();
  const double step = fmin(now - team->last_look, 2 * tick + 0.002);
  team->last_look = now;
  for (int32_t i = 0; i < team->seat_count; i++) {
    TENON_TRY(team->polls[i].revents != 0 ? listen_to(team, &team->seats[i])
                                          : watch(team, &team->seats[i], step));
  }
  TENON_TRY(signals_check());
  TENON_TRY(assign(team));
  return queue_deliver(&team->queue, false);
}

static tenon_status add_seats(crew *team, int32_t count) {
  seat *seats = reallocarray(team->seats, count, sizeof(seat));
  if (seats != nullptr) team->seats = seats;
  struct pollfd *polls = reallocarray(team->polls, count, sizeof(struct pollfd));
  if (polls != nullptr) team->polls = polls;
  if (seats == nullptr || polls == nullptr) return out_of_memory();
  while (team->seat_count < count) seats[team->seat_count++] = (seat){.is_ready = false};
  return TENON_OK;
}

// ---- The interface

crew *crew_create(const plan *agreed, delivery to) {
  crew *team = malloc(sizeof *team);
  if (team != nullptr) *team = (crew){agreed, .queue.to = to, .is_clean = true, .batch_size = 1};
  return team;
}

static void stop_workers(crew *team) {
  for (seat *each = team->seats; each < team->seats + team->seat_count; each++) {
    death end;
    if (each->worker.pid != 0) (void)worker_stop(&each->worker, &end);
    *each = (seat){.is_ready = false};
  }
}

void crew_destroy(crew *team) {
  if (team == nullptr) return;
  stop_workers(team);
  if (team->station != nullptr) station_close(team->station);
  queue_free(&team->queue);
  batch_free(team->filling);
  cJSON_Delete(team->backends);
  free(team->station);
  free(team->seats);
  free(team->polls);
  free(team);
}

static tenon_status survey_here(crew *team) {
  team->station = calloc(1, sizeof(station));
  if (team->station == nullptr) return out_of_memory();
  team->station->agreed = team->agreed;
  TENON_TRY(station_open(team->station));
  team->backends = targets_describe(&team->station->targets);
  return team->backends != nullptr ? TENON_OK : out_of_memory();
}

tenon_status crew_survey(crew *team, const cJSON **out_backends) {
  // A worker's share of the threads and the memory follows from the number of jobs.
  if (team->surveyed_jobs != 0 && team->surveyed_jobs != team->agreed->options.jobs) {
    stop_workers(team);
    cJSON_Delete(team->backends);
    team->backends = nullptr;
  }
  if (team->backends == nullptr && team->agreed->options.in_process) TENON_TRY(survey_here(team));
  if (team->backends == nullptr) {
    TENON_TRY(add_seats(team, 1));
    const double start = seconds_now();
    TENON_TRY(fill_seat(team, &team->seats[0]));
    team->surveyed_jobs = team->agreed->options.jobs;
    while (team->backends == nullptr) TENON_TRY(attend(team));
    team->opening_seconds = seconds_now() - start;
  }
  *out_backends = team->backends;
  return TENON_OK;
}

tenon_status crew_start(crew *team, int64_t total) {
  team->left = total;
  team->start_time = seconds_now();
  return team->station != nullptr ? TENON_OK : add_seats(team, team->agreed->options.jobs);
}

static tenon_status send_filled(crew *team) {
  if (team->filling == nullptr) return TENON_OK;
  queue_add(&team->queue, team->filling);
  team->filling = nullptr;
  TENON_TRY(assign(team));
  while (team->queue.waiting > 0) TENON_TRY(attend(team));
  return TENON_OK;
}

static tenon_status check_here(const crew *team, const task *next) {
  byte_list lines = {nullptr};
  tenon_status status = station_check(team->station, next, &lines);
  if (status == TENON_OK)
    status = deliver_lines(team->queue.to, lines.size > 0 ? lines.data : "", lines.size);
  free(lines.data);
  return status;
}

tenon_status crew_submit(crew *team, const task *next) {
  if (team->station != nullptr) return check_here(team, next);
  const uint64_t key = sharing_key(next->checked);
  const int64_t fair_share = tenon_max(team->left-- / (4 * (int64_t)team->seat_count), 1);
  const int64_t room =
      key == team->sharing_key ? MAX_SHARING_BATCH : tenon_min(team->batch_size, fair_share);
  const bool is_new_suite = team->filling != nullptr && team->filling->from != next->from;
  if (is_new_suite || (team->filling != nullptr && team->filling->count >= room))
    TENON_TRY(send_filled(team));
  if (is_new_suite) team->batch_size = 1;
  if (team->filling == nullptr) team->filling = calloc(1, sizeof(batch));
  if (team->filling == nullptr) return out_of_memory();
  team->sharing_key = key;
  team->filling->from = next->from;
  team->filling->count++;
  return task_pack(next, &team->filling->tasks);
}

static tenon_status drain(crew *team) {
  TENON_TRY(send_filled(team));
  while (team->queue.first != nullptr) TENON_TRY(attend(team));
  team->is_closing = true;
  for (seat *each = team->seats; each < team->seats + team->seat_count; each++) {
    death end;
    each->idle_seconds = 0;
    if (each->is_ready) (void)shutdown(each->worker.socket, SHUT_WR);
    if (!each->is_ready && each->worker.pid != 0) (void)worker_stop(&each->worker, &end);
  }
  for (const seat *each = team->seats; each < team->seats + team->seat_count; each++) {
    while (each->worker.pid != 0) TENON_TRY(attend(team));
  }
  team->is_closing = false;
  return TENON_OK;
}

// Cases that were too large for one job of several get one worker with all the memory.
static tenon_status run_deferred(crew *team) {
  const byte_list *tasks = &team->queue.deferred;
  team->alone = *team->agreed;
  team->alone.options.jobs = 1;
  team->agreed = &team->alone;
  stop_workers(team);
  team->seat_count = 1;
  for (const char *next = tasks->data; next < tasks->data + tasks->size;) {
    const char *start = next;
    task_skip(&next);
    team->filling = calloc(1, sizeof(batch));
    if (team->filling == nullptr) return out_of_memory();
    team->filling->count = 1;
    TENON_TRY(bytes_append(&team->filling->tasks, start, next - start));
    TENON_TRY(send_filled(team));
  }
  return drain(team);
}

tenon_status crew_finish(crew *team, bool *out_clean) {
  TENON_TRY(drain(team));
  if (team->queue.deferred.size > 0) TENON_TRY(run_deferred(team));
  *out_clean = team->is_clean;
  return TENON_OK;
}

tenon_status crew_salvage(crew *team) {
  stop_workers(team);
  TENON_TRY(queue_deliver(&team->queue, true));
  // After a signal, --resume does those cases in full.
  return signals_caught() == 0 ? queue_deliver_deaths(&team->queue, team->agreed, team->backends)
                               : TENON_OK;
}
