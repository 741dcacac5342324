/* Saves profiles with known contents, by driving a real manager on a fake clock.
 *
 *     sample story|later|hostile|huge|untidy|empty FILE
 *     sample nameless|mangled|verdicts|restless|faults|held_up|callers|plan|slow FILE
 *     sample mixed|asleep|recursive|library|crowded FILE
 *     sample timed FILE MILLISECONDS
 *     sample lazy FILE CHECKSUM
 *     sample many FILE METHODS SEED
 */
#include "tests/em-prof/sample_host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Work: dispatch 30 + 3 * 990 = 3000, parse 1500, unstable 300, refused 150, cold 50. Later,
 * dispatch prefers its other target, parse has other code, and fresh takes the place of cold. */
static void tell_story(bool later)
{
    em_module *module = add_module("app");
    em_method *dispatch = add_method(module, "dispatch", 1);
    add_loop(dispatch, "app.c", 10, 1, 10, 900, 90);
    em_profile *sites = add_sites(dispatch);
    record(sites, 0, (uintptr_t)"op_add", later ? 200 : 600);
    record(sites, 0, (uintptr_t)"op_mul", later ? 600 : 200);
    record(sites, 1, (uintptr_t)"trace", 300);
    for (uintptr_t size = 0; size < 500; size++)
        record(sites, 2, size, 1);
    promote(dispatch);

    em_method *parse = add_method(module, "parse", later ? 22 : 2);
    add_loop(parse, "app.c", 20, 1, 100, 400, 0);
    sites = add_sites(parse);
    record(sites, 2, UINTPTR_MAX, 40);
    record(sites, 3, (uintptr_t)"Token", 400);

    em_method *unstable = add_method(module, "unstable", 3);
    fail_to_promote(unstable, EM_FAILURE_PASSING, "out of registers");
    promote(unstable);
    check(em_method_invalidate(unstable, EM_VERSION_ALL, 7, "not a small integer"));
    add_loop(unstable, "app.c", 30, 1, 50, 25, 25);

    em_method *refused = add_method(module, "parse_asm", 4);
    add_loop(refused, "app.c", 40, 1, 50, 0, 0);
    fail_to_promote(refused, EM_FAILURE_UNSUPPORTED, "inline assembly");

    em_profile *bare;
    check(em_edge_create(edges, add_method(module, later ? "fresh" : "cold", 5),
                         &(em_edge_desc){.size = sizeof(em_edge_desc), .count = 2}, &bare));
    *em_profile_entry(bare) = 30;
    *em_profile_counter(bare, 1) = 20;

    add_loop(add_method(module, "unused", 6), "app.c", 50, 1, 0, 0, 0);
    log_accesses("global", (const char *[]){"zebra", "apple", "zebra", "mango"}, 4);
}

static void use_hostile_names(void)
{
    static const char *const names[] = {"</script><script>document.title='pwned'</script>",
                                        "<!--<script>",
                                        "<img src=x onerror=\"document.title='pwned'\">",
                                        "quote\"back\\slash'&amp;",
                                        "two\nlines\r\nend_of_record",
                                        "\033[2J\033]0;title\a\xc2\x9b",
                                        "bad\xff\xc0utf\xed\xa0\x80",
                                        "turn\xe2\x80\xae\xe2\x80\xa8",
                                        "map<int, int>::operator[]",
                                        "# comment",
                                        ":ir",
                                        "$3",
                                        "2",
                                        " ",
                                        "%s%n",
                                        "*) } INCLUDE x",
                                        "** External Symbol **",
                                        "target:7",
                                        "__proto__",
                                        "日本語",
                                        "",
                                        "twin"};
    em_module *module = add_module(names[0]);
    site_name = names[5];
    for (uint32_t i = 0; i < LENGTH(names); i++) {
        em_method *method = add_method(module, names[i], 1);
        add_loop(method, i % 2 ? names[4] : "app.c", 1 + 6 * i, 1, 100 + i, 5, 5);
        record(add_sites(method), 0, (uintptr_t)names[i], 10);
        fail_to_promote(method, EM_FAILURE_UNSUPPORTED, names[i]);
    }
    add_loop(add_method(add_module(names[4]), "twin", 1), "app.c", 200, 2, 1, 1, 1);
    log_accesses(names[5], names, LENGTH(names));
}

