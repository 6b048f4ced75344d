// A process that opens the backends and checks batches of cases until its socket closes.
//
// It sends messages, each ended by an empty line. The first is the description of its backends, and
// then comes one with the records of each case.
#ifndef TENON_SWEEPS_RUN_WORKER_H
#define TENON_SWEEPS_RUN_WORKER_H

#include <sys/types.h>

#include "run/batch.h"
#include "run/station.h"

// A message can start with one of these.
enum {
  HAS_FAILED = '!',    // a status and an error message follow, and end the sweep
  LACKS_MEMORY = '?',  // records follow, but with fewer jobs they might not say "skipped"
};

typedef struct worker {
  pid_t pid;  // 0 while there is no process
  int socket;
  whereabouts *place;
  byte_list inbox;
} worker;

// The calling process must have one thread, and must never have opened a backend with a driver:
// OpenCL does not survive a fork.
tenon_status worker_start(worker *started, const plan *agreed, bool is_quiet);

// Sending to a worker that has died does nothing; its death shows when it is read from.
void worker_send(const worker *to, const void *data, size_t size);
// Adds what has arrived to the inbox, and sets `*out_ended` once nothing more will.
tenon_status worker_receive(worker *from, bool *out_ended);
// Returns the length of the first message, with its empty line, or 0 if it is not all there.
size_t message_length(const char *text, size_t size);
// Fails as the worker did, if the message is about that.
tenon_status message_status(const char *message, size_t size);

// Kills the process if it still lives, and says how it ended. Returns whether that was in good
// order.
bool worker_stop(worker *stopped, death *out);

#endif
