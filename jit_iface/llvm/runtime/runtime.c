#include "jit_iface/llvm/runtime/runtime.h"

#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"
#include "jit_iface/llvm/watch/probes.h"

#include <stdlib.h>
#include <string.h>

/* ---- Destructors of thread-locals ---- */

/* libc calls a destructor when its thread ends, which may be after the module has gone. So these
 * two are from malloc, and not from the engine's allocator. */
typedef struct emi_destructor_owner {
    atomic_size_t references;
    atomic_bool gone;
} emi_destructor_owner;

typedef struct thread_destructor {
    void (*function)(void *); /* NULL once it has run */
    void *object;
    emi_destructor_owner *owner;
    struct thread_destructor *older;
} thread_destructor;

static _Thread_local thread_destructor *newest_destructor;

static void release_owner(emi_destructor_owner *owner)
{
    if (--owner->references == 0)
        free(owner);
}

static void run_destructor(thread_destructor *destructor)
{
    void (*function)(void *) = destructor->function;
    destructor->function = NULL;
    if (function && !destructor->owner->gone)
        function(destructor->object);
}

static void end_thread_destructor(void *value)
{
    thread_destructor *destructor = value;
    newest_destructor = destructor->older;
    run_destructor(destructor);
    release_owner(destructor->owner);
    free(destructor);
}

int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *handle);
extern void *__dso_handle;

static int register_thread_destructor(void (*function)(void *), void *object,
                                      em_llvm_module *module)
{
    thread_destructor *destructor = malloc(sizeof *destructor);
    if (!destructor)
        return -1;
    *destructor = (thread_destructor){function, object, module->destructors, newest_destructor};
    module->destructors->references++;
    newest_destructor = destructor;
    return __cxa_thread_atexit_impl(end_thread_destructor, destructor, &__dso_handle);
}

/* A destructor may register another, which is then the newest. */
static void destroy_thread_locals(const em_llvm_module *module)
{
    for (thread_destructor *each = newest_destructor; each;) {
        bool due = each->function && each->owner == module->destructors;
        if (due)
            run_destructor(each);
        each = due ? newest_destructor : each->older;
    }
}

em_status emi_runtime_start(em_llvm_module *module)
{
    module->destructors = malloc(sizeof *module->destructors);
    if (!module->destructors)
        return emi_fail_memory();
    *module->destructors = (emi_destructor_owner){.references = 1};
    return EM_OK;
}

void emi_runtime_stop(em_llvm_module *module)
{
    if (!module->destructors)
        return;
    module->destructors->gone = true;
    release_owner(module->destructors);
}

/* ---- Exit. To libc the module is a shared object. ---- */

int __cxa_atexit(void (*function)(void *), void *argument, void *handle);
int __cxa_at_quick_exit(void (*function)(void *), void *handle);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                      void *handle);
void __cxa_finalize(void *handle);

static void *handle_of(const em_llvm_module *module)
{
    return module->miss; /* any address of its own, within reach of its code */
}

void emi_at_exit(em_llvm_module *module, void (*function)(void *), void *argument)
{
    __cxa_atexit(function, argument, handle_of(module));
}

void emi_run_exit_handlers(em_llvm_module *module)
{
    destroy_thread_locals(module);
    if (handle_of(module))
        __cxa_finalize(handle_of(module));
}

void emi_run_all_exit_handlers(em_llvm *engine)
{
    EMI_VISIT(engine);
    for (em_llvm_module *module = NULL; (module = emi_loaded_module_before(engine, module));)
        emi_run_exit_handlers(module);
}

/* exit() destroys LLVM's statics in among the modules' handlers, so those go first, and then the
 * compiles have to end. The host gets no turn, so this also writes profiles and reports. */
static void exit_in_order(int status, em_llvm_module *module)
{
    emi_run_all_exit_handlers(module->engine);
    em_manager_shutdown(module->engine->manager, EM_FOREVER);
    emi_threads_stop(module->engine);
    exit(status);
}

/* ---- Symbols ---- */

static int register_at_exit(void (*function)(void *), em_llvm_module *module)
{
    return __cxa_atexit(function, NULL, handle_of(module));
}

extern char __cpu_model[], __cpu_features2[];
int __cpu_indicator_init(void);

/* No shared library exports most of these, and the rest have to know the module. */
void *emi_runtime_symbol_locked(em_llvm_module *module, const char *name)
{
    typedef void (*function)(void);
    const emi_image *image = module->image;
    const struct {
        const char *name;
        function code;
        unsigned position; /* of the added argument, or 0 if there is none */
        void *data;
    } own[] = {
        {"em.value_trip", (function)em_value_trip, 0, NULL},
        {"em.next_code", (function)emi_next_code, 0, NULL},
        {"em.guard_missed", (function)emi_guard_missed, 0, NULL},
        {"em.poll_loop", (function)emi_poll_loop, 0, NULL},
        {"_Fork", (function)emi_fork_without_handlers, 0, NULL},
        {"__dso_handle", NULL, 0, handle_of(module)},
        {"atexit", (function)register_at_exit, 1, module},
        {"at_quick_exit", (function)__cxa_at_quick_exit, 1, handle_of(module)},
        {"pthread_atfork", (function)__register_atfork, 3, handle_of(module)},
        {"__cxa_thread_atexit", (function)register_thread_destructor, 2, module},
        {"exit", (function)exit_in_order, 1, module},
        {"__tls_get_addr", (function)__tls_get_addr, 0, NULL},
        {"__cpu_indicator_init", (function)__cpu_indicator_init, 0, NULL},
        {"__cpu_model", NULL, 0, __cpu_model},
        {"__cpu_features2", NULL, 0, __cpu_features2},
        {"__executable_start", NULL, 0, image->start},
        {"__ehdr_start", NULL, 0, image->start},
        {"etext", NULL, 0, image->arenas[EMI_OPTIMIZED].end},
        {"_etext", NULL, 0, image->arenas[EMI_OPTIMIZED].end},
        {"__etext", NULL, 0, image->arenas[EMI_OPTIMIZED].end},
        {"data_start", NULL, 0, module->data},
        {"__data_start", NULL, 0, module->data},
        {"edata", NULL, 0, module->data_set_end},
        {"_edata", NULL, 0, module->data_set_end},
        {"__bss_start", NULL, 0, module->data_set_end},
        {"end", NULL, 0, module->data_end},
        {"_end", NULL, 0, module->data_end},
    };
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        if (strcmp(name, own[i].name) != 0)
            continue;
        if (own[i].position)
            return emi_bind_argument_locked(module, own[i].code, own[i].position, own[i].data);
        return own[i].code ? (void *)(uintptr_t)own[i].code : own[i].data;
    }
    return NULL;
}
