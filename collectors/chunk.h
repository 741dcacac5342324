/* A chunk is one mapping that holds every lane of some cells, each at one stride from the last:
 *
 *     header     emi_chunk
 *     index      [block][block][block][block]    whose cells these are
 *     common     [block][block][block][block]    two words per cell, for all lanes; only libem's
 *     lane 0     [block][block][block][block]    the addresses that the JIT is given
 *     lane 1...  [block][block][block][block]    one per thread
 *
 * Only written pages are resident. The chunk knows which lanes have been written, so that readers
 * can leave out the rest. */
#ifndef EMI_COLLECTORS_CHUNK_H
#define EMI_COLLECTORS_CHUNK_H

#include "collectors/lanes.h"

#include <stdatomic.h>

enum { EMI_BLOCK_BYTES = 64 * 1024, EMI_CHUNK_BLOCKS = EMI_LANE_STRIDE / EMI_BLOCK_BYTES };

typedef struct emi_chunk {
    char *cells; /* immutable; lane 0, aligned to a block */
    emi_lane_pages pages;
    _Atomic uint64_t written[EMI_LANE_WORDS]; /* only grows; may hold a lane that is all zero */
    _Atomic uint64_t releases;    /* `written` is right about the lanes given up until then */
    _Atomic uint64_t surveyed_ns; /* and about all that was written before this time */
    unsigned blocks_taken;        /* its owner's lock */
} emi_chunk;

/* NULL without address space. */
emi_chunk *emi_chunk_map(void);
void emi_chunk_unmap(emi_chunk *chunk);

/* Returns the memory of a block whose cells are all zero to the system. */
void emi_chunk_discard(emi_chunk *chunk, char *block_cells);

/* Zeroes the common words and every lane, at a cost that follows the pages in use. */
void emi_chunk_wipe(emi_chunk *chunk);

/* A slow path calls this before it writes anything in its lane. */
static inline void emi_chunk_mark(emi_chunk *chunk, size_t lane)
{
    if (__builtin_expect(!(chunk->written[lane / 64] & emi_lane_bit(lane)), 0))
        chunk->written[lane / 64] |= emi_lane_bit(lane);
}

/* The lanes known to be written. That is all those with a limit or a value site's countdown. */
void emi_chunk_marked(const emi_chunk *chunk, emi_lane_set *out);

typedef enum emi_precision {
    EMI_READ_FRESH, /* all that has been written, even within a bulk read: for whoever clears it */
    EMI_READ_EXACT,
    EMI_READ_RECENT /* with very many threads, may miss a lane first written in the last 50 ms */
} emi_precision;

/* The lanes that may hold counts. Takes no lock, and keeps errno. */
void emi_chunk_counted(emi_chunk *chunk, emi_precision precision, emi_lane_set *out);

#endif
