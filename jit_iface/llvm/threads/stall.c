#include "jit_iface/llvm/threads/stall.h"

#include "base/file.h"
#include "base/lock.h"
#include "base/os.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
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

/* Its recursive mutexes are among the dynamic loader's own data, and record their owner. */
static bool is_own_loader_lock(uintptr_t address)
{
    struct dl_find_object loader;
    return _dl_find_object((void *)address, &loader) == 0 &&
           loader.dlfo_link_map->l_addr == _r_debug.r_ldbase &&
           ((const pthread_mutex_t *)address)->__data.__owner == gettid();
}

enum { TEXT_BYTES = 48 };

/* Gives the start of a file in the thread's folder of /proc, or "". */
static void read_about(int tasks, const char *thread, const char *name, char text[TEXT_BYTES])
{
    char path[TEXT_BYTES] = "";
    if (strlen(thread) + strlen(name) < sizeof path)
        stpcpy(stpcpy(path, thread), name);
    emi_read_text(tasks, path, text, TEXT_BYTES);
}

/* The kernel gives the number of the system call that a thread sleeps in, and its arguments. */
static uintptr_t awaited_futex(int tasks, const char *thread)
{
    char text[TEXT_BYTES], *rest;
    read_about(tasks, thread, "/syscall", text);
    return strtol(text, &rest, 10) == SYS_futex ? strtoul(rest, NULL, 16) : 0;
}

static bool is_libem_thread(int tasks, const char *thread)
{
    char name[TEXT_BYTES];
    read_about(tasks, thread, "/comm", name);
    return strncmp(name, "em-", 3) == 0;
}

typedef struct waiters {
    uint64_t in_malloc; /* the processor time of the threads that wait for it, or 0 if none does */
    bool for_loader;    /* one of libem's waits for the loader's lock, which this thread holds */
} waiters;

static waiters find_waiters(void)
{
    enum { CLOCK_KIND_BITS = 3, THREAD_CPU_CLOCK = 6 }; /* the kernel's encoding */
    waiters found = {0};
    int tasks = emi_open(AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY, 0);
    if (tasks < 0)
        return found;
    _Alignas(struct dirent64) char entries[sizeof(struct dirent64)];
    for (ssize_t bytes; (bytes = getdents64(tasks, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < bytes;) {
            const struct dirent64 *entry = (void *)(entries + at);
            unsigned thread = (unsigned)strtoul(entry->d_name, NULL, 10);
            uintptr_t futex = thread ? awaited_futex(tasks, entry->d_name) : 0;
            if (futex && is_malloc_lock(futex))
                found.in_malloc +=
                    emi_cpu_clock_ns((int)(~thread << CLOCK_KIND_BITS | THREAD_CPU_CLOCK));
            else if (futex && is_own_loader_lock(futex))
                found.for_loader |= is_libem_thread(tasks, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(tasks);
    return found;
}

/* Outside a handler the lock is likely to be another thread's, which gets time to let go. */
const char *emi_stall_check(emi_stall *stall, pthread_t server, pthread_t predictor)
{
    enum { CHECKS_IN_HANDLER = 2, CHECKS_IN_LOADER = 4, CHECKS = 120 };
    waiters found = find_waiters();
    uint64_t in_malloc = found.in_malloc;
    uint64_t cpu_ns = emi_cpu_ns_of(server) + emi_cpu_ns_of(predictor) + in_malloc;
    stall->checks = cpu_ns == stall->cpu_ns ? stall->checks + 1 : 0;
    stall->cpu_ns = cpu_ns;
    if (found.for_loader && stall->checks >= CHECKS_IN_LOADER)
        return "its first call is inside the dynamic loader, as in a library's constructor, and "
               "the compiler needs the loader's lock";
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
