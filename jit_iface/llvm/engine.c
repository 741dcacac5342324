/* The public functions of <em/llvm.h>. */
#include "base/alloc.h"
#include "base/call.h"
#include "base/file.h"
#include "jit_iface/llvm/baseline/predict.h"
#include "jit_iface/llvm/cache/units.h"
#include "jit_iface/llvm/host.h"
#include "jit_iface/llvm/load/load.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/runtime/runtime.h"
#include "jit_iface/llvm/threads/threads.h"
#include "jit_iface/llvm/tiers.h"
#include "jit_iface/llvm/upkeep.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/ErrorHandling.h>

#include <string.h>
#include <unistd.h>

em_status em_llvm_create(const em_llvm_desc *desc, em_llvm **out)
{
    EMI_CALL;
    if (!out)
        return emi_fail_null();
    *out = NULL;
    em_llvm_desc given = {0};
    em_allocator allocator;
    em_status status = desc ? emi_read_sized(&given, sizeof given, desc, "em_llvm_desc") : EM_OK;
    if (status == EM_OK)
        status = emi_allocator_init(&allocator, given.allocator);
    if (status != EM_OK)
        return status;
    struct {
        em_llvm engine;
        emi_threads threads;
        emi_libraries libraries;
        emi_compilers compilers;
        emi_predictions predictions;
    } *parts = emi_alloc(&allocator, 1, sizeof *parts);
    if (!parts)
        return EM_ERR_MEMORY;
    em_llvm *engine = &parts->engine;
    *engine = (em_llvm){.allocator = allocator,
                        .fatal = given.fatal,
                        .linked = given.linked,
                        .threads = &parts->threads,
                        .libraries = &parts->libraries,
                        .compilers = &parts->compilers,
                        .predictions = &parts->predictions,
                        .pool = {.allocator = &engine->allocator}};
    parts->threads.first_call = emi_serve_first_call;
    parts->threads.upkeep = emi_serve_upkeep;
    parts->threads.compile_likely = emi_compile_likely;
    emi_mutex_init(&engine->lock);
    emi_threads_init(engine);
    status = emi_host_create(engine);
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
    if (llvm->first)
        return emi_fail(EM_ERR_STATE, "symbols are defined before the module is loaded");
    if (emi_names_find(llvm->names, name))
        return emi_fail(EM_ERR_EXISTS, "%s is already defined", name);
    jmp_buf escape;
    if (setjmp(escape)) {
        emi_engine_unlock(llvm);
        return EM_ERR_MEMORY;
    }
    emi_engine_lock(llvm, &(emi_pool){.escape = &escape});
    emi_symbol *symbol = emi_take(&llvm->pool, emi_symbol, 1);
    *symbol = (emi_symbol){
        .name = emi_pool_print(&llvm->pool, "%s", name), .address = address, .index = EMI_NONE};
    emi_names_add(&llvm->names, &llvm->pool, symbol);
    emi_engine_unlock(llvm);
    return EM_OK;
}

em_status em_llvm_set_arguments(em_llvm *llvm, char **argv)
{
    if (!llvm || !argv)
        return emi_fail_null();
    if (llvm->first)
        return emi_fail(EM_ERR_STATE, "arguments are set before the module is loaded");
    llvm->arguments = argv;
    return EM_OK;
}

static bool is_bitcode(const char *start, size_t bytes)
{
    return bytes >= 4 &&
           (memcmp(start, "BC\xc0\xde", 4) == 0 || memcmp(start, "\xde\xc0\x17\x0b", 4) == 0);
}

