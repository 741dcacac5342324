/* Loops that move up inside a try block, a handler and a destructor that runs during unwinding; a
 * throwing virtual call that is promoted; a static whose constructor throws; and terminate().
 * link: stdc++ */
#include "programs.h"

#include <exception>
#include <unistd.h>

namespace
{
uint64_t trail;

struct worker {
    virtual ~worker() = default;
    virtual uint64_t step(long i) const
    {
        if (i == HOT - 7)
            throw i;
        return static_cast<uint64_t>(i) * 3;
    }
};

struct fussy : worker {
    uint64_t step(long i) const override
    {
        if (i % 1000 == 0)
            throw "fussy";
        return 1;
    }
};

struct slow_to_leave {
    ~slow_to_leave()
    {
        for (long i = 0; until(i, HOT); i++)
            trail = mix(trail, static_cast<uint64_t>(std::uncaught_exceptions()));
    }
};

APART uint64_t in_every_part(const worker *volatile &current, const worker &other)
{
    uint64_t sum = current->step(1), before = current->step(2);
    try {
        const slow_to_leave guard;
        for (long i = 0; until(i, HOT); i++)
            sum = mix(sum, current->step(i) + before);
    } catch (long at) {
        for (long i = 0; until(i, HOT); i++) {
            current = i == HOT - 5000 ? &other : current;
            try {
                sum += current->step(i);
            } catch (const char *text) {
                sum = mix(sum, static_cast<uint64_t>(text[0] + at));
            }
        }
        trail ^= sum;
        throw;
    }
    return 0;
}

struct reluctant {
    explicit reluctant(long i)
    {
        if (i < HOT * 3 / 4 && i % 64 == 0)
            throw 1;
    }
};

APART void initialise(long i)
{
    if (i % 64 == 0) {
        static const reluctant once(i);
        trail++;
    }
}

APART void promises(const worker &one) noexcept // NOLINT(bugprone-exception-escape): the point
{
    for (long i = 0; until(i, HOT); i++)
        trail += one.step(i);
}

void report()
{
    show("terminated", trail);
    fflush(stdout);
    _exit(5);
}
} // namespace

int main()
{
    const worker plain;
    const fussy other;
    const worker *volatile current = &plain;
    try {
        in_every_part(current, other);
    } catch (...) {
        show("rethrown", trail);
    }
    for (long i = 0; until(i, HOT); i++) {
        try {
            initialise(i);
        } catch (...) {
            trail = mix(trail, 2);
        }
    }
    std::set_terminate(report);
    promises(plain);
}
