#include "collectors/value/site.h"

uint64_t emi_site_empty(emi_cell *cell, uint64_t state)
{
    emi_value_table *table = emi_site_table(state);
    if (emi_site_note(cell) & EMI_NOTE_RESET)
        *emi_second_word(cell) &= ~(uint64_t)EMI_NOTE_RESET;
    if (table)
        emi_table_empty(table);
    return table ? state : 0;
}

void emi_values_reset_locked(em_profile *profile)
{
    for (size_t i = 0; i < emi_profile_key_count(profile); i++) {
        emi_cell *cell = emi_profile_cell(profile, i);
        uint64_t state;
        if (emi_site_try_lock(profile->collector->store, emi_common(cell), &state)) {
            if (emi_site_note(cell))
                *emi_second_word(cell) = 0;
            emi_site_unlock(emi_common(cell), emi_site_empty(cell, state));
        } else {
            emi_block_of(cell)->has_notes = true;
            *emi_second_word(cell) = EMI_NOTE_RESET;
        }
        emi_lane_set lanes;
        emi_chunk_marked(emi_block_of(cell)->chunk, &lanes);
        EMI_EACH_LANE (lane, &lanes)
            emi_clear(emi_in_lane(cell, lane));
    }
}

void emi_values_free_locked(em_profile *profile)
{
    for (size_t i = 0; i < emi_profile_key_count(profile); i++) {
        uint64_t state = emi_site_unlocked(*emi_common(emi_profile_cell(profile, i)));
        if (emi_site_table(state))
            emi_table_give_back(&profile->collector->store->tables, emi_site_table(state));
    }
}
