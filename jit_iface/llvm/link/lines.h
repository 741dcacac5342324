/* What profilers and debuggers are told: code ranges and source lines.
 *
 * A unit does not carry the module's debug information, most of which is types. It gets a line
 * table in which each "line" is an index into the unit's list of places. */
#ifndef EMI_LLVM_LINK_LINES_H
#define EMI_LLVM_LINK_LINES_H

#include "jit_iface/llvm/ir/unit.h"

/* Gives the unit line tables of its own; call it last before generating code. */
void emi_lines_prepare(emi_unit *unit);

/* Adds the products to the code map. */
void emi_announce(emi_unit *unit, const uint8_t *text, emi_span unwind_table, emi_span line_table);

#endif
