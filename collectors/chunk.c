/* A plain count has no slow path, so only the kernel knows whether a thread has written its lane of
 * a chunk. A survey asks it, at a cost of some microseconds. That pays for a lane whose thread has
 * gone, since the answer lasts; for a bulk read; and when there are very many threads. Otherwise a
 * reader simply reads every lane that is held.
 *
 * Why no count is missed: a reader copies the held set first, and then looks at the releases. So a
 * lane that was written earlier is in that set, or shows as given up since the last survey. */
#include "collectors/chunk.h"

#include "base/call.h"
#include "base/os.h"
#include "base/page_map.h"
#include "collectors/collector.h"

#include <errno.h>
#include <unistd.h>

enum {
    /* The header, with room to align what follows, then the index and the common words. */
    FRONT_BYTES = 2 * EMI_BLOCK_BYTES + 2 * EMI_LANE_STRIDE,
    FEW_LANES = 8, /* are quicker to read than to ask about, even in bulk */
    MANY_LANES = 64,
    RECENT_NS = 50 * 1000 * 1000
};

static _Thread_local uint64_t bulk_began_ns;

static char *chunk_lane(const emi_chunk *chunk, size_t lane)
{
    return chunk->cells + lane * EMI_LANE_STRIDE;
}

/* The pages begin closed, or mlockall() in the host would make every one of them resident. */
static emi_chunk *map_sparse(size_t lanes)
{
    size_t bytes = FRONT_BYTES + lanes * EMI_LANE_STRIDE;
    emi_chunk *chunk = emi_pages_reserve(bytes);
    if (chunk && emi_pages_open(chunk, FRONT_BYTES)) {
        chunk->cells = (char *)chunk + FRONT_BYTES - (uintptr_t)chunk % EMI_BLOCK_BYTES;
        chunk->pages.start = chunk->cells;
        chunk->pages.lanes = lanes;
        if (emi_lane_pages_add(&chunk->pages))
            return chunk;
    }
    emi_pages_unmap(chunk, bytes);
    return NULL;
}

emi_chunk *emi_chunk_map(void)
{
    emi_chunk *chunk;
    size_t lanes;
    do {
        lanes = emi_lanes_capacity();
        chunk = map_sparse(lanes);
    } while (!chunk && (emi_lanes_shrink() || emi_lanes_capacity() < lanes));
    if (!chunk)
        return NULL;
    chunk->written[0] = 1;
    chunk->releases = emi_lanes_releases();
    /* A core dump that goes to a pipe would spell out all the zeros. */
    size_t dumped = EMI_FIRST_PRIVATE_LANE + EMI_LEAST_PRIVATE_LANES;
    emi_pages_never_dump(chunk_lane(chunk, dumped), (lanes - dumped) * EMI_LANE_STRIDE);
    return chunk;
}

void emi_chunk_unmap(emi_chunk *chunk)
{
    emi_lane_pages_remove(&chunk->pages);
    emi_pages_unmap(chunk, FRONT_BYTES + chunk->pages.lanes * EMI_LANE_STRIDE);
}

void emi_chunk_discard(emi_chunk *chunk, char *block_cells)
{
    emi_lane_set lanes;
    emi_chunk_counted(chunk, EMI_READ_RECENT, &lanes);
    emi_pages_zero(block_cells - EMI_LANE_STRIDE, EMI_BLOCK_BYTES);
    EMI_EACH_LANE (lane, &lanes)
        emi_pages_zero(block_cells + lane * EMI_LANE_STRIDE, EMI_BLOCK_BYTES);
}

void emi_chunk_wipe(emi_chunk *chunk)
{
    emi_pages_zero(chunk->cells - EMI_LANE_STRIDE, (1 + chunk->pages.lanes) * EMI_LANE_STRIDE);
}

void emi_chunk_marked(const emi_chunk *chunk, emi_lane_set *out)
{
    out->words = (emi_lanes_used() + 63) / 64;
    for (size_t word = 0; word < out->words; word++)
        out->bits[word] = chunk->written[word];
}

