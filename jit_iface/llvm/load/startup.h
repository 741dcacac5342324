/* What the dynamic loader and a program's start files would run before main(). */
#ifndef EMI_LLVM_LOAD_STARTUP_H
#define EMI_LLVM_LOAD_STARTUP_H

#include "jit_iface/llvm/ir/compiler.h"

/* The section in which a D compiler lists its modules. */
#define EMI_D_MODULES "__minfo"

typedef struct emi_structor {
    uint64_t priority;
    uint32_t place; /* in its list; of a resolver, its ifunc's among the symbols */
    void *code;
} emi_structor;

typedef EMI_LIST(emi_structor) emi_structors;

typedef struct emi_startup {
    emi_structors resolvers, early, constructors, destructors; /* in the module's pool */
    struct emi_d_library *d_library;                           /* or NULL */
    bool flush_to_zero;
} emi_startup;

/* Of a module whose data is linked. */
void emi_startup_list(const emi_source *source, emi_startup *startup);
void emi_startup_run(em_llvm_module *module, const emi_startup *startup);

/* The value of one of LLVM's own tables, or NULL. */
LLVMValueRef emi_table_named(const emi_source *source, const char *name);

/* The address that a constant such as an alias comes to, or NULL. */
void *emi_address_of(const emi_source *source, LLVMValueRef constant);

/* The section that a symbol's definition asks for, or "". */
const char *emi_section_of(const emi_source *source, const emi_symbol *symbol);

size_t emi_variable_bytes(const emi_source *source, LLVMValueRef variable);

#endif
