/* Which sections a save writes. <em/sections.h> gives their columns. */
#ifndef EMI_EM_PERSIST_SECTIONS_H
#define EMI_EM_PERSIST_SECTIONS_H

#include "collectors/saved/section.h"
#include "em/core/manager.h"

/* Each takes the manager's lock. A sum counts from the manager's creation, even in a forked child.
 */
void emi_gather_method_sections(const em_method *method, emi_sections *sections);
void emi_gather_run_sections(em_manager *manager, emi_sections *sections);

#endif
