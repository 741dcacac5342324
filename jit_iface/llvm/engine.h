/* What the threads of one engine share. Nothing here belongs to an LLVM context.
 *
 * Glossary
 *   routine    what is compiled as one method: a function of the module, or a region
 *   region     a cold subtree of a routine's dominator tree, which its optimised code calls
 *   stub       a routine's address: a jump to its present code
 *   compiler   an LLVM context with its own lazy copy of the module, used by one thread at a time
 *   body       a routine's IR after clean-up; the same in every compiler, so profiles refer to it
 *   unit       an LLVM module that is being built, to be compiled and linked in one go
 *   image      a shared object that holds code and data; see image.h
 *   kept unit  a linked unit's object, and what it refers to by name, for the code cache */
#ifndef EMI_LLVM_ENGINE_H
#define EMI_LLVM_ENGINE_H

#include "base/lock.h"
#include "base/packed.h"
#include "jit_iface/llvm/ir/pool.h"
#include "jit_iface/llvm/link/image.h"

#include <em/llvm.h>
#include <em/observer.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#ifndef __x86_64__
#error "libem-llvm's stubs and linker are for x86-64"
#endif

typedef struct emi_routine emi_routine;
typedef struct emi_compiler emi_compiler;
typedef EMI_LIST(emi_routine *) emi_routines;

/* A global of the module, or something outside it that a unit refers to. Immutable once loaded. */
typedef struct emi_symbol {
    em_llvm *engine;
    const char *name;
    void *address;           /* of a thread-local, only whether it was found */
    emi_routine *routine;    /* NULL unless the module has its code */
    struct emi_watch *watch; /* NULL unless it is the call that counts a guard's misses */
    uint32_t index;          /* among the module's globals, or EMI_NONE */
    bool defined, local, weak, thread_local;
    bool given, exported; /* by the host, and to dlsym() */
    emi_tls_index tls;    /* with module 0 if the module defines it */
} emi_symbol;

/* Work that a program thread leaves for one of ours, because it may be in a signal handler. */
typedef struct emi_errand {
    void (*run)(struct emi_errand *errand);
} emi_errand;

struct emi_routine {
    emi_errand first_call; /* first, so that the errand leads to the routine */
    emi_symbol *symbol;    /* immutable, as is the rest of this group */
    em_method *method;
    uint8_t *stub;
    emi_routine *parent; /* of a region, */
    uint32_t root;       /* and its first block there */
    unsigned calls;      /* EM_CALLS_* */
    bool covered;

    /* Set once, under engine->lock, by the first compiler to make the body. The code cache may
     * give the checksum before that. */
    uint32_t checksum, edge_count, loop_count;
    _Atomic(void *) *loop_entries; /* where tier 0 looks for code to leave each loop to */
    emi_map regions;               /* engine->lock; from root + 1 */
    emi_routines users;            /* engine->lock; of a region: whose optimised code calls it */
    _Atomic uint64_t reached_ns;   /* when it was first called */
    const char **site_names;       /* engine->lock; by value site */
    uint32_t site_count;

    struct emi_offer *offer;   /* only during the load */
    const void *restored_code; /* from the code cache; set during the load */

    void *code;                       /* engine->lock */
    EMI_LIST(uint8_t *) direct_calls; /* engine->lock; displacements that follow `code` */
    atomic_bool runnable;             /* `code` is not NULL */
    atomic_bool starved;              /* its last failure in tier 0 was for lack of memory */
    _Atomic uint32_t wakes;           /* a futex, which counts the changes of `code` */
};

typedef struct emi_options {
    bool edges, values, inlining, outlining, osr, foresight;
    unsigned spare_cores;
    bool verify;        /* check the IR of each unit */
    bool exact_entries; /* nothing is promoted, so entries of trivial functions are counted */
    bool lines, frame_pointers;
} emi_options;

typedef struct emi_library {
    void *handle;
    const struct link_map *map;
} emi_library;

/* A routine that may be called soon. */
typedef struct emi_guess {
    emi_routine *routine;
    float chance;
} emi_guess;

typedef EMI_LIST(emi_guess) emi_guesses;

enum { EMI_ERRANDS = 64 };

struct em_llvm {
    em_allocator allocator; /* immutable once loaded, down to `lock` */
    void (*fatal)(const char *reason);
    void (*linked)(em_llvm *engine);
    em_manager *manager;
    em_module *module;
    em_collector *edges, *values;
    em_jit *jits[EMI_TIERS];
    emi_options options;
    bool loaded, has_debug_info;
    char *bitcode;
    size_t bitcode_bytes;
    emi_symbol *symbols;
    uint32_t symbol_count;
    struct emi_name *names;
    char **arguments; /* for constructors, or NULL */
    size_t stub_bytes;
    uint8_t *stubs;  /* of the module's functions, each aligned as it asks */
    uint8_t *miss;   /* where the stubs of routines without code lead */
    emi_symbol lane; /* code that returns the thread's lane */
    bool is_program; /* the module defines main */
    struct emi_destructor_owner *destructors;
    EMI_LIST(emi_library) libraries; /* the host's, and then those of the C runtime */
    uint32_t added_libraries;        /* how many are the host's */
    struct emi_cache *cache;         /* or NULL */
    bool keeps_code;                 /* the cache can take this module's */

    emi_mutex lock;     /* never held across a call of the manager or of LLVM */
    emi_pool pool;      /* lock; see emi_engine_lock() */
    emi_image image;    /* the first, which has the data */
    emi_image *filling; /* the last */
    emi_compiler *idle[EMI_TIERS];
    emi_guesses likely;
    struct emi_kept *kept;

