#include "grid/case_id.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#define PINNED_KEY ",pinned="

static bool same_field(const tenon_field *field, const char *a, const char *b) {
  if (field->kind == TENON_FIELD_LIST) {
    const tenon_list *lists[] = {(const tenon_list *)a, (const tenon_list *)b};
    return lists[0]->count == lists[1]->count &&
           memcmp(lists[0]->values, lists[1]->values, lists[0]->count * sizeof(int64_t)) == 0;
  }
  return memcmp(a, b, field_size(field)) == 0;
}

static void print_integers(FILE *to, const int64_t *values, int32_t count) {
  for (int32_t i = 0; i < count; i++) (void)fprintf(to, "%s%" PRId64, i > 0 ? "x" : "", values[i]);
}

static void print_reals(FILE *to, const double *values, int32_t count) {
  for (int32_t i = 0; i < count; i++)
    (void)fprintf(to, "%s%s", i > 0 ? "x" : "", format_number(values[i]).text);
}

static void print_field(FILE *to, const tenon_field *field, const void *member) {
  (void)fprintf(to, ",%s=", field->name);
  if (field->kind == TENON_FIELD_INT) {
    const int64_t *values = member;
    const bool all_equal = memcmp(values, values + 1, (field->count - 1) * sizeof *values) == 0;
    print_integers(to, values, all_equal ? 1 : field->count);
  } else if (field->kind == TENON_FIELD_REAL) {
    print_reals(to, member, field->count);
  } else if (field->kind == TENON_FIELD_LIST) {
    print_integers(to, ((const tenon_list *)member)->values, ((const tenon_list *)member)->count);
  } else if (field->kind == TENON_FIELD_WORD) {
    (void)fputs(field->words[*(const int32_t *)member], to);
  } else {
    (void)fputs(*(const bool *)member ? "true" : "false", to);
  }
}

static void print_fields(FILE *to, const case_builder *builder, const tenon_field *fields,
                         int32_t count, const char *values, const char *defaults) {
  for (const tenon_field *field = fields; count-- > 0; field++) {
    if (builder_requires(builder, field->name) ||
        !same_field(field, values + field->offset, defaults + field->offset)) {
      print_field(to, field, values + field->offset);
    }
  }
}

static void print_distribution(FILE *to, const char *name, const distribution *from) {
  if (from->bits) {
    (void)fprintf(to, ",%s.bits=true", name);
  } else {
    const bool one_number = from->low == from->high || from->low == -from->high;
    (void)fprintf(to, ",%s.%s=", name, from->low == from->high ? "constant" : "uniform");
    print_reals(to, (const double[]){one_number ? from->high : from->low, from->high},
                one_number ? 1 : 2);
  }
  if (from->levels != 0) (void)fprintf(to, ",%s.levels=%" PRId64, name, from->levels);
  if (from->nans != 0) (void)fprintf(to, ",%s.nans=%s", name, format_number(from->nans).text);
  if (from->infs != 0) (void)fprintf(to, ",%s.infs=%s", name, format_number(from->infs).text);
}

static uint64_t hash_text(const char *text, uint64_t hash) {
  for (; text != nullptr && *text != '\0'; text++) {
    hash = XXH3_64bits_withSeed(&(char){(char)tolower((unsigned char)*text)}, 1, hash);
  }
  return hash;
}

// Depends neither on letter case nor on the order of keys. Valid pins are at most two deep.
static uint64_t hash_json(const scope *within, const cJSON *value, uint64_t seed, int32_t depth) {
  if (value == nullptr || depth > 2 || scope_resolve(within, &value) != TENON_OK) return seed;
  if (cJSON_IsNumber(value)) return XXH3_64bits_withSeed(&value->valuedouble, sizeof(double), seed);
  uint64_t hash = hash_text(value->valuestring, seed + 1);
  for (const cJSON *item = depth < 2 ? value->child : nullptr; item != nullptr; item = item->next) {
    hash = item->string != nullptr
               ? hash + hash_json(within, item, hash_text(item->string, seed), depth + 1)
               : hash_json(within, item, hash, depth + 1);
  }
  return hash;
}

