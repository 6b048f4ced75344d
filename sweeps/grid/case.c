// Reading a case from a suite's JSON.
#include "grid/case.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "grid/case_id.h"
#include "reading/json_file.h"

bool offer_parameters(const case_builder *builder, name_hint *hint) {
  const tenon_op_info *op = builder_op(builder);
  for (int32_t i = 0; i < builder->field_count; i++) {
    if (hint_offer(hint, builder->fields[i].name)) return true;
  }
  for (int32_t i = 0; i < op->field_count; i++) {
    if (hint_offer(hint, op->fields[i].name)) return true;
  }
  return (builder->takes_shapes && hint_offer(hint, "shapes")) || hint_offer(hint, "dtype") ||
         hint_offer(hint, "quant");
}

tenon_status case_source_read(const cJSON *suite_json, case_source *out_source) {
  const cJSON *op = cJSON_GetObjectItem(suite_json, "op");
  ENSURE(cJSON_IsString(op), "it needs 'op', the name of an operator");
  *out_source = (case_source){.params = cJSON_GetObjectItem(suite_json, "params"),
                              .distribution = cJSON_GetObjectItem(suite_json, "distribution"),
                              .limit = cJSON_GetObjectItem(suite_json, "limit"),
                              .inputs = cJSON_GetObjectItem(suite_json, "inputs"),
                              .expect = cJSON_GetObjectItem(suite_json, "expect")};
  TENON_TRY(find_builder(op->valuestring, &out_source->builder));
  const cJSON *params = out_source->params;
  if (params == nullptr) return TENON_OK;
  if (!cJSON_IsObject(params)) return in_context(wrong_value(params, "an object"), "params");
  for (const cJSON *item = params->child; item != nullptr; item = item->next) {
    name_hint hint = {.wrong = item->string};
    if (!offer_parameters(out_source->builder, &hint))
      return in_context(hint_fail(&hint, "parameter"), "params");
  }
  return TENON_OK;
}

static const cJSON *find_parameter(const case_source *source, const scope *within,
                                   const char *name) {
  const cJSON *value = cJSON_GetObjectItem(source->params, name);
  return value != nullptr ? value : scope_find(within, name);
}

static tenon_status read_integers(const scope *within, const cJSON *value, int32_t count,
                                  int64_t *out) {
  TENON_TRY(scope_resolve(within, &value));
  if (count == 1) return read_int(within, value, out);
  tenon_list list;
  TENON_TRY(read_list(within, value, &list));
  const bool for_all = !cJSON_IsArray(value);
  ENSURE(for_all || list.count == count, "one number or a list of %d is needed, not a list of %d",
         count, list.count);
  for (int32_t i = 0; i < count; i++) out[i] = list.values[for_all ? 0 : i];
  return TENON_OK;
}

static tenon_status read_field(const scope *within, const cJSON *value, const tenon_field *field,
                               void *member) {
  switch (field->kind) {
    case TENON_FIELD_INT: return read_integers(within, value, field->count, member);
    case TENON_FIELD_REAL: return read_reals(within, value, field->count, member);
    case TENON_FIELD_BOOL: return read_bool(within, value, member);
    case TENON_FIELD_WORD: return read_word(within, value, field->words, member);
    default: return read_list(within, value, member);
  }
}

static tenon_status read_fields(const case_source *source, const scope *within,
                                const tenon_field *fields, int32_t count, field_storage *storage) {
  for (const tenon_field *field = fields; count-- > 0; field++) {
    const cJSON *value = find_parameter(source, within, field->name);
    ENSURE(value != nullptr || !builder_requires(source->builder, field->name),
           "params: %s needs '%s'", source->builder->op, field->name);
    if (value == nullptr) continue;
    TENON_TRY(in_context(read_field(within, value, field, storage->bytes + field->offset),
                         "params.%s", field->name));
  }
  return TENON_OK;
}

static tenon_status read_shapes(const scope *within, const cJSON *value, sweep_case *read) {
  TENON_TRY(scope_resolve(within, &value));
  if (!cJSON_IsArray(value) || value->child == nullptr)
    return wrong_value(value, "a list of shapes");
  read->shapes = calloc(cJSON_GetArraySize(value), sizeof(tenon_list));
  if (read->shapes == nullptr) return out_of_memory();
  for (const cJSON *item = value->child; item != nullptr; item = item->next) {
    const cJSON *shape = item;
    TENON_TRY(scope_resolve(within, &shape));
    if (!cJSON_IsArray(shape)) return wrong_value(value, "a list of shapes");
    TENON_TRY(read_list(within, shape, &read->shapes[read->shape_count++]));
  }
  return TENON_OK;
}

