/* A child of _Fork() calls new functions and grows hot, and the program's handlers do not run.
 * no sanitizer: their own locks need the handlers */
#include "programs.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static int handled;

static void handle(void)
{
    handled++;
}

APART static uint64_t in_child(uint64_t sum)
{
    return churn(sum, HOT) + (uint64_t)handled;
}

static uint64_t (*volatile unforeseen)(uint64_t) = in_child;

int main(void)
{
    pthread_atfork(handle, handle, handle);
    uint64_t sum = 0;
    for (int round = 0; round < 8; round++) {
        sum = churn(sum, HOT);
        pid_t child = _Fork();
        if (child == 0)
            _exit((int)(unforeseen(sum) % 100));
        int status = -1;
        waitpid(child, &status, 0);
        show("child", (uint64_t)status);
    }
    show("handled", (uint64_t)handled);
}
