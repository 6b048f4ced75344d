#include "manifest/arguments.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "reading/json_file.h"

const char *const argument_keys[] = {"i8",  "u8",  "i16", "u16", "i32",   "u32",    "i64",  "u64",
                                     "f32", "f64", "ptr", "ref", "local", "offset", nullptr};

// One call's arguments, while they are read.
typedef struct call_reader {
  node_scope *within;
  call_role role;
  argument read[MAX_ARGUMENTS];
  int32_t count;
  bool is_first_turn;            // of several
  bool is_fixed[MAX_ARGUMENTS];  // it has been read, and is the same in each turn of the loops
} call_reader;

size_t argument_size(argument_type type) {
  if (type <= ARGUMENT_U64) return (size_t)1 << type / 2;
  if (type == ARGUMENT_F32) return sizeof(float);
  return type == ARGUMENT_F64 ? sizeof(double) : sizeof(void *);
}

const cJSON *find_call(const manifest_entry *entry, call_role role) {
  const cJSON *pack = member(entry->json, "pack");
  if (role == CALL_PACKED_SIZE)
    return cJSON_IsObject(member(pack, "bytes")) ? member(pack, "bytes") : nullptr;
  if (role == CALL_GENERATOR) return member(entry->json, "generator");
  return role == CALL_PACK ? pack : entry->json;
}

static tenon_status read_number(const scope *names, const cJSON *value, argument *out) {
  if (out->type >= ARGUMENT_F32) {
    double real = 0;
    if (read_real(names, value, &real) != TENON_OK) TENON_TRY(read_formula(names, value, &real));
    if (out->type == ARGUMENT_F32) out->value.f32 = (float)real;
    if (out->type == ARGUMENT_F64) out->value.f64 = real;
    return TENON_OK;
  }
  int64_t number = 0;
  TENON_TRY(read_int(names, value, &number));
  const size_t size = argument_size(out->type);
  const double span = ldexp(1, 8 * (int)size);
  const double least = out->type % 2 == 0 ? -span / 2 : 0;
  if ((double)number < least || (double)number >= least + span) {
    return tenon_fail(names->is_rehearsal ? TENON_INVALID : TENON_UNSUPPORTED,
                      "%" PRId64 " does not fit %s", number, argument_keys[out->type]);
  }
  if (size == 1) out->value.i8 = (int8_t)number;
  if (size == 2) out->value.i16 = (int16_t)number;
  if (size == 4) out->value.i32 = (int32_t)number;
  if (size == 8) out->value.i64 = number;
  return TENON_OK;
}

static tenon_status find_target(const call_reader *reader, const char *name, argument *out) {
  const manifest_entry *entry = reader->within->entry;
  const bool is_kernel = reader->role == CALL_KERNEL;
  const bool has_data = is_kernel || reader->role == CALL_PACK;
  const struct {
    const char *const *names;
    bool is_there;
  } targets[] = {
      [TARGET_INPUT] = {reader->within->inputs, has_data},
      [TARGET_OUTPUT] = {entry->op->outputs, is_kernel},
      [TARGET_MULTIPLIERS] = {TENON_NAMES("multipliers"), true},
      [TARGET_WORKSPACE] = {TENON_NAMES("workspace"),
                            is_kernel && member(entry->json, "workspace") != nullptr},
      [TARGET_PACKED] = {TENON_NAMES("packed"), has_data && find_call(entry, CALL_PACK) != nullptr},
      [TARGET_GENERATED] = {TENON_NAMES("generated"),
                            is_kernel && find_call(entry, CALL_GENERATOR) != nullptr}};
  for (int32_t i = TARGET_INPUT; i < TENON_COUNT(targets); i++) {
    for (int16_t at = 0; targets[i].is_there && targets[i].names[at] != nullptr; at++) {
      if (strcasecmp(name, targets[i].names[at]) != 0) continue;
      out->target = (int16_t)i;
      out->index = at;
      return TENON_OK;
    }
  }
  name_hint hint = {.wrong = name};
  for (int32_t i = TARGET_INPUT; i < TENON_COUNT(targets); i++) {
    if (targets[i].is_there) hint_offer_all(&hint, targets[i].names);
  }
  return hint_fail(&hint, "pointer");
}

static tenon_status read_pointer(const call_reader *reader, const cJSON *json, argument *out) {
  const node_scope *within = reader->within;
  const cJSON *name = member(json, "ptr");
  if (cJSON_IsNull(name)) return TENON_OK;
  if (!cJSON_IsString(name)) return wrong_value(name, "a tensor's name or null");
  TENON_TRY(find_target(reader, name->valuestring, out));
  int64_t offset = 0;
  TENON_TRY(read_size(within, json, "offset", &offset));
  out->value.i64 = offset * (out->target == TARGET_MULTIPLIERS ? (int64_t)sizeof(float) : 1);
  if (out->target > TARGET_OUTPUT) return TENON_OK;
  const tenon_tensor *tensor =
      (out->target == TARGET_INPUT ? node_input : node_output)(within->node, out->index);
  if (tensor == nullptr || tensor->elements == 0) {
    *out = (argument){.type = ARGUMENT_POINTER};
    return TENON_OK;
  }
  ENSURE(offset <= tensor->elements, "the offset is %" PRId64 ", but %s has %" PRId64 " elements",
         offset, name->valuestring, tensor->elements);
  out->value.i64 *= tenon_dtype_size(tensor->type.dtype);
  return TENON_OK;
}

