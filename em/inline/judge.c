#include "em/inline/judge.h"

#include <em/method.h>

#include <math.h>

enum {
    LEAST_EVENTS = 16, /* at a value site, to believe it */
    LEAST_CONTEXT_EVENTS = 2
};

static const double call_work = 10; /* saved at each inlined call, with no constant arguments */
static const double least_guarded_gain = 20; /* to be worth a test and a second copy of the call */
static const double sole_caller_bonus = 3, most_gain_bonus = 3; /* multiply the allowed size */
static const double cold_shrinking = 8; /* most of a big method is cold, but seldom more */
static const double sole_share = 0.8;   /* of a callee's entries, that make a call its only one */
static const double usual_share = 0.9;  /* of a site's events, that make a value nearly constant */
static const double hot_share = 0.05;   /* of the root's busiest count, that is worth a split */
static const double costly_share = 0.3; /* of a callee's size, lost at each entry, to split it */

/* ---- Arguments ---- */

/* A context has only one caller's events, so fewer of them are believed. */
static const em_value_count *usual_value(const em_value_counts *site, bool in_context)
{
    return site && site->count &&
                   site->total >= (in_context ? LEAST_CONTEXT_EVENTS : LEAST_EVENTS) &&
                   (double)site->top->count >= usual_share * (double)site->total
               ? site->top
               : NULL;
}

em_operand emi_operand_in(const em_plan_node *node, em_operand operand)
{
    if (operand.kind == EM_OPERAND_PARAMETER && operand.value < node->body->parameter_count)
        operand = node->arguments[operand.value];
    bool known = operand.kind == EM_OPERAND_CONSTANT || operand.kind == EM_OPERAND_GUARDED;
    return known ? (em_operand){EM_OPERAND_CONSTANT, operand.value} : (em_operand){0};
}

double emi_bind_arguments(const em_plan_node *node, const em_body *body, em_operand *arguments)
{
    double gain = 0;
    for (uint32_t i = 0; i < body->parameter_count; i++) {
        const em_parameter *parameter = &body->parameters[i];
        if (node->call && i < node->call->argument_count)
            arguments[i] = emi_operand_in(node->caller, node->call->arguments[i]);
        const em_value_count *usual = usual_value(parameter->values, body->is_context);
        if (arguments[i].kind == EM_OPERAND_UNKNOWN && usual &&
            parameter->gain >= least_guarded_gain)
            arguments[i] = (em_operand){EM_OPERAND_GUARDED, usual->value};
        if (arguments[i].kind != EM_OPERAND_UNKNOWN)
            gain += parameter->gain;
    }
    return gain;
}

/* ---- Inlining ---- */

/* The more a call saves, the bigger the callee that is worth compiling again for it. */
static double size_limit(const em_plan_options *options, const em_plan_node *root, double count,
                         double gain)
{
    double saved = count / root->body->busiest * (1 + gain / call_work);
    return fmax(options->tiny_callee,
                options->largest_callee * fmin(sqrt(saved), gain > 0 ? most_gain_bonus : 1));
}

static bool passes_constant(const em_plan_node *node)
{
    for (uint32_t i = 0; i < node->call->argument_count; i++)
        if (emi_operand_in(node->caller, node->call->arguments[i]).kind == EM_OPERAND_CONSTANT)
            return true;
    return false;
}

em_verdict emi_judge_call(const em_plan_options *options, const em_plan_node *root,
                          const em_plan_node *node)
{
    if (node->depth > options->most_depth)
        return EM_VERDICT_TOO_DEEP;
    unsigned copies = 0;
    for (const em_plan_node *each = node; each != root; each = each->caller)
        copies += each->caller->method == node->method;
    if (copies > 1)
        return EM_VERDICT_RECURSIVE;

    /* A call that is rare here may still be of a loop that a constant would speed up. */
    double limit = size_limit(options, root, node->count, 0) * (cold_shrinking * sole_caller_bonus);
    if (passes_constant(node))
        limit = fmax(limit, options->largest_callee * most_gain_bonus);
    return node->code_size > limit ? EM_VERDICT_TOO_LARGE : EM_VERDICT_INLINED;
}

em_verdict emi_judge_body(const em_plan_options *options, const em_plan_node *root,
                          const em_plan_node *node, const em_body *body, double gain)
{
    if (body->forbidden || node->call->forbidden)
        return EM_VERDICT_FORBIDDEN;
    double limit = size_limit(options, root, node->count, gain);
    /* With no code and no other caller, it will not be compiled again at all. */
    if (!body->optimized && node->count >= sole_share * body->entries)
        limit = fmax(limit, size_limit(options, root, node->count, 0) * sole_caller_bonus);
    return body->code_size > limit ? EM_VERDICT_TOO_LARGE : EM_VERDICT_INLINED;
}

/* ---- Splitting ---- */

/* A site whose values hardly repeat is as mixed for one caller as for all. */
static bool is_mixed(const em_value_counts *site)
{
    return site && site->total >= LEAST_EVENTS && site->count > 1 && !usual_value(site, false) &&
           (site->kind != EM_VALUE_INTEGER || site->unknown <= site->total / 2);
}

bool emi_is_polluted(const em_plan_node *root, const em_plan_node *node, const em_body *body,
                     const em_operand *arguments)
{
    if (body->is_context || !node->call->callee || node->method == root->method)
        return false;
    double loss = 0; /* in work, at each entry */
    for (uint32_t i = 0; i < body->parameter_count; i++)
        if ((node->verdict != EM_VERDICT_INLINED || arguments[i].kind == EM_OPERAND_UNKNOWN) &&
            is_mixed(body->parameters[i].values))
            loss += body->parameters[i].gain;
    for (uint32_t i = 0; i < body->caller_site_count; i++)
        if (is_mixed(body->caller_sites[i]))
            loss += call_work * (double)body->caller_sites[i]->total / fmax(body->entries, 1);
    return loss >= fmax(call_work / 2, costly_share * body->code_size) &&
           node->count * loss >= hot_share * call_work * root->body->busiest;
}
