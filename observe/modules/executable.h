/* Variables that the executable has and does not export, which dlsym() cannot find. */
#ifndef EMI_OBSERVE_MODULES_EXECUTABLE_H
#define EMI_OBSERVE_MODULES_EXECUTABLE_H

#include <em/base.h>

/* Gives the value of a global variable's symbol in an ELF file, or 0. Any bytes are allowed. */
uint64_t emi_elf_variable(const void *file, size_t file_bytes, const char *name);

/* NULL unless the executable's symbol table has it, with that many writable bytes. */
void *emi_executable_variable(const char *name, size_t bytes);

#endif
