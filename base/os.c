#include "base/os.h"

#include "base/error.h"

#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_SECOND = 1000000000 };

static uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t emi_now_ns(void)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t emi_thread_cpu_ns(void)
{
    return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

int emi_cpu_clock_of(pthread_t thread)
{
    clockid_t clock;
    return pthread_getcpuclockid(thread, &clock) == 0 ? clock : 0;
}

uint64_t emi_cpu_clock_ns(int clock)
{
    return clock ? read_clock_ns(clock) : 0;
}

uint64_t emi_cpu_ns_of(pthread_t thread)
{
    return emi_cpu_clock_ns(emi_cpu_clock_of(thread));
}

uint64_t emi_process_cpu_ns(void)
{
    return read_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void emi_await_cpu_use(void)
{
    const struct timespec little = {.tv_nsec = NS_PER_SECOND / 2000};
    clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &little, NULL);
}

em_status emi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                           void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    fenv_t environment;
    fegetenv(&environment);
    fesetenv(FE_DFL_ENV);
    int error = pthread_create(thread, NULL, run, argument);
    fesetenv(&environment);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return emi_fail(EM_ERR_SYSTEM, "cannot start thread %s: %s", name, strerror(error));
    pthread_setname_np(*thread, name);
    return EM_OK;
}

int emi_thread_id(void)
{
    return gettid();
}

bool emi_thread_has_ended(int id)
{
    return id && syscall(SYS_tgkill, getpid(), id, 0) != 0 && errno == ESRCH;
}

/* The kernel's numbers, since musl has no <linux/...> headers. All act on this process alone. */
enum { FUTEX_WAKE_OURS = 129, FUTEX_WAIT_OURS_UNTIL = 137, FENCE_OURS = 8, FENCE_REGISTER = 16 };

em_status emi_fence_all_threads(void)
{
    if (syscall(SYS_membarrier, FENCE_REGISTER, 0, 0) || syscall(SYS_membarrier, FENCE_OURS, 0, 0))
        return emi_fail(EM_ERR_SYSTEM, "membarrier: %s", strerror(errno));
    return EM_OK;
}

/* A bare system call notices only asynchronous cancellation. That can strike at any instruction, so
 * this function stays apart from those that have something to clean up. */
__attribute__((noinline)) bool emi_futex_wait(_Atomic uint32_t *word, uint32_t seen,
                                              uint64_t deadline_ns)
{
    int saved_errno = errno, cancel_type;
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_SECOND),
                                (long)(deadline_ns % NS_PER_SECOND)};
    /* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &cancel_type);
    long result = syscall(SYS_futex, word, FUTEX_WAIT_OURS_UNTIL, seen,
                          deadline_ns == UINT64_MAX ? NULL : &deadline, NULL, UINT32_MAX);
    pthread_setcanceltype(cancel_type, NULL);
    bool late = result != 0 && errno == ETIMEDOUT;
    errno = saved_errno;
    return !late;
}

void emi_futex_wake(_Atomic uint32_t *word, int threads)
{
    syscall(SYS_futex, word, FUTEX_WAKE_OURS, threads);
}

emi_hold emi_hold_begin(_Atomic uint32_t *word)
{
    emi_hold hold = {.word = word, .error = errno};
    sigset_t all;
    sigfillset(&all);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hold.cancel_state);
    pthread_sigmask(SIG_BLOCK, &all, &hold.blocked);
    uint32_t process = (uint32_t)getpid();
    while (atomic_exchange(word, process) == process)
        emi_futex_wait(word, process, UINT64_MAX);
    return hold;
}

void emi_hold_end(const emi_hold *hold)
{
    *hold->word = 0;
    emi_futex_wake(hold->word, INT_MAX);
    pthread_sigmask(SIG_SETMASK, &hold->blocked, NULL);
    pthread_setcancelstate(hold->cancel_state, NULL);
    errno = hold->error;
}

em_status emi_set_gs_base(uintptr_t base)
{
#ifdef __x86_64__
    enum { SET_GS_BASE = 0x1001 };
    if (syscall(SYS_arch_prctl, SET_GS_BASE, base) != 0)
        return emi_fail(EM_ERR_SYSTEM, "cannot set the GS base: %s", strerror(errno));
    return EM_OK;
#else
    (void)base;
    return emi_fail(EM_ERR_UNSUPPORTED, "only x86-64 has a GS base");
#endif
}
