#include "simulator.h"

#include <em/em.h>
#include <em/watch.h>

#include <math.h>
#include <stdlib.h>

typedef struct compiler {
    size_t method;
    double done_ns; /* INFINITY while it is free */
} compiler;

typedef struct machine {
    simulation now;
    scheduler how;
    compiler *compilers;
    size_t compiler_count;
} machine;

static void finish_compile(machine *m, compiler *worker)
{
    simulated_method *method = &m->now.methods[worker->method];
    *method = (simulated_method){
        .tier = method->tier + 1, .work_ns = method->work_ns, .ran_at_ns = method->ran_at_ns};
    worker->done_ns = INFINITY;
    if (m->how.compiled)
        m->how.compiled(m->how.context, &m->now, worker->method);
}

/* Returns when the next compile ends. */
static double serve_compilers(machine *m)
{
    double next_ns = INFINITY;
    for (compiler *worker = m->compilers; worker < m->compilers + m->compiler_count; worker++) {
        for (;;) {
            if (worker->done_ns <= m->now.now_ns)
                finish_compile(m, worker);
            if (isfinite(worker->done_ns))
                break;
            worker->method = m->how.pick(m->how.context, &m->now);
            if (worker->method == NO_METHOD)
                break;
            simulated_method *method = &m->now.methods[worker->method];
            double ns = m->now.run->methods.items[worker->method].compile_ns[method->tier + 1];
            method->compiling = true;
            m->now.compiles++;
            m->now.compile_ns += ns;
            worker->done_ns = m->now.now_ns + ns;
            if (!m->now.run->spare_cores)
                m->now.now_ns = worker->done_ns;
        }
        next_ns = fmin(next_ns, worker->done_ns);
    }
    return next_ns;
}

static double speed_of(const simulation *now, size_t method)
{
    return now->run->jits[now->methods[method].tier].speed;
}

static void run_step(machine *m, const recorded_step *step, double share)
{
    const recorded_method *whole = &m->now.run->methods.items[step->method];
    simulated_method *method = &m->now.methods[step->method];
    double work_ns = step->work_ns * share, part = share_of(work_ns, whole->work_ns);
    method->work_ns += work_ns;
    method->ns += work_ns / speed_of(&m->now, step->method);
    method->calls += whole->calls * part;
    method->loops += whole->loops * part;
    method->ran_at_ns = m->now.now_ns;
    if (method->tier + 1 < m->now.run->tiers && work_ns > 0)
        m->how.ran(m->how.context, &m->now, step->method);
}

/* Goes in pieces that grow, so that a method which begins here is noticed soon. */
static void run_slice(machine *m, const recorded_slice *slice)
{
    const double first_ns = 100e3, growth = 8, least_share = 1e-6;
    const recorded_step *steps = m->now.run->steps.items;
    double ran_ns = 0;
    for (double left = 1; left > 0;) {
        double next_ns = serve_compilers(m), ns = slice->other_ns;
        for (size_t i = slice->first; i < slice->end; i++)
            ns += steps[i].work_ns / speed_of(&m->now, steps[i].method);
        double piece_ns = fmin(fmax(first_ns, ran_ns / growth), next_ns - m->now.now_ns + 1);
        double share = ns > 0 ? fmin(left, fmax(piece_ns / ns, least_share)) : left;
        m->now.now_ns += share * ns;
        ran_ns += share * ns;
        left -= share;
        for (size_t i = slice->first; i < slice->end; i++)
            run_step(m, &steps[i], share);
    }
}

simulation simulate(const recording *run, scheduler how)
{
    machine m = {.now.run = run, .how = how, .compiler_count = emi_max(run->spare_cores, 1)};
    m.now.methods = allocated(calloc(run->methods.count + 1, sizeof *m.now.methods));
    m.compilers = allocated(calloc(m.compiler_count, sizeof *m.compilers));
    for (size_t i = 0; i < m.compiler_count; i++)
        m.compilers[i].done_ns = INFINITY;
    for (; m.now.slice < run->slices.count; m.now.slice++)
        run_slice(&m, &run->slices.items[m.now.slice]);
    free(m.compilers);
    free(m.now.methods);
    m.now.methods = NULL;
    return m.now;
}

/* ---- A host for a real manager ---- */

typedef struct hosted_method {
    em_method *method;
    em_profile *profile;
    em_job *job;
    double calls, loops; /* that the manager has been told of, in the present tier */
    double sample_at_ns; /* of its time in that tier */
    uint64_t random;
} hosted_method;

typedef struct host {
    em_manager *manager;
    em_collector *counts;
    em_jit *jits[REPLAY_TIERS];
    hosted_method *methods;
    uint64_t now_ns;
} host;

