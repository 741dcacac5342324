/* Loading: symbols, stubs, data and constructors. No function is read until it is called. */
#include "jit_iface/llvm/ir.h"

#include "base/alloc.h"
#include "base/os.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>

#include <stdlib.h>
#include <unistd.h>

typedef struct structor {
    uint64_t priority;
    uint32_t place; /* in its list; of a resolver, its ifunc's among the symbols */
    void *code;
} structor;

typedef EMI_LIST(structor) structors;

typedef struct loader {
    em_llvm *engine;
    emi_compiler *compiler;
    structors resolvers, constructors, destructors; /* in the engine's pool */
    char *split; /* bitcode to load in place of the engine's, as is `split_bytes` */
    size_t split_bytes;
    uint8_t *next_stub;
    em_status status;
    char reason[512];
} loader;

/* ---- Coroutines ---- */

/* Splitting one adds functions, so it is done to the whole module before there are symbols. */
static void split_coroutines(loader *load)
{
    emi_compiler *compiler = load->compiler;
    em_llvm *engine = load->engine;
    LLVMMemoryBufferRef whole =
        LLVMCreateMemoryBufferWithMemoryRange(engine->bitcode, engine->bitcode_bytes, "", false);
    bool failed = LLVMParseBitcodeInContext2(compiler->context, whole, &compiler->module);
    LLVMDisposeMemoryBuffer(whole);
    if (failed)
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "invalid bitcode: %s", compiler->diagnostic);
    emi_run_passes(compiler, compiler->module, EMI_BASELINE,
                   "coro-early,cgscc(coro-split),coro-cleanup");
    compiler->object = LLVMWriteBitcodeToMemoryBuffer(compiler->module);
    load->split_bytes = LLVMGetBufferSize(compiler->object);
    load->split = emi_new(&engine->allocator, char, load->split_bytes);
    emi_require(&compiler->scratch, load->split ? EM_OK : EM_ERR_MEMORY);
    memcpy(load->split, LLVMGetBufferStart(compiler->object), load->split_bytes);
}

/* ---- Symbols ---- */

/* The alignment of a global's stub, which is also the most room that it takes; 0 if it has none. */
static size_t stub_room(LLVMValueRef global)
{
    if (!LLVMIsAGlobalIFunc(global) && (!LLVMIsAFunction(global) || LLVMIsDeclaration(global)))
        return 0;
    size_t alignment = LLVMGetAlignment(global);
    return alignment > EMI_STUB_BYTES ? alignment : EMI_STUB_BYTES;
}

static void count_global(void *context, LLVMValueRef global)
{
    em_llvm *engine = context;
    engine->symbol_count++;
    engine->stub_bytes += stub_room(global);
}

static uint8_t *take_stub(loader *load, LLVMValueRef global)
{
    uint8_t *stub = load->next_stub + (-(uintptr_t)load->next_stub & (stub_room(global) - 1));
    load->next_stub = stub + EMI_STUB_BYTES;
    return stub;
}

static void place_thread_local(loader *load, emi_symbol *symbol, LLVMValueRef global)
{
    em_llvm *engine = load->engine;
    if (!engine->tls_bytes)
        emi_require(&engine->pool, emi_tls_start(engine));
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(load->compiler->source);
    size_t alignment =
        symbol->defined ? LLVMPreferredAlignmentOfGlobal(layout, global) : sizeof(void *);
    symbol->tls_bytes = symbol->defined ? LLVMABISizeOfType(layout, LLVMGlobalGetValueType(global))
                                        : sizeof(void *);
    symbol->tls_offset = (engine->tls_bytes + alignment - 1) & -alignment;
    engine->tls_bytes = symbol->tls_offset + symbol->tls_bytes;
}

static void describe_symbol(loader *load, uint32_t index)
{
    em_llvm *engine = load->engine;
    emi_symbol *symbol = &engine->symbols[index];
    LLVMValueRef global = load->compiler->globals[index];
    LLVMLinkage linkage = LLVMGetLinkage(global);
    const char *name = LLVMGetValueName2(global, &(size_t){0});
    name += name[0] == '\1'; /* the mark of a name that asm("...") gave */
    *symbol =
        (emi_symbol){.engine = engine,
                     .name = *name ? emi_pool_print(&engine->pool, "%s", name)
                                   : emi_pool_print(&engine->pool, "%u", index),
                     .index = index,
                     .defined = !LLVMIsDeclaration(global),
                     .local = linkage == LLVMInternalLinkage || linkage == LLVMPrivateLinkage,
                     .weak = linkage == LLVMExternalWeakLinkage,
                     .thread_local = LLVMIsAGlobalVariable(global) && LLVMIsThreadLocal(global)};

    /* A library's variable is the only one, but we compile our own copy of its inline functions. */
    bool borrowed = linkage == LLVMAvailableExternallyLinkage && !LLVMIsAFunction(global);
    emi_symbol *given = emi_symbol_find(engine, symbol->name);
    if (!symbol->defined || borrowed)
        symbol->address = given ? given->address : emi_resolve_locked(engine, symbol->name);
    if (borrowed && symbol->address)
        symbol->defined = false;
    if (given && given->index == EMI_NONE)
        emi_symbol_remove(engine, given);
    emi_require(&engine->pool, emi_symbol_add(engine, symbol));

    if (symbol->defined && !symbol->local && strcmp(name, "free") == 0)
        emi_abandon(&engine->pool, EM_ERR_UNSUPPORTED,
                    "the module replaces malloc and free, which it has to share with the process");
    if (symbol->thread_local)
        place_thread_local(load, symbol, global);
    if (symbol->defined && LLVMIsAFunction(global))
        emi_routine_create_locked(symbol, take_stub(load, global));
    if (LLVMIsAGlobalIFunc(global)) /* see resolve_ifunc() */
        symbol->address = take_stub(load, global);
}

