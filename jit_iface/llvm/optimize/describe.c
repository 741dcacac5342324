#include "jit_iface/llvm/optimize/describe.h"

#include "jit_iface/llvm/ir/context.h"
#include "jit_iface/llvm/ir/parameters.h"
#include "jit_iface/llvm/memory/stubs.h"

#include <math.h>

/* A constant that is neither a function nor a small integer only has to be known as one. */
static em_operand describe_operand(emi_compiler *compiler, LLVMValueRef value)
{
    if (LLVMIsAArgument(value))
        return (em_operand){EM_OPERAND_PARAMETER, emi_parameter_of(value)};
    if (!LLVMIsAConstant(value))
        return (em_operand){0};
    const emi_symbol *symbol =
        LLVMIsAFunction(value) ? emi_map_get(&compiler->symbols, value) : NULL;
    bool small = LLVMIsAConstantInt(value) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64;
    return (em_operand){EM_OPERAND_CONSTANT, symbol  ? (uintptr_t)symbol->address
                                             : small ? LLVMConstIntGetZExtValue(value)
                                                     : 0};
}

static const em_value_counts *values_at(const emi_planner *planner, const emi_outline *outline,
                                        LLVMValueRef value)
{
    uint32_t site = emi_map_number(&outline->body->site_numbers, value);
    return site != EMI_NONE && planner->compiler->engine->options.values
               ? em_snapshot_value(outline->snapshot, site)
               : NULL;
}

static em_call describe_call(emi_planner *planner, const emi_outline *outline,
                             LLVMValueRef instruction, emi_routine *callee, uint32_t key)
{
    emi_compiler *compiler = planner->compiler;
    uint32_t count = LLVMGetNumArgOperands(instruction);
    em_operand *arguments = emi_take(&compiler->scratch, em_operand, count);
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = describe_operand(compiler, LLVMGetOperand(instruction, i));
    return (em_call){
        .key = key,
        .line = LLVMGetDebugLocLine(instruction),
        .count = outline->counts[emi_instruction_block(&outline->body->graph, instruction)],
        .callee = callee ? emi_context_find(callee, outline->body->routine, key)->method : NULL,
        .target = describe_operand(compiler, LLVMGetCalledValue(instruction)),
        .targets = callee ? NULL : values_at(planner, outline, instruction),
        .arguments = arguments,
        .argument_count = count,
        .forbidden = !compiler->engine->options.inlining || !emi_can_inline_at(instruction)};
}

/* A call's key counts every call in the body, so it does not depend on which are left out. */
static void describe_calls(emi_planner *planner, emi_outline *outline, em_body *described)
{
    emi_pool *pool = &planner->compiler->scratch;
    const emi_body *body = outline->body;
    EMI_LIST(em_call) calls = {0};
    emi_values instructions = {0};
    outline->call_numbers.pool = pool;
    for (uint32_t b = 0, key = 0; b < body->graph.count; b++) {
        EMI_EACH_INSTRUCTION (each, body->graph.blocks[b].ref) {
            if (!emi_is_call(each))
                continue;
            key++;
            if (!outline->copied[b] || outline->regions[b])
                continue;
            emi_routine *callee = emi_present_callee(planner->compiler, each);
            uint32_t site = emi_map_number(&body->site_numbers, each);
            if (!callee && (site == EMI_NONE || body->sites.items[site].kind != EM_VALUE_TARGET))
                continue;
            emi_map_put_number(&outline->call_numbers, each, calls.count);
            emi_append(pool, &instructions, each);
            emi_append(pool, &calls, describe_call(planner, outline, each, callee, key));
        }
    }
    for (uint32_t i = 0; i < calls.count; i++)
        emi_map_put(&planner->calls, &calls.items[i], instructions.items[i]);
    described->calls = calls.items;
    described->call_count = calls.count;
}

/* A call that fails the test needs other code to go to. For a root that is no context, that is its
 * general form, which tests nothing. */
static bool can_test_parameters(emi_planner *planner, const emi_outline *outline)
{
    emi_routine *routine = outline->body->routine;
    return planner->compiler->engine->options.contexts && routine->call_key != EMI_GENERAL_KEY &&
           !(outline == planner->root && routine->lacks_general_form);
}