static uint64_t host_clock(void *context)
{
    return ((const host *)context)->now_ns;
}

/* Only tier 0 gets here, since the host takes every other job for itself. */
static void *host_compile(void *context, em_job *job)
{
    (void)job;
    return context;
}

static uint64_t whole_number(double amount)
{
    return (uint64_t)fmin(amount, 0x1p62);
}

/* Takes the whole part of what has not yet been told. */
static uint64_t untold(double *told, double total)
{
    double amount = floor(total - *told);
    *told += amount;
    return whole_number(amount);
}

/* Samples fall on a method at random, and as often as real ones do by default. A long stretch gets
 * its mean at once. */
static uint64_t sampled_ns(hosted_method *hosted, double spent_ns)
{
    const double period_ns = 2e6, long_ns = 64 * period_ns;
    double ns = fmax(spent_ns - hosted->sample_at_ns - long_ns, 0);
    hosted->sample_at_ns += ns;
    while (hosted->sample_at_ns <= spent_ns && spent_ns < 0x1p62) {
        ns += hosted->sample_at_ns > 0 ? period_ns : 0;
        double chance = (double)((emi_random(&hosted->random) >> 11) + 1) * 0x1p-53;
        hosted->sample_at_ns += 1 - period_ns * log(chance);
    }
    return whole_number(ns);
}

static void host_ran(void *context, const simulation *now, size_t index)
{
    host *self = context;
    hosted_method *hosted = &self->methods[index];
    const simulated_method *method = &now->methods[index];
    self->now_ns = whole_number(now->now_ns);
    if (!hosted->method) {
        em_method_desc desc = {.size = sizeof desc,
                               .handle = hosted,
                               .code_size = now->run->methods.items[index].size};
        hosted->random = emi_mix(index);
        require(em_method_register(self->manager, &desc, &hosted->method));
        require(em_backedge_create(self->counts, hosted->method, NULL, &hosted->profile));
        require(em_method_prepare(hosted->method, NULL));
    }
    uint64_t ns = sampled_ns(hosted, method->ns);
    if (ns && now->run->timed)
        em_method_add_time(hosted->method, method->tier, ns, 0);
    em_check_by(em_profile_entry(hosted->profile), em_lane_current(),
                untold(&hosted->calls, method->calls));
    em_check_by(em_profile_backedge(hosted->profile), em_lane_current(),
                untold(&hosted->loops, method->loops));
}

static size_t host_pick(void *context, const simulation *now)
{
    host *self = context;
    self->now_ns = whole_number(now->now_ns);
    for (uint32_t tier = 1; tier < now->run->tiers; tier++) {
        em_job *job = em_job_take_next(self->jits[tier]);
        if (job) {
            hosted_method *hosted = em_method_handle(em_job_method(job));
            hosted->job = job;
            return (size_t)(hosted - self->methods);
        }
    }
    return NO_METHOD;
}

static void host_compiled(void *context, const simulation *now, size_t index)
{
    host *self = context;
    hosted_method *hosted = &self->methods[index];
    self->now_ns = whole_number(now->now_ns);
    em_job_finish(hosted->job, self);
    *hosted = (hosted_method){
        .method = hosted->method, .profile = hosted->profile, .random = hosted->random};
}

simulation simulate_libem(const recording *run, const char *settings)
{
    host self = {.methods = allocated(calloc(run->methods.count + 1, sizeof *self.methods))};
    em_host callbacks = {
        .size = sizeof callbacks,
        .context = &self,
        .settings = formatted("%s\nworkers=0,sync=off,repeatable=off,stress=off,spare_cores=%u",
                              settings, run->spare_cores),
        .now_ns = host_clock};
    em_collector_desc counts = {.size = sizeof counts, .type = EM_PROFILE_ENTRY_BACKEDGE};
    require(em_manager_create(&callbacks, &self.manager));
    require(em_collector_create(self.manager, &counts, &self.counts));
    for (uint32_t tier = 0; tier < run->tiers; tier++) {
        const recorded_jit *recorded = &run->jits[tier];
        em_jit_desc jit = {.size = sizeof jit,
                           .context = &self,
                           .compile = recorded->interprets ? NULL : host_compile,
                           .compile_ns = recorded->prior_compile_ns,
                           .speedup = recorded->prior_speedup};
        require(em_jit_register(self.manager, &jit, &self.jits[tier]));
    }
    simulation end = simulate(run, (scheduler){&self, host_ran, host_pick, host_compiled});
    for (size_t i = 0; i < run->methods.count; i++)
        em_job_put_back(self.methods[i].job);
    em_manager_destroy(self.manager);
    free(self.methods);
    return end;
}
