#include "jit_iface/llvm/cache/cache.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/replace.h"
#include "jit_iface/llvm/cache/folder.h"
#include "jit_iface/llvm/cache/units.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/fork_gate.h"
#include "jit_iface/llvm/threads/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Cached code has no probes. Were it handed on for ever, its profile would never change again. */
enum { MOST_GENERATIONS = 8 };

typedef struct emi_cache {
    char folder[PATH_MAX]; /* immutable, as are the next two */
    bool warm;             /* there is a `profile` */
    emi_digest profile;    /* that was loaded */

    emi_mutex writing;     /* taken inside emi_forks_hold(), and before engine->lock */
    bool used;             /* engine->lock, as are the rest; by a load */
    size_t functions;      /* that loads have restored */
    em_status status;      /* why the last one got none, */
    char reason[PATH_MAX]; /* and in words */
} emi_cache;

static bool follows_profile(const em_llvm_module *module)
{
    return module->is_first && !module->has_handle;
}

typedef struct cache_file {
    emi_digest key;
    char path[EMI_CACHE_PATH_BYTES];
} cache_file;

static emi_digest digest_of(const emi_digest *key, emi_span bytes)
{
    llvm_blake3_hasher hasher;
    llvm_blake3_hasher_init_keyed(&hasher, key->bytes);
    llvm_blake3_hasher_update(&hasher, bytes.at, emi_span_length(bytes));
    emi_digest digest;
    llvm_blake3_hasher_finalize(&hasher, digest.bytes, sizeof digest.bytes);
    return digest;
}

/* `profile` matters only to a module that follows one. */
static void name_file(const em_llvm_module *module, const emi_digest *profile, cache_file *file)
{
    size_t bytes = follows_profile(module) ? sizeof profile->bytes : 0;
    file->key = digest_of(module->identity, (emi_span){profile->bytes, profile->bytes + bytes});
    emi_cache_folder_name(module->engine->cache->folder, module->identity, &file->key, file->path);
}

/* A pipe could not be read a second time. */
static em_status read_file(const char *path, LLVMMemoryBufferRef *buffer)
{
    char *message = NULL;
    em_status status = EM_OK;
    if (emi_replace_is_stream(path))
        status = emi_fail(EM_ERR_SYSTEM, "%s is a stream, not a file", path);
    else if (LLVMCreateMemoryBufferWithContentsOfFile(path, buffer, &message))
        status = emi_fail(EM_ERR_SYSTEM, "cannot read %s: %s", path, message);
    LLVMDisposeMessage(message);
    return status;
}

