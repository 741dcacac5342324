/* Runs a csmith program several times from the same state. One run ends before any compile does, so
 * it would only try tier 0. The script writes random.c, and variables.h with a line for each
 * global. */
#define main run_once
#include "random.c"
#undef main

#include <stdlib.h>
#include <sys/time.h>

enum { ROUNDS = 4, RUNS_IN_A_ROUND = 6 };

__attribute__((weak)) void settle(void);

static const struct {
    void *address;
    size_t bytes;
} variables[] = {
#define VARIABLE(name) {(void *)&name, sizeof name},
#include "variables.h"
    VARIABLE(crc32_context)};
enum { VARIABLES = sizeof variables / sizeof *variables };

static int (*volatile run)(int, char **) = run_once;

int main(int argc, char **argv)
{
    if (!settle) /* natively, give up on a long program; by CPU time, as the machine may be busy */
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
    void *at_first[VARIABLES];
    for (int i = 0; i < VARIABLES; i++)
        at_first[i] = memcpy(malloc(variables[i].bytes), variables[i].address, variables[i].bytes);
    for (int runs = 1; runs <= ROUNDS * RUNS_IN_A_ROUND; runs++) {
        run(argc, argv);
        for (int i = 0; i < VARIABLES; i++) /* a constant never differs, so it is never written */
            if (memcmp(variables[i].address, at_first[i], variables[i].bytes) != 0)
                memcpy(variables[i].address, at_first[i], variables[i].bytes);
        if (settle && runs % RUNS_IN_A_ROUND == 0 && runs < ROUNDS * RUNS_IN_A_ROUND)
            settle();
    }
}
