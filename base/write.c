/* Writes that raise no signal. */
#include "base/file.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

static sigset_t write_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    return signals;
}

emi_quiet emi_quiet_begin(void)
{
    emi_quiet quiet;
    sigset_t signals = write_signals();
    pthread_sigmask(SIG_BLOCK, &signals, &quiet.blocked);
    sigpending(&quiet.pending);
    return quiet;
}

/* A signal that was pending before is the host's, and stays. */
void emi_quiet_end(const emi_quiet *quiet)
{
    int saved_errno = errno;
    sigset_t ours = write_signals();
    if (sigismember(&quiet->pending, SIGPIPE))
        sigdelset(&ours, SIGPIPE);
    if (sigismember(&quiet->pending, SIGXFSZ))
        sigdelset(&ours, SIGXFSZ);
    while (sigtimedwait(&ours, NULL, &(struct timespec){0}) > 0 || errno == EINTR)
        continue;
    pthread_sigmask(SIG_SETMASK, &quiet->blocked, NULL);
    errno = saved_errno;
}

int emi_write(int file, const void *bytes, size_t count)
{
    EMI_QUIET_WRITES;
    for (size_t done = 0; done < count;) {
        ssize_t written = write(file, (const char *)bytes + done, count - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* the host has made a stream that we share non-blocking */
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}
