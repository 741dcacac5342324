/* The loader looks in the folders of its search path and in its cache, so this does too. */
#include "jit_iface/llvm/memory/soname.h"

#include "base/file.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct soname_search {
    char prefix[NAME_MAX + 1]; /* "libNAME.so." */
    long limit, best;          /* the highest version below `limit`, or -1 */
} soname_search;

static void consider_file(soname_search *search, const char *file)
{
    size_t length = strlen(search->prefix);
    if (strncmp(file, search->prefix, length) != 0)
        return;
    char *end;
    long version = strtol(file + length, &end, 10);
    if (end > file + length && !*end && version < search->limit && version > search->best)
        search->best = version;
}

static void search_folders(soname_search *search)
{
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size;
    Dl_serinfo *path =
        dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0 ? malloc(size.dls_size) : NULL;
    if (path) {
        memcpy(path, &size, sizeof size);
        dlinfo(program, RTLD_DI_SERINFO, path);
    }
    for (unsigned i = 0; path && i < path->dls_cnt; i++) {
        DIR *folder = opendir(path->dls_serpath[i].dls_name);
        for (const struct dirent *entry; folder && (entry = readdir(folder));)
            consider_file(search, entry->d_name);
        if (folder)
            closedir(folder);
    }
    free(path);
    dlclose(program);
}

/* Every format of the cache holds its paths as C strings. */
static void search_cache(soname_search *search)
{
    FILE *cache = fopen("/etc/ld.so.cache", "re");
    char *text = NULL;
    for (size_t room = 0; cache && getdelim(&text, &room, '\0', cache) > 0;)
        consider_file(search, basename(text));
    free(text);
    if (cache)
        fclose(cache);
}

void *emi_open_newest(const char *name, int flags)
{
    EMI_HIGH_DESCRIPTORS;
    soname_search search = {.best = LONG_MAX};
    snprintf(search.prefix, sizeof search.prefix, "lib%s.so.", name);
    for (;;) {
        search.limit = search.best;
        search.best = -1;
        search_folders(&search);
        search_cache(&search);
        if (search.best < 0)
            return NULL;
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s%ld", search.prefix, search.best);
        void *library = dlopen(file, flags); /* fails if it is for another machine */
        if (library)
            return library;
    }
}
