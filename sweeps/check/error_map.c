#include "check/error_map.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static void append(char *text, size_t size, const char *format, ...) TENON_PRINTF(3);

static void append(char *text, size_t size, const char *format, ...) {
  const size_t length = strlen(text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text + length, size - length, format, arguments);
  va_end(arguments);
}

static void unravel(const tenon_type *type, int64_t at, int64_t *index) {
  for (int32_t axis = type->rank - 1; axis >= 0; at /= type->shape[axis--])
    index[axis] = at % type->shape[axis];
}

void print_position(char *text, size_t size, const char *name, const tenon_type *type, int64_t at) {
  int64_t index[TENON_MAX_RANK];
  unravel(type, at, index);
  (void)snprintf(text, size, "%s[", name);
  for (int32_t axis = 0; axis < type->rank; axis++)
    append(text, size, "%s%" PRId64, axis > 0 ? "," : "", index[axis]);
  append(text, size, "]");
}

static void append_axes(error_places *places, const char *what, const tenon_type *type,
                        int32_t first, int32_t end) {
  char *label = places->label;
  append(label, sizeof places->label, "%s: ax%cs %d", what, end - first > 1 ? 'e' : 'i', first);
  if (end - first > 1) append(label, sizeof places->label, " to %d", end - 1);
  for (int32_t axis = first; axis < end; axis++)
    append(label, sizeof places->label, "%s%" PRId64, axis > first ? "x" : " (", type->shape[axis]);
  append(label, sizeof places->label, ")");
}

void error_map_start(error_map *map, const tenon_type *type, bool is_complex, bool is_image,
                     error_places *places) {
  *map = (error_map){*type,     is_complex ? 2 : 1, is_image && type->rank == 4,
                     .rows = 1, .columns = 1,       .places = places};
  map->type.rank -= is_complex;
  map->split = map->is_image ? 2 : (int32_t)tenon_max(map->type.rank - 1, 0);
  for (int32_t axis = 0; axis < map->type.rank; axis++)
    *(axis < map->split ? &map->rows : &map->columns) *= type->shape[axis];
  *places = (error_places){.rows = (int32_t)tenon_min(map->rows, PICTURE_ROWS),
                           .columns = (int32_t)tenon_min(map->columns, PICTURE_COLUMNS)};
  memset(places->cells, '0', (size_t)places->rows * places->columns);
  if (map->split > 0) append_axes(places, "rows", type, 0, map->split);
  if (map->type.rank > 0)
    append_axes(places, map->split > 0 ? "; columns" : "columns", type, map->split, map->type.rank);
}

static char shade(double ratio) {
  static const double tops[] = {0, 0.01, 0.1, 0.5, 1, 4, 100, 1e4, 1e6};
  int32_t level = 0;
  while (level < TENON_COUNT(tops) && ratio > tops[level]) level++;
  return (char)(ratio >= WORST_RATIO ? 'n' : '0' + level);
}

static int64_t common_divisor(int64_t a, int64_t b) {
  return b == 0 ? a : common_divisor(b, a % b);
}

static void mark_wrong(error_map *map, int64_t element) {
  int64_t index[TENON_MAX_RANK] = {};
  unravel(&map->type, element, index);
  if (map->wrong++ == 0) {
    map->first_wrong = element;
    memcpy(map->low, index, sizeof index);
    memcpy(map->high, index, sizeof index);
  }
  map->last_wrong = element;
  for (int32_t axis = 0; axis < map->type.rank; axis++) {
    if (map->step[axis] != 1)
      map->step[axis] = common_divisor(llabs(index[axis] - map->low[axis]), map->step[axis]);
    map->low[axis] = tenon_min(map->low[axis], index[axis]);
    map->high[axis] = tenon_max(map->high[axis], index[axis]);
  }
  const int64_t *shape = map->type.shape;
  map->inside += index[1] > 0 && index[1] < shape[1] - 1 && index[2] > 0 && index[2] < shape[2] - 1;
}

void error_map_mark(error_map *map, int64_t at, double ratio) {
  if (ratio == 0) return;
  error_places *places = map->places;
  const int64_t element = at / map->parts;
  char *cell = &places->cells[element / map->columns * places->rows / map->rows * places->columns +
                              element % map->columns * places->columns / map->columns];
  if (shade(ratio) > *cell) *cell = shade(ratio);
  if (ratio <= 1) return;
  map->wrong_parts |= 1 << at % map->parts;
  if (map->wrong == 0 || element != map->last_wrong) mark_wrong(map, element);
}

static const char *axis_name(const error_map *map, int32_t axis, char text[32]) {
  static const char *const image[] = {"batch", "row", "column", "channel"};
  const int32_t later = map->type.rank - 1 - axis;
  if (map->is_image) return image[axis];
  if (later < 2) return later == 0 ? "column" : "row";
  (void)snprintf(text, 32, "axis %d position", axis);
  return axis == 0 ? "batch" : text;
}

// Adds a clause, unless the wrong elements lie all along the axis.
static void describe_axis(const error_map *map, int32_t axis, char *text, size_t size) {
  char buffer[32];
  const char *name = axis_name(map, axis, buffer);
  const int64_t length = map->type.shape[axis];
  const int64_t low = map->low[axis];
  const int64_t high = map->high[axis];
  const int64_t step = map->step[axis];
  if (low == 0 && high == length - 1 && step <= 1) return;
  append(text, size, "%s", text[0] != '\0' ? ", and " : "");
  if (low == high && (low == 0 || low == length - 1)) {
    append(text, size, "in the %s %s", low == 0 ? "first" : "last", name);
  } else if (low == high) {
    append(text, size, "in %s %" PRId64 " of %" PRId64, name, low, length);
  } else {
    append(text, size, "in %s%s %" PRId64 " %s %" PRId64 " of %" PRId64, name,
           name[0] == 'b' ? "es" : "s", low, high - low == step ? "and" : "to", high, length);
    if (step > 1 && high - low > step) append(text, size, " in steps of %" PRId64, step);
  }
}

void error_map_finish(const error_map *map) {
  const int64_t elements = map->rows * map->columns;
  const int64_t *shape = map->type.shape;
  char text[sizeof map->places->where - 32] = "";
  if (map->wrong == 0) return;
  if (map->is_image && map->inside == 0 && map->wrong > 1 && shape[1] > 2 && shape[2] > 2)
    append(text, sizeof text, "on the border");
  for (int32_t axis = 0; axis < map->type.rank; axis++) describe_axis(map, axis, text, sizeof text);
  if (map->first_wrong % map->columns != 0 && map->wrong > map->columns &&
      map->first_wrong + map->wrong == elements) {
    (void)snprintf(text, sizeof text, "from element %" PRId64 " to the end", map->first_wrong);
  }
  if (text[0] == '\0')
    append(text, sizeof text, map->wrong == elements ? "everywhere" : "scattered");
  const char *parts = map->wrong_parts == 1 ? "real parts, " : "imaginary parts, ";
  (void)snprintf(map->places->where, sizeof map->places->where, "%s%s",
                 map->parts == 2 && map->wrong_parts != 3 ? parts : "", text);
}
