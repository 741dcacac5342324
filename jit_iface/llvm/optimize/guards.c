#include "jit_iface/llvm/optimize/guards.h"

#include "base/arith.h"
#include "base/os.h"
#include "jit_iface/llvm/memory/stubs.h"
#include "jit_iface/llvm/threads/threads.h"

enum {
    LEAST_EVENTS = 16, /* at a site, to believe its profile */
    MISS_BATCH = 1 << 14,
    TOLERABLE_NS_PER_MISS = 500, /* rarer misses cost less than a recompile would gain */
    LONGEST_INLINE_COPY = 128    /* in bytes; LLVM calls the library for more */
};
static const double least_integer_share = 0.7, most_missed_if_watched = 0.02;
static const double weight_scale = 1000; /* of a guard's two arms */

/* Names a site among all that were inlined into `root`. */
static uint32_t key_of(const em_method *root, const emi_routine *owner, uint32_t site)
{
    if (owner->method == root)
        return site;
    return (uint32_t)emi_mix((uint64_t)em_method_ordinal(owner->method) << 32 | site) >> 2 |
           1U << 30;
}

static void report_misses(emi_task *task)
{
    static const char reason[] = "a guard keeps missing";
    const emi_watch *guard = (emi_watch *)task;
    if (guard->owner != guard->root) {
        em_method_invalidate(guard->owner->method, EM_VERSION_ALL, guard->site, reason);
        em_profile_reset(
            em_profile_find(guard->owner->symbol->module->engine->values, guard->owner->method));
    }
    em_method_invalidate(guard->root->method, guard->version,
                         key_of(guard->root->method, guard->owner, guard->site), reason);
}

/* Generated code calls this, perhaps in a signal handler. */
static void note_miss(emi_watch *guard)
{
    if (atomic_load_explicit(&guard->reported, memory_order_relaxed))
        return;
    uint32_t misses = atomic_load_explicit(&guard->misses, memory_order_relaxed);
    atomic_store_explicit(&guard->misses, misses + 1, memory_order_relaxed);
    if (misses % MISS_BATCH)
        return;
    uint64_t now = emi_now_ns(), before = atomic_exchange(&guard->since_ns, now);
    if (misses && now - before < (uint64_t)MISS_BATCH * TOLERABLE_NS_PER_MISS &&
        !atomic_exchange(&guard->reported, true))
        emi_task_post(guard->root->symbol->module->engine, &guard->report);
}

emi_watch *emi_watch_create(emi_compiler *compiler, emi_routine *root, emi_routine *owner,
                            uint32_t site)
{
    em_llvm_module *module = emi_module_of(root);
    emi_module_lock(module, &compiler->scratch);
    emi_watch *guard = emi_take(&module->pool, emi_watch, 1);
    void *call = emi_bind_argument_locked(module, (void (*)(void))note_miss, 0, guard);
    emi_engine_unlock(module->engine);
    *guard = (emi_watch){.report = {report_misses},
                         .symbol = {.module = module,
                                    .name = "em.miss",
                                    .address = call,
                                    .watch = guard,
                                    .index = EMI_NONE,
                                    .defined = true},
                         .root = root,
                         .owner = owner,
                         .site = site};
    return guard;
}

static void emit_watch(emi_copy *copy, em_job *job, emi_routine *owner, uint32_t site)
{
    emi_compiler *compiler = copy->compiler;
    emi_product *product = emi_unit_last_product(copy->unit);
    emi_watch *guard = emi_watch_create(compiler, product->routine, owner, site);
    guard->version = em_job_version(job);
    LLVMValueRef call =
        emi_unit_function(copy->unit, &guard->symbol,
                          LLVMFunctionType(compiler->nothing, NULL, 0, false), "nounwind");
    emi_build_call(compiler, compiler->nothing, call, NULL, 0);
}

/* The constant to put in place of the site's operand, or NULL if `seen` is not worth one. */
static LLVMValueRef constant_for(emi_copy *copy, const emi_site *site, const em_value_count *seen,
                                 emi_guarded *guarded)
{
    emi_compiler *compiler = copy->compiler;
    if (site->kind == EM_VALUE_TARGET) {
        emi_routine *target = guarded->target = emi_routine_at(copy->unit->owner, seen->value);
        return target && emi_call_fits(compiler, site->instruction, target)
                   ? emi_unit_constant(copy->unit, emi_global_of(compiler, target->symbol))
                   : NULL;
    }
    bool helps =
        emi_is_call(site->instruction) ? seen->value <= LONGEST_INLINE_COPY : seen->value != 0;
    return helps && guarded->share >= least_integer_share
               ? LLVMConstInt(LLVMTypeOf(LLVMGetOperand(site->instruction, site->operand)),
                              seen->value, false)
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
    static const char name[] = "llvm.sideeffect";
    LLVMValueRef marker = LLVMGetIntrinsicDeclaration(
        copy->unit->module, LLVMLookupIntrinsicID(name, sizeof name - 1), NULL, 0);
    LLVMPositionBuilderBefore(copy->compiler->builder, LLVMGetNextInstruction(fallback));
    emi_build_call(copy->compiler, copy->compiler->nothing, marker, NULL, 0);
}

size_t emi_emit_guards(emi_copy *copy, em_job *job, const emi_body *body, uint32_t number,
                       const em_value_counts *counts, emi_guarded guarded[EMI_MAX_GUARDS])
{
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    const emi_site *site = &body->sites.items[number];
    if (!counts || counts->kind != site->kind || counts->total < LEAST_EVENTS ||
        !em_job_may_speculate(job, key_of(em_job_method(job), body->routine, number)))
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
    if (site->kind == EM_VALUE_TARGET && missed <= most_missed_if_watched)
        emit_watch(copy, job, body->routine, number);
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
