/* Tier 2 counts nothing, and bets that the profile holds: operators that saw only integers will see
 * no others, branches that never ran will not, and calls go where they went. A guard checks each
 * bet. When one is lost, the code tells libem, and the interpreter finishes the call. */
#include "native.h"
#include "plan.h"

typedef struct scope {
    body body;
    const inlining *plan;
    const em_plan_node *node;
    const description *described;
    const struct scope *caller; /* NULL unless it is inlined */
    uint32_t copy;              /* libem's number for this copy of the function */
    uint32_t pc;                /* of the instruction being translated */
    uint64_t integers;          /* a bit for each slot that is known to hold one here */
} scope;

static void translate_all(scope *s);

/* libem knows a guard by a key of ours. Those in inlined code go by the outermost call's. */
static uint32_t guard_key(const scope *s)
{
    return s->caller ? guard_key(s->caller) : s->pc;
}

/* No longer, once this guard has failed too often. That is what ends a cycle of recompiles. */
static bool may_bet(const scope *s)
{
    return em_job_may_speculate(s->body.unit->job, guard_key(s));
}

/* Now and then libem has the frame leave here for tier 1: to see whether the function still behaves
 * as it did, or because there is better code. The next probe of a loop brings the frame back. */
static void put_poll(compilation *unit, uint32_t site)
{
    const uint8_t *leave = here(&unit->cold);
    put_call(&unit->cold, vm_leave_at_poll, 0, site == EM_SITE_NONE ? AT_ENTRY : site);
    put_return(&unit->cold);
    unit->failed |=
        em_emit_poll(&unit->emitter, em_job_poll(unit->job, site, 1), REGISTER_A, leave) != EM_OK;
}

/* When the condition holds, counts a miss and leaves: the interpreter does this instruction and the
 * rest of its function, then the rest of each function that it was inlined into. */
static void put_guard(const scope *s, condition fails)
{
    compilation *unit = s->body.unit;
    em_emitter in_cold = unit->emitter;
    in_cold.code = &unit->cold;
    aim(put_jump(&unit->code, fails), here(&unit->cold));
    em_counter *misses = em_job_guard(unit->job, EM_COPY_ROOT, EM_SITE_NONE, guard_key(s), 0);
    unit->failed |= em_emit_check(&in_cold, misses) != EM_OK;
    uint32_t pc = s->pc;
    for (; s->caller; s = s->caller, pc = s->pc + 1) {
        put_call(&unit->cold, vm_resume, s->body.base, pc);
        put_store(&unit->cold, s->body.base - 1);
    }
    put_call(&unit->cold, vm_leave_at_guard, 0, pc);
    put_return(&unit->cold);
}

/* After a change the profile is a sample, which proves nothing. But a bet needs no proof. */
static bool never_ran(const scope *s, uint32_t edge)
{
    const em_snapshot *profile = s->described->profile;
    const em_edge_count *seen = em_snapshot_edge(profile, edge);
    return em_advise_edge(profile, edge) == EM_HEAT_NEVER ||
           (em_snapshot_is_estimated(profile) && seen && !seen->count);
}

static bool bet_on_integers(scope *s, const instruction *i)
{
    em_buffer *out = &s->body.unit->code;
    uint64_t operands = UINT64_C(1) << i->b | UINT64_C(1) << i->c;
    bool known = (s->integers & operands) == operands;
    if (!known && !(never_ran(s, other_edge(s->pc)) && may_bet(s)))
        return false;
    put_load(out, A, s->body.base + i->b);
    put_load(out, B, s->body.base + i->c);
    if (!known)
        put_guard(s, IF_EITHER_IS_OBJECT);
    put_integer_operator(out, i->op);
    put_store(out, s->body.base + i->a);
    s->integers |= operands | UINT64_C(1) << i->a;
    return true;
}

/* A loop that has not ended yet will end, so that is no bet to take. */
static bool bet_on_branch(scope *s, const instruction *i)
{
    em_buffer *out = &s->body.unit->code;
    bool never_taken = never_ran(s, other_edge(s->pc));
    if (i->b || never_taken == never_ran(s, usual_edge(s->pc)) || !may_bet(s))
        return false;
    put_load(out, A, s->body.base + i->a);
    if (never_taken) {
        put_guard(s, IF_A_IS_FALSE);
    } else {
        put_constant(out, B, 0);
        put_guard(s, IF_A_IS_NOT_B);
        s->body.jumps[s->pc] = put_jump(out, ALWAYS);
    }
    return true;
}

