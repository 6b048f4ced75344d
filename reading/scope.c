#include "reading/scope.h"

#include <string.h>
#include <strings.h>

#include "reading/expression.h"

const cJSON *scope_find(const scope *within, const char *name) {
  for (int32_t i = 0; i < within->count; i++) {
    if (strcasecmp(within->bindings[i].name, name) == 0) return within->bindings[i].value;
  }
  return nullptr;
}

tenon_status scope_unknown(const scope *within, const char *name) {
  name_hint hint = {.wrong = name};
  for (int32_t i = 0; i < within->count; i++) hint_offer(&hint, within->bindings[i].name);
  return hint_fail(&hint, within->noun != nullptr ? within->noun : "axis");
}

tenon_status scope_resolve(const scope *within, const cJSON **value) {
  for (int32_t depth = 0; cJSON_IsString(*value) && (*value)->valuestring[0] == '$'; depth++) {
    const char *name = (*value)->valuestring + 1;
    const cJSON *bound = scope_find(within, name);
    if (bound == nullptr && name[name_length(name)] != '\0') break;  // an expression
    if (bound == nullptr) return scope_unknown(within, name);
    ENSURE(depth < MAX_REFERENCE_DEPTH, "$%s refers to itself", name);
    *value = bound;
  }
  return TENON_OK;
}

tenon_status wrong_value(const cJSON *value, const char *wanted) {
  char *text = cJSON_PrintUnformatted(value);
  (void)tenon_fail(TENON_INVALID, "%s is needed, not %.60s", wanted,
                   text != nullptr ? text : "this");
  cJSON_free(text);
  return TENON_INVALID;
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
  for (const cJSON *item = value->child; item != nullptr; item = item->next) {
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
  for (const cJSON *item = value->child; item != nullptr; item = item->next) {
    TENON_TRY(read_real(within, item, out++));
  }
  return TENON_OK;
}
