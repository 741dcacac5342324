#include "jit_iface/llvm/tiers.h"

#include "jit_iface/llvm/baseline/baseline.h"
#include "jit_iface/llvm/baseline/predict.h"
#include "jit_iface/llvm/cache/units.h"
#include "jit_iface/llvm/ir/running.h"
#include "jit_iface/llvm/link/link.h"
#include "jit_iface/llvm/optimize/optimize.h"
#include "jit_iface/llvm/optimize/passes.h"
#include "jit_iface/llvm/optimize/watching.h"
#include "jit_iface/llvm/state/lifetime.h"
#include "jit_iface/llvm/threads/threads.h"
#include "jit_iface/llvm/watch/versions.h"

enum { MOST_JOBS = 32 };
enum { FULL_BASELINE_BATCH = 300, FULL_OPTIMIZED_BATCH = 100 }; /* in instructions */

/* Jobs that share a unit, since LLVM takes longer to start than to compile a small function. */
typedef struct batch {
    em_job *jobs[MOST_JOBS];
    void *codes[MOST_JOBS];
    float chances[MOST_JOBS]; /* in tier 0: that each will be called */
    size_t count;
    bool alone, guessing;
} batch;

static emi_routine *routine_of(const em_job *job)
{
    return em_method_handle(em_job_method(job));
}

/* A unit is freed with its module, so it has the jobs of only one. */
static em_llvm_module *owner_of(const batch *jobs)
{
    return jobs->count ? emi_module_of(routine_of(jobs->jobs[0])) : NULL;
}

/* It gets a unit of its own, which is freed once frames have left it. */
static bool is_loop_entry(const em_job *job)
{
    return em_job_site(job) != EM_SITE_NONE;
}

/* Whether optimised code is running at the job's place, and can go on if the job fails. */
static bool is_recompile(const emi_routine *routine, const em_job *job)
{
    const emi_loop_state *loops = atomic_load(&routine->loops);
    if (!is_loop_entry(job))
        return atomic_load(&routine->version);
    return loops && emi_valid_entry(&loops[em_job_site(job) - routine->edge_count]);
}

/* Each recompile leaves old code or its records behind. A program that kept changing would fill the
 * images with those, and then no first call could be compiled. */
static bool is_over_limit(const emi_routine *routine, const em_job *job)
{
    const em_llvm_module *module = emi_module_of(routine);
    double limit = em_settings_number(module->engine->manager, "llvm.recompile_limit");
    return limit > 0 && (double)module->recompiled_bytes >= limit && is_recompile(routine, job);
}

static void count_recompile(const emi_product *product, const em_job *job)
{
    enum { RECORD_BYTES = 4096 }; /* roughly, of a version: ours and the manager's */
    if (is_recompile(product->routine, job))
        emi_module_of(product->routine)->recompiled_bytes += product->bytes + RECORD_BYTES;
}

static void link_batch(emi_unit *unit, batch *jobs)
{
    emi_unit_link(unit);
    for (size_t i = 0; i < jobs->count; i++)
        jobs->codes[i] = unit->products.items[i].code;
}

static _Thread_local const em_llvm_module *compiled_module;

const em_llvm_module *emi_compiled_module(void)
{
    return compiled_module;
}

/* Compiles the first job and any others that `work` takes. Only the first is left to finish. */
static void *run_batch(em_llvm *engine, emi_tier tier, emi_work *work, batch *jobs)
{
    compiled_module = owner_of(jobs);
    em_status status = emi_with_compiler(engine, tier, work, jobs);
    if (status != EM_OK && jobs->count > 1) {
        /* The fault may be another job's, so the first is tried alone. */
        while (jobs->count > 1)
            em_job_put_back(jobs->jobs[--jobs->count]);
        jobs->alone = true;
        status = emi_with_compiler(engine, tier, work, jobs);
    }
    compiled_module = NULL;
    if (status != EM_OK) {
        if (tier == EMI_BASELINE)
            routine_of(jobs->jobs[0])->starved = status == EM_ERR_MEMORY;
        bool passing = status == EM_ERR_MEMORY || status == EM_ERR_STATE;
        return em_job_fail(jobs->jobs[0], passing ? EM_FAILURE_PASSING : EM_FAILURE_UNSUPPORTED,
                           em_last_error());
    }
    for (size_t i = jobs->count; i-- > 1;)
        em_job_finish(jobs->jobs[i], jobs->codes[i]);
    return jobs->codes[0];
}

