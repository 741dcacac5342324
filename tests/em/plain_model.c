/* Random operations on many threads, beside workers and a scanner.
 *
 * Each thread has a method of its own, which must behave exactly as a simple model says, though
 * workers race for its jobs. All threads also abuse some shared methods, of which only the
 * invariants can be known. An argument gives the number of rounds. */
#include "base/arith.h"
#include "tests/support/check.h"
#include "tests/support/mock_host.h"

#include <sched.h>

enum { THREADS = 6, SHARED = 4, TIERS = 3, STEPS = 400, GUARDS = 4 };

typedef struct model {
    mock_method *method;
    uint32_t versions[TIERS]; /* of the valid code in each tier, or 0 */
    uint32_t ceiling;
    int compiles;
} model;

typedef struct world {
    mock_host *host;
    pthread_barrier_t barrier;
    _Atomic(mock_method *) shared[SHARED];
    atomic_uint next_seed;
    long rounds;
} world;

static uint32_t model_tier(const model *own)
{
    uint32_t tier = TIERS - 1;
    while (tier != EM_TIER_NONE && !own->versions[tier])
        tier--;
    return tier;
}

static void model_demand(model *own, uint32_t tier, em_status status)
{
    if (model_tier(own) != EM_TIER_NONE && model_tier(own) >= tier) {
        CHECK_OK(status);
    } else if (tier > own->ceiling) {
        CHECK_EQ(status, EM_ERR_STATE);
    } else {
        CHECK_OK(status);
        own->versions[tier] = mock_entry(own->method)->version;
        own->compiles++;
    }
}

static void model_drop_above(model *own, uint32_t tier)
{
    while (++tier < TIERS)
        own->versions[tier] = 0;
}

static void step_own(world *all, model *own, uint64_t *seed)
{
    uint32_t tier = (uint32_t)emi_random_below(seed, TIERS);
    em_method *method = own->method->method;
    switch (emi_random_below(seed, 8)) {
    case 0:
        model_demand(own, 0, em_method_prepare(method, NULL));
        break;
    case 1:
    case 2:
        em_method_request(method, tier, (em_urgency)emi_random_below(seed, EM_URGENCY_NOW + 1));
        model_demand(own, tier, em_method_request(method, tier, EM_URGENCY_NOW));
        break;
    case 3:
        model_drop_above(own, own->ceiling = tier);
        model_demand(own, tier, em_method_force(method, tier));
        break;
    case 4:
        CHECK_OK(em_method_force(method, own->ceiling = EM_TIER_NONE));
        break;
    case 5:
        if (own->versions[tier])
            CHECK(em_method_guard_failed(method, own->versions[tier], tier, 100));
        own->versions[tier] = 0;
        break;
    case 6:
        CHECK_OK(em_method_invalidate(method, EM_VERSION_ALL, EM_SITE_NONE, NULL));
        model_drop_above(own, 0);
        break;
    default:
        if (tier)
            break;
        CHECK_OK(em_method_unload(method));
        CHECK(!em_method_find(all->host->manager, own->method));
        *own = (model){.method = mock_add(all->host, "own", 0, NULL), .ceiling = EM_TIER_NONE};
    }
    const mock_code *code = mock_entry(own->method);
    CHECK_EQ(mock_tier(own->method), model_tier(own));
    CHECK_EQ(code ? code->version : 0, code ? own->versions[code->tier] : 0);
    CHECK_EQ(code ? code->tier : EM_TIER_NONE, model_tier(own));
    CHECK_EQ(own->method->attempts, own->compiles);
}

/* Unlike mock_call(), it tolerates a method that another thread has unloaded. */
static void call_shared(mock_method *shared, uint32_t site)
{
    em_method_prepare(shared->method, NULL);
    for (int call = 0; call < 20; call++) {
        uint32_t tier = mock_tier(shared);
        if (tier < TIERS - 1)
            em_check(em_profile_entry(shared->counts[tier]), em_lane_current());
    }
    const mock_code *code = mock_loop(shared, site, 20);
    CHECK(!code || code->site == site);
}

static void compile_in_a_batch(mock_host *host, em_job *job, bool wanted)
{
    if (job && wanted)
        em_job_finish(job, mock_compile(host, job));
    else
        em_job_put_back(job);
}

static bool explain_one(void *left, em_method *method)
{
    CHECK_OK(em_method_explain(method, &(em_explanation){.size = sizeof(em_explanation)}));
    return (*(uint32_t *)left)-- > 0;
}

