/* Arguments, standard streams, errno and the floating-point environment belong to the program:
 * neither option parsing nor a compile between two of its statements disturbs them. */
#include "programs.h"

#include <errno.h>
#include <fenv.h>
#include <unistd.h>

APART static int errno_at_entry(void)
{
    return *(volatile int *)&errno;
}

APART static double third(volatile double value)
{
    return value / 3;
}

int main(int argc, char **argv, char **environment)
{
    show("errno at the start", (uint64_t)errno);
    show("environment", environment == environ);
    for (int option; (option = getopt(argc, argv, "l:x")) != -1;)
        printf("option %c %s\n", option, option == 'l' ? optarg : "");
    for (int i = optind; i <= argc; i++)
        printf("argument [%s]\n", argv[i] ? argv[i] : "the end");

    uint64_t sum = 0;
    for (int byte; (byte = getchar()) != EOF;)
        sum = mix(sum, (uint64_t)byte);
    show("input", sum);

    uint64_t disturbed = 0;
    fesetround(FE_UPWARD);
    for (int i = 0; until(i, 5L * HOT); i++) {
        errno = 1000 + i;
        disturbed += errno_at_entry() != 1000 + i;
        disturbed += third(1) != 0x1.5555555555556p-2;
    }
    show("disturbed", disturbed);
    fputs("on standard error\n", stderr);
    return 200;
}
