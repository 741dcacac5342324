/* The thread that ends the program may be in a signal handler, hold malloc's lock or have almost no
 * stack. So it only wakes a thread of ours, the writer, and sleeps until the files are written. */
#include "ending.h"

#include "files.h"
#include "libc.h"
#include "messages.h"
#include "signals.h"

#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* ---- The writer ---- */

static const uint64_t patience_ns = 5000000000, busy_child_ns = 100000000;

static uint64_t save_period_ns;
static pid_t first_process;
static clockid_t writer_clock;
static _Atomic pid_t writer_process; /* a child of vfork() or _Fork() has no writer */
static _Atomic uint32_t asked, answered;
static atomic_bool is_ending, has_failed;

static void *run_writer(void *unused)
{
    for (bool ended = false;;) {
        uint64_t due_ns = save_period_ns && !ended ? emi_now_ns() + save_period_ns : UINT64_MAX;
        while (asked == answered && emi_futex_wait(&asked, answered, due_ns))
            continue;
        uint32_t request = asked;
        occasion now = request == answered ? AT_INTERVAL : is_ending ? AT_END : AT_EXEC;
        if (!ended)
            has_failed = !write_files(now);
        ended |= now == AT_END;
        answered = request;
        emi_futex_wake(&answered, INT_MAX);
    }
    return unused;
}

static void start_writer(void)
{
    pthread_t writer;
    answered = asked;
    is_ending = false;
    if (emi_thread_start(&writer, "em-files", run_writer, NULL) != EM_OK) {
        say("em-run", "%s", em_last_error());
        return;
    }
    pthread_getcpuclockid(writer, &writer_clock);
    writer_process = getpid();
}

static uint64_t read_clock_ns(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The writer may be stuck on a pipe that has no reader, or on a lock that the caller holds. Unless
 * it is `patient`, the caller goes on once the writer has stopped using the processor. */
static bool await_files(bool patient)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    uint32_t request = ++asked, seen;
    emi_futex_wake(&asked, 1);
    bool stuck = false;
    uint64_t used_ns = read_clock_ns(writer_clock), due_ns = emi_now_ns() + patience_ns;
    while (!stuck && (int32_t)((seen = answered) - request) < 0) {
        if (emi_futex_wait(&answered, seen, patient ? UINT64_MAX : due_ns))
            continue;
        uint64_t before_ns = used_ns;
        used_ns = read_clock_ns(writer_clock);
        stuck = used_ns == before_ns;
        due_ns = emi_now_ns() + patience_ns;
    }
    if (stuck)
        say("em-run", "some files were not written, because writing them is blocked");
    pthread_setcancelstate(cancel_state, NULL);
    return !stuck && !has_failed;
}

/* ---- Ending. Other threads run on meanwhile, so the first sudden end decides the status. ---- */

enum { UNDECIDED = INT_MIN };

static atomic_int first_end = UNDECIDED; /* an exit status, or a signal's number negated */

static _Noreturn void end_as(int end, bool written)
{
    if (end < 0)
        die_by_signal(-end);
    leave(end == 0 && !written ? STATUS_FAILED : end);
}

static _Noreturn void end_suddenly(int end)
{
    if (writer_process != getpid())
        end_as(end, true);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    atomic_compare_exchange_strong(&first_end, &(int){UNDECIDED}, end);
    is_ending = true;
    end_as(first_end, await_files(false));
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    end_suddenly(-number);
}

EM_API void _exit(int status)
{
    end_suddenly(status & 0xff);
}

EM_API void _Exit(int status)
{
    _exit(status);
}

/* glibc gives its handlers the status as well. */
int __cxa_at_quick_exit(void (*handler)(void *, int), void *library);

static void on_quick_exit(void *unused, int status)
{
    (void)unused;
    _exit(status);
}

