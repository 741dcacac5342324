/* Compilers: LLVM contexts, each with its own copies of the modules that it has needed. */
#ifndef EMI_LLVM_IR_COMPILER_H
#define EMI_LLVM_IR_COMPILER_H

#include "base/packed.h"
#include "jit_iface/llvm/ir/graph.h"
#include "jit_iface/llvm/state/module.h"

#include <em/inline.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <string.h>

#define EMI_FUNCTION_INDEX ((LLVMAttributeIndex)LLVMAttributeFunctionIndex)

/* What an instruction means to the code that copies it. */
typedef enum emi_intrinsic {
    EMI_INTRINSIC_OTHER,
    EMI_INTRINSIC_DROPPED,      /* a hint that only costs compile time */
    EMI_INTRINSIC_EXPECT,       /* the same, but it yields its first operand */
    EMI_INTRINSIC_LIFETIME,     /* the same, unless locals share their places */
    EMI_INTRINSIC_MULTIPLY_ADD, /* which may be fused or not */
    EMI_INTRINSIC_MEMORY,       /* memcpy, memmove or memset */
    EMI_INTRINSIC_STACK_SAVE,
    EMI_INTRINSIC_STACK_RESTORE,
    EMI_INTRINSIC_TYPE_ID, /* an exception's selector, which each function numbers in its own way */
    EMI_INTRINSIC_OWN_FRAME /* it means something else in any other function */
} emi_intrinsic;

typedef struct emi_compiler emi_compiler;

typedef struct emi_compilers {
    emi_compiler *idle[EMI_TIERS]; /* engine->lock */
} emi_compilers;

typedef struct emi_source {
    emi_compiler *compiler;
    em_llvm_module *module;
    uint64_t serial; /* the module's, since another may come to have its address */
    LLVMModuleRef ir;
    LLVMPassManagerRef reader;
    LLVMValueRef *globals; /* by symbol */
    uint32_t global_count;
    bool wholly_read;
    uint8_t *verdicts; /* by symbol; trivial.c's */
    emi_map bodies;    /* from routine */
} emi_source;

struct emi_compiler {
    em_llvm *engine;
    emi_compiler *next;     /* while idle */
    uint64_t retired_bytes; /* the engine's count when it was made */
    jmp_buf escape;
    emi_pool lasting, scratch; /* until it is destroyed, and until the compile ends */
    char diagnostic[256];      /* LLVM's first error in this compile */

    LLVMContextRef context;
    LLVMBuilderRef builder;
    LLVMTypeRef i1, i8, i32, i64, pointer, nothing;
    LLVMTargetDataRef layout;
    LLVMPassBuilderOptionsRef pass_options;
    LLVMTargetMachineRef machines[EMI_TIERS][2]; /* the second of each is position-independent */
    LLVMValueRef entered;                        /* marks where a trivial body began */
    unsigned always_inline, returns_twice; /* kinds of attribute that each call is checked for */

    EMI_LIST(emi_source *) sources;
    emi_map source_of; /* from module, and from a source's `ir` */
    emi_map symbols;   /* from global */
    emi_map labels;    /* from a block whose address is taken, to the number that replaces it */
    EMI_LIST(LLVMModuleRef) own_modules; /* of bodies, and of `entered` */

    /* Released when the compile ends, however it does. */
    LLVMModuleRef module;
    bool shares_slots; /* a function of it does */
    LLVMMemoryBufferRef object;
    EMI_LIST(em_snapshot *) snapshots;
    EMI_LIST(em_plan *) plans;
};

static inline bool emi_is_call(LLVMValueRef instruction)
{
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    return opcode == LLVMCall || opcode == LLVMInvoke;
}

static inline unsigned emi_attribute_kind(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

static inline LLVMAttributeRef emi_attribute(const emi_compiler *compiler, const char *name,
                                             uint64_t value)
{
    return LLVMCreateEnumAttribute(compiler->context, emi_attribute_kind(name), value);
}

static inline void emi_add_attribute(const emi_compiler *compiler, LLVMValueRef function,
                                     const char *name)
{
    LLVMAddAttributeAtIndex(function, EMI_FUNCTION_INDEX, emi_attribute(compiler, name, 0));
}

/* Runs `work` with an idle or new compiler, and catches it if it abandons. */
typedef void emi_work(emi_compiler *compiler, void *context);
em_status emi_with_compiler(em_llvm *engine, emi_tier tier, emi_work *work, void *context);
void emi_compilers_release(em_llvm *engine);

/* Before a load. Has exit() end all compiles before it destroys LLVM's statics. */
em_status emi_compilers_guard_exit(em_llvm *engine);

/* Reads and verifies all of a module. Damage in a body is otherwise fatal at its call. */
void emi_check_bitcode(emi_compiler *compiler, const em_llvm_module *checked);

/* Reads the module's declarations, if this compiler has not yet. */
emi_source *emi_source_of(emi_compiler *compiler, em_llvm_module *module);

static inline LLVMValueRef emi_global_of(emi_compiler *compiler, const emi_symbol *symbol)
{
    return emi_source_of(compiler, symbol->module)->globals[symbol->index];
}

/* Learns which global is which symbol. Only the compile that loads the module has to call it. */
void emi_source_index(emi_source *source);
void emi_each_global(LLVMModuleRef module, void (*visit)(void *context, LLVMValueRef global),
                     void *context);

void emi_read_function(emi_compiler *compiler, LLVMValueRef function);
LLVMModuleRef emi_ir_create(emi_compiler *compiler);
LLVMModuleRef emi_ir_create_lasting(emi_compiler *compiler); /* which the compiler frees */
void emi_run_passes(emi_compiler *compiler, LLVMModuleRef module, emi_tier tier,
                    const char *passes);
void emi_verify(emi_compiler *compiler); /* its present module, if the settings ask */
void emi_verify_always(emi_compiler *compiler);
void emi_generate_object(emi_compiler *compiler, emi_tier tier, bool position_independent);

const char *emi_host_features(void);

/* An address inside the library or program that holds LLVM. */
const void *emi_inside_llvm(void);

static inline emi_span emi_buffer_span(LLVMMemoryBufferRef buffer)
{
    const uint8_t *start = (const uint8_t *)LLVMGetBufferStart(buffer);
    return (emi_span){start, start + LLVMGetBufferSize(buffer)};
}

emi_intrinsic emi_intrinsic_of(LLVMValueRef instruction);

/* Whether it only informs the compiler, and becomes no code. */
static inline bool emi_is_hint(LLVMValueRef instruction)
{
    emi_intrinsic role = emi_intrinsic_of(instruction);
    return role == EMI_INTRINSIC_DROPPED || role == EMI_INTRINSIC_LIFETIME;
}

/* The routine that a call or invoke names, if its type is the routine's; otherwise NULL. The first
 * sees only the caller's own module, and always gives the same. The second follows the name into
 * other modules, to the definition that is in force now. */
emi_routine *emi_direct_callee(emi_compiler *compiler, LLVMValueRef instruction);
emi_routine *emi_present_callee(emi_compiler *compiler, LLVMValueRef instruction);
bool emi_call_fits(emi_compiler *compiler, LLVMValueRef call, const emi_routine *callee);

#endif