/* The value of one of LLVM's own tables, or NULL. */
static LLVMValueRef table_named(const loader *load, const char *name)
{
    LLVMValueRef table = LLVMGetNamedGlobal(load->compiler->source, name);
    return table ? LLVMGetInitializer(table) : NULL;
}

/* Assembly may name a static that is marked as used. */
static void expose_used(const loader *load, const char *table)
{
    LLVMValueRef used = table_named(load, table);
    for (int i = 0; used && i < LLVMGetNumOperands(used); i++) {
        emi_symbol *symbol =
            emi_map_get(&load->compiler->symbols, LLVMGetOperand(used, (unsigned)i));
        if (symbol)
            symbol->local = false;
    }
}

static void create_symbols(loader *load)
{
    em_llvm *engine = load->engine;
    emi_each_global(load->compiler->source, count_global, engine);
    emi_engine_lock(engine, &load->compiler->scratch);
    engine->symbols = emi_take(&engine->pool, emi_symbol, engine->symbol_count);
    emi_compiler_index(load->compiler);
    emi_stubs_create_locked(engine);
    load->next_stub = engine->stubs;
    for (uint32_t i = 0; i < engine->symbol_count; i++)
        describe_symbol(load, i);
    emi_engine_unlock(engine);
    expose_used(load, "llvm.used");
    expose_used(load, "llvm.compiler.used");
}

/* A declaration that nothing uses is no error, and only the bodies can tell. */
static void check_undefined(loader *load)
{
    emi_compiler *compiler = load->compiler;
    const em_llvm *engine = load->engine;
    const char *first = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0, read = 0; i < engine->symbol_count; i++) {
        const emi_symbol *symbol = &engine->symbols[i];
        if (symbol->defined || symbol->weak || symbol->address)
            continue;
        for (; read < engine->symbol_count; read++)
            if (engine->symbols[read].routine)
                emi_read_function(compiler, compiler->globals[read]);
        if (LLVMGetFirstUse(compiler->globals[i]) && !count++)
            first = symbol->name;
    }
    if (count > 1)
        emi_abandon(&compiler->scratch, EM_ERR_NOT_FOUND, "undefined symbol %s, and %u more", first,
                    count - 1);
    if (count)
        emi_abandon(&compiler->scratch, EM_ERR_NOT_FOUND, "undefined symbol %s", first);
}

/* ---- Data ---- */

/* The address that a constant such as an alias comes to, or NULL. */
static void *address_of(const loader *load, LLVMValueRef constant)
{
    while (LLVMIsAGlobalAlias(constant))
        constant = LLVMAliasGetAliasee(constant);
    const emi_symbol *symbol = emi_map_get(&load->compiler->symbols, constant);
    return symbol && !symbol->thread_local ? symbol->address : NULL;
}

/* The section that a symbol's definition asks for, or "". */
static const char *section_of(const loader *load, const emi_symbol *symbol)
{
    LLVMValueRef variable = LLVMIsAGlobalVariable(load->compiler->globals[symbol->index]);
    const char *section = variable && symbol->defined ? LLVMGetSection(variable) : NULL;
    return section ? section : "";
}

/* Keeps a section's variables together, in order, if the module asks where it starts or stops. */
static void gather_section(const loader *load, emi_unit *unit, emi_map *bounded,
                           const emi_symbol *symbol)
{
    const char *section = section_of(load, symbol);
    if (!*section)
        return;
    const char *start = emi_pool_print(unit->pool, "__start_%s", section);
    const char *stop = emi_pool_print(unit->pool, "__stop_%s", section);
    emi_symbol *bound = emi_symbol_find(load->engine, start);
    bound = bound ? bound : emi_symbol_find(load->engine, stop);
    if (!bound)
        return;
    if (!emi_map_get(bounded, bound)) {
        const char *labels = emi_pool_print(
            unit->pool, ".pushsection %s, \"aw\"\n%s:\n.subsection 1\n%s:\n.popsection", section,
            start, stop);
        LLVMAppendModuleInlineAsm(unit->module, labels, strlen(labels));
        emi_map_put(bounded, bound, bound);
    }
    LLVMValueRef variable = emi_unit_constant(unit, load->compiler->globals[symbol->index]);
    LLVMSetSection(variable, section);
    LLVMSetGlobalConstant(variable, false);
}

