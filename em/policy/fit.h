/* What a JIT's compiles cost and what they buy, learnt from measurements.
 *
 * The cost is a power of the method's size, fitted by least squares to the logarithms. Only sums
 * are kept, so runs can be added together. */
#ifndef EMI_EM_POLICY_FIT_H
#define EMI_EM_POLICY_FIT_H

typedef struct emi_fit {
    double compiles, x, y, xx, xy; /* x is log(1 + relative size), and y is log(ns) */
    double before_ns, after_ns;    /* of the same calls, in the tier below and in this JIT's code */
    double guessed_ns, timed_ns;   /* of the same work in its code, from counts and from samples */
} emi_fit;

/* Sizes are relative to the `size.reference` setting. */
void emi_fit_add_compile(emi_fit *fit, double size, double ns);

/* Adds `other`, but with no more weight than a few dozen new measurements can overcome. */
void emi_fit_add_earlier(emi_fit *fit, const emi_fit *other);

/* A prior cost is that of size 1. With none, and no measurement, the result is 0. */
double emi_fit_compile_ns(const emi_fit *fit, double prior_ns, double size);
double emi_fit_speedup(const emi_fit *fit, double prior);

/* The time that work in the JIT's code took, where its counts suggest `guess_ns` and its own
 * samples add up to `sampled_ns`. */
double emi_fit_spent_ns(const emi_fit *fit, double guess_ns, double sampled_ns);

#endif
