#ifndef EMI_BASE_EXECUTABLE_H
#define EMI_BASE_EXECUTABLE_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/auxv.h>

/* Whether the calling code was linked into the program itself, and not into a shared object. */
static inline bool emi_in_executable(void)
{
    // NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name for this object's header
    extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));
    return getauxval(AT_PHDR) == (uintptr_t)&__ehdr_start + __ehdr_start.e_phoff;
}

/* The function by which a DT_HASH table files its symbols. */
static inline uint32_t emi_elf_hash(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++) {
        hash = (hash << 4) + (uint8_t)*name;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    return hash;
}

#endif
