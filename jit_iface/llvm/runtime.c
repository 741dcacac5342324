/* What a linker and a C runtime would give the module: symbols, thread-locals and exit handlers. */
#include "jit_iface/llvm/engine.h"

#include "base/hash.h"
#include "base/os.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>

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

/* ---- Thread-locals ---- */

enum { TLS_HEADER_BYTES = 64, PAGE_BYTES = 4096 };

/* Of a C++ object. libc calls it when its thread ends, which may be after the engine has gone. */
typedef struct thread_destructor {
    void (*function)(void *);
    void *object;
    struct emi_tls *block; /* NULL once it has run or been dropped */
    struct thread_destructor *next;
} thread_destructor;

/* The start of one thread's variables. When the thread ends, they are left for another. */
typedef struct emi_tls {
    em_llvm *engine;
    struct emi_tls *next;
    atomic_bool taken;
    unsigned destructor_rounds;
    thread_destructor *destructors; /* newest first */
} emi_tls;

/* The module's own key destructors may still use its thread-locals, so ours goes last. */
static void leave_tls(void *value)
{
    emi_tls *block = value;
    if (++block->destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
        pthread_setspecific(block->engine->tls_key, block);
        return;
    }
    size_t bytes = block->engine->tls_bytes;
    memset((char *)block + TLS_HEADER_BYTES, 0,
           (bytes < PAGE_BYTES ? bytes : PAGE_BYTES) - TLS_HEADER_BYTES);
    if (bytes > PAGE_BYTES &&
        madvise((char *)block + PAGE_BYTES, bytes - PAGE_BYTES, MADV_DONTNEED))
        return; /* it is not zero, so no other thread may have it */
    block->destructor_rounds = 0;
    atomic_store(&block->taken, false);
}

em_status emi_tls_start(em_llvm *engine)
{
    if (pthread_key_create(&engine->tls_key, leave_tls) != 0)
        return emi_fail(EM_ERR_SYSTEM, "no thread-specific key is left");
    engine->tls_bytes = TLS_HEADER_BYTES;
    return EM_OK;
}

void emi_tls_stop(em_llvm *engine)
{
    if (!engine->tls_bytes)
        return;
    pthread_key_delete(engine->tls_key);
    for (emi_tls *block = engine->tls_blocks, *next; block; block = next) {
        next = block->next;
        for (thread_destructor *each = block->destructors; each; each = each->next)
            each->block = NULL;
        emi_pages_unmap(block, engine->tls_bytes);
    }
}

static emi_tls *take_tls(em_llvm *engine)
{
    for (emi_tls *block = engine->tls_blocks; block; block = block->next)
        if (!block->taken && !atomic_exchange(&block->taken, true))
            return block;
    emi_tls *block = emi_pages_map(engine->tls_bytes);
    if (!block) {
        emi_set_error("no memory for %zu bytes of thread-local variables", engine->tls_bytes);
        emi_engine_die(engine);
    }
    *block = (emi_tls){.engine = engine, .next = engine->tls_blocks, .taken = true};
    while (!atomic_compare_exchange_weak(&engine->tls_blocks, &block->next, block))
        continue;
    return block;
}

/* Uses no heap, since a thread's first access may come in a signal handler. */
static __attribute__((noinline, cold)) emi_tls *create_tls(em_llvm *engine)
{
    emi_tls *block = take_tls(engine);
    for (uint32_t i = 0; i < engine->symbol_count; i++) {
        const emi_symbol *symbol = &engine->symbols[i];
        if (symbol->thread_local && symbol->defined && symbol->address)
            memcpy((char *)block + symbol->tls_offset, symbol->address, symbol->tls_bytes);
    }
    pthread_setspecific(engine->tls_key, block);
    return block;
}

static emi_tls *own_tls(em_llvm *engine)
{
    emi_tls *block = pthread_getspecific(engine->tls_key);
    return block ? block : create_tls(engine);
}

/* Stands in for __tls_get_addr(). A library's variable is looked up once in each thread. */
void *emi_tls_address(const emi_symbol *const *variable)
{
    const emi_symbol *symbol = *variable;
    void *place = (char *)own_tls(symbol->engine) + symbol->tls_offset;
    if (symbol->defined)
        return place;
    void **foreign = place;
    if (!*foreign)
        *foreign = dlsym(RTLD_DEFAULT, symbol->name);
    return *foreign;
}

static void run_newest_destructor(emi_tls *block)
{
    thread_destructor *newest = block->destructors;
    block->destructors = newest->next;
    newest->block = NULL;
    newest->function(newest->object);
}

