#include "jit_iface/llvm/load/load.h"

#include "base/alloc.h"
#include "base/os.h"
#include "jit_iface/llvm/cache/cache.h"
#include "jit_iface/llvm/ir/coverage.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/load/startup.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/runtime/runtime.h"
#include "jit_iface/llvm/threads/threads.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>

typedef struct loader {
    em_llvm_module *module;
    emi_source *source;
    emi_compiler *compiler;
    emi_startup startup;
    char *split; /* bitcode to load in place of the module's, as is `split_bytes` */
    size_t split_bytes;
    uint8_t *next_stub;
    em_status status;
    char reason[512];
    em_status (*request)(em_llvm_module *module); /* see ask_caller(); NULL when the load is over */
    sem_t asked, answered;
} loader;

/* ---- The caller's part ---- */

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* The thread that asked for the load may hold the dynamic loader's lock, as in a library's
 * constructor. So it is the one to do whatever takes that lock. */
static void ask_caller(loader *load, em_status (*request)(em_llvm_module *module))
{
    load->request = request;
    sem_post(&load->asked);
    await(&load->answered);
    if (load->status != EM_OK)
        emi_abandon(&load->compiler->scratch, load->status, "%s", load->reason);
}

static void serve_requests(loader *load)
{
    for (await(&load->asked); load->request; await(&load->asked)) {
        load->status = load->request(load->module);
        snprintf(load->reason, sizeof load->reason, "%s", em_last_error());
        sem_post(&load->answered);
    }
}

static em_status import_symbols(em_llvm_module *module)
{
    em_status status = EM_OK;
    for (uint32_t i = 0; i < module->symbol_count && status == EM_OK; i++)
        if (!module->symbols[i].defined)
            status = emi_symbol_import(&module->symbols[i]);
    return status;
}

static em_status open_image(em_llvm_module *module)
{
    return emi_image_open(&module->memory->image, module->is_program, &module->engine->allocator);
}

/* ---- Coroutines ---- */

/* Splitting one adds functions, so it is done to the whole module before there are symbols. */
static void split_coroutines(loader *load)
{
    emi_compiler *compiler = load->compiler;
    em_llvm_module *module = load->module;
    LLVMMemoryBufferRef whole =
        LLVMCreateMemoryBufferWithMemoryRange(module->bitcode, module->bitcode_bytes, "", false);
    bool failed = LLVMParseBitcodeInContext2(compiler->context, whole, &compiler->module);
    LLVMDisposeMemoryBuffer(whole);
    if (failed)
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "invalid bitcode: %s", compiler->diagnostic);
    emi_run_passes(compiler, compiler->module, EMI_BASELINE,
                   "coro-early,cgscc(coro-split),coro-cleanup");
    compiler->object = LLVMWriteBitcodeToMemoryBuffer(compiler->module);
    load->split_bytes = LLVMGetBufferSize(compiler->object);
    load->split = emi_new(&module->engine->allocator, char, load->split_bytes);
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
    em_llvm_module *module = context;
    module->symbol_count++;
    module->stub_bytes += stub_room(global);
}

static uint8_t *take_stub(loader *load, LLVMValueRef global)
{
    uint8_t *stub = load->next_stub + (-(uintptr_t)load->next_stub & (stub_room(global) - 1));
    load->next_stub = stub + EMI_STUB_BYTES;
    return stub;
}

/* A library's variable is the only one, but we compile our own copy of its inline functions. */
static bool is_borrowed(LLVMValueRef global)
{
    return LLVMGetLinkage(global) == LLVMAvailableExternallyLinkage && !LLVMIsAFunction(global);
}

