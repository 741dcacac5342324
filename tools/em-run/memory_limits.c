#include "memory_limits.h"

#include "libc.h"

#include <em/base.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

typedef struct memory_limit {
    __rlimit_resource_t resource;
    int column;       /* of /proc/self/statm, which counts the pages that it limits */
    rlim_t allowance; /* the bytes in use when the program first set it, or 0 */
    struct rlimit asked, applied;
} memory_limit;

enum { LIMITS = 2 };

static memory_limit limits[LIMITS] = {{.resource = RLIMIT_AS, .column = 0},
                                      {.resource = RLIMIT_DATA, .column = 5}};

static rlim_t bytes_in_use(const memory_limit *limit)
{
    char text[256] = "", *at = text;
    int file = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC);
    syscall(SYS_read, file, text, sizeof text - 1); /* read() would be a cancellation point */
    syscall(SYS_close, file);
    rlim_t pages = 0;
    for (int i = 0; i <= limit->column; i++)
        pages = strtoull(at, &at, 10);
    return pages * (rlim_t)getpagesize();
}

static int exchange(const memory_limit *limit, const struct rlimit *wanted, struct rlimit *old)
{
    return (int)syscall(SYS_prlimit64, 0, limit->resource, wanted, old);
}

static bool is_equal(struct rlimit a, struct rlimit b)
{
    return a.rlim_cur == b.rlim_cur && a.rlim_max == b.rlim_max;
}

/* Another process may have changed it, or `limit` may describe a child of vfork(). */
static bool is_in_force(const memory_limit *limit, struct rlimit values)
{
    struct rlimit now;
    return limit->allowance && exchange(limit, NULL, &now) == 0 && is_equal(now, values);
}

static rlim_t raised(rlim_t bytes, rlim_t allowance, rlim_t ceiling)
{
    if (bytes >= ceiling)
        return bytes;
    return allowance < ceiling - bytes ? bytes + allowance : ceiling;
}

static int apply(memory_limit *limit, struct rlimit asked)
{
    struct rlimit now;
    exchange(limit, NULL, &now);
    rlim_t allowance = limit->allowance ? limit->allowance : bytes_in_use(limit);
    struct rlimit applied = {raised(asked.rlim_cur, allowance, now.rlim_max),
                             raised(asked.rlim_max, allowance, now.rlim_max)};
    if (exchange(limit, asked.rlim_cur > asked.rlim_max ? &asked : &applied, NULL) != 0)
        return -1;
    *limit = (memory_limit){limit->resource, limit->column, allowance, asked, applied};
    return 0;
}

static int exchange_as_asked(memory_limit *limit, const struct rlimit *wanted, struct rlimit *old)
{
    struct rlimit before = limit->asked;
    if (!is_in_force(limit, limit->applied))
        exchange(limit, NULL, &before);
    if (wanted && !is_equal(*wanted, before) && apply(limit, *wanted) != 0)
        return -1;
    if (old)
        *old = before;
    return 0;
}

void lower_limits_for_exec(void)
{
    for (const memory_limit *limit = limits; limit < limits + LIMITS; limit++)
        if (is_in_force(limit, limit->applied))
            exchange(limit, &limit->asked, NULL);
}

void raise_limits_after_exec(void)
{
    int saved_errno = errno;
    for (memory_limit *limit = limits; limit < limits + LIMITS; limit++)
        if (is_in_force(limit, limit->asked))
            apply(limit, limit->asked);
    errno = saved_errno;
}

bool is_limited(__rlimit_resource_t resource)
{
    struct rlimit limit;
    return syscall(SYS_prlimit64, 0, resource, NULL, &limit) != 0 ||
           limit.rlim_cur != RLIM_INFINITY;
}

/* The linker sends the calls of em-run itself here. Counters and jemalloc map far more than they
 * touch, which under a limit on data would take the program's room. Memory that is marked as
 * growing down does not count as data. */
__typeof__(mmap) __wrap_mmap, __real_mmap;

void *__wrap_mmap(void *place, size_t bytes, int access, int flags, int file, off_t offset)
{
    if (!place && (flags & ~MAP_NORESERVE) == (MAP_PRIVATE | MAP_ANONYMOUS) &&
        is_limited(RLIMIT_DATA))
        flags |= MAP_GROWSDOWN;
    return __real_mmap(place, bytes, access, flags, file, offset);
}

/* ---- In place of libc's. On x86-64, the names that end in 64 are the same functions. ---- */

__attribute__((weak)) void __sanitizer_print_stack_trace(void);

/* A sanitizer sets limits as it starts, and cannot run under these two. */
EM_API UNSANITIZED int prlimit(pid_t process, enum __rlimit_resource resource,
                               const struct rlimit *wanted, struct rlimit *old)
{
    for (memory_limit *limit = limits; limit < limits + LIMITS; limit++)
        if (limit->resource == resource && (!process || process == getpid()) &&
            !__sanitizer_print_stack_trace)
            return exchange_as_asked(limit, wanted, old);
    return (int)syscall(SYS_prlimit64, process, resource, wanted, old);
}

EM_API UNSANITIZED int getrlimit(__rlimit_resource_t resource, struct rlimit *old)
{
    return prlimit(0, resource, NULL, old);
}

EM_API UNSANITIZED int setrlimit(__rlimit_resource_t resource, const struct rlimit *wanted)
{
    return prlimit(0, resource, wanted, NULL);
}

EM_API UNSANITIZED int prlimit64(pid_t process, enum __rlimit_resource resource,
                                 const struct rlimit64 *wanted, struct rlimit64 *old)
{
    return prlimit(process, resource, (const struct rlimit *)wanted, (struct rlimit *)old);
}

EM_API UNSANITIZED int getrlimit64(__rlimit_resource_t resource, struct rlimit64 *old)
{
    return prlimit64(0, resource, NULL, old);
}

EM_API UNSANITIZED int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *wanted)
{
    return prlimit64(0, resource, wanted, NULL);
}
