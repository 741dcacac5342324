/* A program is told that it has one thread until it starts another, in whichever way. Each way is
 * tried in a child of its own.
 * no sanitizer: it starts threads after a fork, and threads that the sanitizer does not know */
#include "programs.h"

#include <aio.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/single_threaded.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static void *idle(void *given)
{
    return given;
}

static int idle_in_c11(void *given)
{
    return given != NULL;
}

static void notified(union sigval value)
{
    (void)value;
}

enum { NO_THREAD, SIGNAL_TIMER, POSIX_THREAD, C11_THREAD, THREAD_TIMER, WRITE, LIST, WAYS };

static int start(int way)
{
    static pthread_t thread;
    static timer_t timer;
    static struct aiocb request = {.aio_lio_opcode = LIO_WRITE, .aio_buf = "x", .aio_nbytes = 1};
    request.aio_fildes = open("/dev/null", O_WRONLY);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = notified};
    switch (way) {
    case SIGNAL_TIMER:
        return timer_create(CLOCK_MONOTONIC, NULL, &timer);
    case POSIX_THREAD:
        return pthread_create(&thread, NULL, idle, NULL);
    case C11_THREAD:
        return thrd_create(&thread, idle_in_c11, NULL);
    case THREAD_TIMER:
        return timer_create(CLOCK_MONOTONIC, &event, &timer);
    case WRITE:
        return aio_write(&request);
    case LIST:
        return lio_listio(LIO_WAIT, (struct aiocb *[]){&request}, 1, NULL);
    default:
        return 0;
    }
}

int main(void)
{
    uint64_t passes = 0;
    for (long i = 0; until(i, HOT); i++)
        passes += *(volatile char *)&__libc_single_threaded;
    show("passes with one thread", passes);
    for (int way = 0; way < WAYS; way++) {
        fflush(stdout);
        if (!fork())
            _exit(start(way) ? 2 : __libc_single_threaded);
        int status;
        wait(&status);
        show("still one", (uint64_t)WEXITSTATUS(status));
    }
}