static em_status digest_profile(const char *path, emi_digest *digest)
{
    LLVMMemoryBufferRef buffer = NULL;
    em_status status = read_file(path, &buffer);
    if (status == EM_OK)
        *digest = digest_of(&(emi_digest){0}, emi_buffer_span(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return status;
}

static void note_outcome(emi_cache *cache, em_status status)
{
    cache->status = status;
    snprintf(cache->reason, sizeof cache->reason, "%s", em_last_error());
}

em_status em_llvm_cache_open(em_llvm *llvm, const char *folder, const char *profile)
{
    EMI_CALL;
    if (!llvm)
        return emi_fail_null();
    if (emi_engine_is_in_use(llvm) || llvm->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is opened once, before a module is loaded");
    emi_cache *cache = emi_new(&llvm->allocator, emi_cache, 1);
    if (!cache)
        return EM_ERR_MEMORY;
    note_outcome(cache, profile ? digest_profile(profile, &cache->profile)
                                : emi_fail(EM_ERR_STATE, "no profile was loaded"));
    emi_mutex_init(&cache->writing);
    cache->warm = cache->status == EM_OK;
    em_status status = emi_cache_folder_open(folder, cache->folder);
    if (status == EM_OK)
        llvm->cache = cache;
    else
        emi_free(&llvm->allocator, cache);
    return status;
}

/* ---- Restoring ---- */

typedef struct restoring {
    em_llvm_module *module;
    cache_file file;
    size_t functions;
} restoring;

static void restore_file(emi_compiler *compiler, void *context)
{
    restoring *load = context;
    em_llvm_module *module = load->module;
    const cache_file *file = &load->file;
    emi_require(&compiler->scratch, read_file(file->path, &compiler->object));
    emi_span whole = emi_buffer_span(compiler->object);
    bool headed = emi_span_length(whole) >= sizeof(emi_digest);
    emi_span pack = {headed ? whole.at + sizeof(emi_digest) : whole.end, whole.end};
    emi_digest digest = digest_of(&file->key, pack);
    if (!headed || memcmp(whole.at, &digest, sizeof digest) != 0)
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "%s is damaged", file->path);
    module->cached->generation = emi_unpack_number(&pack);
    load->functions = emi_units_restore(compiler, module, pack);
    module->cached->restored = digest;
    utimensat(AT_FDCWD, file->path, NULL, 0);
}

static em_status identify(em_llvm_module *module)
{
    emi_cached_module *cached = emi_new(&module->engine->allocator, emi_cached_module, 1);
    em_status status = cached ? emi_identify(module, &cached->identity) : EM_ERR_MEMORY;
    if (status != EM_OK) {
        emi_free(&module->engine->allocator, cached);
        return status;
    }
    module->cached = cached;
    module->identity = &cached->identity;
    return EM_OK;
}

static em_status restore(restoring *load)
{
    em_llvm *engine = load->module->engine;
    name_file(load->module, &engine->cache->profile, &load->file);
    if (access(load->file.path, F_OK) != 0)
        return emi_fail(EM_ERR_NOT_FOUND, "%s has no code for this profile, program and settings",
                        engine->cache->folder);
    return emi_with_compiler(engine, EMI_BASELINE, restore_file, load);
}

bool emi_cache_restore(em_llvm_module *module)
{
    emi_cache *cache = module->engine->cache;
    restoring load = {.module = module};
    em_status status = identify(module);
    bool searched = status == EM_OK && (cache->warm || !follows_profile(module));
    if (searched)
        status = restore(&load);
    emi_engine_lock(module->engine, NULL);
    if (searched || status != EM_OK)
        note_outcome(cache, status);
    cache->used = true;
    cache->functions += load.functions;
    emi_engine_unlock(module->engine);
    return searched && status == EM_OK;
}

void emi_cache_release(em_llvm_module *module)
{
    emi_units_release(module);
    emi_free(&module->engine->allocator, module->cached);
}

static em_status check_open_locked(const em_llvm *engine)
{
    if (!engine->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is not open");
    return engine->cache->used ? EM_OK : emi_fail(EM_ERR_STATE, "no module is loaded");
}

em_status em_llvm_cache_restored(const em_llvm *llvm, size_t *functions)
{
    EMI_CALL;
    if (!llvm || !functions)
        return emi_fail_null();
    emi_engine_lock((em_llvm *)llvm, NULL);
    em_status status = check_open_locked(llvm);
    *functions = status == EM_OK ? llvm->cache->functions : 0;
    if (status == EM_OK && !*functions && llvm->cache->status)
        status = emi_fail(llvm->cache->status, "%s", llvm->cache->reason);
    emi_engine_unlock((em_llvm *)llvm);
    return status;
}

/* ---- Saving ----
 *
 * It is a task, since the caller may be in exit(), in a signal handler or on a small stack. */

typedef struct save_task {
    emi_task task; /* first, so that the task leads here */
    em_llvm *engine;
    const char *profile;
    sem_t done;
    em_status status;
    char reason[512];
} save_task;

static em_status write_file(const em_llvm_module *module, const emi_digest *profile,
                            emi_packer *out)
{
    const em_llvm *engine = module->engine;
    cache_file file;
    name_file(module, profile, &file);
    emi_digest digest =
        digest_of(&file.key, (emi_span){out->bytes + sizeof digest, out->bytes + out->length});
    if (memcmp(&digest, &module->cached->restored, sizeof digest) == 0)
        return EM_OK;
    memcpy(out->bytes, &digest, sizeof digest);
    em_status status = emi_replace_file_quickly(file.path, out->bytes, out->length);
    emi_cache_folder_trim(&engine->allocator, engine->cache->folder, file.path);
    return status;
}

/* A module that goes by its content is filed only once it is hot, as most queries never repeat. */
static em_status save_module(em_llvm_module *module, const char *profile)
{
    emi_cache *cache = module->engine->cache;
    emi_digest filed_under = cache->profile;
    em_status status = profile ? digest_profile(profile, &filed_under) : EM_OK;
    uint64_t generation = module->cached->generation + (profile || !module->cached->generation);
    if (status != EM_OK || generation > MOST_GENERATIONS)
        return status;
    emi_packer out = {.allocator = &module->engine->allocator};
    emi_pack_bytes(&out, &(emi_digest){0}, sizeof(emi_digest));
    emi_pack_number(&out, generation);
    size_t functions[EMI_TIERS];
    emi_forks_hold();
    emi_mutex_lock(&cache->writing);
    emi_units_pack(module, follows_profile(module) && !profile, &out, functions);
    if (functions[EMI_OPTIMIZED] || (functions[EMI_BASELINE] && follows_profile(module)))
        status = out.failed ? EM_ERR_MEMORY : write_file(module, &filed_under, &out);
    emi_mutex_unlock(&cache->writing);
    emi_forks_release();
    emi_free(out.allocator, out.bytes);
    return status;
}

void emi_cache_file(em_llvm_module *module)
{
    if (module->cached && !follows_profile(module))
        save_module(module, NULL);
}

void emi_cache_file_all(em_llvm *engine)
{
    EMI_VISIT(engine);
    for (em_llvm_module *module = NULL;
         engine->cache && (module = emi_loaded_module_before(engine, module));)
        emi_cache_file(module);
}

static em_status save_code(em_llvm *engine, const char *profile)
{
    EMI_VISIT(engine);
    const emi_cache *cache = engine->cache;
    emi_cache_file_all(engine);
    emi_engine_lock(engine, NULL);
    em_llvm_module *first = engine->first && follows_profile(engine->first) ? engine->first : NULL;
    em_status status = check_open_locked(engine);
    if (first && !first->cached)
        status = emi_fail(cache->status ? cache->status : EM_ERR_UNSUPPORTED, "%s", cache->reason);
    else if (first && !profile && !cache->warm)
        status = emi_fail(EM_ERR_ARGUMENT, "no profile was loaded to file the code under");
    emi_engine_unlock(engine);
    return first && status == EM_OK ? save_module(first, profile) : status;
}

static void run_save(emi_task *task)
{
    save_task *save = (save_task *)task;
    save->status = save_code(save->engine, save->profile);
    snprintf(save->reason, sizeof save->reason, "%s", em_last_error());
    sem_post(&save->done);
}

em_status em_llvm_cache_save(em_llvm *llvm, const char *profile)
{
    EMI_CALL;
    if (!llvm)
        return emi_fail_null();
    if (!llvm->cache)
        return check_open_locked(llvm);
    if (!llvm->threads->serving || llvm->threads->stopping)
        return save_code(llvm, profile);
    save_task save = {.task = {run_save}, .engine = llvm, .profile = profile};
    sem_init(&save.done, 0, 0);
    emi_task_post(llvm, &save.task);
    while (sem_wait(&save.done) != 0 && errno == EINTR)
        continue;
    sem_destroy(&save.done);
    return save.status ? emi_fail(save.status, "%s", save.reason) : EM_OK;
}
