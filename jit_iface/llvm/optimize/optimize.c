#include "jit_iface/llvm/optimize/optimize.h"

#include "jit_iface/llvm/ir/context.h"
#include "jit_iface/llvm/ir/osr.h"
#include "jit_iface/llvm/ir/parameters.h"
#include "jit_iface/llvm/ir/statics.h"
#include "jit_iface/llvm/optimize/aliasing.h"
#include "jit_iface/llvm/optimize/captures.h"
#include "jit_iface/llvm/optimize/describe.h"
#include "jit_iface/llvm/optimize/effects.h"
#include "jit_iface/llvm/optimize/guards.h"
#include "jit_iface/llvm/optimize/labels.h"
#include "jit_iface/llvm/optimize/polls.h"
#include "jit_iface/llvm/optimize/specialise.h"
#include "jit_iface/llvm/optimize/watching.h"

enum {
    LEAST_TRIPS = 3,         /* of a loop that is worth the loop passes */
    MOST_AWAITING_SIZE = 300 /* of a caller that await_inlining() may have compiled again */
};

/* A call in the unit, which is to get a copy of its callee. */
typedef struct inlined_call {
    LLVMValueRef call;
    const em_plan_node *node;
    uint32_t number; /* of the copy */
} inlined_call;

/* A call in the unit that stays a call, of a routine or of a region. */
typedef struct kept_call {
    LLVMValueRef call;
    const emi_routine *callee;
    const emi_region *region;
} kept_call;

typedef struct optimizer {
    emi_unit *unit;
    emi_compiler *compiler;
    em_job *job;
    emi_planner planner;
    EMI_LIST(inlined_call) calls;
    EMI_LIST(kept_call) kept;
} optimizer;

/* One copy of a body: the root, or a callee at one call site. */
typedef struct instance {
    emi_copy copy;
    const emi_outline *outline;
    const em_plan_node *node;
    emi_frame_objects frame; /* empty unless it is a loop entry */
} instance;

static void weigh_branch(optimizer *tier, const instance *self, LLVMValueRef original,
                         LLVMValueRef branch)
{
    const emi_graph *graph = self->copy.graph;
    const emi_basic_block *block = &graph->blocks[self->copy.block];
    uint32_t edges = block->successors.count;
    if (!self->outline->edges || edges < 2 || self->outline->counts[self->copy.block] == 0 ||
        !(LLVMIsABranchInst(branch) || LLVMIsASwitchInst(branch)))
        return;
    emi_pool *pool = tier->unit->pool;
    uint32_t *keys = emi_take(pool, uint32_t, edges), *sharers = emi_take(pool, uint32_t, edges);
    em_branch_arm *arms = emi_take(pool, em_branch_arm, edges);
    emi_map edge_of = {.pool = pool};
    for (uint32_t i = 0; i < edges; i++) {
        keys[i] = block->first_edge + i;
        emi_map_put_number(&edge_of, graph->blocks[block->successors.items[i]].ref, i);
    }
    emi_require(pool, em_advise_branch(self->outline->snapshot, keys, edges, arms));

    /* The cases of a switch that lead to one block share its edge. */
    unsigned count = LLVMGetNumSuccessors(original);
    uint32_t *weights = emi_take(pool, uint32_t, count);
    for (unsigned i = 0; i < count; i++)
        sharers[emi_map_number(&edge_of, LLVMGetSuccessor(original, i))]++;
    for (unsigned i = 0; i < count; i++) {
        uint32_t edge = emi_map_number(&edge_of, LLVMGetSuccessor(original, i));
        weights[i] = arms[edge].weight / 2 / sharers[edge] + 1;
    }
    emi_set_weights(tier->compiler, branch, weights, count);
}

/* A small function's recursion through an inlined helper may be a loop, which LLVM sees only in a
 * call of the product itself. Only a static function is sure to stay what it is meanwhile. */
