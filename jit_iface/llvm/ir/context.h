/* Contexts: a second routine with a function's body, for one call of it. It has probes, a profile
 * and code of its own, so the function's other callers do not blur what is learnt of this one. */
#ifndef EMI_LLVM_IR_CONTEXT_H
#define EMI_LLVM_IR_CONTEXT_H

#include "jit_iface/llvm/ir/compiler.h"

/* The key under which a function calls its own unspecialised form. */
enum { EMI_GENERAL_KEY = INT32_MAX };

/* The context of `origin` for the call that has `key` in `caller`, or else `origin` itself. */
emi_routine *emi_context_find(emi_routine *origin, emi_routine *caller, uint32_t key);

/* The same, but it makes the context if the budget has room. It reads no body. */
emi_routine *emi_context_make(emi_compiler *compiler, emi_routine *origin, emi_routine *caller,
                              uint32_t key);

#endif
