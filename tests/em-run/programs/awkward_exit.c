/* Gets hot, and then exits in the way that its argument names. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void settle(void);

static volatile long sum;

__attribute__((noinline)) static void add(long value)
{
    sum += value;
}

static ssize_t exit_on_output(void *cookie, const char *text, size_t bytes)
{
    (void)cookie, (void)text, (void)bytes;
    exit(0);
}

static void *exit_at_once(void *unused)
{
    exit(unused != NULL);
}

int main(int argc, char **argv)
{
    for (long i = 0; i < 100000; i++)
        add(i);
    settle();
    if (argc > 1 && strcmp(argv[1], "child") == 0) {
        if (fork() == 0)
            exit(0);
        wait(NULL);
        syscall(SYS_exit_group, 0); /* so that the parent writes nothing */
    }
    if (argc > 1 && strcmp(argv[1], "small-stack") == 0) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        if (pthread_attr_setstacksize(&attributes, 16 << 10) == 0 &&
            pthread_create(&thread, &attributes, exit_at_once, NULL) == 0)
            pthread_join(thread, NULL);
        return 1;
    }
    /* malloc_stats() holds malloc's lock while it prints, as a signal handler may find it. */
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = exit_on_output});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return 1;
}
