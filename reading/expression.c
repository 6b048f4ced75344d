// Expressions are worked out in doubles, which hold every valid size exactly.
#include "reading/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_STEPS = 4096, NAME_SIZE = 128 };

static const char *const tile_names[] = {"mr", "nr", "kr", "sr", "unroll", nullptr};

typedef struct expression {
  const scope *within;
  const char *at;
  int32_t depth;
  int32_t *steps;
  bool is_real;  // values need not be whole, and a quotient is not rounded down
} expression;

static tenon_status evaluate(expression outer, const cJSON *value, double *out);
static tenon_status parse_level(expression *text, int32_t level, double *out);

size_t name_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_' || (text[length] & 0x80) != 0)
    length++;
  return length;
}

static char peek(expression *text) {
  while (*text->at == ' ') text->at++;
  return *text->at;
}

// `marks` has the character before each value, and then the one after the last.
static tenon_status parse_between(expression *text, const char *marks, double *out) {
  text->depth++;
  for (;; marks++) {
    ENSURE(peek(text) == *marks, "'%c' is missing", *marks);
    text->at++;
    if (marks[1] == '\0') break;
    TENON_TRY(parse_level(text, 0, out++));
  }
  text->depth--;
  return TENON_OK;
}

static double prime_above(double value) {
  int64_t prime = tenon_max((int64_t)value + 1, 2);
  for (int64_t divisor = 2; divisor * divisor <= prime; divisor++) {
    if (prime % divisor != 0) continue;
    prime++;
    divisor = 1;
  }
  return (double)prime;
}

static tenon_status parse_function(expression *text, const char *name, double *out) {
  enum { PRIME, MIN, MAX, CEIL_DIV, ROUND_UP, IF };
  static const char *const names[] = {"prime", "min", "max", "ceil_div", "round_up", "if", nullptr};
  name_hint hint = {.wrong = name};
  const int32_t function = hint_offer_all(&hint, names);
  if (function < 0) return hint_fail(&hint, "function");
  double given[3] = {};
  TENON_TRY(
      parse_between(text, function == PRIME ? "()" : (function == IF ? "(,,)" : "(,)"), given));
  if (text->within->is_rehearsal) return TENON_OK;
  switch (function) {
    case PRIME:
      ENSURE(fabs(given[0]) < 0x1p32, "prime() takes a number below 2^32");
      *out = prime_above(given[0]);
      break;
    case MIN: *out = fmin(given[0], given[1]); break;
    case MAX: *out = fmax(given[0], given[1]); break;
    case CEIL_DIV: *out = ceil(given[0] / given[1]); break;
    case ROUND_UP: *out = ceil(given[0] / given[1]) * given[1]; break;
    default: *out = given[given[0] != 0 ? 1 : 2];
  }
  return TENON_OK;
}

// "$name", or "$name[i]" with a negative i counted from the end.
static tenon_status parse_reference(expression *text, const char *name, double *out) {
  const cJSON *bound = scope_find(text->within, name);
  if (bound == nullptr) return scope_unknown(text->within, name);
  if (peek(text) != '[') return evaluate(*text, bound, out);
  double index = 0;
  TENON_TRY(parse_between(text, "[]", &index));
  TENON_TRY(scope_resolve(text->within, &bound));
  ENSURE(cJSON_IsArray(bound), "$%s is not a list", name);
  if (text->within->is_rehearsal) return TENON_OK;
  const int count = cJSON_GetArraySize(bound);
  ENSURE(index >= -count && index < count, "$%s has %d values, so it has no [%g]", name, count,
         index);
  return evaluate(*text, cJSON_GetArrayItem(bound, (int)index + (index <= -1 ? count : 0)), out);
}

static tenon_status parse_word(const scope *within, const char *name, double *out) {
  const tenon_tile *tile = &within->tile;
  const int32_t sizes[] = {tile->mr, tile->nr, tile->kr, tile->sr, tile->unroll};
  name_hint hint = {.wrong = name};
  int32_t index = hint_offer_all(&hint, tile_names);
  if (index >= 0) {
    *out = (double)tenon_max(sizes[index], 1);
    return TENON_OK;
  }
  index = hint_offer_all(&hint, (const char *const[]){"false", "true", nullptr});
  if (index < 0 && within->words != nullptr) index = hint_offer_all(&hint, within->words);
  *out = index;
  if (index >= 0) return TENON_OK;
  ENSURE(scope_find(within, name) == nullptr, "'%s' needs a $ before it", name);
  if (within->words != nullptr) return hint_fail(&hint, "word");
  return tenon_fail(TENON_INVALID, "'%.40s' is not a whole number, a $name or a size of the tile",
                    name);
}

