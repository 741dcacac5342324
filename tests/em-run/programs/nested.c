/* Works in inner(), below outer() and main(), for a tenth of a second of CPU time in each tier. */
#include <time.h>

void settle(void);

static volatile unsigned long state;

__attribute__((noinline)) static void inner(void)
{
    for (int i = 0; i < 300; i++)
        state = state * 5 + 1;
}

__attribute__((noinline)) static void outer(void)
{
    inner();
    state++;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    for (int tier = 0; tier < 2; tier++) {
        for (double end = seconds() + 0.1; seconds() < end;)
            for (int i = 0; i < 20000; i++)
                outer();
        settle();
    }
}
