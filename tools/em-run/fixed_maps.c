#include "fixed_maps.h"

#include "base/arith.h"
#include "messages.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

/* Where MAP_32BIT puts the engine's shared objects. */
static const uintptr_t low_start = UINT64_C(1) << 30, low_end = UINT64_C(2) << 30;

/* An object's tables and code come before its variables, which the program may well remap. Signal
 * handlers call mmap(), so this takes no lock. */
static bool is_code(uintptr_t address)
{
    struct dl_find_object object;
    if (_dl_find_object((void *)address, &object) != 0)
        return false;
    const Elf64_Ehdr *header = object.dlfo_map_start;
    const Elf64_Phdr *segments = (const void *)((const char *)header + header->e_phoff);
    for (const Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++)
        if (each->p_type == PT_LOAD && each->p_flags & PF_X)
            return address - object.dlfo_link_map->l_addr < each->p_vaddr + each->p_memsz;
    return false;
}

static bool holds_code(uintptr_t start, size_t bytes)
{
    enum { LEAST_CODE_BYTES = 256 << 10 }; /* in one object */
    uintptr_t end = emi_min(emi_add_sat(start, bytes), low_end);
    start = emi_max(start, low_start);
    for (uintptr_t at = start; at < end; at += LEAST_CODE_BYTES)
        if (is_code(at))
            return true;
    return start < end && is_code(end - 1);
}

__typeof__(mmap) __real_mmap; /* plain mmap is for em-run's own memory; see memory_limits.c */

static void *map_unless_over_code(void *place, size_t bytes, int access, int flags, int file,
                                  off_t offset)
{
    if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED &&
        holds_code((uintptr_t)place, bytes))
        fail(STATUS_FAILED, "mmap with MAP_FIXED would replace the program's code, which lies "
                            "between 0x40000000 and 0x80000000");
    return __real_mmap(place, bytes, access, flags, file, offset);
}

void guard_fixed_maps(em_llvm *engine)
{
    require(em_llvm_define(engine, "mmap", (void *)(uintptr_t)map_unless_over_code));
    require(em_llvm_define(engine, "mmap64", (void *)(uintptr_t)map_unless_over_code));
}
