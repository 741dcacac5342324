/* The public functions of <em/llvm.h> that concern a whole engine. */
#include "base/alloc.h"
#include "base/call.h"
#include "jit_iface/llvm/baseline/predict.h"
#include "jit_iface/llvm/cache/cache.h"
#include "jit_iface/llvm/host.h"
#include "jit_iface/llvm/load/unload.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/runtime/runtime.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"
#include "jit_iface/llvm/tiers.h"
#include "jit_iface/llvm/upkeep.h"

#include <llvm-c/ErrorHandling.h>

em_status em_llvm_create(const em_llvm_desc *desc, em_llvm **out)
{
    EMI_CALL;
    if (!out)
        return emi_fail_null();
    *out = NULL;
    em_llvm_desc given = {0};
    em_allocator allocator;
    EMI_TRY(desc ? emi_read_sized(&given, sizeof given, desc, "em_llvm_desc") : EM_OK);
    EMI_TRY(emi_allocator_init(&allocator, given.allocator));
    struct {
        em_llvm engine;
        emi_threads threads;
        emi_libraries libraries;
        emi_compilers compilers;
        emi_predictions predictions;
        emi_memory memory;
        emi_modules modules;
    } *parts = emi_alloc(&allocator, 1, sizeof *parts);
    if (!parts)
        return EM_ERR_MEMORY;
    em_llvm *engine = &parts->engine;
    *engine = (em_llvm){.allocator = allocator,
                        .fatal = given.fatal,
                        .linked = given.linked,
                        .resolve = given.resolve,
                        .optimize = given.optimize,
                        .stack_maps = given.stack_maps,
                        .context = given.context,
                        .memory = &parts->memory,
                        .modules = &parts->modules,
                        .threads = &parts->threads,
                        .libraries = &parts->libraries,
                        .compilers = &parts->compilers,
                        .predictions = &parts->predictions,
                        .pool = {.allocator = &engine->allocator}};
    parts->threads.first_call = emi_serve_first_call;
    parts->threads.upkeep = emi_serve_upkeep;
    parts->threads.compile_likely = emi_compile_likely;
    emi_mutex_init(&engine->lock);
    emi_mutex_init(&engine->start_lock);
    emi_threads_init(engine);
    em_status status = emi_host_create(engine);
    if (status != EM_OK) {
        em_llvm_destroy(engine);
        return status;
    }
    if (given.fatal)
        LLVMInstallFatalErrorHandler(given.fatal);
    *out = engine;
    return EM_OK;
}

em_manager *em_llvm_manager(const em_llvm *llvm)
{
    return llvm ? llvm->manager : NULL;
}

em_status em_llvm_define(em_llvm *llvm, const char *name, void *address)
{
    EMI_CALL;
    if (!llvm || !name || !address)
        return emi_fail_null();
    jmp_buf escape;
    if (setjmp(escape)) {
        emi_engine_unlock(llvm);
        return EM_ERR_MEMORY;
    }
    emi_engine_lock(llvm, &(emi_pool){.escape = &escape});
    if (emi_names_find(llvm->given, name) || emi_names_find(llvm->definitions, name)) {
        emi_engine_unlock(llvm);
        return emi_fail(EM_ERR_EXISTS, "%s is already defined", name);
    }
    emi_symbol *symbol = emi_take(&llvm->pool, emi_symbol, 1);
    *symbol = (emi_symbol){
        .name = emi_pool_print(&llvm->pool, "%s", name), .address = address, .index = EMI_NONE};
    emi_names_add(&llvm->given, &llvm->pool, symbol);
    emi_engine_unlock(llvm);
    return EM_OK;
}

em_status em_llvm_set_arguments(em_llvm *llvm, char **argv)
{
    if (!llvm || !argv)
        return emi_fail_null();
    if (emi_engine_is_in_use(llvm))
        return emi_fail(EM_ERR_STATE, "arguments are set before the first module is loaded");
    llvm->arguments = argv;
    return EM_OK;
}

typedef struct value_dump {
    em_collector *collector;
    FILE *stream;
    em_status status;
} value_dump;

static bool dump_method(void *context, em_method *method)
{
    value_dump *dump = context;
    const em_profile *profile = em_profile_find(dump->collector, method);
    if (profile)
        dump->status = em_value_dump(profile, dump->stream);
    return dump->status == EM_OK;
}

em_status em_llvm_dump_values(em_llvm *llvm, FILE *stream)
{
    EMI_CALL;
    if (!llvm || !stream)
        return emi_fail_null();
    value_dump dump = {llvm->values, stream, EM_OK};
    em_status status = em_method_each(llvm->manager, dump_method, &dump);
    return status == EM_OK ? dump.status : status;
}

void em_llvm_destroy(em_llvm *llvm)
{
    if (!llvm)
        return;
    emi_run_all_exit_handlers(llvm);
    EMI_CALL;
    emi_cache_file_all(llvm);
    emi_threads_stop(llvm);
    em_manager_destroy(llvm->manager);
    llvm->manager = NULL;
    emi_compilers_release(llvm);
    emi_free_modules(llvm);
    em_allocator allocator = llvm->allocator;
    emi_memory_close(llvm->memory, &allocator);
    emi_names_clear(&llvm->given, &allocator);
    emi_pool_clear(&llvm->pool);
    emi_free(&allocator, llvm->cache);
    emi_free(&allocator, llvm);
}
