/* First calls while the main thread holds malloc's lock, as a signal handler may find it.
 * malloc_stats() holds that lock while it prints.
 * no sanitizer: it needs libc's malloc */
#include "programs.h"

#include <malloc.h>

#define STEP(n)                                 \
    APART static uint64_t step##n(uint64_t sum) \
    {                                           \
        return churn(sum + (n), (n));           \
    }
#define CALL(n) step##n,
#define FOUR(each, n) each(n##1) each(n##2) each(n##3) each(n##4)
#define ALL(each) FOUR(each, 1) FOUR(each, 2) FOUR(each, 3) FOUR(each, 4) FOUR(each, 5)
ALL(STEP)
static uint64_t (*const volatile steps[])(uint64_t) = {ALL(CALL)};
static uint64_t sum;

/* The first line is about the main thread's arena. */
static ssize_t on_output(void *cookie, const char *text, size_t bytes)
{
    (void)cookie, (void)text;
    for (size_t i = sum ? SIZE_MAX : 0; i < sizeof steps / sizeof *steps; i++)
        sum = steps[i](sum);
    return (ssize_t)bytes;
}

int main(void)
{
    FILE *errors = stderr;
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = on_output});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    stderr = errors;
    show("sum", sum);
}
