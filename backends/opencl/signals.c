#include "signals.h"

#include <pthread.h>
#include <stddef.h>

// Without it, one thread could save the handler that another's driver call has just installed.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void save_signal_handlers(signal_handlers *saved) {
  pthread_mutex_lock(&lock);
  for (int number = 1; number < STANDARD_SIGNALS; number++) {
    sigaction(number, nullptr, &saved->actions[number]);
  }
}

void restore_signal_handlers(const signal_handlers *saved) {
  for (int number = 1; number < STANDARD_SIGNALS; number++) {
    struct sigaction now;
    if (sigaction(number, nullptr, &now) == 0 &&
        now.sa_handler != saved->actions[number].sa_handler) {
      sigaction(number, &saved->actions[number], nullptr);
    }
  }
  pthread_mutex_unlock(&lock);
}
