/* The two JITs, and everything else that the manager asks of its host. */
#include "jit_iface/llvm/body.h"

#include "base/os.h"

#include <em/observer.h>
#include <em/sampling.h>

#include <dlfcn.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>

enum { MOST_JOBS = 32, MOST_WORKERS = 4 };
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

static void link_batch(emi_unit *unit, batch *jobs)
{
    emi_unit_link(unit);
    for (size_t i = 0; i < jobs->count; i++)
        jobs->codes[i] = unit->products.items[i].code;
}

/* Compiles the first job and any others that `work` takes. Only the first is left to finish. */
static void *run_batch(em_llvm *engine, emi_tier tier, emi_work *work, batch *jobs)
{
    em_status status = emi_with_compiler(engine, tier, work, jobs);
    if (status != EM_OK && jobs->count > 1) {
        /* The fault may be another job's, so the first is tried alone. */
        while (jobs->count > 1)
            em_job_put_back(jobs->jobs[--jobs->count]);
        jobs->alone = true;
        status = emi_with_compiler(engine, tier, work, jobs);
    }
    if (status != EM_OK) {
        bool passing = status == EM_ERR_MEMORY || status == EM_ERR_STATE;
        return em_job_fail(jobs->jobs[0], passing ? EM_FAILURE_PASSING : EM_FAILURE_UNSUPPORTED,
                           em_last_error());
    }
    for (size_t i = jobs->count; i-- > 1;)
        em_job_finish(jobs->jobs[i], jobs->codes[i]);
    return jobs->codes[0];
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
static void foresee_calls(emi_compiler *compiler, const emi_body *body, batch *jobs, size_t index,
                          bool room)
{
    static const float certain = 0.9F;
    emi_guesses callees = emi_guess_callees(compiler, body, jobs->chances[index]);
    for (uint32_t i = 0; i < callees.count; i++) {
        if (room && has_room(jobs) && callees.items[i].chance >= certain)
            take_baseline_job(jobs, callees.items[i]);
        else if (compiler->engine->options.foresight)
            emi_guess_push(compiler, callees.items[i]);
    }
    if (compiler->engine->options.foresight && !jobs->guessing)
        sem_post(&compiler->engine->likely_waiting);
}

static bool take_likely(em_llvm *engine, batch *jobs)
{
    for (emi_guess best; has_room(jobs) && (best = emi_guess_pop(engine)).routine;)
        if (take_baseline_job(jobs, best))
            return true;
    return false;
}

static void compile_baseline_batch(emi_compiler *compiler, void *context)
{
    batch *jobs = context;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, EMI_BASELINE);
    uint32_t size = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        const emi_body *body = emi_body_of(compiler, routine_of(jobs->jobs[i]));
        size += body->size;
        foresee_calls(compiler, body, jobs, i, size < FULL_BASELINE_BATCH);
        emi_emit_baseline(&unit, body);
        if (jobs->guessing && i + 1 == jobs->count && size < FULL_BASELINE_BATCH)
            take_likely(compiler->engine, jobs);
    }
    emi_verify(compiler);
    link_batch(&unit, jobs);
}

static void *compile_baseline(void *context, em_job *job)
{
    batch jobs = {.jobs = {job}, .chances = {1}, .count = 1};
    return run_batch(context, EMI_BASELINE, compile_baseline_batch, &jobs);
}

bool emi_compile_likely(em_llvm *engine)
{
    batch jobs = {.guessing = true};
    if (engine->compiling[EMI_OPTIMIZED] >= engine->options.spare_cores ||
        !take_likely(engine, &jobs))
        return false;
    void *code = run_batch(engine, EMI_BASELINE, compile_baseline_batch, &jobs);
    em_job_finish(jobs.jobs[0], code);
    return true;
}

void emi_engine_die(const em_llvm *engine)
{
    if (engine->fatal)
        engine->fatal(em_last_error());
    abort();
}

/* A region gets its method only now, since most are never called. */
static void serve_first_call(emi_errand *errand)
{
    emi_routine *routine = (emi_routine *)errand;
    em_llvm *engine = routine->symbol->engine;
    if (atomic_load(&routine->runnable))
        return;
    routine->reached_ns = emi_now_ns();
    em_status status = routine->method ? EM_OK : emi_routine_register(routine);
    void *code = NULL;
    while (status == EM_OK && !code)
        status = em_method_prepare(routine->method, &code);
    if (status != EM_OK) {
        emi_set_error("cannot compile %s: %s", routine->symbol->name, em_last_error());
        emi_engine_die(engine);
    }
}

