/* Recursion that fits, once optimised, in the stack that its thread asked for.
 * native: optimised
 * no thread sanitizer: it does not see thrd_join(), and aborts when the id is used again */
#include "descend.h"

#include <pthread.h>
#include <threads.h>

enum { STACK_BYTES = 1 << 20 };

static void *use_half_of_the_stack(void *unused)
{
    show("sum", descend(STACK_BYTES / 2048));
    return unused;
}

static void *check_place(void *lowest)
{
    show("on the given stack",
         (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest < STACK_BYTES);
    return NULL;
}

static int negate(void *number)
{
    return -*(int *)number;
}

int main(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    size_t bytes;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &bytes);
    show("default size", bytes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_create(&thread, &attributes, use_half_of_the_stack, NULL);
    pthread_join(thread, NULL);

    static _Alignas(4096) char stack[STACK_BYTES];
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    pthread_create(&thread, &attributes, check_place, stack);
    pthread_join(thread, NULL);

    int number = 7;
    thrd_create(&thread, negate, &number);
    thrd_join(thread, &number);
    printf("result %d\n", number);
}
