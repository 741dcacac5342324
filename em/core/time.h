/* The CPU time that a method has spent in each of its tiers and versions. */
#ifndef EMI_EM_CORE_TIME_H
#define EMI_EM_CORE_TIME_H

#include "em/core/method.h"

typedef struct emi_time {
    uint32_t tier;
    uint32_t version; /* EM_VERSION_ALL if it is not known */
    uint64_t ns;
    uint64_t calls;   /* that entry polls counted, or that the host reported */
    uint64_t samples; /* the additions that `ns` is the sum of; counted by emi_time_add_locked() */
} emi_time;

/* The method has its `tiering`. Without memory, the time is lost. */
void emi_time_add_locked(emi_method *method, emi_time time);

/* The sum for a tier, or EM_TIER_NONE for all; and for a version, or EM_VERSION_ALL. */
emi_time emi_time_locked(const emi_method *method, uint32_t tier, uint32_t version);

#endif
