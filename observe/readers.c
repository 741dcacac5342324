#include "observe/readers.h"

#include "base/error.h"
#include "base/os.h"

#include <errno.h>
#include <time.h>

/* It looks busy, which sends em_event_deliver() to the slow path. */
static emi_reader no_reader = {.delivery.now = 1};

_Thread_local em_delivery *em_this_delivery = &no_reader.delivery;

static _Atomic uint64_t current_epoch = 1;
static emi_sparse all_readers;

/* Records in use at which the next claim first looks for dead threads. */
static _Atomic uint32_t readers_sweep_at = 8;

static emi_reader *reader_at(uint32_t index)
{
    return emi_sparse_peek(&all_readers, index, sizeof(emi_reader));
}

static uint64_t reader_epoch(const emi_reader *reader)
{
    return __atomic_load_n(&reader->delivery.now, __ATOMIC_SEQ_CST);
}

static void refresh_reader(emi_reader *reader)
{
    /* Pairs with the load in em_event_deliver(). */
    __atomic_store_n(&reader->delivery.next, current_epoch, __ATOMIC_RELEASE);
}

/* The next sweep waits until the records have doubled, so a claim costs O(1) system calls. */
static void sweep_readers(uint32_t used)
{
    uint32_t live = 0;
    for (uint32_t i = 0; i < used; i++) {
        emi_reader *reader = reader_at(i);
        int thread = reader->thread;
        /* Loading the epoch pairs with the dead thread's last store, and so acquires its items. */
        if (emi_thread_has_ended(thread) && reader_epoch(reader) == 0)
            atomic_compare_exchange_strong(&reader->thread, &thread, 0);
        else
            live++;
    }
    if (live * 2 > readers_sweep_at)
        readers_sweep_at = live * 2;
}

static emi_reader *claim_reader_below(uint32_t limit, int thread)
{
    for (uint32_t i = 0; i < limit; i++) {
        emi_reader *reader = emi_sparse_make(&all_readers, i, sizeof *reader);
        int nobody = 0;
        if (!reader)
            break;
        if (!reader->thread && atomic_compare_exchange_strong(&reader->thread, &nobody, thread)) {
            reader->index = i;
            refresh_reader(reader);
            return reader;
        }
    }
    return NULL;
}

__attribute__((cold)) static emi_reader *claim_reader(void)
{
    int saved_errno = errno, thread = emi_thread_id();
    emi_reader *reader = claim_reader_below(readers_sweep_at, thread);
    if (!reader) {
        sweep_readers(all_readers.used);
        reader = claim_reader_below(UINT32_MAX, thread);
    }
    errno = saved_errno;
    if (reader)
        em_this_delivery = &reader->delivery;
    return reader;
}

static void keep_only_this_reader(void)
{
    for (uint32_t i = 0; i < all_readers.used; i++) {
        emi_reader *reader = reader_at(i);
        reader->thread = reader == emi_this_reader() ? emi_thread_id() : 0;
        if (reader != emi_this_reader())
            reader->delivery.now = 0;
    }
}

static void watch_readers_across_fork(void)
{
    pthread_atfork(NULL, NULL, keep_only_this_reader);
}

void emi_readers_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_readers_across_fork);
}

emi_reading emi_read_begin(void)
{
    emi_reading reading = {emi_this_reader() != &no_reader ? emi_this_reader() : claim_reader(), 0};
    if (reading.reader) {
        reading.outer = reader_epoch(reading.reader);
        __atomic_store_n(&reading.reader->delivery.now,
                         reading.outer ? reading.outer : current_epoch, __ATOMIC_SEQ_CST);
    }
    return reading;
}

void emi_read_end(const emi_reading *reading)
{
    /* Pairs with the load in reader_epoch(). */
    if (reading->reader)
        __atomic_store_n(&reading->reader->delivery.now, reading->outer, __ATOMIC_RELEASE);
}

bool emi_is_reading(void)
{
    return emi_this_reader() != &no_reader && reader_epoch(emi_this_reader()) != 0;
}

uint64_t emi_epoch_advance(void)
{
    return atomic_fetch_add(&current_epoch, 1) + 1;
}

static bool reader_is_behind(emi_reader *reader, uint64_t epoch)
{
    uint64_t began = reader_epoch(reader);
    if (began == 0 || began >= epoch)
        return false;
    bool seen_before = __atomic_load_n(&reader->delivery.next, __ATOMIC_RELAXED) > began;
    refresh_reader(reader);
    if (!seen_before || !emi_thread_has_ended(reader->thread))
        return true;
    /* It ended in a callback, under a caller that was compiled without cleanups. */
    __atomic_compare_exchange_n(&reader->delivery.now, &began, 0, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return false;
}

bool emi_epoch_passed(uint64_t epoch)
{
    for (uint32_t i = 0; i < all_readers.used; i++)
        if (reader_is_behind(reader_at(i), epoch))
            return false;
    return true;
}

em_status emi_readers_wait(void)
{
    uint64_t epoch = emi_epoch_advance();
    EMI_TRY(emi_fence_all_threads());
    for (uint32_t i = 0; i < all_readers.used; i++) {
        emi_reader *reader = reader_at(i);
        while (reader_is_behind(reader, epoch))
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    return EM_OK;
}