static void use_huge_counts(void)
{
    add_loop(add_method(NULL, "full", 1), "app.c", 10, 1, UINT64_MAX, 0, 0);
    add_loop(add_method(NULL, "half", 2), "app.c", 10, 1, UINT64_MAX / 2 + 2, 0, 0);
    add_loop(add_method(NULL, "skewed", 3), "app.c", 20, 1, 1, 9000000000000, 1000000000000);
    add_loop(add_method(NULL, "once", 4), "app.c", 30, 1, 1, 0, 0);
}

/* One file under three spellings. `outer` ran, and has inside it a closure that did not and a part
 * that the compiler split off. */
static void be_untidy(void)
{
    add_loop(add_method(NULL, "outer", 1), "/src/./app.c", 10, 8, 1, 2, 0);
    add_loop(add_method(NULL, "closure", 2), "/src/lib/../app.c", 15, 1, 0, 0, 0);
    add_loop(add_method(NULL, "outer.cold.3", 3), "/src//app.c", 50, 1, 90, 1, 1);
    add_loop(add_method(NULL, "stay.cold.", 4), "/src/app.c", 60, 1, 1, 0, 0);
}

/* As in em-run, the checksum comes with the edges, and the run ends with a compile still queued. */
static void end_while_queued(uint32_t checksum)
{
    edge_checksum = checksum;
    em_method *method = add_method(NULL, "late", 0);
    add_loop(method, "late.c", 10, 1, 1, 5, 5);
    check(em_method_request(method, 1, EM_URGENCY_IDLE));
    method = add_method(NULL, "other", 0);
    add_loop(method, "other.c", 20, 1, 1, 4, 4);
    promote(method); /* at the time when the story compiles `dispatch` */
}

/* The host does not name the one target of a site. */
static void call_the_nameless(void)
{
    record(add_sites(add_method(NULL, "caller", 1)), 0, (uintptr_t)"", 100);
}

static void use_mangled_names(void)
{
    static const char *const names[] = {
        "_ZN3geo4areaEi", "_ZN3geo4areaEd", "_ZN4core3fmt5write17h0123456789abcdefE",
        "_RNvNtCs1234_7mycrate5parse5token",
        ("_ZNSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE9push_"
         "backERKS5_"),
        "_Znot_mangled",
        /* Each argument is a pair of the one before, so this stands for a terabyte. */
        ("_Z1f1PIiiES_IS0_S0_ES_IS1_S1_ES_IS2_S2_ES_IS3_S3_ES_IS4_S4_ES_IS5_S5_ES_IS6_S6_ES_IS7_S7_"
         "E"
         "S_IS8_S8_ES_IS9_S9_ES_ISA_SA_ES_ISB_SB_ES_ISC_SC_ES_ISD_SD_ES_ISE_SE_ES_ISF_SF_E"
         "S_ISG_SG_ES_ISH_SH_ES_ISI_SI_ES_ISJ_SJ_ES_ISK_SK_ES_ISL_SL_ES_ISM_SM_ES_ISN_SN_E"
         "S_ISO_SO_ES_ISP_SP_ES_ISQ_SQ_ES_ISR_SR_ES_ISS_SS_ES_IST_ST_ES_ISU_SU_ES_ISV_SV_E")};
    site_name = "call at shapes.cpp:3";
    for (uint32_t i = 0; i < LENGTH(names); i++) {
        em_method *method = add_method(NULL, names[i], 1);
        add_loop(method, "src/shapes.cpp", 1, 1, 100 - i, 5, 5);
        record(add_sites(method), 0, (uintptr_t)names[0], 100 - i);
    }
}

