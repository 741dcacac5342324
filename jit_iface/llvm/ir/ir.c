#include "jit_iface/llvm/ir/ir.h"

#include <llvm-c/DebugInfo.h>

enum { SLOT_ALIGNMENT = sizeof(uint64_t) };

LLVMValueRef emi_add_local(emi_compiler *compiler, LLVMValueRef function, LLVMTypeRef type)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function);
    LLVMPositionBuilder(compiler->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMSetCurrentDebugLocation2(compiler->builder, NULL);
    return LLVMBuildAlloca(compiler->builder, type, "");
}

LLVMValueRef emi_add_buffer(emi_compiler *compiler, LLVMValueRef function, uint32_t bytes)
{
    return emi_add_local(compiler, function, LLVMArrayType2(compiler->i64, bytes / SLOT_ALIGNMENT));
}

uint32_t emi_slot_bytes(const emi_compiler *compiler, LLVMTypeRef type)
{
    return ((uint32_t)LLVMABISizeOfType(compiler->layout, type) + SLOT_ALIGNMENT - 1) &
           -(uint32_t)SLOT_ALIGNMENT;
}

static LLVMValueRef next_slot(emi_compiler *compiler, LLVMValueRef buffer, uint32_t *offset,
                              LLVMTypeRef type)
{
    LLVMValueRef slot =
        *offset ? emi_offset(compiler, buffer, emi_word(compiler, *offset)) : buffer;
    *offset += emi_slot_bytes(compiler, type);
    return slot;
}

void emi_store_slot(emi_compiler *compiler, LLVMValueRef buffer, uint32_t *offset,
                    LLVMValueRef value)
{
    LLVMValueRef slot = next_slot(compiler, buffer, offset, LLVMTypeOf(value));
    LLVMSetAlignment(LLVMBuildStore(compiler->builder, value, slot), SLOT_ALIGNMENT);
}

LLVMValueRef emi_load_slot(emi_compiler *compiler, LLVMValueRef buffer, uint32_t *offset,
                           LLVMTypeRef type)
{
    LLVMValueRef value =
        LLVMBuildLoad2(compiler->builder, type, next_slot(compiler, buffer, offset, type), "");
    LLVMSetAlignment(value, SLOT_ALIGNMENT);
    return value;
}

/* Of a function's own enumerated attributes, only these hold for any part of it. */
static bool suits_fragment(LLVMAttributeRef attribute)
{
    static const char *const suitable[] = {
        "nounwind", "uwtable", "strictfp", "null_pointer_is_valid", "noimplicitfloat", "noredzone"};
    for (size_t i = 0; i < sizeof suitable / sizeof *suitable; i++)
        if (LLVMGetEnumAttributeKind(attribute) == emi_attribute_kind(suitable[i]))
            return true;
    return false;
}

static void copy_attributes_at(emi_compiler *compiler, LLVMValueRef to, LLVMValueRef from,
                               LLVMAttributeIndex index, emi_attribute_use use)
{
    unsigned count = LLVMGetAttributeCountAtIndex(from, index);
    if (!count)
        return;
    LLVMAttributeRef *attributes = emi_take(&compiler->scratch, LLVMAttributeRef, count);
    LLVMGetAttributesAtIndex(from, index, attributes);
    for (unsigned i = 0; i < count; i++) {
        bool text = LLVMIsStringAttribute(attributes[i]);
        if (text ? use != EMI_DECLARATION : use != EMI_FRAGMENT || suits_fragment(attributes[i]))
            LLVMAddAttributeAtIndex(to, index, attributes[i]);
    }
}

void emi_copy_attributes(emi_compiler *compiler, LLVMValueRef to, LLVMValueRef from,
                         emi_attribute_use use)
{
    copy_attributes_at(compiler, to, from, EMI_FUNCTION_INDEX, use);
    if (use == EMI_FRAGMENT)
        return;
    LLVMSetFunctionCallConv(to, LLVMGetFunctionCallConv(from));
    for (unsigned i = 0; i <= LLVMCountParams(from); i++)
        copy_attributes_at(compiler, to, from, i, use);
}

bool emi_place_of(emi_pool *pool, LLVMValueRef value, em_line *place)
{
    bool function = LLVMIsAFunction(value);
    LLVMMetadataRef location = function ? NULL : LLVMInstructionGetDebugLoc(value);
    LLVMMetadataRef scope = function   ? LLVMGetSubprogram(value)
                            : location ? LLVMDILocationGetScope(location)
                                       : NULL;
    LLVMMetadataRef file = scope ? LLVMDIScopeGetFile(scope) : NULL;
    if (!file)
        return false;
    unsigned name_length, folder_length;
    const char *name = LLVMDIFileGetFilename(file, &name_length);
    const char *folder = LLVMDIFileGetDirectory(file, &folder_length);
    if (name_length && name[0] == '/')
        folder_length = 0;
    *place = (em_line){.line = function ? LLVMDISubprogramGetLine(scope)
                                        : LLVMDILocationGetLine(location),
                       .column = function ? 0 : LLVMDILocationGetColumn(location),
                       .file = emi_pool_print(pool, "%.*s%s%.*s", (int)folder_length,
                                              folder_length ? folder : "", folder_length ? "/" : "",
                                              (int)name_length, name_length ? name : "")};
    return place->line != 0;
}

void emi_set_weights(emi_compiler *compiler, LLVMValueRef branch, const uint32_t *weights,
                     unsigned count)
{
    static const char name[] = "branch_weights";
    LLVMMetadataRef *parts = emi_take(&compiler->scratch, LLVMMetadataRef, count + 1);
    parts[0] = LLVMMDStringInContext2(compiler->context, name, sizeof name - 1);
    for (unsigned i = 0; i < count; i++)
        parts[i + 1] = LLVMValueAsMetadata(LLVMConstInt(compiler->i32, weights[i], false));
    LLVMMetadataRef node = LLVMMDNodeInContext2(compiler->context, parts, count + 1);
    LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(compiler->context, "prof", 4),
                    LLVMMetadataAsValue(compiler->context, node));
}
