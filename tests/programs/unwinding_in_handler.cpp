/* A profiler's signal walks the stack at any instruction, in the middle of a throw too.
 * link: stdc++ */
#include "programs.h"

#include <csignal>
#include <execinfo.h>
#include <sys/time.h>

static volatile sig_atomic_t samples;

static void sample(int)
{
    void *frames[32];
    samples = samples + (backtrace(frames, 32) > 0);
}

APART static void fail(int value)
{
    throw value;
}

int main()
{
    sample(0); // this loads the unwinder
    signal(SIGALRM, sample);
    itimerval often = {{0, 200}, {0, 200}};
    setitimer(ITIMER_REAL, &often, nullptr);
    long thrown = 0, caught = 0;
    for (; thrown < 20000 || samples < 300; thrown++) {
        try {
            fail(1);
        } catch (int value) {
            caught += value;
        }
    }
    signal(SIGALRM, SIG_IGN);
    show("all caught", caught == thrown);
}