static bool may_become_loop(optimizer *tier, const em_plan_node *node)
{
    enum { MOST_SIZE = 50 };
    const emi_product *product = emi_unit_last_product(tier->unit);
    return node->call->callee == product->routine->method && node->caller->method != node->method &&
           product->site == EM_SITE_NONE && product->routine->symbol->local &&
           !product->routine->origin && tier->planner.root->size <= MOST_SIZE;
}

static void keep_call(optimizer *tier, LLVMValueRef call, const em_plan_node *node)
{
    emi_append(tier->unit->pool, &tier->kept, {call, em_method_handle(node->method), NULL});
    const emi_outline *outline = emi_outline_of(&tier->planner, node);
    if (outline && node->call->callee && node->verdict != EM_VERDICT_HELD &&
        emi_describe_effects(tier->compiler, call, outline->body)) {
        emi_require(tier->unit->pool, em_job_depend(tier->job, node->method));
        emi_unit_inline(tier->unit, tier->job, outline->body->routine);
    }
}

static void carry_out(optimizer *tier, const instance *self, LLVMValueRef call,
                      const em_plan_node *node)
{
    emi_routine *callee = em_method_handle(node->method);
    if (node->verdict == EM_VERDICT_SPLIT)
        callee =
            emi_context_make(tier->compiler, callee, self->outline->body->routine, node->call->key);
    if (node->body || (callee && callee->origin))
        emi_unit_inline(tier->unit, tier->job, callee);
    if (may_become_loop(tier, node)) {
        emi_set_callee(call, emi_unit_last_product(tier->unit)->function);
        tier->unit->recursive = tier->unit->loops = true;
    } else if (node->body) {
        uint32_t number = emi_declare_inlined(&self->copy, callee, node->share);
        emi_append(tier->unit->pool, &tier->calls, {call, node, number});
    } else if (callee && callee->origin) {
        emi_set_callee(call, emi_unit_routine(tier->unit, callee));
        if (em_method_tier(callee->method) != EMI_OPTIMIZED &&
            tier->planner.root->size <= MOST_AWAITING_SIZE)
            emi_require(tier->unit->pool, em_job_depend(tier->job, callee->method));
    } else if (callee) {
        keep_call(tier, call, node);
    }
}

static const em_plan_node *node_at(const instance *self, LLVMValueRef instruction)
{
    uint32_t number = emi_map_number(&self->outline->call_numbers, instruction);
    return number == EMI_NONE ? NULL : self->node->calls[number];
}

static bool copy_with_guards(optimizer *tier, instance *self, LLVMValueRef instruction)
{
    const emi_body *body = self->outline->body;
    uint32_t site = emi_map_number(&body->site_numbers, instruction);
    if (site == EMI_NONE || !tier->compiler->engine->options.values)
        return false;
    uint32_t parameter = emi_parameter_of(emi_site_operand(&body->sites.items[site]));
    if (parameter != EMI_NONE && self->node->arguments[parameter].kind != EM_OPERAND_UNKNOWN)
        return false;
    emi_guarded guarded[EMI_MAX_GUARDS];
    size_t count = emi_emit_guards(&self->copy, tier->job, site,
                                   em_snapshot_value(self->outline->snapshot, site), guarded);
    for (size_t i = 0; i < count; i++)
        for (const em_plan_node *node = node_at(self, instruction); node; node = node->next)
            if (node->method == guarded[i].target->method)
                carry_out(tier, self, guarded[i].instruction, node);
    return count;
}

static void copy_instructions(optimizer *tier, instance *self, LLVMValueRef each)
{
    for (; each; each = LLVMGetNextInstruction(each)) {
        if (emi_marked_entry(tier->compiler, each) || copy_with_guards(tier, self, each) ||
            emi_compute_label(&self->copy, each))
            continue;
        LLVMValueRef clone = emi_copy_instruction(&self->copy, each);
        emi_mark_frame_access(&self->copy, &self->frame, each, clone);
        const em_plan_node *node = node_at(self, each);
        if (node && node->target.kind != EM_OPERAND_GUARDED)
            carry_out(tier, self, clone, node);
        if (!LLVMGetNextInstruction(each))
            weigh_branch(tier, self, each, clone);
    }
}

