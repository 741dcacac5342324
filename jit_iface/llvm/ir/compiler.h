/* One thread's view of the module, and the units that it builds from it. */
#ifndef EMI_LLVM_IR_COMPILER_H
#define EMI_LLVM_IR_COMPILER_H

#include "jit_iface/llvm/engine.h"
#include "jit_iface/llvm/ir/graph.h"

#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm-c/blake3.h>

/* What an instruction means to the code that copies it. */
typedef enum emi_role {
    EMI_ROLE_PLAIN,
    EMI_ROLE_DROPPED,      /* a hint that only costs compile time */
    EMI_ROLE_EXPECT,       /* the same, but it yields its first operand */
    EMI_ROLE_LIFETIME,     /* the same, unless locals share their places */
    EMI_ROLE_MULTIPLY_ADD, /* which may be fused or not */
    EMI_ROLE_MEMORY,       /* memcpy, memmove or memset */
    EMI_ROLE_STACK_SAVE,
    EMI_ROLE_STACK_RESTORE,
    EMI_ROLE_TYPE_ID,  /* an exception's selector, which each function numbers in its own way */
    EMI_ROLE_OWN_FRAME /* it means something else in any other function */
} emi_role;

struct emi_compiler {
    em_llvm *engine;
    emi_compiler *next; /* while idle */
    jmp_buf escape;
    emi_pool lasting, scratch; /* until it is destroyed, and until the compile ends */
    char diagnostic[256];      /* LLVM's first error in this compile */

    LLVMContextRef context;
    LLVMBuilderRef builder;
    LLVMTypeRef i1, i8, i32, i64, pointer, nothing;
    LLVMModuleRef source;
    LLVMPassManagerRef reader;
    LLVMPassBuilderOptionsRef pass_options;
    LLVMTargetMachineRef machines[EMI_TIERS][2]; /* the second of each is position-independent */
    LLVMValueRef entered;                        /* marks where a trivial body began */
    uint8_t *roles;                              /* by intrinsic */
    uint32_t role_count;
    unsigned always_inline, returns_twice; /* kinds of attribute that each call is checked for */

    LLVMValueRef *globals; /* by symbol */
    uint8_t *verdicts;     /* by symbol; trivial.c's */
    emi_map symbols;       /* from global */
    emi_map labels;        /* from a block whose address is taken, to the number that replaces it */
    emi_map bodies;        /* from routine */
    EMI_LIST(LLVMModuleRef) body_modules;

    /* Released when the compile ends, however it does. */
    LLVMModuleRef module;
    bool shares_slots; /* a function of it does */
    LLVMMemoryBufferRef object;
    EMI_LIST(em_snapshot *) snapshots;
};

/* ---- compiler.c ---- */

/* Runs `work` with an idle or new compiler, and catches it if it abandons. */
typedef void emi_work(emi_compiler *compiler, void *context);
em_status emi_with_compiler(em_llvm *engine, emi_tier tier, emi_work *work, void *context);
void emi_compilers_release(em_llvm *engine);

/* Learns which global is which symbol. Only the compile that loads the module has to call it. */
void emi_compiler_index(emi_compiler *compiler);
void emi_each_global(LLVMModuleRef module, void (*visit)(void *context, LLVMValueRef global),
                     void *context);

void emi_read_function(emi_compiler *compiler, LLVMValueRef function);
LLVMModuleRef emi_module_create(emi_compiler *compiler);
void emi_run_passes(emi_compiler *compiler, LLVMModuleRef module, emi_tier tier,
                    const char *passes);
void emi_verify(emi_compiler *compiler); /* its present module, if the settings ask */
void emi_generate_object(emi_compiler *compiler, emi_tier tier, bool position_independent);

const char *emi_host_features(void);

/* An address inside the library or program that holds LLVM. */
const void *emi_inside_llvm(void);

static inline emi_span emi_buffer_span(LLVMMemoryBufferRef buffer)
{
    const uint8_t *start = (const uint8_t *)LLVMGetBufferStart(buffer);
    return (emi_span){start, start + LLVMGetBufferSize(buffer)};
}

emi_role emi_role_of(const emi_compiler *compiler, LLVMValueRef instruction);

/* Whether it only informs the compiler, and becomes no code. */
static inline bool emi_is_hint(const emi_compiler *compiler, LLVMValueRef instruction)
{
    emi_role role = emi_role_of(compiler, instruction);
    return role == EMI_ROLE_DROPPED || role == EMI_ROLE_LIFETIME;
}

