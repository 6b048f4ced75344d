#include "report/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

void progress_start(progress *bar, int64_t total) {
  *bar =
      (progress){.total = total, .start = seconds_now(), .is_terminal = isatty(STDERR_FILENO) == 1};
}

void progress_advance(progress *bar, int64_t failures) {
  enum { WIDTH = 24 };
  static const char full[WIDTH + 1] = "########################";
  bar->done++;
  const double now = seconds_now();
  if (!bar->is_terminal || now - bar->last_drawn < 0.1) return;
  const int64_t left =
      (int64_t)ceil((now - bar->start) / (double)bar->done * (double)(bar->total - bar->done));
  char line[160];
  (void)snprintf(line, sizeof line,
                 "[%-*.*s] %" PRId64 "/%" PRId64 " cases, %" PRId64 " failed, %" PRId64
                 ":%02d left",
                 WIDTH, (int)(bar->done * WIDTH / bar->total), full, bar->done, bar->total,
                 failures, left / 60, (int)(left % 60));
  // A line that wraps could not be erased.
  struct winsize window = {};
  (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  (void)fflush(stdout);
  (void)fprintf(stderr, "\r%.*s\033[K", window.ws_col > 1 ? window.ws_col - 1 : 79, line);
  bar->is_shown = true;
  bar->last_drawn = now;
}

void progress_hide(progress *bar) {
  if (bar->is_shown) (void)fputs("\r\033[K", stderr);
  bar->is_shown = false;
}