static void end_thread_destructor(void *value)
{
    thread_destructor *destructor = value;
    if (destructor->block)
        run_newest_destructor(destructor->block);
    free(destructor);
}

int __cxa_thread_atexit_impl(void (*function)(void *), void *argument, void *handle);
extern void *__dso_handle;

/* The record is from malloc, as it may outlive the engine's allocator. */
static int register_thread_destructor(void (*function)(void *), void *object, em_llvm *engine)
{
    thread_destructor *destructor = malloc(sizeof *destructor);
    if (!destructor)
        return -1;
    emi_tls *block = own_tls(engine);
    *destructor = (thread_destructor){function, object, block, block->destructors};
    block->destructors = destructor;
    return __cxa_thread_atexit_impl(end_thread_destructor, destructor, &__dso_handle);
}

static void destroy_thread_locals(em_llvm *engine)
{
    emi_tls *block = engine->tls_bytes ? pthread_getspecific(engine->tls_key) : NULL;
    while (block && block->destructors)
        run_newest_destructor(block);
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
    destroy_thread_locals(engine);
    if (handle_of(engine))
        __cxa_finalize(handle_of(engine));
}

/* exit() destroys LLVM's statics in among the module's handlers, so those go first, and then the
 * compiles have to end. The host gets no turn, so this also writes profiles and reports. */
static void exit_in_order(int status, em_llvm *engine)
{
    emi_run_exit_handlers(engine);
    em_manager_shutdown(engine->manager, EM_FOREVER);
    emi_threads_stop(engine);
    exit(status);
}

/* ---- Undefined symbols ---- */

static bool is_in_runtime(void *address)
{
    Dl_info place;
    return dladdr(address, &place) &&
           (strstr(place.dli_fname, "/libc.so") || strstr(place.dli_fname, "/libstdc++.so"));
}

/* A library that was asked for comes before those that LLVM happens to load, such as zlib. But the
 * process has one malloc, so the symbols of the C and C++ libraries are left as they are. */
static void *find_in_libraries(const em_llvm *engine, const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    for (uint32_t i = 0; found && i < engine->libraries.count; i++) {
        void *own = dlsym(engine->libraries.items[i], name);
        if (own)
            return own == found || is_in_runtime(own) || is_in_runtime(found) ? found : own;
    }
    return found;
}

static int register_at_exit(void (*function)(void *), em_llvm *engine)
{
    return __cxa_atexit(function, NULL, handle_of(engine));
}

extern char __cpu_model[], __cpu_features2[];
int __cpu_indicator_init(void);

/* No shared library exports most of these, and the rest have to know the engine. */
void *emi_resolve_locked(em_llvm *engine, const char *name)
{
    typedef void (*function)(void);
    const struct {
        const char *name;
        function code;
        unsigned position; /* of the added argument, or 0 if there is none */
        void *data;
    } own[] = {
        {"_Fork", (function)emi_fork_without_handlers, 0, NULL},
        {"__dso_handle", NULL, 0, handle_of(engine)},
        {"atexit", (function)register_at_exit, 1, engine},
        {"at_quick_exit", (function)__cxa_at_quick_exit, 1, handle_of(engine)},
        {"pthread_atfork", (function)__register_atfork, 3, handle_of(engine)},
        {"__cxa_thread_atexit", (function)register_thread_destructor, 2, engine},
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
    return find_in_libraries(engine, name);
}

/* ---- Libraries ---- */

enum { HIGHEST_SONAME = 99 };

/* libNAME.so may be missing, or a linker script, where the library itself is installed. */
static void *open_library(const char *name)
{
    bool is_file = name[0] == ':' || strchr(name, '/');
    char file[PATH_MAX];
    snprintf(file, sizeof file, is_file ? "%s" : "lib%s.so", name + (name[0] == ':'));
    void *library = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        emi_set_error("cannot load library %s: %s", name, dlerror());
    for (int version = HIGHEST_SONAME; !library && !is_file && version >= 0; version--) {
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
    void *library = open_library(name);
    if (!library)
        return EM_ERR_NOT_FOUND;
    jmp_buf escape;
    if (setjmp(escape)) {
        emi_engine_unlock(llvm);
        return EM_ERR_MEMORY;
    }
    emi_engine_lock(llvm, &(emi_pool){.escape = &escape});
    emi_append(&llvm->pool, &llvm->libraries, library);
    emi_engine_unlock(llvm);
    return EM_OK;
}
