/* The host's demands on one method: its code, a tier, an invalidation. */
#ifndef EMI_EM_CONTROL_H
#define EMI_EM_CONTROL_H

#include "em/core/manager.h"

/* As a request with EM_URGENCY_IDLE, for `tier` or the highest open one below it, and nothing for
 * tier 0. The lowest rank goes first. */
em_status emi_method_request_warm(em_method *method, uint32_t tier, uint64_t rank);

#endif
