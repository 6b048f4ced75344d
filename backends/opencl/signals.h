// Drivers install signal handlers as they start and compile: PoCL's swallows SIGFPE, and LLVM's
// takes over Ctrl-C. The caller's own are put back afterwards.
#ifndef TENON_OPENCL_SIGNALS_H
#define TENON_OPENCL_SIGNALS_H

#include <signal.h>

enum { STANDARD_SIGNALS = 32 };

typedef struct signal_handlers {
  struct sigaction actions[STANDARD_SIGNALS];
} signal_handlers;

// Holds a process-wide lock until the handlers are restored.
void save_signal_handlers(signal_handlers *saved);
void restore_signal_handlers(const signal_handlers *saved);

#endif
