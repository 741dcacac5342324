/* An allocator that counts what is live and can fail any one allocation. */
#ifndef TESTS_SUPPORT_TEST_ALLOCATOR_H
#define TESTS_SUPPORT_TEST_ALLOCATOR_H

#include <em/base.h>

#include <stdatomic.h>
#include <stdlib.h>

typedef struct test_allocator {
    em_allocator hook;
    atomic_long calls;
    atomic_long live;
    atomic_long failing_call; /* counted from 1; 0 for none */
} test_allocator;

static inline void *test_allocate(void *context, size_t bytes)
{
    test_allocator *allocator = context;
    if (++allocator->calls == allocator->failing_call)
        return NULL;
    allocator->live++;
    return malloc(bytes);
}

static inline void test_release(void *context, void *memory)
{
    ((test_allocator *)context)->live--;
    free(memory);
}

static inline void test_allocator_init(test_allocator *allocator, long failing_call)
{
    *allocator = (test_allocator){
        {sizeof(em_allocator), allocator, test_allocate, test_release}, 0, 0, failing_call};
}

#endif
