/* Holds the mock's compiles until a test lets them go. */
#ifndef TESTS_EM_GATE_H
#define TESTS_EM_GATE_H

#include "tests/support/check.h"
#include "tests/support/mock_host.h"

#include <semaphore.h>

typedef struct gate {
    sem_t arrived, opened;
    atomic_int to_hold;
} gate;

static inline void gate_init(gate *held, int compiles)
{
    CHECK(sem_init(&held->arrived, 0, 0) == 0 && sem_init(&held->opened, 0, 0) == 0);
    held->to_hold = compiles;
}

static inline void gate_wait(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* For `in_compile`, with the gate as `test`. */
static inline bool gate_hold(mock_host *host, em_job *job)
{
    (void)job;
    gate *held = host->options.test;
    if (held->to_hold-- > 0) {
        sem_post(&held->arrived);
        gate_wait(&held->opened);
    }
    return true;
}

#endif
