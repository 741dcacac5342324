/* The loop polls and guard probes of optimised code, as it runs. The manager decides what they
 * answer. Code names a probe by its own address and a number, so it holds no address of this
 * process and can be cached. */
#ifndef EMI_LLVM_WATCH_PROBES_H
#define EMI_LLVM_WATCH_PROBES_H

#include "jit_iface/llvm/watch/versions.h"

/* Generated code calls these by name, perhaps in a signal handler. The first says where the frame
 * should go on from the head of the poll's loop, or gives NULL if it should stay. */
emi_destination *emi_poll_loop(const void *code, uint32_t probe);
void emi_guard_missed(const void *code, uint32_t probe);

#endif