// `data_part` gets the start and the end of what the id says of distributions and scales.
static void print_id(FILE *to, sweep_case *named, size_t data_part[2]) {
  const case_builder *builder = named->builder;
  (void)fputs(builder->op, to);
  for (int32_t i = 0; i < named->shape_count; i++) {
    if (i == 0) (void)fputs(",shapes=", to);
    print_integers(to, named->shapes[i].values, named->shapes[i].count);
    (void)fputc(':', to);
  }
  print_fields(to, builder, builder->fields, builder->field_count, named->params.bytes,
               builder->defaults);
  print_fields(to, builder, named->op->fields, named->op->field_count, named->attrs.bytes,
               named->op->defaults);
  (void)fprintf(to, ",dtype=%s", tenon_dtype_names[named->dtype]);
  data_part[0] = ftell(to);
  for (const tensor_setting *each = named->settings; each < named->settings + named->setting_count;
       each++) {
    if (each->has_quantization) {
      (void)fprintf(to, ",quant.%s=", each->name);
      print_reals(to, (const double[]){each->scale, (double)each->zero_point}, 2);
    }
    if (each->has_distribution) print_distribution(to, each->name, &each->distribution);
  }
  data_part[1] = ftell(to);
  if (named->limit >= 0) (void)fprintf(to, ",limit=%s", format_number(named->limit).text);
  if (!case_needs_grid(named)) return;
  const uint64_t inputs = hash_json(named->scope, named->inputs, named->expects_error, 0);
  (void)fprintf(to, PINNED_KEY "%08" PRIx32,
                (uint32_t)hash_json(named->scope, named->expect, inputs + 1, 0));
}

tenon_status case_make_id(sweep_case *named) {
  size_t size = 0;
  FILE *stream = open_memstream(&named->id, &size);
  if (stream == nullptr) return out_of_memory();
  size_t data_part[2];
  print_id(stream, named, data_part);
  const bool failed = ferror(stream) != 0;
  if (fclose(stream) != 0 || failed) return out_of_memory();
  const bool has_key = named->builder->logical_key != nullptr;
  const size_t start = has_key ? data_part[0] : 0;
  named->reference_key = XXH3_64bits_withSeed(named->id + start, data_part[1] - start,
                                              has_key ? named->builder->logical_key(named) : 0);
  return TENON_OK;
}

bool id_needs_grid(const char *id) {
  return strcasestr(id, PINNED_KEY) != nullptr;
}

// Reads numbers with "x" between them into a list, or returns nullptr.
static cJSON *parse_numbers(const char *text) {
  cJSON *list = cJSON_CreateArray();
  while (*text != '\0') {
    // Each is cut out first, since strtod would read 0x3 as hexadecimal.
    const int length = (int)strcspn(text, "xX");
    char digits[64];
    char *end = nullptr;
    (void)snprintf(digits, sizeof digits, "%.*s", length, text);
    const double value = strtod(digits, &end);
    if (length == 0 || end != digits + tenon_min(length, sizeof digits) ||
        strcasecmp(text + length, "x") == 0) {
      cJSON_Delete(list);
      return nullptr;
    }
    cJSON_AddItemToArray(list, cJSON_CreateNumber(value));
    text += length + (text[length] != '\0');
  }
  return list;
}

static cJSON *parse_value(char *text) {
  if (strchr(text, ':') != nullptr) {
    cJSON *lists = cJSON_CreateArray();
    while (text != nullptr && *text != '\0') {
      const char *part = strsep(&text, ":");
      cJSON *list = parse_numbers(part);
      cJSON_AddItemToArray(lists, list != nullptr ? list : cJSON_CreateString(part));
    }
    return lists;
  }
  if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
    return cJSON_CreateBool(strlen(text) == 4);
  cJSON *list = parse_numbers(text);
  if (list == nullptr) return cJSON_CreateString(text);
  if (cJSON_GetArraySize(list) != 1) return list;
  cJSON *only = cJSON_DetachItemFromArray(list, 0);
  cJSON_Delete(list);
  return only;
}

static cJSON *member_object(cJSON *object, const char *key) {
  cJSON *member = cJSON_GetObjectItem(object, key);
  return member != nullptr ? member : cJSON_AddObjectToObject(object, key);
}

