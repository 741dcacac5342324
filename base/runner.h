/* What libem-llvm shares with a program that it is linked into, such as em-run. */
#ifndef EMI_BASE_RUNNER_H
#define EMI_BASE_RUNNER_H

#include <stdbool.h>
#include <stdint.h>

/* A program defines this if it drops the destructors of LLVM's statics and explains LLVM's crashes.
 * It then need not wait for a compile at exit, or for a whole file to be checked at a load.
 * Otherwise the address is NULL. */
extern const bool emi_runner_guards_llvm __attribute__((weak, visibility("hidden")));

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