/* ---- The optimising tier ---- */

static void compile_optimized_batch(emi_compiler *compiler, void *context)
{
    batch *jobs = context;
    emi_unit unit;
    emi_unit_begin(&unit, compiler, EMI_OPTIMIZED);
    uint32_t size = 0;
    for (size_t i = 0; i < jobs->count; i++) {
        size += emi_emit_optimized(&unit, jobs->jobs[i]);
        em_job *next = size < FULL_OPTIMIZED_BATCH && has_room(jobs)
                           ? em_job_take_next(compiler->engine->jits[EMI_OPTIMIZED])
                           : NULL;
        if (next)
            jobs->jobs[jobs->count++] = next;
    }
    emi_verify(compiler);
    emi_optimize(&unit);
    link_batch(&unit, jobs);
    /* They went on heating up during the compile. */
    for (uint32_t i = 0; i < unit.absorbed.count; i++)
        em_method_cool(unit.absorbed.items[i]->method);
}

static void *compile_optimized(void *context, em_job *job)
{
    batch jobs = {.jobs = {job}, .count = 1};
    return run_batch(context, EMI_OPTIMIZED, compile_optimized_batch, &jobs);
}

/* ---- The host ---- */

/* The default policy, with what an inlining compiler adds to it. */
static em_decision decide(void *context, const em_policy_input *input)
{
    (void)context;
    static const double size_exponent = 0.7, long_loop_trips = 50000;
    em_decision decision = em_policy_default(input);

    /* An entry of a small method is little work, and its caller is likely to inline it. */
    decision.priority *= pow(fmin(input->method_size / input->size_reference, 1), size_exponent);

    /* Frames that end soon are served by the method's own code. One that is still looping once
     * there is some is stuck. */
    if (input->site != EM_SITE_NONE && em_method_tier(input->method) != EMI_OPTIMIZED &&
        (double)input->backedges < long_loop_trips * (double)input->entries)
        decision.wait = fmax(1, input->heat / 4);
    return decision;
}

static void install(void *context, em_method *method, uint32_t site, void *code)
{
    emi_routine *routine = em_method_handle(method);
    if (site == EM_SITE_NONE) {
        emi_routine_install(routine, code);
        return;
    }
    emi_engine_lock(context, NULL);
    if (site - routine->edge_count < routine->loop_count)
        atomic_store(&routine->loop_entries[site - routine->edge_count], code);
    emi_engine_unlock(context);
}

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name,
                       size_t capacity)
{
    if (kind != EM_VALUE_TARGET)
        return false;
    const emi_routine *routine = emi_routine_at(context, value);
    Dl_info library;
    if (!routine && !(dladdr((void *)value, &library) && (uintptr_t)library.dli_saddr == value &&
                      library.dli_sname))
        return false;
    snprintf(name, capacity, "%s", routine ? routine->symbol->name : library.dli_sname);
    return true;
}

static bool resolve_value(void *context, em_value_kind kind, const char *name, uint64_t *value)
{
    const emi_symbol *symbol = kind == EM_VALUE_TARGET ? emi_symbol_find(context, name) : NULL;
    if (symbol)
        *value = (uintptr_t)symbol->address;
    return symbol;
}

static bool name_site(void *context, const em_method *method, uint32_t key, char *name,
                      size_t capacity)
{
    const emi_routine *routine = em_method_handle(method);
    emi_engine_lock(context, NULL);
    bool known = key < routine->site_count;
    if (known)
        snprintf(name, capacity, "%s", routine->site_names[key]);
    emi_engine_unlock(context);
    return known;
}

emi_routine *emi_routine_create_locked(emi_symbol *symbol, uint8_t *stub)
{
    emi_routine *routine = emi_take(&symbol->engine->pool, emi_routine, 1);
    routine->first_call.run = serve_first_call;
    routine->symbol = symbol;
    symbol->routine = routine;
    emi_stub_init(routine, stub);
    return routine;
}

