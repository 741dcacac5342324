/* Other ways to leave a frame: cancellation, pthread_exit() and swapcontext(); and backtrace(). */
#include "programs.h"

#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>

static void clean_up(void *text)
{
    puts(text);
}

APART static void leave_late(long step, int cancel)
{
    if (step < HOT - 1)
        return;
    if (!cancel)
        pthread_exit(NULL);
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void *work(void *cancel)
{
    pthread_cleanup_push(clean_up, cancel ? "cancelled" : "exited");
    for (long i = 0; until(i, HOT); i++)
        leave_late(i, cancel != NULL);
    pthread_cleanup_pop(0);
    return NULL;
}

static ucontext_t consumer, producer;
static uint64_t produced;

static void produce(void)
{
    for (long i = 0;; i++) {
        produced = mix(produced, (uint64_t)i);
        if (i % 100 == 0)
            swapcontext(&producer, &consumer);
    }
}

APART static uint64_t frames_below(int depth)
{
    void *frames[64];
    return depth ? mix(frames_below(depth - 1), 0) : backtrace(frames, 64) > 4;
}

__attribute__((always_inline)) static inline void *caller(void)
{
    return __builtin_return_address(0);
}

APART static int shares_its_caller(void)
{
    return caller() == __builtin_return_address(0);
}

int main(void)
{
    show("same caller", (uint64_t)shares_its_caller());
    for (int cancel = 0; cancel < 2; cancel++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, work, cancel ? &thread : NULL);
        pthread_join(thread, &result);
        show("was cancelled", result == PTHREAD_CANCELED);
    }

    static char stack[64 * 1024];
    getcontext(&producer);
    producer.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&producer, produce, 0);
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT / 20); i++) {
        swapcontext(&consumer, &producer);
        sum = mix(sum, produced + frames_below(3));
    }
    show("consumed", sum);
}
