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

#endif
