/* A loaded module, with its symbols and routines. */
#ifndef EMI_LLVM_STATE_MODULE_H
#define EMI_LLVM_STATE_MODULE_H

#include "jit_iface/llvm/state/engine.h"

typedef struct emi_routine emi_routine;
typedef EMI_LIST(emi_routine *) emi_routines;

/* The argument of __tls_get_addr(). */
typedef struct emi_tls_index {
    uintptr_t module, offset;
} emi_tls_index;

void *__tls_get_addr(const emi_tls_index *index);

/* How a definition fares against another of the same name. */
typedef enum emi_strength {
    EMI_PRIVATE,    /* other modules do not see it */
    EMI_EQUIVALENT, /* all are the same, and callers may have a copy of it in every tier */
    EMI_WEAK,       /* it gives way */
    EMI_STRONG
} emi_strength;

/* A global of the module, or something outside it that a unit refers to. Immutable once loaded. */
typedef struct emi_symbol {
    em_llvm_module *module; /* NULL if the host defines it */
    const char *name;
    const char *versioned;         /* NAME@VERSION, if it is to be imported as that; or NULL */
    void *address;                 /* of a thread-local, only whether it was found */
    emi_routine *routine;          /* NULL unless the module has its code */
    struct emi_anchor *anchor;     /* NULL unless it is one */
    struct emi_symbol *definition; /* of another module, whose address this has; or NULL */
    uint32_t index;                /* among the module's globals, or EMI_NONE */
    uint32_t overriders;           /* engine->lock; the published redefinitions of it */
    bool borrowed;  /* a variable that the module defines only if nothing else does */
    bool assembled; /* top-level assembly defines it */
    bool writable;
    bool folds; /* it is declared inline, so it may be part of its callers' bodies */
    bool defined, local, weak, thread_local;
    bool given, exported; /* by the host or another module, and to dlsym() */
    bool published;       /* engine->lock; other modules see it */
    uint8_t strength;     /* emi_strength */
    emi_tls_index tls;    /* with module 0 if the module defines it */
} emi_symbol;

/* Work that a program thread leaves for one of ours, because it may be in a signal handler. */
typedef struct emi_task {
    void (*run)(struct emi_task *task);
} emi_task;

struct emi_routine {
    emi_task first_call; /* first, so that the task leads to the routine */
    emi_symbol *symbol;  /* immutable, as is the rest of this group */
    em_method *method;
    uint8_t *stub;
    emi_routine *parent; /* of a region, */
    uint32_t root;       /* and its first block there */
    unsigned calls;      /* EM_CALLS_* */
    bool covered;

    /* Set once, under engine->lock, by the first compiler to make the body. The code cache may
     * give the checksum before that. */
    uint32_t checksum, edge_count, loop_count;
    emi_map regions;         /* engine->lock; from root + 1 */
    const char **site_names; /* engine->lock; by value site */
    uint32_t site_count;

    /* These belong to watch/versions.c. */
    _Atomic(struct emi_loop_state *) loops; /* NULL until the body has been read */
    bool makes_tail_calls;                  /* set before `loops` */
    struct emi_version *versions;           /* engine->lock */
    _Atomic(struct emi_version *) version;  /* of the entry, or NULL; written under that lock */
    atomic_int moved_frames;                /* that are in loop entries, if it makes tail calls */
    emi_task upkeep;                        /* compiles what polls have asked for */
    atomic_bool upkeep_posted;
    _Atomic(void *) probed_code; /* tier 0's, which code from the cache has to ask for */
    atomic_bool wants_probed;

    emi_routine *origin, *caller; /* immutable; of a context, as is the key of its call, */
    uint32_t call_key;
    atomic_bool registered, reviewed; /* and whether it has a method, and has been hot */
    atomic_bool lacks_general_form;   /* the budget for contexts had no room for it */
    emi_routines contexts;            /* engine->lock; of this function */

    const struct emi_product *offered; /* from the cache, for the next optimising job to return */
    uint32_t packed_in[EMI_TIERS];     /* the last pack of its module that has code for it */
    const void *restored_code[EMI_TIERS]; /* from the code cache; set during the load */

    /* A function's first routine owns its address, and leads a stack of later definitions. */
    _Atomic(emi_routine *) replacement; /* of the first: the newest; written under engine->lock */
    emi_routine *replaced; /* engine->lock; of a later one: the one before, unless the first */

