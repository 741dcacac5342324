/* What object files call the processor that this build runs on. */
#ifndef EMI_OBSERVE_MODULES_MACHINE_H
#define EMI_OBSERVE_MODULES_MACHINE_H

#include <elf.h>

#if defined(__x86_64__)
#define EMI_ELF_MACHINE EM_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define EMI_ELF_MACHINE EM_AARCH64
#else
#error "libem runs on x86-64 and on little-endian AArch64"
#endif

#endif
