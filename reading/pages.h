// Large blocks of memory, which huge pages make far quicker to touch for the first time.
#ifndef TENON_READING_PAGES_H
#define TENON_READING_PAGES_H

#include <stdint.h>

enum { HUGE_PAGE = 2 << 20 };

// Uninitialised memory for free(), or nullptr.
void *allocate(int64_t bytes);
void prefer_huge_pages(void *memory, int64_t bytes);

#endif
