/* Trivial functions: declared inline, and no bigger than a few calls. They are inlined into bodies,
 * so that C++'s layers of accessors are never compiled, probed or queued by themselves.
 *
 * Every compiler must decide alike, in whatever order it meets the functions. So one that leads to
 * recursion is ruled out from the source alone, before any body is made. */
#ifndef EMI_LLVM_IR_TRIVIAL_H
#define EMI_LLVM_IR_TRIVIAL_H

#include "jit_iface/llvm/ir/ir.h"

bool emi_must_be_inlined(emi_compiler *compiler, const emi_routine *routine);

/* Whether the source allows it. A function that need not be inlined is also judged by its body. */
bool emi_may_be_trivial(emi_compiler *compiler, const emi_routine *routine);

#endif
