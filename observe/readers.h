/* Lets a writer learn that no thread still uses what it has unpublished.
 *
 * Each thread has a record, and keeps in it the epoch at which it began reading, or zero. A writer
 * unpublishes, advances the epoch, and is done once no record holds an older one. That is right if
 * a reader's store to its record is visible before it loads the published data. A fenced reader
 * sees to that itself; for a plain one the writer does, by making every thread execute a barrier.
 *
 * Records are shared by all observers. They are claimed without a lock or the heap, and are taken
 * back from threads that the kernel no longer knows, so a thread needs no hook at either end. */
#ifndef EMI_OBSERVE_READERS_H
#define EMI_OBSERVE_READERS_H

#include "observe/sparse.h"

#include <em/events.h>

typedef struct emi_reader {
    /* `now` is the epoch, and only its thread writes it. `next` is one that has been reached, for
     * plain readers to use; a writer that they hold up refreshes it. */
    _Alignas(64) em_delivery delivery;
    atomic_int thread; /* the kernel's id, or 0 while free */
    uint32_t index;    /* dense; set by the thread that claims the record */
} emi_reader;

/* Until a thread has claimed a record, this is a stand-in that has no thread. */
static inline emi_reader *emi_this_reader(void)
{
    return (emi_reader *)em_this_delivery;
}

/* Call before anything is published to readers, outside a signal handler. */
void emi_readers_init(void);

typedef struct emi_reading {
    emi_reader *reader; /* NULL if the system had no page for it */
    uint64_t outer;
} emi_reading;

/* A section that lasts until the enclosing block is left, by an exception too. Sections nest, and
 * are safe in a signal handler. These are fenced; em_event_deliver()'s are plain. */
#define EMI_READING(name) __attribute__((cleanup(emi_read_end))) emi_reading name = emi_read_begin()
emi_reading emi_read_begin(void);
void emi_read_end(const emi_reading *reading);

bool emi_is_reading(void);

/* For data that only fenced readers use: what was unpublished before the advance is free once the
 * epoch that it returned has passed. */
uint64_t emi_epoch_advance(void);
bool emi_epoch_passed(uint64_t epoch);

/* Waits for every section that has begun, plain ones included. The caller is in none. */
em_status emi_readers_wait(void);

/* The calling thread's item of `table`, from inside a callback; NULL if there is no page for it. An
 * item passes from a dead thread to the next one that claims its record. */
static inline void *emi_reader_item(emi_sparse *table, size_t item_bytes)
{
    return emi_sparse_make(table, emi_this_reader()->index, item_bytes);
}

#endif
