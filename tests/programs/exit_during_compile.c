/* One thread exits just as a large function has grown hot, while another is still running it. */
#include "programs.h"

#include <pthread.h>
#include <stdatomic.h>

#define FOUR(x) x x x x
static atomic_long calls;
static volatile uint64_t cells[16];

APART static void large(uint64_t sum)
{
    FOUR(FOUR(FOUR(FOUR(if (sum & 4) cells[sum % 16] = sum; sum = mix(sum, cells[3]);))))
    calls++;
}

static void *run_for_ever(void *unused)
{
    for (uint64_t i = 0;; i++)
        large(i);
    return unused;
}

static void *leave(void *unused)
{
    while (calls < HOT / 20) {
    }
    puts("leaving");
    exit(7);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, leave, NULL);
    run_for_ever(NULL);
}
