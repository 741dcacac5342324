/* What a unit of optimised code needs in order to be watched while it runs. */
#ifndef EMI_LLVM_OPTIMIZE_WATCHING_H
#define EMI_LLVM_OPTIMIZE_WATCHING_H

#include "jit_iface/llvm/ir/unit.h"

/* Makes room in each product for what only the running process knows. Call it after the passes. */
void emi_watching_prepare(emi_unit *unit);

/* Gives each linked product its version, before the code is installed. */
void emi_watching_begin(emi_unit *unit);

#endif
