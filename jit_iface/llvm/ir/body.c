/* Making a body: the source's function with what every tier should have, cleaned up.
 *
 * A body refers straight to the source's globals, from a module of its own, since the C API runs
 * passes only on whole modules. It is only ever copied. */
#include "jit_iface/llvm/ir/body.h"

#include "jit_iface/llvm/ir/coverage.h"
#include "jit_iface/llvm/ir/region.h"
#include "jit_iface/llvm/ir/target.h"
#include "jit_iface/llvm/ir/trivial.h"
#include "jit_iface/llvm/watch/versions.h"

/* Branches do not become selects yet, since only a profile tells which are predictable. */
#define CLEAN_UP "sroa,simplifycfg<no-speculate-blocks>"

/* ---- Inlining ---- */

bool emi_suits_caller(const emi_body *callee, LLVMValueRef caller)
{
    enum { MOST_LOCAL_BYTES = 1024 }; /* a recursive caller would pay them at each level */
    return callee->local_bytes <= MOST_LOCAL_BYTES &&
           emi_features_of(callee->graph.function) == emi_features_of(caller);
}

bool emi_can_inline_at(LLVMValueRef call)
{
    return !LLVMGetNumOperandBundles(call) && !emi_is_forced_tail_call(call) &&
           !LLVMGetCallSiteEnumAttribute(call, EMI_FUNCTION_INDEX, emi_attribute_kind("noinline"));
}

bool emi_can_inline_into(const emi_body *callee, LLVMValueRef caller)
{
    const char *collector = LLVMGetGC(callee->graph.function);
    if (collector && (!LLVMGetGC(caller) || strcmp(collector, LLVMGetGC(caller)) != 0))
        return false;
    return callee->inlinable && emi_has_attribute(caller, "strictfp") ==
                                    emi_has_attribute(callee->graph.function, "strictfp");
}

LLVMValueRef emi_add_inlinee(emi_compiler *compiler, LLVMModuleRef module, const emi_body *body)
{
    LLVMValueRef function =
        LLVMAddFunction(module, "em.inlinee", LLVMGlobalGetValueType(body->graph.function));
    LLVMSetLinkage(function, LLVMInternalLinkage);
    emi_add_attribute(compiler, function, "alwaysinline");
    return function;
}

/* Call targets are profiled under the name of the function that makes the call. */
static bool calls_indirectly(const emi_body *body)
{
    for (uint32_t i = 0; i < body->sites.count; i++)
        if (body->sites.items[i].kind == EM_VALUE_TARGET)
            return true;
    return false;
}

/* The routine's body if it belongs inside that of `caller`, or else NULL. */
static const emi_body *trivial_body(emi_compiler *compiler, emi_routine *routine,
                                    LLVMValueRef caller)
{
    enum { MOST_SIZE = 20, MOST_MARKS = 64 }; /* marks have no size, and double with each layer */
    if (!emi_may_be_trivial(compiler, routine))
        return NULL;
    const emi_body *body = emi_body_of(compiler, routine);
    bool trivial = body->size <= MOST_SIZE && body->marks <= MOST_MARKS && !body->loops.count &&
                   !calls_indirectly(body) && emi_suits_caller(body, caller);
    return trivial || emi_must_be_inlined(compiler, routine) ? body : NULL;
}

static LLVMValueRef copy_inlinee(emi_compiler *compiler, LLVMModuleRef module, const emi_body *body)
{
    emi_copy copy;
    emi_copy_begin(&copy, compiler, NULL, &body->graph, emi_add_inlinee(compiler, module, body),
                   NULL);
    emi_copy_header(&copy, EMI_DEFINITION);
    emi_copy_blocks(&copy);
    return copy.function;
}

