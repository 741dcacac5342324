#include "jit_iface/llvm/load/load.h"

#include "base/alloc.h"
#include "base/os.h"
#include "base/runner.h"
#include "jit_iface/llvm/cache/cache.h"
#include "jit_iface/llvm/ir/coverage.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/load/assembly.h"
#include "jit_iface/llvm/load/startup.h"
#include "jit_iface/llvm/load/symbols.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/runtime/runtime.h"
#include "jit_iface/llvm/state/lifetime.h"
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
    size_t shared_bytes; /* that it needs in the engine's images */
    bool paused;
    bool unchecked; /* the bitcode is from a file, and is still to be verified */
    em_status status;
    char reason[512];
    em_status (*request)(struct loader *load); /* see ask_caller(); NULL when the load is over */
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
static em_status ask_caller(loader *load, em_status (*request)(loader *load))
{
    load->request = request;
    sem_post(&load->asked);
    await(&load->answered);
    return load->status == EM_OK ? EM_OK : emi_fail(load->status, "%s", load->reason);
}

static void serve_requests(loader *load)
{
    for (await(&load->asked); load->request; await(&load->asked)) {
        load->status = load->request(load);
        snprintf(load->reason, sizeof load->reason, "%s", em_last_error());
        sem_post(&load->answered);
    }
}

static em_status import_symbols(loader *load)
{
    return emi_symbols_import(load->module);
}

static em_status make_room(loader *load)
{
    return emi_memory_prepare(load->module, load->shared_bytes);
}

static em_status open_image(loader *load)
{
    em_llvm_module *module = load->module;
    return emi_image_open(module->image, module->is_program, &module->engine->allocator);
}

/* ---- Verifying ---- */

static void check_once(emi_compiler *compiler, void *context)
{
    loader *load = context;
    if (load->unchecked)
        emi_check_bitcode(compiler, load->module);
    load->unchecked = false;
}

/* ---- Coroutines ---- */

