/* The polls and guard probes of optimised code, as it runs. The manager decides what they answer.
 *
 * Code names a probe by its own address and a number, so it holds no address of this process and
 * can be cached. Only the poll at a function's entry is inline, and we write that ourselves once
 * the code is linked. It comes before the function has a frame, so a burst is a jump to tier 0. */
#ifndef EMI_LLVM_WATCH_PROBES_H
#define EMI_LLVM_WATCH_PROBES_H

#include "jit_iface/llvm/watch/versions.h"

/* That poll, with zeros for its operands. It is part of the object, since a debugger may put a
 * breakpoint on any of its instructions as soon as that is linked. */
enum { EMI_ENTRY_POLL_BYTES = 18 };
extern const uint8_t emi_entry_poll[EMI_ENTRY_POLL_BYTES];

/* These complete it, in a version that does not run yet. The first needs its module to be locked.
 * `work` is the number of instructions that a call is expected to run. */
void emi_entry_poll_link_locked(emi_version *version, double work);
void emi_entry_poll_begin(emi_version *version, em_counter *poll);

/* Generated code calls these by name, perhaps in a signal handler. The first says where the frame
 * should go on from the head of the poll's loop, or gives NULL if it should stay. */
emi_destination *emi_poll_loop(const void *code, uint32_t probe);
void emi_guard_missed(const void *code, uint32_t probe);

#endif