/* Bodies are read for as long as the program runs, so the bytes are ours: a file may change. */
static em_status load_bitcode(em_llvm *engine, const char *start, size_t bytes)
{
    if (!is_bitcode(start, bytes))
        return emi_fail(EM_ERR_FORMAT,
                        "not LLVM bitcode, which clang -c -emit-llvm makes from source");
    struct {
        em_llvm_module module;
        emi_memory memory;
    } *parts = emi_alloc(&engine->allocator, 1, sizeof *parts);
    if (!parts)
        return EM_ERR_MEMORY;
    em_llvm_module *module = engine->first = &parts->module;
    *module = (em_llvm_module){.engine = engine,
                               .bitcode = emi_new(&engine->allocator, char, bytes),
                               .bitcode_bytes = bytes,
                               .memory = &parts->memory,
                               .pool = {.allocator = &engine->allocator}};
    if (!module->bitcode)
        return EM_ERR_MEMORY;
    memcpy(module->bitcode, start, bytes);
    emi_host_read_options(engine);
    em_status status = em_module_register(engine->manager, "llvm", engine, &module->methods);
    return status == EM_OK ? emi_load(module) : status;
}

static em_status load_buffer(em_llvm *engine, LLVMMemoryBufferRef buffer)
{
    em_status status = load_bitcode(engine, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return status;
}

static em_status check_load(const em_llvm *engine)
{
    return engine->first ? emi_fail(EM_ERR_STATE, "an engine loads only one module") : EM_OK;
}

static bool read_file(const char *path, LLVMMemoryBufferRef *buffer, char **message)
{
    EMI_HIGH_DESCRIPTORS;
    return !LLVMCreateMemoryBufferWithContentsOfFile(path, buffer, message);
}

em_status em_llvm_load_file(em_llvm *llvm, const char *path)
{
    EMI_CALL;
    if (!llvm || !path)
        return emi_fail_null();
    em_status status = check_load(llvm);
    if (status != EM_OK)
        return status;
    LLVMMemoryBufferRef buffer;
    char *message;
    if (!read_file(path, &buffer, &message)) {
        status =
            emi_fail(access(path, F_OK) == 0 ? EM_ERR_SYSTEM : EM_ERR_NOT_FOUND, "%s", message);
        LLVMDisposeMessage(message);
    } else {
        status = load_buffer(llvm, buffer);
    }
    return status == EM_OK ? EM_OK : emi_fail(status, "%s: %s", path, em_last_error());
}

em_status em_llvm_load_module(em_llvm *llvm, struct LLVMOpaqueModule *module)
{
    EMI_CALL;
    if (!llvm || !module)
        return emi_fail_null();
    em_status status = check_load(llvm);
    char *message = NULL;
    if (status == EM_OK && LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        status =
            emi_fail(EM_ERR_FORMAT, "invalid module: %.*s", (int)strcspn(message, "\n"), message);
    LLVMDisposeMessage(message);
    return status == EM_OK ? load_buffer(llvm, LLVMWriteBitcodeToMemoryBuffer(module)) : status;
}

em_status em_llvm_lookup(em_llvm *llvm, const char *name, void **address)
{
    if (address)
        *address = NULL;
    if (!llvm || !name || !address)
        return emi_fail_null();
    const emi_symbol *symbol =
        llvm->first && llvm->first->loaded ? emi_names_find(llvm->first->names, name) : NULL;
    if (symbol && symbol->defined) {
        emi_tls_index index = emi_tls_of(symbol);
        *address = symbol->thread_local ? __tls_get_addr(&index) : symbol->address;
    }
    return *address ? EM_OK : emi_fail(EM_ERR_NOT_FOUND, "the module does not define %s", name);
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
    em_llvm_module *module = llvm->first;
    if (module)
        emi_run_exit_handlers(module);
    EMI_CALL;
    emi_threads_stop(llvm);
    em_manager_destroy(llvm->manager);
    emi_compilers_release(llvm);
    em_allocator allocator = llvm->allocator;
    if (module) {
        emi_units_release(module);
        emi_runtime_stop(module);
        emi_names_clear(&module->names, &allocator);
        emi_memory_release(module);
        emi_pool_clear(&module->pool);
        emi_free(&allocator, module->bitcode);
        emi_free(&allocator, module);
    }
    emi_names_clear(&llvm->names, &allocator);
    emi_pool_clear(&llvm->pool);
    emi_free(&allocator, llvm->cache);
    emi_free(&allocator, llvm);
}
