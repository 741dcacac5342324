/* Whether code that is not in the unit keeps a pointer that it is given. If none does, LLVM knows
 * that no other pointer leads to a local, and can keep its fields in registers across a loop. */
#ifndef EMI_LLVM_OPTIMIZE_CAPTURES_H
#define EMI_LLVM_OPTIMIZE_CAPTURES_H

#include "jit_iface/llvm/ir/region.h"

/* It reads the source, so a callee need not have run. One that may be redefined may keep anything,
 * and so may NULL. Returning the pointer counts as keeping it. */
bool emi_callee_may_keep(emi_compiler *compiler, const emi_routine *callee, unsigned argument);

/* The same for one of a region's inputs. */
bool emi_region_may_keep(emi_compiler *compiler, const emi_region *region, unsigned input);

#endif
