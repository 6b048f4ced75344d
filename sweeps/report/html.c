// One self-contained page. page/report.js builds it from the records, which follow it in the file.
#include <stdlib.h>
#include <string.h>

#include "report/report.h"

static const unsigned char report_html[] = {
#embed "page/report.html"
    , 0};
static const unsigned char report_css[] = {
#embed "page/report.css"
    , 0};
static const unsigned char report_js[] = {
#embed "page/report.js"
    , 0};

// To keep the file small, a line has only what differs from the record before it, with null for
// what is gone. An id or a command is a list: the length of the start that stays, and the rest.
typedef struct page {
  cJSON *last;
  byte_list line;
  int64_t picture_bytes;
} page;

// A browser could not load many more.
enum { MAX_PICTURE_BYTES = 64 << 20 };

// With no '<' in it, JSON cannot end its script element. Takes the value.
static tenon_status print_line(page *self, FILE *to, cJSON *value) {
  self->line.size = 0;
  const tenon_status status = bytes_append_json(&self->line, value);
  cJSON_Delete(value);
  TENON_TRY(status);
  for (const char *at = self->line.data; *at != '\0';) {
    const size_t length = strcspn(at, "<");
    (void)fwrite(at, 1, length, to);
    at += length;
    if (*at == '<') (void)fputs("\\u003c", to);
    at += *at == '<';
  }
  return TENON_OK;
}

static tenon_status page_open(void *state, FILE *to, const cJSON *header) {
  (void)fprintf(to, "%s<style>\n%s</style>\n<script>\n%s</script>\n", report_html, report_css,
                report_js);
  (void)fputs("<script id=\"records\" type=\"application/x-ndjson\">\n", to);
  return print_line(state, to, cJSON_Duplicate(header, true));
}

static bool is_long_text(const char *key) {
  return strcmp(key, "case") == 0 || strcmp(key, "repro") == 0 || strcmp(key, "shrunk") == 0 ||
         strcmp(key, "shrunk_repro") == 0;
}

static cJSON *text_change(const char *before, const char *now) {
  size_t same = 0;
  while (now[same] != '\0' && now[same] == before[same] && (unsigned char)now[same] < 0x80) same++;
  cJSON *change = cJSON_CreateArray();
  cJSON_AddItemToArray(change, cJSON_CreateNumber((double)same));
  cJSON_AddItemToArray(change, cJSON_CreateString(now + same));
  return change;
}

// Three digits are all that the page shows, and the ratio is what changes most often.
static cJSON *short_ratio(const cJSON *ratio) {
  char text[32];
  (void)snprintf(text, sizeof text, "%.3g", ratio->valuedouble);
  return cJSON_CreateRaw(text);
}

static cJSON *changes(page *self, const cJSON *before, const cJSON *now, bool is_record) {
  cJSON *changed = cJSON_CreateObject();
  const cJSON *member = nullptr;
  cJSON_ArrayForEach(member, now) {
    const char *key = member->string;
    const cJSON *old = key != nullptr ? cJSON_GetObjectItemCaseSensitive(before, key) : nullptr;
    if (key == nullptr || cJSON_Compare(old, member, true)) continue;
    cJSON *value = nullptr;
    if (is_record && is_long_text(key)) {
      value = text_change(text_of(before, key), text_of(now, key));
    } else if (is_record && strcmp(key, "params") == 0) {
      value = changes(self, old, member, false);
    } else if (strcmp(key, "error_ratio") == 0 && cJSON_IsNumber(member) &&
               isfinite(member->valuedouble)) {
      value = short_ratio(member);
    } else if (is_record && strcmp(key, "picture") == 0) {
      self->picture_bytes += (int64_t)strlen(text_of(member, "cells"));
      value = self->picture_bytes <= MAX_PICTURE_BYTES ? cJSON_Duplicate(member, true)
                                                       : cJSON_CreateObject();
    } else {
      value = cJSON_Duplicate(member, true);
    }
    if (!cJSON_AddItemToObject(changed, key, value)) cJSON_Delete(value);
  }
  cJSON_ArrayForEach(member, before) {
    if (member->string != nullptr &&
        cJSON_GetObjectItemCaseSensitive(now, member->string) == nullptr)
      cJSON_AddNullToObject(changed, member->string);
  }
  return changed;
}

static tenon_status page_add(void *state, FILE *to, const case_records *added) {
  page *self = state;
  const cJSON *before = self->last;
  for (const cJSON *record = added->list->child; record != nullptr; record = record->next) {
    TENON_TRY(print_line(self, to, changes(self, before, record, true)));
    before = record;
  }
  if (before == self->last) return TENON_OK;
  cJSON_Delete(self->last);
  self->last = cJSON_Duplicate(before, true);
  return self->last != nullptr ? TENON_OK : out_of_memory();
}

static tenon_status page_close(void *state, FILE *to, const console *counts) {
  page *self = state;
  (void)fprintf(to, "{\"end\":%" PRId64 "}\n</script>\n</body>\n</html>\n", counts->cases);
  cJSON_Delete(self->last);
  free(self->line.data);
  return TENON_OK;
}

const report_format html_format = {sizeof(page), page_open, page_add, page_close};