static void define_variable(emi_unit *unit, emi_symbol *symbol, bool keep_name)
{
    LLVMValueRef variable = LLVMIsAGlobalVariable(unit->compiler->globals[symbol->index]);
    if (!variable || !symbol->defined ||
        (symbol->thread_local && LLVMIsNull(LLVMGetInitializer(variable))))
        return;
    emi_unit_define_variable(unit, symbol);
    if (keep_name && !symbol->local)
        LLVMSetValueName2(emi_unit_constant(unit, variable), symbol->name, strlen(symbol->name));
}

static void link_data(loader *load)
{
    emi_compiler *compiler = load->compiler;
    em_llvm *engine = load->engine;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, EMI_BASELINE);
    size_t length;
    const char *assembly = LLVMGetModuleInlineAsm(compiler->source, &length);
    LLVMSetModuleInlineAsm2(unit.module, assembly, length);
    emi_map bounded = {.pool = unit.pool};
    for (uint32_t i = 0; i < engine->symbol_count; i++)
        gather_section(load, &unit, &bounded, &engine->symbols[i]);
    for (uint32_t i = 0; i < engine->symbol_count; i++)
        define_variable(&unit, &engine->symbols[i], length > 0);
    unit.position_independent = false;
    emi_unit_link(&unit);
    for (uint32_t i = 0; i < engine->symbol_count; i++)
        if (LLVMIsAGlobalAlias(compiler->globals[i]))
            engine->symbols[i].address = address_of(load, compiler->globals[i]);
}

/* ---- Constructors and destructors ---- */

static int by_priority(const void *left, const void *right)
{
    const structor *a = left, *b = right;
    if (a->priority != b->priority)
        return a->priority < b->priority ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

static void add_structor(loader *load, structors *list, uint64_t priority, uint32_t place,
                         void *code)
{
    if (!code)
        return;
    emi_engine_lock(load->engine, &load->compiler->scratch);
    emi_append(&load->engine->pool, list, {priority, place, code});
    emi_engine_unlock(load->engine);
}

/* Adds the pointers that the module itself has put in `section`, or in `section`.PRIORITY. */
static void list_section(loader *load, const char *section, structors *list)
{
    enum { DEFAULT_PRIORITY = 65535 };
    size_t length = strlen(section);
    for (uint32_t i = 0; i < load->engine->symbol_count; i++) {
        const emi_symbol *symbol = &load->engine->symbols[i];
        const char *name = section_of(load, symbol);
        if (strncmp(name, section, length) != 0 || !symbol->address)
            continue;
        uint64_t priority = name[length] ? strtoull(name + length + 1, NULL, 10) : DEFAULT_PRIORITY;
        size_t bytes = LLVMABISizeOfType(LLVMGetModuleDataLayout(load->compiler->source),
                                         LLVMGlobalGetValueType(load->compiler->globals[i]));
        for (size_t k = 0; k < bytes / sizeof(void *); k++)
            add_structor(load, list, priority, list->count, ((void **)symbol->address)[k]);
    }
}

static void list_structors(loader *load, const char *table, const char *section, structors *list)
{
    list_section(load, section, list);
    LLVMValueRef entries = table_named(load, table);
    for (int i = 0; entries && i < LLVMGetNumOperands(entries); i++) {
        LLVMValueRef entry = LLVMGetOperand(entries, (unsigned)i);
        add_structor(load, list, LLVMConstIntGetZExtValue(LLVMGetAggregateElement(entry, 0)),
                     list->count, address_of(load, LLVMGetAggregateElement(entry, 1)));
    }
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_priority);
}

static void list_resolvers(loader *load)
{
    for (uint32_t i = 0; i < load->engine->symbol_count; i++) {
        LLVMValueRef ifunc = LLVMIsAGlobalIFunc(load->compiler->globals[i]);
        if (ifunc)
            add_structor(load, &load->resolvers, 0, i,
                         address_of(load, LLVMGetGlobalIFuncResolver(ifunc)));
    }
}

/* An ifunc's address is a jump to whatever its resolver chooses. */
static void resolve_ifunc(const em_llvm *engine, const structor *resolver)
{
    struct __attribute__((packed)) {
        uint8_t code[6]; /* jmp [rip] */
        void *target;
    } jump = {{0xff, 0x25}, ((void *(*)(void))(uintptr_t)resolver->code)()};
    memcpy(engine->symbols[resolver->place].address, &jump, sizeof jump);
}

