/* What the Criterion tests of the watched host share. */
#ifndef TESTS_EM_WATCHED_RUN_H
#define TESTS_EM_WATCHED_RUN_H

#include "tests/em/watched_host.h"

#include <criterion/criterion.h>

static const behaviour usual = {.taken = 0.99, .trips = 1, .value = 10};

static inline function *warm_up(const char *settings, uint64_t seed, behaviour does, bool guards)
{
    start_host(settings, seed);
    host.guards = guards;
    function *f = add_function("f", does);
    run(f, call, 300);
    cr_assert_eq(f->compiles, 1);
    return f;
}

static inline em_stats stats(void)
{
    em_stats out = {.size = sizeof out};
    cr_assert_eq(em_manager_stats(host.manager, &out), EM_OK);
    return out;
}

#endif
