/* What a whole module shows of its statics, as it would show to a native compiler. */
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

/* The constant that every call of a program's static function passes for a parameter, or NULL. A
 * module without main() has none, since its host may well look up such functions to call them. */
LLVMValueRef emi_sole_argument(emi_compiler *compiler, const emi_symbol *callee,
                               unsigned parameter);

/* The host has the address of `symbol` now. If that is one of those statics, no code may go on
 * assuming that only the module reaches it. */
void emi_statics_expose(const emi_symbol *symbol);

#endif
