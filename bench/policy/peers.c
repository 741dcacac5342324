#include "bench/policy/peers.h"

#include <math.h>
#include <stdlib.h>

typedef struct task {
    bool queued, seen;
    double queued_ns, priority;
    double events, events_ns; /* HotSpot's, at its latest estimate of the rate */
} task;

typedef struct model {
    peer which;
    double scale;
    bool variant;
    task *tasks;
    VECTOR(size_t) queue;
    double newest_method_ns;
    double ns_per_size[REPLAY_TIERS]; /* as if measured offline, on this very program */
} model;

/* The first compiled tier of three or more has HotSpot's tier 3 thresholds; any other, tier 4's. */
static bool hotspot_is_due(const model *m, const simulation *now, const simulated_method *method)
{
    bool top = method->tier + 2 == now->run->tiers;
    double compilers = fmax(now->run->spare_cores, 1);
    double s = m->scale * (1 + floor((double)m->queue.count / ((top ? 3 : 5) * compilers)));
    return method->calls >= (top ? 5000 : 200) * s ||
           (method->calls >= (top ? 600 : 100) * s &&
            method->calls + method->loops >= (top ? 15000 : 2000) * s) ||
           method->loops >= (top ? 40000 : 60000) * s;
}

/* Returns the benefit over the cost, which is above 1 if it is to compile. */
static double jikes_worth(const model *m, const simulation *now, size_t index)
{
    const simulated_method *method = &now->methods[index];
    const recorded_jit *jit = &now->run->jits[method->tier];
    double period_ns = m->variant ? 125e3 : 4e6;
    double sampled_ns = floor(method->ns / period_ns) * period_ns;
    double cost_ns =
        m->ns_per_size[method->tier + 1] * fmax(now->run->methods.items[index].size, 1);
    return sampled_ns * (1 - jit[0].speed / jit[1].speed) / (cost_ns * m->scale);
}

static bool is_due(const model *m, const simulation *now, size_t index)
{
    const simulated_method *method = &now->methods[index];
    double size = now->run->methods.items[index].size;
    switch (m->which) {
    case PEER_HOTSPOT:
        return hotspot_is_due(m, now, method);
    case PEER_DOTNET:
        return method->loops >= 50000 * m->scale ||
               (method->calls >= 30 * m->scale &&
                (m->variant || now->now_ns - m->newest_method_ns >= 100e6));
    case PEER_JIKES:
        return jikes_worth(m, now, index) > 1;
    default:
        return method->calls + method->loops >=
               1000 * m->scale * (m->variant ? fmax(sqrt(size / 100), 1) : 1);
    }
}

static void model_ran(void *context, const simulation *now, size_t index)
{
    model *m = context;
    task *its = &m->tasks[index];
    if (!its->seen)
        m->newest_method_ns = now->now_ns;
    its->seen = true;
    if (its->queued || now->methods[index].compiling || !is_due(m, now, index))
        return;
    *its = (task){.queued = true, .seen = true, .queued_ns = now->now_ns};
    PUSH(m->queue, index);
}

static double priority_of(model *m, const simulation *now, size_t index)
{
    task *its = &m->tasks[index];
    const simulated_method *method = &now->methods[index];
    if (m->which == PEER_JIKES) /* its queue is in order of hotness */
        return method->ns;
    if (m->which != PEER_HOTSPOT)
        return -its->queued_ns;
    double events = method->calls + method->loops, ms = (now->now_ns - its->events_ns) / 1e6;
    if (ms >= 1) {
        its->priority =
            ((events - its->events) / ms + 1) * (method->calls + 1) * (method->loops + 1);
        its->events = events;
        its->events_ns = now->now_ns;
    }
    return its->priority;
}

static size_t model_pick(void *context, const simulation *now)
{
    model *m = context;
    size_t best = NO_METHOD, kept = 0;
    double highest = -INFINITY;
    for (size_t i = 0; i < m->queue.count; i++) {
        size_t index = m->queue.items[i];
        if (m->which == PEER_HOTSPOT && !m->variant &&
            now->now_ns - now->methods[index].ran_at_ns > 50e6) {
            m->tasks[index].queued = false;
            continue;
        }
        double priority = priority_of(m, now, index);
        if (priority > highest) {
            highest = priority;
            best = kept;
        }
        m->queue.items[kept++] = index;
    }
    m->queue.count = kept;
    if (best == NO_METHOD)
        return NO_METHOD;
    size_t index = m->queue.items[best];
    m->queue.items[best] = m->queue.items[--m->queue.count];
    m->tasks[index].queued = false;
    return index;
}

