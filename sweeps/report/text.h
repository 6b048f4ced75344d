// Names and messages come from grids, backends and report files. These keep them text wherever they
// are written.
#ifndef TENON_SWEEPS_REPORT_TEXT_H
#define TENON_SWEEPS_REPORT_TEXT_H

#include <cjson/cJSON.h>

#include "support.h"

// Each style writes a byte that is not UTF-8 as \xNN.
typedef enum text_style {
  TEXT_UTF8,      // and changes nothing else
  TEXT_TERMINAL,  // control characters too, but for newline and tab
  TEXT_LINE,      // all control characters too
  TEXT_XML,       // as for a terminal, with entities; fit for attributes
} text_style;

void print_text(FILE *to, const char *text, text_style style);
// Like fprintf, but the only conversion is %s.
void print_texts(FILE *to, text_style style, const char *format, ...) TENON_PRINTF(3);

// Writes one word of a POSIX shell command, in printable UTF-8, that gives back the very bytes.
void print_quoted(FILE *to, const char *word);

// Makes each string of the tree valid UTF-8, and returns whether all were so already.
bool json_make_valid(cJSON *value);

// These return "" and 0 where the member is missing or of another type.
const char *text_of(const cJSON *object, const char *key);
double number_of(const cJSON *object, const char *key);

// Bytes that grow at the end, with a NUL after them. Starts as all zeros; free `data`.
typedef struct byte_list {
  char *data;
  size_t size, room;
} byte_list;

tenon_status bytes_append(byte_list *list, const void *data, size_t size);
void bytes_drop_front(byte_list *list, size_t size);
// Appends the value as one line of valid UTF-8.
tenon_status bytes_append_json(byte_list *list, cJSON *value);

#endif
