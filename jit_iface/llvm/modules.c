/* The public functions of <em/llvm.h> that load, search and unload modules. */
#include "base/alloc.h"
#include "base/call.h"
#include "base/file.h"
#include "jit_iface/llvm/cache/identity.h"
#include "jit_iface/llvm/host.h"
#include "jit_iface/llvm/ir/statics.h"
#include "jit_iface/llvm/load/load.h"
#include "jit_iface/llvm/load/unload.h"
#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/memory.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"
#include "jit_iface/llvm/watch/versions.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>

#include <string.h>
#include <unistd.h>

/* ---- Loading ---- */

static em_status start(em_llvm *engine)
{
    if (engine->threads->stopping)
        return emi_fail(EM_ERR_STATE, "exit() has stopped the engine");
    if (engine->started)
        return EM_OK;
    emi_mutex_lock(&engine->start_lock);
    em_status status = EM_OK;
    if (!engine->started) {
        emi_host_read_options(engine);
        status = emi_add_runtime_libraries(engine);
        engine->started = status == EM_OK;
    }
    emi_mutex_unlock(&engine->start_lock);
    return status;
}

static bool is_bitcode(const char *start, size_t bytes)
{
    return bytes >= 4 &&
           (memcmp(start, "BC\xc0\xde", 4) == 0 || memcmp(start, "\xde\xc0\x17\x0b", 4) == 0);
}

enum { NAME_BYTES = sizeof "llvm-" + 16 };

static const char *name_by_content(const char *bitcode, size_t bytes, char name[NAME_BYTES])
{
    llvm_blake3_hasher hasher;
    unsigned long long digest;
    llvm_blake3_hasher_init(&hasher);
    llvm_blake3_hasher_update(&hasher, bitcode, bytes);
    llvm_blake3_hasher_finalize(&hasher, (uint8_t *)&digest, sizeof digest);
    snprintf(name, NAME_BYTES, "llvm-%016llx", digest);
    return name;
}

/* Bodies are read for as long as the module is loaded, so the bytes are ours: a file may change.
 * Without `out` the first module has a fixed name, so its profile outlasts a rebuild. */
static em_status load_once(em_llvm *engine, const em_llvm_module_desc *desc,
                           LLVMMemoryBufferRef buffer, em_llvm_module **out)
{
    const char *bitcode = LLVMGetBufferStart(buffer);
    size_t bytes = LLVMGetBufferSize(buffer);
    char *copy = emi_new(&engine->allocator, char, bytes), name[NAME_BYTES];
    if (!copy)
        return EM_ERR_MEMORY;
    bool is_first = !atomic_exchange(&engine->has_first, true);
    em_llvm_module *module;
    em_status status = emi_module_create(engine,
                                         desc->name         ? desc->name
                                         : is_first && !out ? "llvm"
                                                            : name_by_content(bitcode, bytes, name),
                                         &module);
    if (!module) {
        emi_free(&engine->allocator, copy);
        if (is_first)
            engine->has_first = false;
        return status;
    }
    module->is_first = is_first;
    module->redefines = desc->redefines;
    module->has_handle = out;
    module->from_file = desc->path;
    emi_module_set_bitcode(module, memcpy(copy, bitcode, bytes), bytes);
    if (status == EM_OK)
        status = emi_load(module);
    if (status == EM_OK && out)
        *out = module;
    char reason[512];
    snprintf(reason, sizeof reason, "%s", status == EM_OK ? "" : em_last_error());
    if (status != EM_OK)
        emi_unload(module);
    emi_free_unreachable(engine);
    return status == EM_OK ? EM_OK : emi_fail(status, "%s", reason);
}

static em_status load_buffer(em_llvm *engine, const em_llvm_module_desc *desc,
                             LLVMMemoryBufferRef buffer, em_llvm_module **out)
{
    em_status status =
        is_bitcode(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer))
            ? start(engine)
            : emi_fail(EM_ERR_FORMAT,
                       "not LLVM bitcode, which clang -c -emit-llvm makes from source");
    if (status == EM_OK)
        do
            status = load_once(engine, desc, buffer, out);
        while (status == EM_ERR_BUSY);
    LLVMDisposeMemoryBuffer(buffer);
    return status;
}

static bool read_file(const char *path, LLVMMemoryBufferRef *buffer, char **message)
{
    EMI_HIGH_DESCRIPTORS;
    return !LLVMCreateMemoryBufferWithContentsOfFile(path, buffer, message);
}

