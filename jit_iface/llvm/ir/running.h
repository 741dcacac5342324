/* The stores from which the manager learns where each thread's time goes. */
#ifndef EMI_LLVM_IR_RUNNING_H
#define EMI_LLVM_IR_RUNNING_H

#include "jit_iface/llvm/ir/unit.h"

/* Has each product store its own address in the thread's running word, at its entry and after each
 * call of other generated code. Call it after the passes, which the stores would only hinder. */
void emi_mark_running(emi_unit *unit);

#endif