    _Atomic(emi_errand *) errands[EMI_ERRANDS];
    sem_t errands_waiting, likely_waiting;
    pid_t home;                 /* the process that has the threads */
    pthread_t server, foreseer; /* of errands, and of what is likely; the first starts the second */
    atomic_bool serving, foreseeing;
    atomic_uint compiling[EMI_TIERS];
    pthread_t stopper; /* set before `stopping` */
    atomic_bool stopping;
    em_llvm *next; /* in the list that fork() walks */
};

/* ---- memory.c ---- */

/* Takes engine->lock, and lends engine->pool to the compile that owns `escape`. Whoever catches an
 * abandoned compile calls emi_engine_recover(). */
void emi_engine_lock(em_llvm *engine, const emi_pool *borrower);
void emi_engine_unlock(em_llvm *engine);
void emi_engine_recover(em_llvm *engine, jmp_buf *escape);

/* Reserves the first image. `plan` has the data, the exports and the least room for code. */
void emi_memory_reserve(em_llvm *engine, emi_pool *pool, emi_image_plan plan);

/* Takes engine->lock once engine->filling has room, as for emi_image_has_room(). */
void emi_engine_lock_with_room(em_llvm *engine, emi_pool *pool, emi_tier tier, size_t bytes,
                               size_t entries);

/* Zeroed room for stubs, or other code that makes no frame. */
uint8_t *emi_code_take_locked(em_llvm *engine, emi_tier tier, size_t bytes, size_t alignment);
void emi_memory_release(em_llvm *engine);

/* ---- stubs.c ---- */

enum { EMI_STUB_BYTES = 32 };

void emi_stubs_create_locked(em_llvm *engine);
void emi_stub_init(emi_routine *routine, uint8_t *stub);
emi_routine *emi_routine_at(const em_llvm *engine, uint64_t address); /* NULL unless a stub's */

/* Points the stub and the direct calls at `code`; NULL makes the next call ask for a compile. */
void emi_routine_install(emi_routine *routine, void *code);

/* Fills the displacement of a call of `callee`, in code that does not run yet. */
void emi_routine_link_call_locked(emi_routine *callee, uint8_t *displacement);

/* Makes code that calls `function` with `context` as its argument number `position`, from 0. */
void *emi_bind_argument_locked(em_llvm *engine, void (*function)(void), unsigned position,
                               void *context);

/* ---- symbols.c ---- */

emi_symbol *emi_symbol_find(const em_llvm *engine, const char *name);
em_status emi_symbol_add(em_llvm *engine, emi_symbol *symbol);
void emi_symbol_remove(em_llvm *engine, const emi_symbol *symbol);
void emi_symbols_release(em_llvm *engine);

/* These two take the dynamic loader's lock, so they are for the thread that asked for the load. The
 * second finds a symbol that the module does not define, or leaves it without an address. */
em_status emi_add_runtime_libraries(em_llvm *engine);
em_status emi_symbol_import(emi_symbol *symbol);

/* Finds what only generated code names, such as memcpy, or gives NULL. The caller of the code may
 * hold the loader's lock, so that is taken only if no library of the module has the symbol. */
void *emi_find_late(const em_llvm *engine, const char *name);

/* Where a thread-local is, for __tls_get_addr(). */
emi_tls_index emi_tls_of(const emi_symbol *symbol);

/* ---- runtime.c ---- */

em_status emi_runtime_start(em_llvm *engine);
void emi_runtime_stop(em_llvm *engine);

/* What a linker or a start file would define, or NULL. */
void *emi_runtime_symbol_locked(em_llvm *engine, const char *name);

/* Registers a function to run at exit() or em_llvm_destroy(), and runs those that are left, after
 * the destructors of the caller's thread-locals. */
void emi_at_exit(em_llvm *engine, void (*function)(void *), void *argument);
void emi_run_exit_handlers(em_llvm *engine);

/* ---- threads.c ---- */

void emi_threads_init(em_llvm *engine); /* the locks and semaphores */
em_status emi_threads_start(em_llvm *engine);
void emi_threads_stop(em_llvm *engine);

/* The module's _Fork(), which runs none of the program's handlers but gives the child a compiler.
 */
pid_t emi_fork_without_handlers(void);

/* These two are safe in a signal handler. The second returns once the routine has code. */
void emi_errand_post(em_llvm *engine, emi_errand *errand);
void emi_routine_await(emi_routine *routine);
void emi_routine_wake(emi_routine *routine);

/* ---- load.c ---- */

/* Makes engine->bitcode runnable, and runs its constructors. */
em_status emi_load(em_llvm *engine);

/* ---- cache.c ---- */

/* Installs what the cache has for the module, which is linked and has not run yet. */
void emi_cache_restore(em_llvm *engine);

/* ---- host.c ---- */

em_status emi_tiers_create(em_llvm *engine);
void emi_tiers_read_options(em_llvm *engine);

/* ---- tiers.c ---- */

/* Code for a routine's next optimising job to return as its own. */
typedef struct emi_offer {
    void *code;
    uint32_t version; /* of that job */
} emi_offer;

/* The JITs' callbacks, whose context is the engine. */
void *emi_compile_baseline(void *context, em_job *job);
void *emi_compile_optimized(void *context, em_job *job);

/* Makes the routine of a function or a region, with its stub and its method. */
emi_routine *emi_routine_create_locked(emi_symbol *symbol, uint8_t *stub);
em_status emi_routine_register(emi_routine *routine);

/* Compiles a batch of routines that are likely to be called soon. False if there are none, or if
 * the optimiser has the spare cores. */
bool emi_compile_likely(em_llvm *engine);

/* Ends the process, for the reason in em_last_error(). */
_Noreturn void emi_engine_die(const em_llvm *engine);

#endif
