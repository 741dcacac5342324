/* libem-llvm: tiered execution of LLVM modules on x86-64. Load modules, look up functions, call
 * them. Each is compiled with probes at its first call, and again with its profile once it is hot;
 * its address never changes. docs/llvm.md has the settings and the limits. */
#ifndef EM_LLVM_H
#define EM_LLVM_H

#include <em/manager.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct em_llvm em_llvm;
typedef struct em_llvm_module em_llvm_module;
struct LLVMOpaqueModule; /* what an LLVMModuleRef points to */

typedef struct em_llvm_desc {
    size_t size;
    const em_allocator *allocator; /* NULL for malloc; LLVM's own memory does not come from it */

    /* Hears why a function that has been called cannot be compiled, and must end the process, since
     * the caller cannot go on. It is also made LLVM's handler of fatal errors. Without it, the
     * reason is printed and the process aborts. It runs on one of libem's threads, or on the
     * caller. */
    void (*fatal)(const char *reason);

    /* Optional. Called during each load, once em_llvm_lookup() works and before any of the module's
     * code runs, such as to set a variable that its constructors read. */
    void (*linked)(em_llvm *llvm);

    /* The rest is optional, and is for language runtimes. Several threads may be in each. */
    void *context; /* the first argument of each */

    /* Asked during a load, on the caller's thread, for each name that the module declares and that
     * neither another module nor em_llvm_define() has defined. It may load a module that defines
     * the name. NULL leaves the name to the libraries of the process. */
    void *(*resolve)(void *context, em_llvm *llvm, const char *name);

    /* Runs the host's own passes over code of the optimising tier, after libem's. It must keep the
     * functions that `unit` defines. Only what no module defines has its own name there. With the
     * code cache, what it does must depend only on `unit` and on the host's build. */
    void (*optimize)(void *context, struct LLVMOpaqueModule *unit);

    /* Gets the relocated .llvm_stackmaps section of new code, before that runs. Code and section
     * last until `module` is unloaded. */
    void (*stack_maps)(void *context, em_llvm_module *module, const void *section, size_t bytes);
} em_llvm_desc;

/* Creates an engine, with a manager of its own. `desc` may be NULL.
 * Owner:   the caller. `desc` is copied.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY, EM_ERR_SYSTEM; `*out` is then NULL. */
EM_API em_status em_llvm_create(const em_llvm_desc *desc, em_llvm **out);

/* Gives the manager, for settings, profiler modules, saved profiles and statistics. The `llvm.`
 * settings are read, and profilers are asked for their filters, from the first load on.
 * Owner:   `llvm`.
 * Threads: any.
 * Errors:  NULL for NULL. */
EM_API em_manager *em_llvm_manager(const em_llvm *llvm);

/* These say where undefined symbols are, besides in other modules and in the process: at an
 * address, which comes before the process; or in a shared library, named as after a linker's -l, or
 * by a path with a slash in it.
 * Owner:   `name` is copied. The library stays loaded, and its symbols become global.
 * Threads: any for the first. For the second, one at a time, before any load has succeeded.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE, EM_ERR_EXISTS, EM_ERR_NOT_FOUND, EM_ERR_MEMORY;
 *          EM_ERR_UNSUPPORTED for a library that replaces malloc. */
EM_API em_status em_llvm_define(em_llvm *llvm, const char *name, void *address);
EM_API em_status em_llvm_add_library(em_llvm *llvm, const char *name);

/* Gives constructors the program's arguments, as glibc does. Otherwise their argc is 0.
 * Owner:   the caller. `argv` ends with NULL, and lasts as long as the module may use it.
 * Threads: one at a time, before any load has succeeded.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE. */
EM_API em_status em_llvm_set_arguments(em_llvm *llvm, char **argv);

/* Turns on the code cache, so that a warm start need not compile again what an earlier run did.
 * A first module from em_llvm_load_file() or em_llvm_load_module() is a program: its load installs
 * the code that is filed under it and `profile`, which is the file that was given to
 * em_manager_load(), or NULL. Any other module goes by its content alone: if it has become hot, it
 * is filed when it is unloaded. `folder` is made if need be, and has to be closed to other users.
 * NULL is libem in $XDG_CACHE_HOME, or else in ~/.cache.
 * Owner:   the caller keeps the strings.
 * Threads: one, once, before any load has succeeded.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE, EM_ERR_SYSTEM (the folder), EM_ERR_MEMORY. */
EM_API em_status em_llvm_cache_open(em_llvm *llvm, const char *folder, const char *profile);

/* Tells how many functions the loads have taken from the cache, or why they took none.
 * Owner:   unchanged.
 * Threads: any, from the `linked` callback on.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_STATE (no cache, no load or no profile); EM_ERR_NOT_FOUND;
 *          EM_ERR_FORMAT (damaged); EM_ERR_UNSUPPORTED; EM_ERR_SYSTEM, EM_ERR_LIMIT,
 *          EM_ERR_MEMORY. */
