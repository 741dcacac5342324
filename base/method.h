/* Who a method is. The manager's own records begin with these structs. There may be millions of
 * methods, so every byte counts. */
#ifndef EMI_BASE_METHOD_H
#define EMI_BASE_METHOD_H

#include <em/base.h>

#include <stdatomic.h>

typedef struct emi_store emi_store;

struct em_module {
    const char *name;     /* immutable */
    void *handle;         /* immutable; the host's */
    emi_store *store;     /* immutable; where the manager keeps its methods' profiles */
    uint64_t observed_id; /* observer->lock; later modules have higher ones */
    em_module *observed_prev, *observed_next; /* observer->lock */
};

struct em_method {
    void *handle;                   /* immutable; the host's */
    const char *name;               /* immutable */
    em_module *module;              /* immutable; the manager's own if the host named none */
    _Atomic(em_profile *) profiles; /* newest first; written under store->lock, read without it */
    struct emi_range *code;         /* observer->lock; its ranges in the code map */
    _Atomic uint32_t size;          /* may be set late; in the host's units */
    _Atomic uint32_t checksum;      /* likewise; of the body, to tell stale saved profiles */
};

#endif
