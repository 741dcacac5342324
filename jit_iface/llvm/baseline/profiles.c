#include "jit_iface/llvm/baseline/profiles.h"

#include "base/arith.h"

static bool ends_in(const emi_basic_block *block, LLVMOpcode opcode)
{
    return LLVMGetInstructionOpcode(LLVMGetBasicBlockTerminator(block->ref)) == opcode;
}

/* An unwind edge cannot carry code. A landing pad counts itself, on behalf of its first edge. */
static em_flow_edge describe_edge(const emi_body *body, uint32_t from, uint32_t to)
{
    const emi_basic_block *source = &body->graph.blocks[from], *target = &body->graph.blocks[to];
    uint32_t loop = body->facts[to].loop;
    uint32_t depth = source->depth < target->depth ? source->depth : target->depth;
    bool needs_block = source->successors.count > 1 && target->predecessors.count > 1;
    em_flow_edge edge = {from, loop == EMI_NONE ? to : body->graph.count + loop,
                         (2U + needs_block) << 3 * (depth < 8 ? depth : 8), EM_FLOW_ANY};
    if (ends_in(target, LLVMUnreachable))
        edge.weight = 1;
    if (emi_is_landing_pad(target->ref))
        edge.placement = EM_FLOW_COUNTED;
    else if (ends_in(source, LLVMCallBr))
        edge.placement = EM_FLOW_UNCOUNTABLE;
    return edge;
}

/* A profile has one file. That is the function's own, and not one that its body begins by
 * including, unless it has no code there. */
static const char *file_of_body(emi_compiler *compiler, const emi_body *body)
{
    const emi_graph *graph = &body->graph;
    const emi_routine *routine = emi_function_of(body->routine);
    em_line own, place;
    const char *first = NULL;
    bool declared =
        emi_place_of(&compiler->scratch, emi_global_of(compiler, routine->symbol), &own);
    for (uint32_t b = 0; b < graph->count; b++) {
        EMI_EACH_INSTRUCTION (each, graph->blocks[b].ref) {
            if (!emi_place_of(&compiler->scratch, each, &place))
                continue;
            if (!declared || strcmp(place.file, own.file) == 0)
                return place.file;
            first = first ? first : place.file;
        }
    }
    return first;
}

static void describe_lines(emi_compiler *compiler, const emi_body *body, em_edge_desc *desc)
{
    desc->file = file_of_body(compiler, body);
    if (!desc->file)
        return;
    uint32_t *lines = emi_take(&compiler->scratch, uint32_t, desc->block_count);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        em_line place;
        EMI_EACH_INSTRUCTION (each, body->graph.blocks[b].ref) {
            /* A phi has the line on which its variable was first set. */
            if (!LLVMIsAPHINode(each) && emi_place_of(&compiler->scratch, each, &place) &&
                strcmp(place.file, desc->file) == 0) {
                lines[b] = place.line;
                break;
            }
        }
    }
    for (uint32_t i = 0; i < body->loops.count; i++)
        lines[body->graph.count + i] = lines[body->loops.items[i].header];
    desc->lines = lines;
}

/* Where entries are counted exactly, these have probes, since a block may be left half way. */
static void describe_folds(emi_compiler *compiler, const emi_body *body, em_edge_desc *desc)
{
    if (!body->marks || compiler->engine->options.exact_entries)
        return;
    em_fold *folds = emi_take(&compiler->scratch, em_fold, body->marks);
    for (uint32_t b = 0; b < body->graph.count; b++) {
        EMI_EACH_INSTRUCTION (each, body->graph.blocks[b].ref) {
            const emi_routine *callee = emi_marked_entry(compiler, each);
            if (callee)
                folds[desc->fold_count++] = (em_fold){b, callee->method};
        }
    }
    desc->folds = folds;
}

