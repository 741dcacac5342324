/* The policy: a pure function that is asked at each crossing whether to compile.
 *
 * Activity is measured in thresholds. A method that has been entered 1.5 times its collector's
 * entry threshold, or has looped 1.5 times its backedge threshold, has a heat of 1.5. */
#ifndef EM_POLICY_H
#define EM_POLICY_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

#define EM_SITE_NONE UINT32_MAX /* the whole method, or no guard in particular */

typedef struct em_policy_input {
    size_t size;
    const em_method *method;
    uint32_t method_size;
    uint32_t tier; /* that it would be compiled for */
    uint32_t site; /* the loop or side exit, or EM_SITE_NONE */

    uint64_t entries, backedges; /* the profile's; for a site, `backedges` is its own count */
    double heat; /* since the last change of tier or setback, halved each `decay` period */
    double rate; /* heat gained per second between the last two crossings, or 0 */
    double work; /* as `heat`, without decay */

    uint32_t failures; /* compiles that failed in a row */
    uint32_t deopts;   /* invalidations not yet forgiven */
    double jitter;     /* in [0, 1); drawn again at each setback */

    uint32_t queued;    /* other jobs that are waiting */
    uint32_t compilers; /* threads that compile; at least 1 */

    double size_reference, size_exponent, queue_load; /* the settings of those names */

    /* Measured where the host allows it, and otherwise estimated. */
    double spent_ns;      /* the time that `work` took */
    double frame_ns;      /* for a site: what one frame spends there; INFINITY if it is stuck */
    double compile_ns;    /* what this compile would take; 0 while nothing is known */
    double speedup;       /* of its code, over the code that is running */
    double patience;      /* the setting */
    uint32_t spare_cores; /* on which it could be compiled without slowing the program */
    bool fixed;           /* the host has set the threshold, so counts alone are to decide */
} em_policy_input;

typedef struct em_decision {
    /* At most 0 to compile now. Otherwise the heat to gain before the policy is asked again, or
     * INFINITY for never. */
    double wait;

    /* The highest goes first. While a job waits, the policy is asked again as the heat grows, and
     * only this field is used. */
    double priority;
} em_decision;

/* The built-in policy, which docs/policy.md sets out.
 * Owner:   nothing changes hands.
 * Threads: any.
 * Errors:  none; NULL is never compiled. */
EM_API em_decision em_policy_default(const em_policy_input *input);

#ifdef __cplusplus
}
#endif

#endif
