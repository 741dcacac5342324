/* From a running manager to a saved profile. */
#ifndef EMI_EM_PERSIST_CAPTURE_H
#define EMI_EM_PERSIST_CAPTURE_H

#include "collectors/saved/records.h"
#include "em/core/manager.h"

/* Packs the record of a method's live profiles and history, or nothing if it has neither. */
em_status emi_capture_pack(em_manager *manager, const em_method *method, emi_packer *out);

/* Adds such a record to `saved`. */
em_status emi_capture_add(em_saved *saved, const em_method *method, emi_span record);

/* As em_saved_capture(), given the methods that have been reclaimed. `add_freed` adds their records
 * and counts them: a method is among them if its `saved_as` is from 1 to `*count`. */
em_status emi_capture(em_manager *manager,
                      em_status (*add_freed)(em_manager *manager, em_saved *saved, uint64_t *count),
                      em_saved **out);

#endif
