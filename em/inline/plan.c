/* The inlining planner: grows a tree of calls from the root, best first, until the budget is spent.
 *
 * Each call waits in a heap, by its count for each unit of its callee's size. The planner stops
 * whenever the best one needs a body that the host has not described yet. */
#include "em/inline/plan.h"

#include "base/alloc.h"
#include "base/call.h"
#include "base/error.h"
#include "base/hash.h"

#include <em/method.h>

#include <math.h>

enum { CALLEE_OVERHEAD = 20 }; /* what it costs to inline one, whatever its size */

typedef struct block {
    struct block *next;
    max_align_t items[];
} block;

typedef struct known_body {
    em_method *method;
    em_body body;
    UT_hash_handle hh;
} known_body;

typedef struct candidate {
    em_plan_node *node;
    double priority;
} candidate;

struct em_plan {
    em_allocator allocator;
    em_plan_options options;
    em_plan_node root;
    em_method *wanted;
    bool failed;
    known_body *bodies;
    block *blocks; /* everything else that it owns */
    candidate *heap;
    size_t waiting, capacity;
    uint64_t spent, split; /* of the two budgets */
};

static void *take(em_plan *plan, size_t count, size_t item_bytes)
{
    block *made = emi_alloc(&plan->allocator, 1, sizeof *made + count * item_bytes);
    plan->failed |= !made;
    if (!made)
        return NULL;
    made->next = plan->blocks;
    plan->blocks = made;
    return made->items;
}

/* ---- The heap ---- */

static void push(em_plan *plan, em_plan_node *node)
{
    candidate *heap =
        emi_grow(&plan->allocator, plan->heap, &plan->capacity, plan->waiting + 1, sizeof *heap);
    plan->failed |= !heap;
    if (!heap)
        return;
    plan->heap = heap;
    candidate added = {node, node->count / (CALLEE_OVERHEAD + (double)node->code_size)};
    size_t place = plan->waiting++;
    for (; place && heap[(place - 1) / 2].priority < added.priority; place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = added;
}

static void pop(em_plan *plan)
{
    candidate *heap = plan->heap, last = heap[--plan->waiting];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < plan->waiting; place = child) {
        child += child + 1 < plan->waiting && heap[child + 1].priority > heap[child].priority;
        if (heap[child].priority <= last.priority)
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
}

/* ---- Growing the tree ---- */

static em_method *method_of(const em_plan *plan, const em_call *call, uint64_t value)
{
    const em_plan_options *options = &plan->options;
    return options->method_of ? options->method_of(options->context, call, value)
                              : (em_method *)(uintptr_t)value;
}

static void aim(em_plan *plan, em_plan_node *node, em_method *method, double share)
{
    node->method = method;
    node->share = share;
    node->count = node->call->count * node->caller->scale * share;
    node->code_size = em_method_size(method);
    node->verdict = !(node->count > 0) ? EM_VERDICT_NEVER_RAN
                    : !method          ? EM_VERDICT_NO_TARGET
                                       : emi_judge_call(&plan->options, &plan->root, node);
    if (node->verdict == EM_VERDICT_INLINED)
        push(plan, node);
}

/* Fills `first`, and chains a node to it for each further target. */
static void find_targets(em_plan *plan, em_plan_node *first)
{
    const em_call *call = first->call;
    em_operand known = emi_operand_in(first->caller, call->target);
    if (call->callee || known.kind == EM_OPERAND_CONSTANT) {
        first->target = call->callee ? (em_operand){0} : known;
        aim(plan, first, call->callee ? call->callee : method_of(plan, call, known.value), 1);
        return;
    }
    em_plan_node *last = NULL;
    for (size_t i = 0, advised = em_advise_guards(call->targets); i < advised; i++) {
        const em_value_count *seen = &call->targets->top[i];
        em_method *method = method_of(plan, call, seen->value);
        em_plan_node *node = !method ? NULL : last ? take(plan, 1, sizeof *node) : first;
        if (!node)
            continue;
        *node = (em_plan_node){.caller = first->caller,
                               .call = call,
                               .depth = first->depth,
                               .target = {EM_OPERAND_GUARDED, seen->value}};
        aim(plan, node, method, (double)seen->count / (double)call->targets->total);
        if (last)
            last->next = node;
        last = node;
    }
    if (!last)
        aim(plan, first, NULL, 1);
}

static void expand(em_plan *plan, em_plan_node *node, const em_body *body,
                   const em_operand *arguments)
{
    em_plan_node *nodes = take(plan, body->call_count, sizeof *nodes);
    const em_plan_node **calls = take(plan, body->call_count, sizeof(em_plan_node *));
    node->body = body;
    node->arguments = arguments;
    node->calls = calls;
    node->scale = node->caller ? node->count / fmax(body->entries, 1) : 1;
    for (uint32_t i = 0; i < body->call_count && !plan->failed; i++) {
        nodes[i] =
            (em_plan_node){.caller = node, .call = &body->calls[i], .depth = node->depth + 1};
        calls[i] = &nodes[i];
        find_targets(plan, &nodes[i]);
    }
}

/* Tiny callees may overdraw the budget, but not without end. */
static bool can_afford(const em_plan *plan, uint64_t cost)
{
    uint64_t budget = (uint64_t)plan->options.budget + plan->root.code_size;
    return plan->spent + cost <= (cost <= plan->options.tiny_callee ? 2 * budget : budget);
}

static void decide(em_plan *plan, em_plan_node *node, const em_body *body)
{
    em_operand *arguments = take(plan, body->parameter_count, sizeof *arguments);
    if (!arguments)
        return;
    double gain = emi_bind_arguments(node, body, arguments);
    node->code_size = body->code_size;
    if (node == &plan->root) {
        node->count = body->entries;
        expand(plan, node, body, arguments);
        return;
    }
    /* Charging for each call bounds the tree, whatever sizes the host gives. */
    uint64_t cost = body->code_size > body->call_count ? body->code_size : body->call_count + 1ULL;
    node->verdict = emi_judge_body(&plan->options, &plan->root, node, body, gain);
    if (node->verdict == EM_VERDICT_INLINED && !can_afford(plan, cost))
        node->verdict = EM_VERDICT_OVER_BUDGET;
    if (plan->split + cost <= plan->options.split_budget &&
        emi_is_polluted(&plan->root, node, body, arguments)) {
        node->verdict = EM_VERDICT_SPLIT;
        plan->split += cost;
    } else if (node->verdict == EM_VERDICT_INLINED) {
        plan->spent += cost;
        expand(plan, node, body, arguments);
    }
}

static void advance(em_plan *plan)
{
    plan->wanted = NULL;
    while (plan->waiting && !plan->failed) {
        em_plan_node *node = plan->heap->node;
        known_body *known;
        HASH_FIND_PTR(plan->bodies, &node->method, known);
        bool affordable = node == &plan->root || can_afford(plan, 1);
        if (!known && affordable) {
            plan->wanted = node->method;
            return;
        }
        pop(plan);
        if (affordable)
            decide(plan, node, &known->body);
        else
            node->verdict = EM_VERDICT_OVER_BUDGET;
    }
}

/* ---- The interface ---- */

em_status em_plan_create(em_method *root, const em_plan_options *options, em_plan **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!root || !out)
        return emi_fail_null();
    em_plan made = {.root = {.method = root, .share = 1}, .wanted = root};
    em_plan_options *ours = &made.options;
    em_status status =
        options ? emi_read_sized(ours, sizeof *ours, options, "em_plan_options") : EM_OK;
    if (status == EM_OK)
        status = emi_allocator_init(&made.allocator, ours->allocator);
    if (status != EM_OK)
        return status;
    ours->budget = ours->budget ? ours->budget : 1000;
    ours->largest_callee = ours->largest_callee ? ours->largest_callee : 250;
    ours->tiny_callee = ours->tiny_callee ? ours->tiny_callee : 12;
    ours->most_depth = ours->most_depth ? ours->most_depth : 12;

    em_plan *plan = emi_new(&made.allocator, em_plan, 1);
    if (!plan)
        return EM_ERR_MEMORY;
    *plan = made;
    push(plan, &plan->root);
    if (plan->failed) {
        em_plan_destroy(plan);
        return EM_ERR_MEMORY;
    }
    *out = plan;
    return EM_OK;
}