/* Splitting one adds functions, so it is done to the whole module before there are symbols. */
static void split_coroutines(loader *load)
{
    emi_compiler *compiler = load->compiler;
    em_llvm_module *module = load->module;
    check_once(compiler, load);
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

/* ---- Stubs and late symbols ---- */

/* The alignment of a global's stub, which is also the most room that it takes; 0 if it has none. */
static size_t stub_room(LLVMValueRef global)
{
    if (!LLVMIsAGlobalIFunc(global) && (!LLVMIsAFunction(global) || LLVMIsDeclaration(global)))
        return 0;
    size_t alignment = LLVMGetAlignment(global);
    return alignment > EMI_STUB_BYTES ? alignment : EMI_STUB_BYTES;
}

static uint8_t *take_stub(loader *load, LLVMValueRef global)
{
    uint8_t *stub = load->next_stub + (-(uintptr_t)load->next_stub & (stub_room(global) - 1));
    load->next_stub = stub + EMI_STUB_BYTES;
    return stub;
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
    if (symbol->defined && LLVMIsAGlobalIFunc(global)) /* it becomes a jump as the module starts */
        symbol->address = take_stub(load, global);
    if (symbol->definition)
        symbol->address = symbol->definition->address;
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
    emi_engine_lock(load->module->engine, NULL);
    const emi_symbol *symbol = emi_symbol_named_locked(load->module, name);
    emi_engine_unlock(load->module->engine);
    if (!(symbol ? symbol->address : emi_find_late(load->module->engine, name)))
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

static void plan_exports(const em_llvm_module *module, emi_image_plan *plan)
{
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        plan->exports += module->symbols[i].exported;
        if (module->symbols[i].exported)
            plan->least_code_bytes += strlen(module->symbols[i].name) + 1;
    }
}

static void take_memory(loader *load, emi_image_plan plan)
{
    em_llvm_module *module = load->module;
    emi_pool *pool = &load->compiler->scratch;
    for (uint32_t i = 0; i < module->symbol_count; i++)
        module->stub_bytes += stub_room(load->source->globals[i]);
    plan.least_code_bytes += module->stub_bytes;
    if (module->is_first || module->is_program || !emi_memory_can_share(&plan)) {
        plan_exports(module, &plan);
        emi_memory_reserve(module, pool, plan);
        emi_module_lock(module, pool);
        module->data = module->image->data;
    } else {
        load->shared_bytes = plan.least_code_bytes + plan.data.bytes + plan.data.alignment;
        emi_require(pool, ask_caller(load, make_room));
        emi_module_lock_with_room(module, pool, EMI_DATA_ARENA, load->shared_bytes);
        module->data = plan.data.bytes
                           ? emi_allocate_locked(module, EMI_DATA_ARENA, plan.data)->start
                           : module->image->data;
    }
    module->data_set_end = module->data + plan.set_data;
    module->data_end = module->data + plan.data.bytes;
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
    emi_image_plan plan = {0};
    bool has_data = length || LLVMGetFirstGlobal(unit.module);
    if (has_data) {
        emi_unit_generate(&unit);
        emi_unit_measure(&unit, &plan);
    }
    take_memory(load, plan);
    if (has_data)
        emi_unit_place(&unit);
    for (uint32_t i = 0; i < module->symbol_count; i++)
        if (module->symbols[i].defined && LLVMIsAGlobalAlias(load->source->globals[i]))
            module->symbols[i].address = emi_address_of(load->source, load->source->globals[i]);
}

static void export_symbol(const loader *load, const emi_symbol *symbol, const char *name)
{
    LLVMValueRef global = load->source->globals[symbol->index];
    emi_image *image = load->module->image;
    if (LLVMGetTypeKind(LLVMGlobalGetValueType(global)) == LLVMFunctionTypeKind)
        emi_image_export(image, name, STT_FUNC, (uintptr_t)symbol->address, EMI_STUB_BYTES);
    else if (symbol->thread_local)
        emi_image_export(image, name, STT_TLS, symbol->tls.offset, 0);
    else
        emi_image_export(image, name, STT_OBJECT, (uintptr_t)symbol->address,
                         emi_variable_bytes(load->source, global));
}

static void export_symbols(const loader *load)
{
    em_llvm_module *module = load->module;
    emi_image_plan plan = {0};
    plan_exports(module, &plan);
    emi_module_lock(module, &load->compiler->scratch);
    char *name = (char *)emi_code_take_locked(module, EMI_BASELINE, plan.least_code_bytes, 1);
    emi_engine_unlock(module->engine);
    for (uint32_t i = 0; i < module->symbol_count; i++) {
        if (!module->symbols[i].exported || !module->symbols[i].address)
            continue;
        char *end = stpcpy(name, module->symbols[i].name);
        export_symbol(load, &module->symbols[i], name);
        name = end + 1;
    }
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

/* ---- The steps ---- */

static void read_module(emi_compiler *compiler, void *context)
{
    static const char flag[] = "Debug Info Version";
    loader *load = context;
    load->compiler = compiler;
    emi_source *source = emi_source_of(compiler, load->module);
    load->module->has_debug_info = LLVMGetModuleFlag(source->ir, flag, sizeof flag - 1);
    if (!load->split && LLVMGetNamedFunction(source->ir, "llvm.coro.begin"))
        split_coroutines(load);
    else
        emi_symbols_create(source);
}

static void link_module(emi_compiler *compiler, void *context)
{
    loader *load = context;
    em_llvm_module *module = load->module;
    load->compiler = compiler;
    load->source = emi_source_of(compiler, module);
    link_data(load);
    emi_assembly_check_sections(load->source);
    emi_symbols_check(load->source);
    check_late_symbols(load);
    emi_startup_list(load->source, &load->startup);
    if (!emi_shares_memory(module)) {
        emi_require(&compiler->scratch, ask_caller(load, open_image));
        export_symbols(load);
    }
    /* A warm start queues methods as they are registered, which is before they can be compiled. */
    em_manager_pause(module->engine->manager);
    load->paused = true;
    for (uint32_t i = 0; i < module->symbol_count; i++)
        if (module->symbols[i].routine)
            register_routine(load, module->symbols[i].routine);
    emi_stubs_announce(module);
}

/* Runs on a thread of its own, so that LLVM's memory is not from the caller's arena of malloc. A
 * later compile would need that arena's lock, which a caller in a signal handler may hold. */
static void *read_and_link(void *context)
{
    loader *load = context;
    em_llvm_module *module = load->module;
    em_llvm *engine = module->engine;
    em_status status = emi_compilers_guard_exit(engine);
    load->unchecked = module->from_file && !&emi_runner_guards_llvm;
    if (status == EM_OK && load->unchecked && !engine->cache)
        status = emi_with_compiler(engine, EMI_BASELINE, check_once, load);
    if (status == EM_OK)
        status = emi_with_compiler(engine, EMI_BASELINE, read_module, load);
    if (load->split) {
        emi_module_set_bitcode(module, load->split, load->split_bytes);
        status = emi_with_compiler(engine, EMI_BASELINE, read_module, load);
    }
    if (status == EM_OK)
        status = ask_caller(load, import_symbols);
    if (status == EM_OK)
        status = emi_with_compiler(engine, EMI_BASELINE, link_module, load);
    /* Bitcode that has cached code has run before, and checking it would take most of the start. */
    if (status == EM_OK && engine->cache && !emi_cache_restore(module) && load->unchecked)
        status = emi_with_compiler(engine, EMI_BASELINE, check_once, load);
    load->status = status;
    snprintf(load->reason, sizeof load->reason, "%s", em_last_error());
    load->request = NULL;
    sem_post(&load->asked);
    return NULL;
}

em_status emi_load(em_llvm_module *module)
{
    loader load = {.module = module};
    pthread_t thread;
    sem_init(&load.asked, 0, 0);
    sem_init(&load.answered, 0, 0);
    EMI_TRY(emi_runtime_start(module));
    EMI_TRY(emi_thread_start(&thread, "em-load", read_and_link, &load));
    serve_requests(&load);
    pthread_join(thread, NULL);
    em_status status = load.status == EM_OK ? emi_threads_start(module->engine)
                                            : emi_fail(load.status, "%s", load.reason);
    if (status == EM_OK)
        status = emi_symbols_publish(module);
    if (load.paused)
        em_manager_resume(module->engine->manager);
    EMI_TRY(status);
    emi_startup_run(module, &load.startup);
    emi_redefinitions_apply(module);
    return EM_OK;
}
