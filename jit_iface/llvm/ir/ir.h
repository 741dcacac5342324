/* Shorthand for LLVM's C API. Instructions go where the compiler's builder is. */
#ifndef EMI_LLVM_IR_IR_H
#define EMI_LLVM_IR_IR_H

#include "jit_iface/llvm/ir/compiler.h"

static inline LLVMValueRef emi_word(const emi_compiler *compiler, uint64_t value)
{
    return LLVMConstInt(compiler->i64, value, false);
}

static inline LLVMValueRef emi_address(const emi_compiler *compiler, const volatile void *address)
{
    return LLVMConstIntToPtr(emi_word(compiler, (uintptr_t)address), compiler->pointer);
}

static inline LLVMValueRef emi_offset(const emi_compiler *compiler, LLVMValueRef base,
                                      LLVMValueRef bytes)
{
    return LLVMBuildGEP2(compiler->builder, compiler->i8, base, &bytes, 1, "");
}

static inline LLVMValueRef emi_base_of(LLVMValueRef address)
{
    while (LLVMIsAGetElementPtrInst(address))
        address = LLVMGetOperand(address, 0);
    return address;
}

static inline bool emi_returns_twice(const emi_compiler *compiler, LLVMValueRef call)
{
    return LLVMGetCallSiteEnumAttribute(call, EMI_FUNCTION_INDEX, compiler->returns_twice);
}

static inline bool emi_is_forced_tail_call(LLVMValueRef value)
{
    return LLVMIsACallInst(value) && LLVMGetTailCallKind(value) == LLVMTailCallKindMustTail;
}

static inline bool emi_has_attribute(LLVMValueRef function, const char *name)
{
    return LLVMGetEnumAttributeAtIndex(function, EMI_FUNCTION_INDEX, emi_attribute_kind(name));
}

static inline void emi_remove_attribute(LLVMValueRef function, const char *name)
{
    LLVMRemoveEnumAttributeAtIndex(function, EMI_FUNCTION_INDEX, emi_attribute_kind(name));
}

static inline void emi_remove_text_attribute(LLVMValueRef function, const char *name)
{
    LLVMRemoveStringAttributeAtIndex(function, EMI_FUNCTION_INDEX, name, (unsigned)strlen(name));
}

/* The type of a function that takes `arguments`. */
static inline LLVMTypeRef emi_function_type(emi_compiler *compiler, LLVMTypeRef result,
                                            const LLVMValueRef *arguments, uint32_t count)
{
    LLVMTypeRef *types = emi_take(&compiler->scratch, LLVMTypeRef, count);
    for (uint32_t i = 0; i < count; i++)
        types[i] = LLVMTypeOf(arguments[i]);
    return LLVMFunctionType(result, types, count, false);
}

static inline LLVMTypeRef emi_result_type(LLVMValueRef function)
{
    return LLVMGetReturnType(LLVMGlobalGetValueType(function));
}

static inline LLVMValueRef emi_build_call(emi_compiler *compiler, LLVMTypeRef result,
                                          LLVMValueRef callee, LLVMValueRef *arguments,
                                          uint32_t count)
{
    return LLVMBuildCall2(compiler->builder, emi_function_type(compiler, result, arguments, count),
                          callee, arguments, count, "");
}

/* Returns `value`, or nothing if it is void or NULL. */
static inline void emi_return(const emi_compiler *compiler, LLVMValueRef value)
{
    if (value && LLVMTypeOf(value) != compiler->nothing)
        LLVMBuildRet(compiler->builder, value);
    else
        LLVMBuildRetVoid(compiler->builder);
}

static inline void emi_set_callee(LLVMValueRef call, LLVMValueRef callee)
{
    LLVMSetOperand(call, (unsigned)LLVMGetNumOperands(call) - 1, callee);
}

static inline void emi_add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from)
{
    LLVMAddIncoming(phi, &value, &from, 1);
}

/* Adds a local to the frame of `function`, and leaves the builder just after it. */
LLVMValueRef emi_add_local(emi_compiler *compiler, LLVMValueRef function, LLVMTypeRef type);

/* A buffer is a local that carries values to or from a part of the function that is compiled apart.
 * Each value has a slot in it, at `*offset`, which a store or load moves on to the next. */
LLVMValueRef emi_add_buffer(emi_compiler *compiler, LLVMValueRef function, uint32_t bytes);
uint32_t emi_slot_bytes(const emi_compiler *compiler, LLVMTypeRef type);
void emi_store_slot(emi_compiler *compiler, LLVMValueRef buffer, uint32_t *offset,
                    LLVMValueRef value);
LLVMValueRef emi_load_slot(emi_compiler *compiler, LLVMValueRef buffer, uint32_t *offset,
                           LLVMTypeRef type);

typedef enum emi_attribute_use {
    EMI_DECLARATION, /* what callers may assume */
    EMI_DEFINITION,  /* all of them */
    EMI_FRAGMENT     /* for a part of the function, with other parameters */
} emi_attribute_use;

void emi_copy_attributes(emi_compiler *compiler, LLVMValueRef to, LLVMValueRef from,
                         emi_attribute_use use);

/* Declares an intrinsic for use in `function`. `type` is NULL if it has only one form. */
static inline LLVMValueRef emi_intrinsic_named(LLVMValueRef function, const char *name,
                                               LLVMTypeRef type)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return LLVMGetIntrinsicDeclaration(LLVMGetGlobalParent(function), id, &type, type != NULL);
}

/* Where an instruction or function came from; false without debug information. */
bool emi_place_of(emi_pool *pool, LLVMValueRef value, em_line *place);

void emi_set_weights(emi_compiler *compiler, LLVMValueRef branch, const uint32_t *weights,
                     unsigned count);

#endif
