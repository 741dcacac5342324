#include "jit_iface/llvm/optimize/optimize.h"

#include "jit_iface/llvm/ir/region.h"
#include "jit_iface/llvm/ir/transfer.h"
#include "jit_iface/llvm/optimize/guards.h"
#include "jit_iface/llvm/optimize/polls.h"

#include <math.h>

/* Sizes are in instructions. */
enum {
    LEAST_COUNT = 50,    /* in a method's busiest block, to believe that others are cold */
    COLD_ONE_IN = 20000, /* of that block's count */
    REGION_OVERHEAD = 6, /* what a call of one takes, besides its operands */
    LEAST_TRIPS = 3,     /* of a loop that is worth the loop passes */

    TINY_CALLEE = 12,     /* no bigger than its call */
    LARGEST_CALLEE = 250, /* at a call in the busiest block */
    SOLE_CALLER_BONUS = 3,
    INLINING_BUDGET = 1000, /* and the root's size again */
    CALLEE_OVERHEAD = 20,   /* what it costs to inline one, whatever its size */
    MOST_DEPTH = 12
};

/* Shares of a callee's entries: that make a call its sole one, and its heat out of date. */
static const double sole_share = 0.8, absorbed_share = 0.2;

/* What the profile says of one body. */
typedef struct plan {
    const emi_body *body;
    const em_snapshot *snapshot;
    const em_edge_count *edges; /* or NULL without a profile */
    double *counts;             /* by block */
    double busiest;
    bool *copied;         /* by block */
    emi_region **regions; /* by block: the region that it is the root of, or NULL */
    uint32_t size;        /* of what is copied */
    uint32_t out_bytes;
    double inlined; /* its entries that the root now takes care of */
} plan;

typedef struct call_site {
    LLVMValueRef call;
    emi_routine *callee;
    double count;    /* in the root's counts */
    double priority; /* that, for each instruction of the callee */
    const struct instance *caller;
} call_site;

typedef struct optimizer {
    emi_unit *unit;
    emi_compiler *compiler;
    em_job *job;
    emi_map plans; /* from routine */
    EMI_LIST(call_site) calls;
    emi_loop_entry entry; /* if the root is one */
} optimizer;

/* One copy of a body: the root, or a callee at one call site. */
typedef struct instance {
    emi_copy copy;
    const plan *plan;
    double scale; /* from its own counts to the root's */
    const struct instance *caller;
    unsigned depth;
} instance;

/* ---- Plans ---- */

static void read_counts(optimizer *tier, plan *plan)
{
    const emi_body *body = plan->body;
    const emi_options *options = &tier->compiler->engine->options;
    size_t edge_count = 0, block_count = 0;
    const em_block_count *blocks = em_snapshot_blocks(plan->snapshot, &block_count);
    if (em_snapshot_edges(plan->snapshot, body->checksum, &plan->edges, &edge_count) != EM_OK)
        plan->snapshot = NULL;
    if (!options->edges || !plan->snapshot || block_count < body->graph.count ||
        edge_count != emi_loop_key(body, body->loops.count))
        plan->edges = NULL;
    plan->counts = emi_take(tier->unit->pool, double, body->graph.count);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        plan->counts[b] =
            plan->edges ? (double)blocks[b].count : pow(8, body->graph.blocks[b].depth);
        plan->busiest = fmax(plan->busiest, plan->counts[b]);
    }
}

/* Marks the blocks that dominate anything which has to stay. */
static bool *find_warm_blocks(optimizer *tier, const plan *plan, uint32_t entered)
{
    const emi_graph *graph = &plan->body->graph;
    bool *warm = emi_take(tier->unit->pool, bool, graph->count);
    bool believed = plan->edges && plan->busiest >= (double)LEAST_COUNT &&
                    tier->compiler->engine->options.outlining;
    double cold = plan->busiest / (tier->compiler->engine->options.verify ? 4 : COLD_ONE_IN);
    for (uint32_t b = graph->count; b--;) {
        warm[b] |= !believed || b == 0 || b == entered || plan->body->facts[b].pinned ||
                   plan->counts[b] > cold;
        warm[graph->blocks[b].dominator] |= warm[b];
    }
    return warm;
}

static void choose_blocks(optimizer *tier, plan *plan, const emi_loop *loop)
{
    const emi_body *body = plan->body;
    emi_pool *pool = tier->unit->pool;
    const bool *warm = find_warm_blocks(tier, plan, loop ? loop->header : 0);
    const bool *reachable = loop ? emi_graph_reachable(&body->graph, loop->header, pool) : NULL;
    plan->copied = emi_take(pool, bool, body->graph.count);
    plan->regions = emi_take(pool, emi_region *, body->graph.count);
    for (uint32_t order = 0; order < body->graph.count; order++) {
        uint32_t b = body->by_order[order];
        if (reachable && !reachable[b])
            continue;
        plan->copied[b] = true;
        uint32_t size = body->facts[b].size;
        if (!warm[b]) {
            emi_region *region = emi_take(pool, emi_region, 1);
            emi_region_survey(tier->compiler, region, body, b);
            uint32_t cost =
                REGION_OVERHEAD + region->inputs.count + 2 * region->exits.count + region->outputs;
            if (region->size > cost) {
                plan->regions[b] = region;
                plan->out_bytes =
                    region->out_bytes > plan->out_bytes ? region->out_bytes : plan->out_bytes;
                order += body->graph.blocks[b].reach - 1;
                size = cost;
            }
        }
        plan->size += size;
    }
}