// Turns an id into the suite that has just that case.
static tenon_status parse_id(char *text, cJSON *suite_json) {
  cJSON_AddStringToObject(suite_json, "op", strsep(&text, ","));
  while (text != nullptr) {
    char *value = strsep(&text, ",");
    char *key = strsep(&value, "=");
    ENSURE(value != nullptr, "'%.80s' is not of the form name=value", key);
    cJSON *owner = strcasecmp(key, "limit") == 0 ? suite_json : member_object(suite_json, "params");
    if (strchr(key, '.') != nullptr) {
      const char *outer = strsep(&key, ".");
      if (strcasecmp(outer, "quant") != 0) owner = member_object(suite_json, "distribution");
      owner = member_object(owner, outer);
    }
    ENSURE(cJSON_IsObject(owner) && !cJSON_HasObjectItem(owner, key), "'%.80s' is repeated", key);
    cJSON_AddItemToObject(owner, key, parse_value(value));
  }
  return TENON_OK;
}

tenon_status case_from_id(const char *id, sweep_case *out_case) {
  static const scope no_axes = {.folder = "."};
  *out_case = (sweep_case){.id = nullptr};
  char *text = strdup(id);
  cJSON *suite_json = cJSON_CreateObject();
  case_source source;
  tenon_status status =
      text != nullptr && suite_json != nullptr ? parse_id(text, suite_json) : out_of_memory();
  if (status == TENON_OK) status = case_source_read(suite_json, &source);
  if (status == TENON_OK) status = case_read(&source, &no_axes, out_case);
  cJSON_Delete(suite_json);
  free(text);
  return in_context(status, "case id '%.200s'", id);
}

cJSON *json_number(double value) {
  const number_text number = format_number(value);
  return isfinite(value) ? cJSON_CreateRaw(number.text) : cJSON_CreateString(number.text);
}

static cJSON *integers_json(const int64_t *values, int32_t count) {
  cJSON *list = cJSON_CreateArray();
  for (int32_t i = 0; i < count; i++) cJSON_AddItemToArray(list, json_number((double)values[i]));
  return list;
}

static cJSON *reals_json(const double *values, int32_t count) {
  cJSON *list = cJSON_CreateArray();
  for (int32_t i = 0; i < count; i++) cJSON_AddItemToArray(list, json_number(values[i]));
  return list;
}

static cJSON *field_json(const tenon_field *field, const void *member) {
  const tenon_list *list = member;
  switch (field->kind) {
    case TENON_FIELD_INT:
      return field->count > 1 ? integers_json(member, field->count)
                              : json_number((double)*(const int64_t *)member);
    case TENON_FIELD_REAL:
      return field->count > 1 ? reals_json(member, field->count)
                              : json_number(*(const double *)member);
    case TENON_FIELD_BOOL: return cJSON_CreateBool(*(const bool *)member);
    case TENON_FIELD_WORD: return cJSON_CreateString(field->words[*(const int32_t *)member]);
    default: return integers_json(list->values, list->count);
  }
}

static void add_fields(cJSON *object, const tenon_field *fields, int32_t count,
                       const char *values) {
  for (int32_t i = 0; i < count; i++) {
    cJSON_AddItemToObject(object, fields[i].name,
                          field_json(&fields[i], values + fields[i].offset));
  }
}

cJSON *case_params_json(const sweep_case *described) {
  cJSON *params = cJSON_CreateObject();
  add_fields(params, described->builder->fields, described->builder->field_count,
             described->params.bytes);
  add_fields(params, described->op->fields, described->op->field_count, described->attrs.bytes);
  cJSON *shapes = described->shape_count > 0 ? cJSON_AddArrayToObject(params, "shapes") : nullptr;
  for (int32_t i = 0; i < described->shape_count; i++) {
    cJSON_AddItemToArray(shapes,
                         integers_json(described->shapes[i].values, described->shapes[i].count));
  }
  cJSON_AddStringToObject(params, "dtype", tenon_dtype_names[described->dtype]);
  for (int32_t i = 0; i < described->setting_count; i++) {
    const tensor_setting *each = &described->settings[i];
    if (!each->has_quantization) continue;
    cJSON_AddItemToObject(member_object(params, "quant"), each->name,
                          reals_json((const double[]){each->scale, (double)each->zero_point}, 2));
  }
  return params;
}
