#include "messages.h"

#include "libc.h"

#include "base/file.h"
#include "base/os.h"

#include <em/manager.h>

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* Bypasses stdio, which is the program's: it may have buffered, closed or locked stderr. */
void say(const char *prefix, const char *format, ...)
{
    char text[2048], line[sizeof text + 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t length = (size_t)snprintf(line, sizeof line, "%s: ", prefix);
    em_text_escape(line + length, sizeof text, text);
    length = strlen(line);
    line[length++] = '\n';
    int saved_errno = errno;
    emi_write(STDERR_FILENO, line, length);
    errno = saved_errno;
}

void leave(int status)
{
    libc()->_exit(status);
    __builtin_unreachable();
}

/* Several threads may fail at once, and only the first says so. */
void fail(int status, const char *reason)
{
    static _Atomic pid_t failing;
    while (atomic_exchange(&failing, getpid()) == getpid())
        pause();
    say("em-run", "%s", reason);
    leave(status);
}

void fail_for_memory(void)
{
    fail(STATUS_FAILED, "out of memory in the compiler");
}

void require(em_status status)
{
    if (status != EM_OK)
        fail(STATUS_FAILED, em_last_error());
}

void *require_memory(void *memory)
{
    if (!memory)
        fail_for_memory();
    return memory;
}

/* ---- --log ---- */

static em_profiler *logger;
static _Atomic uint64_t log_ended_ns = UINT64_MAX; /* an earlier event may be delivered later */
static uint64_t started_ns;

void start_clock(void)
{
    started_ns = emi_now_ns();
}

bool is_logging(void)
{
    return logger;
}

void end_log(void)
{
    log_ended_ns = emi_now_ns();
}

static void log_compile(void *state, const em_event *event)
{
    (void)state;
    const em_compile_event *compile = &event->compile;
    bool done = event->kind == EM_EVENT_COMPILE_DONE;
    bool cancelled = !done && compile->status == EM_ERR_STATE;
    if (cancelled || compile->time_ns > log_ended_ns)
        return;
    const char *reason = compile->reason && (!done || compile->tier) ? compile->reason : "";
    char loop[32] = "";
    if (compile->osr)
        snprintf(loop, sizeof loop, " osr=%" PRIu64, compile->site);
    say("em", "%s %s tier=%u%s at=%.4f took=%.4f%s%s", done ? "compile" : "failed",
        em_method_name(compile->method), compile->tier, loop,
        (double)(compile->time_ns - started_ns) / 1e9, (double)compile->compile_ns / 1e9,
        *reason ? ": " : "", reason);
}

static void log_deoptimization(void *state, const em_event *event)
{
    (void)state;
    const em_tier_event *change = &event->tier;
    if (change->time_ns > log_ended_ns)
        return;
    say("em", "invalidate %s tier=%u at=%.4f: %s", em_method_name(change->method), change->from,
        (double)(change->time_ns - started_ns) / 1e9, change->reason ? change->reason : "");
}

void start_log(em_observer *observer)
{
    if (logger)
        return;
    require(em_profiler_attach(observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)},
                               &logger));
    em_profiler_subscribe(logger, EM_EVENT_COMPILE_DONE, log_compile);
    em_profiler_subscribe(logger, EM_EVENT_COMPILE_FAILED, log_compile);
    em_profiler_subscribe(logger, EM_EVENT_DEOPTIMIZE, log_deoptimization);
}