static plan *make_plan(optimizer *tier, emi_routine *routine, const em_snapshot *snapshot,
                       uint32_t site)
{
    plan *made = emi_take(tier->unit->pool, plan, 1);
    made->body = emi_body_of(tier->compiler, routine);
    made->snapshot = snapshot;
    uint32_t loop = site - emi_loop_key(made->body, 0);
    if (site != EM_SITE_NONE && loop >= made->body->loops.count)
        emi_abandon(tier->unit->pool, EM_ERR_UNSUPPORTED, "no loop has key %u", site);
    read_counts(tier, made);
    choose_blocks(tier, made, site == EM_SITE_NONE ? NULL : &made->body->loops.items[loop]);
    return made;
}

static plan *plan_of_callee(optimizer *tier, emi_routine *routine)
{
    plan *known = emi_map_get(&tier->plans, routine);
    if (known)
        return known;
    emi_compiler *compiler = tier->compiler;
    emi_append(&compiler->scratch, &compiler->snapshots, NULL);
    em_snapshot **snapshot = &compiler->snapshots.items[compiler->snapshots.count - 1];
    emi_require(&compiler->scratch,
                em_jit_snapshot(em_job_jit(tier->job), routine->method, snapshot));
    known = make_plan(tier, routine, *snapshot, EM_SITE_NONE);
    emi_map_put(&tier->plans, routine, known);
    return known;
}

/* ---- Copying ---- */

