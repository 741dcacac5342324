#include "jit_iface/llvm/cache/folder.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/replace.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name is the first digits of an identity, those of a key, and this. */
#define SUFFIX ".emcode"
enum { PART_DIGITS = 16, NAME_DIGITS = 2 * PART_DIGITS, NAME_BYTES = NAME_DIGITS + sizeof SUFFIX };

/* Each save makes a new profile, so the last limit keeps one program from crowding out the rest. */
enum { MOST_FILES = 128, MOST_BYTES = 256 << 20, MOST_OF_ONE_IDENTITY = 16 };

static em_status refuse_folder(const char *folder, const char *reason)
{
    return emi_fail(EM_ERR_SYSTEM, "cannot keep code in %s: %s", folder, reason);
}

static em_status open_folder(const char *wanted, char folder[PATH_MAX])
{
    struct stat facts;
    if ((mkdir(wanted, S_IRWXU) != 0 && errno != EEXIST) || !realpath(wanted, folder) ||
        stat(folder, &facts) != 0)
        return refuse_folder(wanted, strerror(errno));
    if (!S_ISDIR(facts.st_mode))
        return refuse_folder(wanted, strerror(ENOTDIR));
    if (facts.st_uid != geteuid())
        return refuse_folder(wanted, "it is another user's");
    if (facts.st_mode & (S_IRWXG | S_IRWXO))
        return refuse_folder(wanted, "it is open to other users; chmod 700 closes it");
    return EM_OK;
}

em_status emi_cache_folder_open(const char *wanted, char folder[PATH_MAX])
{
    if (wanted)
        return open_folder(wanted, folder);
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    bool chosen = caches && *caches == '/';
    if (!chosen && !(home && *home == '/'))
        return emi_fail(EM_ERR_SYSTEM, "neither XDG_CACHE_HOME nor HOME names a folder");
    const char *base = chosen ? caches : home;
    /* Under sudo, folders of root's would shut the user out of their own cache. */
    struct stat facts;
    if (geteuid() == 0 && stat(base, &facts) == 0 && facts.st_uid != 0)
        return refuse_folder(base, "it is another user's");
    char parent[PATH_MAX], own[PATH_MAX + sizeof "/libem"];
    snprintf(parent, sizeof parent, "%s%s", base, chosen ? "" : "/.cache");
    snprintf(own, sizeof own, "%s/libem", parent);
    mkdir(parent, S_IRWXU);
    return open_folder(own, folder);
}

void emi_cache_folder_name(const char *folder, const emi_digest *identity, const emi_digest *key,
                           char path[EMI_CACHE_PATH_BYTES])
{
    uint64_t parts[2];
    memcpy(&parts[0], identity->bytes, sizeof *parts);
    memcpy(&parts[1], key->bytes, sizeof *parts);
    snprintf(path, EMI_CACHE_PATH_BYTES, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, folder, parts[0],
             parts[1]);
}

/* ---- Trimming ---- */

typedef struct listed_file {
    uint64_t used_ns, bytes;
    char name[NAME_BYTES];
} listed_file;

static int newest_first(const void *left, const void *right)
{
    const listed_file *a = left, *b = right;
    return (a->used_ns < b->used_ns) - (a->used_ns > b->used_ns);
}

/* A process that is killed as it writes leaves a draft. */
static bool is_ours(const char *name)
{
    return (strspn(name, "0123456789abcdef") == NAME_DIGITS &&
            strcmp(name + NAME_DIGITS, SUFFIX) == 0) ||
           fnmatch(EMI_DRAFT_PATTERN, name, 0) == 0;
}

/* What it cannot list or remove is left for the next time. */
void emi_cache_folder_trim(const em_allocator *allocator, const char *folder, const char *written)
{
    int at = emi_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0);
    if (at < 0)
        return;
    DIR *listing = fdopendir(at);
    if (!listing) {
        close(at);
        return;
    }
    listed_file *files = NULL;
    size_t count = 0, capacity = 0;
    struct stat facts;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!is_ours(entry->d_name) || fstatat(at, entry->d_name, &facts, 0) != 0)
            continue;
        if (!EMI_RESERVE(allocator, files, capacity, count + 1))
            break;
        files[count].used_ns =
            (uint64_t)facts.st_mtim.tv_sec * 1000000000 + (uint64_t)facts.st_mtim.tv_nsec;
        files[count].bytes = (uint64_t)facts.st_size;
        memcpy(files[count++].name, entry->d_name, strlen(entry->d_name) + 1);
    }
    if (count)
        qsort(files, count, sizeof *files, newest_first);
    for (uint64_t i = 0, kept = 0, bytes = 0, alike = 0; i < count; i++) {
        bool same = strncmp(files[i].name, basename(written), PART_DIGITS) == 0;
        alike += same;
        bool surplus = same && alike > MOST_OF_ONE_IDENTITY;
        kept += !surplus;
        bytes += surplus ? 0 : files[i].bytes;
        if (surplus || kept > MOST_FILES || (i && bytes > MOST_BYTES))
            unlinkat(at, files[i].name, 0);
    }
    emi_free(allocator, files);
    closedir(listing);
}
