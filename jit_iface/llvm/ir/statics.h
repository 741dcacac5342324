/* What a whole module shows of its `static` variables, as it would show to a native compiler. */
#ifndef EMI_LLVM_IR_STATICS_H
#define EMI_LLVM_IR_STATICS_H

#include "jit_iface/llvm/ir/compiler.h"

typedef enum emi_reach {
    EMI_REACH_UNWRITTEN, /* it is only ever read, so it is a constant */
    EMI_REACH_BY_NAME,   /* no pointer leads to it: every access names it */
    EMI_REACH_ANY
} emi_reach;

/* How the module's code can reach a variable. The first static one makes it read every function. */
emi_reach emi_reach_of(emi_compiler *compiler, const emi_symbol *variable);

/* The host has the address of `symbol` now. If that is a static variable, no code may go on
 * assuming that only the module reaches it. */
void emi_statics_expose(const emi_symbol *symbol);

#endif
