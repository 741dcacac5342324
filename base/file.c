#include "base/file.h"

#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* Moving a descriptor after it is opened would be too late: another thread may have written to it.
 * So a closed standard descriptor is first plugged with one that fails every read and write, as a
 * closed one does. Threads share the plugs, and the last to finish takes them out. */
static struct {
    _Atomic uint32_t lock;
    pid_t process; /* that `users` is of */
    unsigned users, bits;
} plugs;

/* The child of a fork() has none of the threads that its parent counted. */
static void plugs_forget_parent_locked(void)
{
    pid_t process = getpid();
    if (plugs.process != process)
        plugs.users = 0;
    plugs.process = process;
}

static void plugs_put_in(void)
{
    EMI_SIGNAL_SAFE_LOCK(&plugs.lock);
    plugs_forget_parent_locked();
    plugs.users++;
    int plug;
    while ((plug = open("/", O_PATH | O_CLOEXEC)) >= 0 && plug <= STDERR_FILENO)
        plugs.bits |= 1U << plug;
    if (plug >= 0)
        close(plug);
}

static void plugs_take_out(void)
{
    EMI_SIGNAL_SAFE_LOCK(&plugs.lock);
    plugs_forget_parent_locked();
    plugs.users -= plugs.users > 0;
    if (plugs.users)
        return;
    for (int plug = 0; plug <= STDERR_FILENO; plug++)
        if (plugs.bits >> plug & 1 && fcntl(plug, F_GETFL) == O_PATH) /* unless dup2() took it */
            close(plug);
    plugs.bits = 0;
}

/* poll() reports a plug as it does a closed descriptor, so another thread's plug is not trusted. */
bool emi_standard_plug(void)
{
    int saved_errno = errno;
    struct pollfd standard[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    bool needed = poll(standard, 3, 0) != 0;
    errno = saved_errno;
    if (needed)
        plugs_put_in();
    return needed;
}

void emi_standard_unplug(const bool *plugged)
{
    if (*plugged)
        plugs_take_out();
}

int emi_open(int folder, const char *path, int flags, mode_t mode)
{
    EMI_HIGH_DESCRIPTORS;
    int file;
    do
        file = openat(folder, path, flags | O_CLOEXEC, mode);
    while (file < 0 && errno == EINTR);
    return file;
}

char *emi_read_text(int folder, const char *path, char *text, size_t capacity)
{
    int file = emi_open(folder, path, O_RDONLY, 0);
    ssize_t length = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    text[length > 0 ? length : 0] = '\0';
    return text;
}