/* For cached code too the manager reads the profile, whose call targets are the module's. */
static void *serve_job(em_llvm *engine, em_job *job, emi_tier tier, emi_work *work)
{
    EMI_VISIT(engine);
    const emi_routine *routine = emi_loaded_routine_of(engine, em_job_method(job));
    if (!routine)
        return em_job_fail(job, EM_FAILURE_PASSING, "its module is unloaded");
    if (tier == EMI_OPTIMIZED && is_over_limit(routine, job))
        return em_job_fail(job, EM_FAILURE_PASSING, "its module has reached llvm.recompile_limit");
    void *code;
    compiled_module = emi_module_of(routine);
    bool cached = emi_units_serve(routine, job, &code);
    compiled_module = NULL;
    batch jobs = {.jobs = {job}, .chances = {1}, .count = 1};
    return cached ? code : run_batch(engine, tier, work, &jobs);
}

static bool has_room(const batch *jobs)
{
    return !jobs->alone && jobs->count < MOST_JOBS;
}

/* ---- Tier 0 ---- */

static bool take_baseline_job(batch *jobs, emi_guess guess)
{
    em_job *job = em_job_take(guess.routine->method, EMI_BASELINE);
    if (job) {
        jobs->chances[jobs->count] = guess.chance;
        jobs->jobs[jobs->count++] = job;
    }
    return job;
}

/* A callee that is all but certain joins the batch; a likely one is left to the spare core. */
static void predict_calls(emi_compiler *compiler, const emi_body *body, batch *jobs, size_t index,
                          bool room)
{
    static const float certain = 0.9F;
    emi_guesses callees = emi_guess_callees(compiler, body, jobs->chances[index]);
    for (uint32_t i = 0; i < callees.count; i++) {
        if (room && has_room(jobs) && callees.items[i].chance >= certain)
            take_baseline_job(jobs, callees.items[i]);
        else if (compiler->engine->options.predicting)
            emi_guess_push(compiler, callees.items[i]);
    }
    if (compiler->engine->options.predicting && !jobs->guessing)
        sem_post(&compiler->engine->threads->likely_waiting);
}

static bool take_likely(em_llvm *engine, batch *jobs)
{
    for (emi_guess best; has_room(jobs) && (best = emi_guess_pop(engine, owner_of(jobs))).routine;)
        if (take_baseline_job(jobs, best))
            return true;
    return false;
}

/* A large function is compiled alone, so that no first call of another waits for it. */
static void defer_guess(emi_compiler *compiler, batch *jobs, size_t index)
{
    emi_guess guess = {routine_of(jobs->jobs[index]), jobs->chances[index]};
    em_job_put_back(jobs->jobs[index]);
    jobs->jobs[index] = jobs->jobs[--jobs->count];
    jobs->chances[index] = jobs->chances[jobs->count];
    if (compiler->engine->options.predicting) {
        emi_guess_push(compiler, guess);
        sem_post(&compiler->engine->threads->likely_waiting);
    }
}

static void compile_baseline_batch(emi_compiler *compiler, void *context)
{
    batch *jobs = context;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, owner_of(jobs), EMI_BASELINE);
    uint32_t size = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        const emi_body *body = emi_body_of(compiler, routine_of(jobs->jobs[i]));
        if (i && body->size > FULL_BASELINE_BATCH) {
            defer_guess(compiler, jobs, i--);
            continue;
        }
        size += body->size;
        predict_calls(compiler, body, jobs, i, size < FULL_BASELINE_BATCH);
        emi_emit_baseline(&unit, body);
        if (jobs->guessing && i + 1 == jobs->count && size < FULL_BASELINE_BATCH)
            take_likely(compiler->engine, jobs);
    }
    emi_mark_running(&unit);
    emi_verify(compiler);
    link_batch(&unit, jobs);
    emi_units_add(&unit);
}