/* Methods that are easily described wrongly. */
static void invite_wrong_verdicts(void)
{
    em_method *method = add_method(NULL, "spins", 1);
    add_loop(method, "app.c", 10, 1, 1, 1000000, 0);
    em_method_desc same = {.size = sizeof same, .handle = em_method_handle(method)};
    em_tick32_trip(manager, &same, 4, &(int32_t){INT32_MAX});
    em_manager_poll(manager, 1);
    em_method_cool(method); /* withdraws the job for the whole method, which ticks also make */
    method = add_method(NULL, "ahead", 2);
    add_loop(method, "app.c", 20, 1, 0, 0, 0);
    check(em_method_request(method, 1, EM_URGENCY_IDLE));

    method = add_method(NULL, "setter", 4);
    const em_fold folds[] = {{0, add_method(NULL, "getter", 3)}, {0, method}};
    add_loop(method, "app.c", 30, 1, 25, 0, 0);
    folded = folds;
    add_loop(add_method(NULL, "user", 5), "app.c", 40, 1, 75, 0, 0);
    folded = NULL;
}

/* More events than a history keeps, in a method with a graph too large for its frame. */
static void never_settle(void)
{
    em_method *method = add_method(NULL, "restless", 1);
    for (int i = 0; i < 10; i++) {
        promote(method);
        check(em_method_invalidate(method, EM_VERSION_ALL, (uint32_t)i, "guard 9 missed 5%"));
    }
    add_loop(method, "app.c", 10, 12, 1, 900, 0);
}

/* `fill` runs nearly all the blocks, and `chase` takes the time. */
static void chase_pointers(uint64_t milliseconds)
{
    em_method *fill = add_method(NULL, "fill", 1), *chase = add_method(NULL, "chase", 2);
    add_loop(fill, "app.c", 10, 1, 1, 30000000, 0);
    add_loop(chase, "app.c", 20, 1, 1, 1000000, 0);
    spend(fill, 0, 1);
    promote(fill);
    spend(fill, 1, 99);
    spend(chase, 0, milliseconds);
    fail_to_promote(add_method(NULL, "idle", 3), EM_FAILURE_UNSUPPORTED, "it does not matter");
}

static void run_slow_blocks(void)
{
    em_method *misses = add_method(NULL, "misses", 1), *spins = add_method(NULL, "spins", 2);
    add_loop(misses, "app.c", 10, 1, 1, 199999, 0);
    add_loop(spins, "app.c", 20, 1, 1, 20000000, 0);
    spend(misses, 0, 60);
    spend(spins, 0, 40);
}

static void have_four_faults(void)
{
    static const char *const shapes[] = {"a", "b", "c", "d", "e", "f", "g", "h"};
    em_method *method = add_method(NULL, "refused", 1);
    fail_to_promote(method, EM_FAILURE_UNSUPPORTED, "inline assembly");
    spend(method, 0, 400);

    method = add_method(NULL, "fickle", 2);
    for (int i = 0; i < 3; i++) {
        promote(method);
        check(em_method_invalidate(method, EM_VERSION_ALL, 7, "not a small integer"));
    }
    spend(method, 0, 300);

    method = add_method(NULL, "draw", 3);
    add_loop(method, "app.c", 10, 1, 1, 800, 0);
    em_profile *sites = add_sites(method);
    for (size_t i = 0; i < LENGTH(shapes); i++)
        record(sites, 0, (uintptr_t)shapes[i], 100);
    promote(method);
    spend(method, 1, 200);

    method = add_method(NULL, "overlooked", 4);
    add_loop(method, "app.c", 20, 1, 300000, 0, 0);
    spend(method, 0, 100);
}

/* The method with the fault takes less time than the one without. */
static void mix_fault_and_work(void)
{
    em_method *refused = add_method(NULL, "refused", 1), *busy = add_method(NULL, "busy", 2);
    fail_to_promote(refused, EM_FAILURE_UNSUPPORTED, "inline assembly");
    spend(refused, 0, 400);
    promote(busy);
    spend(busy, 1, 600);
}

static void mostly_sleep(void)
{
    mix_fault_and_work();
    now_ns += 9000 * MILLISECOND;
}

static void wait_behind_a_long_compile(void)
{
    em_method *small = add_method(NULL, "small", 1), *huge = add_method(NULL, "huge", 2);
    add_loop(small, "app.c", 10, 1, 1000, 0, 0);
    check(em_method_request(small, 1, EM_URGENCY_IDLE));
    compile_ns = 900 * MILLISECOND;
    check(em_method_request(huge, 1, EM_URGENCY_NOW));
    em_method_add_time(small, 0, compile_ns, 0);
}

