/* Versions of a routine's code, and the moves of running frames between them.
 *
 * A call's own frame, which holds its locals, never goes away. To move at a loop, it writes the
 * live values to a buffer and calls a loop entry, which reads them. If the loop entry is to be left
 * in turn, it writes the values again and returns, and the frame calls the next one. So the stack
 * does not grow, and we know exactly which loop entries are running and which can be freed. */
#ifndef EMI_LLVM_WATCH_VERSIONS_H
#define EMI_LLVM_WATCH_VERSIONS_H

#include "jit_iface/llvm/state/module.h"

/* What the manager gave for one of a product's declarations. */
typedef struct emi_probe {
    em_counter *counter;       /* of a poll or a guard */
    const emi_routine *callee; /* of an inlined copy */
    uint32_t loop;             /* of a loop's poll */
} emi_probe;

/* One function of optimised code, or a loop entry with probes. It lives as long as its module. */
typedef struct emi_version {
    struct emi_version *older; /* set before the code runs, as is the rest of this group */
    emi_routine *routine;
    uint8_t *code;
    emi_probe *probes;
    uint32_t probe_count;
    struct emi_entry_poll *entry_poll; /* or NULL */
    bool polls_at_start;               /* of a loop entry: its own loop has a poll */

    _Atomic uint64_t refitted_ns; /* see emi_entry_polls_refit() */
    atomic_bool retired;          /* it was replaced or invalidated */
    _Atomic uint32_t holders;     /* of a loop entry: the frames in it, and its loop's state */

    /* engine->lock */
    struct emi_allocation *allocation; /* NULL once it is freed, or if it never will be */
    struct emi_version *next_replaced; /* of a whole function, */
    uint64_t replaced_at;              /* as is this, by the clock of lifetime.h */
} emi_version;

/* Optimised code has this many bytes before it, which end with the address of its version. */
enum { EMI_PREFIX_BYTES = 16 };

typedef _Atomic(emi_version *) emi_destination;

/* Neither destination goes back to NULL, so a frame that has set out always has code to go to. */
typedef struct emi_loop_state {
    _Atomic uint64_t limit;    /* a frame with probes leaves here after so many iterations */
    emi_destination optimized; /* perhaps retired */
    emi_destination probed;
    _Atomic uint32_t refusals; /* polls at which a frame could not leave for want of `probed` */
    atomic_bool wants_probed;
} emi_loop_state;

/* The head of the buffer, which the live values follow. */
typedef struct emi_transfer {
    emi_destination *to; /* set by the code that is being left */
    emi_version *held;
} emi_transfer;

/* The iterations of loops between two polls of a frame. */
uint32_t emi_poll_period(const em_llvm *engine);

/* These three need the routine's module to be locked. The first is called once for a routine. */
void emi_loops_create_locked(emi_routine *routine, uint32_t count);
emi_version *emi_version_create_locked(emi_routine *routine, uint8_t *code);
void emi_loop_set_probed_locked(emi_version *version, uint32_t loop);

/* Installs the manager's new code for a routine's entry or loop, and retires the old. */
void emi_version_install(emi_routine *routine, uint32_t site, void *code);

/* Nothing counts the frames in a whole function, so only the host can say when it has none. This
 * frees those of the module that no call could enter by `mark`. */
void emi_versions_free_replaced(em_llvm_module *module, uint64_t mark);

/* These two are a release and an acquire, since only a patched jump may lead a thread to the code.
 */
static inline void emi_version_publish(emi_version *version)
{
    __atomic_store_n((emi_version **)version->code - 1, version, __ATOMIC_RELEASE);
}

static inline emi_version *emi_version_of(const void *code)
{
    return __atomic_load_n((emi_version *const *)code - 1, __ATOMIC_ACQUIRE);
}

/* The rest is safe in a signal handler. */

bool emi_frames_may_move(const emi_routine *routine);
emi_version *emi_valid_entry(const emi_loop_state *loop); /* its optimised code, unless retired */
void emi_upkeep_post(emi_routine *routine);

/* Generated code calls this by name. It gives the loop entry to call next, or NULL once one has
 * finished the call. */
void *emi_next_code(emi_transfer *transfer);

/* Frees the loop entries that were replaced, and that every frame has left. Only for upkeep. */
void emi_versions_free_unheld(emi_routine *routine);

#endif
