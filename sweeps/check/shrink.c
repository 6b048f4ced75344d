#include "check/shrink.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "check/problem.h"
#include "grid/case_id.h"

enum { MAX_TRIES = 600, MAX_SHAPES = 8, MAX_NUMBERS = 128 };

// A case with no id, and with its own shapes.
typedef struct draft {
  sweep_case body;
  tenon_list shapes[MAX_SHAPES];
} draft;

typedef struct shrinker {
  draft best;
  shrink_test *test;
  void *user;
  char *id;
  size_t id_size;
  uint64_t tried[MAX_TRIES];  // the hashes of ids
  int32_t try_count;
  int32_t gains;
  bool is_stopped;
} shrinker;

static bool is_new(shrinker *state, const char *id) {
  const uint64_t hash = XXH3_64bits(id, strlen(id));
  for (int32_t i = 0; i < state->try_count; i++) {
    if (state->tried[i] == hash) return false;
  }
  state->tried[state->try_count++] = hash;
  state->is_stopped = state->try_count == MAX_TRIES;
  return true;
}

// Makes the candidate the best, if it fails.
static bool attempt(shrinker *state, draft *candidate) {
  sweep_case *body = &candidate->body;
  bool is_impossible = false;
  shrink_answer answer = SHRINK_PASSES;
  body->shapes = candidate->shapes;
  body->id = nullptr;
  if (!state->is_stopped && case_make_id(body) == TENON_OK &&
      case_validate(body, &is_impossible) == TENON_OK && is_new(state, body->id))
    answer = state->test(state->user, body);
  state->is_stopped |= answer == SHRINK_STOP;
  if (answer == SHRINK_FAILS) {
    state->best = *candidate;
    state->gains++;
    if (strlen(body->id) < state->id_size) memcpy(state->id, body->id, strlen(body->id) + 1);
  }
  free(body->id);
  return answer == SHRINK_FAILS;
}

typedef struct parameter {
  const tenon_field *field;  // nullptr past the last
  void *value;
  const void *usual;
} parameter;

static parameter parameter_at(draft *of, int32_t index) {
  sweep_case *body = &of->body;
  const bool is_attribute = index >= body->builder->field_count;
  if (is_attribute) index -= body->builder->field_count;
  if (is_attribute && index >= body->op->field_count) return (parameter){nullptr};
  const tenon_field *field = (is_attribute ? body->op->fields : body->builder->fields) + index;
  return (parameter){
      field, (is_attribute ? body->attrs.bytes : body->params.bytes) + field->offset,
      (const char *)(is_attribute ? body->op->defaults : body->builder->defaults) + field->offset};
}

static bool is_optional(const draft *of, parameter asked) {
  return !builder_requires(of->body.builder, asked.field->name);
}

// Resets one parameter, or with `all_alike` also those whose names end as its does, such as
// in_strides and out_strides.
static void reset(shrinker *state, const tenon_field *field, bool all_alike) {
  draft candidate = state->best;
  const char *ending = strrchr(field->name, '_');
  parameter each;
  for (int32_t i = 0; (each = parameter_at(&candidate, i)).field != nullptr; i++) {
    const char *own = strrchr(each.field->name, '_');
    const bool is_alike =
        all_alike && ending != nullptr && own != nullptr && strcmp(own, ending) == 0;
    if ((each.field == field || is_alike) && is_optional(&candidate, each))
      memcpy(each.value, each.usual, field_size(each.field));
  }
  attempt(state, &candidate);
}

static void remove_at(void *items, int32_t *count, int32_t index, size_t size) {
  char *removed = (char *)items + index * size;
  memmove(removed, removed + size, (--*count - index) * size);
}

static void simplify(shrinker *state) {
  draft candidate = state->best;
  candidate.body.limit = -1;
  attempt(state, &candidate);
  for (int32_t i = state->best.body.setting_count - 1; i >= 0; i--) {
    candidate = state->best;
    remove_at(candidate.body.settings, &candidate.body.setting_count, i, sizeof(tensor_setting));
    attempt(state, &candidate);
  }
  for (int32_t i = state->best.body.shape_count - 1; i >= 0; i--) {
    candidate = state->best;
    remove_at(candidate.shapes, &candidate.body.shape_count, i, sizeof(tenon_list));
    attempt(state, &candidate);
  }
  const tenon_field *field = nullptr;
  for (int32_t i = 0; (field = parameter_at(&state->best, i).field) != nullptr; i++) {
    reset(state, field, true);
    reset(state, field, false);
  }
}

