/* The built-in policies. They read nothing but their input. */
#ifndef EMI_EM_POLICY_POLICY_H
#define EMI_EM_POLICY_POLICY_H

#include <em/policy.h>

em_decision emi_policy_stress(const em_policy_input *input);

#endif
