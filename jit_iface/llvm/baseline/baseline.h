/* Tier 0: a body with the probes of <em/probe.h>.
 *
 * The probes only count and a scan finds what is hot, so nothing here waits or allocates in a
 * signal handler. Each loop that can be entered has a gate after its phis, which counts, and leaves
 * for optimised code if there is some and the frame has looped for long enough. In the profile's
 * graph the gate is a block of its own. */
#ifndef EMI_LLVM_BASELINE_BASELINE_H
#define EMI_LLVM_BASELINE_BASELINE_H

#include "jit_iface/llvm/ir/body.h"

void emi_emit_baseline(emi_unit *unit, const emi_body *body);

/* The same code as a loop entry, for a frame that leaves optimised code. */
void emi_emit_probed_entry(emi_unit *unit, const emi_body *body, uint32_t loop);

#endif
