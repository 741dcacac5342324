#include "em/policy/fit.h"

#include <math.h>

/* How much evidence each prior is worth. A cost starts out in proportion to 1 + size. */
#define FIT_PRIOR_COMPILES 2.0
#define FIT_PRIOR_SPREAD 2.0
#define FIT_PRIOR_RUN_NS 20e6
#define FIT_PRIOR_SAMPLED_NS 4e6

void emi_fit_add_compile(emi_fit *fit, double size, double ns)
{
    double x = log1p(size), y = log(fmax(ns, 1));
    fit->compiles++;
    fit->x += x;
    fit->y += y;
    fit->xx += x * x;
    fit->xy += x * y;
}

void emi_fit_add_earlier(emi_fit *fit, const emi_fit *other)
{
    const double most_compiles = 32, most_ns = 1e9;
    double weight = most_compiles / fmax(other->compiles, most_compiles);
    fit->compiles += weight * other->compiles;
    fit->x += weight * other->x;
    fit->y += weight * other->y;
    fit->xx += weight * other->xx;
    fit->xy += weight * other->xy;
    weight = most_ns / fmax(other->after_ns, most_ns);
    fit->before_ns += weight * other->before_ns;
    fit->after_ns += weight * other->after_ns;
    weight = most_ns / fmax(other->timed_ns, most_ns);
    fit->guessed_ns += weight * other->guessed_ns;
    fit->timed_ns += weight * other->timed_ns;
}

double emi_fit_compile_ns(const emi_fit *fit, double prior_ns, double size)
{
    const double steepest = 2.5, longest_ns = 1e15;
    double weight = prior_ns > 0 ? FIT_PRIOR_COMPILES : 0, count = fit->compiles + weight;
    if (count == 0)
        return 0;
    double prior_x = log(2), prior_y = prior_ns > 0 ? log(prior_ns) : 0;
    double mean_x = (fit->x + weight * prior_x) / count;
    double mean_y = (fit->y + weight * prior_y) / count;

    /* A prior that is wrong about the level must not tilt the line. */
    double share = fit->compiles > 0 ? fit->x / fit->compiles : 0;
    double spread = fmax(fit->xx - share * fit->x, 0), together = fit->xy - share * fit->y;
    double exponent = (together + FIT_PRIOR_SPREAD) / (spread + FIT_PRIOR_SPREAD);
    exponent = fmin(fmax(exponent, 0), steepest);
    return fmin(exp(mean_y + exponent * (log1p(size) - mean_x)), longest_ns);
}

/* Code that seems to gain nothing is still tried at last, or the estimate could never recover. */
double emi_fit_speedup(const emi_fit *fit, double prior)
{
    const double least = 1.05;
    return fmax((fit->before_ns + prior * FIT_PRIOR_RUN_NS) / (fit->after_ns + FIT_PRIOR_RUN_NS),
                least);
}

/* The samples of all methods correct the guess, and then the method's own do, as they add up. Each
 * correction is bounded, so that a method whose time goes unreported is still compiled at last. */
double emi_fit_spent_ns(const emi_fit *fit, double guess_ns, double sampled_ns)
{
    const double prior_ns = FIT_PRIOR_SAMPLED_NS, least_by_all = 1.0 / 32, least_by_own = 1.0 / 8;
    if (fit->timed_ns <= 0)
        return guess_ns;
    guess_ns *= fmax((fit->timed_ns + prior_ns) / (fit->guessed_ns + prior_ns), least_by_all);
    return guess_ns * fmax((sampled_ns + prior_ns) / (guess_ns + prior_ns), least_by_own);
}
