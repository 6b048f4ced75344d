#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static thread_local char last_message[MESSAGE_SIZE];

const char *tenon_version(void) {
  return TENON_VERSION;
}

const char *tenon_error_message(void) {
  return last_message;
}

tenon_status tenon_fail(tenon_status status, const char *format, ...) {
  char message[MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  memcpy(last_message, message, strlen(message) + 1);
  return status;
}

tenon_status read_sized_struct(const void *from, void *to, size_t size) {
  memset(to, 0, size);
  if (from == nullptr) return TENON_OK;
  const size_t given = *(const size_t *)from;
  REQUIRE(given > sizeof(size_t), "a struct's struct_size is not set");
  memcpy(to, from, given < size ? given : size);
  return TENON_OK;
}
