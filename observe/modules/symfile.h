/* Describes one range of code to a debugger. */
#ifndef EMI_OBSERVE_MODULES_SYMFILE_H
#define EMI_OBSERVE_MODULES_SYMFILE_H

#include "base/packed.h"

#include <em/code.h>

/* Packs an ELF file with the code's symbol, unwind table and DWARF lines. `out` starts empty. */
void emi_symfile_pack(emi_packer *out, const em_code *code);

#endif