static void describe_symbol(loader *load, uint32_t index)
{
    em_llvm_module *module = load->module;
    emi_symbol *symbol = &module->symbols[index];
    LLVMValueRef global = load->source->globals[index];
    LLVMLinkage linkage = LLVMGetLinkage(global);
    const char *name = LLVMGetValueName2(global, &(size_t){0});
    name += name[0] == '\1'; /* the mark of a name that asm("...") gave */
    *symbol =
        (emi_symbol){.module = module,
                     .name = *name ? emi_pool_print(&module->pool, "%s", name)
                                   : emi_pool_print(&module->pool, "%u", index),
                     .index = index,
                     .defined = !LLVMIsDeclaration(global) && !is_borrowed(global),
                     .local = linkage == LLVMInternalLinkage || linkage == LLVMPrivateLinkage,
                     .weak = linkage == LLVMExternalWeakLinkage,
                     .thread_local = LLVMIsAGlobalVariable(global) && LLVMIsThreadLocal(global)};
    symbol->exported = symbol->defined && !symbol->local &&
                       linkage != LLVMAvailableExternallyLinkage &&
                       LLVMGetVisibility(global) != LLVMHiddenVisibility;
    module->is_program |= symbol->defined && !symbol->local && strcmp(name, "main") == 0;

    const emi_symbol *given = symbol->defined ? NULL : emi_names_find(module->engine->names, name);
    symbol->given = given;
    if (given)
        symbol->address = given->address;
    emi_names_add(&module->names, &module->pool, symbol);

    if (symbol->defined && !symbol->local && strcmp(name, "free") == 0)
        emi_abandon(&module->pool, EM_ERR_UNSUPPORTED,
                    "the module replaces malloc and free, which it has to share with the process");
}

/* Needs the image. */
static void place_symbol(loader *load, emi_symbol *symbol)
{
    LLVMValueRef global = load->source->globals[symbol->index];
    void *own = symbol->defined || symbol->given
                    ? NULL
                    : emi_runtime_symbol_locked(load->module, symbol->name);
    if (own)
        symbol->address = own;
    if (symbol->defined && LLVMIsAFunction(global))
        emi_routine_create_locked(symbol, take_stub(load, global));
    if (LLVMIsAGlobalIFunc(global)) /* it becomes a jump as the module starts */
        symbol->address = take_stub(load, global);
}

/* Assembly may name a static that is marked as used. */
static void expose_used(const loader *load, const char *table)
{
    LLVMValueRef used = emi_table_named(load->source, table);
    for (int i = 0; used && i < LLVMGetNumOperands(used); i++) {
        emi_symbol *symbol =
            emi_map_get(&load->compiler->symbols, LLVMGetOperand(used, (unsigned)i));
        if (symbol)
            symbol->local = false;
    }
}

static void create_symbols(loader *load)
{
    em_llvm_module *module = load->module;
    emi_each_global(load->source->ir, count_global, module);
    emi_module_lock(module, &load->compiler->scratch);
    module->symbols = emi_take(&module->pool, emi_symbol, module->symbol_count);
    emi_source_index(load->source);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        describe_symbol(load, i);
    emi_engine_unlock(module->engine);
    ask_caller(load, import_symbols);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        module->symbols[i].defined |=
            is_borrowed(load->source->globals[i]) && !module->symbols[i].address;
    expose_used(load, "llvm.used");
    expose_used(load, "llvm.compiler.used");
}

/* A declaration that nothing uses is no error, and only the bodies can tell. */
static void check_undefined(loader *load)
{
    emi_compiler *compiler = load->compiler;
    const em_llvm_module *module = load->module;
    const char *first = NULL;
    uint32_t count = 0;
    for (uint32_t i = 0, read = 0; i < module->symbol_count; i++) {
        const emi_symbol *symbol = &module->symbols[i];
        if (symbol->defined || symbol->weak || symbol->address)
            continue;
        for (; read < module->symbol_count; read++)
            if (module->symbols[read].routine)
                emi_read_function(compiler, load->source->globals[read]);
        if (LLVMGetFirstUse(load->source->globals[i]) && !count++)
            first = symbol->name;
    }
    if (count > 1)
        emi_abandon(&compiler->scratch, EM_ERR_NOT_FOUND, "undefined symbol %s, and %u more", first,
                    count - 1);
    if (count)
        emi_abandon(&compiler->scratch, EM_ERR_NOT_FOUND, "undefined symbol %s", first);
}

/* The code generator adds calls for these attributes: of the function that is given here, or else
 * of the one that the attribute names. */
static void check_late_symbol(const loader *load, const emi_symbol *user, const char *attribute,
                              const char *callee)
{
    emi_pool *pool = &load->compiler->scratch;
    LLVMAttributeRef found =
        LLVMGetStringAttributeAtIndex(load->source->globals[user->index], EMI_FUNCTION_INDEX,
                                      attribute, (unsigned)strlen(attribute));
    if (!found)
        return;
    unsigned length;
    const char *value = LLVMGetStringAttributeValue(found, &length);
    if (!callee && (!length || (length == 10 && memcmp(value, "inline-asm", length) == 0)))
        return;
    const char *name = callee ? callee : emi_pool_print(pool, "%.*s", (int)length, value);
    const emi_symbol *symbol = emi_names_find(load->module->names, name);
    if (!symbol)
        symbol = emi_names_find(load->module->engine->names, name);
    if (!(symbol && !symbol->local ? symbol->address : emi_find_late(load->module->engine, name)))
        emi_abandon(pool, EM_ERR_NOT_FOUND, "undefined symbol %s, which %s needs for \"%s\"", name,
                    user->name, attribute);
}

