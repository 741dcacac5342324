/* The inlining planner: grows a tree of calls from the root, best first, until the budget is spent.
 *
 * Each call waits in a heap, by its count for each unit of its callee's size. The planner stops
 * whenever the best one needs a body that the host has not described yet. */
#include "em/inline/plan.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/heap.h"
#include "em/core/method.h"
#include "em/inline/judge.h"

#include <math.h>

enum { CALLEE_OVERHEAD = 20 }; /* what it costs to inline one, whatever its size */

typedef struct plan_block {
    struct plan_block *next;
    max_align_t items[];
} plan_block;

typedef struct known_body {
    em_method *method;
    em_body body;
    UT_hash_handle hh;
} known_body;

typedef struct plan_candidate {
    em_plan_node *node;
    double priority;
} plan_candidate;

struct em_plan {
    em_allocator allocator;
    em_plan_options options;
    emi_plan_limits limits;
    em_plan_node root;
    em_method *wanted;
    bool failed;
    known_body *bodies;
    plan_block *blocks; /* everything else that it owns */
    plan_candidate *heap;
    size_t waiting, capacity;
    uint64_t spent, split; /* of the two budgets */
};

static void *plan_take(em_plan *plan, size_t count, size_t item_bytes)
{
    plan_block *made = emi_alloc(&plan->allocator, 1, sizeof *made + count * item_bytes);
    plan->failed |= !made;
    if (!made)
        return NULL;
    made->next = plan->blocks;
    plan->blocks = made;
    return made->items;
}

static bool plan_is_better(const void *item, const void *other)
{
    return ((const plan_candidate *)item)->priority > ((const plan_candidate *)other)->priority;
}

static const emi_heap_order plan_order = {sizeof(plan_candidate), plan_is_better, NULL};

static void plan_push(em_plan *plan, em_plan_node *node)
{
    if (!EMI_RESERVE(&plan->allocator, plan->heap, plan->capacity, plan->waiting + 1)) {
        plan->failed = true;
        return;
    }
    plan_candidate added = {node, node->count / ((double)CALLEE_OVERHEAD + node->code_size)};
    plan->waiting++;
    emi_heap_fill(&plan_order, plan->heap, plan->waiting, plan->waiting - 1, &added);
}

/* ---- Growing the tree ---- */

static em_method *plan_method_of(const em_plan *plan, const em_call *call, uint64_t value)
{
    const em_plan_options *options = &plan->options;
    return options->method_of ? options->method_of(options->context, call, value)
                              : em_method_find(emi_manager_of(emi_method_of(plan->root.method)),
                                               (void *)(uintptr_t)value);
}

static void plan_aim(em_plan *plan, em_plan_node *node, em_method *method, double share)
{
    node->method = method;
    node->share = share;
    node->count = node->call->count * node->caller->scale * share;
    node->code_size = em_method_size(method);
    node->verdict = !(node->count > 0) ? EM_VERDICT_NEVER_RAN
                    : !method          ? EM_VERDICT_NO_TARGET
                                       : emi_judge_call(&plan->options, &plan->root, node);
    if (node->verdict == EM_VERDICT_INLINED && plan->limits.allows &&
        !plan->limits.allows(plan->limits.job, method))
        node->verdict = EM_VERDICT_HELD;
    if (node->verdict == EM_VERDICT_INLINED)
        plan_push(plan, node);
}

/* Fills `first`, and chains a node to it for each further target. */
static void plan_find_targets(em_plan *plan, em_plan_node *first)
{
    const em_call *call = first->call;
    em_operand known = emi_operand_in(first->caller, call->target);
    if (call->callee || known.kind == EM_OPERAND_CONSTANT) {
        first->target = call->callee ? (em_operand){0} : known;
        plan_aim(plan, first, call->callee ? call->callee : plan_method_of(plan, call, known.value),
                 1);
        return;
    }
    em_plan_node *last = NULL;
    for (size_t i = 0, advised = em_advise_guards(call->targets); i < advised; i++) {
        const em_value_count *seen = &call->targets->top[i];
        em_method *method = plan_method_of(plan, call, seen->value);
        em_plan_node *node = !method ? NULL : last ? plan_take(plan, 1, sizeof *node) : first;
        if (!node)
            continue;
        *node = (em_plan_node){.caller = first->caller,
                               .call = call,
                               .depth = first->depth,
                               .target = {EM_OPERAND_GUARDED, seen->value}};
        plan_aim(plan, node, method, (double)seen->count / (double)call->targets->total);
        if (last)
            last->next = node;
        last = node;
    }
    if (!last)
        plan_aim(plan, first, NULL, 1);
}