/* After tier 0 the manager tries tier 1, whose failure would hide the cause. */
static _Thread_local char baseline_failure[256];

void *emi_compile_baseline(void *context, em_job *job)
{
    void *code = serve_job(context, job, EMI_BASELINE, compile_baseline_batch);
    if (!code)
        snprintf(baseline_failure, sizeof baseline_failure, "%s", em_last_error());
    return code;
}

bool emi_compile_likely(em_llvm *engine)
{
    EMI_VISIT(engine);
    batch jobs = {.guessing = true};
    if (engine->threads->compiling[EMI_OPTIMIZED] >= engine->options.spare_cores ||
        !take_likely(engine, &jobs))
        return false;
    void *code = run_batch(engine, EMI_BASELINE, compile_baseline_batch, &jobs);
    em_job_finish(jobs.jobs[0], code);
    return true;
}

/* A region gets its method only now, since most are never called. */
void emi_serve_first_call(emi_task *task)
{
    emi_routine *routine = (emi_routine *)task;
    em_llvm *engine = routine->symbol->module->engine;
    if (atomic_load(&routine->runnable))
        return;
    em_manager_freeze(engine->manager, false); /* the call has to run, and tier 0 needs a profile */
    em_status status = routine->method ? EM_OK : emi_routine_register(routine);
    void *code = NULL;
    baseline_failure[0] = '\0';
    while (status == EM_OK && !code)
        status = em_method_prepare(routine->method, &code);
    if (status != EM_OK && !emi_module_of(routine)->unloaded && !emi_threads_halted()) {
        if (routine->starved)
            emi_set_error("out of memory"); /* perhaps on another thread */
        emi_set_error("cannot compile %s: %s", routine->symbol->name,
                      *baseline_failure ? baseline_failure : em_last_error());
        emi_engine_die(engine);
    }
}

/* ---- The optimising tier ---- */

static void run_host_passes(const emi_unit *unit)
{
    const em_llvm *engine = unit->compiler->engine;
    if (!engine->optimize)
        return;
    engine->optimize(engine->context, unit->module);
    for (uint32_t i = 0; i < unit->products.count; i++) {
        emi_product *product = &unit->products.items[i];
        product->function = LLVMGetNamedFunction(
            unit->module, emi_pool_print(unit->pool, EMI_PRODUCT_PREFIX "%u", i));
        if (!product->function || LLVMIsDeclaration(product->function))
            emi_abandon(unit->pool, EM_ERR_COMPILE, "the host's passes removed %s",
                        product->routine->symbol->name);
    }
    emi_verify_always(unit->compiler);
}

static void compile_optimized_batch(emi_compiler *compiler, void *context)
{
    batch *jobs = context;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, owner_of(jobs), EMI_OPTIMIZED);
    uint32_t size = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        size += emi_emit_optimized(&unit, jobs->jobs[i]);
        emi_watching_tell_copies(emi_unit_last_product(&unit), jobs->jobs[i]);
        em_job *next =
            size < FULL_OPTIMIZED_BATCH && has_room(jobs) && !is_loop_entry(jobs->jobs[i])
                ? em_job_take_next(compiler->engine->jits[EMI_OPTIMIZED])
                : NULL;
        if (next &&
            (is_loop_entry(next) || em_method_module(em_job_method(next)) != unit.owner->methods ||
             is_over_limit(routine_of(next), next)))
            em_job_put_back(next);
        else if (next)
            jobs->jobs[jobs->count++] = next;
    }
    emi_verify(compiler);
    emi_optimize(&unit);
    run_host_passes(&unit);
    emi_watching_prepare(&unit);
    link_batch(&unit, jobs);
    emi_watching_link(&unit);
    for (size_t i = 0; i < jobs->count; i++) {
        count_recompile(&unit.products.items[i], jobs->jobs[i]);
        jobs->codes[i] = emi_watching_begin(&unit.products.items[i], jobs->jobs[i]);
    }
    emi_units_add(&unit);
}

void *emi_compile_optimized(void *context, em_job *job)
{
    return serve_job(context, job, EMI_OPTIMIZED, compile_optimized_batch);
}
