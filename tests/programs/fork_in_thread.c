/* A child that a thread forks ends when that thread does.
 * no thread sanitizer: it crashes when a thread that has ended runs the exit handlers */
#include "programs.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static void *fork_and_return(void *unused)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        show("in the child", churn(1, HOT));
    } else {
        waitpid(child, &status, 0);
        show("status", (uint64_t)status);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, fork_and_return, NULL);
    pthread_join(thread, NULL);
}
