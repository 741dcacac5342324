/* Loads the ELF object that LLVM generates for a unit.
 *
 * LLVM's own linkers cannot tell us where the calls are, which is what lets a call go straight to
 * its callee's present code, and they cost more than a small function's compile. */
#ifndef EMI_LLVM_LINK_LINK_H
#define EMI_LLVM_LINK_LINK_H

#include "jit_iface/llvm/ir/unit.h"
#include "jit_iface/llvm/memory/image.h"

/* Generates the unit's code and links it. A unit without products is the module's data. */
void emi_unit_link(emi_unit *unit);

/* The same in steps. Between them, the data's object adds its sizes to the plan of the image that
 * is to hold it. Placing needs no IR. */
void emi_unit_generate(emi_unit *unit);
void emi_unit_measure(emi_unit *unit, emi_image_plan *plan);
void emi_unit_place(emi_unit *unit);

#endif
