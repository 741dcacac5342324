#include "jit_iface/llvm/optimize/passes.h"

#include "jit_iface/llvm/optimize/aliasing.h"
#include "jit_iface/llvm/optimize/lowering.h"
#include "jit_iface/llvm/optimize/watching.h"

/* The pipeline is those parts of -O2 that pay once the inlining is settled. */
#define COMBINE "instcombine<max-iterations=1;no-verify-fixpoint>,"
#define FIRST "inferattrs,function(sroa,early-cse<memssa>,simplifycfg,"
/* -O2 finds a callee's idioms before it inlines it. Here they come before anything can mix them
 * with the caller's code. */
#define IDIOMS "aggressive-instcombine,loop(loop-rotate,loop-idiom),simplifycfg,"
#define BRANCHES \
    COMBINE "aggressive-instcombine,jump-threading,correlated-propagation,tailcallelim,"
#define UNDO_RECURSION "reassociate,tailcallelim,simplifycfg,"
#define SIMPLIFY_LOOPS                                                                         \
    "reassociate,constraint-elimination,loop-mssa(licm<no-allowspeculation>,loop-rotate,licm," \
    "simple-loop-unswitch<nontrivial>),simplifycfg," COMBINE                                   \
    "loop(loop-idiom,indvars,loop-deletion,loop-unroll-full),sroa," COMBINE
#define MEMORY "gvn,dse,memcpyopt,adce," COMBINE
#define WIDEN_LOOPS                                          \
    "correlated-propagation,jump-threading,loop-mssa(licm)," \
    "simplifycfg<hoist-common-insts;sink-common-insts>,"     \
    "loop(loop-rotate),loop-vectorize,loop-load-elim," COMBINE "simplifycfg)"
#define WIDEN_BLOCKS                                                       \
    "function(slp-vectorizer,vector-combine,loop-unroll<O2>,sroa," COMBINE \
    "loop-mssa(licm),div-rem-pairs,"
/* The code generator has the last three too, but through the C API it knows no library function. */
#define LAST                                                                                \
    "simplifycfg<switch-range-to-icmp;switch-to-lookup;forward-switch-cond;no-keep-loops>," \
    "mergeicmps,expand-memcmp,partially-inline-libcalls)"

static void optimize_loops(emi_unit *unit)
{
    emi_compiler *compiler = unit->compiler;
    emi_run_passes(compiler, unit->module, EMI_OPTIMIZED, "always-inline");
    emi_copy_locals_at_exits(unit);
    for (uint32_t i = 0; i < unit->products.count && unit->named_statics.count; i++)
        emi_mark_static_accesses(unit, unit->products.items[i].function);
    emi_run_passes(compiler, unit->module, EMI_OPTIMIZED,
                   emi_pool_print(unit->pool,
                                  FIRST IDIOMS BRANCHES "%s" SIMPLIFY_LOOPS MEMORY WIDEN_LOOPS,
                                  unit->recursive ? UNDO_RECURSION : ""));
    emi_keep_exits_scalar(unit);
    emi_run_passes(compiler, unit->module, EMI_OPTIMIZED, WIDEN_BLOCKS LAST);
}

/* What is left of a recursion goes through the stub again, so that it reaches the newest code. */
static void restore_recursion(emi_unit *unit, const emi_product *product)
{
    for (LLVMUseRef use = LLVMGetFirstUse(product->function), next; use; use = next) {
        next = LLVMGetNextUse(use);
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAInstruction(user) && emi_is_call(user) &&
            LLVMGetCalledValue(user) == product->function)
            emi_set_callee(user, emi_unit_routine(unit, product->routine));
    }
}

void emi_optimize(emi_unit *unit)
{
    emi_compiler *compiler = unit->compiler;
    if (unit->loops)
        optimize_loops(unit);
    else
        emi_run_passes(compiler, unit->module, EMI_OPTIMIZED,
                       "always-inline," FIRST BRANCHES MEMORY LAST);
    for (uint32_t i = 0; i < unit->products.count; i++) {
        restore_recursion(unit, &unit->products.items[i]);
        emi_lower(compiler, unit->products.items[i].function);
    }
}
