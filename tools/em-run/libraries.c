#include "libraries.h"

#include "messages.h"
#include "single_thread.h"

#include "base/runner.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Names ---- */

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *object, uint32_t type)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return &object->dlpi_phdr[i];
    return NULL;
}

static uintptr_t dynamic_entry(const struct dl_phdr_info *object, Elf64_Sxword tag)
{
    const Elf64_Phdr *table = find_segment(object, PT_DYNAMIC);
    const Elf64_Dyn *entry = table ? (void *)(object->dlpi_addr + table->p_vaddr) : NULL;
    for (; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

/* The loader has made the whole pages of the PT_GNU_RELRO segment read-only. */
static bool rewrite(const struct dl_phdr_info *object, Elf64_Addr offset, uintptr_t value)
{
    uintptr_t bytes = (uintptr_t)getpagesize(), page = offset & -bytes;
    const Elf64_Phdr *relro = find_segment(object, PT_GNU_RELRO);
    bool is_sealed =
        relro && offset >= relro->p_vaddr && page < ((relro->p_vaddr + relro->p_memsz) & -bytes);
    void *start = (void *)(object->dlpi_addr + page);
    if (dynamic_entry(object, DT_FLAGS) & DF_TEXTREL ||
        (is_sealed && mprotect(start, bytes, PROT_READ | PROT_WRITE) != 0))
        return false;
    memcpy((void *)(object->dlpi_addr + offset), &value, sizeof value);
    return !is_sealed || mprotect(start, bytes, PROT_READ) == 0;
}

/* The symbols of a shared object. Only the program's need have a hash table of this kind. */
typedef struct symbol_table {
    const Elf64_Sym *symbols;
    const char *names;
    const uint32_t *hash;
} symbol_table;

static symbol_table symbols_of(const struct dl_phdr_info *object)
{
    return (symbol_table){(void *)dynamic_entry(object, DT_SYMTAB),
                          (void *)dynamic_entry(object, DT_STRTAB),
                          (void *)dynamic_entry(object, DT_HASH)};
}

/* Far quicker than a dlsym() that fails, as nearly all would. The program's values are addresses.
 */
static uintptr_t find_definition(const symbol_table *program, const char *name)
{
    const uint32_t *buckets = program->hash + 2, *chains = buckets + program->hash[0];
    for (uint32_t i = buckets[emi_elf_hash(name) % program->hash[0]]; i; i = chains[i])
        if (ELF64_ST_TYPE(program->symbols[i].st_info) != STT_TLS &&
            strcmp(program->names + program->symbols[i].st_name, name) == 0)
            return program->symbols[i].st_value;
    return 0;
}

/* The load addresses of the libraries that only the program uses. */
static uintptr_t *added;
static size_t added_count;

static bool is_added(const struct dl_phdr_info *object)
{
    for (size_t i = 0; i < added_count; i++)
        if (added[i] == object->dlpi_addr)
            return true;
    return false;
}

static struct link_map *executable(void)
{
    struct link_map *map;
    dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, (void *)&map);
    return map;
}

void add_library(em_llvm *engine, const char *name)
{
    const struct link_map *last = executable();
    while (last->l_next)
        last = last->l_next;
    require(em_llvm_add_library(engine, name));
    while ((last = last->l_next)) {
        added = require_memory(reallocarray(added, added_count + 1, sizeof *added));
        added[added_count++] = last->l_addr;
    }
}

/* What the relocation should now hold, or 0 to leave it. C++ variables stay, since the library's
 * constructors have already built its own. The compiler must never call the program, so the
 * libraries that it shares keep their functions, even those that they have yet to look up. */
static uintptr_t new_binding(const struct dl_phdr_info *object, const Elf64_Rela *entry,
                             const symbol_table *own, const symbol_table *program)
{
    const Elf64_Sym *symbol = &own->symbols[ELF64_R_SYM(entry->r_info)];
    const char *name = own->names + symbol->st_name;
    uint32_t type = ELF64_R_TYPE(entry->r_info);
    bool is_variable = ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT;
    bool is_call = type == R_X86_64_JUMP_SLOT;
    bool takes = is_added(object) || (is_variable && *object->dlpi_name); /* em-run has no name */
    if ((!is_call && (!takes || (type != R_X86_64_GLOB_DAT && type != R_X86_64_64))) ||
        ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT ||
        (is_variable && strncmp(name, "_Z", 2) == 0))
        return 0;
    uintptr_t address = find_definition(program, name);
    if (address && !takes)
        return (uintptr_t)dlsym(RTLD_DEFAULT, name);
    return address ? address + (uintptr_t)entry->r_addend : 0;
}

/* Its constructors have already run on its own copy, and what they did there would be lost. Every
 * library has one constructor, which is the C runtime's. */
static void check_variable(const struct dl_phdr_info *object, const Elf64_Sym *symbol,
                           const char *name, uintptr_t programs)
{
    if (!is_added(object) || dynamic_entry(object, DT_INIT_ARRAYSZ) <= sizeof(void *) ||
        symbol->st_info != ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT) || symbol->st_shndx == SHN_UNDEF ||
        memcmp((void *)(object->dlpi_addr + symbol->st_value), (void *)programs, symbol->st_size) ==
            0)
        return;
    say("em-run",
        "the constructors of %s ran before it could use the program's %s; define that "
        "variable in only one of them",
        object->dlpi_name, name);
    leave(STATUS_FAILED);
}

