// The batches that workers have or wait for, in the order of their cases, and their results.
#ifndef TENON_SWEEPS_RUN_QUEUE_H
#define TENON_SWEEPS_RUN_QUEUE_H

#include "report/records.h"
#include "run/station.h"

typedef struct delivery {
  tenon_status (*deliver)(void *user, const case_records *done);
  void *user;
} delivery;

// Takes the lines of one case.
tenon_status deliver_lines(delivery to, const char *text, size_t size);

typedef struct batch {
  struct batch *next;
  const suite *from;
  byte_list tasks, deaths;
  int32_t count, done;
  byte_list results;  // messages that are not yet delivered
  bool is_waiting;
  double started;
} batch;

void batch_free(batch *freed);

// Starts as all zeros but for `to`.
typedef struct queue {
  delivery to;
  batch *first, *last;
  int32_t waiting;
  size_t backlog;      // bytes of results that wait for those before them
  byte_list deferred;  // tasks that need more memory than one job of several has
} queue;

void queue_free(queue *freed);

// Takes the batch.
void queue_add(queue *line, batch *added);
// Returns the first batch that waits, which then does so no longer. There must be one.
batch *queue_take(queue *line);
// Makes a batch wait again. Sets `*out_blamed` if the death will become a result of one of its
// cases.
tenon_status queue_return(queue *line, batch *struck, death *end, bool *out_blamed);

// Takes a worker's message about the batch's next case.
tenon_status queue_answer(queue *line, batch *answered, const char *message, size_t size);
// Results keep the order of their cases, unless a slow one would hold up too many.
tenon_status queue_deliver(queue *line, bool in_any_order);
// Delivers the deaths as results, for when no worker is left to do that.
tenon_status queue_deliver_deaths(const queue *line, const plan *agreed, const cJSON *backends);

#endif
