/* What a linker and a C runtime would give the module: symbols, thread-locals and exit handlers. */
#include "jit_iface/llvm/engine.h"

#include "base/hash.h"
#include "base/os.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

struct emi_name {
    emi_symbol *symbol;
    UT_hash_handle hh;
};

static struct emi_name *find_name(const em_llvm *engine, const char *name)
{
    struct emi_name *found;
    HASH_FIND(hh, engine->names, name, (unsigned)strlen(name), found);
    return found;
}

emi_symbol *emi_symbol_find(const em_llvm *engine, const char *name)
{
    const struct emi_name *found = find_name(engine, name);
    return found ? found->symbol : NULL;
}

em_status emi_symbol_add(em_llvm *engine, emi_symbol *symbol)
{
    const em_allocator *allocator = &engine->allocator;
    struct emi_name *entry = emi_take(&engine->pool, struct emi_name, 1);
    entry->symbol = symbol;
    HASH_ADD_KEYPTR(hh, engine->names, symbol->name, (unsigned)strlen(symbol->name), entry);
    return emi_hash_added(entry) ? EM_OK : emi_fail_memory();
}

void emi_symbol_remove(em_llvm *engine, const emi_symbol *symbol)
{
    const em_allocator *allocator = &engine->allocator;
    struct emi_name *entry = find_name(engine, symbol->name);
    HASH_DEL(engine->names, entry);
}

void emi_symbols_release(em_llvm *engine)
{
    const em_allocator *allocator = &engine->allocator;
    HASH_CLEAR(hh, engine->names);
}

/* ---- Exit. To libc the module is a shared object whose handle is the engine. ---- */

int __cxa_atexit(void (*function)(void *), void *argument, void *handle);
int __cxa_at_quick_exit(void (*function)(void *), void *handle);
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                      void *handle);
void __cxa_finalize(void *handle);

static void *handle_of(const em_llvm *engine)
{
    return engine->miss; /* any address of its own, within reach of its code */
}

void emi_at_exit(em_llvm *engine, void (*function)(void *))
{
    __cxa_atexit(function, NULL, handle_of(engine));
}

void emi_run_exit_handlers(em_llvm *engine)
{
    if (handle_of(engine))
        __cxa_finalize(handle_of(engine));
}

/* exit() destroys LLVM's statics in among the module's handlers, so those go first, and then the
 * compiles have to end. */
static void exit_in_order(int status, em_llvm *engine)
{
    emi_run_exit_handlers(engine);
    em_manager_stop(engine->manager);
    em_manager_wait(engine->manager, EM_FOREVER);
    emi_threads_stop(engine);
    exit(status);
}

/* ---- Thread-locals ---- */

enum { TLS_HEADER_BYTES = 64 };

typedef struct tls_header {
    em_llvm *engine;
    unsigned destructor_rounds;
} tls_header;

/* The module's own key destructors may still use its thread-locals, so ours goes last. */
static void free_tls(void *block)
{
    tls_header *header = block;
    if (++header->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1)
        pthread_setspecific(header->engine->tls_key, block);
    else
        emi_pages_unmap(block, header->engine->tls_bytes);
}

em_status emi_tls_start(em_llvm *engine)
{
    if (pthread_key_create(&engine->tls_key, free_tls) != 0)
        return emi_fail(EM_ERR_SYSTEM, "no thread-specific key is left");
    engine->tls_bytes = TLS_HEADER_BYTES;
    return EM_OK;
}

void emi_tls_stop(em_llvm *engine)
{
    if (!engine->tls_bytes)
        return;
    void *block = pthread_getspecific(engine->tls_key);
    if (block)
        emi_pages_unmap(block, engine->tls_bytes);
    pthread_key_delete(engine->tls_key);
}