/* Inlined before there are probes, each call has a profile of its own. Returns whether any is. */
static bool prepare_inlining(emi_compiler *compiler, LLVMValueRef function, const emi_values *calls)
{
    LLVMModuleRef module = LLVMGetGlobalParent(function);
    emi_map inlinees = {.pool = &compiler->scratch};
    for (uint32_t i = 0; i < calls->count; i++) {
        LLVMValueRef call = calls->items[i];
        emi_routine *callee = emi_direct_callee(compiler, call);
        const emi_body *body = trivial_body(compiler, callee, function);
        if (!body || !emi_can_inline_at(call) || !emi_can_inline_into(body, function))
            continue;
        if (!emi_map_get(&inlinees, callee))
            emi_map_put(&inlinees, callee, copy_inlinee(compiler, module, body));
        emi_set_callee(call, emi_map_get(&inlinees, callee));
        LLVMValueRef marked = emi_word(compiler, (uintptr_t)callee);
        LLVMPositionBuilderBefore(compiler->builder, call);
        emi_build_call(compiler, compiler->nothing, compiler->entered, &marked, 1);
    }
    return inlinees.count;
}

/* ---- From the source ---- */

/* LLVM may turn code into a call of these, but not of the module's own: that may be the caller. */
static void forbid_replaced_builtins(emi_pool *pool, const em_llvm_module *module,
                                     LLVMValueRef function)
{
    static const char *const builtins[] = {
        "memset", "memcpy", "memmove", "memchr", "memcmp",  "bcmp",  "strlen", "strcpy",
        "stpcpy", "strchr", "calloc",  "puts",   "putchar", "fputs", "fputc",  "fwrite"};
    for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++) {
        const emi_symbol *own = emi_names_find(module->names, builtins[i]);
        if (own && own->defined && !own->local)
            LLVMAddTargetDependentFunctionAttr(
                function, emi_pool_print(pool, "no-builtin-%s", builtins[i]), "");
    }
}

static void choose_attributes(emi_compiler *compiler, LLVMValueRef function)
{
    emi_choose_features(compiler, function);
    if (compiler->engine->options.frame_pointers)
        LLVMAddTargetDependentFunctionAttr(function, "frame-pointer", "all");
    if (emi_has_attribute(function, "optnone"))
        emi_remove_attribute(function, "noinline"); /* -O0 put it there, not the programmer */
    static const char *const unwanted[] = {"optnone", "alwaysinline", "memory"};
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++)
        emi_remove_attribute(function, unwanted[i]);
}

static void lower_indirect_branch(emi_copy *copy, LLVMValueRef branch)
{
    emi_compiler *compiler = copy->compiler;
    const emi_numbers *successors = &copy->graph->blocks[copy->block].successors;
    LLVMBasicBlockRef nowhere = emi_copy_aside(copy);
    LLVMValueRef label = LLVMBuildPtrToInt(
        compiler->builder, emi_copy_value(copy, LLVMGetOperand(branch, 0)), compiler->i64, "");
    LLVMValueRef choice = LLVMBuildSwitch(compiler->builder, label, nowhere, successors->count);
    for (uint32_t i = 0; i < successors->count; i++) {
        uint32_t to = successors->items[i];
        LLVMAddCase(choice,
                    emi_word(compiler, emi_label_number(compiler, copy->graph->blocks[to].ref)),
                    copy->targets[to]);
    }
    emi_copy_move_to(copy, nowhere);
    LLVMBuildUnreachable(compiler->builder);
}

static void raise_event(emi_compiler *compiler, const emi_routine *routine,
                        void (*raise)(em_observer *, em_method *))
{
    LLVMValueRef arguments[] = {
        emi_address(compiler, em_manager_observer(compiler->engine->manager)),
        emi_address(compiler, routine->method)};
    LLVMValueRef call = emi_build_call(
        compiler, compiler->nothing, emi_address(compiler, (void *)(uintptr_t)raise), arguments, 2);
    LLVMAddCallSiteAttribute(call, EMI_FUNCTION_INDEX, emi_attribute(compiler, "nounwind", 0));
}

/* Nothing may come between a forced tail call and its return. */
static bool leaves_function(LLVMValueRef instruction)
{
    return LLVMIsAReturnInst(instruction)
               ? !emi_is_forced_tail_call(LLVMGetPreviousInstruction(instruction))
               : emi_is_forced_tail_call(instruction);
}

