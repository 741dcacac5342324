#include "jit_iface/llvm/optimize/passes.h"

#include "jit_iface/llvm/optimize/aliasing.h"

/* ---- Short copies ----
 *
 * LLVM copies a small struct with one vector load. If its fields were just stored one by one, that
 * load stalls until the stores reach the cache. So the copy is made of narrower loads, which are
 * volatile so that the code generator does not join them again. */

enum { MOST_FIELDS = 4, PARTS_PER_FIELD = 3 /* in !tbaa.struct: offset, size and type */ };

/* The sizes of the fields that `copy` moves, if it is of a small struct with no gaps; or none. */
static unsigned read_fields(const emi_compiler *compiler, LLVMValueRef copy, uint64_t length,
                            unsigned sizes[MOST_FIELDS])
{
    static const char kind[] = "tbaa.struct";
    LLVMValueRef layout =
        LLVMGetMetadata(copy, LLVMGetMDKindIDInContext(compiler->context, kind, sizeof kind - 1));
    unsigned count = layout ? LLVMGetMDNodeNumOperands(layout) / PARTS_PER_FIELD : 0;
    if (count > MOST_FIELDS)
        return 0;
    uint64_t end = 0;
    for (unsigned i = 0; i < count; i++) {
        LLVMValueRef offset = LLVMIsAConstantInt(LLVMGetOperand(layout, i * PARTS_PER_FIELD));
        LLVMValueRef size = LLVMIsAConstantInt(LLVMGetOperand(layout, i * PARTS_PER_FIELD + 1));
        uint64_t bytes = size ? LLVMConstIntGetZExtValue(size) : 0;
        if (!offset || LLVMConstIntGetZExtValue(offset) != end || (bytes != 4 && bytes != 8))
            return 0;
        sizes[i] = (unsigned)bytes;
        end += bytes;
    }
    return end == length ? count : 0;
}

static LLVMValueRef load_part(emi_compiler *compiler, LLVMValueRef copy, unsigned offset,
                              LLVMTypeRef type)
{
    LLVMValueRef from = emi_offset(compiler, LLVMGetOperand(copy, 1), emi_word(compiler, offset));
    LLVMValueRef load = LLVMBuildLoad2(compiler->builder, type, from, "");
    LLVMSetVolatile(load, true);
    LLVMSetAlignment(load, 1);
    return load;
}

static void store_part(emi_compiler *compiler, LLVMValueRef copy, unsigned offset,
                       LLVMValueRef part)
{
    LLVMValueRef to = emi_offset(compiler, LLVMGetOperand(copy, 0), emi_word(compiler, offset));
    LLVMSetAlignment(LLVMBuildStore(compiler->builder, part, to), 1);
}

static bool copy_by_field(emi_compiler *compiler, LLVMValueRef copy, uint64_t length)
{
    unsigned sizes[MOST_FIELDS], count = read_fields(compiler, copy, length, sizes);
    for (unsigned i = 0, offset = 0; i < count; offset += sizes[i++])
        store_part(
            compiler, copy, offset,
            load_part(compiler, copy, offset, sizes[i] == 4 ? compiler->i32 : compiler->i64));
    return count;
}

/* A move has no layout. Loading halves and storing words suits fields of either size. */
static bool move_by_word(emi_compiler *compiler, LLVMValueRef move, uint64_t length)
{
    enum { WORDS = 2, HALF_BITS = 32 };
    if (length != WORDS * sizeof(uint64_t))
        return false;
    LLVMBuilderRef builder = compiler->builder;
    LLVMValueRef halves[2 * WORDS];
    for (unsigned i = 0; i < 2 * WORDS; i++)
        halves[i] = LLVMBuildZExt(builder, load_part(compiler, move, 4 * i, compiler->i32),
                                  compiler->i64, "");
    for (unsigned i = 0; i < 2 * WORDS; i += 2) {
        LLVMValueRef high = LLVMBuildShl(builder, halves[i + 1], emi_word(compiler, HALF_BITS), "");
        store_part(compiler, move, 4 * i, LLVMBuildOr(builder, halves[i], high, ""));
    }
    return true;
}

static void narrow_copy(emi_compiler *compiler, LLVMValueRef copy)
{
    enum { LENGTH = 2, VOLATILE = 3 };
    if (!LLVMIsAConstantInt(LLVMGetOperand(copy, LENGTH)) ||
        !LLVMIsNull(LLVMGetOperand(copy, VOLATILE)))
        return;
    uint64_t length = LLVMConstIntGetZExtValue(LLVMGetOperand(copy, LENGTH));
    LLVMPositionBuilderBefore(compiler->builder, copy);
    if (LLVMIsAMemMoveInst(copy) ? move_by_word(compiler, copy, length)
                                 : copy_by_field(compiler, copy, length))
        LLVMInstructionEraseFromParent(copy);
}

static void narrow_copies(emi_compiler *compiler, LLVMValueRef function)
{
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef each = LLVMGetFirstInstruction(block), next; each; each = next) {
            next = LLVMGetNextInstruction(each);
            if (LLVMIsAMemCpyInst(each) || LLVMIsAMemMoveInst(each))
                narrow_copy(compiler, each);
        }
    }
}

/* ---- The pipeline: those parts of -O2 that pay once the inlining is settled ---- */

#define COMBINE "instcombine<max-iterations=1;no-verify-fixpoint>,"
#define FIRST                                                         \
    "inferattrs,function(sroa,early-cse<memssa>,simplifycfg," COMBINE \
    "jump-threading,correlated-propagation,tailcallelim,"
#define UNDO_RECURSION "reassociate,tailcallelim,simplifycfg,"
#define SIMPLIFY_LOOPS                                                                       \
    "reassociate,loop-mssa(licm<no-allowspeculation>,loop-rotate,licm,simple-loop-unswitch<" \
    "nontrivial>),simplifycfg," COMBINE                                                      \
    "loop(loop-idiom,indvars,loop-deletion,loop-unroll-full),sroa,"
#define MEMORY "gvn,dse,memcpyopt,adce," COMBINE
#define WIDEN_LOOPS                                                                     \
    "simplifycfg,loop-vectorize,slp-vectorizer,vector-combine,loop-unroll<O2>," COMBINE \
    "loop-mssa(licm),loop-sink,"
#define LAST "simplifycfg<switch-range-to-icmp;switch-to-lookup;forward-switch-cond;no-keep-loops>)"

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
    bool in_two_steps = unit->named_statics.count && unit->loops;
    if (in_two_steps) {
        emi_run_passes(compiler, unit->module, EMI_OPTIMIZED, "always-inline");
        for (uint32_t i = 0; i < unit->products.count; i++)
            emi_mark_static_accesses(unit, unit->products.items[i].function);
    }
    emi_run_passes(
        compiler, unit->module, EMI_OPTIMIZED,
        emi_pool_print(unit->pool, "%s" FIRST "%s%s", in_two_steps ? "" : "always-inline,",
                       unit->recursive ? UNDO_RECURSION : "",
                       unit->loops ? SIMPLIFY_LOOPS MEMORY WIDEN_LOOPS LAST : MEMORY LAST));
    for (uint32_t i = 0; i < unit->products.count; i++) {
        restore_recursion(unit, &unit->products.items[i]);
        narrow_copies(compiler, unit->products.items[i].function);
    }
}