/* Uses no heap, since a thread's first access may come in a signal handler. */
static __attribute__((noinline, cold)) char *create_tls(em_llvm *engine)
{
    char *block = emi_pages_map(engine->tls_bytes);
    if (!block) {
        emi_set_error("no memory for %zu bytes of thread-local variables", engine->tls_bytes);
        emi_engine_die(engine);
    }
    *(tls_header *)(void *)block = (tls_header){.engine = engine};
    for (uint32_t i = 0; i < engine->symbol_count; i++) {
        const emi_symbol *symbol = &engine->symbols[i];
        if (symbol->thread_local && symbol->defined && symbol->address)
            memcpy(block + symbol->tls_offset, symbol->address, symbol->tls_bytes);
    }
    pthread_setspecific(engine->tls_key, block);
    return block;
}

/* Stands in for __tls_get_addr(). A library's variable is looked up once in each thread. */
void *emi_tls_address(const emi_symbol *const *variable)
{
    const emi_symbol *symbol = *variable;
    char *block = pthread_getspecific(symbol->engine->tls_key);
    void *place = (block ? block : create_tls(symbol->engine)) + symbol->tls_offset;
    if (symbol->defined)
        return place;
    void **foreign = place;
    if (!*foreign)
        *foreign = dlsym(RTLD_DEFAULT, symbol->name);
    return *foreign;
}

/* ---- Symbols that no shared library exports ---- */

static int register_at_exit(void (*function)(void *), em_llvm *engine)
{
    return __cxa_atexit(function, NULL, handle_of(engine));
}

extern char __cpu_model[], __cpu_features2[];
int __cpu_indicator_init(void);

void *emi_resolve_locked(em_llvm *engine, const char *name)
{
    typedef void (*function)(void);
    const struct {
        const char *name;
        function code;
        unsigned position; /* of the added argument, or 0 if there is none */
        void *data;
    } own[] = {
        {"__dso_handle", NULL, 0, handle_of(engine)},
        {"atexit", (function)register_at_exit, 1, engine},
        {"at_quick_exit", (function)__cxa_at_quick_exit, 1, handle_of(engine)},
        {"pthread_atfork", (function)__register_atfork, 3, handle_of(engine)},
        {"exit", (function)exit_in_order, 1, engine},
        {"__tls_get_addr", (function)emi_tls_address, 0, NULL},
        {"__cpu_indicator_init", (function)__cpu_indicator_init, 0, NULL},
        {"__cpu_model", NULL, 0, __cpu_model},
        {"__cpu_features2", NULL, 0, __cpu_features2},
    };
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        if (strcmp(name, own[i].name) != 0)
            continue;
        if (own[i].position)
            return emi_bind_argument_locked(engine, own[i].code, own[i].position, own[i].data);
        return own[i].code ? (void *)(uintptr_t)own[i].code : own[i].data;
    }
    return dlsym(RTLD_DEFAULT, name);
}

/* ---- Libraries ---- */

enum { HIGHEST_SONAME = 99 };

/* libNAME.so may be missing, or a linker script, where the library itself is installed. */
static void *open_by_link_name(const char *name)
{
    char file[PATH_MAX];
    snprintf(file, sizeof file, "lib%s.so", name);
    void *library = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
    for (int version = 0; !library && version <= HIGHEST_SONAME; version++) {
        snprintf(file, sizeof file, "lib%s.so.%d", name, version);
        library = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
    }
    return library;
}

em_status em_llvm_add_library(em_llvm *llvm, const char *name)
{
    if (!llvm || !name)
        return emi_fail_null();
    if (llvm->bitcode)
        return emi_fail(EM_ERR_STATE, "libraries are added before the module is loaded");
    if (name[0] == ':' || strchr(name, '/'))
        return dlopen(name + (name[0] == ':'), RTLD_LAZY | RTLD_GLOBAL)
                   ? EM_OK
                   : emi_fail(EM_ERR_NOT_FOUND, "cannot load library %s", dlerror());
    return open_by_link_name(name)
               ? EM_OK
               : emi_fail(EM_ERR_NOT_FOUND, "cannot find library %s (lib%s.so)", name, name);
}
