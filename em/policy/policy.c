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

static em_decision policy_by_counts(const em_policy_input *input)
{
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

/* The method is expected to run for as long again as it lately has. A compile on a spare core does
 * not stop the program, but it keeps the worker from the next method. */
emi_balance emi_policy_balance(const em_policy_input *input)
{
    const double price_on_spare_core = 0.005;
    if (input->size < sizeof *input || input->fixed ||
        !(input->compile_ns > 0 && input->spent_ns > 0 && input->speedup > 1 && input->work > 0))
        return (emi_balance){0, 0};
    return (emi_balance){input->spent_ns * input->heat / input->work * (1 - 1 / input->speedup),
                         input->compile_ns * input->patience *
                             (input->spare_cores ? price_on_spare_core : 1)};
}

em_decision em_policy_default(const em_policy_input *input)
{
    if (!input)
        return (em_decision){INFINITY, 0};
    em_decision by_counts = policy_by_counts(input);
    emi_balance balance = emi_policy_balance(input);
    if (balance.price_ns <= 0)
        return by_counts;

    double saving_per_heat = input->spent_ns * (1 - 1 / input->speedup) / input->work;
    double break_even = balance.price_ns / saving_per_heat;
    double wait = fmax(break_even - input->heat, break_even * policy_backoff(input) - input->work);

    /* Frames that end soon are served by the method's own code, at their next call. */
    if (input->site != EM_SITE_NONE && input->frame_ns < balance.price_ns)
        wait = INFINITY;

    /* The estimates may change meanwhile, so never wait long in one step. */
    wait = fmin(wait, fmax(1, input->heat / 2));
    double urgency = input->site == EM_SITE_NONE ? 1 : 2;
    return (em_decision){fmax(by_counts.wait, wait - POLICY_SLACK),
                         urgency * balance.saving_ns / input->compile_ns};
}

/* The thresholds are tiny already; this varies them by method. */
em_decision emi_policy_stress(const em_policy_input *input)
{
    const double spread = 8;
    double needed = 1 + floor(input->jitter * spread) + policy_backoff(input);
    return (em_decision){needed - input->work - POLICY_SLACK, input->jitter};
}
