/* While __libc_single_threaded is set, std::shared_ptr counts without atomic instructions. libem's
 * threads clear glibc's flag, so the program has its own. */
#include "single_thread.h"

#include "libc.h"
#include "messages.h"

#include <string.h>

static char is_single = 1;

void offer_single_thread(em_llvm *engine)
{
    require(em_llvm_define(engine, "__libc_single_threaded", &is_single));
}

/* Only the first call writes, when no other thread can be reading. */
void end_single_thread(void)
{
    if (is_single)
        is_single = 0;
}

/* These can lead to glibc's pthread_create() and past em-run's, as RTLD_NEXT and RTLD_DEEPBIND do.
 */
void note_import(const char *name)
{
    static const char *const loaders[] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};
    for (size_t i = 0; i < sizeof loaders / sizeof *loaders; i++)
        if (strcmp(name, loaders[i]) == 0)
            end_single_thread();
}

/* ---- glibc starts the threads of these functions without going through pthread_create() ---- */

EM_API int timer_create(clockid_t clock, struct sigevent *restrict event, timer_t *restrict timer)
{
    if (event && event->sigev_notify == SIGEV_THREAD)
        end_single_thread();
    return libc()->timer_create(clock, event, timer);
}

#define STARTS_THREADS(name, arguments, ...) \
    EM_API int name(__VA_ARGS__)             \
    {                                        \
        end_single_thread();                 \
        return libc()->name arguments;       \
    }

STARTS_THREADS(aio_fsync, (how, request), int how, struct aiocb *request)
STARTS_THREADS(aio_fsync64, (how, request), int how, struct aiocb64 *request)
STARTS_THREADS(aio_read, (request), struct aiocb *request)
STARTS_THREADS(aio_read64, (request), struct aiocb64 *request)
STARTS_THREADS(aio_write, (request), struct aiocb *request)
STARTS_THREADS(aio_write64, (request), struct aiocb64 *request)
STARTS_THREADS(getaddrinfo_a, (mode, list, count, event), int mode, struct gaicb *list[], int count,
               struct sigevent *event)
STARTS_THREADS(lio_listio, (mode, list, count, event), int mode, struct aiocb *const list[],
               int count, struct sigevent *event)
STARTS_THREADS(lio_listio64, (mode, list, count, event), int mode, struct aiocb64 *const list[],
               int count, struct sigevent *event)
STARTS_THREADS(mq_notify, (queue, event), mqd_t queue, const struct sigevent *event)