/* The routine that a call or invoke names, if its type is the routine's; otherwise NULL. */
emi_routine *emi_direct_callee(const emi_compiler *compiler, LLVMValueRef instruction);
bool emi_call_fits(const emi_compiler *compiler, LLVMValueRef call, const emi_routine *callee);

/* ---- unit.c ---- */

/* A function that the unit compiles. */
typedef struct emi_product {
    emi_routine *routine;
    uint32_t site;        /* of a loop entry, or EM_SITE_NONE */
    emi_routines regions; /* that it calls, each perhaps more than once */
    LLVMValueRef function;
    uint8_t *code; /* once linked, as is `bytes` */
    size_t bytes;
} emi_product;

typedef struct emi_unit {
    emi_compiler *compiler;
    emi_pool *pool;
    LLVMModuleRef module;
    emi_tier tier;
    bool position_independent;  /* it refers to thread-locals or exception types */
    bool loops;                 /* it has one that is worth the loop passes */
    unsigned initializer_depth; /* of constants that are being shown to the optimiser */
    emi_map constants;          /* from the source's to ours */
    emi_map declarations;       /* from symbol */
    EMI_LIST(emi_symbol *) symbols;
    EMI_LIST(emi_product) products;
    emi_routines absorbed;    /* callees that are inlined for much of their use */
    EMI_LIST(em_line) places; /* with line tables: what each line number in the unit stands for */
    emi_span object;          /* once generated; aligned */
} emi_unit;

/* In the object, our symbols and products go by these prefixes and their number in the unit. */
#define EMI_SYMBOL_PREFIX "em.s"
#define EMI_PRODUCT_PREFIX "em.p"

void emi_unit_begin(emi_unit *unit, emi_compiler *compiler, emi_tier tier);
LLVMValueRef emi_unit_constant(emi_unit *unit, LLVMValueRef constant);

/* Declares a function that is ours and not the source's, with one attribute. */
LLVMValueRef emi_unit_function(emi_unit *unit, emi_symbol *symbol, LLVMTypeRef type,
                               const char *attribute);

LLVMValueRef emi_unit_product(emi_unit *unit, emi_routine *routine, uint32_t site,
                              LLVMTypeRef type);
void emi_unit_define_variable(emi_unit *unit, emi_symbol *symbol);

static inline emi_product *emi_unit_last_product(emi_unit *unit) /* the one being built */
{
    return &unit->products.items[unit->products.count - 1];
}

/* The number that stands for a block's address, which is the same in every tier. */
uint32_t emi_label_number(emi_compiler *compiler, LLVMBasicBlockRef block);

/* ---- link.c ---- */

/* Generates the unit's code and links it. A unit without products is the module's data. */
void emi_unit_link(emi_unit *unit);

/* The same in steps. Between them, the data's object adds its sizes to the plan of the image that
 * is to hold it. Placing needs no IR. */
void emi_unit_generate(emi_unit *unit);
void emi_unit_measure(emi_unit *unit, emi_image_plan *plan);
void emi_unit_place(emi_unit *unit);

/* ---- kept.c ---- */

/* Remembers a linked unit of the optimising tier, if the engine has a code cache. */
void emi_unit_keep(const emi_unit *unit);
void emi_kept_release(em_llvm *engine);

/* Packs the kept units that have code in use, and installs that code from such a pack. Both return
 * the number of functions. With `only_add`, restored code is in use even if it was replaced. */
size_t emi_kept_pack(em_llvm *engine, bool only_add, emi_packer *out);
size_t emi_kept_restore(emi_compiler *compiler, emi_span in);

/* ---- identity.c ---- */

typedef struct emi_digest {
    uint8_t bytes[LLVM_BLAKE3_OUT_LEN];
} emi_digest;

/* Of an engine whose module is linked. Fails if no other run could use its code. */
em_status emi_identify(const em_llvm *engine, emi_digest *identity);

/* ---- observed.c ---- */

/* Gives the unit line tables of its own; call it last before generating code. */
void emi_lines_prepare(emi_unit *unit);

/* Adds the products to the code map. */
void emi_announce(emi_unit *unit, const uint8_t *text, emi_span unwind_table, emi_span line_table);

/* Where an instruction or function came from; false without debug information. */
bool emi_place_of(emi_pool *pool, LLVMValueRef value, em_line *place);

/* Gives the coverage counters of a source function's first `counted` blocks, if any are wanted. */
uint64_t *emi_coverage_counters(emi_compiler *compiler, const emi_routine *routine,
                                const emi_graph *source, uint32_t *counted);

#endif
