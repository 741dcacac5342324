/* Calls a function for the first time while its profile is being written to the named pipe, and
 * then prints a line. The pipe is too small for the profile, so the save waits for a reader. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static pthread_barrier_t started;
static struct pollfd profile = {.events = POLLIN};

static void announce(void)
{
    write(STDOUT_FILENO, "late\n", 5);
}

static void *await_the_save(void *unused)
{
    pthread_barrier_wait(&started);
    while (poll(&profile, 1, -1) != 1)
        continue;
    announce();
    return unused;
}

/* The test makes this name longer than the pipe. */
int long_name(void)
{
    return 0;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    profile.fd = open(argv[argc - 1], O_RDONLY | O_NONBLOCK);
    if (fcntl(profile.fd, F_SETPIPE_SZ, 1) < 0 || pthread_barrier_init(&started, NULL, 2) ||
        pthread_create(&thread, NULL, await_the_save, NULL))
        return 1;
    pthread_barrier_wait(&started);
    return long_name();
}
