/* Tier 1: each instruction's plain code, with probes that learn what tier 2 needs to know. */
#include "native.h"

typedef struct profiles {
    em_profile *edges, *targets;
} profiles;

/* A method has one profile in each collector, which all its tier 1 code shares. */
static bool find_profiles(const function *f, profiles *out)
{
    uint32_t edges[2 * MAX_LENGTH], loops[MAX_LENGTH], calls[MAX_LENGTH];
    em_edge_desc edge = {.size = sizeof edge, .keys = edges, .site_keys = loops};
    em_value_desc target = {.size = sizeof target, .keys = calls, .kind = EM_VALUE_TARGET};
    for (uint32_t pc = 0; pc < f->length; pc++) {
        opcode op = f->code[pc].op;
        if (op == OP_BRANCH || op == OP_LOOP)
            edges[edge.count++] = usual_edge(pc);
        if (op == OP_BRANCH || has_integer_form(op))
            edges[edge.count++] = other_edge(pc);
        if (op == OP_LOOP)
            loops[edge.site_count++] = pc;
        if (op == OP_CALL)
            calls[target.count++] = pc;
    }
    /* If another compile has made them already, these give its profiles. */
    em_edge_create(vm.edges, f->method, &edge, &out->edges);
    em_value_create(vm.targets, f->method, &target, &out->targets);
    return out->edges && out->targets;
}

static em_status translate(body *b, uint32_t pc, profiles p, const uint8_t *hand_over)
{
    const em_emitter *emitter = &b->unit->emitter;
    em_buffer *out = &b->unit->code;
    const instruction *i = &b->f->code[pc];
    em_counter *usual = em_profile_counter(p.edges, usual_edge(pc));
    em_counter *other = em_profile_counter(p.edges, other_edge(pc));
    em_status status = EM_OK;
    if (i->op == OP_LOOP) /* goes to `hand_over` once there is tier 2 code for this loop */
        return em_emit_loop(emitter, usual, REGISTER_A, hand_over);
    if (i->op == OP_BRANCH) {
        put_load(out, A, i->a);
        put_constant(out, B, 0);
        uint8_t *not_taken = put_jump(out, IF_A_IS_NOT_B);
        status = em_emit_count(emitter, other);
        b->jumps[pc] = put_jump(out, ALWAYS);
        aim(not_taken, here(out));
        return status == EM_OK ? em_emit_count(emitter, usual) : status;
    }
    if (i->op == OP_CALL) {
        put_load(out, A, i->a);
        status = em_emit_value(emitter, em_profile_value_site(p.targets, pc), REGISTER_A);
    }
    native_plain(b, pc, other);
    return status;
}

/* Writes a way into the middle of this code. */
static void *put_side_entry(compilation *unit, em_counter *entries, const uint8_t *target)
{
    uint8_t *start = here(&unit->code);
    put_enter(&unit->code);
    if (entries)
        unit->failed |= em_emit_count(&unit->emitter, entries) != EM_OK;
    aim(put_jump(&unit->code, ALWAYS), target);
    return start;
}

void *compile_baseline(void *context, em_job *job)
{
    (void)context;
    compilation unit;
    body root;
    profiles p;
    function *f = function_for(em_job_method(job));
    if (!find_profiles(f, &p) || !native_begin(&unit, &root, job))
        return NULL; /* libem will ask again later */

    const uint8_t *hand_over = here(&unit.cold);
    put_hand_over(&unit.cold);
    unit.failed |= em_emit_check(&unit.emitter, em_profile_entry(p.edges)) != EM_OK;
    uint8_t *first_jump = put_jump(&unit.code, ALWAYS);
    for (uint32_t pc = 0; pc < f->length; pc++) {
        root.labels[pc] = here(&unit.code);
        unit.failed |= translate(&root, pc, p, hand_over) != EM_OK;
    }
    put_return(&unit.code);

    void *side_entries[MAX_LENGTH + 1] = {0};
    side_entries[AT_ENTRY] = put_side_entry(&unit, em_profile_entry(p.edges), root.labels[0]);
    for (uint32_t pc = 0; pc < f->length; pc++)
        if (f->code[pc].op == OP_LOOP)
            side_entries[pc] = put_side_entry(&unit, NULL, root.labels[pc + 1]);
    void *code = native_end(&root, first_jump), *none = NULL;
    if (code && atomic_compare_exchange_strong(&f->baseline, &none, code))
        for (uint32_t pc = 0; pc <= AT_ENTRY; pc++)
            f->baseline_at[pc] = side_entries[pc];
    return code;
}