static tenon_status parse_factor(expression *text, double *out) {
  ENSURE(text->depth < MAX_REFERENCE_DEPTH && ++*text->steps < MAX_STEPS,
         "it refers to itself, or is too long");
  *out = 1;
  if (peek(text) == '(') return parse_between(text, "()", out);
  if (*text->at == '!' || *text->at == '-') {
    const bool negates = *text->at++ == '-';
    TENON_TRY(parse_factor(text, out));
    *out = negates ? -*out : *out == 0;
    return TENON_OK;
  }
  const bool is_reference = *text->at == '$';
  text->at += is_reference;
  const size_t length = name_length(text->at);
  ENSURE(length > 0, "a number or a name is missing before %s%.40s",
         *text->at == '\0' ? "the end" : "", text->at);
  ENSURE(length < NAME_SIZE, "a name is over %d bytes long", NAME_SIZE - 1);
  char name[NAME_SIZE];
  memcpy(name, text->at, length);
  name[length] = '\0';
  text->at += length;
  if (is_reference) return parse_reference(text, name, out);
  if (length > 0 && strspn(name, "0123456789") == length) {
    *out = (double)strtoull(name, nullptr, 10);
    return TENON_OK;
  }
  return peek(text) == '(' ? parse_function(text, name, out) : parse_word(text->within, name, out);
}

// The operators, from the loosest binding to the tightest. The longer of two comes first.
enum { LEVELS = 5 };
static const char *const signs[LEVELS][7] = {
    {"||"}, {"&&"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "/", "%"}};

static double apply(const char *sign, double a, double b, bool is_real) {
  switch (sign[0]) {
    case '|': return a != 0 || b != 0;
    case '&': return a != 0 && b != 0;
    case '=': return a == b;
    case '!': return a != b;
    case '<': return a < b || (sign[1] == '=' && a == b);
    case '>': return a > b || (sign[1] == '=' && a == b);
    case '+': return a + b;
    case '-': return a - b;
    case '*': return a * b;
    case '/': return is_real ? a / b : floor(a / b);
    default: return a - floor(a / b) * b;
  }
}

static tenon_status parse_level(expression *text, int32_t level, double *out) {
  if (level == LEVELS) return parse_factor(text, out);
  TENON_TRY(parse_level(text, level + 1, out));
  while (peek(text) != '\0') {
    const char *const *sign = signs[level];
    while (*sign != nullptr &&
           ((*sign)[0] != text->at[0] || ((*sign)[1] != '\0' && (*sign)[1] != text->at[1])))
      sign++;
    if (*sign == nullptr) break;
    text->at += strlen(*sign);
    double right = 0;
    TENON_TRY(parse_level(text, level + 1, &right));
    *out = apply(*sign, *out, right, text->is_real);
  }
  return TENON_OK;
}

static tenon_status evaluate(expression outer, const cJSON *value, double *out) {
  const bool is_unknown = outer.within->is_rehearsal && cJSON_IsString(value);
  TENON_TRY(scope_resolve(outer.within, &value));
  *out = value->valuedouble;
  if (cJSON_IsString(value)) {
    expression text = {outer.within, value->valuestring, outer.depth + 1, outer.steps,
                       outer.is_real};
    tenon_status status = parse_level(&text, 0, out);
    if (status == TENON_OK && peek(&text) != '\0') {
      status = tenon_fail(TENON_INVALID, "'%.40s' is not part of a whole number or a sum", text.at);
    }
    if (status == TENON_OK && !is_unknown && !outer.is_real && !isfinite(*out))
      status = tenon_fail(TENON_INVALID, "it divides by zero, or overflows");
    if (status != TENON_OK)
      return outer.depth > 0 ? status : in_context(status, "\"%.60s\"", value->valuestring);
  } else if (!cJSON_IsNumber(value) || (*out != floor(*out) && !outer.is_real)) {
    return wrong_value(value, outer.is_real ? "a number" : "a whole number");
  }
  if (is_unknown) *out = 1;
  ENSURE(outer.is_real || fabs(*out) <= 0x1p53, "%g overflows the limit of 2^53", *out);
  return TENON_OK;
}

tenon_status read_int(const scope *within, const cJSON *value, int64_t *out) {
  int32_t steps = 0;
  double number = 0;
  TENON_TRY(evaluate((expression){within, nullptr, 0, &steps, false}, value, &number));
  *out = (int64_t)number;
  return TENON_OK;
}

tenon_status read_formula(const scope *within, const cJSON *value, double *out) {
  int32_t steps = 0;
  return evaluate((expression){within, nullptr, 0, &steps, true}, value, out);
}

// Looks for a whole name, with or without "$" before it.
static bool mentions(const cJSON *value, const char *name, bool as_axis) {
  if (cJSON_IsString(value)) {
    const char *text = value->valuestring;
    const size_t length = strlen(name);
    for (const char *at = strcasestr(text, name); at != nullptr && length > 0;
         at = strcasestr(at + 1, name)) {
      const bool is_axis = at > text && at[-1] == '$';
      const bool starts = at == text || name_length(at - 1) == 0;
      if (starts && is_axis == as_axis && name_length(at + length) == 0) return true;
    }
  }
  for (const cJSON *item = value != nullptr ? value->child : nullptr; item != nullptr;
       item = item->next) {
    if (mentions(item, name, as_axis)) return true;
  }
  return false;
}

bool mentions_axis(const cJSON *value, const char *name) {
  return mentions(value, name, true);
}

bool mentions_tile(const cJSON *value) {
  for (const char *const *name = tile_names; *name != nullptr; name++) {
    if (mentions(value, *name, false)) return true;
  }
  return false;
}
