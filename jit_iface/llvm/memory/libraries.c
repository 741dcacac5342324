#include "jit_iface/llvm/memory/libraries.h"
#include "jit_iface/llvm/memory/soname.h"

#include "base/call.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* libNAME.so may be missing, or a linker script, where the library itself is installed. */
static void *open_library(const char *name)
{
    bool is_file = name[0] == ':' || strchr(name, '/');
    char file[PATH_MAX];
    snprintf(file, sizeof file, is_file ? "%s" : "lib%s.so", name + (name[0] == ':'));
    void *library = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
    if (!library)
        emi_set_error("cannot load library %s: %s", name, dlerror());
    return library || is_file ? library : emi_open_newest(name, RTLD_LAZY | RTLD_GLOBAL);
}

static const char *file_holding(void *address)
{
    struct dl_find_object object;
    return _dl_find_object(address, &object) == 0 ? object.dlfo_link_map->l_name : "";
}

/* Some of libc's functions, such as time(), turn out to be the kernel's. */
static bool is_in_runtime(void *address)
{
    const char *file = file_holding(address);
    return strstr(file, "/libc.so") || strstr(file, "/libstdc++.so") || strstr(file, "linux-vdso");
}

static bool is_preloaded(void *address)
{
    const char *list = getenv("LD_PRELOAD"), *name = basename(file_holding(address));
    return list && *name && strstr(list, name);
}

static bool has_other_heap(void *handle)
{
    void *own = dlsym(handle, "malloc");
    return own && own != dlsym(RTLD_DEFAULT, "malloc") && !is_in_runtime(own);
}

/* Takes over `handle`, which is NULL if the library could not be opened. */
static em_status add_library(em_llvm *engine, void *handle)
{
    if (!handle)
        return EM_ERR_NOT_FOUND;
    struct link_map *map;
    dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map);
    jmp_buf escape;
    if (setjmp(escape)) {
        emi_engine_unlock(engine);
        return EM_ERR_MEMORY;
    }
    emi_engine_lock(engine, &(emi_pool){.escape = &escape});
    emi_append(&engine->pool, &engine->libraries->list, {handle, map});
    emi_engine_unlock(engine);
    return EM_OK;
}

em_status em_llvm_add_library(em_llvm *llvm, const char *name)
{
    if (!llvm || !name)
        return emi_fail_null();
    if (emi_engine_is_in_use(llvm))
        return emi_fail(EM_ERR_STATE, "libraries are added before the first module is loaded");
    void *handle = open_library(name); /* its constructors are not ours to guard */
    EMI_CALL;
    if (handle && has_other_heap(handle))
        return emi_fail(EM_ERR_UNSUPPORTED,
                        "library %s replaces malloc, which it can do only through LD_PRELOAD",
                        name);
    EMI_TRY(add_library(llvm, handle));
    /* A load that was refused has left the C runtime's libraries, which have to stay last. */
    emi_libraries *all = llvm->libraries;
    emi_library *place = &all->list.items[all->added++];
    emi_library library = all->list.items[all->list.count - 1];
    memmove(place + 1, place, (all->list.count - all->added) * sizeof *place);
    *place = library;
    return EM_OK;
}

em_status emi_add_runtime_libraries(em_llvm *engine)
{
    static const char *const names[] = {":" LIBM_SO, ":" LIBGCC_S_SO, ":" LIBC_SO};
    /* The code generator calls it for wide atomics. Most modules do without, if it is missing. */
    void *atomics = dlopen("libatomic.so.1", RTLD_LAZY | RTLD_GLOBAL);
    EMI_TRY(atomics ? add_library(engine, atomics) : EM_OK);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        EMI_TRY(add_library(engine, open_library(names[i])));
    return EM_OK;
}

/* ---- Searching without the loader's lock ---- */

static const void *dynamic_table(const struct link_map *object, Elf64_Sxword tag)
{
    for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) /* the loader has relocated it, except in the kernel's object */
            return entry->d_un.d_ptr >= object->l_addr ? (const void *)entry->d_un.d_ptr : NULL;
    return NULL;
}

