/* Fails each allocation of a method's whole life in turn. The call that meets the failure says so
 * and works when repeated, the method still reaches its tier, and nothing leaks. */
#include "tests/support/check.h"
#include "tests/support/test_allocator.h"

#include <em/em.h>

#define RETRIED(call)                                             \
    do {                                                          \
        em_status first_try = (call);                             \
        if (first_try == EM_ERR_MEMORY)                           \
            first_try = (call);                                   \
        check_equal(first_try, EM_OK, #call, __FILE__, __LINE__); \
    } while (0)

enum { PATIENCE = 10000, LOOP = 3, METHODS = 3 };

static long live_code;

static void *compile(void *context, em_job *job)
{
    (void)context;
    em_job_snapshot(job);
    uint32_t *code = malloc(sizeof *code);
    CHECK(code);
    *code = em_job_version(job);
    live_code++;
    return code;
}

static void discard(void *context, em_method *method, void *code)
{
    (void)context;
    (void)method;
    live_code--;
    free(code);
}

static bool keep_going(void *context, em_method *method)
{
    (void)context;
    return method != NULL;
}

static em_collector *set_up(em_manager *manager)
{
    static const em_setting own = {"vm.name", EM_SETTING_TEXT, "", 0, 0, "A name."};
    em_collector *counts;
    em_jit *jits[2];
    RETRIED(em_settings_define(manager, &own, 1));
    RETRIED(em_settings_set(manager, "threshold.site=20, vm.name=x"));
    RETRIED(em_settings_load(manager, "/dev/null"));
    em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_ENTRY_BACKEDGE};
    RETRIED(em_collector_create(manager, &desc, &counts));
    em_jit_desc jit = {
        .size = sizeof jit, .compile = compile, .discard = discard, .generates = {counts}};
    RETRIED(em_jit_register(manager, &jit, &jits[0]));
    jit.generates[0] = NULL;
    jit.osr = true;
    RETRIED(em_jit_register(manager, &jit, &jits[1]));
    RETRIED(em_chain_add(manager, jits, 2, "+name=f"));
    return counts;
}

static void warm_up(em_manager *manager, em_method *method, const em_profile *profile)
{
    em_counter *loop = em_profile_counter(profile, LOOP);
    int turns = 0;
    while (em_method_tier(method) != 1 || !em_check(loop, em_lane_current())) {
        em_check(em_profile_entry(profile), em_lane_current());
        em_manager_poll(manager, 1);
        CHECK(turns++ < PATIENCE);
    }
}

static void live_a_life(em_manager *manager, em_collector *counts, const em_method_desc *desc)
{
    em_method *method;
    em_profile *profile;
    void *code;
    em_backedge_desc loops = {sizeof loops, &(uint32_t){LOOP}, 1};
    RETRIED(em_method_register(manager, desc, &method));
    RETRIED(em_backedge_create(counts, method, &loops, &profile));
    RETRIED(em_method_prepare(method, &code));
    RETRIED(em_method_invalidate(method, *(uint32_t *)code, EM_SITE_NONE, "first code"));
    RETRIED(em_method_prepare(method, NULL));
    warm_up(manager, method, profile);
    CHECK(em_method_guard_failed(method, *(uint32_t *)em_method_entry(method), 1, 1000));
    warm_up(manager, method, profile);
    RETRIED(em_method_force(method, 0));
    RETRIED(em_method_force(method, EM_TIER_NONE));
    RETRIED(em_method_request(method, 1, EM_URGENCY_IDLE));
    RETRIED(em_method_request(method, 1, EM_URGENCY_NOW));
    RETRIED(em_method_each(manager, keep_going, NULL));
}

static void tick_until_compiled(em_manager *manager)
{
    int32_t ticks = 0;
    em_method_desc desc = {.size = sizeof desc, .handle = &ticks, .name = "f"};
    for (int turns = 0;
         !em_tick32(&ticks, 1) || !em_tick32_trip(manager, &desc, EM_SITE_NONE, &ticks); turns++) {
        em_manager_poll(manager, 1);
        CHECK(turns < PATIENCE);
    }
}

static void outgrow_the_table(em_manager *manager, em_module *module)
{
    static char handles[80];
    for (size_t i = 0; i < sizeof handles; i++) {
        em_method_desc desc = {sizeof desc, &handles[i], "f", module, 0, 0};
        RETRIED(em_method_register(manager, &desc, NULL));
    }
    for (size_t i = 0; i < sizeof handles; i++)
        CHECK(em_method_find(manager, &handles[i]));
    em_method *method = em_method_find(manager, handles);
    em_job *job = em_job_take(method, 0);
    if (job)
        em_job_finish(job, compile(NULL, job));
    RETRIED(em_method_prepare(method, NULL));
}

int main(void)
{
    static char handles[METHODS];
    test_allocator allocator;
    long failing = 0;
    do {
        test_allocator_init(&allocator, ++failing);
        em_host host = {.size = sizeof host,
                        .allocator = &allocator.hook,
                        .settings = "threshold.entry=10, deopt.rate=0"};
        em_manager *manager;
        em_module *module;
        RETRIED(em_manager_create(&host, &manager));
        em_collector *counts = set_up(manager);
        RETRIED(em_module_register(manager, "m", NULL, &module));
        for (int i = 0; i < METHODS; i++)
            live_a_life(manager, counts,
                        &(em_method_desc){sizeof(em_method_desc), &handles[i], "f",
                                          i ? module : NULL, 0, 0});
        tick_until_compiled(manager);
        outgrow_the_table(manager, module);
        CHECK_OK(em_module_unload(module));
        em_manager_reclaim(manager, EM_MARK_NOW);
        em_manager_destroy(manager);
        CHECK_EQ(allocator.live, 0);
        CHECK_EQ(live_code, 0);
    } while (allocator.calls >= failing);
    CHECK(failing > 100);
    return 0;
}
