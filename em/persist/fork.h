/* The counts that a forked child began with, which are its parent's to save. */
#ifndef EMI_EM_PERSIST_FORK_H
#define EMI_EM_PERSIST_FORK_H

#include "collectors/saved/section.h"
#include "em/core/manager.h"

typedef struct emi_inheritance emi_inheritance;

/* `*out` is NULL if there has been no fork. Fails if there was no memory at the fork. */
em_status emi_inheritance_of(em_manager *manager, const emi_inheritance **out);

/* Takes an unamended snapshot of one profile, less what `inheritance` holds of it, if anything. */
em_status emi_own_snapshot(const emi_inheritance *inheritance, const em_profile *profile,
                           em_snapshot **out);
uint64_t emi_own_ticks(const emi_inheritance *inheritance, const em_method *method, uint64_t ticks);

/* The same for the sections that were gathered of a method, or with NULL of the whole run. */
void emi_own_sections_pack(const emi_inheritance *inheritance, const em_method *method,
                           emi_sections *sections, emi_packer *out);

#endif
