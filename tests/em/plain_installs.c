/* An invalidation that comes while another thread is inside `install` for the same method. */
#include "tests/support/check.h"

#include <em/em.h>

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

static char optimized;
static _Atomic(void *) installed;
static sem_t arrived, opened;

static void *compile(void *context, em_job *job)
{
    (void)context, (void)job;
    return &optimized;
}

static void install(void *context, em_method *method, uint32_t site, void *code)
{
    (void)context, (void)method, (void)site;
    installed = code;
    if (code) {
        sem_post(&arrived);
        sem_wait(&opened);
        for (int i = 0; i < 1000; i++) /* a caller that did not wait would get ahead */
            sched_yield();
    }
}

static void *request(void *method)
{
    em_method_request(method, EM_TIER_TOP, EM_URGENCY_NOW);
    return NULL;
}

int main(void)
{
    em_manager *manager;
    em_jit *jit;
    em_method *method;
    sem_init(&arrived, 0, 0);
    sem_init(&opened, 0, 0);
    CHECK_OK(em_manager_create(&(em_host){.size = sizeof(em_host), .install = install}, &manager));
    CHECK_OK(em_jit_register(manager, &(em_jit_desc){.size = sizeof(em_jit_desc)}, &jit));
    CHECK_OK(
        em_jit_register(manager, &(em_jit_desc){sizeof(em_jit_desc), .compile = compile}, &jit));
    CHECK_OK(em_method_register(
        manager, &(em_method_desc){sizeof(em_method_desc), .handle = &optimized}, &method));
    pthread_t thread;
    pthread_create(&thread, NULL, request, method);
    sem_wait(&arrived);
    CHECK_OK(em_method_invalidate(method, EM_VERSION_ALL, EM_SITE_NONE, NULL));
    CHECK(installed == &optimized);
    em_manager_pause(manager);
    sem_post(&opened);
    em_manager_await_installs(manager);
    CHECK(installed == NULL);
    pthread_join(thread, NULL);
    em_manager_await_installs(NULL);
    em_manager_destroy(manager);
}
