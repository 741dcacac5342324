/* The access log under threads: exact counts while its table grows and entries are reused. */
#include "tests/support/check.h"

#include <em/em.h>

#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 6, SHARED = 3000, ROUNDS = 6 };

static em_manager *manager;
static em_access_kind *kind;
static pthread_barrier_t start;
static atomic_uint asked;

/* Subjects are numbers, and those past the shared ones are all "private". */
static em_access_naming name_number(void *context, const void *subject, char *name, size_t capacity)
{
    (void)context;
    if ((uintptr_t)subject >= SHARED)
        snprintf(name, capacity, "private");
    else if (asked++ < SHARED / 2)
        return EM_ACCESS_NOT_READY;
    else
        snprintf(name, capacity, "%u", (unsigned)(uintptr_t)subject);
    return EM_ACCESS_NAMED;
}

static void *touch(void *argument)
{
    uintptr_t thread = (uintptr_t)argument;
    pthread_barrier_wait(&start);
    if (thread == THREADS)
        em_access_suppress();
    for (uintptr_t i = 0; i < (uintptr_t)ROUNDS * SHARED; i++) {
        const void *own = (void *)(SHARED + i * (THREADS + 1) + thread);
        em_access_log(kind, (void *)((i + thread * 7) % SHARED), EM_ACCESS_READ);
        if (i % 10)
            continue;
        em_access_log(kind, own, EM_ACCESS_WRITE);
        if (i % 500 == 0)
            em_access_flush(manager);
        em_access_forget(kind, own);
    }
    return NULL;
}

static void check_count(void *seen, const em_access_count *count)
{
    bool shared = *count->name != 'p';
    CHECK_EQ(count->order, (*(size_t *)seen)++);
    CHECK_EQ(count->reads, shared ? THREADS * ROUNDS : 0);
    CHECK_EQ(count->writes, shared ? 0 : THREADS * ROUNDS * SHARED / 10);
}

int main(void)
{
    CHECK_OK(em_manager_create(NULL, &manager));
    em_access_desc desc = {.size = sizeof desc, .name = "number", .name_subject = name_number};
    CHECK_OK(em_access_declare(manager, &desc, &kind));
    em_access_enable(kind, true);

    pthread_t threads[THREADS + 1];
    pthread_barrier_init(&start, NULL, THREADS + 1);
    for (uintptr_t i = 0; i <= THREADS; i++)
        pthread_create(&threads[i], NULL, touch, (void *)i);
    for (size_t i = 0; i <= THREADS; i++)
        pthread_join(threads[i], NULL);

    size_t seen = 0;
    CHECK_OK(em_access_visit(manager, check_count, &seen));
    CHECK_EQ(seen, SHARED + 1);
    em_manager_destroy(manager);
    return 0;
}
