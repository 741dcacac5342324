/* Assertions for the tests that are plain programs. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <em/base.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check_equal(uint64_t got, uint64_t wanted, const char *text, const char *file,
                               int line)
{
    if (got == wanted)
        return;
    fprintf(stderr, "%s:%d: %s is %" PRIu64 ", not %" PRIu64 " (last error: %s)\n", file, line,
            text, got, wanted, em_last_error());
    abort();
}

#define CHECK_EQ(got, wanted) \
    check_equal((uint64_t)(got), (uint64_t)(wanted), #got, __FILE__, __LINE__)
#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define CHECK_OK(call) check_equal(call, EM_OK, #call, __FILE__, __LINE__)

#endif