static void mark_written(void *context, const char *start, const char *end)
{
    emi_chunk *chunk = context;
    for (size_t lane = (size_t)(start - chunk->cells) / EMI_LANE_STRIDE;
         chunk_lane(chunk, lane) < end; lane++)
        emi_chunk_mark(chunk, lane);
}

/* Where the kernel does not answer, a lane that could have been written counts as written. */
static void survey_chunk(emi_chunk *chunk)
{
    EMI_CALL;
    int saved_errno = errno;
    uint64_t now_ns = emi_now_ns();
    emi_lane_set held, known;
    emi_lanes_held(&held);
    size_t end = emi_lanes_used();
    emi_chunk_marked(chunk, &known);
    int pagemap = emi_page_map_open();
    for (size_t first = 0; first < end; first++) {
        /* The page tables of known lanes are slow to walk, so a long stretch of them is skipped. */
        size_t stop = first;
        for (size_t lane = first; lane < end && lane < stop + FEW_LANES; lane++)
            stop = emi_lane_is_in(&known, lane) ? stop : lane + 1;
        if (stop > first &&
            !emi_page_map_written(pagemap, chunk_lane(chunk, first), chunk_lane(chunk, stop),
                                  EMI_LANE_STRIDE, mark_written, chunk))
            for (size_t lane = first; lane < stop; lane++)
                if (emi_lane_is_in(&held, lane) || emi_lane_released_at(lane) > chunk->releases)
                    emi_chunk_mark(chunk, lane);
        first = stop;
    }
    if (pagemap >= 0)
        close(pagemap);
    chunk->surveyed_ns = now_ns;
    errno = saved_errno;
}

/* Marks the first few lanes unasked, so that a program with few threads never needs a survey. */
static bool has_unknown_releases(emi_chunk *chunk, uint64_t since)
{
    emi_lane_set known;
    emi_chunk_marked(chunk, &known);
    for (size_t lane = EMI_FIRST_PRIVATE_LANE, used = emi_lanes_used(); lane < used; lane++) {
        if (emi_lane_is_in(&known, lane) || emi_lane_released_at(lane) <= since)
            continue;
        if (lane >= EMI_FIRST_PRIVATE_LANE + FEW_LANES)
            return true;
        emi_chunk_mark(chunk, lane);
    }
    return false;
}

static bool is_survey_stale(const emi_chunk *chunk, emi_precision precision)
{
    if (precision == EMI_READ_RECENT)
        return chunk->surveyed_ns + RECENT_NS <= emi_now_ns();
    return precision == EMI_READ_FRESH || !bulk_began_ns || chunk->surveyed_ns <= bulk_began_ns;
}

void emi_chunk_counted(emi_chunk *chunk, emi_precision precision, emi_lane_set *out)
{
    emi_lanes_held(out);
    uint64_t releases = emi_lanes_releases(), settled = chunk->releases;
    size_t unknown = 0;
    for (size_t word = 0; word < out->words; word++)
        for (uint64_t bits = out->bits[word] & ~chunk->written[word]; bits; bits &= bits - 1)
            unknown++;
    bool leaves_out =
        unknown > (bulk_began_ns && precision != EMI_READ_FRESH ? FEW_LANES : MANY_LANES);
    if ((settled != releases && has_unknown_releases(chunk, settled)) ||
        (leaves_out && is_survey_stale(chunk, precision)))
        survey_chunk(chunk);
    if (settled != releases)
        chunk->releases = releases;
    for (size_t word = 0; word < out->words; word++)
        out->bits[word] = chunk->written[word] | (leaves_out ? 0 : out->bits[word]);
}

bool emi_bulk_begin(bool wanted)
{
    if (!wanted || bulk_began_ns)
        return false;
    bulk_began_ns = emi_now_ns();
    return true;
}

void emi_bulk_end(const bool *began)
{
    if (*began)
        bulk_began_ns = 0;
}
