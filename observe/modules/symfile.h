/* Describes one range of code to a debugger. */
#ifndef EMI_OBSERVE_MODULES_SYMFILE_H
#define EMI_OBSERVE_MODULES_SYMFILE_H

#include "base/packed.h"

#include <em/code.h>

#include <elf.h>

/* What object files call the processor that this build runs on. */
#if defined(__x86_64__)
#define EMI_ELF_MACHINE EM_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define EMI_ELF_MACHINE EM_AARCH64
#else
#error "libem runs on x86-64 and on little-endian AArch64"
#endif

/* Packs an ELF file with the code's symbol, unwind table and DWARF lines. `out` starts empty. */
void emi_symfile_pack(emi_packer *out, const em_code *code);

#endif
