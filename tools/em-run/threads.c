#include "threads.h"

#include "libc.h"
#include "libraries.h"
#include "memory_limits.h"
#include "messages.h"
#include "signals.h"
#include "single_thread.h"

#include "base/arith.h"
#include "base/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <threads.h>

/* ---- Stacks. Tier 0's frames are several times the size of optimised ones. ---- */

/* The kernel leaves at least 128 MiB free below the main stack. */
enum { STACK_GROWTH = 8, MOST_STACK_BYTES = 120 << 20, COMPILER_STACK_BYTES = 8 << 20 };

static size_t enlarged(size_t bytes)
{
    return bytes < MOST_STACK_BYTES ? emi_min(bytes * STACK_GROWTH, MOST_STACK_BYTES) : bytes;
}

/* Under these limits, a larger stack would take the room of the program's next thread. */
static size_t thread_stack_bytes(size_t asked)
{
    return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) ? asked : enlarged(asked);
}

/* One read at its far end extends the main stack for good, so the limit, which children inherit,
 * can be put back. A system call does the reading, since it cannot fault. */
static void enlarge_main_stack(void)
{
    struct rlimit given;
    if (is_limited(RLIMIT_AS) || getrlimit(RLIMIT_STACK, &given) != 0)
        return;
    rlim_t bytes = emi_min(enlarged(given.rlim_cur), given.rlim_max);
    if (bytes == given.rlim_cur ||
        setrlimit(RLIMIT_STACK, &(struct rlimit){bytes, given.rlim_max}) != 0)
        return;
    syscall(SYS_access, (uintptr_t)__builtin_frame_address(0) - bytes + given.rlim_cur / 2, F_OK);
    setrlimit(RLIMIT_STACK, &given);
}

/* Under a limit on data, the stacks of libem's threads would take the room of the program's. Marked
 * as growing down, they count as stack, like the main one. Only the unused part is mapped anew. */