static void describe_parameters(emi_planner *planner, const emi_outline *outline, bool testable,
                                em_body *described)
{
    const emi_graph *graph = &outline->body->graph;
    uint32_t count = LLVMCountParams(graph->function);
    em_parameter *parameters = emi_take(&planner->compiler->scratch, em_parameter, count);
    for (uint32_t i = 0; i < count; i++) {
        LLVMValueRef parameter = LLVMGetParam(graph->function, i);
        parameters[i].gain =
            emi_gain_of(graph, parameter, outline->counts) / fmax(outline->counts[0], 1);
        parameters[i].values = testable ? values_at(planner, outline, parameter) : NULL;
    }
    described->parameters = parameters;
    described->parameter_count = count;
}

static void describe_caller_sites(emi_planner *planner, const emi_outline *outline,
                                  em_body *described)
{
    const emi_body *body = outline->body;
    const em_value_counts **sites =
        emi_take(&planner->compiler->scratch, const em_value_counts *, body->sites.count);
    for (uint32_t i = 0; i < body->sites.count; i++) {
        const emi_site *site = &body->sites.items[i];
        if (!site->instruction)
            break;
        LLVMValueRef operand = emi_site_operand(site);
        bool length = site->kind == EM_VALUE_INTEGER && LLVMIsACallInst(site->instruction);
        uint32_t parameter = emi_parameter_of(operand);
        if (!length && (parameter == EMI_NONE ? emi_is_read_through_parameter(operand)
                                              : !described->parameters[parameter].values))
            sites[described->caller_site_count++] = values_at(planner, outline, site->instruction);
    }
    described->caller_sites = sites;
}

static em_body describe(emi_planner *planner, emi_outline *outline)
{
    const emi_body *body = outline->body;
    const emi_routine *routine = body->routine;
    bool profiled = outline->edges && outline->counts[0] > 0;
    /* A loop entry has no parameters, and copies too little of its function to inline that. */
    bool at_loop = outline->start;
    em_body described = {
        .size = sizeof described,
        .code_size = outline->size,
        .entries = outline->counts[0],
        .busiest = outline->busiest,
        .forbidden = at_loop || !emi_can_inline_into(body, planner->root->body->graph.function) ||
                     (routine->origin && !profiled) ||
                     !emi_suits_caller(body, planner->root->body->graph.function),
        .optimized = em_method_tier(routine->method) == EMI_OPTIMIZED,
        .is_context = routine->origin};
    describe_calls(planner, outline, &described);
    describe_parameters(planner, outline, !at_loop && can_test_parameters(planner, outline),
                        &described);
    describe_caller_sites(planner, outline, &described);
    return described;
}

static em_method *method_of(void *context, const em_call *call, uint64_t value)
{
    const emi_planner *planner = context;
    LLVMValueRef instruction = emi_map_get(&planner->calls, call);
    const emi_routine *target = emi_routine_at(emi_module_of(planner->root->body->routine), value);
    return target && emi_call_fits(planner->compiler, instruction, target) ? target->method : NULL;
}

static emi_outline *outline_callee(emi_planner *planner, emi_routine *routine)
{
    emi_compiler *compiler = planner->compiler;
    emi_append(&compiler->scratch, &compiler->snapshots, NULL);
    em_snapshot **snapshot = &compiler->snapshots.items[compiler->snapshots.count - 1];
    emi_require(&compiler->scratch,
                em_jit_snapshot(em_job_jit(planner->job), routine->method, snapshot));
    return emi_outline_make(compiler, routine, *snapshot, EM_SITE_NONE);
}

const em_plan_node *emi_plan(emi_planner *planner)
{
    emi_compiler *compiler = planner->compiler;
    emi_pool *pool = planner->outlines.pool = planner->calls.pool = &compiler->scratch;
    em_plan_options options = {.size = sizeof options,
                               .split_budget = compiler->engine->options.contexts &&
                                                       !planner->root->body->routine->parent
                                                   ? UINT32_MAX
                                                   : 0,
                               .method_of = method_of,
                               .context = planner};
    emi_append(pool, &compiler->plans, NULL);
    em_plan **plan = &compiler->plans.items[compiler->plans.count - 1];
    emi_require(pool, em_job_plan(planner->job, &options, plan));
    for (em_method *method; (method = em_plan_wanted(*plan));) {
        emi_routine *routine = em_method_handle(method);
        emi_outline *outline =
            planner->outlines.count ? outline_callee(planner, routine) : planner->root;
        emi_map_put(&planner->outlines, routine, outline);
        em_body described = describe(planner, outline);
        emi_require(pool, em_plan_describe(*plan, &described));
    }
    return em_plan_root(*plan);
}

const emi_outline *emi_outline_of(const emi_planner *planner, const em_plan_node *node)
{
    return emi_map_get(&planner->outlines, em_method_handle(node->method));
}
