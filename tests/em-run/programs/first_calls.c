/* First calls in awkward places. The argument names the place. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int fresh(void)
{
    return 7;
}

/* Its compile waits inside LLVM until the pipe of this name is closed. */
static void *slow(void *unused)
{
    __asm__ volatile(".include \"pipe\"");
    return unused;
}

static int (*volatile unforeseen)(void) = fresh;
static volatile sig_atomic_t answer, armed;

static void on_signal(int signal)
{
    (void)signal;
    if (armed)
        answer = unforeseen();
}

/* malloc_stats() holds the first arena's lock while it prints its first line. */
static ssize_t on_output(void *cookie, const char *text, size_t bytes)
{
    (void)cookie, (void)text;
    if (!answer)
        raise(SIGUSR1);
    return (ssize_t)bytes;
}

static int inside_malloc(void)
{
    signal(SIGUSR1, on_signal);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_output});
    setvbuf(stderr, NULL, _IONBF, 0);
    fputs("this compiles the callback and the handler", stderr);
    armed = 1;
    malloc_stats();
    return answer;
}

int main(int count, char **words)
{
    if (count != 2)
        return 2;
    if (strcmp(words[1], "malloc") == 0)
        return inside_malloc();
    pthread_t thread;
    int writer = -1, status = -1;
    if (strcmp(words[1], "compile") == 0) {
        pthread_create(&thread, NULL, slow, NULL);
        writer = open("pipe", O_WRONLY);
    }
    pid_t child = writer >= 0 ? fork() : (pid_t)syscall(SYS_fork);
    if (child == 0)
        _exit(unforeseen());
    waitpid(child, &status, 0);
    if (writer >= 0) {
        close(writer);
        pthread_join(thread, NULL);
    }
    return WEXITSTATUS(status);
}
