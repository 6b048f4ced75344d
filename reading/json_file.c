#include "reading/json_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "reading/scope.h"

static tenon_status fail_at(const char *text, const char *at, const char *cause) {
  int64_t line = 1;
  int64_t column = 1;
  for (; text < at; text++) {
    line += *text == '\n';
    column = *text == '\n' ? 1 : column + ((*text & 0xc0) != 0x80);
  }
  return tenon_fail(TENON_INVALID, "line %" PRId64 ", column %" PRId64 ": %s", line, column, cause);
}

// Finds what cJSON would take too long over, misread, or report with no cause.
static tenon_status screen(const char *text, size_t size) {
  int32_t depth = 0;
  bool in_string = false;
  const char *last = "";
  for (const char *at = text; at < text + size; at++) {
    if (*at == '\0') return fail_at(text, at, "a NUL byte; the file must be text, saved as UTF-8");
    if (in_string) {
      if (*at == '\\' && strncmp(at, "\\u0000", 6) == 0)
        return fail_at(text, at, "a string has a NUL character");
      in_string = *at != '"';
      at += *at == '\\';
      continue;
    }
    in_string = *at == '"';
    depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    if (depth > MAX_JSON_DEPTH) return fail_at(text, at, "nesting is over the limit of 64");
    if (*at == '/' || *at == '#') return fail_at(text, at, "JSON has no comments");
    if ((*at == 'N' && strncmp(at, "NaN", 3) == 0) ||
        (*at == 'I' && strncmp(at, "Infinity", 8) == 0))
      return fail_at(
          text, at, "JSON has no such number; write \"nan\", \"inf\" or \"-inf\", with the quotes");
    if (*at == '\'') return fail_at(text, at, "JSON strings take double quotes");
    if ((*at == ']' || *at == '}') && *last == ',')
      return fail_at(text, last, "JSON allows no comma after the last item");
    if (*at > ' ') last = at;
  }
  ENSURE(*last != '\0', "the file is empty");
  return TENON_OK;
}

static int compare_keys(const void *a, const void *b) {
  return strcasecmp(*(const char *const *)a, *(const char *const *)b);
}

static tenon_status check_unique(const cJSON *object) {
  const char **keys = calloc((size_t)cJSON_GetArraySize(object) + 1, sizeof(char *));
  if (keys == nullptr) return out_of_memory();
  size_t count = 0;
  for (const cJSON *item = object->child; item != nullptr; item = item->next)
    keys[count++] = item->string;
  qsort(keys, count, sizeof(char *), compare_keys);
  const char *repeated = nullptr;
  for (size_t i = 1; i < count; i++) {
    if (compare_keys(&keys[i - 1], &keys[i]) == 0) repeated = keys[i];
  }
  free(keys);
  ENSURE(repeated == nullptr, "the key '%.80s' is repeated", repeated);
  return TENON_OK;
}

static tenon_status check_tree(const cJSON *value) {
  if (cJSON_IsObject(value)) TENON_TRY(check_unique(value));
  int64_t index = 0;
  for (const cJSON *item = value->child; item != nullptr; item = item->next, index++) {
    const tenon_status status = check_tree(item);
    if (status == TENON_OK) continue;
    return item->string != nullptr ? in_context(status, "%.80s", item->string)
                                   : in_context(status, "item %" PRId64, index + 1);
  }
  return TENON_OK;
}

tenon_status json_parse(const char *text, size_t size, cJSON **out_root) {
  TENON_TRY(screen(text, size));
  const char *end = text;
  cJSON *root = cJSON_ParseWithLengthOpts(text, size + 1, &end, true);
  if (root == nullptr) {
    char cause[96];
    (void)snprintf(cause, sizeof cause, "malformed JSON at '%.*s'",
                   (int)tenon_min((int64_t)strcspn(end, "\r\n"), 24), end);
    return fail_at(text, end, *end == '\0' ? "malformed JSON: the file ends too early" : cause);
  }
  const tenon_status status = check_tree(root);
  if (status != TENON_OK) {
    cJSON_Delete(root);
    return status;
  }
  *out_root = root;
  return TENON_OK;
}

static tenon_status read_text(FILE *file, char **out_text, size_t *out_size) {
  struct stat about;
  ENSURE(fstat(fileno(file), &about) == 0, "%s", strerror(errno));
  ENSURE(about.st_size <= MAX_JSON_BYTES, "the file is over the limit of 64 MiB");
  // A pipe has no size, and only the pages that are read get used.
  const size_t room = S_ISREG(about.st_mode) ? about.st_size : MAX_JSON_BYTES + 1;
  *out_text = malloc(room + 1);
  if (*out_text == nullptr) return out_of_memory();
  *out_size = fread(*out_text, 1, room, file);
  (*out_text)[*out_size] = '\0';
  ENSURE(ferror(file) == 0, "%s", strerror(errno));
  ENSURE(*out_size <= MAX_JSON_BYTES, "the file is over the limit of 64 MiB");
  return TENON_OK;
}

tenon_status text_load(const char *path, char **out_text, size_t *out_size) {
  *out_text = nullptr;
  FILE *file = fopen(path, "rbe");
  ENSURE(file != nullptr, "%s", strerror(errno));
  const tenon_status status = read_text(file, out_text, out_size);
  (void)fclose(file);
  return status;
}

tenon_status json_load(const char *path, cJSON **out_root) {
  char *text = nullptr;
  size_t size = 0;
  tenon_status status = text_load(path, &text, &size);
  if (status == TENON_OK) status = json_parse(text, size, out_root);
  free(text);
  return status;
}

tenon_status json_check_keys(const cJSON *object, const char *const *keys) {
  if (!cJSON_IsObject(object)) return wrong_value(object, "an object");
  for (const cJSON *item = object->child; item != nullptr; item = item->next) {
    name_hint hint = {.wrong = item->string};
    if (hint_offer_all(&hint, keys) < 0) return hint_fail(&hint, "key");
  }
  return TENON_OK;
}
