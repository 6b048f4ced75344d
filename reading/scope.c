#include "reading/scope.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

// No expression needs more, so a longer chain of "$name" or brackets is a cycle or an accident.
enum { MAX_DEPTH = 32, MAX_STEPS = 4096 };

static const char *const tile_names[] = {"mr", "nr", "kr", "sr", "unroll", NULL};

static const cJSON *find_binding(const scope *within, const char *name, size_t length) {
  for (int32_t i = 0; i < within->count; i++) {
    const char *bound = within->bindings[i].name;
    if (strncasecmp(bound, name, length) == 0 && bound[length] == '\0')
      return within->bindings[i].value;
  }
  return NULL;
}

const cJSON *scope_find(const scope *within, const char *name) {
  return find_binding(within, name, strlen(name));
}

static size_t name_length(const char *text) {
  size_t length = 0;
  while (isalnum((unsigned char)text[length]) || text[length] == '_' || (text[length] & 0x80) != 0)
    length++;
  return length;
}

static tenon_status unknown_axis(const scope *within, const char *name, size_t length) {
  char wrong[81];
  (void)snprintf(wrong, sizeof wrong, "%.*s", (int)tenon_min((int64_t)length, 80), name);
  name_hint hint = {.wrong = wrong};
  for (int32_t i = 0; i < within->count; i++) hint_offer(&hint, within->bindings[i].name);
  return hint_fail(&hint, "axis");
}

tenon_status scope_resolve(const scope *within, const cJSON **value) {
  for (int32_t depth = 0; cJSON_IsString(*value) && (*value)->valuestring[0] == '$'; depth++) {
    const char *name = (*value)->valuestring + 1;
    const cJSON *bound = scope_find(within, name);
    if (bound == NULL && name[name_length(name)] != '\0') break;  // an expression
    if (bound == NULL) return unknown_axis(within, name, strlen(name));
    ENSURE(depth < MAX_DEPTH, "$%s refers to itself", name);
    *value = bound;
  }
  return TENON_OK;
}

tenon_status wrong_value(const cJSON *value, const char *wanted) {
  char *text = cJSON_PrintUnformatted(value);
  (void)tenon_fail(TENON_INVALID, "%s is needed, not %.60s", wanted, text != NULL ? text : "this");
  cJSON_free(text);
  return TENON_INVALID;
}

// Expressions are worked out in doubles, which hold every valid size exactly.
typedef struct expression {
  const scope *within;
  const char *at;
  int32_t depth;
  int32_t *steps;
} expression;

static tenon_status evaluate(expression outer, const cJSON *value, double *out);
static tenon_status parse_sum(expression *text, double *out);

static char peek(expression *text) {
  text->at += strspn(text->at, " ");
  return *text->at;
}

static tenon_status parse_brackets(expression *text, double *out) {
  ENSURE(peek(text) == '(', "'(' is missing");
  text->at++;
  text->depth++;
  TENON_TRY(parse_sum(text, out));
  text->depth--;
  ENSURE(peek(text) == ')', "')' is missing");
  text->at++;
  return TENON_OK;
}

static tenon_status parse_prime(expression *text, double *out) {
  TENON_TRY(parse_brackets(text, out));
  ENSURE(fabs(*out) < 0x1p32, "prime() takes a number below 2^32");
  int64_t prime = tenon_max((int64_t)*out + 1, 2);
  for (int64_t divisor = 2; divisor * divisor <= prime; divisor++) {
    if (prime % divisor != 0) continue;
    prime++;
    divisor = 1;
  }
  *out = (double)prime;
  return TENON_OK;
}

static tenon_status parse_factor(expression *text, double *out) {
  ENSURE(text->depth < MAX_DEPTH && ++*text->steps < MAX_STEPS,
         "it refers to itself, or is too long");
  if (peek(text) == '(') return parse_brackets(text, out);
  const bool is_axis = *text->at == '$';
  const char *name = text->at + is_axis;
  const size_t length = name_length(name);
  text->at = name + length;
  if (is_axis) {
    const cJSON *bound = find_binding(text->within, name, length);
    return bound != NULL ? evaluate(*text, bound, out) : unknown_axis(text->within, name, length);
  }
  if (length > 0 && strspn(name, "0123456789") == length) {
    *out = (double)strtoull(name, NULL, 10);
    return TENON_OK;
  }
  if (length == 5 && strncasecmp(name, "prime", length) == 0) return parse_prime(text, out);
  const tenon_tile *tile = &text->within->tile;
  const int32_t sizes[] = {tile->mr, tile->nr, tile->kr, tile->sr, tile->unroll};
  for (int32_t i = 0; i < TENON_COUNT(sizes); i++) {
    *out = (double)tenon_max(sizes[i], 1);
    if (strlen(tile_names[i]) == length && strncasecmp(name, tile_names[i], length) == 0)
      return TENON_OK;
  }
  return tenon_fail(TENON_INVALID, "'%.*s' is not a whole number, a $axis or a size of the tile",
                    (int)tenon_min((int64_t)length, 40), name);
}

static tenon_status parse_product(expression *text, double *out) {
  TENON_TRY(parse_factor(text, out));
  while (peek(text) == '*' || *text->at == '/') {
    const bool divides = *text->at++ == '/';
    double factor = 0;
    TENON_TRY(parse_factor(text, &factor));
    *out = divides ? floor(*out / factor) : *out * factor;
  }
  return TENON_OK;
}