static tenon_status add_setting(sweep_case *read, const char *name, tensor_setting **out_setting) {
  tensor_setting added = {.name = ""};
  for (size_t i = 0; name[i] != '\0'; i++) {
    ENSURE(i + 1 < TENSOR_NAME_SIZE && (isalnum((unsigned char)name[i]) || name[i] == '_'),
           "no tensor has this name");
    added.name[i] = (char)tolower((unsigned char)name[i]);
  }
  int32_t at = 0;
  while (at < read->setting_count && strcmp(read->settings[at].name, added.name) < 0) at++;
  *out_setting = &read->settings[at];
  if (at < read->setting_count && strcmp(read->settings[at].name, added.name) == 0) return TENON_OK;
  ENSURE(read->setting_count < MAX_SETTINGS, "more than %d tensors are named", MAX_SETTINGS);
  memmove(&read->settings[at + 1], &read->settings[at],
          (read->setting_count++ - at) * sizeof added);
  read->settings[at] = added;
  return TENON_OK;
}

static tenon_status read_quantization(const scope *within, const cJSON *value,
                                      tensor_setting *setting) {
  double pair[2] = {};
  TENON_TRY(read_reals(within, value, 2, pair));
  ENSURE(pair[1] == floor(pair[1]) && fabs(pair[1]) < 0x1p31,
         "the zero point %g is not a small whole number", pair[1]);
  setting->has_quantization = true;
  setting->scale = pair[0];
  setting->zero_point = (int64_t)pair[1];
  return TENON_OK;
}

static tenon_status read_range(const scope *within, const cJSON *value, distribution *read) {
  const cJSON *uniform = cJSON_GetObjectItem(value, "uniform");
  const cJSON *constant = cJSON_GetObjectItem(value, "constant");
  ENSURE((uniform != nullptr) + (constant != nullptr) + read->bits == 1,
         "one of 'uniform', 'constant' and 'bits' is needed");
  if (read->bits) return TENON_OK;
  const cJSON *ends = uniform != nullptr ? uniform : constant;
  TENON_TRY(scope_resolve(within, &ends));
  double pair[2] = {};
  const bool has_both = uniform != nullptr && cJSON_IsArray(ends);
  TENON_TRY(read_reals(within, ends, has_both ? 2 : 1, has_both ? pair : pair + 1));
  read->high = pair[1];
  read->low = has_both ? pair[0] : (uniform != nullptr ? -pair[1] : pair[1]);
  ENSURE(read->low <= read->high && isfinite(read->high - read->low),
         "the range from %g to %g is empty or not finite", read->low, read->high);
  return TENON_OK;
}

static tenon_status read_distribution(const scope *within, const cJSON *value,
                                      tensor_setting *setting) {
  TENON_TRY(scope_resolve(within, &value));
  TENON_TRY(json_check_keys(value, (const char *const[]){"uniform", "constant", "bits", "levels",
                                                         "nans", "infs", nullptr}));
  distribution *read = &setting->distribution;
  setting->has_distribution = true;
  for (const cJSON *item = value->child; item != nullptr; item = item->next) {
    if (strcasecmp(item->string, "bits") == 0) TENON_TRY(read_bool(within, item, &read->bits));
    if (strcasecmp(item->string, "levels") == 0) TENON_TRY(read_int(within, item, &read->levels));
    if (strcasecmp(item->string, "nans") == 0) TENON_TRY(read_real(within, item, &read->nans));
    if (strcasecmp(item->string, "infs") == 0) TENON_TRY(read_real(within, item, &read->infs));
  }
  ENSURE(read->levels == 0 || read->levels >= 2, "levels must be at least 2");
  ENSURE(read->nans >= 0 && read->infs >= 0 && read->nans + read->infs <= 1,
         "nans and infs are shares, which add up to at most 1");
  return read_range(within, value, read);
}

typedef tenon_status setting_reader(const scope *within, const cJSON *value,
                                    tensor_setting *setting);