/* A function or plain variable that the object itself defines, in its default version. */
static void *find_in_object(const struct link_map *object, const char *name)
{
    enum { HIDDEN_VERSION = 0x8000 };
    const struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
        uint64_t filter[];
    } *table = dynamic_table(object, DT_GNU_HASH);
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const Elf64_Versym *versions = dynamic_table(object, DT_VERSYM);
    const char *names = dynamic_table(object, DT_STRTAB);
    if (!table || !table->bucket_count || !symbols || !names)
        return NULL;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    const uint32_t *buckets = (const void *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    for (uint32_t i = buckets[hash % table->bucket_count]; i;
         i = chains[i - table->first_symbol] & 1 ? 0 : i + 1) {
        const Elf64_Sym *symbol = &symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        if (symbol->st_shndx == SHN_UNDEF || type == STT_TLS ||
            (versions && versions[i] & HIDDEN_VERSION) ||
            strcmp(names + symbol->st_name, name) != 0)
            continue;
        uintptr_t address = object->l_addr + symbol->st_value;
        return type == STT_GNU_IFUNC ? ((void *(*)(void))address)() : (void *)address;
    }
    return NULL;
}

static const struct link_map *c_library(const em_llvm *engine)
{
    return engine->libraries->list.items[engine->libraries->list.count - 1].map;
}

static const struct link_map *executable(const em_llvm *engine)
{
    const struct link_map *object = c_library(engine);
    while (object->l_prev)
        object = object->l_prev;
    return object;
}

/* What was loaded before libc, and so may replace its functions, is never unloaded. */
void *emi_find_late(const em_llvm *engine, const char *name)
{
    void *found = NULL;
    for (const struct link_map *object = executable(engine); !found && object != c_library(engine);
         object = object->l_next)
        found = find_in_object(object, name);
    for (uint32_t i = 0; !found && i < engine->libraries->list.count; i++)
        found = find_in_object(engine->libraries->list.items[i].map, name);
    return found ? found : dlsym(RTLD_DEFAULT, name);
}

/* ---- Searching at the load ---- */

void *emi_find_in_added(const em_llvm *engine, const char *name)
{
    void *found = NULL;
    for (uint32_t i = 0; !found && i < engine->libraries->added; i++)
        found = dlsym(engine->libraries->list.items[i].handle, name);
    return found;
}

/* A library that was asked for comes before those that LLVM happens to load, such as zlib. But the
 * process has one malloc, so the symbols of the C and C++ libraries are left as they are, like
 * those of LD_PRELOAD. */
static void *find_in_libraries(const em_llvm *engine, const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    void *own = found ? emi_find_in_added(engine, name) : NULL;
    return !own || own == found || is_in_runtime(own) || is_in_runtime(found) || is_preloaded(found)
               ? found
               : own;
}

static void *find_version(const char *versioned)
{
    char name[PATH_MAX];
    const char *version = strchr(versioned, '@') + 1;
    snprintf(name, sizeof name, "%.*s", (int)(version - 1 - versioned), versioned);
    return dlvsym(RTLD_DEFAULT, name, version);
}

static bool is_linked_with(const em_llvm *engine, const char *name)
{
    for (uint32_t i = 0; i < engine->libraries->list.count; i++)
        if (dlsym(engine->libraries->list.items[i].handle, name))
            return true;
    return find_in_object(executable(engine), name);
}

/* `context` is a symbol whose address is this thread's copy of a library's thread-local. */
static int locate_thread_local(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    emi_symbol *symbol = context;
    uintptr_t offset = (uintptr_t)symbol->address - (uintptr_t)object->dlpi_tls_data;
    for (size_t i = 0; object->dlpi_tls_data && i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS && offset < object->dlpi_phdr[i].p_memsz)
            symbol->tls = (emi_tls_index){object->dlpi_tls_modid, offset};
    return symbol->tls.module != 0;
}

/* A program tests a weak symbol to learn what it was linked with, which the host's libraries are no
 * part of. */
em_status emi_symbol_import(emi_symbol *symbol)
{
    const em_llvm *engine = symbol->module->engine;
    if (!symbol->address && symbol->versioned)
        symbol->address = find_version(symbol->versioned);
    else if (!symbol->address &&
             (!symbol->weak || !symbol->module->is_program || is_linked_with(engine, symbol->name)))
        symbol->address = find_in_libraries(engine, symbol->name);
    if (symbol->thread_local && symbol->address && !dl_iterate_phdr(locate_thread_local, symbol))
        return emi_fail(EM_ERR_UNSUPPORTED, "%s is thread-local in the module, but not outside it",
                        symbol->name);
    return EM_OK;
}