static em_edge_desc describe_edges(emi_compiler *compiler, const emi_body *body)
{
    const emi_graph *graph = &body->graph;
    uint32_t count = graph->edge_count + body->loops.count;
    em_flow_edge *edges = emi_take(&compiler->scratch, em_flow_edge, count);
    uint32_t *site_keys = emi_take(&compiler->scratch, uint32_t, body->loops.count);
    for (uint32_t b = 0; b < graph->count; b++)
        for (uint32_t i = 0; i < graph->blocks[b].successors.count; i++)
            edges[graph->blocks[b].first_edge + i] =
                describe_edge(body, b, graph->blocks[b].successors.items[i]);
    for (uint32_t i = 0; i < body->loops.count; i++) {
        site_keys[i] = emi_loop_key(body, i);
        edges[site_keys[i]] =
            (em_flow_edge){graph->count + i, body->loops.items[i].header, 0, EM_FLOW_COUNTED};
    }
    em_edge_desc desc = {.size = sizeof desc,
                         .count = count,
                         .checksum = body->checksum,
                         .site_keys = site_keys,
                         .site_count = body->loops.count,
                         .edges = edges,
                         .block_count = graph->count + body->loops.count,
                         .lists_every_exit = !body->leaves_at_calls};
    describe_folds(compiler, body, &desc);
    if (emi_module_of(body->routine)->has_debug_info)
        describe_lines(compiler, body, &desc);
    return desc;
}

emi_profiles *emi_profiles_describe(emi_compiler *compiler, const emi_body *body)
{
    em_value_kind *kinds = emi_take(&compiler->scratch, em_value_kind, body->sites.count);
    for (uint32_t i = 0; i < body->sites.count; i++)
        kinds[i] = body->sites.items[i].kind;
    emi_profiles *profiles = emi_take(&compiler->scratch, emi_profiles, 1);
    *profiles =
        (emi_profiles){emi_shape_of(compiler, body), describe_edges(compiler, body), kinds, 0};
    return profiles;
}

/* Another thread may have made the same profile, which the call has then given. */
static void require_profile(const emi_compiler *compiler, em_status status)
{
    emi_require(&compiler->scratch, status == EM_ERR_EXISTS ? EM_OK : status);
}

uint64_t emi_counter_offset(const em_profile *edges, const em_counter *counter, size_t keys)
{
    enum { MOST_COUNTER_BYTES = 16 };
    uint64_t offset = (uintptr_t)counter - (uintptr_t)em_profile_entry(edges);
    return offset <= keys * MOST_COUNTER_BYTES ? offset : UINT64_MAX;
}

uint64_t emi_profiles_create(emi_compiler *compiler, const emi_routine *routine,
                             const emi_profiles *profiles)
{
    const em_llvm *engine = compiler->engine;
    em_profile *edges, *values;
    require_profile(compiler,
                    em_edge_create(engine->edges, routine->method, &profiles->edges, &edges));
    em_value_desc desc = {
        .size = sizeof desc, .count = profiles->shape.site_count, .kinds = profiles->kinds};
    if (desc.count && engine->options.values)
        require_profile(compiler, em_value_create(engine->values, routine->method, &desc, &values));
    uint64_t layout = 0;
    for (uint32_t key = 0; emi_module_of(routine)->cached && key < profiles->edges.count; key++) {
        const em_counter *counter = em_profile_counter(edges, key);
        layout = emi_mix(layout + 1 +
                         (counter ? emi_counter_offset(edges, counter, profiles->edges.count) : 0));
    }
    return layout;
}

/* ---- Addresses ---- */

static void *address_of(const emi_routine *routine, emi_anchor_kind kind, uint32_t key)
{
    const em_llvm *engine = emi_module_of(routine)->engine;
    if (kind == EMI_AT_LOOPS)
        return atomic_load(&routine->loops);
    const em_profile *profile = em_profile_find(
        kind == EMI_AT_VALUE_SITE ? engine->values : engine->edges, routine->method);
    if (!profile)
        return NULL;
    return kind == EMI_AT_VALUE_SITE ? (void *)em_profile_value_site(profile, key)
           : kind == EMI_AT_ENTRY    ? em_profile_entry(profile)
                                     : em_profile_counter(profile, key);
}

emi_symbol *emi_anchor_create(emi_unit *unit, const emi_routine *routine, emi_anchor_kind kind,
                              uint32_t key)
{
    emi_anchor *anchor = emi_take(unit->pool, emi_anchor, 1);
    *anchor = (emi_anchor){{.module = unit->owner,
                            .name = "em.anchor",
                            .address = address_of(routine, kind, key),
                            .anchor = anchor,
                            .index = EMI_NONE},
                           routine,
                           kind,
                           key};
    return &anchor->symbol;
}
