#include "jit_iface/llvm/baseline/predict.h"

#include "base/heap.h"

static const float least_chance = 0.1F;

/* Guesses how likely each block is to run at some time, from the shape of the graph alone. */
static float *guess_chances(emi_compiler *compiler, const emi_graph *graph)
{
    float *chances = emi_take(&compiler->scratch, float, graph->count);
    bool *doomed = emi_take(&compiler->scratch, bool, graph->count);
    for (uint32_t b = graph->count; b--;) {
        const emi_basic_block *block = &graph->blocks[b];
        doomed[b] = !LLVMIsAReturnInst(LLVMGetBasicBlockTerminator(block->ref));
        for (uint32_t i = 0; i < block->successors.count; i++)
            doomed[b] &= doomed[block->successors.items[i]];
        doomed[b] |= emi_is_landing_pad(block->ref);
    }
    chances[0] = 1;
    for (uint32_t b = 0; b < graph->count; b++) {
        const emi_numbers *next = &graph->blocks[b].successors;
        uint32_t ways = 0;
        for (uint32_t i = 0; i < next->count; i++)
            ways += doomed[next->items[i]] == doomed[b];
        /* A branch that runs many times is likely to go each way. */
        float chance = chances[b] * (ways < 2                 ? 1
                                     : graph->blocks[b].depth ? 0.8F
                                     : ways > 2               ? 0.35F
                                                              : 0.55F);
        for (uint32_t i = 0; i < next->count; i++) {
            uint32_t to = next->items[i];
            if (to > b && doomed[to] == doomed[b])
                chances[to] = chances[to] + chance > chances[graph->blocks[to].dominator]
                                  ? chances[graph->blocks[to].dominator]
                                  : chances[to] + chance;
        }
    }
    return chances;
}

emi_guesses emi_guess_callees(emi_compiler *compiler, const emi_body *body, float chance)
{
    const float *chances = guess_chances(compiler, &body->graph);
    emi_guesses guesses = {0};
    for (uint32_t b = 0; b < body->graph.count; b++) {
        if (chances[b] * chance < least_chance)
            continue;
        EMI_EACH_INSTRUCTION (each, body->graph.blocks[b].ref) {
            emi_routine *callee = emi_direct_callee(compiler, each);
            if (callee && !atomic_load(&callee->runnable))
                emi_append(&compiler->scratch, &guesses, {callee, chances[b] * chance});
        }
    }
    return guesses;
}

static bool is_likelier(const void *guess, const void *other)
{
    return ((const emi_guess *)guess)->chance > ((const emi_guess *)other)->chance;
}

static const emi_heap_order by_chance = {sizeof(emi_guess), is_likelier, NULL};

void emi_guess_push(emi_compiler *compiler, emi_guess guess)
{
    em_llvm *engine = compiler->engine;
    emi_guesses *heap = &engine->predictions->likely;
    emi_engine_lock(engine, &compiler->scratch);
    if (!emi_module_of(guess.routine)->unloaded) {
        emi_append(&engine->pool, heap, guess);
        emi_heap_fill(&by_chance, heap->items, heap->count, heap->count - 1, &guess);
    }
    emi_engine_unlock(engine);
}

emi_guess emi_guess_pop(em_llvm *engine, const em_llvm_module *module)
{
    emi_guesses *heap = &engine->predictions->likely;
    emi_guess best = {0};
    emi_engine_lock(engine, NULL);
    if (heap->count && (!module || emi_module_of(heap->items[0].routine) == module)) {
        best = heap->items[0];
        heap->count--;
        emi_heap_fill(&by_chance, heap->items, heap->count, 0, &heap->items[heap->count]);
    }
    emi_engine_unlock(engine);
    return best;
}

void emi_guesses_withdraw_locked(const em_llvm_module *module)
{
    emi_guesses *heap = &module->engine->predictions->likely;
    uint32_t count = heap->count;
    heap->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        emi_guess guess = heap->items[i];
        if (emi_module_of(guess.routine) == module)
            continue;
        heap->count++;
        emi_heap_fill(&by_chance, heap->items, heap->count, heap->count - 1, &guess);
    }
}