// Lists keep their last value.
static void drop_axes(shrinker *state) {
  parameter each;
  for (int32_t i = 0; (each = parameter_at(&state->best, i)).field != nullptr; i++) {
    if (each.field->kind != TENON_FIELD_LIST) continue;
    for (int32_t at = 0; at < ((tenon_list *)each.value)->count;) {
      draft candidate = state->best;
      tenon_list *list = parameter_at(&candidate, i).value;
      remove_at(list->values, &list->count, at, sizeof(int64_t));
      if (list->count == 0 || !attempt(state, &candidate)) at++;
    }
  }
}

typedef struct numbers {
  int64_t *places[MAX_NUMBERS];
  int32_t count;
} numbers;

static void add_numbers(numbers *all, int64_t *values, int32_t count) {
  for (int32_t i = 0; i < count && all->count < MAX_NUMBERS; i++)
    all->places[all->count++] = &values[i];
}

static numbers numbers_of(draft *of) {
  numbers all = {.count = 0};
  parameter each;
  for (int32_t i = 0; (each = parameter_at(of, i)).field != nullptr; i++) {
    tenon_list *list = each.value;
    if (each.field->kind == TENON_FIELD_INT) add_numbers(&all, each.value, each.field->count);
    if (each.field->kind == TENON_FIELD_LIST) add_numbers(&all, list->values, list->count);
  }
  for (int32_t i = 0; i < of->body.shape_count; i++)
    add_numbers(&all, of->shapes[i].values, of->shapes[i].count);
  return all;
}

// With `all_equal`, the numbers that equal this one change with it, as depthwise groups must.
static bool set_number(shrinker *state, const int64_t *number, int64_t value, bool all_equal) {
  draft candidate = state->best;
  const numbers now = numbers_of(&state->best);
  const numbers all = numbers_of(&candidate);
  for (int32_t i = 0; i < all.count; i++) {
    if (now.places[i] == number || (all_equal && *all.places[i] == *number)) *all.places[i] = value;
  }
  return attempt(state, &candidate);
}

// Rises from 1 in powers of two, since small cases are quick and those that pass kill no worker.
// Then it closes in on the least number that fails.
static void lower_number(shrinker *state, const int64_t *number, bool all_equal) {
  int64_t passed = 0;
  for (int64_t value = 1; value < *number && !set_number(state, number, value, all_equal);
       value *= 2)
    passed = value;
  while (*number - passed > 1) {
    const int64_t middle = passed + (*number - passed) / 2;
    if (!set_number(state, number, middle, all_equal)) passed = middle;
  }
}

// For faults that only some lengths have, such as the odd ones.
static void try_small_numbers(shrinker *state, const int64_t *number) {
  for (int64_t value = 3; value < tenon_min(*number, 18); value++)
    set_number(state, number, value, false);
}

void shrink_case(const sweep_case *failing, shrink_test *test, void *user, char *id, size_t size) {
  shrinker state = {{*failing}, test, user, id, size};
  state.best.body.shape_count = (int32_t)tenon_min(failing->shape_count, MAX_SHAPES);
  for (int32_t i = 0; i < state.best.body.shape_count; i++)
    state.best.shapes[i] = failing->shapes[i];
  (void)snprintf(id, size, "%s", strlen(failing->id) < size ? failing->id : "");
  is_new(&state, failing->id);
  for (int32_t before = -1; state.gains > before && !state.is_stopped;) {
    before = state.gains;
    simplify(&state);
    drop_axes(&state);
    const numbers all = numbers_of(&state.best);
    for (int32_t i = 0; i < all.count; i++) {
      lower_number(&state, all.places[i], true);
      lower_number(&state, all.places[i], false);
    }
    for (int32_t i = 0; i < all.count && state.gains == before; i++)
      try_small_numbers(&state, all.places[i]);
  }
}