/* Built at -O0, a function finds its locals as it left them after a longjmp(), volatile or not. */
static void keep_locals_in_memory(LLVMValueRef function)
{
    EMI_EACH_INSTRUCTION (local, LLVMGetEntryBasicBlock(function)) {
        for (LLVMUseRef use = LLVMIsAAllocaInst(local) ? LLVMGetFirstUse(local) : NULL; use;
             use = LLVMGetNextUse(use)) {
            LLVMValueRef user = LLVMGetUser(use);
            if (LLVMIsALoadInst(user) || LLVMIsAStoreInst(user))
                LLVMSetVolatile(user, true);
        }
    }
}

typedef struct source_copy {
    emi_copy copy;
    const emi_routine *routine;
    uint64_t *coverage; /* by block */
    uint32_t covered_blocks;
    emi_values calls; /* the direct ones, in the copy */
    bool returns_twice;
} source_copy;

static void copy_source_block(source_copy *source, uint32_t block)
{
    emi_copy *copy = &source->copy;
    emi_compiler *compiler = copy->compiler;
    const emi_routine *routine = source->routine;
    LLVMValueRef each = emi_copy_enter(copy, block);
    if (block == 0 && routine->calls & EM_CALLS_ENTER)
        raise_event(compiler, routine, em_method_enter);
    if (block < source->covered_blocks)
        LLVMBuildAtomicRMW(compiler->builder, LLVMAtomicRMWBinOpAdd,
                           emi_address(compiler, &source->coverage[block]), emi_word(compiler, 1),
                           LLVMAtomicOrderingMonotonic, false);
    for (; each; each = LLVMGetNextInstruction(each)) {
        if (routine->calls & EM_CALLS_LEAVE && leaves_function(each))
            raise_event(compiler, routine, em_method_leave);
        if (LLVMIsAIndirectBrInst(each)) {
            lower_indirect_branch(copy, each);
            continue;
        }
        LLVMValueRef clone = emi_copy_instruction(copy, each);
        if (!clone || !emi_is_call(clone))
            continue;
        source->returns_twice |= emi_returns_twice(compiler, clone);
        if (emi_direct_callee(compiler, clone))
            emi_append(&compiler->scratch, &source->calls, clone);
    }
}

/* Makes the routine's calls of itself call its copy, so that LLVM can turn the recursion into a
 * loop. Returns whether there are any. */
static bool aim_recursion(const source_copy *source)
{
    bool recursive = false;
    for (uint32_t i = 0; i < source->calls.count; i++) {
        if (emi_direct_callee(source->copy.compiler, source->calls.items[i]) == source->routine) {
            emi_set_callee(source->calls.items[i], source->copy.function);
            recursive = true;
        }
    }
    return recursive;
}

/* Code that was built at -O0 keeps its calls. Where entries are counted exactly, so does recursion.
 */
static void clean_up(source_copy *source, bool optimized)
{
    emi_compiler *compiler = source->copy.compiler;
    const emi_routine *routine = source->routine;
    LLVMValueRef function = source->copy.function;
    bool inlining = prepare_inlining(compiler, function, &source->calls);
    bool recursive = optimized && !compiler->engine->options.exact_entries && aim_recursion(source);
    const char *passes = emi_pool_print(
        &compiler->scratch, "%sfunction(" CLEAN_UP "%s)", inlining ? "always-inline," : "",
        recursive   ? ",tailcallelim,reassociate,tailcallelim," CLEAN_UP
        : optimized ? ",tailcallelim"
                    : "");
    emi_run_passes(compiler, LLVMGetGlobalParent(function), EMI_BASELINE, passes);
    if (recursive)
        LLVMReplaceAllUsesWith(function, emi_global_of(compiler, routine->symbol));
    if (inlining)
        emi_choose_features(compiler, function); /* it has other calls now */
    if (!emi_must_be_inlined(compiler, routine)) /* or its callers' features decide */
        emi_settle_contraction(compiler, function);
}

