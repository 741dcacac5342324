#include "libraries.h"

#include "messages.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Variables ---- */

typedef struct program {
    void *handle;
    struct dl_find_object image;
} program;

static void *own_definition(const program *own, const char *name)
{
    char *found = dlsym(own->handle, name);
    bool inside = (uintptr_t)found >= (uintptr_t)own->image.dlfo_map_start &&
                  (uintptr_t)found < (uintptr_t)own->image.dlfo_map_end;
    return inside ? found : NULL;
}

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

/* Redoes the relocations that the loader would have resolved to the program, had that come first.
 * C++ variables are left, since the library's constructors have already built its own. */
static void rebind_variables(const struct dl_phdr_info *object, const program *own)
{
    const Elf64_Rela *entries = (void *)dynamic_entry(object, DT_RELA);
    const Elf64_Sym *symbols = (void *)dynamic_entry(object, DT_SYMTAB);
    const char *names = (void *)dynamic_entry(object, DT_STRTAB);
    size_t count =
        entries && symbols && names ? dynamic_entry(object, DT_RELASZ) / sizeof *entries : 0;
    for (size_t i = dynamic_entry(object, DT_RELACOUNT); i < count; i++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entries[i].r_info)];
        const char *name = names + symbol->st_name;
        uint32_t type = ELF64_R_TYPE(entries[i].r_info);
        if ((type != R_X86_64_GLOB_DAT && type != R_X86_64_64) ||
            ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT ||
            ELF64_ST_VISIBILITY(symbol->st_other) != STV_DEFAULT || strncmp(name, "_Z", 2) == 0)
            continue;
        uintptr_t address = (uintptr_t)own_definition(own, name);
        if (address &&
            !rewrite(object, entries[i].r_offset, address + (uintptr_t)entries[i].r_addend)) {
            say("em-run", "cannot make %s use the program's %s", object->dlpi_name, name);
            leave(STATUS_FAILED);
        }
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
    struct dl_phdr_info *more = reallocarray(objects, object_count + 1, sizeof *objects);
    if (!more)
        fail_for_memory();
    objects = more;
    objects[object_count++] = *object;
    return 0;
}

void adopt_libraries(em_llvm *engine)
{
    program own;
    void *start;
    if (em_llvm_lookup(engine, "main", &start) != EM_OK || _dl_find_object(start, &own.image) != 0)
        return;
    own.handle = dlopen(own.image.dlfo_link_map->l_name, RTLD_LAZY | RTLD_NOLOAD);
    dl_iterate_phdr(note_object, NULL);
    for (size_t i = 1; i < object_count; i++) { /* the first is em-run */
        if (objects[i].dlpi_tls_modid)          /* keeps it loaded, and so its number valid */
            dlopen(objects[i].dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
        rebind_variables(&objects[i], &own);
    }
    is_adopted = true;
}
