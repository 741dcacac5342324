/* What the threads of one engine share. Nothing here belongs to an LLVM context.
 *
 * Each folder uses only those before it: state, threads, memory, watch, runtime, ir, link,
 * baseline, optimize, cache, load. The files at the top join them.
 *
 *   routine    what is compiled as one method: a function of a module, or a region
 *   region     a cold subtree of a routine's dominator tree, which its optimised code calls
 *   context    a second routine with a function's body, for one call of it
 *   stub       a routine's address: a jump to its present code
 *   compiler   an LLVM context that one thread uses at a time
 *   source     a compiler's copy of a module, whose functions are read on demand
 *   body       a routine's IR after clean-up; the same in every compiler, so profiles refer to it
 *   unit       an LLVM module that is being built, to be compiled and linked in one go
 *   image      a shared object that holds code and data; see image.h */
#ifndef EMI_LLVM_STATE_ENGINE_H
#define EMI_LLVM_STATE_ENGINE_H

#include "base/lock.h"
#include "jit_iface/llvm/state/pool.h"

#include <em/llvm.h>
#include <em/observer.h>

#include <stdatomic.h>

#ifndef __x86_64__
#error "libem-llvm's stubs and linker are for x86-64"
#endif

typedef enum emi_tier { EMI_BASELINE, EMI_OPTIMIZED, EMI_TIERS } emi_tier;

typedef struct emi_options {
    bool edges, values, inlining, contexts, outlining, osr, predicting;
    bool polls, timing; /* optimised code is watched, and all code says that it is running */
    unsigned spare_cores;
    bool verify;        /* check the IR of each unit */
    bool exact_entries; /* nothing is promoted, so entries of trivial functions are counted */
    bool lines, frame_pointers;
} emi_options;

struct em_llvm {
    em_allocator allocator; /* immutable once a module is loaded, down to `lock` */
    void (*fatal)(const char *reason);
    void (*linked)(em_llvm *engine);
    void *(*resolve)(void *context, em_llvm *engine, const char *name);
    void (*optimize)(void *context, struct LLVMOpaqueModule *unit);
    void (*stack_maps)(void *context, em_llvm_module *module, const void *section, size_t bytes);
    void *context;
    char **arguments; /* for constructors, or NULL */
    em_manager *manager;
    em_collector *edges, *values;
    em_collector *calls; /* of functions that may be folded, if `exact_entries` */
    em_jit *jits[EMI_TIERS];
    emi_options options;

    /* Each of these belongs to the file that declares its type. */
    struct emi_threads *threads;
    struct emi_libraries *libraries;
    struct emi_compilers *compilers;
    struct emi_predictions *predictions;
    struct emi_memory *memory; /* that modules share */
    struct emi_modules *modules;
    struct emi_cache *cache; /* or NULL */

    emi_mutex lock;               /* never held across a call of the manager or of LLVM */
    _Atomic(jmp_buf *) borrower;  /* of the compile that holds the lock */
    emi_pool pool;                /* lock */
    struct emi_name *given;       /* lock; what the host defines */
    struct emi_name *definitions; /* lock; what modules define for each other */
    em_llvm_module *first;        /* lock; the first that was loaded, while it is */
    atomic_bool has_first;        /* a load has claimed to be that */
    atomic_bool has_loaded;       /* some load has succeeded */
    emi_mutex start_lock;
    atomic_bool started; /* a load has begun, so the options are fixed */
};

/* Whether it is too late to add libraries, set arguments or open the cache. */
static inline bool emi_engine_is_in_use(const em_llvm *engine)
{
    return engine->has_first || engine->has_loaded;
}

/* Takes engine->lock, and lends engine->pool to the compile that owns `borrower`, if any. Whoever
 * catches an abandoned compile calls emi_engine_recover(). */
void emi_engine_lock(em_llvm *engine, const emi_pool *borrower);
void emi_engine_unlock(em_llvm *engine);
void emi_engine_recover(em_llvm *engine, jmp_buf *escape);

/* Ends the process, for the reason in em_last_error(). */
_Noreturn void emi_engine_die(const em_llvm *engine);

#endif
