// What scope.c and expression.c share. scope.h declares the readers of both.
#ifndef TENON_READING_EXPRESSION_H
#define TENON_READING_EXPRESSION_H

#include "reading/scope.h"

// No file needs more, so a longer chain of "$name" or brackets is a cycle or an accident.
enum { MAX_REFERENCE_DEPTH = 32 };

// The length of the name that `text` starts with.
size_t name_length(const char *text);

// Fails with the bound name that is nearest to `name`.
tenon_status scope_unknown(const scope *within, const char *name);

#endif
