/* A pure function gives one answer in every tier, whether or not its products are fused. Which
 * answer depends on the level of optimisation, natively too, so only the changes are printed. */
#include "programs.h"

static volatile double x = 0.1, y = 0.7;

#define FUSING(name, expression)                                              \
    APART __attribute__((target("fma"))) static double name(void)             \
    {                                                                         \
        _Pragma("clang fp contract(fast)") double a = x, b = x, c = y, d = y; \
        double product = a * d, other = b * c;                                \
        return expression;                                                    \
    }
FUSING(difference, product - other)
FUSING(sum, -other + product)
FUSING(subtracted, 0.07 - product)
FUSING(shared, (product - other) * product)

/* Once this is inlined its arguments are constants, which LLVM folds with one rounding. */
static double cross(double a, double b, double c, double d)
{
    return a * d - b * c;
}

APART static double folded(void)
{
    return cross(0.1, 0.1, 0.7, 0.7);
}

static void count_changes(const char *name, double (*function)(void))
{
    double first = function();
    uint64_t changes = 0;
    for (long i = 0; until(i, HOT); i++)
        changes += function() != first;
    show(name, changes);
    show("near zero", first > -1e-16 && first < 1e-16);
}

int main(void)
{
    count_changes("folded", folded);
    if (!__builtin_cpu_supports("fma")) {
        puts("skipped the rest: this processor cannot fuse");
        return 0;
    }
    count_changes("difference", difference);
    count_changes("sum", sum);
    count_changes("subtracted", subtracted);
    count_changes("shared", shared);
}
