/* A local's address goes to code that is not inlined, which keeps it in one way or another. A loop
 * then changes the local through that pointer, and must see the change. */
#include "programs.h"

#include <stdarg.h>
#include <string.h>

static long spare;
long *kept = &spare;

APART static void only_write(long *local)
{
    *local += 2;
}

APART static void store(long *local)
{
    kept = local;
}

APART static void pass_on(long *local)
{
    long *other = local + 1;
    store(other - 1);
}

APART static long *give_back(long *local)
{
    return local;
}

APART static void store_result(long *local)
{
    kept = give_back(local);
}

APART static void as_number(long *local)
{
    static volatile uintptr_t number;
    number = (uintptr_t)local;
    kept = (long *)number; // NOLINT(performance-no-int-to-ptr)
}

APART static void as_bytes(long *local)
{
    memcpy((void *)&kept, (const void *)&local, sizeof local);
}

APART static void from_list(int count, ...)
{
    va_list list;
    va_start(list, count);
    kept = va_arg(list, long *);
    va_end(list);
}

APART static void after_recursion(long *local, long *other, int depth)
{
    if (depth)
        after_recursion(other, local, depth - 1);
    else
        kept = other;
}

#define LENDER(name, ...)                                  \
    APART static uint64_t name(long call)                  \
    {                                                      \
        long local = call;                                 \
        kept = &spare;                                     \
        __VA_ARGS__;                                       \
        uint64_t sum = 0;                                  \
        for (long *through = kept, i = 0; i < 300; i++) {  \
            *through += i;                                 \
            sum = i % 7 ? mix(sum, (uint64_t)local) : sum; \
        }                                                  \
        return sum;                                        \
    }

enum { CALLS = 4000 };

LENDER(by_none, only_write(&local))
LENDER(by_store, store(&local))
LENDER(by_callee, pass_on(&local))
LENDER(by_result, kept = give_back(&local))
LENDER(by_inner_result, store_result(&local))
LENDER(by_number, as_number(&local))
LENDER(by_bytes, as_bytes(&local))
LENDER(by_list, from_list(1, &local))
LENDER(by_recursion, after_recursion(&local, &spare, 1 + 2 * (int)(call & 1)))
LENDER(by_cold_code, if (call > CALLS - 9) pass_on(&local), spare = (long)churn(1, call))

int main(void)
{
    uint64_t (*const volatile lenders[])(long) = {
        by_none,   by_store, by_callee, by_result,    by_inner_result,
        by_number, by_bytes, by_list,   by_recursion, by_cold_code};
    for (size_t k = 0; k < sizeof lenders / sizeof *lenders; k++) {
        uint64_t sum = 0;
        for (long call = 0; until(call, CALLS); call++)
            sum = mix(sum, lenders[k](call));
        show("sum", sum);
    }
}
