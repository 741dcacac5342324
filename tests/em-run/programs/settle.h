/* What ../settle.c gives a program that runs under em-run. */
#ifndef TESTS_EM_RUN_PROGRAMS_SETTLE_H
#define TESTS_EM_RUN_PROGRAMS_SETTLE_H

#include <stdbool.h>

#pragma GCC visibility push(default)

void settle(void);

/* Any call may be a burst, which runs in tier 0, so hold them back before asking where one ran. */
void hold_bursts(bool held);

/* As "METHOD/TIER", until the next call. */
const char *name_code(const void *address);

#pragma GCC visibility pop

#endif
