#include "jit_iface/llvm/threads/stall.h"

#include "base/file.h"
#include "base/lock.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A handler's signal is blocked while it runs. The unwinder would know for sure, but may allocate.
 */
static bool seems_in_handler(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction action;
        if (sigismember(&blocked, signal) == 1 && sigaction(signal, NULL, &action) == 0 &&
            action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN)
            return true;
    }
    return false;
}

/* glibc's first arena is among its own data, and each other one starts an aligned heap. */
static bool is_malloc_lock(uintptr_t address)
{
    enum { HEAP_BYTES = 64 << 20, HEAP_HEADER_BYTES = 64 };
    struct dl_find_object libc;
    return address % HEAP_BYTES <= HEAP_HEADER_BYTES ||
           (_dl_find_object((void *)(uintptr_t)gnu_get_libc_version(), &libc) == 0 &&
            address >= (uintptr_t)libc.dlfo_map_start && address < (uintptr_t)libc.dlfo_map_end);
}

/* The kernel gives the number of the system call that a thread sleeps in, and its arguments. */
static bool waits_for_malloc(int tasks, const char *thread)
{
    char text[48] = "";
    if (strlen(thread) + sizeof "/syscall" > sizeof text)
        return false;
    strcpy(stpcpy(text, thread), "/syscall"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    int file = emi_open(tasks, text, O_RDONLY, 0);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';
    char *rest;
    return strtol(text, &rest, 10) == SYS_futex && is_malloc_lock(strtoul(rest, NULL, 16));
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The processor time of the threads that wait for malloc, or 0 if none does. */
static uint64_t time_of_malloc_waiters(void)
{
    enum { CLOCK_KIND_BITS = 3, THREAD_CPU_CLOCK = 6 }; /* the kernel's encoding */
    int tasks = emi_open(AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY, 0);
    if (tasks < 0)
        return 0;
    uint64_t total = 0;
    _Alignas(struct dirent64) char entries[sizeof(struct dirent64)];
    for (ssize_t bytes; (bytes = getdents64(tasks, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < bytes;) {
            const struct dirent64 *entry = (void *)(entries + at);
            unsigned thread = (unsigned)strtoul(entry->d_name, NULL, 10);
            if (thread && waits_for_malloc(tasks, entry->d_name))
                total += read_clock((clockid_t)(~thread << CLOCK_KIND_BITS | THREAD_CPU_CLOCK));
            at += entry->d_reclen;
        }
    }
    close(tasks);
    return total;
}

/* Outside a handler the lock is likely to be another thread's, which gets time to let go. */
const char *emi_stall_check(emi_stall *stall, pthread_t server)
{
    enum { CHECKS_IN_HANDLER = 2, CHECKS = 120 };
    clockid_t clock;
    if (pthread_getcpuclockid(server, &clock) != 0)
        return NULL;
    uint64_t in_malloc = time_of_malloc_waiters(), cpu_ns = read_clock(clock) + in_malloc;
    stall->checks = cpu_ns == stall->cpu_ns ? stall->checks + 1 : 0;
    stall->cpu_ns = cpu_ns;
    if ((!in_malloc && !emi_mutexes_held()) || stall->checks < CHECKS_IN_HANDLER)
        return NULL;
    if (seems_in_handler())
        return in_malloc ? "its first call is in a signal handler that interrupted malloc, whose "
                           "lock the compiler needs"
                         : "its first call is in a signal handler that interrupted libem, whose "
                           "lock the compiler needs";
    return in_malloc && stall->checks >= CHECKS ? "the compiler needs malloc, which stays locked"
                                                : NULL;
}
