#include "jit_iface/llvm/optimize/guards.h"

#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/optimize/watching.h"

enum {
    LEAST_EVENTS = 16,        /* at a site, to believe its profile */
    LONGEST_INLINE_COPY = 128 /* in bytes; LLVM calls the library for more */
};
static const double least_integer_share = 0.7;
static const double weight_scale = 1000; /* of a guard's two arms */

/* Counting a miss costs a call. Where misses are common, bursts tell of a change instead. */
static const double most_missed_if_counted = 0.02;

/* The constant to put in place of the site's operand, or NULL if `seen` is not worth one. */
static LLVMValueRef constant_for(emi_copy *copy, const emi_site *site, const em_value_count *seen,
                                 emi_guarded *guarded)
{
    if (site->kind == EM_VALUE_TARGET) {
        emi_routine *target = guarded->target = emi_routine_at(copy->unit->owner, seen->value);
        return target && emi_call_fits(copy->compiler, site->instruction, target)
                   ? emi_unit_routine(copy->unit, target)
                   : NULL;
    }
    bool helps =
        emi_is_call(site->instruction) ? seen->value <= LONGEST_INLINE_COPY : seen->value != 0;
    return helps && guarded->share >= least_integer_share
               ? LLVMConstInt(LLVMTypeOf(emi_site_operand(site)), seen->value, false)
               : NULL;
}

/* Copies the instruction, to go on at `join` with its result in `result`. */
static LLVMValueRef emit_case(emi_copy *copy, LLVMValueRef instruction, LLVMBasicBlockRef join,
                              LLVMValueRef result)
{
    LLVMValueRef clone = emi_copy_instruction(copy, instruction);
    if (LLVMIsAInvokeInst(clone))
        LLVMSetNormalDest(clone, join);
    else
        LLVMBuildBr(copy->compiler->builder, join);
    if (result)
        emi_add_incoming(result, clone, LLVMGetInstructionParent(clone));
    return clone;
}

/* LLVM would see that both arms do the same, and merge them again. This makes no code. */
static void keep_apart(emi_copy *copy, LLVMValueRef fallback)
{
    LLVMValueRef marker = emi_intrinsic_named(copy->function, "llvm.sideeffect", NULL);
    LLVMPositionBuilderBefore(copy->compiler->builder, LLVMGetNextInstruction(fallback));
    emi_build_call(copy->compiler, copy->compiler->nothing, marker, NULL, 0);
}

size_t emi_emit_guards(emi_copy *copy, em_job *job, uint32_t number, const em_value_counts *counts,
                       emi_guarded guarded[EMI_MAX_GUARDS])
{
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    const emi_site *site = &copy->body->sites.items[number];
    if (!counts || counts->kind != site->kind || counts->total < LEAST_EVENTS ||
        !em_job_may_speculate(job, emi_guard_key(em_job_method(job), copy->body->routine, number)))
        return 0;
    LLVMValueRef constants[EMI_MAX_GUARDS], instruction = site->instruction;
    size_t count = 0;
    for (size_t i = 0, advised = em_advise_guards(counts); i < advised && i < EMI_MAX_GUARDS; i++) {
        guarded[count] =
            (emi_guarded){.share = (double)counts->top[i].count / (double)counts->total};
        constants[count] = constant_for(copy, site, &counts->top[i], &guarded[count]);
        count += constants[count] != NULL;
    }
    if (!count)
        return 0;

    LLVMBasicBlockRef test = LLVMGetInsertBlock(builder), join = emi_copy_split(copy);
    emi_copy_move_to(copy, join);
    LLVMValueRef result =
        LLVMGetFirstUse(instruction) ? LLVMBuildPhi(builder, LLVMTypeOf(instruction), "") : NULL;
    LLVMValueRef operand = emi_copy_value(copy, LLVMGetOperand(instruction, site->operand));
    double missed = 1;
    for (size_t i = 0; i < count; i++) {
        emi_copy_move_to(copy, test);
        LLVMBasicBlockRef miss = emi_copy_split(copy), hit = emi_copy_split(copy);
        missed = missed > guarded[i].share ? missed - guarded[i].share : 0;
        uint32_t weights[] = {1 + (uint32_t)(guarded[i].share * weight_scale),
                              1 + (uint32_t)(missed * weight_scale)};
        LLVMValueRef same = LLVMBuildICmp(builder, LLVMIntEQ, operand, constants[i], "");
        emi_set_weights(compiler, LLVMBuildCondBr(builder, same, hit, miss), weights, 2);
        emi_copy_move_to(copy, hit);
        guarded[i].instruction = emit_case(copy, instruction, join, result);
        LLVMSetOperand(guarded[i].instruction, site->operand, constants[i]);
        test = miss;
    }
    emi_copy_move_to(copy, test);
    if (missed <= most_missed_if_counted)
        emi_emit_probe(copy, (emi_declaration){EMI_GUARD, .block = copy->block, .site = number,
                                               .share = missed});
    LLVMValueRef fallback = emit_case(copy, instruction, join, result);
    if (site->kind == EM_VALUE_INTEGER)
        keep_apart(copy, fallback);

    emi_copy_move_to(copy, join);
    emi_map_put(&copy->values, instruction, result);
    if (LLVMIsAInvokeInst(instruction))
        LLVMBuildBr(builder,
                    copy->targets[emi_block_number(copy->graph, LLVMGetNormalDest(instruction))]);
    return count;
}