static void check_late_symbols(const loader *load)
{
    for (uint32_t i = 0; i < load->module->symbol_count; i++) {
        if (!load->module->symbols[i].routine)
            continue;
        check_late_symbol(load, &load->module->symbols[i], "probe-stack", NULL);
        check_late_symbol(load, &load->module->symbols[i], "split-stack", "__morestack");
    }
}

/* ---- Data ---- */

/* Keeps a section's variables together, in order, if anything asks where it starts or stops. */
static void gather_section(const loader *load, emi_unit *unit, emi_map *bounded,
                           const emi_symbol *symbol)
{
    const char *section = emi_section_of(load->source, symbol);
    if (!*section)
        return;
    const char *start = emi_pool_print(unit->pool, "__start_%s", section);
    const char *stop = emi_pool_print(unit->pool, "__stop_%s", section);
    emi_symbol *bound = emi_names_find(load->module->names, start);
    bound = bound ? bound : emi_names_find(load->module->names, stop);
    if (!bound && strcmp(section, EMI_D_MODULES) != 0)
        return;
    if (LLVMIsAFunction(load->source->globals[symbol->index]))
        emi_abandon(unit->pool, EM_ERR_UNSUPPORTED,
                    "function %s cannot stay in section %s, whose bounds the module uses",
                    symbol->name, section);
    if (bound && !emi_map_get(bounded, bound)) {
        const char *labels = emi_pool_print(
            unit->pool, ".pushsection %s, \"aw\"\n%s:\n.subsection 1\n%s:\n.popsection", section,
            start, stop);
        LLVMAppendModuleInlineAsm(unit->module, labels, strlen(labels));
        emi_map_put(bounded, bound, bound);
    }
    LLVMValueRef variable = emi_unit_constant(unit, load->source->globals[symbol->index]);
    LLVMSetSection(variable, section);
    LLVMSetGlobalConstant(variable, false);
}

static void define_variable(emi_unit *unit, emi_symbol *symbol, bool keep_name)
{
    LLVMValueRef variable = LLVMIsAGlobalVariable(emi_global_of(unit->compiler, symbol));
    if (!variable || !symbol->defined)
        return;
    emi_unit_define_variable(unit, symbol);
    if (keep_name && !symbol->local)
        LLVMSetValueName2(emi_unit_constant(unit, variable), symbol->name, strlen(symbol->name));
}

static void reserve_image(loader *load, emi_unit *data)
{
    em_llvm_module *module = load->module;
    emi_image_plan plan = {.least_code_bytes = module->stub_bytes};
    emi_unit_measure(data, &plan);
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        plan.exports += module->symbols[i].exported;
        if (module->symbols[i].exported)
            plan.least_code_bytes += strlen(module->symbols[i].name) + 1;
    }
    emi_memory_reserve(module, data->pool, plan);
    emi_module_lock(module, data->pool);
    emi_stubs_create_locked(module);
    load->next_stub = module->stubs;
    for (uint32_t i = 0; i < module->symbol_count; i++)
        place_symbol(load, &module->symbols[i]);
    emi_engine_unlock(module->engine);
}

static void link_data(loader *load)
{
    emi_compiler *compiler = load->compiler;
    em_llvm_module *module = load->module;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, module, EMI_BASELINE);
    size_t length;
    const char *assembly = LLVMGetModuleInlineAsm(load->source->ir, &length);
    LLVMSetModuleInlineAsm2(unit.module, assembly, length);
    emi_map bounded = {.pool = unit.pool};
    for (uint32_t i = 0; i < module->symbol_count; i++)
        gather_section(load, &unit, &bounded, &module->symbols[i]);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        define_variable(&unit, &module->symbols[i], length > 0);
    unit.position_independent = false;
    emi_unit_generate(&unit);
    reserve_image(load, &unit);
    emi_unit_place(&unit);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        if (LLVMIsAGlobalAlias(load->source->globals[i]))
            module->symbols[i].address = emi_address_of(load->source, load->source->globals[i]);
}

