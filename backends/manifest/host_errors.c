// The readers report through two functions of libtenon, which a plug-in does not link. These stand
// in for them, and are not exported.
#include <stdarg.h>
#include <stdatomic.h>

#include "manifest/manifest.h"

// Every host has the same two functions, and they outlive its table.
static tenon_status (*_Atomic fail)(tenon_status status, const char *format, ...);
static const char *(*_Atomic error_message)(void);

void report_errors_to(const tenon_host *host) {
  fail = host->fail;
  error_message = host->error_message;
}

const char *tenon_error_message(void) {
  return error_message();
}

tenon_status tenon_fail(tenon_status status, const char *format, ...) {
  char message[4096];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return fail(status, "%s", message);
}