static void step_shared(world *all, uint64_t *seed)
{
    em_manager *manager = all->host->manager;
    _Atomic(mock_method *) *slot = &all->shared[emi_random_below(seed, SHARED)];
    mock_method *shared = *slot;
    const mock_code *code = mock_entry(shared);
    uint32_t pick = (uint32_t)emi_random_below(seed, GUARDS);
    switch (emi_random_below(seed, 22)) {
    case 0:
        em_method_guard_failed(shared->method, code ? code->version : 1, pick, 60);
        break;
    case 1:
        CHECK_OK(em_method_invalidate(shared->method, EM_VERSION_ALL, pick, NULL));
        break;
    case 2:
        em_method_request(shared->method, 1 + pick % 2, (em_urgency)(pick % 3));
        break;
    case 3:
        compile_in_a_batch(all->host, em_job_take(shared->method, pick), emi_random(seed) % 2);
        break;
    case 4:
        compile_in_a_batch(all->host, em_job_take_next(all->host->jits[1]), pick);
        break;
    case 5:
        em_manager_pause(manager);
        em_manager_poll(manager, pick);
        em_manager_resume(manager);
        break;
    case 6:
        em_manager_poll(manager, pick);
        break;
    case 7:
        em_method_force(shared->method, pick ? EM_TIER_NONE : 0);
        break;
    case 8:
        em_method_unload(atomic_exchange(slot, mock_add(all->host, "shared", 0, NULL))->method);
        break;
    case 9:
        CHECK(mock_explain(shared).text[0]);
        em_method_heat(shared->method, 10);
        all->host->now_ns += MOCK_SECOND;
        break;
    case 10:
        CHECK_OK(em_settings_set(manager, pick ? "workers=2" : "workers=1"));
        break;
    case 11:
        CHECK_OK(em_settings_set(manager, pick ? "stress=off" : "stress=on"));
        break;
    case 12:
        CHECK_OK(em_method_each(manager, explain_one, &pick));
        break;
    default:
        call_shared(shared, pick);
    }
}

static bool fail_some_shared(mock_host *host, em_job *job)
{
    sched_yield();
    if (em_method_name(em_job_method(job))[0] != 's' || em_job_tier(job) == 0)
        return true;
    uint64_t draw = emi_mix((uint64_t)host->attempts) % 16;
    if (draw <= EM_FAILURE_NO_SPACE)
        em_job_fail(job, (em_failure)draw, NULL);
    return draw > EM_FAILURE_NO_SPACE;
}

static void check_at_rest(world *all)
{
    em_manager_pause(all->host->manager);
    mock_settle(all->host);
    for (int i = 0; i < SHARED; i++) {
        const mock_method *shared = all->shared[i];
        const mock_code *code = mock_entry(shared);
        CHECK(shared->installed == code);
        CHECK_EQ(code ? code->tier : EM_TIER_NONE, mock_tier(shared));
        for (uint32_t site = 0; site < GUARDS; site++)
            CHECK(shared->installed_at[site] == em_method_site_entry(shared->method, site));
    }
    em_manager_resume(all->host->manager);
}

/* Between rounds no thread holds a handle or runs code, so what was unloaded can be reclaimed,
 * while the next round runs. */
static void *run_rounds(void *argument)
{
    world *all = argument;
    uint64_t seed = all->next_seed++;
    bool leads = seed == 0;
    model own = {.method = mock_add(all->host, "own", 0, NULL), .ceiling = EM_TIER_NONE};
    for (long round = 0; round < all->rounds; round++) {
        for (int step = 0; step < STEPS; step++) {
            step_own(all, &own, &seed);
            step_shared(all, &seed);
        }
        pthread_barrier_wait(&all->barrier);
        uint64_t mark = em_manager_mark(all->host->manager);
        if (leads && round % 2)
            check_at_rest(all);
        pthread_barrier_wait(&all->barrier);
        if (leads)
            em_manager_reclaim(all->host->manager, mark);
    }
    return NULL;
}

int main(int count, char **arguments)
{
    for (em_trigger trigger = EM_TRIGGER_NOTIFY; trigger <= EM_TRIGGER_ASYNC; trigger++) {
        world all = {.rounds = count > 1 ? strtol(arguments[1], NULL, 10) : 4};
        all.host = mock_host_create(&(mock_options){
            .settings = "workers=2, queue.limit=3, decay=1h, deopt.forgive=1s, scan.budget=0.5",
            .threshold = 8,
            .trigger = trigger,
            .tiers = TIERS,
            .compiles_tier_0 = true,
            .osr = true,
            .in_compile = fail_some_shared});
        for (int i = 0; i < SHARED; i++)
            all.shared[i] = mock_add(all.host, "shared", 0, NULL);
        pthread_t threads[THREADS];
        pthread_barrier_init(&all.barrier, NULL, THREADS);
        for (int i = 0; i < THREADS; i++)
            CHECK_EQ(pthread_create(&threads[i], NULL, run_rounds, &all), 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        pthread_barrier_destroy(&all.barrier);
        em_stats stats = mock_stats(all.host);
        CHECK(stats.crossings && stats.failed && stats.cancelled && stats.invalidated);
        mock_host_destroy(all.host);
    }
    return 0;
}
