/* A probe's slow path runs in the middle of the program's own code, which must not notice. */
#ifndef EMI_BASE_UNSEEN_H
#define EMI_BASE_UNSEEN_H

#include <errno.h>
#include <fenv.h>

/* Until the end of the enclosing block, floating point rounds to nearest and cannot trap. Its modes
 * and flags are then put back, as is errno. */
#define EMI_UNSEEN \
    __attribute__((cleanup(emi_unseen_end), unused)) emi_unseen emi_this_unseen = emi_unseen_begin()

typedef struct emi_unseen {
    int error;
#ifdef __x86_64__
    unsigned mxcsr; /* libem does not use the x87 unit, whose state is slow to save */
#else
    fenv_t environment;
#endif
} emi_unseen;

static inline emi_unseen emi_unseen_begin(void)
{
    emi_unseen kept = {.error = errno};
#ifdef __x86_64__
    enum { FLAGS = 0x3f, USUAL_MODES = 0x1f80 };
    __asm__ volatile("stmxcsr %0" : "=m"(kept.mxcsr) : : "memory");
    if ((kept.mxcsr | FLAGS) != (USUAL_MODES | FLAGS))
        __asm__ volatile("ldmxcsr %0" : : "m"((unsigned){USUAL_MODES}) : "memory");
#else
    fegetenv(&kept.environment);
    fesetenv(FE_DFL_ENV);
#endif
    return kept;
}

static inline void emi_unseen_end(const emi_unseen *kept)
{
#ifdef __x86_64__
    __asm__ volatile("ldmxcsr %0" : : "m"(kept->mxcsr) : "memory");
#else
    fesetenv(&kept->environment);
#endif
    errno = kept->error;
}

#endif
