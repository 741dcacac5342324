#include "writer.h"

#include "messages.h"

#include "base/file.h"
#include "base/os.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHECK_NS = 50000000 };

/* Set before the writer is published. */
static uint64_t save_period_ns;
static void (*after_last_files)(void);
static int writer_clock;

static _Atomic pid_t writer_process, writer_thread;
static _Atomic uint32_t asked, answered; /* requests */
static atomic_bool is_ending, has_failed;

static void *run_writer(void *unused)
{
    writer_thread = gettid();
    for (bool ended = false;;) {
        uint64_t due_ns = save_period_ns && !ended ? emi_now_ns() + save_period_ns : UINT64_MAX;
        while (asked == answered && emi_futex_wait(&asked, answered, due_ns))
            continue;
        uint32_t request = asked;
        occasion now = request == answered ? AT_INTERVAL : is_ending ? AT_END : AT_EXEC;
        if (!ended)
            has_failed = !write_files(now);
        ended |= now == AT_END;
        if (ended)
            after_last_files();
        answered = request;
        emi_futex_wake(&answered, INT_MAX);
    }
    return unused;
}

bool start_writer(uint64_t period_ns, void (*at_end)(void))
{
    save_period_ns = period_ns;
    after_last_files = at_end;
    answered = asked;
    is_ending = false;
    pthread_t writer;
    if (emi_thread_start(&writer, "em-files", run_writer, NULL) != EM_OK) {
        say("em-run", "%s", em_last_error());
        return false;
    }
    writer_clock = emi_cpu_clock_of(writer);
    writer_process = getpid();
    return true;
}

bool has_writer(void)
{
    return writer_process == getpid();
}

static bool writer_waits_for_lock(void)
{
    char path[64], call[16];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", writer_thread);
    return strtol(emi_read_text(AT_FDCWD, path, call, sizeof call), NULL, 10) == SYS_futex;
}

static outcome await_answer(uint32_t request, patience limit)
{
    uint64_t before_ns = 0, idle_ns = 0, due_ns = emi_now_ns() + CHECK_NS;
    for (uint32_t seen; (int32_t)((seen = answered) - request) < 0;) {
        if (emi_futex_wait(&answered, seen, due_ns))
            continue;
        uint64_t used_ns = emi_cpu_clock_ns(writer_clock);
        idle_ns = used_ns == before_ns ? idle_ns + CHECK_NS : 0;
        if (idle_ns >= limit.lock_ns && writer_waits_for_lock())
            return STUCK_ON_LOCK;
        if (idle_ns >= limit.file_ns)
            return STUCK_ON_FILE;
        before_ns = used_ns;
        due_ns = emi_now_ns() + CHECK_NS;
    }
    return has_failed ? FAILED : WRITTEN;
}

outcome await_files(occasion now, patience limit)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (now == AT_END)
        is_ending = true;
    uint32_t request = ++asked;
    emi_futex_wake(&asked, 1);
    outcome result = await_answer(request, limit);
    pthread_setcancelstate(cancel_state, NULL);
    return result;
}