/* ---- Methods ---- */

/* Coverage is set up now, so that functions which never run are reported too. */
static void register_routine(loader *load, emi_routine *routine)
{
    emi_compiler *compiler = load->compiler;
    em_observer *observer = em_manager_observer(load->engine->manager);
    emi_require(&compiler->scratch, emi_routine_register(routine));
    LLVMValueRef function = compiler->globals[routine->symbol->index];
    if (emi_has_attribute(function, "naked"))
        return;
    routine->calls = em_calls_wanted(observer, routine->method);
    routine->covered = em_coverage_wanted(observer, routine->method);
    if (!routine->covered)
        return;
    emi_graph graph;
    emi_read_function(compiler, function);
    emi_graph_build(&graph, function, &compiler->scratch, &compiler->scratch);
    emi_coverage_counters(compiler, routine, &graph, &(uint32_t){0});
}

static void announce_stubs(const em_llvm *engine)
{
    em_code code = {.size = sizeof code,
                    .start = engine->stubs,
                    .bytes = engine->stub_bytes + EMI_STUB_BYTES,
                    .kind = EM_CODE_TRAMPOLINE,
                    .name = "em_llvm_stubs",
                    .frame = EM_FRAME_NONE};
    em_code_register(em_manager_observer(engine->manager), &code);
}

static void load_module(emi_compiler *compiler, void *context)
{
    static const char flag[] = "Debug Info Version";
    loader *load = context;
    em_llvm *engine = load->engine;
    load->compiler = compiler;
    if (!load->split && LLVMGetNamedFunction(compiler->source, "llvm.coro.begin")) {
        split_coroutines(load);
        return;
    }
    engine->has_debug_info = LLVMGetModuleFlag(compiler->source, flag, sizeof flag - 1);
    emi_tiers_read_options(engine);
    create_symbols(load);
    link_data(load);
    check_undefined(load);
    list_resolvers(load);
    list_structors(load, "llvm.global_ctors", ".init_array", &load->constructors);
    list_structors(load, "llvm.global_dtors", ".fini_array", &load->destructors);
    for (uint32_t i = 0; i < engine->symbol_count; i++)
        if (engine->symbols[i].routine)
            register_routine(load, engine->symbols[i].routine);
    announce_stubs(engine);
}

/* Runs on a thread of its own, so that LLVM's memory is not from the caller's arena of malloc. A
 * later compile would need that arena's lock, which a caller in a signal handler may hold. */
static void *read_and_link(void *context)
{
    loader *load = context;
    em_llvm *engine = load->engine;
    load->status = emi_with_compiler(engine, EMI_BASELINE, load_module, load);
    if (load->split) {
        emi_compilers_release(engine);
        emi_free(&engine->allocator, engine->bitcode);
        engine->bitcode = load->split;
        engine->bitcode_bytes = load->split_bytes;
        load->status = emi_with_compiler(engine, EMI_BASELINE, load_module, load);
    }
    if (load->status == EM_OK && engine->cache)
        emi_cache_restore(engine);
    snprintf(load->reason, sizeof load->reason, "%s", em_last_error());
    return NULL;
}

static void run_constructors(const loader *load)
{
    static char *none[] = {NULL};
    char **arguments = load->engine->arguments ? load->engine->arguments : none;
    int count = 0;
    while (arguments[count])
        count++;
    for (uint32_t i = 0; i < load->constructors.count; i++)
        ((void (*)(int, char **, char **))(uintptr_t)load->constructors.items[i].code)(
            count, arguments, environ);
}

em_status emi_load(em_llvm *engine)
{
    /* A warm start queues methods as they are registered, which is before they can be compiled. */
    loader load = {.engine = engine};
    em_manager_pause(engine->manager);
    pthread_t thread;
    em_status status = emi_thread_start(&thread, "em-load", read_and_link, &load);
    if (status == EM_OK)
        pthread_join(thread, NULL);
    if (load.status != EM_OK)
        status = emi_fail(load.status, "%s", load.reason);
    if (status == EM_OK)
        status = emi_threads_start(engine);
    if (status != EM_OK)
        return status;
    engine->loaded = true;
    em_manager_resume(engine->manager);
    if (engine->linked)
        engine->linked(engine);

    for (uint32_t i = 0; i < load.resolvers.count; i++)
        resolve_ifunc(engine, &load.resolvers.items[i]);
    for (uint32_t i = 0; i < load.destructors.count; i++)
        emi_at_exit(engine, (void (*)(void *))(uintptr_t)load.destructors.items[i].code);
    run_constructors(&load);
    return EM_OK;
}
