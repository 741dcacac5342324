#include "ending.h"

#include "libc.h"
#include "memory_limits.h"
#include "messages.h"
#include "signals.h"
#include "writer.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

/* ---- Ending. Other threads run on meanwhile, so the first sudden end decides the status. ---- */

#define SECOND_NS UINT64_C(1000000000)

static const patience for_exit = {5 * SECOND_NS, UINT64_MAX}, /* a pipe's reader may be a person */
    for_sudden_end = {5 * SECOND_NS, 5 * SECOND_NS}, for_signal = {SECOND_NS / 20, 5 * SECOND_NS};

enum { UNDECIDED = INT_MIN };

static atomic_int first_end = UNDECIDED; /* an exit status, or a signal's number negated */
static uint64_t save_period_ns;
static pid_t first_process;

static bool decide(int end)
{
    return atomic_compare_exchange_strong(&first_end, &(int){UNDECIDED}, end);
}

static _Noreturn void end_as(int end, outcome result)
{
    if (end < 0)
        die_by_signal(-end);
    leave(end == 0 && result != WRITTEN ? STATUS_FAILED : end);
}

/* Returns only if nothing has ended the program suddenly. */
static outcome conclude(outcome result)
{
    if (result == STUCK_ON_LOCK || result == STUCK_ON_FILE)
        say("em-run", "some files were not written, because writing them is blocked");
    if (first_end != UNDECIDED)
        end_as(first_end, result);
    return result;
}

static _Noreturn void end_suddenly(int end)
{
    if (has_writer()) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        decide(end);
        conclude(await_files(AT_END, for_sudden_end));
    }
    end_as(end, WRITTEN);
}

static bool send_again_soon(int number)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    return timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
           timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 1}, NULL) == 0;
}

/* The signal may have interrupted the holder of a lock that the writer needs, such as malloc's. One
 * from outside could as well have come later, so its thread runs on until the writer is done. */
static void on_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    bool from_outside = info->si_code == SI_KERNEL || info->si_pid != getpid();
    if (!from_outside || !has_writer() || !decide(-number))
        end_suddenly(-number);
    int saved_errno = errno;
    outcome result = await_files(AT_END, for_signal);
    if (result != STUCK_ON_LOCK || !send_again_soon(number))
        conclude(result);
    errno = saved_errno;
}

static void deliver_signal(void)
{
    if (first_end != UNDECIDED && first_end < 0)
        die_by_signal(-first_end);
}

EM_API void _exit(int status)
{
    end_suddenly(status & 0xff);
}

EM_API void _Exit(int status)
{
    _exit(status);
}

/* libc's own ends the parent without calling _exit() by name. */
EM_API int daemon(int keeps_folder, int keeps_streams)
{
    pid_t child = fork();
    if (child > 0)
        _exit(0);
    if (child < 0 || setsid() < 0)
        return -1;
    if (!keeps_folder)
        (void)!chdir("/");
    if (keeps_streams)
        return 0;
    int null = open("/dev/null", O_RDWR); // NOLINT(android-cloexec-open): it may be a stream itself
    if (null < 0)
        return -1;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(null, stream);
    if (null > STDERR_FILENO)
        close(null);
    return 0;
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
    if (!has_writer())
        return;
    flush_shared_streams();
    if (conclude(await_files(AT_END, for_exit)) != WRITTEN && status == 0)
        exit(STATUS_FAILED); /* glibc goes on with the handlers that are left */
}

static void restart_in_child(void)
{
    first_end = UNDECIDED;
    start_writer(save_period_ns, deliver_signal);
}

void watch_for_ending(uint64_t period_ns)
{
    static const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGPIPE, SIGALRM,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
    save_period_ns = period_ns;
    first_process = getpid();
    if (!start_writer(period_ns, deliver_signal))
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
    return has_writer() && (getpid() == first_process || clock() > CLOCKS_PER_SEC / 10);
}

/* A script whose interpreter is missing cannot start either. */
static bool lacks_interpreter(int folder, const char *path)
{
    char line[256]; /* as much as the kernel reads */
    if (strncmp(emi_read_text(folder, path, line, sizeof line), "#!", 2) != 0)
        return false;
    char *name = line + 2 + strspn(line + 2, " \t");
    name[strcspn(name, " \t\n")] = '\0';
    return *name && faccessat(AT_FDCWD, name, X_OK, AT_EACCESS) != 0;
}

/* Profilers report only once, so it matters to foresee an exec that will fail. */
static bool is_executable(int folder, const char *path)
{
    struct stat file;
    if (fstatat(folder, path, &file, AT_EMPTY_PATH) != 0 || !S_ISREG(file.st_mode))
        return false;
    return !*path ||
           (faccessat(folder, path, X_OK, AT_EACCESS) == 0 && !lacks_interpreter(folder, path));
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

static void prepare_exec(bool writes)
{
    if (writes)
        conclude(await_files(AT_EXEC, for_sudden_end));
    lower_limits_for_exec();
}

static int after_failed_exec(int result)
{
    raise_limits_after_exec();
    return result;
}

EM_API int execve(const char *path, char *const words[], char *const environment[])
{
    prepare_exec(writes_at_exec() && is_executable(AT_FDCWD, path));
    return after_failed_exec(libc()->execve(path, words, environment));
}

EM_API int execvpe(const char *name, char *const words[], char *const environment[])
{
    prepare_exec(writes_at_exec() && is_on_path(name));
    return after_failed_exec(libc()->execvpe(name, words, environment));
}

EM_API int execveat(int folder, const char *path, char *const words[], char *const environment[],
                    int flags)
{
    prepare_exec(writes_at_exec() && is_executable(folder, path));
    return after_failed_exec(libc()->execveat(folder, path, words, environment, flags));
}

EM_API int fexecve(int file, char *const words[], char *const environment[])
{
    prepare_exec(writes_at_exec() && is_executable(file, ""));
    return after_failed_exec(libc()->fexecve(file, words, environment));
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
