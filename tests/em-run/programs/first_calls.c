/* First calls in awkward places. The argument names the place. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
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

static atomic_int writer = -1;
static atomic_bool is_watching, is_closed;

/* Lets the compile end once the main thread sleeps, which it should be doing inside fork(). */
static void *close_pipe(void *unused)
{
    is_watching = true;
    for (char text[512] = ""; !strstr(text, ") S ");) {
        int file = writer < 0 ? -1 : open("/proc/self/stat", O_RDONLY);
        (void)!read(file, text, sizeof text - 1);
        close(file);
    }
    is_closed = true;
    close(writer);
    return unused;
}

int main(int count, char **words)
{
    if (count != 2)
        return 2;
    if (strcmp(words[1], "malloc") == 0)
        return inside_malloc();
    pthread_t thread;
    bool compiles = strcmp(words[1], "compile") == 0;
    if (compiles) {
        pthread_create(&thread, NULL, close_pipe, NULL);
        while (!is_watching)
            sched_yield();
        pthread_create(&thread, NULL, slow, NULL);
        writer = open("pipe", O_WRONLY);
    }
    pid_t child = compiles ? fork() : (pid_t)syscall(SYS_fork);
    if (child == 0)
        _exit(compiles && !is_closed ? 3 : unforeseen());
    int status = -1;
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}
