// A sweep's options as words: from the command line, and in the header of a JSONL file.
#ifndef TENON_SWEEPS_OPTIONS_H
#define TENON_SWEEPS_OPTIONS_H

#include <cjson/cJSON.h>
#include <limits.h>

#include "support.h"
#include "sweep.h"

enum { MAX_REPEATS = 64 };

typedef struct command_line {
  sweep_options sweep;
  bool wants_help, wants_version;

  // What `sweep` points to.
  const char *backends[MAX_REPEATS + 1], *suites[MAX_REPEATS + 1], *filters[MAX_REPEATS + 1];
  tenon_option options[MAX_REPEATS], dimensions[MAX_REPEATS];
  char program[PATH_MAX];
  pool owner;
  cJSON *earlier;  // the header of the file that --resume or --failed names
  bool given[UCHAR_MAX + 1];
  bool shard_is_auto;
} command_line;

// What the words leave out is taken from the file of --resume or --failed. The caller calls
// command_line_free even after a failure.
tenon_status command_line_read(int argc, char **argv, command_line *out);
void command_line_free(command_line *line);

// The flags that decide a case's results, and the words that choose the cases. Paths are absolute.
cJSON *options_settings(const sweep_options *options);
cJSON *options_selection(const sweep_options *options);

// Returns `buffer` if the path exists, and else `path`.
const char *absolute_path(const char *path, char buffer[PATH_MAX]);
// The value of an option, made absolute if it names a file.
const char *option_value(const tenon_option *option, char buffer[PATH_MAX]);

// Cuts KEY=VALUE in two, in place.
tenon_status split_pair(const char *flag, char *word, tenon_option *out_pair);

// Returns the value of the backend option, or nullptr.
const char *find_option(const sweep_options *options, const char *key);

#endif
