/* What saving needs to know of a warm start. A method that goes straight to a tier without probes
 * counts nothing, so a save hands on the loaded records that the run relied on or never met. */
#ifndef EMI_EM_PERSIST_WARM_H
#define EMI_EM_PERSIST_WARM_H

#include "collectors/saved/records.h"
#include "em/core/plugin.h"
#include "em/explain.h"

/* Immutable, but for the flags. */
typedef struct emi_warm {
    emi_plugin plugin;
    em_manager *manager;
    em_saved *saved;
    atomic_bool relied_on[]; /* by record: a method that has been freed relied on it to the end */
} emi_warm;

typedef struct emi_warm_match {
    emi_method_record record;
    size_t index;
    bool relied_on; /* the run has not yet learned better */
} emi_warm_match;

/* What tells a method's record from its namesakes': its checksum, or that of its first edges. */
uint32_t emi_record_checksum(const em_method *method);

/* NULL unless a profile is loaded. */
emi_warm *emi_warm_of(em_manager *manager);

/* False if the method has no loaded record, or one for another body. */
bool emi_warm_find(const emi_warm *warm, const em_method *method, const emi_outcome *outcome,
                   emi_warm_match *match);

#endif
