/* Units: declaring modules' globals in them, and rebuilding the constants that name those. */
#ifndef EMI_LLVM_IR_UNIT_H
#define EMI_LLVM_IR_UNIT_H

#include "jit_iface/llvm/ir/ir.h"

/* Something that a product's optimised code tells the manager; see <em/watch.h>. */
typedef struct emi_declaration {
    enum emi_declaration_kind { EMI_POLL, EMI_INLINED_COPY, EMI_GUARD } kind;
    emi_routine *routine; /* that was inlined, or whose site it is */
    uint32_t copy, block; /* where it is; for a loop's poll, `block` is the loop's number */
    uint32_t site;
    double share; /* of the block's executions that make the call, or that should miss the guard */
    uint32_t number; /* that the job in hand has given to an inlined copy; or 0 */
} emi_declaration;

/* A function that the unit compiles. */
typedef struct emi_product {
    emi_routine *routine;
    uint32_t site;        /* of a loop entry, or EM_SITE_NONE */
    emi_routines inlined; /* see emi_unit_inline(); each perhaps more than once */
    EMI_LIST(emi_declaration) declarations;
    EMI_LIST(em_llvm_module *) assumed; /* from the cache: whose statics the host must not reach */
    struct emi_profiles *profiles;      /* in tier 0 */
    LLVMValueRef function;
    LLVMValueRef exit_buffer; /* which its loops' exits fill, if it may be given copies of locals */
    uint8_t *code;            /* once linked, as is `bytes` */
    size_t bytes;
} emi_product;

typedef struct emi_unit {
    emi_compiler *compiler;
    em_llvm_module *owner; /* of every product */
    emi_pool *pool;
    LLVMModuleRef module;
    emi_tier tier;
    bool position_independent;  /* it refers to thread-locals or exception types */
    bool loops;                 /* it has one that is worth the loop passes */
    bool recursive;             /* a product calls itself directly, until it has been optimised */
    unsigned initializer_depth; /* of constants that are being shown to the optimiser */
    emi_map constants;          /* from the source's to ours */
    emi_map declarations;       /* from symbol, and back from a function */
    emi_map named_statics;      /* our variables that no pointer can reach */
    EMI_LIST(emi_symbol *) symbols;
    EMI_LIST(emi_product) products;
    EMI_LIST(em_line) places; /* with line tables: what each line number in the unit stands for */
    struct emi_allocation *allocation; /* once linked */
    emi_span object;                   /* once generated; aligned */
} emi_unit;

/* In the object, our symbols and products go by these prefixes and their number in the unit. */
#define EMI_SYMBOL_PREFIX "em.s"
#define EMI_PRODUCT_PREFIX "em.p"

void emi_unit_begin(emi_unit *unit, emi_compiler *compiler, em_llvm_module *owner, emi_tier tier);
LLVMValueRef emi_unit_constant(emi_unit *unit, LLVMValueRef constant);

/* Declares a function that is ours and not the source's, with one attribute. */
LLVMValueRef emi_unit_function(emi_unit *unit, emi_symbol *symbol, LLVMTypeRef type,
                               const char *attribute);

/* Calls a function that emi_runtime_symbol_locked() knows by `name`, and that does not throw. */
LLVMValueRef emi_call_runtime(emi_unit *unit, LLVMTypeRef result, const char *name,
                              LLVMValueRef *arguments, uint32_t count);

/* Declares a function or a context of one. */
LLVMValueRef emi_unit_routine(emi_unit *unit, emi_routine *routine);

/* Declares bytes that are ours, and may be anywhere. */
LLVMValueRef emi_unit_variable(emi_unit *unit, emi_symbol *symbol);

LLVMValueRef emi_unit_product(emi_unit *unit, emi_routine *routine, uint32_t site,
                              LLVMTypeRef type);
void emi_unit_define_variable(emi_unit *unit, emi_symbol *symbol);

static inline emi_product *emi_unit_last_product(emi_unit *unit) /* the one being built */
{
    return &unit->products.items[unit->products.count - 1];
}

/* Notes that the last product holds a copy of `callee`, or relies on its body, which a redefinition
 * outdates. */
void emi_unit_inline(emi_unit *unit, em_job *job, emi_routine *callee);

/* The number that stands for a block's address, which is the same in every tier. */
uint32_t emi_label_number(emi_compiler *compiler, LLVMBasicBlockRef block);

#endif
