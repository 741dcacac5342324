/* From a site's samples to estimates with bounds. */
#include "base/arith.h"
#include "collectors/snapshot.h"
#include "collectors/value/site.h"

#include <math.h>

enum { SITE_READ_TRIES = 64, BOUND_SIGMAS = 3 };

typedef struct site_reading {
    uint64_t recorded;
    uint64_t unsampled; /* backlogs, and the intervals that are still running */
    size_t count;
    em_value_count *rows; /* `count` less the inherited error, and `high` with it */
} site_reading;

static void add_reading_row(site_reading *reading, uint64_t value, uint64_t count, uint64_t error)
{
    if (count > error)
        reading->rows[reading->count++] = (em_value_count){value, count - error, 0, count};
}

static void copy_rows(emi_value_table *copy, const emi_value_table *table)
{
    for (size_t row = 0; row < EM_MAX_VALUES; row++) {
        emi_poke(&copy->values[row], table->values[row]);
        emi_poke(&copy->counts[row], table->counts[row]);
        emi_poke(&copy->errors[row], table->errors[row]);
    }
}

static void read_lanes(const emi_cell *cell, site_reading *reading, emi_value_table *sum)
{
    emi_lane_set lanes;
    emi_chunk_marked(emi_block_of(cell)->chunk, &lanes);
    EMI_EACH_LANE (lane, &lanes) {
        const emi_cell *mine = emi_in_lane(cell, lane);
        uint64_t streak = emi_site_streak((const em_value_site *)mine);
        reading->unsampled += emi_sub_sat(emi_site_pending((const em_value_site *)mine), streak);
        reading->recorded += streak;
        if (streak)
            emi_table_add(sum, *emi_second_word(mine), streak);
    }
}

/* Returns false if a slow path was at work meanwhile. */
static bool read_site_once(const emi_cell *cell, site_reading *reading)
{
    const emi_cell *common = emi_common(cell);
    uint64_t seen = *common, note = emi_site_note(cell);
    uint64_t state = note & EMI_NOTE_RESET ? 0 : emi_site_unlocked(seen);
    const emi_value_table *table = emi_site_table(state);
    uint64_t recorded = table ? table->recorded : state >> EMI_SITE_COUNT_SHIFT;
    emi_value_table sum = {0};
    if (table)
        copy_rows(&sum, table);
    else if (recorded && !(state & EMI_SITE_VALUE_DIED))
        emi_table_add(&sum, *emi_second_word(common), recorded);
    reading->count = 0;
    reading->recorded = recorded;
    reading->unsampled = (table ? table->unsampled : 0) + (note >> EMI_NOTE_BACKLOG_SHIFT);
    read_lanes(cell, reading, &sum);
    for (size_t row = 0; row < EM_MAX_VALUES; row++)
        add_reading_row(reading, emi_peek(&sum.values[row]), emi_peek(&sum.counts[row]),
                        emi_peek(&sum.errors[row]));
    return seen != emi_site_locked(emi_block_of(cell)->collector->store, seen) && *common == seen &&
           (!table || table->recorded == recorded);
}

/* The variance that sampling adds to a count, per unit of p(1 - p): the sum of w(w - 1) over the
 * weights w. With intervals uniform about a mean m, each event adds 4m/3 at most. All of a value's
 * events may have come last, so m is the latest mean. */
static double sampling_variance(uint64_t total)
{
    if (total <= EMI_EXACT_EVENTS)
        return 0;
    double mean = (double)emi_min(total / EMI_EVENTS_PER_INTERVAL, EMI_LONGEST_MEAN_INTERVAL);
    return (double)total * mean * 4 / 3;
}

/* Wilson's interval, loosely: the second term covers values too rare to have been sampled. */
static uint64_t sampling_margin(uint64_t count, uint64_t total)
{
    double variance = sampling_variance(total), share = (double)count / (double)total;
    return BOUND_SIGMAS * (uint64_t)ceil(sqrt(variance * share * (1 - share))) +
           (uint64_t)(variance / (double)total * (BOUND_SIGMAS * BOUND_SIGMAS));
}

void emi_site_read(const em_profile *profile, size_t rank, em_value_counts *out,
                   em_value_count *top)
{
    site_reading reading = {.rows = top};
    for (int i = 0; i < SITE_READ_TRIES; i++)
        if (read_site_once(emi_profile_cell(profile, rank), &reading))
            break;
    /* Unsampled events are estimated to be like the rest, and bounded as if they could be anything.
     * The rows of a site that stayed locked may be ahead of `recorded`. */
    uint64_t recorded = 0;
    for (size_t i = 0; i < reading.count; i++)
        recorded += top[i].count;
    recorded = emi_max(recorded, reading.recorded);
    uint64_t total = recorded + reading.unsampled, unknown = total;
    for (em_value_count *row = top; row < top + reading.count; row++) {
        uint64_t least = row->count, most = emi_min(row->high, recorded);
        row->count = emi_min(emi_scale_sat(least, total, recorded), unknown);
        unknown -= row->count;
        row->low = emi_min(emi_sub_sat(least, sampling_margin(least, recorded)), row->count);
        row->high = emi_min(most + reading.unsampled + sampling_margin(most, recorded), total);
    }
    for (size_t i = 1; i < reading.count; i++)
        emi_values_insert(top, i, top[i]);
    *out = (em_value_counts){emi_profile_key(profile, rank),
                             emi_profile_kind(profile, rank),
                             total,
                             unknown,
                             reading.count,
                             top};
}
