/* Recursion through a helper, deeper than any stack once it has been optimised. */
#include <stdio.h>

void settle(void);

static long sum(long n);

static long rest(long n)
{
    return sum(n - 1);
}

static long sum(long n)
{
    return n ? n + rest(n) : 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    for (int lap = 0; lap < 4; lap++) {
        for (int i = 0; i < 20; i++)
            sum(5000L * argc);
        settle();
    }
    printf("%ld\n", sum(400000000L * argc));
}