/* Redoes the relocations that the loader would have resolved to the program, had that come first.
 */
static void rebind(const struct dl_phdr_info *object, const symbol_table *program)
{
    const symbol_table own = symbols_of(object);
    if (!own.symbols || !own.names)
        return;
    const struct {
        const Elf64_Rela *entries;
        size_t first, bytes;
    } tables[] = {
        {(void *)dynamic_entry(object, DT_RELA), dynamic_entry(object, DT_RELACOUNT),
         dynamic_entry(object, DT_RELASZ)},
        {(void *)dynamic_entry(object, DT_JMPREL), 0, dynamic_entry(object, DT_PLTRELSZ)}};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++) {
        size_t count = tables[i].entries ? tables[i].bytes / sizeof(Elf64_Rela) : 0;
        for (size_t k = tables[i].first; k < count; k++) {
            const Elf64_Rela *entry = &tables[i].entries[k];
            const Elf64_Sym *symbol = &own.symbols[ELF64_R_SYM(entry->r_info)];
            const char *name = own.names + symbol->st_name;
            if (is_added(object))
                note_import(name);
            uintptr_t value = new_binding(object, entry, &own, program);
            if (value)
                check_variable(object, symbol, name, value - (uintptr_t)entry->r_addend);
            if (value && !rewrite(object, entry->r_offset, value)) {
                say("em-run", "cannot make %s use the program's %s", object->dlpi_name, name);
                leave(STATUS_FAILED);
            }
        }
    }
}

/* Has later look-ups, such as a plug-in's, find the program before any library. No call of glibc's
 * does that, so this edits its list, to which the start of its state leads. A search that is under
 * way goes forwards, and so misses no library while they move back. */
static void search_first(struct link_map *program)
{
    const struct {
        struct link_map *first;
        unsigned count;
        struct {
            struct link_map *_Atomic *objects;
            unsigned count;
        } *global;
    } *loader = dlsym(RTLD_DEFAULT, "_rtld_global");
    if (!loader || loader->first != executable() || loader->global->objects[0] != loader->first)
        fail(STATUS_FAILED, "this C library does not list its shared objects as glibc does");
    struct link_map *_Atomic *objects = loader->global->objects;
    unsigned place = loader->global->count - 1;
    while (place && objects[place] != program)
        place--;
    for (; place > 1; place--) {
        objects[place] = objects[place - 1];
        objects[place - 1] = program;
    }
}

/* ---- Thread-locals ---- */

typedef struct tls_index {
    uintptr_t module, offset;
} tls_index;

void *__tls_get_addr(const tls_index *index);

static struct dl_phdr_info *objects;
static size_t object_count;
static atomic_bool is_adopted; /* after which those two do not change */

void allocate_thread_locals(void)
{
    if (!is_adopted)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    for (size_t i = 0; i < object_count; i++)
        if (objects[i].dlpi_tls_modid)
            __tls_get_addr(&(tls_index){objects[i].dlpi_tls_modid, 0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* ---- Both ---- */

/* It only takes notes, because dlopen() and dlsym() take the loader's locks in the other order. */
static int note_object(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    objects = require_memory(reallocarray(objects, object_count + 1, sizeof *objects));
    objects[object_count++] = *object;
    return 0;
}

void adopt_libraries(em_llvm *engine)
{
    void *start;
    struct dl_find_object image;
    if (em_llvm_lookup(engine, "main", &start) != EM_OK || _dl_find_object(start, &image) != 0)
        return;
    dl_iterate_phdr(note_object, NULL);
    symbol_table program = {0};
    for (size_t i = 0; i < object_count; i++)
        if (objects[i].dlpi_name == image.dlfo_link_map->l_name)
            program = symbols_of(&objects[i]);
    if (!program.hash)
        return;
    for (size_t i = 0; i < object_count; i++) {
        if (i && objects[i].dlpi_tls_modid) /* keeps it loaded, and so its number valid */
            dlopen(objects[i].dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
        rebind(&objects[i], &program);
    }
    search_first(image.dlfo_link_map);
    is_adopted = true;
}
