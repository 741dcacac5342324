/* What a module's assembly says to a linker, and so has to be known at the load. */
#ifndef EMI_LLVM_LOAD_ASSEMBLY_H
#define EMI_LLVM_LOAD_ASSEMBLY_H

#include "jit_iface/llvm/ir/compiler.h"

/* Gives the module's imports the versions that `.symver` asks for. */
void emi_assembly_read_versions_locked(const emi_source *source);

/* Refuses a function whose assembly adds to a section whose bounds the module uses. */
void emi_assembly_check_sections(const emi_source *source);

#endif
