/* Restores what earlier runs learnt besides counts: which loops were hot, which guards failed, and
 * what compiles cost. Knowledge that runs no longer confirm is given up. */
#ifndef EMI_EM_PERSIST_RESTORE_H
#define EMI_EM_PERSIST_RESTORE_H

#include "collectors/saved/records.h"
#include "em/explain.h"

/* Each takes the manager's lock, and `record` fits the method. Without memory, the method learns
 * for itself. */

/* For a method that has been registered. */
void emi_restore_method(em_method *method, const emi_method_record *record);

/* For each profile that it has or gets. */
void emi_restore_profile(em_profile *profile, const emi_method_record *record);

/* Gives each JIT the costs that were saved under its name. */
void emi_restore_costs(em_manager *manager, const em_saved *saved);

/* Adds the section that says for how many runs `record` has gone unconfirmed. Takes no lock. */
void emi_gather_ages(const emi_method_record *record, const emi_outcome *outcome,
                     emi_sections *sections);

#endif
