/* The code cache: a folder with a file of kept units for each engine identity and saved profile.
 *
 * Profiles travel between machines and people, so they hold no code. These files are executed, so
 * they stay in a folder that only their user can reach. A file is a digest of its name and its
 * pack, and then the pack. */
#include "jit_iface/llvm/compiler.h"

#include "base/alloc.h"
#include "base/replace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUFFIX ".emcode"

enum { MOST_FILES = 128, MOST_BYTES = 256 << 20 };
enum { NAME_DIGITS = 32, NAME_BYTES = NAME_DIGITS + sizeof SUFFIX };

/* Immutable once the module is loaded. */
typedef struct emi_cache {
    char folder[PATH_MAX];
    bool warm;             /* there is a `profile` */
    emi_digest profile;    /* that was loaded */
    emi_digest identity;   /* the engine's */
    emi_digest restored;   /* the start of the file that was read */
    size_t functions;      /* from that file */
    em_status status;      /* why there were none, */
    char reason[PATH_MAX]; /* and in words */
} emi_cache;

typedef struct cache_file {
    emi_digest key;
    char path[PATH_MAX + NAME_BYTES];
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
    file->key = digest_of(&cache->identity,
                          (emi_span){profile->bytes, profile->bytes + sizeof profile->bytes});
    unsigned long long name[2];
    memcpy(name, file->key.bytes, sizeof name);
    snprintf(file->path, sizeof file->path, "%s/%016llx%016llx" SUFFIX, cache->folder, name[0],
             name[1]);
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

/* ---- The folder ---- */

static em_status refuse_folder(const char *folder, const char *reason)
{
    return emi_fail(EM_ERR_SYSTEM, "cannot keep code in %s: %s", folder, reason);
}

static em_status open_folder(emi_cache *cache, const char *folder)
{
    struct stat facts;
    if ((mkdir(folder, S_IRWXU) != 0 && errno != EEXIST) || !realpath(folder, cache->folder) ||
        stat(cache->folder, &facts) != 0)
        return refuse_folder(folder, strerror(errno));
    if (!S_ISDIR(facts.st_mode))
        return refuse_folder(folder, strerror(ENOTDIR));
    if (facts.st_uid != geteuid())
        return refuse_folder(folder, "it is another user's");
    if (facts.st_mode & (S_IRWXG | S_IRWXO))
        return refuse_folder(folder, "it is open to other users; chmod 700 closes it");
    return EM_OK;
}

static em_status open_default_folder(emi_cache *cache)
{
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    bool chosen = caches && *caches == '/';
    if (!chosen && !(home && *home == '/'))
        return emi_fail(EM_ERR_SYSTEM, "neither XDG_CACHE_HOME nor HOME names a folder");
    char parent[PATH_MAX], folder[PATH_MAX + sizeof "/libem"];
    snprintf(parent, sizeof parent, "%s%s", chosen ? caches : home, chosen ? "" : "/.cache");
    snprintf(folder, sizeof folder, "%s/libem", parent);
    mkdir(parent, S_IRWXU);
    return open_folder(cache, folder);
}

em_status em_llvm_cache_open(em_llvm *llvm, const char *folder, const char *profile)
{
    if (!llvm)
        return emi_fail_null();
    if (llvm->bitcode || llvm->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is opened once, before the module is loaded");
    emi_cache *cache = emi_new(&llvm->allocator, emi_cache, 1);
    if (!cache)
        return EM_ERR_MEMORY;
    cache->warm = profile;
    em_status status = profile ? digest_profile(profile, &cache->profile) : EM_OK;
    if (status == EM_OK)
        status = folder ? open_folder(cache, folder) : open_default_folder(cache);
    if (status == EM_OK)
        llvm->cache = cache;
    else
        emi_free(&llvm->allocator, cache);
    return status;
}

typedef struct listed_file {
    uint64_t used_ns, bytes;
    char name[NAME_BYTES];
} listed_file;

static int newest_first(const void *left, const void *right)
{
    const listed_file *a = left, *b = right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

static bool is_ours(const char *name)
{
    return strspn(name, "0123456789abcdef") == NAME_DIGITS &&
           strcmp(name + NAME_DIGITS, SUFFIX) == 0;
}

/* What it cannot list or remove is left for the next time. */
static void trim_folder(const em_llvm *engine)
{
    int at = open(engine->cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (at < 0)
        return;
    DIR *folder = fdopendir(at);
    if (!folder) {
        close(at);
        return;
    }
    listed_file *files = NULL, *room;
    size_t count = 0, capacity = 0;
    struct stat facts;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!is_ours(entry->d_name) || fstatat(at, entry->d_name, &facts, 0) != 0)
            continue;
        room = emi_grow(&engine->allocator, files, &capacity, count + 1, sizeof *files);
        if (!room)
            break;
        files = room;
        files[count].used_ns =
            (uint64_t)facts.st_mtim.tv_sec * 1000000000 + (uint64_t)facts.st_mtim.tv_nsec;
        files[count].bytes = (uint64_t)facts.st_size;
        memcpy(files[count++].name, entry->d_name, NAME_BYTES);
    }
    if (count)
        qsort(files, count, sizeof *files, newest_first);
    for (uint64_t i = 0, bytes = 0; i < count; i++) {
        bytes += files[i].bytes;
        if (i >= MOST_FILES || (i && bytes > MOST_BYTES))
            unlinkat(at, files[i].name, 0);
    }
    emi_free(&engine->allocator, files);
    closedir(folder);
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
    cache->functions = emi_kept_restore(compiler, pack);
    cache->restored = digest;
    utimensat(AT_FDCWD, file.path, NULL, 0);
}

void emi_cache_restore(em_llvm *engine)
{
    emi_cache *cache = engine->cache;
    cache->status = emi_identify(engine, &cache->identity);
    engine->keeps_code = cache->status == EM_OK;
    if (engine->keeps_code)
        cache->status = cache->warm ? emi_with_compiler(engine, EMI_BASELINE, restore_file, cache)
                                    : emi_fail(EM_ERR_STATE, "no profile was loaded");
    snprintf(cache->reason, sizeof cache->reason, "%s", em_last_error());
}

static em_status check_open(const em_llvm *engine)
{
    if (!engine->cache)
        return emi_fail(EM_ERR_STATE, "the code cache is not open");
    return engine->loaded ? EM_OK : emi_fail(EM_ERR_STATE, "no module is loaded");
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

/* ---- Saving ---- */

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
    trim_folder(engine);
    return status;
}

em_status em_llvm_cache_save(em_llvm *llvm, const char *profile)
{
    em_status status = llvm ? check_open(llvm) : emi_fail_null();
    if (status != EM_OK)
        return status;
    const emi_cache *cache = llvm->cache;
    if (!llvm->keeps_code)
        return emi_fail(cache->status, "%s", cache->reason);
    if (!profile && !cache->warm)
        return emi_fail(EM_ERR_ARGUMENT,
                        "no profile to file the code under, here or from the load");
    emi_digest filed_under = cache->profile;
    status = profile ? digest_profile(profile, &filed_under) : EM_OK;
    if (status != EM_OK)
        return status;
    emi_packer out = {.allocator = &llvm->allocator};
    emi_pack_bytes(&out, &(emi_digest){0}, sizeof(emi_digest));
    if (emi_kept_pack(llvm, &out))
        status = out.failed ? EM_ERR_MEMORY : write_file(llvm, &filed_under, &out);
    emi_free(out.allocator, out.bytes);
    return status;
}