static tenon_status read_type(const cJSON *json, argument_type *out_type) {
  if (!cJSON_IsObject(json)) return wrong_value(json, "a type with its value, as in {\"i32\": 1},");
  TENON_TRY(json_check_keys(json, argument_keys));
  int32_t types = 0;
  for (const cJSON *item = json->child; item != nullptr; item = item->next) {
    const int32_t key = hint_offer_all(&(name_hint){.wrong = item->string}, argument_keys);
    if (key > ARGUMENT_LOCAL) continue;
    *out_type = (argument_type)key;
    types++;
  }
  ENSURE(types == 1, "it has %d types, but needs one", types);
  ENSURE(json->child->next == nullptr || cJSON_IsString(member(json, "ptr")),
         "only a pointer to a tensor has an offset");
  return TENON_OK;
}

static tenon_status read_items(call_reader *reader, const cJSON *list, bool in_ref);

static tenon_status read_argument(call_reader *reader, const cJSON *json, bool in_ref) {
  ENSURE(reader->count < MAX_ARGUMENTS, "the call has more than %d arguments and members",
         MAX_ARGUMENTS);
  argument *out = &reader->read[reader->count++];
  *out = (argument){.target = TARGET_NONE};
  TENON_TRY(read_type(json, &out->type));
  const bool on_device = reader->within->entry->owner->source != nullptr;
  ENSURE(!on_device || (out->type != ARGUMENT_REF && member(json, "offset") == nullptr),
         "an OpenCL kernel takes no ref and no offset");
  switch (out->type) {
    case ARGUMENT_POINTER: return read_pointer(reader, json, out);
    case ARGUMENT_LOCAL:
      ENSURE(on_device, "only an OpenCL kernel takes local memory");
      return read_size(reader->within, json, "local", &out->value.i64);
    case ARGUMENT_REF:
      ENSURE(!in_ref, "a ref cannot hold another");
      TENON_TRY(in_context(read_items(reader, json->child, true), "ref"));
      out->value.i64 = reader->read + reader->count - (out + 1);
      return TENON_OK;
    default: return read_number(&reader->within->names, json->child, out);
  }
}

// The loops' names come first in the scope, and then those of "let", which may stand for them.
static bool may_vary(const node_scope *within, const cJSON *json) {
  const int32_t count = MAX_LOOPS + cJSON_GetArraySize(member(within->entry->json, "let"));
  for (int32_t i = 0; i < count; i++) {
    if (mentions_axis(json, within->names.bindings[i].name)) return true;
  }
  return false;
}

static tenon_status read_items(call_reader *reader, const cJSON *list, bool in_ref) {
  if (!cJSON_IsArray(list)) return wrong_value(list, "a list of arguments");
  int32_t position = 1;
  for (const cJSON *item = list->child; item != nullptr; item = item->next, position++) {
    const int32_t at = reader->count;
    if (at < MAX_ARGUMENTS && reader->is_fixed[at]) {
      reader->count++;
      continue;
    }
    TENON_TRY(in_context(read_argument(reader, item, in_ref), "item %d", position));
    if (reader->is_first_turn)
      reader->is_fixed[at] =
          reader->read[at].type != ARGUMENT_REF && !may_vary(reader->within, item);
  }
  return TENON_OK;
}

static tenon_status append_call(call_reader *reader, const cJSON *list, call_list *out) {
  reader->count = 0;
  TENON_TRY(in_context(read_items(reader, list, false), "args"));
  out->width = reader->count;
  if (out->count == out->room) {
    out->room = 2 * out->room + 1;
    argument *grown = reallocarray(out->arguments, out->room * out->width + 1, sizeof *grown);
    if (grown == nullptr) return out_of_memory();
    out->arguments = grown;
  }
  memcpy(out->arguments + out->count++ * out->width, reader->read, out->width * sizeof(argument));
  return TENON_OK;
}

// The turns of all loops, each of which is known before the first call is read.
typedef struct loop_nest {
  int64_t below[MAX_LOOPS], step[MAX_LOOPS];
  const char *names[MAX_LOOPS];
  int32_t depth;
  double calls;
} loop_nest;