static void export_symbol(const loader *load, const emi_symbol *symbol)
{
    LLVMValueRef global = load->source->globals[symbol->index];
    emi_image *image = &load->module->memory->image;
    if (LLVMGetTypeKind(LLVMGlobalGetValueType(global)) == LLVMFunctionTypeKind)
        emi_image_export(image, symbol->name, STT_FUNC, (uintptr_t)symbol->address, EMI_STUB_BYTES);
    else if (symbol->thread_local)
        emi_image_export(image, symbol->name, STT_TLS, symbol->tls.offset, 0);
    else
        emi_image_export(image, symbol->name, STT_OBJECT, (uintptr_t)symbol->address,
                         emi_variable_bytes(load->source, global));
}

/* ---- Methods ---- */

/* Coverage is set up now, so that functions which never run are reported too. */
static void register_routine(loader *load, emi_routine *routine)
{
    emi_compiler *compiler = load->compiler;
    em_observer *observer = em_manager_observer(load->module->engine->manager);
    emi_require(&compiler->scratch, emi_routine_register(routine));
    LLVMValueRef function = emi_global_of(compiler, routine->symbol);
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

static void announce_stubs(const em_llvm_module *module)
{
    em_code code = {.size = sizeof code,
                    .start = module->stubs,
                    .bytes = module->stub_bytes + EMI_STUB_BYTES,
                    .kind = EM_CODE_TRAMPOLINE,
                    .name = "em_llvm_stubs",
                    .frame = EM_FRAME_NONE};
    em_code_register(em_manager_observer(module->engine->manager), &code);
}

static void load_module(emi_compiler *compiler, void *context)
{
    static const char flag[] = "Debug Info Version";
    loader *load = context;
    em_llvm_module *module = load->module;
    load->compiler = compiler;
    load->source = emi_source_of(compiler, module);
    if (!load->split && LLVMGetNamedFunction(load->source->ir, "llvm.coro.begin")) {
        split_coroutines(load);
        return;
    }
    module->has_debug_info = LLVMGetModuleFlag(load->source->ir, flag, sizeof flag - 1);
    create_symbols(load);
    link_data(load);
    check_undefined(load);
    check_late_symbols(load);
    emi_startup_list(load->source, &load->startup);
    ask_caller(load, open_image);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        if (module->symbols[i].exported && module->symbols[i].address)
            export_symbol(load, &module->symbols[i]);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        if (module->symbols[i].routine)
            register_routine(load, module->symbols[i].routine);
    announce_stubs(module);
}

/* Runs on a thread of its own, so that LLVM's memory is not from the caller's arena of malloc. A
 * later compile would need that arena's lock, which a caller in a signal handler may hold. */
static void *read_and_link(void *context)
{
    loader *load = context;
    em_llvm_module *module = load->module;
    load->status = emi_with_compiler(module->engine, EMI_BASELINE, load_module, load);
    if (load->split) {
        emi_compilers_release(module->engine);
        emi_free(&module->engine->allocator, module->bitcode);
        module->bitcode = load->split;
        module->bitcode_bytes = load->split_bytes;
        load->status = emi_with_compiler(module->engine, EMI_BASELINE, load_module, load);
    }
    if (load->status == EM_OK && module->engine->cache)
        emi_cache_restore(module);
    snprintf(load->reason, sizeof load->reason, "%s", em_last_error());
    load->request = NULL;
    sem_post(&load->asked);
    return NULL;
}

em_status emi_load(em_llvm_module *module)
{
    /* A warm start queues methods as they are registered, which is before they can be compiled. */
    loader load = {.module = module};
    em_manager_pause(module->engine->manager);
    pthread_t thread;
    sem_init(&load.asked, 0, 0);
    sem_init(&load.answered, 0, 0);
    em_status status = emi_add_runtime_libraries(module->engine);
    if (status == EM_OK)
        status = emi_runtime_start(module);
    if (status == EM_OK)
        status = emi_thread_start(&thread, "em-load", read_and_link, &load);
    if (status == EM_OK) {
        serve_requests(&load);
        pthread_join(thread, NULL);
    }
    if (load.status != EM_OK)
        status = emi_fail(load.status, "%s", load.reason);
    if (status == EM_OK)
        status = emi_threads_start(module->engine);
    if (status != EM_OK)
        return status;
    module->loaded = true;
    em_manager_resume(module->engine->manager);
    emi_startup_run(module, &load.startup);
    return EM_OK;
}
