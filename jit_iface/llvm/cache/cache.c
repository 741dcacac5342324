#include "jit_iface/llvm/cache/cache.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/replace.h"
#include "jit_iface/llvm/cache/folder.h"
#include "jit_iface/llvm/cache/units.h"
#include "jit_iface/llvm/threads/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Cached code has no probes. Were it handed on for ever, its profile would never change again. */
enum { MOST_GENERATIONS = 8 };

/* Immutable once the module is loaded. */
typedef struct emi_cache {
    char folder[PATH_MAX];
    bool warm;          /* there is a `profile` */
    emi_digest profile; /* that was loaded */
    emi_cached_module module;
    em_llvm_module *owner;
    emi_digest restored;   /* the start of the file that was read */
    uint64_t generation;   /* of that file, from 1; or 0 */
    size_t functions;      /* from that file */
    em_status status;      /* why there were none, */
    char reason[PATH_MAX]; /* and in words */
} emi_cache;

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

static void name_file(const emi_cache *cache, const emi_digest *profile, cache_file *file)
{
    file->key = digest_of(&cache->module.identity,
                          (emi_span){profile->bytes, profile->bytes + sizeof profile->bytes});
    emi_cache_folder_name(cache->folder, &cache->module.identity, &file->key, file->path);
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
    if (llvm->started || llvm->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is opened once, before the module is loaded");
    emi_cache *cache = emi_new(&llvm->allocator, emi_cache, 1);
    if (!cache)
        return EM_ERR_MEMORY;
    note_outcome(cache, profile ? digest_profile(profile, &cache->profile)
                                : emi_fail(EM_ERR_STATE, "no profile was loaded"));
    cache->warm = cache->status == EM_OK;
    em_status status = emi_cache_folder_open(folder, cache->folder);
    if (status == EM_OK)
        llvm->cache = cache;
    else
        emi_free(&llvm->allocator, cache);
    return status;
}

/* ---- Restoring ---- */

static void restore_file(emi_compiler *compiler, void *context)
{
    emi_cache *cache = context;
    cache_file file;
    name_file(cache, &cache->profile, &file);
    if (access(file.path, F_OK) != 0)
        emi_abandon(&compiler->scratch, EM_ERR_NOT_FOUND,
                    "%s has no code for this profile, program and settings", cache->folder);
    emi_require(&compiler->scratch, read_file(file.path, &compiler->object));
    emi_span whole = emi_buffer_span(compiler->object);
    bool headed = emi_span_length(whole) >= sizeof(emi_digest);
    emi_span pack = {headed ? whole.at + sizeof(emi_digest) : whole.end, whole.end};
    emi_digest digest = digest_of(&file.key, pack);
    if (!headed || memcmp(whole.at, &digest, sizeof digest) != 0)
        emi_abandon(&compiler->scratch, EM_ERR_FORMAT, "%s is damaged", file.path);
    cache->generation = emi_unpack_number(&pack);
    cache->functions = emi_units_restore(compiler, cache->owner, pack);
    cache->restored = digest;
    utimensat(AT_FDCWD, file.path, NULL, 0);
}

void emi_cache_restore(em_llvm_module *module)
{
    em_llvm *engine = module->engine;
    emi_cache *cache = engine->cache;
    if (!module->is_first)
        return;
    cache->owner = module;
    em_status status = emi_identify(module, &cache->module.identity);
    module->cached = status == EM_OK ? &cache->module : NULL;
    if (!module->cached)
        note_outcome(cache, status);
    else if (cache->warm)
        note_outcome(cache, emi_with_compiler(engine, EMI_BASELINE, restore_file, cache));
}

void emi_cache_release(em_llvm_module *module)
{
    emi_units_release(module);
}

static em_status check_open(const em_llvm *engine)
{
    if (!engine->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is not open");
    return engine->first ? EM_OK : emi_fail(EM_ERR_STATE, "no module is loaded");
}

em_status em_llvm_cache_restored(const em_llvm *llvm, size_t *functions)
{
    if (!llvm || !functions)
        return emi_fail_null();
    *functions = 0;
    em_status status = check_open(llvm);
    if (status != EM_OK)
        return status;
    *functions = llvm->cache->functions;
    return llvm->cache->status ? emi_fail(llvm->cache->status, "%s", llvm->cache->reason) : EM_OK;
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

static em_status write_file(const em_llvm *engine, const emi_digest *profile, emi_packer *out)
{
    cache_file file;
    name_file(engine->cache, profile, &file);
    emi_digest digest =
        digest_of(&file.key, (emi_span){out->bytes + sizeof digest, out->bytes + out->length});
    if (memcmp(&digest, &engine->cache->restored, sizeof digest) == 0)
        return EM_OK;
    memcpy(out->bytes, &digest, sizeof digest);
    em_status status = emi_replace_file(file.path, out->bytes, out->length);
    emi_cache_folder_trim(&engine->allocator, engine->cache->folder, file.path);
    return status;
}

static em_status save_code(em_llvm *engine, const char *profile)
{
    const emi_cache *cache = engine->cache;
    emi_digest filed_under = cache->profile;
    em_status status = profile ? digest_profile(profile, &filed_under) : EM_OK;
    uint64_t generation = cache->generation + (profile || !cache->generation);
    if (status != EM_OK || generation > MOST_GENERATIONS)
        return status;
    emi_packer out = {.allocator = &engine->allocator};
    emi_pack_bytes(&out, &(emi_digest){0}, sizeof(emi_digest));
    emi_pack_number(&out, generation);
    if (emi_units_pack(engine->first, !profile, &out))
        status = out.failed ? EM_ERR_MEMORY : write_file(engine, &filed_under, &out);
    emi_free(out.allocator, out.bytes);
    return status;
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
    em_status status = llvm ? check_open(llvm) : emi_fail_null();
    if (status != EM_OK)
        return status;
    const emi_cache *cache = llvm->cache;
    if (!llvm->first->cached)
        return emi_fail(cache->status, "%s", cache->reason);
    if (!profile && !cache->warm)
        return emi_fail(EM_ERR_ARGUMENT, "no profile was loaded to file the code under");
    if (atomic_load(&llvm->threads->stopping))
        return save_code(llvm, profile);
    save_task save = {.task = {run_save}, .engine = llvm, .profile = profile};
    sem_init(&save.done, 0, 0);
    emi_task_post(llvm, &save.task);
    while (sem_wait(&save.done) != 0 && errno == EINTR)
        continue;
    sem_destroy(&save.done);
    return save.status ? emi_fail(save.status, "%s", save.reason) : EM_OK;
}
