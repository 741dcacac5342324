/* A method's profiles, once they are made: finding their counters, resetting and freeing them. */
#ifndef EMI_COLLECTORS_PROFILE_H
#define EMI_COLLECTORS_PROFILE_H

#include "collectors/store.h"

static inline emi_cell **emi_profile_runs(em_profile *profile)
{
    return profile->has_layout ? profile->layout->runs : &profile->cells;
}

/* Each also takes a profile that is only partly made. `spares` is as for emi_cells_free(). */
void emi_profile_free_cells_locked(em_profile *profile, emi_spares *spares);
void emi_profile_free_memory(em_profile *profile);

#endif