static void put_inlined(const scope *s, const em_plan_node *callee, uint32_t slot)
{
    scope inner = {
        .body = {.unit = s->body.unit, .f = function_for(callee->method), .base = slot + 1},
        .plan = s->plan,
        .node = callee,
        .described = plan_description(s->plan, callee->method),
        .caller = s,
        .copy = em_job_inlined(s->body.unit->job, s->copy, EM_SITE_NONE, callee->method,
                               callee->count / (s->node->count > 0 ? s->node->count : 1))};
    translate_all(&inner);
    native_link(&inner.body);
    put_store(&s->body.unit->code, slot);
}

/* Inlines the targets that the plan chose. If there was only ever one, another is a lost bet;
 * otherwise the rest get an ordinary call. */
static void bet_on_targets(scope *s, const instruction *i)
{
    em_buffer *out = &s->body.unit->code;
    uint32_t slot = s->body.base + i->a;
    uint8_t *done[EM_MAX_VALUES];
    size_t inlined = 0;
    for (const em_plan_node *callee = s->node->calls[s->described->call_at[s->pc]]; callee;
         callee = callee->next) {
        if (callee->verdict != EM_VERDICT_INLINED)
            continue;
        put_load(out, A, slot);
        put_constant(out, B, callee->target.value);
        if (callee->call->targets->count == 1 && may_bet(s)) {
            put_guard(s, IF_A_IS_NOT_B);
            put_inlined(s, callee, slot);
            return;
        }
        uint8_t *next = put_jump(out, IF_A_IS_NOT_B);
        put_inlined(s, callee, slot);
        done[inlined++] = put_jump(out, ALWAYS);
        aim(next, here(out));
    }
    native_plain(&s->body, s->pc, NULL);
    while (inlined > 0)
        aim(done[--inlined], here(out));
}

static void translate(scope *s)
{
    const instruction *i = &s->body.f->code[s->pc];
    if (has_integer_form(i->op) && bet_on_integers(s, i))
        return;
    if (i->op == OP_BRANCH && bet_on_branch(s, i))
        return;
    if (i->op == OP_LOOP && !s->caller)
        put_poll(s->body.unit, s->pc);
    else if (i->op == OP_CALL)
        bet_on_targets(s, i);
    else
        native_plain(&s->body, s->pc, NULL);

    uint64_t result = UINT64_C(1) << i->a;
    if (i->op == OP_CONSTANT ? !(i->k & 1) : i->op == OP_MOVE && s->integers >> i->b & 1)
        s->integers |= result;
    else /* a call also overwrites the slots above its result */
        s->integers &= i->op == OP_CALL ? result - 1 : ~result;
}

static void translate_all(scope *s)
{
    const function *f = s->body.f;
    bool is_target[MAX_LENGTH] = {false};
    for (uint32_t pc = 0; pc < f->length; pc++)
        if (f->code[pc].op == OP_JUMP || f->code[pc].op == OP_BRANCH)
            is_target[f->code[pc].k] = true;
    for (s->pc = 0; s->pc < f->length; s->pc++) {
        if (is_target[s->pc])
            s->integers = 0;
        s->body.labels[s->pc] = here(&s->body.unit->code);
        translate(s);
    }
}

void *compile_speculating(void *context, em_job *job)
{
    (void)context;
    compilation unit;
    inlining plan;
    scope root = {.plan = &plan, .node = plan_inlining(job, &plan)};
    void *code = NULL;
    if (root.node && native_begin(&unit, &root.body, job)) {
        root.described = plan_description(&plan, em_job_method(job));
        if (em_job_site(job) == EM_SITE_NONE)
            put_poll(&unit, EM_SITE_NONE);
        uint8_t *first_jump = put_jump(&unit.code, ALWAYS);
        translate_all(&root);
        put_return(&unit.code);
        code = native_end(&root.body, first_jump);
    }
    plan_free(&plan);
    return code;
}
