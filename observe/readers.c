#include "observe/readers.h"

#include "base/error.h"
#include "base/os.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Alignas(64) _Atomic uint64_t emi_epoch = 1;
_Thread_local emi_reader *emi_this_reader __attribute__((tls_model("initial-exec")));

static emi_sparse all_readers;

/* Records in use at which the next claim first looks for dead threads. */
static _Atomic uint32_t readers_sweep_at = 8;

static emi_reader *reader_at(uint32_t index)
{
    return emi_sparse_peek(&all_readers, index, sizeof(emi_reader));
}

static bool thread_is_dead(int thread)
{
    return thread && tgkill(getpid(), thread, 0) != 0 && errno == ESRCH;
}

/* The next sweep waits until the records have doubled, so a claim costs O(1) system calls. */
static void sweep_readers(uint32_t used)
{
    uint32_t live = 0;
    for (uint32_t i = 0; i < used; i++) {
        emi_reader *reader = reader_at(i);
        int thread = reader->thread;
        /* Loading the epoch pairs with the dead thread's last store, and so acquires its items. */
        if (thread_is_dead(thread) && reader->epoch == 0)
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
            return reader;
        }
    }
    return NULL;
}

emi_reader *emi_reader_claim(void)
{
    int saved_errno = errno, thread = gettid();
    emi_reader *reader = claim_reader_below(readers_sweep_at, thread);
    if (!reader) {
        sweep_readers(all_readers.used);
        reader = claim_reader_below(UINT32_MAX, thread);
    }
    errno = saved_errno;
    return emi_this_reader = reader;
}

static void keep_only_this_reader(void)
{
    for (uint32_t i = 0; i < all_readers.used; i++) {
        emi_reader *reader = reader_at(i);
        reader->thread = reader == emi_this_reader ? gettid() : 0;
        if (reader != emi_this_reader)
            reader->epoch = 0;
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
    emi_reading reading = {emi_this_reader ? emi_this_reader : emi_reader_claim(), 0};
    if (reading.reader) {
        reading.outer = atomic_load_explicit(&reading.reader->epoch, memory_order_relaxed);
        atomic_store(&reading.reader->epoch, reading.outer ? reading.outer : emi_epoch);
    }
    return reading;
}

void emi_read_end(emi_reading reading)
{
    /* Pairs with the loads in emi_epoch_passed(). */
    if (reading.reader)
        atomic_store_explicit(&reading.reader->epoch, reading.outer, memory_order_release);
}

uint64_t emi_epoch_advance(void)
{
    return atomic_fetch_add(&emi_epoch, 1) + 1;
}

static bool reader_is_behind(emi_reader *reader, uint64_t epoch)
{
    uint64_t began = reader->epoch;
    return began != 0 && began < epoch;
}

bool emi_epoch_passed(uint64_t epoch)
{
    for (uint32_t i = 0; i < all_readers.used; i++)
        if (reader_is_behind(reader_at(i), epoch))
            return false;
    return true;
}

static bool ask_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

em_status emi_readers_wait(void)
{
    uint64_t epoch = emi_epoch_advance();
    if (!ask_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ||
        !ask_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        return emi_fail(EM_ERR_SYSTEM, "membarrier: %s", strerror(errno));
    for (uint32_t i = 0; i < all_readers.used; i++) {
        emi_reader *reader = reader_at(i);
        while (reader_is_behind(reader, epoch) && !thread_is_dead(reader->thread))
            nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
    }
    return EM_OK;
}