    void *code;                       /* engine->lock */
    EMI_LIST(uint8_t *) direct_calls; /* engine->lock; displacements that follow `code` */
    atomic_bool runnable;             /* `code` is not NULL */
    atomic_bool starved;              /* its last failure in tier 0 was for lack of memory */
    _Atomic uint32_t wakes;           /* a futex, which counts the changes of `code` */
};

struct em_llvm_module {
    em_llvm *engine; /* immutable once it is loaded, down to `pool` */
    em_module *methods;
    char *bitcode;
    size_t bitcode_bytes;
    emi_symbol *symbols;
    uint32_t symbol_count;
    struct emi_name *names;
    uint64_t serial; /* never repeats in an engine */
    bool has_debug_info, is_first, redefines, has_handle, from_file;
    bool is_program;                         /* it defines main */
    struct emi_image *image;                 /* with its thread-locals, if it has any */
    uint8_t *data, *data_set_end, *data_end; /* those after the second start as zeros */
    EMI_LIST(em_llvm_module *) needs; /* whose definitions it uses, directly or not; itself first */

    /* engine->lock */
    uint32_t dependents;          /* the modules that need it */
    atomic_bool loaded, unloaded; /* once it is published, and once no compile of it may start */
    struct emi_allocation *allocations;
    struct emi_version *replaced; /* whole functions that await em_llvm_reclaim(), newest first */

    _Atomic uint64_t recompiled_bytes; /* since it last had no old code; see tiers.c */

    /* Whether code may rely on what statics.c found, and whether the host can reach a static. */
    atomic_bool statics_assumed, statics_exposed;

    /* Set by stubs.c. */
    size_t stub_bytes;
    uint8_t *stubs;  /* of its functions, each aligned as it asks */
    uint8_t *miss;   /* where the stubs of routines without code lead */
    emi_symbol lane; /* code that returns the thread's lane */

    /* Each of these belongs to the file that declares its type. */
    struct emi_module_record *record;
    struct emi_memory *memory;
    struct emi_destructor_owner *destructors;
    const struct emi_digest *identity; /* if it is `cached` */
    struct emi_cached_module *cached;  /* or NULL */

    emi_pool pool; /* engine->lock; see emi_module_lock() */
};

static inline em_llvm_module *emi_module_of(const emi_routine *routine)
{
    return routine->symbol->module;
}

static inline emi_symbol *emi_definition_of(const emi_symbol *symbol)
{
    return symbol->definition ? symbol->definition : (emi_symbol *)symbol;
}

/* The routine that a call of `symbol` comes to now, or NULL. */
static inline emi_routine *emi_present_routine(const emi_symbol *symbol)
{
    emi_routine *first = emi_definition_of(symbol)->routine;
    emi_routine *newest = first ? atomic_load(&first->replacement) : NULL;
    return newest ? newest : first;
}

/* The place of `other` in module->needs, or EMI_NONE. */
uint32_t emi_place_among_needs(const em_llvm_module *module, const em_llvm_module *other);

/* What a module's code means by a name that is not static, or NULL. */
emi_symbol *emi_symbol_named_locked(const em_llvm_module *module, const char *name);

/* Finds a name, static or not, in `module` and those that it needs; then among the definitions of
 * all; and then in the first module. `module` may be NULL. */
emi_symbol *emi_any_symbol_locked(const em_llvm *engine, const em_llvm_module *module,
                                  const char *name);

/* The routine itself, or the function that a region is part of or a context is a copy of. */
static inline const emi_routine *emi_function_of(const emi_routine *routine)
{
    const emi_routine *whole = routine->parent ? routine->parent : routine->origin;
    return whole ? emi_function_of(whole) : routine;
}

/* As emi_engine_lock(), but it lends the module's pool as well. */
void emi_module_lock(em_llvm_module *module, const emi_pool *borrower);

/* Tables of symbols by name. An entry is taken from `pool`. */
emi_symbol *emi_names_find(struct emi_name *names, const char *name);
void emi_names_add(struct emi_name **names, emi_pool *pool, emi_symbol *symbol);
void emi_names_remove(struct emi_name **names, const em_allocator *allocator, const char *name);
void emi_names_clear(struct emi_name **names, const em_allocator *allocator);

/* Registers the routine's method with the manager. */
em_status emi_routine_register(emi_routine *routine);

#endif
