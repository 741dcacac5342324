#include "jit_iface/llvm/threads/fork_gate.h"

#include "base/os.h"

#include <limits.h>
#include <stdatomic.h>

enum { CLOSED = 1 << 30 };

static _Atomic uint32_t gate; /* counts the threads inside, and lets in no more once it is closed */
static _Thread_local unsigned holds;

static void sleep_at_gate(uint32_t seen)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    emi_futex_wait(&gate, seen, UINT64_MAX);
    pthread_setcancelstate(state, NULL);
}

void emi_forks_hold(void)
{
    if (holds++)
        return;
    for (;;) {
        uint32_t seen = gate;
        if (seen & CLOSED)
            sleep_at_gate(seen);
        else if (atomic_compare_exchange_weak(&gate, &seen, seen + 1))
            return;
    }
}

void emi_forks_release(void)
{
    if (!--holds && --gate == CLOSED)
        emi_futex_wake(&gate, INT_MAX);
}

void emi_fork_gate_drain(uint64_t deadline_ns)
{
    enum { PERIOD_NS = 1000000 };
    for (uint32_t seen; (seen = gate) % CLOSED > (holds > 0) && emi_now_ns() < deadline_ns;)
        emi_futex_wait(&gate, seen, emi_now_ns() + PERIOD_NS);
}

void emi_fork_gate_close(void)
{
    for (uint32_t seen = gate |= CLOSED; seen != CLOSED; seen = gate)
        sleep_at_gate(seen);
}

void emi_fork_gate_open(void)
{
    gate = 0;
    emi_futex_wake(&gate, INT_MAX);
}
