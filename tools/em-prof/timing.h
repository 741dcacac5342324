/* Which of two sets of runs was faster, where, and whether that is more than noise. */
#ifndef PROF_TIMING_H
#define PROF_TIMING_H

#include "analysis.h"
#include "sheet.h"

enum { OLD, NEW };

/* One quantity, as each file of a side gives it for one run. A file that lacks it gives 0. */
typedef struct measure {
    double sum, squares;
} measure;

typedef struct timed_method {
    const char *module, *name;
    measure time_ns[2];
    double total_ns, samples; /* of both sides */
    double pending_ns; /* in the file that is being added, which may have several versions of it */
} timed_method;

/* Valid when zeroed. */
typedef struct timing {
    size_t files[2], timed_files[2];
    uint64_t runs[2];
    measure duration_ns[2], time_ns[2];
    names keys;
    VECTOR(timed_method) methods; /* by the number of the key */
} timing;

/* Adds one file to the OLD or the NEW side. */
void timing_add(timing *both, int side, const profile *source);

/* Writes the verdict and the methods whose time changed most, and frees everything. */
void timing_show(timing *both, sheet *page, size_t top);

#endif