/* Where a specialised copy sends the calls that it is not for; NULL if it is not specialised. */
static emi_routine *general_form(optimizer *tier, const instance *self)
{
    emi_routine *routine = self->outline->body->routine;
    if (!emi_has_guarded_argument(self->node))
        return NULL;
    if (routine->origin || self->node->caller)
        return routine->origin ? routine->origin : routine;
    emi_routine *general = emi_context_make(tier->compiler, routine, routine, EMI_GENERAL_KEY);
    if (general == routine) {
        routine->lacks_general_form = true;
        emi_abandon(tier->unit->pool, EM_ERR_STATE, "there is no room for its general form");
    }
    return general;
}

/* The call of a region counts as a miss. The probe comes after it, so that the region's inputs need
 * not be saved. */
static void count_region_call(emi_copy *copy, uint32_t root)
{
    enum { FIRST_REGION_KEY = 1 << 29 }; /* above those of value sites */
    LLVMValueRef last = LLVMGetBasicBlockTerminator(copy->targets[root]);
    if (LLVMIsAUnreachableInst(last))
        return;
    LLVMPositionBuilderBefore(copy->compiler->builder, last);
    emi_emit_probe(
        copy, (emi_declaration){EMI_GUARD, .block = EM_SITE_NONE, .site = FIRST_REGION_KEY + root});
}

static void call_regions(optimizer *tier, instance *self)
{
    emi_compiler *compiler = tier->compiler;
    const emi_outline *outline = self->outline;
    LLVMValueRef out = outline->out_bytes
                           ? emi_add_buffer(compiler, self->copy.function, outline->out_bytes)
                           : NULL;
    for (uint32_t b = 0; b < outline->body->graph.count; b++) {
        if (!outline->regions[b])
            continue;
        LLVMValueRef call = emi_region_call(&self->copy, outline->regions[b], out);
        emi_append(tier->unit->pool, &tier->kept, {call, NULL, outline->regions[b]});
        count_region_call(&self->copy, b);
    }
}

/* A callee with long loops is hot well before the caller that could inline it. */
static void use_sole_arguments(optimizer *tier, instance *self)
{
    static const double least_gain = 50; /* to be worth reading the whole module */
    emi_routine *routine = self->outline->body->routine;
    const em_body *described = self->node->body;
    for (uint32_t i = 0; i < described->parameter_count && !routine->parent; i++) {
        LLVMValueRef constant =
            described->parameters[i].gain >= least_gain
                ? emi_sole_argument(tier->compiler, emi_function_of(routine)->symbol, i)
                : NULL;
        if (constant)
            emi_map_put(&self->copy.values, LLVMGetParam(self->copy.graph->function, i),
                        emi_copy_value(&self->copy, constant));
    }
}

static void copy_body(optimizer *tier, instance *self)
{
    const emi_outline *outline = self->outline;
    const emi_graph *graph = self->copy.graph;
    emi_routine *general = general_form(tier, self);
    if (general)
        emi_specialise_begin(&self->copy, self->node);
    if (!self->node->caller)
        use_sole_arguments(tier, self);
    for (uint32_t b = 0; b < outline->body->graph.count; b++) {
        if (!outline->copied[b])
            continue;
        tier->unit->loops |=
            graph->blocks[b].loop == b &&
            outline->counts[b] >
                (double)LEAST_TRIPS * outline->counts[emi_block_before_loop(graph, b)];
        LLVMValueRef first = emi_osr_enter(&self->copy, b);
        if (!outline->regions[b])
            copy_instructions(tier, self, first);
        emi_osr_leave(&self->copy);
    }
    call_regions(tier, self);
    emi_copy_finish(&self->copy);
    if (general)
        emi_specialise_finish(&self->copy, self->node, general);
}