void em_plan_destroy(em_plan *plan)
{
    EMI_CALL;
    if (!plan)
        return;
    const em_allocator copy = plan->allocator, *allocator = &copy;
    HASH_CLEAR(hh, plan->bodies);
    for (block *each = plan->blocks, *next; each; each = next) {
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

static bool is_count(double count)
{
    return isfinite(count) && count >= 0;
}

static em_status read_body(em_body *body, const em_body *theirs, const char *name)
{
    em_status status = emi_read_sized(body, sizeof *body, theirs, "em_body");
    if (status != EM_OK)
        return status;
    bool whole = (body->calls || !body->call_count) &&
                 (body->parameters || !body->parameter_count) &&
                 (body->caller_sites || !body->caller_site_count);
    bool counted = is_count(body->entries) && is_count(body->busiest);
    body->busiest = fmax(fmax(body->busiest, body->entries), 1);
    for (uint32_t i = 0; whole && i < body->call_count; i++) {
        whole = body->calls[i].arguments || !body->calls[i].argument_count;
        counted &= is_count(body->calls[i].count);
        body->busiest = fmax(body->busiest, body->calls[i].count);
    }
    for (uint32_t i = 0; whole && i < body->parameter_count; i++)
        counted &= is_count(body->parameters[i].gain);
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
    known_body *known = take(plan, 1, sizeof *known);
    if (!known)
        return EM_ERR_MEMORY;
    known->method = plan->wanted;
    em_status status =
        body ? read_body(&known->body, body, em_method_name(known->method)) : emi_fail_null();
    if (status != EM_OK) {
        plan->failed = true;
        return status;
    }
    const em_allocator *allocator = &plan->allocator;
    HASH_ADD_PTR(plan->bodies, method, known);
    plan->failed |= !emi_hash_added(known);
    advance(plan);
    return plan->failed ? EM_ERR_MEMORY : EM_OK;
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
    static const char *const names[] = {"inlined",       "forbidden by the host",
                                        "never ran",     "no likely target",
                                        "too large",     "too deep",
                                        "recursive",     "over the budget",
                                        "profiled apart"};
    return (size_t)verdict < sizeof names / sizeof *names ? names[verdict] : "unknown";
}
