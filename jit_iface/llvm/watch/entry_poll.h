/* The poll at a function's entry. It comes before the function has a frame, so a burst is a jump to
 * tier 0.
 *
 * Counting every call in the thread's lane would slow a program such as Duktape by a fifth, while a
 * store at a fixed place in the thread costs next to nothing. So an entry only subtracts a step
 * from one countdown there. The call that takes that below zero is counted in the lane, for all the
 * calls of its function that it stands for. The more often a function is called, the smaller its
 * step. */
#ifndef EMI_LLVM_WATCH_ENTRY_POLL_H
#define EMI_LLVM_WATCH_ENTRY_POLL_H

#include "jit_iface/llvm/watch/versions.h"

/* The poll, with zeros for its operands. It is part of the object, since a debugger may put a
 * breakpoint on any of its instructions as soon as that is linked. */
enum { EMI_ENTRY_POLL_BYTES = 18 };
extern const uint8_t emi_entry_poll_code[EMI_ENTRY_POLL_BYTES];

/* These complete it, in a version that does not run yet. The first needs its module to be locked.
 * If the second gives false, the job has failed. */
void emi_entry_poll_link_locked(emi_version *version);
bool emi_entry_poll_begin(emi_version *version, em_job *job, em_counter *counter);

/* Hears that `version` starts a burst, and fits the steps of the functions that it has inlined.
 * Their own code may now be called only by such bursts, too seldom to notice that by itself. It is
 * safe in a signal handler. */
void emi_entry_polls_refit(emi_version *version);

#endif