static em_method *helper;
static em_counter *guard;

static void inline_and_guard(em_job *job)
{
    check(em_job_inline(job, helper));
    guard = em_job_guard(job, EM_COPY_ROOT, EM_SITE_NONE, 0, 0);
}

/* `apply` calls what it is given, and each of two calls always gives it the same. */
static void share_a_helper(void)
{
    static const char *const callbacks[] = {"add", "multiply"};
    helper = add_method(NULL, "apply", 1);
    em_method *caller = add_method(NULL, "main", 2);
    em_profile *shared = add_sites(helper);
    for (uint32_t i = 0; i < LENGTH(callbacks); i++) {
        em_method *context;
        check(em_method_split(helper, caller, i, (void *)&callbacks[i], &context));
        record(shared, 0, (uintptr_t)callbacks[i], 500);
        record(add_sites(context), 0, (uintptr_t)callbacks[i], 100);
    }
    em_profile *own = add_sites(caller);
    record(own, 0, (uintptr_t)"print", 300);
    record(own, 2, 8, 1);
    record(shared, 2, 8, 2000);
    in_compile = inline_and_guard;
    promote(caller);
    for (int i = 0; i < 3; i++)
        em_poll(guard, em_lane_current());
    spend(caller, 1, 100);
}

static em_method *planned[4]; /* the root, which calls 1 and 3; and 1 calls 2 */

static void follow_plan(em_job *job)
{
    const em_call calls[] = {
        {.key = 0, .line = 13, .count = 1000, .callee = planned[1]},
        {.key = 1, .line = 14, .count = 900, .callee = planned[3], .forbidden = true},
        {.key = 0, .line = 23, .count = 1000, .callee = planned[2]}};
    em_plan *plan;
    check(em_job_plan(job, NULL, &plan));
    for (em_method *wanted; (wanted = em_plan_wanted(plan));) {
        bool root = wanted == planned[0];
        check(em_plan_describe(plan, &(em_body){.size = sizeof(em_body),
                                                .code_size = 10,
                                                .entries = root ? 1 : 1000,
                                                .calls = root ? calls : calls + 2,
                                                .call_count = root ? 2 : wanted == planned[1]}));
    }
    em_plan_destroy(plan);
}

/* Each of the first three runs 3,003 blocks. */
static void inline_by_plan(void)
{
    static const char *const names[] = {"root", "outer", "inner", "refused"};
    for (uint32_t i = 0; i < LENGTH(names); i++) {
        planned[i] = add_method(NULL, names[i], 1);
        add_loop(planned[i], "app.c", 10 + 10 * i, 1, i < 3 ? 1 : 900, i < 3 ? 1000 : 0, 0);
    }
    in_compile = follow_plan;
    promote(planned[0]);
    spend(planned[0], 1, 900);
    in_compile = NULL;
    promote(planned[3]);
    spend(planned[3], 1, 300);
}

/* Each of 40 targets is as common as the next, and `late` has to wait for its compile. */
static void crowd_a_site(void)
{
    static char targets[40][4];
    em_method *method = add_method(NULL, "crowded", 1);
    em_profile *sites = add_sites(method);
    for (size_t i = 0; i < LENGTH(targets); i++) {
        snprintf(targets[i], sizeof targets[i], "f%zu", i);
        record(sites, 0, (uintptr_t)targets[i], 10);
    }
    spend(method, 0, 50);
    method = add_method(NULL, "late", 2);
    compile_ns = 30 * MILLISECOND;
    promote(method);
    em_method_add_time(method, 0, compile_ns, 0);
    spend(method, 1, 70);
}

static void recurse(void)
{
    planned[0] = planned[3] = add_method(NULL, "root", 1);
    planned[1] = add_method(NULL, "outer", 1);
    planned[2] = add_method(NULL, "inner", 1);
    add_loop(planned[0], "app.c", 10, 1, 2000000, 0, 0);
    in_compile = follow_plan;
    promote(planned[0]);
    spend(planned[0], 1, 900);
}

