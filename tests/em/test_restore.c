/* What a warm start restores besides counts, and how that ages. Each run loads and saves one file.
 */
#include "tests/support/saved_host.h"

#include <criterion/criterion.h>
#include <unistd.h>

enum { LOOP = 7, OTHER_LOOP = 9, GUARD = 3, THRESHOLD = 1000, LONG = 1000000 };

static struct {
    em_manager *manager;
    em_method *method;
    em_profile *profile;
    unsigned compiles;
    uint32_t version;
    bool speculates;
} run;
static em_method_desc desc = {.size = sizeof desc, .handle = &run, .name = "f", .checksum = 1};

static void *compile(void *context, em_job *job)
{
    run.compiles++;
    run.version = em_job_version(job);
    run.speculates = em_job_may_speculate(job, GUARD);
    return context;
}

static uint64_t stopped_clock(void *context)
{
    (void)context;
    return 1;
}

static void begin(const char *settings, bool with_profile)
{
    em_collector *counts;
    run.compiles = 0;
    CHECK_OK(em_manager_create(
        &(em_host){.size = sizeof(em_host), .settings = settings, .now_ns = stopped_clock},
        &run.manager));
    CHECK_OK(em_collector_create(run.manager,
                                 &(em_collector_desc){.size = sizeof(em_collector_desc),
                                                      .type = EM_PROFILE_ENTRY_BACKEDGE,
                                                      .entry_threshold = THRESHOLD,
                                                      .site_threshold = THRESHOLD},
                                 &counts));
    CHECK_OK(em_jit_register(run.manager, &(em_jit_desc){.size = sizeof(em_jit_desc)}, NULL));
    CHECK_OK(em_jit_register(
        run.manager,
        &(em_jit_desc){
            .size = sizeof(em_jit_desc), .context = &run, .compile = compile, .osr = true},
        NULL));
    if (access(saved_path("file"), F_OK) == 0)
        CHECK_OK(em_manager_load(run.manager, saved_path("file")));
    CHECK_OK(em_method_register(run.manager, &desc, &run.method));
    const uint32_t loops[] = {LOOP, OTHER_LOOP};
    if (with_profile)
        CHECK_OK(em_backedge_create(counts, run.method,
                                    &(em_backedge_desc){sizeof(em_backedge_desc), loops, 2},
                                    &run.profile));
    if (with_profile) /* with ticks, a hot loop makes its method hot, and that job is left waiting
                       */
        em_manager_poll(run.manager, SIZE_MAX);
}

static void end(void)
{
    em_manager_stop(run.manager);
    CHECK_OK(em_manager_save(run.manager, saved_path("file")));
    em_manager_destroy(run.manager);
}

/* Each returns how often it ran before there was code. */
static unsigned loop(uint32_t key, unsigned most)
{
    unsigned iterations = 1;
    em_check(em_profile_entry(run.profile), em_lane_current());
    while (!em_check(em_profile_counter(run.profile, key), em_lane_current()) && iterations < most)
        iterations++;
    return iterations;
}

static unsigned call(void)
{
    unsigned calls = 0;
    for (; !em_method_entry(run.method) && calls < LONG; calls++)
        em_check(em_profile_entry(run.profile), em_lane_current());
    return calls;
}

static unsigned tick(uint32_t site)
{
    unsigned ticks = 1;
    for (int32_t counter = 0; ticks < LONG; ticks++)
        if (em_tick32(&counter, 1) && em_tick32_trip(run.manager, &desc, site, &counter))
            break;
    return ticks;
}

static unsigned deoptimisations(void)
{
    unsigned count = 0;
    for (call(); run.speculates; call())
        count += em_method_guard_failed(run.method, run.version, GUARD, LONG);
    return count;
}

Test(restore, a_hot_loop_is_compiled_at_its_first_iteration_in_every_later_run)
{
    begin("sync=on", true);
    cr_assert_geq(loop(LOOP, LONG), THRESHOLD);
    end();
    for (int i = 0; i < 20; i++) {
        begin("sync=on", true);
        cr_assert_eq(run.compiles, 0);
        cr_assert_eq(loop(LOOP, LONG), 1);
        cr_assert_eq(loop(OTHER_LOOP, 10), 10);
        end();
    }
}

Test(restore, a_loop_that_was_still_waiting_is_restored_too)
{
    begin("", true);
    cr_assert_eq(loop(LOOP, 5 * THRESHOLD), 5 * THRESHOLD);
    end();
    begin("sync=on", true);
    cr_assert_eq(loop(LOOP, LONG), 1);
    end();
}

Test(restore, a_loop_is_not_hurried_once_its_method_has_code)
{
    begin("sync=on", true);
    loop(LOOP, LONG);
    call();
    end();
    begin("sync=on", true);
    cr_assert_not_null(em_method_entry(run.method));
    cr_assert_eq(loop(LOOP, 10), 10);
    cr_assert_lt(loop(LOOP, LONG), 10 * THRESHOLD);
    end();
}

Test(restore, a_ticked_loop_is_compiled_at_its_first_trip)
{
    begin("sync=on", false);
    cr_assert_gt(tick(LOOP), 5 * EM_TICK_TRIP);
    end();
    begin("sync=on", false);
    cr_assert_eq(tick(LOOP), EM_TICK_TRIP);
    end();
}

Test(restore, a_changed_method_inherits_nothing)
{
    begin("sync=on", true);
    loop(LOOP, LONG);
    unsigned cold = deoptimisations();
    end();
    desc.checksum = 2;
    begin("sync=on", true);
    cr_assert_geq(loop(LOOP, LONG), THRESHOLD);
    cr_assert_eq(deoptimisations(), cold);
    end();
}

Test(restore, a_guard_that_failed_is_left_alone_for_32_runs)
{
    begin("sync=on", true);
    cr_assert_gt(deoptimisations(), 1);
    end();
    for (int i = 1; i <= 40; i++) {
        begin("sync=on", true);
        cr_assert_eq(deoptimisations() > 0, i == 33, "run %d", i);
        end();
    }
}

Test(restore, a_method_that_is_never_called_again_ages_out)
{
    begin("sync=on", true);
    call();
    end();
    for (int i = 1; i <= 40; i++) {
        begin("sync=on", true);
        cr_assert(i <= 4 ? run.compiles == 1 : i < 8 || run.compiles == 0, "run %d", i);
        end();
    }
    begin("sync=on", true);
    cr_assert_geq(call(), THRESHOLD);
    end();
}

Test(restore, a_method_that_is_called_in_code_without_probes_never_starts_cold)
{
    for (int with_profile = 0; with_profile < 2; with_profile++) {
        unlink(saved_path("file"));
        unsigned ahead = 0;
        for (int i = 0; i <= 40; i++) {
            begin("sync=on", with_profile);
            em_manager_poll(run.manager, SIZE_MAX);
            ahead += run.compiles;
            unsigned waited = em_method_entry(run.method) ? 0
                              : with_profile              ? call()
                                                          : tick(EM_SITE_NONE);
            cr_assert(i == 0 || waited <= (with_profile ? 1 : EM_TICK_TRIP), "run %d", i);
            end();
        }
        cr_assert(ahead >= 32 && ahead < 40);
    }
}
