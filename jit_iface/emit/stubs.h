/* The routines that emitted slow paths call. Each saves the registers that C code may change, calls
 * em_counter_trip() or em_value_trip(), and restores them. docs/probes.md gives the convention. */
#ifndef EMI_JIT_IFACE_EMIT_STUBS_H
#define EMI_JIT_IFACE_EMIT_STUBS_H

#include <em/emit.h>

#if defined(__x86_64__)
#define EMI_HOST_ARCH EM_ARCH_X86_64
#elif defined(__aarch64__)
#define EMI_HOST_ARCH EM_ARCH_AARCH64
#else
#define EMI_HOST_ARCH EM_ARCH_NATIVE
#endif

/* Gives the cheapest stub that is enough on this processor; 0 on one that has no emitter. */
uintptr_t emi_stub(bool for_value, bool keep_vectors);

#if defined(__x86_64__)
/* Gives a stub that keeps all registers but rax, and calls its second argument with its first. */
uintptr_t emi_call_stub(void);
#endif

#endif
