// JSON files that users write, read strictly and within limits.
#ifndef TENON_READING_JSON_FILE_H
#define TENON_READING_JSON_FILE_H

#include <cjson/cJSON.h>

#include "reading/errors.h"

enum { MAX_JSON_BYTES = 64 << 20, MAX_JSON_DEPTH = 64 };

// `text` has a NUL after its `size` bytes. Trailing text and repeated keys are refused. Messages
// give the place, but not the file.
tenon_status json_parse(const char *text, size_t size, cJSON **out_root);
tenon_status json_load(const char *path, cJSON **out_root);

// Reads any file within the same limit, and puts a NUL after it. The caller frees the text, even
// after a failure.
tenon_status text_load(const char *path, char **out_text, size_t *out_size);

// Checks that `object` is one, and has no key but those of `keys`, which ends with nullptr.
tenon_status json_check_keys(const cJSON *object, const char *const *keys);

#endif
