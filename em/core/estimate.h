/* Turns counts and measurements into the times that the policy weighs. */
#ifndef EMI_EM_CORE_ESTIMATE_H
#define EMI_EM_CORE_ESTIMATE_H

#include "em/core/job.h"

/* `job` is the one that the gauge already has, or NULL. */
em_policy_input emi_policy_input_locked(const emi_method *method, const emi_gauge *gauge,
                                        uint32_t tier, const em_job *job);

/* Whether the host has set the gauge's threshold, so that counts alone decide. */
bool emi_gauge_is_fixed_locked(const emi_method *method, const emi_gauge *gauge);

double emi_compile_ns_locked(const em_jit *jit, uint64_t size); /* expected; 0 if unknown */

/* A guess at the time of one call or loop iteration. */
double emi_pass_ns_locked(const emi_method *method, uint32_t tier);

/* Of the code of `tier`, over that of the tier below. */
double emi_speedup_locked(const emi_chain *chain, uint32_t tier);

/* Learns from the gauge's new counts, before the policy is asked about `tier`. */
void emi_learn_crossing_locked(const emi_method *method, emi_gauge *gauge, uint32_t tier);

/* Each learns from a job whose code is about to be installed. */
void emi_learn_cost_locked(const em_job *job);
void emi_learn_call_time_locked(const em_job *job);

#endif