static void count_as_stack(void)
{
    enum { PAGE_BYTES = 4096, IN_USE_BYTES = 64 << 10 };
    pthread_attr_t own;
    if (pthread_getattr_np(pthread_self(), &own) != 0)
        return;
    void *lowest;
    pthread_attr_getstack(&own, &lowest, &(size_t){0});
    pthread_attr_destroy(&own);
    size_t room =
        ((uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest) / PAGE_BYTES * PAGE_BYTES;
    if (room > IN_USE_BYTES)
        (void)!mmap(lowest, room - IN_USE_BYTES, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1, 0);
}

/* ---- Signal stacks, on which an overflow is reported. The program does not see them. ---- */

enum { SIGNAL_STACK_BYTES = 256 << 10 };

static _Thread_local void *signal_stack;

/* The kernel guards a mapping that grows down, and does not count it as data. */
static void add_signal_stack(void)
{
    stack_t stack;
    if ((!in_libem_thread() && are_signal_stacks_allowed()) ||
        syscall(SYS_sigaltstack, NULL, &stack) != 0 || !(stack.ss_flags & SS_DISABLE))
        return;
    void *pages = mmap(NULL, SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_GROWSDOWN, -1, 0);
    if (pages == MAP_FAILED)
        return;
    signal_stack = pages;
    syscall(SYS_sigaltstack, &(stack_t){.ss_sp = pages, .ss_size = SIGNAL_STACK_BYTES}, NULL);
}

static void remove_signal_stack(void)
{
    stack_t stack;
    if (!signal_stack || syscall(SYS_sigaltstack, NULL, &stack) != 0)
        return;
    if (stack.ss_sp != signal_stack ||
        syscall(SYS_sigaltstack, &(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        munmap(signal_stack, SIGNAL_STACK_BYTES);
    signal_stack = NULL;
}

EM_API UNSANITIZED int sigaltstack(const stack_t *restrict stack, stack_t *restrict old)
{
    int result = (int)syscall(SYS_sigaltstack, stack, old);
    if (result == 0 && stack && !(stack->ss_flags & SS_DISABLE))
        allow_signal_stacks();
    if (result == 0 && old && signal_stack && old->ss_sp == signal_stack)
        *old = (stack_t){.ss_flags = SS_DISABLE};
    return result;
}

/* ---- Starting a thread ---- */

typedef struct start {
    void *(*run)(void *);
    int (*run_c11)(void *); /* in place of `run` */
    void *argument;
    bool for_libem;
    atomic_bool *counted; /* if its starter waits for count_as_stack() */
} start;

static _Thread_local bool is_libems;

/* glibc calls exit() when this count of threads, which it exports for debuggers, falls to zero.
 * libem's threads are left out of it, so a main() that calls pthread_exit() works as usual. */
static atomic_uint *live_threads;

bool in_libem_thread(void)
{
    return is_libems;
}

/* At zero, exit() is under way, and the count must not fall to zero a second time. */
static void count_in(void)
{
    if (++*live_threads == 1)
        ++*live_threads;
}

static void *count_out_and_end(void *threads)
{
    *live_threads -= (unsigned)(uintptr_t)threads;
    return NULL;
}

/* If the program's last thread has ended meanwhile, a new one ends in its place. A thread of
 * libem's cannot call exit(), whose handlers may wait for it. */
static void count_out(unsigned threads)
{
    for (unsigned live = *live_threads; live != threads;)
        if (atomic_compare_exchange_weak(live_threads, &live, live - threads))
            return;
    pthread_t last;
    if (libc()->pthread_create(&last, NULL, count_out_and_end, (void *)(uintptr_t)threads) != 0)
        fail(STATUS_FAILED, "cannot start a thread to run the exit handlers");
}

static void end_thread(void *unused)
{
    (void)unused;
    remove_signal_stack();
    if (is_libems)
        count_in(); /* glibc is about to subtract it */
    is_libems = false;
}

static void *run_thread(void *given)
{
    start own = *(start *)given;
    if (own.counted) {
        count_as_stack();
        *own.counted = true;
    }
    if (!own.for_libem)
        allocate_thread_locals();
    is_libems = own.for_libem;
    emi_pages_unmap(given, sizeof own);
    add_signal_stack();
    void *result;
    pthread_cleanup_push(end_thread, NULL);
    result = own.run ? own.run(own.argument) : (void *)(intptr_t)own.run_c11(own.argument);
    pthread_cleanup_pop(true);
    return result;
}

/* glibc gives the address of a stack that was never set as its end, zero, less its size. */
static bool has_own_stack(const pthread_attr_t *attributes)
{
    void *lowest;
    size_t bytes;
    return pthread_attr_getstack(attributes, &lowest, &bytes) == 0 && (uintptr_t)lowest + bytes;
}

static int start_with(pthread_t *thread, const pthread_attr_t *asked, start *given)
{
    size_t bytes;
    pthread_attr_getstacksize(asked, &bytes);
    pthread_attr_t roomy = *asked; /* it only borrows what `asked` points to */
    if (!has_own_stack(asked))
        pthread_attr_setstacksize(
            &roomy, thread_stack_bytes(given->for_libem ? COMPILER_STACK_BYTES : bytes));
    int error = libc()->pthread_create(thread, &roomy, run_thread, given);
    return error == EAGAIN ? libc()->pthread_create(thread, asked, run_thread, given) : error;
}

/* The record is a page of its own, since free() would give each thread an arena of malloc's. */
static int start_thread(pthread_t *thread, const pthread_attr_t *asked, start what)
{
    if (!what.for_libem)
        end_single_thread();
    pthread_attr_t usual;
    if (pthread_getattr_default_np(&usual) != 0)
        return EAGAIN;
    start *given = emi_pages_map(sizeof what);
    if (given)
        *given = what;
    int error = given ? start_with(thread, asked ? asked : &usual, given) : EAGAIN;
    if (error)
        emi_pages_unmap(given, sizeof what);
    pthread_attr_destroy(&usual);
    return error;
}

/* The linker sends the calls of em-run itself here. */
__typeof__(pthread_create) __wrap_pthread_create;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    int saved_errno = errno;
    count_in();
    atomic_bool counted = !is_limited(RLIMIT_DATA);
    start what = {.run = run, .argument = argument, .for_libem = true};
    what.counted = counted ? NULL : &counted;
    errno = 0;
    int error = start_thread(thread, attributes, what);
    while (!error && !counted)
        sched_yield();
    count_out(error ? 1 : 2); /* our own count, and glibc's of the new thread */
    if (error && errno == ENOMEM)
        error = ENOMEM; /* glibc gives EAGAIN for every cause */
    errno = saved_errno;
    return error;
}

EM_API int pthread_create(pthread_t *restrict thread, const pthread_attr_t *restrict attributes,
                          void *(*run)(void *), void *restrict argument)
{
    return start_thread(thread, attributes, (start){.run = run, .argument = argument});
}

EM_API int thrd_create(thrd_t *thread, thrd_start_t run, void *argument)
{
    int error = start_thread(thread, NULL, (start){.run_c11 = run, .argument = argument});
    return !error ? thrd_success : error == ENOMEM ? thrd_nomem : thrd_error;
}

void prepare_threads(void)
{
    live_threads = dlsym(RTLD_DEFAULT, "__nptl_nthreads");
    if (!live_threads)
        fail(STATUS_FAILED, "this C library does not export its count of threads, as glibc does");
    enlarge_main_stack();
    add_signal_stack();
}