static em_status load_file(em_llvm *engine, const em_llvm_module_desc *desc, em_llvm_module **out)
{
    LLVMMemoryBufferRef buffer;
    char *message = NULL;
    em_status status =
        read_file(desc->path, &buffer, &message)
            ? load_buffer(engine, desc, buffer, out)
            : emi_fail(access(desc->path, F_OK) == 0 ? EM_ERR_SYSTEM : EM_ERR_NOT_FOUND, "%s",
                       message);
    LLVMDisposeMessage(message);
    return status == EM_OK ? EM_OK : emi_fail(status, "%s: %s", desc->path, em_last_error());
}

static em_status load_ir(em_llvm *engine, const em_llvm_module_desc *desc, em_llvm_module **out)
{
    char *message = NULL;
    em_status status = EM_OK;
    if (LLVMVerifyModule(desc->ir, LLVMReturnStatusAction, &message))
        status =
            emi_fail(EM_ERR_FORMAT, "invalid module: %.*s", (int)strcspn(message, "\n"), message);
    LLVMDisposeMessage(message);
    return status == EM_OK
               ? load_buffer(engine, desc, LLVMWriteBitcodeToMemoryBuffer(desc->ir), out)
               : status;
}

em_status em_llvm_load(em_llvm *llvm, const em_llvm_module_desc *desc, em_llvm_module **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!llvm || !desc || !out)
        return emi_fail_null();
    em_llvm_module_desc given = {0};
    EMI_TRY(emi_read_sized(&given, sizeof given, desc, "em_llvm_module_desc"));
    if (!given.path == !given.ir)
        return emi_fail(EM_ERR_ARGUMENT, "a module needs either `path` or `ir`");
    return given.path ? load_file(llvm, &given, out) : load_ir(llvm, &given, out);
}

em_status em_llvm_load_file(em_llvm *llvm, const char *path)
{
    EMI_CALL;
    return llvm && path ? load_file(llvm, &(em_llvm_module_desc){.path = path}, NULL)
                        : emi_fail_null();
}

em_status em_llvm_load_module(em_llvm *llvm, struct LLVMOpaqueModule *module)
{
    EMI_CALL;
    return llvm && module ? load_ir(llvm, &(em_llvm_module_desc){.ir = module}, NULL)
                          : emi_fail_null();
}

em_status em_llvm_unload(em_llvm_module *module)
{
    EMI_CALL;
    if (!module)
        return emi_fail_null();
    em_llvm *engine = module->engine;
    EMI_TRY(emi_unload(module));
    emi_free_unreachable(engine);
    return EM_OK;
}

/* ---- Replaced code ---- */

uint64_t em_llvm_mark(em_llvm *llvm)
{
    EMI_CALL;
    if (!llvm)
        return 0;
    emi_engine_lock(llvm, NULL);
    uint64_t mark = llvm->modules->clock;
    emi_engine_unlock(llvm);
    return mark;
}

void em_llvm_reclaim(em_llvm *llvm, uint64_t mark)
{
    EMI_CALL;
    if (!llvm)
        return;
    EMI_VISIT(llvm);
    for (em_llvm_module *module = NULL; (module = emi_loaded_module_before(llvm, module));)
        emi_versions_free_replaced(module, mark);
}

/* ---- Searching ---- */

/* Searches one module, or for NULL the engine. */
static em_status look_up(em_llvm *engine, const em_llvm_module *module, const char *name,
                         void **address)
{
    EMI_CALL;
    if (address)
        *address = NULL;
    if (!engine || !name || !address)
        return emi_fail_null();
    emi_tls_index index = {0};
    emi_engine_lock(engine, NULL);
    const emi_symbol *symbol =
        module ? emi_names_find(module->names, name) : emi_any_symbol_locked(engine, NULL, name);
    if (symbol && (symbol->defined || symbol->assembled || symbol->definition)) {
        *address = symbol->address;
        if (symbol->thread_local)
            index = emi_tls_of(symbol);
    }
    emi_engine_unlock(engine);
    if (*address)
        emi_statics_expose(symbol);
    if (index.module)
        *address = __tls_get_addr(&index);
    return *address ? EM_OK
                    : emi_fail(EM_ERR_NOT_FOUND, "the %s does not define %s",
                               module ? "module" : "program", name);
}

em_status em_llvm_lookup(em_llvm *llvm, const char *name, void **address)
{
    return look_up(llvm, NULL, name, address);
}

em_status em_llvm_module_lookup(const em_llvm_module *module, const char *name, void **address)
{
    return look_up(module ? module->engine : NULL, module, name, address);
}

void *em_llvm_module_data(const em_llvm_module *module, size_t *bytes)
{
    EMI_CALL;
    for (uint32_t i = 0; module && i < module->symbol_count; i++)
        emi_statics_expose(&module->symbols[i]); /* a collector may read or move what they hold */
    if (bytes)
        *bytes = module ? (size_t)(module->data_end - module->data) : 0;
    return module ? module->data : NULL;
}
