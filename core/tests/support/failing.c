#include "failing.h"

int64_t fail_in_turn(tenon_status (*attempt)(const void *argument), const void *argument,
                     bool only_ours, const char *label) {
  for (int64_t failing = 1;; failing++) {
    (void)tenon_fail(TENON_OK, "no message");
    allocations_start(failing, only_ours);
    const tenon_status status = attempt(argument);
    const allocations seen = allocations_stop();
    const bool is_over = seen.made < failing;
    const bool says_so =
        status == TENON_OUT_OF_MEMORY && strstr(tenon_error_message(), "memory") != nullptr;
    // The C library can do without some of its own.
    const bool is_right = status == TENON_OK ? !seen.failed_ours : !is_over && says_so;
    if (!is_right || seen.live != 0) {
      fail_msg("%s: failing allocation %jd of %jd gave status %d (%s) and %jd leaks", label,
               (intmax_t)failing, (intmax_t)seen.made, status, tenon_error_message(),
               (intmax_t)seen.live);
    }
    if (is_over) return seen.made;
  }
}