simulation simulate_peer(const recording *run, peer which, double scale, bool variant)
{
    model m = {which, scale, variant,
               .tasks = allocated(calloc(run->methods.count + 1, sizeof(task)))};
    double size = 0;
    for (size_t i = 0; i < run->methods.count; i++)
        size += fmax(run->methods.items[i].size, 1);
    for (size_t i = 0; i < run->methods.count; i++)
        for (uint32_t tier = 1; tier < run->tiers; tier++)
            m.ns_per_size[tier] += run->methods.items[i].compile_ns[tier] / size;
    simulation end = simulate(run, (scheduler){&m, model_ran, model_pick, NULL});
    free(m.tasks);
    free(m.queue.items);
    return end;
}

/* ---- Knowing the future. Like the others, it cannot compile a method that has yet to run. ---- */

typedef struct seer {
    double horizon;    /* in slices; work that far ahead counts half */
    double least_gain; /* as a share of the cost */
    double *ahead;
} seer;

static void seer_ran(void *context, const simulation *now, size_t method)
{
    (void)context, (void)now, (void)method;
}

/* What the rest of the method's work would save at the best of the tiers above, less the price. */
static bool seer_gains(const seer *self, const simulation *now, size_t index)
{
    const recorded_method *whole = &now->run->methods.items[index];
    const simulated_method *method = &now->methods[index];
    const recorded_jit *jits = now->run->jits;
    double price_ns = 0;
    for (uint32_t tier = method->tier + 1;
         method->work_ns > 0 && !method->compiling && tier < now->run->tiers; tier++) {
        price_ns += whole->compile_ns[tier] * self->least_gain;
        if ((whole->work_ns - method->work_ns) *
                (1 / jits[method->tier].speed - 1 / jits[tier].speed) >
            price_ns)
            return true;
    }
    return false;
}

static size_t seer_pick(void *context, const simulation *now)
{
    const seer *self = context;
    const recording *run = now->run;
    size_t best = 0;
    while (best < run->methods.count && !seer_gains(self, now, best))
        best++;
    if (best == run->methods.count)
        return NO_METHOD;
    for (size_t i = 0; i < run->methods.count; i++)
        self->ahead[i] = 0;
    for (size_t slice = now->slice; slice < run->slices.count; slice++)
        for (size_t i = run->slices.items[slice].first; i < run->slices.items[slice].end; i++)
            self->ahead[run->steps.items[i].method] +=
                run->steps.items[i].work_ns *
                exp2((double)now->slice / self->horizon - (double)slice / self->horizon);
    double highest = -1;
    for (size_t i = best; i < run->methods.count; i++) {
        if (!seer_gains(self, now, i))
            continue;
        const recorded_jit *jit = &run->jits[now->methods[i].tier];
        double worth = self->ahead[i] * (1 / jit[0].speed - 1 / jit[1].speed) /
                       (run->methods.items[i].compile_ns[now->methods[i].tier + 1] + 1);
        if (worth > highest) {
            highest = worth;
            best = i;
        }
    }
    return best;
}

simulation simulate_foresight(const recording *run)
{
    static const double horizons[] = {2, 8, 32, 128, 1e9}, least_gains[] = {1, 0.2, 0.02};
    simulation best = {.now_ns = INFINITY};
    double *ahead = allocated(calloc(run->methods.count + 1, sizeof *ahead));

    /* When compiles stop the program, order is nothing, and the first of these is optimal. */
    for (size_t i = 0; i < (run->spare_cores ? LENGTH(horizons) * LENGTH(least_gains) : 1); i++) {
        seer self = {horizons[i / LENGTH(least_gains)], least_gains[i % LENGTH(least_gains)],
                     ahead};
        simulation end = simulate(run, (scheduler){&self, seer_ran, seer_pick, NULL});
        best = end.now_ns < best.now_ns ? end : best;
    }
    free(ahead);
    return best;
}
