#include "em/policy/policy.h"
#include "base/arith.h"

#include <math.h>

/* Heat is a sum of quotients, so an exact threshold may come out a hair short. */
#define POLICY_SLACK 1e-9

/* The work to do before the next try. Jitter spreads out methods that failed together, and is too
 * small to make any wait shorter than the one before. */
static double policy_backoff(const em_policy_input *input)
{
    enum { MOST_DOUBLINGS = 48 };
    uint64_t setbacks = (uint64_t)input->failures + input->deopts;
    return setbacks ? ldexp(1 + input->jitter / 2, (int)emi_min(setbacks, MOST_DOUBLINGS)) : 0;
}

em_decision em_policy_default(const em_policy_input *input)
{
    if (!input)
        return (em_decision){INFINITY, 0};
    double cost = 1, load = 1;
    if (input->size_reference > 0 && input->method_size > input->size_reference)
        cost = pow(input->method_size / input->size_reference, input->size_exponent);
    if (input->queue_load > 0 && input->compilers > 0)
        load += floor(input->queued / (input->queue_load * input->compilers));

    /* The queue may drain meanwhile, so never wait out a high threshold in one step. */
    double until_hot = fmin(cost * load - input->heat, fmax(cost, input->heat / 2));
    double wait = fmax(until_hot, cost * policy_backoff(input) - input->work);

    /* A frame is stuck in a hot loop, and only code for that site can help it. */
    double urgency = input->site == EM_SITE_NONE ? 1 : 2;
    return (em_decision){wait - POLICY_SLACK, urgency * input->heat / cost};
}

/* The thresholds are tiny already; this varies them by method. */
em_decision emi_policy_stress(const em_policy_input *input)
{
    const double spread = 8;
    double needed = 1 + floor(input->jitter * spread) + policy_backoff(input);
    return (em_decision){needed - input->work - POLICY_SLACK, input->jitter};
}