static void plan_expand(em_plan *plan, em_plan_node *node, const em_body *body,
                        const em_operand *arguments)
{
    em_plan_node *nodes = plan_take(plan, body->call_count, sizeof *nodes);
    const em_plan_node **calls = plan_take(plan, body->call_count, sizeof(em_plan_node *));
    node->body = body;
    node->arguments = arguments;
    node->calls = calls;
    node->scale = node->caller ? node->count / fmax(body->entries, 1) : 1;
    for (uint32_t i = 0; i < body->call_count && !plan->failed; i++) {
        nodes[i] =
            (em_plan_node){.caller = node, .call = &body->calls[i], .depth = node->depth + 1};
        calls[i] = &nodes[i];
        plan_find_targets(plan, &nodes[i]);
    }
}

/* Tiny callees may overdraw the budget, but not without end. */
static bool plan_can_afford(const em_plan *plan, uint64_t cost)
{
    uint64_t budget = (uint64_t)plan->options.budget + plan->root.code_size;
    return plan->spent + cost <= (cost <= plan->options.tiny_callee ? 2 * budget : budget);
}

static void plan_decide(em_plan *plan, em_plan_node *node, const em_body *body)
{
    em_operand *arguments = plan_take(plan, body->parameter_count, sizeof *arguments);
    if (!arguments)
        return;
    double gain = emi_bind_arguments(node, body, arguments);
    node->code_size = body->code_size;
    if (node == &plan->root) {
        node->count = body->entries;
        plan_expand(plan, node, body, arguments);
        return;
    }
    /* Charging for each call bounds the tree, whatever sizes the host gives. */
    uint64_t cost = body->code_size > body->call_count ? body->code_size : body->call_count + 1ULL;
    node->verdict = emi_judge_body(&plan->options, &plan->root, node, body, gain);
    if (node->verdict == EM_VERDICT_INLINED && !plan_can_afford(plan, cost))
        node->verdict = EM_VERDICT_OVER_BUDGET;
    if (plan->split + cost <= plan->options.split_budget &&
        emi_is_polluted(&plan->root, node, body, arguments)) {
        node->verdict = EM_VERDICT_SPLIT;
        plan->split += cost;
    } else if (node->verdict == EM_VERDICT_INLINED) {
        plan->spent += cost;
        plan_expand(plan, node, body, arguments);
    }
}

static void plan_advance(em_plan *plan)
{
    plan->wanted = NULL;
    while (plan->waiting && !plan->failed) {
        em_plan_node *node = plan->heap->node;
        known_body *known;
        HASH_FIND_PTR(plan->bodies, &node->method, known);
        bool affordable = node == &plan->root || plan_can_afford(plan, 1);
        if (!known && affordable) {
            plan->wanted = node->method;
            return;
        }
        plan->waiting--;
        emi_heap_fill(&plan_order, plan->heap, plan->waiting, 0, &plan->heap[plan->waiting]);
        if (affordable)
            plan_decide(plan, node, &known->body);
        else
            node->verdict = EM_VERDICT_OVER_BUDGET;
    }
}

/* ---- The interface ---- */

em_status emi_plan_create(em_method *root, const em_plan_options *options,
                          const emi_plan_limits *limits, em_plan **out)
{
    if (out)
        *out = NULL;
    if (!root || !out)
        return emi_fail_null();
    em_plan made = {.limits = *limits, .root = {.method = root, .share = 1}, .wanted = root};
    em_plan_options *ours = &made.options;
    EMI_TRY(options ? emi_read_sized(ours, sizeof *ours, options, "em_plan_options") : EM_OK);
    EMI_TRY(
        emi_allocator_init(&made.allocator, ours->allocator ? ours->allocator : limits->allocator));
    ours->split_budget = (uint32_t)emi_min(ours->split_budget, limits->context_room);
    ours->budget = ours->budget ? ours->budget : 1000;
    ours->largest_callee = ours->largest_callee ? ours->largest_callee : 250;
    ours->tiny_callee = ours->tiny_callee ? ours->tiny_callee : 12;
    ours->most_depth = ours->most_depth ? ours->most_depth : 12;

    em_plan *plan = emi_new(&made.allocator, em_plan, 1);
    if (!plan)
        return EM_ERR_MEMORY;
    *plan = made;
    plan_push(plan, &plan->root);
    if (plan->failed) {
        em_plan_destroy(plan);
        return EM_ERR_MEMORY;
    }
    *out = plan;
    return EM_OK;
}

