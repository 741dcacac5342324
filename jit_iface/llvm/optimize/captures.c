#include "jit_iface/llvm/optimize/captures.h"

enum { MOST_FUNCTIONS = 64 }; /* that one question may look into */

/* What becomes of a pointer, from the best to the worst. */
typedef enum fate { FORGOTTEN, RETURNED, KEPT } fate;

typedef struct search {
    emi_compiler *compiler;
    emi_map fates; /* by parameter */
} search;

/* The pointers that one function derives from the first. */
typedef struct trail {
    search *search;
    const emi_region *region; /* or NULL for the whole function */
    emi_values found;
    emi_map seen;
} trail;

static fate follow(search *self, LLVMValueRef pointer, const emi_region *region);

static fate derive(trail *self, LLVMValueRef pointer)
{
    if (!emi_map_get(&self->seen, pointer)) {
        emi_map_put(&self->seen, pointer, pointer);
        emi_append(&self->search->compiler->scratch, &self->found, pointer);
    }
    return FORGOTTEN;
}

static fate fate_in_callee(search *self, const emi_routine *callee, unsigned argument)
{
    if (!callee || !(callee->symbol->local || callee->symbol->folds))
        return KEPT;
    LLVMValueRef function = emi_global_of(self->compiler, callee->symbol);
    if (argument >= LLVMCountParams(function) || emi_has_attribute(function, "naked"))
        return KEPT;
    LLVMValueRef parameter = LLVMGetParam(function, argument);
    uint32_t known = emi_map_number(&self->fates, parameter);
    if (known != EMI_NONE || self->fates.count >= MOST_FUNCTIONS)
        return known == EMI_NONE ? KEPT : (fate)known;
    emi_map_put_number(&self->fates, parameter, KEPT); /* if the search comes back here */
    emi_read_function(self->compiler, function);
    fate found = follow(self, parameter, NULL);
    emi_map_put_number(&self->fates, parameter, found);
    return found;
}

static fate fate_in_call(trail *self, LLVMValueRef call, unsigned argument)
{
    emi_compiler *compiler = self->search->compiler;
    if (emi_is_hint(call) || emi_intrinsic_of(call) == EMI_INTRINSIC_MEMORY)
        return FORGOTTEN;
    fate found = fate_in_callee(self->search, emi_direct_callee(compiler, call), argument);
    return found == RETURNED ? derive(self, call) : found;
}

/* A front end gives each variable a slot. Whatever is loaded from a plain one may be the pointer.
 */
static fate fate_in_slot(trail *self, LLVMValueRef slot)
{
    emi_compiler *compiler = self->search->compiler;
    if (!LLVMIsAAllocaInst(slot) || self->region)
        return KEPT;
    for (LLVMUseRef use = LLVMGetFirstUse(slot); use; use = LLVMGetNextUse(use)) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsALoadInst(user) && LLVMTypeOf(user) == compiler->pointer)
            derive(self, user);
        else if (LLVMIsAStoreInst(user) ? LLVMGetOperand(user, 0) == slot : !emi_is_hint(user))
            return KEPT;
    }
    return FORGOTTEN;
}

static bool is_in_reach(const trail *self, LLVMBasicBlockRef block)
{
    return !self->region ||
           emi_region_holds(self->region, emi_block_number(&self->region->body->graph, block));
}

static fate fate_at(trail *self, LLVMUseRef use)
{
    LLVMValueRef user = LLVMGetUser(use);
    if (!is_in_reach(self, emi_block_of_use(user, use)))
        return FORGOTTEN;
    switch (LLVMGetInstructionOpcode(user)) {
    case LLVMLoad:
    case LLVMICmp:
        return FORGOTTEN;
    case LLVMGetElementPtr:
    case LLVMSelect:
    case LLVMPHI: /* one beyond a region gets its value through memory */
        return is_in_reach(self, LLVMGetInstructionParent(user)) ? derive(self, user) : KEPT;
    case LLVMStore:
        return emi_operand_number(user, use) ? FORGOTTEN
                                             : fate_in_slot(self, LLVMGetOperand(user, 1));
    case LLVMCall:
    case LLVMInvoke:
        return fate_in_call(self, user, emi_operand_number(user, use));
    case LLVMRet:
        return RETURNED;
    default:
        return KEPT;
    }
}

static fate follow(search *self, LLVMValueRef pointer, const emi_region *region)
{
    trail path = {self, region, .seen = {.pool = &self->compiler->scratch}};
    fate worst = derive(&path, pointer);
    for (uint32_t i = 0; i < path.found.count; i++) {
        for (LLVMUseRef use = LLVMGetFirstUse(path.found.items[i]); use && worst != KEPT;
             use = LLVMGetNextUse(use)) {
            fate here = fate_at(&path, use);
            if (here > worst)
                worst = here;
        }
    }
    return worst;
}

bool emi_callee_may_keep(emi_compiler *compiler, const emi_routine *callee, unsigned argument)
{
    search self = {compiler, {.pool = &compiler->scratch}};
    return fate_in_callee(&self, callee, argument) != FORGOTTEN;
}

bool emi_region_may_keep(emi_compiler *compiler, const emi_region *region, unsigned input)
{
    search self = {compiler, {.pool = &compiler->scratch}};
    return follow(&self, region->inputs.items[input], region) != FORGOTTEN;
}