static tenon_status parse_sum(expression *text, double *out) {
  *out = 0;
  if (peek(text) != '-') TENON_TRY(parse_product(text, out));
  while (peek(text) == '+' || *text->at == '-') {
    const double sign = *text->at++ == '-' ? -1 : 1;
    double term = 0;
    TENON_TRY(parse_product(text, &term));
    *out += sign * term;
  }
  return TENON_OK;
}

static tenon_status evaluate(expression outer, const cJSON *value, double *out) {
  TENON_TRY(scope_resolve(outer.within, &value));
  *out = value->valuedouble;
  if (cJSON_IsString(value)) {
    expression text = {outer.within, value->valuestring, outer.depth + 1, outer.steps};
    tenon_status status = parse_sum(&text, out);
    if (status == TENON_OK && peek(&text) != '\0') {
      status = tenon_fail(TENON_INVALID, "'%.40s' is not part of a whole number or a sum", text.at);
    }
    if (status != TENON_OK)
      return outer.depth > 0 ? status : in_context(status, "\"%.60s\"", value->valuestring);
  } else if (!cJSON_IsNumber(value) || *out != floor(*out)) {
    return wrong_value(value, "a whole number");
  }
  ENSURE(fabs(*out) <= 0x1p53, "%g overflows the limit of 2^53", *out);
  return TENON_OK;
}

tenon_status read_int(const scope *within, const cJSON *value, int64_t *out) {
  int32_t steps = 0;
  double number = 0;
  TENON_TRY(evaluate((expression){within, NULL, 0, &steps}, value, &number));
  *out = (int64_t)number;
  return TENON_OK;
}

tenon_status read_real(const scope *within, const cJSON *value, double *out) {
  static const struct {
    const char *name;
    double value;
  } names[] = {{"nan", NAN},        {"inf", INFINITY},      {"+inf", INFINITY},
               {"-inf", -INFINITY}, {"infinity", INFINITY}, {"-infinity", -INFINITY}};
  TENON_TRY(scope_resolve(within, &value));
  *out = value->valuedouble;
  if (cJSON_IsNumber(value)) return TENON_OK;
  for (int32_t i = 0; cJSON_IsString(value) && i < TENON_COUNT(names); i++) {
    *out = names[i].value;
    if (strcasecmp(value->valuestring, names[i].name) == 0) return TENON_OK;
  }
  return wrong_value(value, "a number, \"nan\", \"inf\" or \"-inf\"");
}

tenon_status read_bool(const scope *within, const cJSON *value, bool *out) {
  TENON_TRY(scope_resolve(within, &value));
  *out = cJSON_IsTrue(value);
  return cJSON_IsBool(value) ? TENON_OK : wrong_value(value, "true or false");
}

tenon_status read_word(const scope *within, const cJSON *value, const char *const *words,
                       int32_t *out) {
  TENON_TRY(scope_resolve(within, &value));
  if (!cJSON_IsString(value)) return wrong_value(value, "a name");
  name_hint hint = {.wrong = value->valuestring};
  const int32_t index = hint_offer_all(&hint, words);
  if (index < 0) return hint_fail(&hint, "value");
  *out = index;
  return TENON_OK;
}

tenon_status read_list(const scope *within, const cJSON *value, tenon_list *out) {
  TENON_TRY(scope_resolve(within, &value));
  *out = (tenon_list){.count = !cJSON_IsArray(value)};
  if (!cJSON_IsArray(value)) return read_int(within, value, &out->values[0]);
  for (const cJSON *item = value->child; item != NULL; item = item->next) {
    ENSURE(out->count < TENON_MAX_RANK, "the list has more than %d numbers", TENON_MAX_RANK);
    TENON_TRY(read_int(within, item, &out->values[out->count++]));
  }
  return TENON_OK;
}

tenon_status read_reals(const scope *within, const cJSON *value, int32_t count, double *out) {
  TENON_TRY(scope_resolve(within, &value));
  if (count == 1) return read_real(within, value, out);
  if (!cJSON_IsArray(value) || cJSON_GetArraySize(value) != count) {
    return wrong_value(value, "a list of two numbers");
  }
  for (const cJSON *item = value->child; item != NULL; item = item->next) {
    TENON_TRY(read_real(within, item, out++));
  }
  return TENON_OK;
}

// Looks for a whole name, with or without "$" before it.
static bool mentions(const cJSON *value, const char *name, bool as_axis) {
  if (cJSON_IsString(value)) {
    const char *text = value->valuestring;
    const size_t length = strlen(name);
    for (const char *at = strcasestr(text, name); at != NULL && length > 0;
         at = strcasestr(at + 1, name)) {
      const bool is_axis = at > text && at[-1] == '$';
      const bool starts = at == text || name_length(at - 1) == 0;
      if (starts && is_axis == as_axis && name_length(at + length) == 0) return true;
    }
  }
  for (const cJSON *item = value != NULL ? value->child : NULL; item != NULL; item = item->next) {
    if (mentions(item, name, as_axis)) return true;
  }
  return false;
}

bool mentions_axis(const cJSON *value, const char *name) {
  return mentions(value, name, true);
}

bool mentions_tile(const cJSON *value) {
  for (const char *const *name = tile_names; *name != NULL; name++) {
    if (mentions(value, *name, false)) return true;
  }
  return false;
}