em_status em_plan_create(em_method *root, const em_plan_options *options, em_plan **out)
{
    EMI_CALL;
    return emi_plan_create(root, options, &(emi_plan_limits){.context_room = UINT64_MAX}, out);
}

void em_plan_destroy(em_plan *plan)
{
    EMI_CALL;
    if (!plan)
        return;
    const em_allocator copy = plan->allocator, *allocator = &copy;
    HASH_CLEAR(hh, plan->bodies);
    for (plan_block *each = plan->blocks, *next; each; each = next) {
        next = each->next;
        emi_free(allocator, each);
    }
    emi_free(allocator, plan->heap);
    emi_free(allocator, plan);
}

em_method *em_plan_wanted(const em_plan *plan)
{
    return plan && !plan->failed ? plan->wanted : NULL;
}

static bool plan_is_count(double count)
{
    return isfinite(count) && count >= 0;
}

static em_status plan_read_body(em_body *body, const em_body *theirs, const char *name)
{
    EMI_TRY(emi_read_sized(body, sizeof *body, theirs, "em_body"));
    bool whole = (body->calls || !body->call_count) &&
                 (body->parameters || !body->parameter_count) &&
                 (body->caller_sites || !body->caller_site_count);
    bool counted = plan_is_count(body->entries) && plan_is_count(body->busiest);
    body->busiest = fmax(fmax(body->busiest, body->entries), 1);
    for (uint32_t i = 0; whole && i < body->call_count; i++) {
        whole = body->calls[i].arguments || !body->calls[i].argument_count;
        counted &= plan_is_count(body->calls[i].count);
        body->busiest = fmax(body->busiest, body->calls[i].count);
    }
    for (uint32_t i = 0; whole && i < body->parameter_count; i++)
        counted &= plan_is_count(body->parameters[i].gain);
    if (!whole)
        return emi_fail(EM_ERR_ARGUMENT, "the body of %s has a NULL array that is not empty", name);
    if (!counted)
        return emi_fail(EM_ERR_ARGUMENT,
                        "the body of %s has a count or gain that is negative or not finite", name);
    return EM_OK;
}

em_status em_plan_describe(em_plan *plan, const em_body *body)
{
    EMI_CALL;
    if (!plan)
        return emi_fail_null();
    if (!em_plan_wanted(plan))
        return emi_fail(EM_ERR_STATE, "the plan wants no body");
    known_body *known = plan_take(plan, 1, sizeof *known);
    if (!known)
        return EM_ERR_MEMORY;
    known->method = plan->wanted;
    em_status status =
        body ? plan_read_body(&known->body, body, em_method_name(known->method)) : emi_fail_null();
    if (status != EM_OK) {
        plan->failed = true;
        return status;
    }
    const em_allocator *allocator = &plan->allocator;
    HASH_ADD_PTR(plan->bodies, method, known);
    plan->failed |= !emi_hash_added(known);
    plan_advance(plan);
    if (plan->failed)
        return EM_ERR_MEMORY;
    if (!plan->wanted && plan->limits.completed)
        status = plan->limits.completed(plan->limits.job, &plan->root);
    plan->failed = status != EM_OK;
    return status;
}

const em_plan_node *em_plan_root(const em_plan *plan)
{
    return plan && !plan->failed && !plan->wanted ? &plan->root : NULL;
}

const em_plan_node *em_plan_next(const em_plan_node *node)
{
    if (node && node->body && node->body->call_count)
        return node->calls[0];
    for (; node && node->caller; node = node->caller) {
        size_t following = (size_t)(node->call - node->caller->body->calls) + 1;
        if (node->next)
            return node->next;
        if (following < node->caller->body->call_count)
            return node->caller->calls[following];
    }
    return NULL;
}

const char *em_verdict_name(em_verdict verdict)
{
    static const char *const names[] = {"inlined",        "forbidden by the host",
                                        "never ran",      "no likely target",
                                        "too large",      "too deep",
                                        "recursive",      "over the budget",
                                        "profiled apart", "held in a lower tier"};
    return (size_t)verdict < sizeof names / sizeof *names ? names[verdict] : "unknown";
}