/* The time goes to something that `inner` calls, so its blocks and its caller's seem very slow. */
static void call_a_library(void)
{
    recurse();
    add_loop(planned[2], "app.c", 30, 1, 1000, 0, 0);
    for (int sample = 0; sample < 3; sample++) {
        spend(planned[0], 0, 2000);
        spend(planned[2], 0, 1000);
    }
    spend(planned[1], 0, 1);
}

/* Methods of 7 to 27 edges and 4 value sites, with long-tailed heat. One in 20 is promoted. */
static void make_many(size_t count, unsigned seed)
{
    static const char *const verbs[] = {"parse", "emit", "lookup", "insert", "visit", "flush"};
    static const char *const nouns[] = {"Token", "Frame",   "Shape", "String",
                                        "Array", "Closure", "Map"};
    em_module *modules[] = {add_module("core"), add_module("library")};
    for (size_t i = 0; i < count; i++) {
        char name[64], file[32];
        snprintf(name, sizeof name, "%s%zu_%s_%zu", nouns[i % LENGTH(nouns)], i / 1000,
                 verbs[i % LENGTH(verbs)], i);
        snprintf(file, sizeof file, "/src/unit%zu.c", i / 50);
        em_method *method = add_method(modules[i % 2], name, (uint32_t)i);
        uint64_t heat = 1 + 100000000 / (1 + (uint64_t)rand_r(&seed) % count * 100);
        add_loop(method, file, (uint32_t)(1 + i % 50 * 30), (uint32_t)(1 + i % 6), heat, heat * 3,
                 (uint64_t)rand_r(&seed) % heat);
        em_profile *sites = add_sites(method);
        for (uint32_t event = 0; event < 12; event++) {
            size_t pick = (size_t)rand_r(&seed) % (1 + i % 3);
            record(sites, event % 4, event % 4 == 2 ? 8 * pick : (uintptr_t)nouns[pick], 1);
        }
        compile_ns = (uint64_t)rand_r(&seed) % (4 * MILLISECOND);
        if (i % 20 == 0)
            promote(method);
    }
}

static bool play(const char *name)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenarios[] = {{"hostile", use_hostile_names},
                     {"huge", use_huge_counts},
                     {"untidy", be_untidy},
                     {"nameless", call_the_nameless},
                     {"mangled", use_mangled_names},
                     {"verdicts", invite_wrong_verdicts},
                     {"restless", never_settle},
                     {"faults", have_four_faults},
                     {"held_up", wait_behind_a_long_compile},
                     {"callers", share_a_helper},
                     {"plan", inline_by_plan},
                     {"mixed", mix_fault_and_work},
                     {"asleep", mostly_sleep},
                     {"recursive", recurse},
                     {"library", call_a_library},
                     {"crowded", crowd_a_site},
                     {"slow", run_slow_blocks}};
    size_t i = 0;
    while (i < LENGTH(scenarios) && strcmp(scenarios[i].name, name) != 0)
        i++;
    if (i < LENGTH(scenarios))
        scenarios[i].play();
    return i < LENGTH(scenarios);
}

int main(int argc, char **argv)
{
    const char *scenario = argc > 2 ? argv[1] : "";
    start();
    if (strcmp(scenario, "story") == 0 || strcmp(scenario, "later") == 0)
        tell_story(strcmp(scenario, "later") == 0);
    else if (strcmp(scenario, "timed") == 0 && argc == 4)
        chase_pointers(strtoul(argv[3], NULL, 10));
    else if (strcmp(scenario, "lazy") == 0 && argc == 4)
        end_while_queued((uint32_t)strtoul(argv[3], NULL, 10));
    else if (strcmp(scenario, "many") == 0 && argc == 5)
        make_many(strtoul(argv[3], NULL, 10), (unsigned)strtoul(argv[4], NULL, 10));
    else if (strcmp(scenario, "empty") != 0 && !play(scenario))
        return 2;
    check(em_manager_save(manager, argv[2]));
    em_manager_destroy(manager);
    return 0;
}
