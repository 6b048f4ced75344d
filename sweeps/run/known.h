// --known: patterns of results that are expected to fail, each with its reason.
#ifndef TENON_SWEEPS_RUN_KNOWN_H
#define TENON_SWEEPS_RUN_KNOWN_H

#include <cjson/cJSON.h>

#include "support.h"

// The caller deletes `*out_root` even after a failure.
tenon_status known_load(const char *path, cJSON **out_root);

// Returns the reason of the first entry that fits the record, or nullptr. `root` may be nullptr.
const char *known_reason(const cJSON *root, const cJSON *record, const char *device);

// Whether the text is the pattern, or fits it as a glob in any letter case.
bool glob_matches(const char *pattern, const char *text);

#endif
