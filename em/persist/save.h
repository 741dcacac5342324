/* The calls between the files that save profiles, and those that the manager makes. */
#ifndef EMI_EM_PERSIST_SAVE_H
#define EMI_EM_PERSIST_SAVE_H

#include "em/persist/warm.h"

/* ---- save_fork.c ---- */

/* The counts that a forked child began with, which are its parent's to save. */
typedef struct emi_inheritance emi_inheritance;

/* For the manager, in a child that has only the forking thread, with no lock held. */
void emi_save_forked(em_manager *manager);

/* The store's hook: a reset leaves nothing of the parent's to subtract. */
void emi_save_resetting(em_manager *manager, const em_profile *profile);

/* `*out` is NULL if there has been no fork. Fails if there was no memory at the fork. */
em_status emi_inheritance_of(em_manager *manager, const emi_inheritance **out);

/* Takes an unamended snapshot of one profile, less what `inheritance` holds of it, if anything. */
em_status emi_own_snapshot(const emi_inheritance *inheritance, const em_profile *profile,
                           em_snapshot **out);
uint64_t emi_own_ticks(const emi_inheritance *inheritance, const em_method *method, uint64_t ticks);

/* ---- save_capture.c ---- */

/* Packs the record of a method's live profiles and history, or nothing if it has neither. */
em_status emi_capture_pack(em_manager *manager, const em_method *method, emi_packer *out);

/* Adds such a record to `saved`. */
em_status emi_capture_add(em_saved *saved, const em_method *method, emi_span record);

/* ---- save.c ---- */

/* Adds the records of the methods that have been reclaimed since em_manager_autosave(), and counts
 * them. A method is among them if its emi_method_kept() is from 1 to `*count`. */
em_status emi_autosave_add_freed(em_manager *manager, em_saved *saved, uint64_t *count);

/* ---- access.c ---- */

em_status emi_access_add_logged(em_manager *manager, em_saved *saved);

#endif
