/* The public functions of <em/llvm.h>. */
#include "jit_iface/llvm/ir/compiler.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/file.h"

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
    em_llvm *engine = emi_new(&allocator, em_llvm, 1);
    if (!engine)
        return EM_ERR_MEMORY;
    engine->allocator = allocator;
    engine->pool.allocator = &engine->allocator;
    engine->fatal = given.fatal;
    engine->linked = given.linked;
    emi_threads_init(engine);
    status = emi_tiers_create(engine);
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
    if (llvm->bitcode)
        return emi_fail(EM_ERR_STATE, "symbols are defined before the module is loaded");
    if (emi_symbol_find(llvm, name))
        return emi_fail(EM_ERR_EXISTS, "%s is already defined", name);
    jmp_buf escape;
    if (setjmp(escape)) {
        emi_engine_unlock(llvm);
        return EM_ERR_MEMORY;
    }
    emi_engine_lock(llvm, &(emi_pool){.escape = &escape});
    emi_symbol *symbol = emi_take(&llvm->pool, emi_symbol, 1);
    *symbol = (emi_symbol){.engine = llvm,
                           .name = emi_pool_print(&llvm->pool, "%s", name),
                           .address = address,
                           .index = EMI_NONE};
    em_status status = emi_symbol_add(llvm, symbol);
    emi_engine_unlock(llvm);
    return status;
}

em_status em_llvm_set_arguments(em_llvm *llvm, char **argv)
{
    if (!llvm || !argv)
        return emi_fail_null();
    if (llvm->bitcode)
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
static em_status load_buffer(em_llvm *engine, LLVMMemoryBufferRef buffer)
{
    const char *start = LLVMGetBufferStart(buffer);
    size_t bytes = engine->bitcode_bytes = LLVMGetBufferSize(buffer);
    bool bitcode = is_bitcode(start, bytes);
    engine->bitcode = bitcode ? emi_new(&engine->allocator, char, bytes) : NULL;
    if (engine->bitcode)
        memcpy(engine->bitcode, start, bytes);
    LLVMDisposeMemoryBuffer(buffer);
    if (!bitcode)
        return emi_fail(EM_ERR_FORMAT,
                        "not LLVM bitcode, which clang -c -emit-llvm makes from source");
    return engine->bitcode ? emi_load(engine) : EM_ERR_MEMORY;
}

static em_status check_load(const em_llvm *engine)
{
    return engine->bitcode ? emi_fail(EM_ERR_STATE, "an engine loads only one module") : EM_OK;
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
    const emi_symbol *symbol = llvm->loaded ? emi_symbol_find(llvm, name) : NULL;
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
    emi_run_exit_handlers(llvm);
    EMI_CALL;
    emi_threads_stop(llvm);
    em_manager_destroy(llvm->manager);
    emi_compilers_release(llvm);
    emi_kept_release(llvm);
    emi_runtime_stop(llvm);
    emi_symbols_release(llvm);
    emi_memory_release(llvm);
    em_allocator allocator = llvm->allocator;
    emi_free(&allocator, llvm->cache);
    emi_free(&allocator, llvm->bitcode);
    emi_free(&allocator, llvm);
}
