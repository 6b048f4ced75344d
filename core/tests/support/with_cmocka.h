// cmocka, and the headers that it and most tests need.
#ifndef TENON_TESTS_WITH_CMOCKA_H
#define TENON_TESTS_WITH_CMOCKA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// cmocka needs the headers above.
#include <cmocka.h>

#endif
