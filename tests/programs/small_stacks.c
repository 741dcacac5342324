/* First calls and hot loops on stacks that are far too small for a compiler. */
#include "programs.h"

#include <pthread.h>
#include <ucontext.h>

enum { STACK_BYTES = 32 * 1024 };
static ucontext_t caller, coroutine;
static uint64_t yielded;

APART static uint64_t first_called_on_a_thread(uint64_t value)
{
    return churn(value, 5L * HOT);
}

APART static uint64_t first_called_in_a_coroutine(uint64_t value)
{
    return churn(value, 1000);
}

static void *work(void *result)
{
    *(uint64_t *)result = first_called_on_a_thread(1);
    return NULL;
}

static void generate(void)
{
    for (;;) {
        yielded = first_called_in_a_coroutine(yielded);
        swapcontext(&coroutine, &caller);
    }
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    uint64_t result = 0;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_create(&thread, &attributes, work, &result);
    pthread_join(thread, NULL);
    show("thread", result);

    static char stack[STACK_BYTES];
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&coroutine, generate, 0);
    for (int i = 0; i < 2000; i++)
        swapcontext(&caller, &coroutine);
    show("coroutine", yielded);
}
