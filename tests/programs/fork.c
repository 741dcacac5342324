/* Forks while compiles are under way. Each child calls new functions and grows hot itself.
 * no thread sanitizer: its symbolizer is one more child */
#include "programs.h"

#include <sys/wait.h>
#include <unistd.h>

#define STAGE(n)                                               \
    APART static uint64_t stage##n(uint64_t sum)               \
    {                                                          \
        for (uint64_t i = 0; i < HOT; i++)                     \
            sum = i % ((n) + 2) ? mix(sum, i) : sum * 3 + (n); \
        return sum;                                            \
    }
STAGE(0)
STAGE(1)
STAGE(2)
STAGE(3)
STAGE(4)
STAGE(5)
static uint64_t (*const stages[])(uint64_t) = {stage0, stage1, stage2, stage3, stage4, stage5};
enum { STAGES = sizeof stages / sizeof *stages };

static int await(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static void be_a_child(int stage, uint64_t sum)
{
    for (int i = stage; i < STAGES; i++)
        sum = stages[i](sum);
    pid_t grandchild = fork();
    if (grandchild == 0)
        _exit((int)(churn(sum, HOT) % 100));
    show("grandchild", (uint64_t)await(grandchild));
    exit((int)(sum % 100));
}

static void leave(int status)
{
    _exit(status);
}

static void (*volatile leave_with)(int) = leave; /* so that it is not compiled ahead */

int main(void)
{
    uint64_t sum = 0;
    for (int i = 0; i < STAGES; i++) {
        sum = stages[i](sum);
        fflush(stdout);
        pid_t child = fork();
        if (child == 0)
            be_a_child(i, sum);
        show("child", (uint64_t)await(child));
    }
    pid_t borrower = vfork(); // NOLINT(*vfork,bugprone-unsafe-functions): programs use it
    if (borrower == 0)
        leave_with((int)(sum % 100)); // NOLINT(*Vfork)
    show("vfork", (uint64_t)await(borrower));
    /* The program has no children but its own. */
    show("others", wait(NULL) != -1);
}
