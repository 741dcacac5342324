#include "jit_iface/llvm/optimize/aliasing.h"

#include "jit_iface/llvm/optimize/captures.h"

enum { MOST_OBJECTS = 8 };

/* ---- Scopes ---- */

/* Each has a domain of its own. */
static LLVMMetadataRef make_scope(emi_compiler *compiler, const char *name)
{
    LLVMMetadataRef text = LLVMMDStringInContext2(compiler->context, name, strlen(name));
    LLVMMetadataRef parts[] = {text, LLVMMDNodeInContext2(compiler->context, &text, 1)};
    return LLVMMDNodeInContext2(compiler->context, parts, 2);
}

/* Says that `access` touches only what is in `scope`, or nothing that is. */
static void add_scope(emi_compiler *compiler, LLVMValueRef access, LLVMMetadataRef scope,
                      bool inside)
{
    const char *name = inside ? "alias.scope" : "noalias";
    unsigned kind = LLVMGetMDKindIDInContext(compiler->context, name, (unsigned)strlen(name));
    LLVMValueRef old = LLVMGetMetadata(access, kind);
    unsigned count = old ? LLVMGetMDNodeNumOperands(old) : 0;
    LLVMMetadataRef *scopes = emi_take(&compiler->scratch, LLVMMetadataRef, count + 1);
    for (unsigned i = 0; i < count; i++)
        scopes[i] = LLVMValueAsMetadata(LLVMGetOperand(old, i));
    scopes[count] = scope;
    LLVMSetMetadata(
        access, kind,
        LLVMMetadataAsValue(compiler->context,
                            LLVMMDNodeInContext2(compiler->context, scopes, count + 1)));
}

/* NULL unless it is a load or a store. */
static LLVMValueRef address_of(LLVMValueRef access)
{
    return LLVMIsALoadInst(access)    ? LLVMGetOperand(access, 0)
           : LLVMIsAStoreInst(access) ? LLVMGetOperand(access, 1)
                                      : NULL;
}

/* ---- A frame's objects ---- */

static bool escapes_in_call(emi_compiler *compiler, LLVMValueRef call, unsigned argument)
{
    return !emi_is_hint(call) && emi_intrinsic_of(call) != EMI_INTRINSIC_MEMORY &&
           emi_callee_may_keep(compiler, emi_direct_callee(compiler, call), argument);
}

static bool is_mixed(LLVMValueRef choice, const emi_map *pointers)
{
    int first = LLVMIsASelectInst(choice) ? 1 : 0;
    for (int i = first; i < LLVMGetNumOperands(choice); i++)
        if (!emi_map_get(pointers, LLVMGetOperand(choice, (unsigned)i)))
            return true;
    return false;
}

/* Gathers the pointers into `object` that `blocks` compute. It escapes if one
 * of them is kept anywhere, or may point elsewhere instead. */
static bool escapes(emi_compiler *compiler, const emi_graph *graph, const bool *blocks,
                    LLVMValueRef object, emi_map *pointers)
{
    emi_values found = {0};
    emi_append(&compiler->scratch, &found, object);
    emi_map_put(pointers, object, object);
    for (uint32_t i = 0; i < found.count; i++) {
        LLVMValueRef pointer = found.items[i];
        for (LLVMUseRef use = LLVMGetFirstUse(pointer); use; use = LLVMGetNextUse(use)) {
            LLVMValueRef user = LLVMGetUser(use);
            uint32_t block = emi_instruction_block(graph, user);
            if (block == EMI_NONE || !blocks[block] || emi_map_get(pointers, user))
                continue;
            if (LLVMIsAGetElementPtrInst(user) || LLVMIsAPHINode(user) || LLVMIsASelectInst(user)) {
                emi_append(&compiler->scratch, &found, user);
                emi_map_put(pointers, user, user);
            } else if (emi_is_call(user)
                           ? escapes_in_call(compiler, user, emi_operand_number(user, use))
                       : LLVMIsAStoreInst(user)
                           ? LLVMGetOperand(user, 0) == pointer
                           : !LLVMIsALoadInst(user) && !LLVMIsAICmpInst(user)) {
                return true;
            }
        }
    }
    for (uint32_t i = 1; i < found.count; i++)
        if (!LLVMIsAGetElementPtrInst(found.items[i]) && is_mixed(found.items[i], pointers))
            return true;
    return false;
}

static void consider(emi_compiler *compiler, const emi_body *body, const emi_loop *loop,
                     emi_frame_objects *frame, LLVMValueRef object)
{
    emi_map pointers = {.pool = &compiler->scratch};
    if (frame->objects.count == MOST_OBJECTS ||
        escapes(compiler, &body->graph, frame->known, object, &pointers))
        return;
    bool live = false;
    for (uint32_t i = 0; i < loop->live.count; i++)
        live |= emi_map_get(&pointers, loop->live.items[i]) != NULL;
    if (live)
        emi_append(&compiler->scratch, &frame->objects,
                   {pointers, make_scope(compiler, emi_pool_print(&compiler->scratch, "em.object%u",
                                                                  frame->objects.count))});
}

static bool is_fresh_block(LLVMValueRef instruction)
{
    return emi_is_call(instruction) &&
           LLVMGetCallSiteEnumAttribute(instruction, LLVMAttributeReturnIndex,
                                        emi_attribute_kind("noalias"));
}

