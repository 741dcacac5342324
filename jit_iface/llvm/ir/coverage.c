#include "jit_iface/llvm/ir/coverage.h"

static bool is_same_line(const em_line *a, const em_line *b)
{
    return a->line == b->line && strcmp(a->file, b->file) == 0;
}

uint64_t *emi_coverage_counters(emi_compiler *compiler, const emi_routine *routine,
                                const emi_graph *source, uint32_t *counted)
{
    *counted = 0;
    if (!routine->covered)
        return NULL;
    EMI_LIST(em_coverage_point) points = {0};
    em_line place;
    if (emi_place_of(&compiler->scratch, source->function, &place))
        emi_append(&compiler->scratch, &points, {place, 0});
    for (uint32_t b = 0, offset = 0; b < source->count; b++) {
        uint32_t first = points.count;
        EMI_EACH_INSTRUCTION (each, source->blocks[b].ref) {
            offset++;
            if (emi_is_hint(each) || !emi_place_of(&compiler->scratch, each, &place) ||
                (points.count > first &&
                 is_same_line(&points.items[points.count - 1].place, &place)))
                continue;
            place.offset = offset;
            emi_append(&compiler->scratch, &points, {place, b});
        }
    }
    if (!points.count)
        return NULL;
    uint64_t *counters;
    emi_require(&compiler->scratch,
                em_coverage_create(em_manager_observer(compiler->engine->manager), routine->method,
                                   points.items, points.count, &counters));
    *counted = points.items[points.count - 1].counter + 1;
    return counters;
}
