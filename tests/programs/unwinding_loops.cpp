/* Loops that move up between a landing pad and the choice of its handler, and straight after a call
 * that may throw. link: stdc++ */
#include "programs.h"

namespace
{
volatile long length = HOT;

struct apple {
};
struct pear {
};
struct plum {
};

template <typename fruit> APART void toss(bool really)
{
    if (really)
        throw fruit();
}

struct slow_to_leave {
    __attribute__((always_inline)) ~slow_to_leave()
    {
        for (long i = 0; until(i, length); i++)
            continue;
    }
};

/* The first block gives the types other numbers than they have in the second alone. */
APART const char *name_the_fruit()
{
    try {
        toss<apple>(length == 0);
    } catch (apple &) {
        return "early apple";
    } catch (pear &) {
        return "early pear";
    }
    try {
        const slow_to_leave guard;
        toss<plum>(length != 0);
    } catch (plum &) {
        return "plum";
    } catch (pear &) {
        return "pear";
    } catch (...) {
        return "something else";
    }
    return "nothing";
}

APART uint64_t seed_of(long round)
{
    toss<apple>(round < 0);
    return mix(1, static_cast<uint64_t>(round));
}

APART uint64_t loop_after_a_call()
{
    uint64_t sum = 0;
    try {
        for (long round = 0; round < length / HOT * 3; round++) {
            long i = 0;
            const uint64_t seed = seed_of(round);
            do
                sum = mix(sum, seed);
            while (until(++i, length));
        }
    } catch (...) {
        return 0;
    }
    return sum;
}
} // namespace

int main()
{
    puts(name_the_fruit());
    show("after a call", loop_after_a_call());
}