EM_API em_status em_llvm_cache_restored(const em_llvm *llvm, size_t *functions);

/* Files the program's code that is in use under `profile`, which has just been saved. With NULL it
 * adds to what is filed under the loaded profile, and replaces nothing there. Other modules are
 * filed too.
 * Owner:   the caller keeps the string.
 * Threads: any, outside callbacks; while modules run too, and in an exit handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE, EM_ERR_UNSUPPORTED, EM_ERR_SYSTEM, EM_ERR_MEMORY. */
EM_API em_status em_llvm_cache_save(em_llvm *llvm, const char *profile);

typedef struct em_llvm_module_desc {
    size_t size;
    const char *path;            /* a bitcode file, */
    struct LLVMOpaqueModule *ir; /* or else a module in memory */
    const char *name; /* optional; in saved profiles. By default it is a digest of the module. */
    bool redefines;   /* its functions replace those of the same names */
} em_llvm_module_desc;

/* Loads a module and runs its constructors. It shares symbols with the engine's other modules by
 * the linker's rules. A function that it redefines keeps its address, and calls that begin after
 * the load reach the new definition, even from code that had inlined the old one.
 * Owner:   `llvm`, until em_llvm_unload(). `desc` and the module are copied.
 * Threads: any, while other modules run; not a signal handler or a callback of the manager's.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND (the file, or a symbol), EM_ERR_EXISTS (a symbol),
 *          EM_ERR_MISMATCH, EM_ERR_FORMAT, EM_ERR_UNSUPPORTED (see the limits), EM_ERR_COMPILE,
 *          EM_ERR_LIMIT, EM_ERR_STATE, EM_ERR_SYSTEM, EM_ERR_MEMORY. Nothing has then changed, and
 *          `*out` is NULL. */
EM_API em_status em_llvm_load(em_llvm *llvm, const em_llvm_module_desc *desc, em_llvm_module **out);

/* The same for a module that stays until em_llvm_destroy(). */
EM_API em_status em_llvm_load_file(em_llvm *llvm, const char *path);
EM_API em_status em_llvm_load_module(em_llvm *llvm, struct LLVMOpaqueModule *module);

/* Runs the module's destructors and atexit() handlers, and frees its code, data and profiles. A
 * function that it had redefined goes back to the newest definition that is left.
 * Owner:   `module` is dead afterwards, as is every address in it.
 * Threads: any but a signal handler, once no thread runs its code or will enter it. Its functions
 *          may have been inlined, so a call that could reach them has to have returned.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_BUSY if another module needs it; nothing has then changed. */
EM_API em_status em_llvm_unload(em_llvm_module *module);

/* Frees the optimised functions that were replaced or invalidated before `mark` was taken. Take a
 * mark, see every call of a module's code that began before then return, and reclaim. If no such
 * code is running, pass EM_MARK_NOW. Old loop entries are freed without this. A module that is left
 * with no old code starts again from zero towards `llvm.recompile_limit`.
 * Owner:   unchanged; a function's address stays valid.
 * Threads: any, but not a signal handler or a callback.
 * Errors:  none. */
EM_API uint64_t em_llvm_mark(em_llvm *llvm);
EM_API void em_llvm_reclaim(em_llvm *llvm, uint64_t mark);

/* These find a function or variable; of a thread-local, the caller's copy. The first searches what
 * modules define for each other, and then the statics of the first module. The second searches one
 * module, with its statics.
 * Owner:   the module that defines it. Any thread may call the function, in a signal handler too.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND; `*address` is then NULL. */
EM_API em_status em_llvm_lookup(em_llvm *llvm, const char *name, void **address);
EM_API em_status em_llvm_module_lookup(const em_llvm_module *module, const char *name,
                                       void **address);

/* Gives the range that holds all of the module's variables but its thread-locals, for a garbage
 * collector to scan. It never moves. Ask before the module runs, since the optimiser must then
 * assume that any call may change its statics.
 * Owner:   `module`.
 * Threads: any, but not a signal handler.
 * Errors:  NULL and 0 for NULL. */
EM_API void *em_llvm_module_data(const em_llvm_module *module, size_t *bytes);

/* Writes the value sites of every function, as em_value_dump() does.
 * Owner:   the caller owns `stream`.
 * Threads: any, but not a signal handler.
 * Errors:  those of em_value_dump(). */
EM_API em_status em_llvm_dump_values(em_llvm *llvm, FILE *stream);

/* Runs each module's destructors and atexit() handlers, waits for running compiles and frees
 * everything. A process may also exit without it. NULL is allowed.
 * Owner:   ends the caller's.
 * Threads: any, once the modules' code runs on no thread.
 * Errors:  none. */
EM_API void em_llvm_destroy(em_llvm *llvm);

#ifdef __cplusplus
}
#endif

#endif