static uint32_t inline_calls(optimizer *tier)
{
    uint32_t added = 0;
    for (uint32_t i = 0; i < tier->calls.count; i++) {
        inlined_call site = tier->calls.items[i];
        const emi_outline *outline = emi_outline_of(&tier->planner, site.node);
        instance self = {.outline = outline, .node = site.node};
        LLVMValueRef function = emi_add_inlinee(tier->compiler, tier->unit->module, outline->body);
        emi_osr_begin(&self.copy, tier->unit, outline->body, NULL, function, outline->copied);
        self.copy.number = site.number;
        copy_body(tier, &self);
        emi_set_callee(site.call, function);
        added += outline->size;
    }
    return added;
}

/* An inlined copy has one call, which says what its parameters are. */
static bool points_to_local(LLVMValueRef pointer)
{
    LLVMValueRef base = emi_base_of(pointer);
    if (!LLVMIsAArgument(base))
        return LLVMIsAAllocaInst(base);
    LLVMValueRef function = LLVMGetParamParent(base);
    return emi_has_attribute(function, "alwaysinline") &&
           points_to_local(
               LLVMGetOperand(LLVMGetUser(LLVMGetFirstUse(function)), emi_parameter_of(base)));
}

/* Only a loop repays the reading of callees that may never run, such as destructors. */
static void lend_locals(optimizer *tier)
{
    emi_compiler *compiler = tier->compiler;
    for (uint32_t i = 0; i < tier->kept.count && tier->unit->loops; i++) {
        const kept_call *each = &tier->kept.items[i];
        unsigned count =
            each->region ? each->region->inputs.count : LLVMGetNumArgOperands(each->call);
        for (unsigned k = 0; k < count; k++) {
            LLVMValueRef argument = LLVMGetOperand(each->call, k);
            if (LLVMTypeOf(argument) == compiler->pointer && points_to_local(argument) &&
                !(each->region ? emi_region_may_keep(compiler, each->region, k)
                               : emi_callee_may_keep(compiler, each->callee, k)))
                LLVMAddCallSiteAttribute(each->call, k + 1,
                                         emi_attribute(compiler, "nocapture", 0));
        }
    }
}

/* A context has a profile once it is hot. If a call of it costs much beside its work, its callers
 * are compiled again then, so that they can inline it. That cancels this job too. */
static void await_inlining(const emi_outline *outline)
{
    enum { MOST_WORK = 200 };
    emi_routine *context = outline->body->routine;
    double work = 0;
    for (uint32_t b = 0; b < outline->body->graph.count; b++)
        work += outline->counts[b] * outline->body->facts[b].size;
    if (work > (double)MOST_WORK * outline->counts[0] || !outline->body->inlinable ||
        context->call_key == EMI_GENERAL_KEY || atomic_exchange(&context->reviewed, true))
        return;
    em_method_invalidate(context->method, EM_VERSION_ALL, EM_SITE_NONE, "it has a profile now");
}

uint32_t emi_emit_optimized(emi_unit *unit, em_job *job)
{
    optimizer tier = {unit, unit->compiler, job,
                      .planner = {.compiler = unit->compiler, .job = job}};
    emi_routine *routine = em_method_handle(em_job_method(job));
    uint32_t site = em_job_site(job);
    tier.planner.root = emi_outline_make(unit->compiler, routine, em_job_snapshot(job), site);
    instance root = {.outline = tier.planner.root};
    const emi_body *body = root.outline->body;
    if (!root.outline->snapshot && !atomic_load(&routine->runnable))
        emi_abandon(unit->pool, EM_ERR_STATE, "it has no profile yet");

    if (routine->origin && site == EM_SITE_NONE)
        await_inlining(root.outline);
    root.node = emi_plan(&tier.planner);

    const emi_loop *start = root.outline->start;
    emi_osr_begin(&root.copy, unit, body, start, NULL, root.outline->copied);
    if (start)
        root.frame = emi_find_frame_objects(unit->compiler, body, start);
    copy_body(&tier, &root);
    uint32_t added = inline_calls(&tier);
    lend_locals(&tier);
    emi_poll_loops(&root.copy, root.outline->counts);
    emi_osr_finish(&root.copy);
    return root.outline->size + added;
}