em_status emi_routine_register(emi_routine *routine)
{
    em_llvm *engine = routine->symbol->engine;
    em_method_desc desc = {.size = sizeof desc,
                           .handle = routine,
                           .name = routine->symbol->name,
                           .module = engine->module};
    return em_method_register(engine->manager, &desc, &routine->method);
}

/* ---- Settings ---- */

static const em_setting settings[] = {
    {"llvm.use_edges", EM_SETTING_SWITCH, "on", 0, 0,
     "Count edges, to lay out branches, choose what to inline and leave out cold code."},
    {"llvm.use_values", EM_SETTING_SWITCH, "on", 0, 0,
     "Profile call targets, divisors and copy lengths, and guard on the likely ones."},
    {"llvm.inline", EM_SETTING_SWITCH, "on", 0, 0, "Inline hot callees."},
    {"llvm.outline", EM_SETTING_SWITCH, "on", 0, 0,
     "Leave cold code out of optimised code, to be compiled if it is ever reached."},
    {"llvm.osr", EM_SETTING_SWITCH, "on", 0, 0, "Move running loops into optimised code."},
    {"llvm.foresight", EM_SETTING_SWITCH, "on", 0, 0,
     "Use a spare core to compile likely callees before their first call."},
};

static int count_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void emi_tiers_read_options(em_llvm *engine)
{
    em_manager *manager = engine->manager;
    em_observer *observer = em_manager_observer(manager);
    bool promotes = em_settings_number(manager, "tier.max") != 0;
    engine->options = (emi_options){
        .edges = em_settings_number(manager, "llvm.use_edges") != 0,
        .values = em_settings_number(manager, "llvm.use_values") != 0,
        .inlining = em_settings_number(manager, "llvm.inline") != 0,
        .outlining = em_settings_number(manager, "llvm.outline") != 0,
        .osr = promotes && em_settings_number(manager, "llvm.osr") != 0,
        .spare_cores = (unsigned)count_cores() - 1,
        .foresight = count_cores() > 1 && em_settings_number(manager, "llvm.foresight") != 0,
        .verify = em_settings_number(manager, "stress") != 0,
        .exact_entries = !promotes,
        .lines = engine->has_debug_info && em_event_on(observer, EM_EVENT_CODE_LOAD),
        .frame_pointers =
            em_sampling_enabled(observer) || em_event_on(observer, EM_EVENT_CODE_LOAD)};
}

em_status emi_tiers_create(em_llvm *engine)
{
    int workers = count_cores() - 1;
    char defaults[160];
    snprintf(defaults, sizeof defaults,
             "threshold.entry=10000,threshold.backedge=20000,threshold.site=20000,scan.budget=0.02,"
             "workers=%d",
             workers < 1              ? 1
             : workers > MOST_WORKERS ? MOST_WORKERS
                                      : workers);
    em_host host = {.size = sizeof host,
                    .context = engine,
                    .settings = defaults,
                    .allocator = &engine->allocator,
                    .install = install,
                    .policy = decide,
                    .name_value = name_value,
                    .name_site = name_site,
                    .resolve_value = resolve_value};
    em_collector_desc edges = {sizeof edges, EM_PROFILE_EDGE, EM_TRIGGER_ASYNC, .name = "edges"};
    em_collector_desc values = {sizeof values, EM_PROFILE_VALUE, EM_TRIGGER_NONE, .name = "values"};
    em_status status = em_manager_create(&host, &engine->manager);
    if (status == EM_OK)
        status = em_settings_define(engine->manager, settings, sizeof settings / sizeof *settings);
    if (status == EM_OK)
        status = em_collector_create(engine->manager, &edges, &engine->edges);
    if (status == EM_OK)
        status = em_collector_create(engine->manager, &values, &engine->values);

    const em_jit_desc jits[EMI_TIERS] = {{sizeof *jits, "baseline", engine, compile_baseline,
                                          .generates = {engine->edges, engine->values}},
                                         {sizeof *jits, "optimizing", engine, compile_optimized,
                                          .uses = {engine->edges, engine->values}, .osr = true}};
    for (size_t tier = 0; tier < EMI_TIERS && status == EM_OK; tier++)
        status = em_jit_register(engine->manager, &jits[tier], &engine->jits[tier]);
    return status == EM_OK ? em_module_register(engine->manager, "llvm", engine, &engine->module)
                           : status;
}
