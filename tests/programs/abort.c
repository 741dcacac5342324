/* A program that dies of a signal in hot code dies of the same one, and as silently.
 * saves: nothing */
#include "programs.h"

#include <sys/resource.h>

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    show("before", churn(0, 5L * HOT));
    fflush(stdout);
    abort();
}
