/* Recursion that fits in the stack with the small frames of optimised code, and starts in tier 0.
 * native: optimised */
#include "descend.h"

#include <pthread.h>
#include <sys/resource.h>

static void *use_half_of_the_stack(void *what)
{
    struct rlimit stack;
    getrlimit(RLIMIT_STACK, &stack);
    show("limit", stack.rlim_cur);
    show(what, descend((stack.rlim_cur <= 8 << 20 ? stack.rlim_cur : 2 << 20) / 2048));
    return NULL;
}

int main(void)
{
    pthread_t thread;
    use_half_of_the_stack("main");
    pthread_create(&thread, NULL, use_half_of_the_stack, "thread");
    pthread_join(thread, NULL);
}
