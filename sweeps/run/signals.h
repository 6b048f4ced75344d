// Ctrl-C and its like stop a sweep, which then completes its reports.
#ifndef TENON_SWEEPS_RUN_SIGNALS_H
#define TENON_SWEEPS_RUN_SIGNALS_H

#include "support.h"

// With `only_once`, a second signal ends the process, which may be stuck in a kernel.
void signals_catch(bool only_once);
// For a worker, which its parent stops.
void signals_ignore(void);

// Fails once a signal has come.
tenon_status signals_check(void);
// Returns the signal that came, or 0.
int signals_caught(void);
// Ends the process as that signal would have, so that a shell script stops too.
void signals_pass_on(void);

#endif