static void on_usual_exit(int status, void *unused)
{
    (void)unused;
    if (writer_process != getpid())
        return;
    flush_shared_streams();
    is_ending = true;
    bool written = await_files(true);
    if (first_end != UNDECIDED)
        end_as(first_end, written);
    if (!written && status == 0)
        exit(STATUS_FAILED); /* glibc goes on with the handlers that are left */
}

static void restart_in_child(void)
{
    first_end = UNDECIDED;
    start_writer();
}

void watch_for_ending(uint64_t period_ns)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    save_period_ns = period_ns;
    first_process = getpid();
    start_writer();
    if (!writer_process)
        leave(STATUS_FAILED);
    if (on_exit(on_usual_exit, NULL) != 0 || __cxa_at_quick_exit(on_quick_exit, NULL) != 0 ||
        pthread_atfork(NULL, NULL, restart_in_child) != 0)
        fail(STATUS_FAILED, "out of memory");
    /* By default, the first process of a container ignores them. */
    for (size_t i = 0; first_process != 1 && i < sizeof signals / sizeof *signals; i++)
        stand_in_for_default(signals[i], on_signal);
}

/* ---- exec. libc's variants do not call each other by name, so each has to be replaced. ---- */

/* A child that was forked only to start another program has nothing worth a file. */
static bool writes_at_exec(void)
{
    return writer_process == getpid() && (writer_process == first_process ||
                                          read_clock_ns(CLOCK_PROCESS_CPUTIME_ID) > busy_child_ns);
}

static bool is_executable(int folder, const char *path)
{
    struct stat file;
    return fstatat(folder, path, &file, AT_EMPTY_PATH) == 0 && S_ISREG(file.st_mode) &&
           file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH);
}

static bool is_on_path(const char *name)
{
    if (strchr(name, '/'))
        return is_executable(AT_FDCWD, name);
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", name);
        if (is_executable(AT_FDCWD, path))
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static void write_before_exec(void)
{
    bool written = await_files(false);
    if (first_end != UNDECIDED)
        end_as(first_end, written);
}

EM_API int execve(const char *path, char *const words[], char *const environment[])
{
    if (writes_at_exec() && is_executable(AT_FDCWD, path))
        write_before_exec();
    return libc()->execve(path, words, environment);
}

EM_API int execvpe(const char *name, char *const words[], char *const environment[])
{
    if (writes_at_exec() && is_on_path(name))
        write_before_exec();
    return libc()->execvpe(name, words, environment);
}

EM_API int execveat(int folder, const char *path, char *const words[], char *const environment[],
                    int flags)
{
    if (writes_at_exec() && is_executable(folder, path))
        write_before_exec();
    return libc()->execveat(folder, path, words, environment, flags);
}

EM_API int fexecve(int file, char *const words[], char *const environment[])
{
    if (writes_at_exec() && is_executable(file, ""))
        write_before_exec();
    return libc()->fexecve(file, words, environment);
}

EM_API int execv(const char *path, char *const words[])
{
    return execve(path, words, environ);
}

EM_API int execvp(const char *name, char *const words[])
{
    return execvpe(name, words, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    while (va_arg(counted, char *))
        count++;
    va_end(counted);
    char **words = __builtin_alloca((count + 1) * sizeof *words);
    words[0] = (char *)(uintptr_t)first;
    for (size_t i = 1; i <= count; i++)
        words[i] = va_arg(rest, char *);
    return exec(path, words, has_environment ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, exec, has_environment)                     \
    EM_API int name(const char *path, const char *first, ...)             \
    {                                                                     \
        va_list rest;                                                     \
        va_start(rest, first);                                            \
        int result = exec_list(exec, path, first, rest, has_environment); \
        va_end(rest);                                                     \
        return result;                                                    \
    }

DEFINE_EXEC_LIST(execl, execve, false)
DEFINE_EXEC_LIST(execle, execve, true)
DEFINE_EXEC_LIST(execlp, execvpe, false)
