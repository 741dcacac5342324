/* When a module's memory can be freed.
 *
 * The host promises that no thread runs a module that it unloads, but knows nothing of our threads,
 * which may be compiling it, inlining it or running one of its tasks. They do so only inside a
 * visit, and a visit that begins after the unload cannot reach the module. So the module is
 * retired, and is freed once the visits that began before that have ended. Nobody waits. */
#ifndef EMI_LLVM_STATE_LIFETIME_H
#define EMI_LLVM_STATE_LIFETIME_H

#include "jit_iface/llvm/state/module.h"

typedef struct emi_visit {
    struct emi_visit *prev, *next;
    em_llvm *engine;
    uint64_t began;
} emi_visit;

/* All under engine->lock. */
typedef struct emi_modules {
    uint64_t clock;    /* counts new modules, visits, retirements and replaced code */
    emi_visit *visits; /* oldest first, as are the next two */
    struct emi_module_record *live, *retired;
    struct emi_module_record *by_methods;
    _Atomic uint64_t retired_bytes; /* of bitcode, ever */
} emi_modules;

/* Lasts until the end of the enclosing block. */
#define EMI_VISIT(engine)                                             \
    __attribute__((cleanup(emi_visit_end))) emi_visit emi_this_visit; \
    emi_visit_begin(&emi_this_visit, engine)

void emi_visit_begin(emi_visit *visit, em_llvm *engine);
void emi_visit_end(emi_visit *visit);

/* The routine of a method, or NULL: if its module has been freed, and if it has been unloaded. The
 * second is for a visit, during which the routine stays. */
emi_routine *emi_routine_of_locked(const em_llvm *engine, const em_method *method);
emi_routine *emi_loaded_routine_of(em_llvm *engine, const em_method *method);

/* Makes an empty module, whose methods go by `name`. */
em_status emi_module_create(em_llvm *engine, const char *name, em_llvm_module **out);

/* Takes over `bitcode`. Compilers that have read any that it had before will read this. */
void emi_module_set_bitcode(em_llvm_module *module, char *bitcode, size_t bytes);

/* Visits the modules that are not retired, newest first. NULL starts, and ends. */
em_llvm_module *emi_module_before_locked(const em_llvm *engine, const em_llvm_module *module);

/* The same in a visit, for those that are loaded. */
em_llvm_module *emi_loaded_module_before(em_llvm *engine, em_llvm_module *module);

/* Unloads the module's methods. It has been marked as `unloaded`, and nothing leads to it. */
void emi_module_retire(em_llvm_module *module);

/* Gives a retired module that no visit can reach, having reclaimed its methods; or NULL. */
em_llvm_module *emi_module_take_unreachable(em_llvm *engine);

/* Frees what emi_module_create() and the module's pool hold. */
void emi_module_free(em_llvm_module *module);

#endif
