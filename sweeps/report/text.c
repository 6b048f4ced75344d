#include "report/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

// Returns the length of the character that `text` starts with, or 0 if it is not UTF-8.
static size_t decode(const char *text, wchar_t *out) {
  static locale_t utf8;
  *out = (unsigned char)*text;
  if (*out < 0x80) return 1;
  if (utf8 == (locale_t)0) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t before = uselocale(utf8);
  const size_t length = mbrtowc(out, text, strnlen(text, 4), &(mbstate_t){});
  (void)uselocale(before);
  return length <= 4 && *out <= 0x10ffff ? length : 0;
}

// The length of the start of `text` that has no need of \xNN.
static size_t printable_length(const char *text, text_style style) {
  const char *at = text;
  while (*at != '\0') {
    wchar_t code = 0;
    const size_t length = decode(at, &code);
    const bool is_control =
        code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0xfffe || code == 0xffff;
    const bool is_kept =
        style == TEXT_UTF8 || (style != TEXT_LINE && (code == '\n' || code == '\t'));
    if (length == 0 || (is_control && !is_kept)) break;
    at += length;
  }
  return at - text;
}

void print_text(FILE *to, const char *text, text_style style) {
  while (*text != '\0') {
    const char *end = text + printable_length(text, style);
    while (text < end) {
      const char *stop = style == TEXT_XML ? text : end;
      while (stop < end && strchr("&<>\"\n\t", *stop) == nullptr) stop++;
      (void)fwrite(text, 1, stop - text, to);
      text = stop;
      if (text < end) (void)fprintf(to, "&#%d;", *text++);
    }
    if (*text != '\0') (void)fprintf(to, "\\x%02x", (unsigned char)*text++);
  }
}

void print_texts(FILE *to, text_style style, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  for (const char *mark = nullptr; (mark = strstr(format, "%s")) != nullptr; format = mark + 2) {
    (void)fwrite(format, 1, mark - format, to);
    print_text(to, va_arg(arguments, const char *), style);
  }
  (void)fputs(format, to);
  va_end(arguments);
}

void print_quoted(FILE *to, const char *word) {
  static const char plain[] =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=,.:/";
  if (word[0] != '\0' && word[strspn(word, plain)] == '\0') {
    (void)fputs(word, to);
    return;
  }
  (void)fputc('\'', to);
  while (*word != '\0') {
    // A newline stays as it is, since a command substitution would drop it.
    for (const char *end = word + printable_length(word, TEXT_TERMINAL); word < end; word++)
      (void)(*word == '\'' ? fputs("'\\''", to) : fputc(*word, to));
    if (*word != '\0') (void)fprintf(to, "'\"$(printf '\\%03o')\"'", (unsigned char)*word++);
  }
  (void)fputc('\'', to);
}

bool json_make_valid(cJSON *value) {
  bool was_valid = true;
  for (cJSON *item = value != nullptr ? value->child : nullptr; item != nullptr; item = item->next)
    was_valid &= json_make_valid(item);
  const char *text = cJSON_GetStringValue(value);
  if (text == nullptr || text[printable_length(text, TEXT_UTF8)] == '\0') return was_valid;
  char *valid = nullptr;
  size_t size = 0;
  FILE *to = open_memstream(&valid, &size);
  if (to != nullptr) print_text(to, text, TEXT_UTF8);
  if (to == nullptr || fclose(to) != 0 || cJSON_SetValuestring(value, valid) == nullptr)
    value->valuestring[0] = '\0';
  free(valid);
  return false;
}

const char *text_of(const cJSON *object, const char *key) {
  const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
  return text != nullptr ? text : "";
}

// json_number makes raw items, and strings for the numbers that JSON lacks.
double number_of(const cJSON *object, const char *key) {
  const cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
  if (cJSON_IsNumber(member)) return member->valuedouble;
  return member != nullptr && member->valuestring != nullptr ? strtod(member->valuestring, nullptr)
                                                             : 0;
}

tenon_status bytes_append(byte_list *list, const void *data, size_t size) {
  if (list->size + size >= list->room) {
    char *grown = realloc(list->data, 2 * (list->size + size) + 1);
    if (grown == nullptr) return out_of_memory();
    list->data = grown;
    list->room = 2 * (list->size + size) + 1;
  }
  memcpy(list->data + list->size, data, size);
  list->size += size;
  list->data[list->size] = '\0';
  return TENON_OK;
}

void bytes_drop_front(byte_list *list, size_t size) {
  if (size == 0) return;
  list->size -= size;
  memmove(list->data, list->data + size, list->size + 1);
}

tenon_status bytes_append_json(byte_list *list, cJSON *value) {
  if (value == nullptr) return out_of_memory();
  json_make_valid(value);
  char *line = cJSON_PrintBuffered(value, 1024, false);
  const tenon_status status =
      line != nullptr ? bytes_append(list, line, strlen(line)) : out_of_memory();
  cJSON_free(line);
  return status == TENON_OK ? bytes_append(list, "\n", 1) : status;
}
