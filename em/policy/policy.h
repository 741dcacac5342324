/* The built-in policies. They read nothing but their input. */
#ifndef EMI_EM_POLICY_POLICY_H
#define EMI_EM_POLICY_POLICY_H

#include <em/policy.h>

/* The two sides of the default policy's decision. */
typedef struct emi_balance {
    double saving_ns, price_ns;
} emi_balance;

/* Both are zero where counts alone decide. */
emi_balance emi_policy_balance(const em_policy_input *input);

em_decision emi_policy_stress(const em_policy_input *input);

#endif
