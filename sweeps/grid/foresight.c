// An item is the place in the text where a key or a value starts, or nullptr after the last.
#include "grid/foresight.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *item_from(const char *at) {
  while (*at != '\0' && (unsigned char)*at <= ' ') at++;
  return *at == '\0' || *at == ']' || *at == '}' ? nullptr : at;
}

static const char *first_item(const char *container, char bracket) {
  return container != nullptr && *container == bracket ? item_from(container + 1) : nullptr;
}

// After a key comes its value.
static const char *next_item(const char *at) {
  bool in_string = false;
  for (int32_t depth = 0; at != nullptr && *at != '\0' && depth >= 0; at++) {
    in_string ^= *at == '"';
    if (in_string) {
      at += *at == '\\' && at[1] != '\0';
    } else if (depth == 0 && (*at == ',' || *at == ':')) {
      return item_from(at + 1);
    } else {
      depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    }
  }
  return nullptr;
}

static const char *member(const char *object, const char *quoted_key) {
  const char *key = first_item(object, '{');
  while (key != nullptr && strncasecmp(key, quoted_key, strlen(quoted_key)) != 0)
    key = next_item(next_item(key));
  return next_item(key);
}

static double number(const char *item, double absent) {
  return item == nullptr ? absent : *item == '"' ? NAN : strtod(item, nullptr);
}

static double count_values(const char *axis) {
  if (*axis == '{') {
    const double span = number(member(axis, "\"to\""), NAN) - number(member(axis, "\"from\""), NAN);
    const double steps = span / number(member(axis, "\"step\""), 1);
    return isfinite(steps) && steps >= 0 ? floor(steps) + 1 : 0;
  }
  int64_t count = 0;
  for (const char *value = first_item(axis, '['); value != nullptr; value = next_item(value))
    count++;
  return (double)count;
}

double foresee_cases(const char *text) {
  double total = 0;
  for (const char *suite = first_item(member(strchr(text, '{'), "\"suites\""), '[');
       suite != nullptr; suite = next_item(suite)) {
    double product = 1;
    for (const char *axis = next_item(first_item(member(suite, "\"axes\""), '{')); axis != nullptr;
         axis = next_item(next_item(axis)))
      product *= count_values(axis);
    total += product;
  }
  return total;
}
