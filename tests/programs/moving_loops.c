/* Frames that move between versions of their code while they loop, as --stress makes them do every
 * few iterations. */
#include "programs.h"

#include <alloca.h>
#include <setjmp.h>

typedef float quad __attribute__((vector_size(16)));
typedef struct pair {
    double real;
    long whole;
} pair;

APART static uint64_t touch(uint64_t *cell, long step)
{
    return *cell = mix(*cell, (uint64_t)step);
}

/* Values of many types are live, in a nest whose phase changes halfway. */
APART static pair many_live_values(long steps)
{
    long double wide = 1;
    __int128 huge = 3;
    quad lanes = {1, 2, 3, 4};
    _Bool odd = 0;
    uint64_t cells[4] = {0};
    unsigned char small = 7;
    for (long i = 0; until(i, steps); i++) {
        for (long k = 0; k < (i < steps / 2 ? 1 : i % 5); k++) {
            huge = huge * 3 % ((__int128)1 << 100) + touch(&cells[k % 4], i) % 7;
            odd = !odd;
        }
        wide += odd ? 0.5L : 0.25L;
        lanes = i % 64 ? lanes + (quad){1, 0, 2, 0} : lanes * 0;
        small = (unsigned char)(small * 5 + odd);
    }
    return (pair){(double)wide + lanes[0] + lanes[2],
                  (long)((huge >> 70 ^ cells[3]) % 1000003) + small};
}

/* The code of these two loops has something in its own frame that later iterations need. */
APART static uint64_t keeps_a_jump_buffer(long steps)
{
    static jmp_buf back;
    volatile uint64_t sum = 0;
    volatile long i = 0;
    for (uint64_t cell = 0; until(i, steps); i++, cell = 0) {
        if (i % 1000 == 0)
            if (setjmp(back))
                continue;
        sum += touch(&cell, i);
        if (i % 1000 == 700)
            longjmp(back, 1);
    }
    return sum;
}

APART static uint64_t keeps_its_allocations(long steps)
{
    uint64_t first = 1, *last = &first, sum = 0;
    for (long i = 0; until(i, steps); i++) {
        if (i % 1000 == 0) {
            uint64_t *next = alloca(sizeof *next);
            *next = *last;
            last = next;
        }
        sum += touch(last, i);
    }
    return sum;
}

/* Each link of a chain of tail calls loops. If every frame that moved stayed, the stack would grow.
 */
enum { LINKS = 20000 };
static uint64_t chained;
static const char *lowest;

APART static void note_depth(void)
{
    const char *here = __builtin_frame_address(0);
    lowest = !lowest || here < lowest ? here : lowest;
}

APART static uint64_t pong(long left);

APART static uint64_t ping(long left)
{
    for (long i = 0; i < 8 + left % 8; i++)
        touch(&chained, i);
    note_depth();
    return left ? pong(left - 1) : chained;
}

APART static uint64_t pong(long left)
{
    until(left, LINKS);
    return ping(left);
}

int main(void)
{
    pair result = many_live_values(HOT);
    printf("%.2f %ld\n", result.real, result.whole);
    show("setjmp", keeps_a_jump_buffer(HOT));
    show("alloca", keeps_its_allocations(HOT));
    show("chain", ping(LINKS));
    /* A sanitizer turns tail calls into plain ones. */
#if defined(__OPTIMIZE__) && !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
    if ((const char *)__builtin_frame_address(0) - lowest > 1 << 18)
        puts("the stack grew");
#endif
}