static LLVMValueRef clean_up_source(emi_compiler *compiler, LLVMModuleRef module,
                                    const emi_routine *routine)
{
    LLVMValueRef original = emi_global_of(compiler, routine->symbol);
    emi_read_function(compiler, original);
    emi_graph graph;
    emi_graph_build(&graph, original, &compiler->scratch, &compiler->scratch);
    LLVMValueRef function = LLVMAddFunction(module, "em.body", LLVMGlobalGetValueType(original));

    source_copy source = {.routine = routine};
    source.coverage = emi_coverage_counters(compiler, routine, &graph, &source.covered_blocks);
    emi_copy_begin(&source.copy, compiler, NULL, &graph, function, NULL);
    emi_copy_header(&source.copy, EMI_DEFINITION);
    for (uint32_t b = 0; b < graph.count; b++)
        copy_source_block(&source, b);
    emi_copy_finish(&source.copy);
    bool optimized = !emi_has_attribute(function, "optnone");
    if (source.returns_twice && !optimized)
        keep_locals_in_memory(function);
    choose_attributes(compiler, function);
    forbid_replaced_builtins(&compiler->scratch, emi_module_of(routine), function);
    clean_up(&source, optimized);
    return function;
}

/* ---- What all compilers share of it ---- */

static const char *name_site(emi_pool *pool, const emi_site *site)
{
    if (!site->instruction)
        return emi_pool_print(pool, "argument %u", site->operand + 1);
    const char *what = site->kind == EM_VALUE_TARGET    ? "call"
                       : emi_is_call(site->instruction) ? "length"
                                                        : "divisor";
    em_line place;
    if (!emi_place_of(pool, site->instruction, &place))
        return what;
    const char *slash = strrchr(place.file, '/');
    return emi_pool_print(pool, "%s at %s:%u", what, slash ? slash + 1 : place.file, place.line);
}

void emi_share_shape(emi_pool *pool, emi_routine *routine, const emi_shape *shape)
{
    em_llvm_module *module = emi_module_of(routine);
    emi_module_lock(module, pool);
    bool first = !routine->site_names;
    if (first) {
        const char **names = emi_take(&module->pool, const char *, shape->site_count);
        for (uint32_t i = 0; i < shape->site_count; i++)
            names[i] = emi_pool_print(&module->pool, "%s", shape->site_names[i]);
        routine->edge_count = shape->edge_count;
        routine->makes_tail_calls = shape->makes_tail_calls;
        emi_loops_create_locked(routine, shape->loop_count);
        routine->site_count = shape->site_count;
        routine->site_names = names;
    }
    if (!routine->checksum)
        routine->checksum = shape->checksum;
    emi_engine_unlock(module->engine);
    if (first && !em_method_size(routine->method))
        em_method_set_body(routine->method, shape->size, 0);
    if (routine->checksum != shape->checksum)
        emi_abandon(pool, EM_ERR_MISMATCH, "LLVM cleaned up %s in two different ways",
                    routine->symbol->name);
}

emi_shape emi_shape_of(emi_compiler *compiler, const emi_body *body)
{
    const char **names = emi_take(&compiler->scratch, const char *, body->sites.count);
    for (uint32_t i = 0; i < body->sites.count; i++)
        names[i] = name_site(&compiler->scratch, &body->sites.items[i]);
    return (emi_shape){body->checksum,
                       body->size,
                       body->graph.edge_count,
                       body->loops.count,
                       body->sites.count,
                       body->makes_tail_calls,
                       names};
}

const emi_body *emi_body_of(emi_compiler *compiler, emi_routine *routine)
{
    emi_source *source = emi_source_of(compiler, emi_module_of(routine));
    emi_body *body = emi_map_get(&source->bodies, routine);
    if (body)
        return body;
    body = emi_take(&compiler->lasting, emi_body, 1);
    body->routine = routine;
    emi_map_put(&source->bodies, routine, body);
    if (routine->origin) {
        *body = *emi_body_of(compiler, routine->origin);
        body->routine = routine;
    } else {
        LLVMModuleRef module = emi_ir_create_lasting(compiler);
        emi_survey(compiler, body,
                   routine->parent
                       ? emi_region_extract(compiler, module,
                                            emi_body_of(compiler, routine->parent), routine->root)
                       : clean_up_source(compiler, module, routine));
    }
    emi_shape shape = emi_shape_of(compiler, body);
    emi_share_shape(&compiler->scratch, routine, &shape);
    return body;
}