static void weigh_branch(optimizer *tier, const instance *self, LLVMValueRef original,
                         LLVMValueRef branch)
{
    const emi_graph *graph = self->copy.graph;
    const emi_basic_block *block = &graph->blocks[self->copy.block];
    uint32_t edges = block->successors.count;
    if (!self->plan->edges || edges < 2 || self->plan->counts[self->copy.block] == 0 ||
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
    emi_require(pool, em_advise_branch(self->plan->snapshot, keys, edges, arms));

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

static void note_call(optimizer *tier, const instance *self, LLVMValueRef call, emi_routine *callee,
                      double share)
{
    double count = self->plan->counts[self->copy.block] * self->scale * share;
    if (!callee || count == 0)
        return;
    double priority = count / (CALLEE_OVERHEAD + em_method_size(callee->method));
    emi_append(tier->unit->pool, &tier->calls, {call, callee, count, priority, self});
}

static bool copy_with_guards(optimizer *tier, instance *self, LLVMValueRef instruction)
{
    const plan *plan = self->plan;
    uint32_t site = emi_map_number(&plan->body->site_numbers, instruction);
    if (site == EMI_NONE || !tier->compiler->engine->options.values)
        return false;
    emi_guarded guarded[EMI_MAX_GUARDS];
    size_t count = emi_emit_guards(&self->copy, tier->job, plan->body, site,
                                   em_snapshot_value(plan->snapshot, site), guarded);
    for (size_t i = 0; i < count; i++)
        note_call(tier, self, guarded[i].instruction, guarded[i].target, guarded[i].share);
    return count;
}

static void copy_instructions(optimizer *tier, instance *self, LLVMValueRef each)
{
    for (; each; each = LLVMGetNextInstruction(each)) {
        if (emi_marked_entry(tier->compiler, each) || copy_with_guards(tier, self, each))
            continue;
        LLVMValueRef clone = emi_copy_instruction(&self->copy, each);
        note_call(tier, self, clone, emi_direct_callee(tier->compiler, each), 1);
        if (!LLVMGetNextInstruction(each))
            weigh_branch(tier, self, each, clone);
    }
}

static void call_regions(optimizer *tier, instance *self)
{
    emi_compiler *compiler = tier->compiler;
    const plan *plan = self->plan;
    LLVMValueRef out =
        plan->out_bytes ? emi_add_buffer(compiler, self->copy.function, plan->out_bytes) : NULL;
    for (uint32_t b = 0; b < plan->body->graph.count; b++)
        if (plan->regions[b])
            emi_region_call(&self->copy, plan->regions[b], out);
}

static void copy_body(optimizer *tier, instance *self, LLVMValueRef function, const emi_loop *loop)
{
    const plan *plan = self->plan;
    emi_copy_begin(&self->copy, tier->compiler, tier->unit, &plan->body->graph, function,
                   plan->copied);
    emi_copy_header(&self->copy, loop ? EMI_FRAGMENT : EMI_DEFINITION);
    if (loop)
        emi_loop_entry_begin(&tier->entry, &self->copy, loop);
    for (uint32_t b = 0; b < plan->body->graph.count; b++) {
        if (!plan->copied[b])
            continue;
        const emi_basic_block *block = &plan->body->graph.blocks[b];
        tier->unit->loops |= block->loop == b &&
                             plan->counts[b] > (double)LEAST_TRIPS * plan->counts[block->dominator];
        LLVMValueRef first = emi_copy_enter(&self->copy, b);
        if (loop)
            emi_loop_entry_pass(&tier->entry);
        if (!plan->regions[b])
            copy_instructions(tier, self, first);
        if (loop)
            emi_loop_entry_leave(&tier->entry);
    }
    call_regions(tier, self);
    emi_copy_finish(&self->copy);
}

/* ---- Inlining ---- */

static unsigned recursions(const call_site *site)
{
    unsigned count = 0;
    for (const instance *each = site->caller; each; each = each->caller)
        count += each->plan->body->routine == site->callee;
    return count;
}

/* The hotter a call, the bigger the callee that is worth compiling again for it. One that has no
 * optimised code and no other caller is not compiled again at all. */
static plan *worth_inlining(optimizer *tier, const call_site *site, const plan *root)
{
    /* Most of a big function is cold, but not enough of a huge one to be worth reading it. */
    enum { MOST_SHRINKING = 8 * SOLE_CALLER_BONUS };
    double limit =
        fmax(TINY_CALLEE, (double)LARGEST_CALLEE * sqrt(fmin(site->count / root->busiest, 1)));
    const em_method *method = site->callee->method;
    if (site->caller->depth >= MOST_DEPTH || recursions(site) > 1 ||
        em_method_size(method) > (double)MOST_SHRINKING * limit)
        return NULL;
    plan *callee = plan_of_callee(tier, site->callee);
    if (em_method_tier(method) != EMI_OPTIMIZED && site->count >= sole_share * callee->counts[0])
        limit *= (double)SOLE_CALLER_BONUS;
    return callee->size <= limit && emi_can_inline(site->call, callee->body) &&
                   emi_suits_caller(callee->body, root->body->graph.function)
               ? callee
               : NULL;
}

static call_site take_best(optimizer *tier)
{
    call_site *calls = tier->calls.items, *best = calls;
    for (uint32_t i = 1; i < tier->calls.count; i++)
        if (calls[i].priority > best->priority)
            best = &calls[i];
    call_site taken = *best;
    *best = calls[--tier->calls.count];
    return taken;
}

/* The callee's own job is dropped at once, so that it does not join this batch. */
static void note_inlined(optimizer *tier, plan *callee, double count)
{
    double enough = absorbed_share * callee->counts[0];
    if (callee->inlined <= enough && callee->inlined + count > enough) {
        em_method_cool(callee->body->routine->method);
        emi_append(tier->unit->pool, &tier->unit->absorbed, callee->body->routine);
    }
    callee->inlined += count;
}

static uint32_t inline_calls(optimizer *tier, const plan *root)
{
    uint32_t budget = INLINING_BUDGET + root->size, added = 0;
    while (tier->calls.count && added < 2 * budget) {
        call_site site = take_best(tier);
        plan *callee = worth_inlining(tier, &site, root);
        if (!callee || (callee->size > TINY_CALLEE && added + callee->size > budget))
            continue;
        instance *self = emi_take(tier->unit->pool, instance, 1);
        *self = (instance){.plan = callee,
                           .scale = site.count / fmax(callee->counts[0], 1),
                           .caller = site.caller,
                           .depth = site.caller->depth + 1};
        LLVMValueRef function = emi_add_inlinee(tier->compiler, tier->unit->module, callee->body);
        copy_body(tier, self, function, NULL);
        emi_set_callee(site.call, function);
        added += callee->size;
        if (site.callee != root->body->routine)
            note_inlined(tier, callee, site.count);
    }
    return added;
}

uint32_t emi_emit_optimized(emi_unit *unit, em_job *job)
{
    optimizer tier = {unit, unit->compiler, job, .plans = {.pool = unit->pool}};
    emi_routine *routine = em_method_handle(em_job_method(job));
    uint32_t site = em_job_site(job);
    instance root = {.plan = make_plan(&tier, routine, em_job_snapshot(job), site), .scale = 1};
    const emi_body *body = root.plan->body;
    if (!root.plan->snapshot && !atomic_load(&routine->runnable))
        emi_abandon(unit->pool, EM_ERR_STATE, "it has no profile yet");

    if (routine->parent && site == EM_SITE_NONE)
        emi_region_review(routine);

    const emi_loop *loop =
        site == EM_SITE_NONE ? NULL : &body->loops.items[site - emi_loop_key(body, 0)];
    LLVMTypeRef type = loop ? emi_loop_entry_type(unit->compiler, body)
                            : LLVMGlobalGetValueType(body->graph.function);
    LLVMValueRef function = emi_unit_product(unit, routine, site, type);
    copy_body(&tier, &root, function, loop);
    uint32_t added = unit->compiler->engine->options.inlining ? inline_calls(&tier, root.plan) : 0;
    emi_poll_loops(&root.copy, body, root.plan->counts, loop);
    if (loop)
        emi_loop_entry_finish(&tier.entry);
    return root.plan->size + added;
}