static tenon_status read_settings(const cJSON *object, const char *key, setting_reader *reader,
                                  sweep_case *read) {
  if (object == nullptr) return TENON_OK;
  TENON_TRY(in_context(scope_resolve(read->scope, &object), "%s", key));
  if (!cJSON_IsObject(object)) return in_context(wrong_value(object, "an object"), "%s", key);
  for (const cJSON *item = object->child; item != nullptr; item = item->next) {
    tensor_setting *setting = nullptr;
    tenon_status status = add_setting(read, item->string, &setting);
    if (status == TENON_OK) status = reader(read->scope, item, setting);
    TENON_TRY(in_context(status, "%s.%.80s", key, item->string));
  }
  return TENON_OK;
}

static tenon_status read_limit(const cJSON *value, sweep_case *read) {
  if (value != nullptr) TENON_TRY(scope_resolve(read->scope, &value));
  if (cJSON_IsObject(value)) {
    TENON_TRY(json_check_keys(value, tenon_dtype_names));
    value = cJSON_GetObjectItem(value, tenon_dtype_names[read->dtype]);
  }
  if (value == nullptr) return TENON_OK;
  TENON_TRY(read_real(read->scope, value, &read->limit));
  ENSURE(read->limit >= 0, "%g is not 0 or more", read->limit);
  return TENON_OK;
}

static tenon_status read_pins(const cJSON *value, const scope *within, const cJSON **out_pins,
                              bool *out_error) {
  if (value == nullptr) return TENON_OK;
  TENON_TRY(scope_resolve(within, &value));
  if (out_error != nullptr && cJSON_IsString(value) &&
      strcasecmp(value->valuestring, "error") == 0) {
    *out_error = true;
    return TENON_OK;
  }
  if (!cJSON_IsObject(value))
    return wrong_value(value, out_error != nullptr ? "an object or \"error\"" : "an object");
  *out_pins = value->child != nullptr ? value : nullptr;
  return TENON_OK;
}

tenon_status case_read(const case_source *source, const scope *within, sweep_case *out_case) {
  const case_builder *builder = source->builder;
  const tenon_op_info *op = builder_op(builder);
  *out_case = (sweep_case){.builder = builder, .op = op, .limit = -1, .scope = within};
  if (builder->defaults != nullptr)
    memcpy(out_case->params.bytes, builder->defaults, builder->params_size);
  if (op->defaults != nullptr) memcpy(out_case->attrs.bytes, op->defaults, op->attrs_size);
  TENON_TRY(read_fields(source, within, builder->fields, builder->field_count, &out_case->params));
  TENON_TRY(read_fields(source, within, op->fields, op->field_count, &out_case->attrs));

  const cJSON *dtype = find_parameter(source, within, "dtype");
  int32_t index = TENON_F32;
  if (dtype != nullptr)
    TENON_TRY(in_context(read_word(within, dtype, tenon_dtype_names, &index), "params.dtype"));
  out_case->dtype = (tenon_dtype)index;
  const cJSON *shapes = builder->takes_shapes ? find_parameter(source, within, "shapes") : nullptr;
  if (shapes != nullptr)
    TENON_TRY(in_context(read_shapes(within, shapes, out_case), "params.shapes"));
  TENON_TRY(read_settings(find_parameter(source, within, "quant"), "params.quant",
                          read_quantization, out_case));
  TENON_TRY(read_settings(source->distribution, "distribution", read_distribution, out_case));
  TENON_TRY(in_context(read_limit(source->limit, out_case), "limit"));
  TENON_TRY(in_context(read_pins(source->inputs, within, &out_case->inputs, nullptr), "inputs"));
  TENON_TRY(in_context(
      read_pins(source->expect, within, &out_case->expect, &out_case->expects_error), "expect"));
  return case_make_id(out_case);
}

void case_free(sweep_case *freed) {
  free(freed->shapes);
  free(freed->id);
}

const tensor_setting *case_setting(const sweep_case *asked, const char *name, bool quantization) {
  const tensor_setting *found = nullptr;
  const size_t stem = strcspn(name, "0123456789");
  for (const tensor_setting *each = asked->settings; each < asked->settings + asked->setting_count;
       each++) {
    if (!(quantization ? each->has_quantization : each->has_distribution)) continue;
    if (strcmp(each->name, name) == 0) return each;
    if (strncmp(each->name, name, stem) == 0 && each->name[stem] == '\0') found = each;
  }
  return found;
}
