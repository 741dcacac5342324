/* What the agents share. An agent is a profiler module that comes with libem. */
#ifndef EMI_OBSERVE_AGENT_H
#define EMI_OBSERVE_AGENT_H

#include "base/packed.h"
#include "base/replace.h"
#include "observe/observer.h"

#include <limits.h>
#include <sys/uio.h>

#define EMI_BUNDLED_MODULES(X) X(perfmap) X(jitdump) X(gdb) X(trace) X(sample) X(coverage) X(calls)

#define EMI_BUNDLED_DECLARE(name) \
    em_status emi_##name##_load(em_observer *observer, const char *args);
EMI_BUNDLED_MODULES(EMI_BUNDLED_DECLARE)
#undef EMI_BUNDLED_DECLARE

/* ---- Arguments ---- */

typedef struct emi_option {
    const char *key;
    char value[PATH_MAX]; /* starts as the default */
} emi_option;

/* Reads "key=value,key=value". */
em_status emi_options_read(const char *args, emi_option *options, size_t count);

/* `words` is a list such as "no|yes", and `*index` counts from 0. */
em_status emi_option_choose(const emi_option *option, const char *words, unsigned *index);
em_status emi_option_flag(const emi_option *option, bool *flag);
em_status emi_option_number(const emi_option *option, uint64_t most, uint64_t *number);

/* ---- Attaching ---- */

typedef struct emi_agent emi_agent;

typedef struct emi_agent_desc {
    const char *name;
    size_t bytes;                 /* of its state, which starts as zero */
    void (*release)(void *state); /* ends with emi_agent_free() */
    bool allocations;             /* as in em_profiler_desc */

    /* Only for an agent that writes a report at shutdown. */
    const char *report; /* its path, which need not outlast emi_agent_attach() */
    void (*pack)(emi_agent *agent, emi_packer *report);
    void (*restart)(emi_agent *agent); /* in a forked child, drops what the parent gathered */
    const char *why_empty;             /* optional; makes an empty report a failure */
} emi_agent_desc;

/* The first field of a module's state. */
struct emi_agent {
    emi_agent_desc desc;
    em_observer *observer;
    em_profiler *profiler;
    atomic_bool failed;
    emi_family_file report; /* if it writes one */
    atomic_bool incomplete; /* the report, for lack of memory; it is written, and fails */
};

em_status emi_agent_attach(em_observer *observer, emi_agent_desc desc, emi_agent **out);
void emi_agent_free(void *state);

unsigned emi_every_call(void *state, em_method *method); /* a filter of calls */

/* Returns `status`, having first detached if that is a failure. */
em_status emi_agent_settle(emi_agent *agent, em_status status);

/* Reports the agent's first failure, with em_last_error() as the cause. EM_OK does nothing. */
void emi_agent_report(emi_agent *agent, em_status status);

/* ---- Files ---- */

/* Makes a directory and its parents, and gives its absolute path. */
em_status emi_directory_make(const char *path, char absolute[PATH_MAX]);

/* Adds all of `parts` at `*length`, or nothing. Gives 0 or an errno value, and is safe in a signal
 * handler. */
int emi_file_append(int file, uint64_t *length, struct iovec *parts, int count);

#endif
