// Walking through the product of a suite's axes, one case at a time.
#include "check/problem.h"
#include "grid/grid.h"

typedef struct axis {
  const cJSON *json;
  int64_t count, position;
  int64_t from, step;  // of a range
  cJSON number;        // a range's current value
  const cJSON *current;
} axis;

static tenon_status read_range(const scope *within, axis *read) {
  const cJSON *step = cJSON_GetObjectItem(read->json, "step");
  int64_t to = 0;
  read->step = 1;
  TENON_TRY(
      in_context(read_int(within, cJSON_GetObjectItem(read->json, "from"), &read->from), "from"));
  TENON_TRY(in_context(read_int(within, cJSON_GetObjectItem(read->json, "to"), &to), "to"));
  if (step != nullptr) TENON_TRY(in_context(read_int(within, step, &read->step), "step"));
  ENSURE(read->step != 0, "step is 0");
  const bool is_empty = read->step > 0 ? to < read->from : to > read->from;
  ENSURE(!is_empty || mentions_tile(read->json),
         "the range from %" PRId64 " to %" PRId64 " in steps of %" PRId64 " is empty", read->from,
         to, read->step);
  read->count = is_empty ? 0 : (to - read->from) / read->step + 1;
  return TENON_OK;
}

static void move_to(axis *moved, int64_t position) {
  moved->position = position;
  if (cJSON_IsArray(moved->json)) {
    moved->current = position == 0 ? moved->json->child : moved->current->next;
    return;
  }
  moved->number =
      (cJSON){.type = cJSON_Number, .valuedouble = (double)(moved->from + position * moved->step)};
  moved->current = &moved->number;
}

typedef struct walk {
  axis axes[MAX_AXES];
  int32_t axis_count;
  int64_t combinations;
} walk;

static tenon_status start_walk(const suite *walked, tenon_tile tile, walk *out) {
  const scope empty = {.tile = tile};
  out->axis_count = 0;
  out->combinations = 1;
  for (const cJSON *json = walked->axes != nullptr ? walked->axes->child : nullptr; json != nullptr;
       json = json->next) {
    axis *each = &out->axes[out->axis_count++];
    *each = (axis){.json = json, .count = cJSON_GetArraySize(json)};
    if (cJSON_IsObject(json))
      TENON_TRY(in_context(read_range(&empty, each), "axes.%.80s", json->string));
    move_to(each, 0);
    out->combinations =
        tenon_min(out->combinations * tenon_min(each->count, MAX_CASES + 1), MAX_CASES + 1);
  }
  return TENON_OK;
}

static void advance(walk *moved) {
  for (axis *each = moved->axes + moved->axis_count; each-- > moved->axes;) {
    move_to(each, (each->position + 1) % each->count);
    if (each->position > 0) return;
  }
}

tenon_status suite_count(const suite *counted, tenon_tile tile, int64_t *out_count) {
  walk all;
  TENON_TRY(start_walk(counted, tile, &all));
  *out_count = all.combinations;
  return TENON_OK;
}

static tenon_status bind(scope *within, const char *name, const cJSON *value) {
  ENSURE(scope_find(within, name) == nullptr, "axes: two axes set '%.80s'", name);
  ENSURE(within->count < MAX_BINDINGS, "axes: they set more than %d names", MAX_BINDINGS);
  within->bindings[within->count].name = name;
  within->bindings[within->count++].value = value;
  return TENON_OK;
}

static tenon_status read_case(const suite *expanded, const walk *at, scope *within,
                              sweep_case *read) {
  within->count = 0;
  for (int32_t i = 0; i < at->axis_count; i++) {
    const axis *each = &at->axes[i];
    if (!expanded->spreads[i]) TENON_TRY(bind(within, each->json->string, each->current));
    for (const cJSON *member = each->current->child; expanded->spreads[i] && member != nullptr;
         member = member->next) {
      TENON_TRY(bind(within, member->string, member));
    }
  }
  return case_read(&expanded->source, within, read);
}

tenon_status suite_expand(const suite *expanded, tenon_tile tile, case_visitor visit, void *user) {
  walk at;
  TENON_TRY(in_context(start_walk(expanded, tile, &at), "%s: suite '%.80s'", expanded->grid->path,
                       expanded->name));
  ENSURE(at.combinations <= MAX_CASES, "%s: the grid is over the limit of 100 million cases",
         expanded->grid->path);
  scope within = {.tile = tile, .folder = expanded->grid->folder};
  for (int64_t i = 0; i < at.combinations; i++, advance(&at)) {
    sweep_case each = {.id = nullptr};
    bool is_impossible = false;
    tenon_status status = read_case(expanded, &at, &within, &each);
    if (status == TENON_OK) status = case_validate(&each, &is_impossible);
    if (status == TENON_OK) {
      status = visit(user, expanded, &each);
    } else if (is_impossible && expanded->skip_invalid) {
      status = TENON_OK;
    } else {
      status = in_context(status, "%s: suite '%.80s'", expanded->grid->path, expanded->name);
    }
    case_free(&each);
    TENON_TRY(status);
  }
  return TENON_OK;
}
