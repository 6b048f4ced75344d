#include "run/signals.h"

#include <signal.h>

static const int stoppers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
static volatile sig_atomic_t caught;

static void note_signal(int number) {
  caught = number;
}

void signals_catch(bool only_once) {
  const struct sigaction action = {.sa_handler = note_signal,
                                   .sa_flags = (int)(SA_RESTART | (only_once ? SA_RESETHAND : 0))};
  for (int32_t i = 0; i < TENON_COUNT(stoppers); i++) {
    struct sigaction before;
    (void)sigaction(stoppers[i], nullptr, &before);
    const bool is_nohup = stoppers[i] == SIGHUP && before.sa_handler == SIG_IGN;
    if (!is_nohup) (void)sigaction(stoppers[i], &action, nullptr);
  }
}

void signals_ignore(void) {
  for (int32_t i = 0; i < TENON_COUNT(stoppers); i++) (void)signal(stoppers[i], SIG_IGN);
}

tenon_status signals_check(void) {
  return caught == 0 ? TENON_OK : tenon_fail(TENON_UNAVAILABLE, "interrupted");
}

int signals_caught(void) {
  return caught;
}

void signals_pass_on(void) {
  if (caught == 0) return;
  (void)fflush(nullptr);
  (void)signal(caught, SIG_DFL);
  (void)raise(caught);
}
