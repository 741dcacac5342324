/* Nine calls in ten never come back, and neither arm after them is taken more for that. */
#include <setjmp.h>

static jmp_buf back;
static volatile int never, sink;

__attribute__((noinline)) static void mostly_jump(int round)
{
    if (round % 10)
        longjmp(back, 1);
}

__attribute__((noinline)) static void after_call(int round)
{
    mostly_jump(round);
    if (never)
        mostly_jump(0);
    else
        sink++;
    mostly_jump(0);
    if (!never)
        sink++;
    else
        mostly_jump(0);
}

int main(void)
{
    for (volatile int round = 0; round < 1000; round++)
        if (!setjmp(back))
            after_call(round);
}