emi_frame_objects emi_find_frame_objects(emi_compiler *compiler, const emi_body *body,
                                         const emi_loop *loop)
{
    const emi_graph *graph = &body->graph;
    emi_frame_objects frame = {
        .known = emi_graph_reachable(graph, loop->header, EMI_BACKWARD, &compiler->scratch)};
    if (body->calls_setjmp) /* a longjmp() may come back from any block */
        return frame;
    for (unsigned i = 0; i < LLVMCountParams(graph->function); i++)
        if (LLVMGetEnumAttributeAtIndex(graph->function, i + 1, emi_attribute_kind("noalias")))
            consider(compiler, body, loop, &frame, LLVMGetParam(graph->function, i));
    for (uint32_t b = 0; b < graph->count; b++) {
        if (graph->blocks[b].depth || !emi_dominates(graph, b, loop->header))
            continue;
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref)
            if (LLVMIsAAllocaInst(each) ? b == 0 && !body->shares_slots : is_fresh_block(each))
                consider(compiler, body, loop, &frame, each);
    }
    return frame;
}

/* A call that is given no pointer into an object cannot touch it, and nor can what it inlines. */
void emi_mark_frame_access(emi_copy *copy, const emi_frame_objects *frame, LLVMValueRef original,
                           LLVMValueRef clone)
{
    bool call = emi_is_call(original);
    if (!clone || !frame->objects.count || !frame->known[copy->block] ||
        !(call || address_of(original)))
        return;
    for (uint32_t i = 0; i < frame->objects.count; i++) {
        const emi_separate_object *object = &frame->objects.items[i];
        bool inside = false;
        for (int k = 0; k < LLVMGetNumOperands(original); k++)
            inside |= emi_map_get(&object->pointers, LLVMGetOperand(original, (unsigned)k)) != NULL;
        if (!inside || !call)
            add_scope(copy->compiler, clone, object->scope, inside);
    }
}

/* ---- Locals at a loop's exit ---- */

static bool is_stored_in(LLVMValueRef store, LLVMValueRef buffer)
{
    return emi_base_of(LLVMGetOperand(store, 1)) == buffer;
}

static bool is_only_lent(LLVMValueRef call, LLVMUseRef use)
{
    return emi_intrinsic_of(call) == EMI_INTRINSIC_MEMORY ||
           (emi_is_call(call) &&
            LLVMGetCallSiteEnumAttribute(call, emi_operand_number(call, use) + 1,
                                         emi_attribute_kind("nocapture")));
}

/* Whether `pointer` is only read and written through, or for a local, stored in `buffer`. */
static bool is_only_accessed(LLVMValueRef pointer, LLVMValueRef buffer)
{
    for (LLVMUseRef use = LLVMGetFirstUse(pointer); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        bool harmless = LLVMIsAGetElementPtrInst(user) ? is_only_accessed(user, NULL)
                        : LLVMIsAStoreInst(user)
                            ? LLVMGetOperand(user, 0) != pointer || is_stored_in(user, buffer)
                            : LLVMIsALoadInst(user) || is_only_lent(user, use);
        if (!harmless)
            return false;
    }
    return true;
}

static void copy_at_exits(emi_compiler *compiler, LLVMValueRef function, LLVMValueRef local,
                          LLVMValueRef buffer)
{
    enum { MOST_BYTES = 128 };
    LLVMTypeRef type = LLVMGetAllocatedType(local);
    uint64_t bytes = LLVMABISizeOfType(compiler->layout, type);
    LLVMValueRef count = LLVMIsAConstantInt(LLVMGetOperand(local, 0)), copy = NULL;
    if (local == buffer || bytes > MOST_BYTES || !count || LLVMConstIntGetZExtValue(count) != 1 ||
        !is_only_accessed(local, buffer))
        return;
    unsigned alignment = LLVMGetAlignment(local);
    for (LLVMUseRef use = LLVMGetFirstUse(local), next; use; use = next) {
        next = LLVMGetNextUse(use);
        LLVMValueRef store = LLVMIsAStoreInst(LLVMGetUser(use));
        if (!store || LLVMGetOperand(store, 0) != local)
            continue;
        copy = copy ? copy : emi_add_local(compiler, function, type);
        LLVMSetAlignment(copy, alignment);
        LLVMPositionBuilderBefore(compiler->builder, store);
        LLVMBuildMemCpy(compiler->builder, copy, alignment, local, alignment,
                        emi_word(compiler, bytes));
        LLVMSetOperand(store, 0, copy);
    }
}

void emi_copy_locals_at_exits(emi_unit *unit)
{
    for (uint32_t i = 0; i < unit->products.count; i++) {
        const emi_product *product = &unit->products.items[i];
        if (!product->exit_buffer)
            continue;
        EMI_EACH_INSTRUCTION (each, LLVMGetEntryBasicBlock(product->function))
            if (LLVMIsAAllocaInst(each))
                copy_at_exits(unit->compiler, product->function, each, product->exit_buffer);
    }
}

/* ---- Static variables ---- */

void emi_mark_static_accesses(emi_unit *unit, LLVMValueRef function)
{
    emi_compiler *compiler = unit->compiler;
    LLVMMetadataRef scope = make_scope(compiler, "em.statics");
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        EMI_EACH_INSTRUCTION (each, block) {
            LLVMValueRef address = address_of(each);
            while (address && LLVMIsAConstantExpr(address))
                address = LLVMGetOperand(address, 0);
            if (address || emi_intrinsic_of(each) == EMI_INTRINSIC_MEMORY)
                add_scope(compiler, each, scope,
                          address && emi_map_get(&unit->named_statics, address));
        }
    }
}