static tenon_status read_loop(const node_scope *within, const cJSON *loop, loop_nest *nest) {
  TENON_TRY(json_check_keys(loop, TENON_NAMES("name", "below", "step")));
  ENSURE(nest->depth < MAX_LOOPS, "there are more than %d loops", MAX_LOOPS);
  const int32_t at = nest->depth++;
  const char *name = nest->names[at] = cJSON_GetStringValue(member(loop, "name"));
  ENSURE(name != nullptr && name[0] != '\0' && member(loop, "below") != nullptr,
         "a loop needs a 'name' and 'below'");
  for (int32_t i = 0; i < at; i++)
    ENSURE(strcasecmp(nest->names[i], name) != 0, "two loops are named '%.80s'", name);
  TENON_TRY(read_size(within, loop, "below", &nest->below[at]));
  TENON_TRY(read_size(within, loop, "step", &nest->step[at]));
  if (member(loop, "step") == nullptr) nest->step[at] = 1;
  ENSURE(nest->step[at] > 0 || (nest->below[at] == 0 && within->node != nullptr), "step is 0");
  nest->calls *= (double)tenon_ceil_div(nest->below[at], tenon_max(nest->step[at], 1));
  return TENON_OK;
}

static tenon_status read_loops(const node_scope *within, const cJSON *loops, loop_nest *out) {
  *out = (loop_nest){.calls = 1};
  if (loops == nullptr) return TENON_OK;
  if (!cJSON_IsArray(loops)) return wrong_value(loops, "a list");
  for (const cJSON *loop = loops->child; loop != nullptr; loop = loop->next) {
    const int32_t position = out->depth + 1;
    TENON_TRY(in_context(read_loop(within, loop, out), "item %d", position));
  }
  if (within->node == nullptr) out->calls = 1;
  if (out->calls <= MAX_CALLS) return TENON_OK;
  return tenon_fail(TENON_UNSUPPORTED, "they make %.0f calls, and the limit is %d", out->calls,
                    MAX_CALLS);
}

tenon_status read_calls(node_scope *within, call_role role, call_list *out) {
  const cJSON *call = find_call(within->entry, role);
  const cJSON *loops = member(role == CALL_GENERATOR ? within->entry->json : call, "loops");
  *out = (call_list){nullptr};
  ENSURE(member(call, "args") != nullptr, "it needs 'args', the list of arguments");
  loop_nest nest;
  TENON_TRY(in_context(read_loops(within, loops, &nest), "loops"));
  for (int32_t i = 0; i < nest.depth; i++) {
    within->names.bindings[i].name = nest.names[i];
    within->values[i]->valuedouble = 0;
  }
  call_reader reader = {within, role};
  tenon_status status = TENON_OK;
  while (status == TENON_OK && (double)out->count < nest.calls) {
    reader.is_first_turn = out->count == 0 && nest.calls > 1;
    status = append_call(&reader, member(call, "args"), out);
    for (int32_t i = nest.depth - 1; i >= 0; i--) {
      double *turn = &within->values[i]->valuedouble;
      *turn += (double)nest.step[i];
      if (*turn < (double)nest.below[i]) break;
      *turn = 0;
    }
  }
  for (int32_t i = 0; i < nest.depth; i++) within->names.bindings[i].name = "";
  return status;
}

tenon_status read_success(const node_scope *within, const cJSON *call, argument *out) {
  const cJSON *json = member(call, "success");
  *out = (argument){.type = ARGUMENT_POINTER};
  if (json == nullptr) return TENON_OK;
  TENON_TRY(in_context(read_type(json, &out->type), "success"));
  ENSURE(out->type <= ARGUMENT_U64, "success must be an integer");
  return in_context(read_number(&within->names, json->child, out), "success");
}

static tenon_status read_extents(const node_scope *within, const char *key, int64_t least,
                                 tenon_list *out) {
  TENON_TRY(
      in_context(read_list(&within->names, member(within->entry->json, key), out), "%s", key));
  ENSURE(out->count >= 1 && out->count <= 3, "%s needs one to three sizes", key);
  for (int32_t i = 0; i < out->count; i++)
    ENSURE(out->values[i] >= least, "%s has a size of %" PRId64, key, out->values[i]);
  return TENON_OK;
}

tenon_status read_work_range(const node_scope *within, work_range *out) {
  const cJSON *json = within->entry->json;
  tenon_list global = {};
  tenon_list local = {};
  ENSURE(member(json, "global") != nullptr, "it needs 'global', the work-items along each axis");
  TENON_TRY(read_extents(within, "global", 0, &global));
  if (member(json, "local") != nullptr) TENON_TRY(read_extents(within, "local", 1, &local));
  ENSURE(local.count == 0 || local.count == global.count, "global has %d sizes, but local has %d",
         global.count, local.count);
  *out = (work_range){.rank = global.count};
  for (int32_t i = 0; i < global.count; i++) {
    out->local[i] = local.values[i];
    out->global[i] = tenon_round_up(global.values[i], tenon_max(local.values[i], 1));
  }
  return TENON_OK;
}
