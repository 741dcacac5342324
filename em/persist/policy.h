/* The policy's sections of a saved profile: what it has learnt, and the recording. */
#ifndef EMI_EM_PERSIST_POLICY_H
#define EMI_EM_PERSIST_POLICY_H

#include "collectors/saved/section.h"
#include "em/core/method.h"

void emi_recording_finish(em_manager *manager); /* before a save */

/* The method has its `tiering`. */
void emi_gather_activity_locked(emi_method *method, emi_sections *sections);
void emi_gather_policy_locked(em_manager *manager, emi_sections *sections);

/* Gives each JIT the costs that were saved under its name. */
void emi_costs_load(em_manager *manager, const em_saved *saved);

#endif
