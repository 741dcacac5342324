/* A modelled runtime whose optimised code is watched. Its clock is fake and its streams are seeded.
 *
 * Each function branches, calls its callee on the first arm, and then loops over a value site:
 *
 *     0 -> 1 (calls) -> 3 -> 3 (the loop, and the value site) -> 4
 *       -> 2 ---------^
 */
#ifndef TESTS_EM_WATCHED_HOST_H
#define TESTS_EM_WATCHED_HOST_H

#include <em/em.h>

#include "base/arith.h"
#include "tests/support/check.h"
#include "tests/support/test_allocator.h"

#include <stdlib.h>

enum { TAKEN, NOT_TAKEN, JOIN_1, JOIN_2, LOOP, LOOP_EXIT, EDGES };
enum { CALL_BLOCK = 1, LOOP_BLOCK = 3, BLOCKS = 5, VALUE_SITE = 0, FIRST_CHECK = 50 };
enum { MS = 1000000, UNITS_PER_MS = 500 };

typedef struct behaviour {
    double taken;   /* the chance of the first arm */
    uint32_t trips; /* backedges in each call */
    uint64_t value;
    double other_values; /* the chance of one of a hundred others instead */
} behaviour;

typedef struct code {
    em_counter *poll, *loop_poll, *guard;
    em_counter *checks[2]; /* guards that have no value site */
    uint64_t guarded_value;
    uint64_t is_off; /* the switch of `poll` */
    uint32_t version;
    double taken, trips, callee_taken; /* in the profiles that it was compiled from */
} code;

typedef struct function {
    em_method *method;
    em_profile *edges, *values;
    struct function *callee; /* which its code inlines */
    behaviour does;
    uint64_t entries, counts[EDGES]; /* the truth */
    uint64_t polls, bursts, leaves;
    int compiles;
    code *frame; /* that its endless loop runs in, or NULL in the interpreter */
} function;

typedef struct watched_host {
    em_manager *manager;
    test_allocator allocator;
    em_collector *edges, *values;
    em_jit *compiler;
    uint64_t now_ns, random, compile_ns;
    bool guards, without_polls, switches, failing;
    size_t checks; /* in each version; they are expected to miss, and do miss, these shares: */
    double expected_misses, misses;
    function *changing; /* while it is first compiled, so that it then takes the other arm */
    em_value_kind kind;
    em_method *folded; /* into the first arm of the next function to be added */
    int live_code;
    function functions[2];
} watched_host;

static watched_host host;

/* What start_host() has to know. */
static struct {
    bool targets_are_methods, values_move, optimised_code_counts;
} traits;

static inline bool chance(double share)
{
    return (double)(emi_random(&host.random) >> 11) * 0x1p-53 < share;
}

static inline double share_taken(const em_snapshot *profile)
{
    double taken = (double)em_snapshot_edge(profile, TAKEN)->count;
    return taken > 0 ? taken / (taken + (double)em_snapshot_edge(profile, NOT_TAKEN)->count) : 0;
}

static inline void add_guard(em_job *job, code *made)
{
    const em_value_counts *seen = em_snapshot_value(em_job_snapshot(job), VALUE_SITE);
    if (!host.guards || !em_advise_guards(seen) || !em_job_may_speculate(job, VALUE_SITE))
        return;
    made->guarded_value = seen->top[0].value;
    made->guard = em_job_guard(job, EM_COPY_ROOT, EM_SITE_NONE, VALUE_SITE,
                               1 - (double)seen->top[0].count / (double)seen->total);
}

static inline void call(function *f, bool inlined);

static inline void *compile(void *context, em_job *job)
{
    (void)context;
    function *f = em_method_handle(em_job_method(job));
    const em_snapshot *profile = em_job_snapshot(job);
    f->compiles++;
    host.now_ns += host.compile_ns;
    if (host.failing || !profile)
        return NULL;
    code *made = calloc(1, sizeof *made);
    CHECK(made);
    if (f == host.changing && f->compiles == 1) {
        f->does.taken = 1 - f->does.taken;
        for (int i = 0; i < 100 * UNITS_PER_MS; i++)
            call(f, false);
    }
    add_guard(job, made);
    for (uint32_t i = 0; i < host.checks && em_job_may_speculate(job, FIRST_CHECK + i); i++)
        made->checks[i] =
            em_job_guard(job, EM_COPY_ROOT, EM_SITE_NONE, FIRST_CHECK + i, host.expected_misses);
    made->version = em_job_version(job);
    made->taken = share_taken(profile);
    made->trips = (double)em_snapshot_edge(profile, LOOP)->count /
                  (double)emi_max(em_snapshot_entries(profile), 1);
    if (!host.without_polls) {
        made->poll = em_job_poll(job, em_job_site(job), 1);
        made->loop_poll = em_job_poll(job, LOOP, 1);
    }
    if (host.switches)
        CHECK(em_job_poll_switch(job, &made->is_off, true));
    em_snapshot *callee;
    if (f->callee && em_jit_snapshot(em_job_jit(job), f->callee->method, &callee) == EM_OK) {
        made->callee_taken = share_taken(callee);
        em_snapshot_release(callee);
        em_job_inlined(job, EM_COPY_ROOT, CALL_BLOCK, f->callee->method, 1);
    }
    host.live_code++;
    return made;
}

static inline void discard(void *context, em_method *method, void *made)
{
    (void)context, (void)method;
    host.live_code--;
    free(made);
}

static inline uint64_t read_clock(void *context)
{
    (void)context;
    return host.now_ns;
}

static inline bool name_value(void *context, em_value_kind kind, uint64_t value, char *name,
                              size_t capacity)
{
    (void)context, (void)kind;
    em_stats stats = {.size = sizeof stats};
    CHECK_OK(em_manager_stats(host.manager, &stats)); /* no lock is held */
    return snprintf(name, capacity, "target%" PRIu64, value) > 0;
}

static inline void start_host(const char *settings, uint64_t seed)
{
    host = (watched_host){.random = seed};
    test_allocator_init(&host.allocator, 0);
    em_host desc = {.allocator = &host.allocator.hook,
                    .size = sizeof desc,
                    .settings = settings,
                    .now_ns = read_clock,
                    .name_value = traits.targets_are_methods ? NULL : name_value,
                    .names_any_time = !traits.values_move};
    em_collector_desc edges = {.size = sizeof edges, .type = EM_PROFILE_EDGE};
    em_collector_desc values = {.size = sizeof values, .type = EM_PROFILE_VALUE};
    edges.entry_threshold = 1000; /* so that the first compile comes at a known point */
    edges.backedge_threshold = edges.site_threshold = 100000;
    CHECK_OK(em_manager_create(&desc, &host.manager));
    CHECK_OK(em_collector_create(host.manager, &edges, &host.edges));
    CHECK_OK(em_collector_create(host.manager, &values, &host.values));
    em_jit_desc lower = {.size = sizeof lower, .generates = {host.edges, host.values}};
    em_jit_desc upper = {.size = sizeof upper, .compile = compile, .discard = discard, .osr = true};
    upper.generates[0] = traits.optimised_code_counts ? host.edges : NULL;
    CHECK_OK(em_jit_register(host.manager, &lower, NULL));
    CHECK_OK(em_jit_register(host.manager, &upper, &host.compiler));
}

static inline void stop_host(void)
{
    em_manager_destroy(host.manager);
    CHECK(host.live_code == 0 && host.allocator.live == 0);
}

static inline function *add_function(const char *name, behaviour does)
{
    static const uint32_t loop = LOOP;
    static const uint32_t ends[EDGES][2] = {{0, 1}, {0, 2}, {1, 3}, {2, 3}, {3, 3}, {3, 4}};
    em_flow_edge graph[EDGES];
    for (size_t i = 0; i < EDGES; i++)
        graph[i] = (em_flow_edge){ends[i][0], ends[i][1], 1, EM_FLOW_COUNTED};
    function *f = &host.functions[host.functions[0].method != NULL];
    em_method_desc desc = {.size = sizeof desc, .handle = f, .name = name};
    em_edge_desc edges = {sizeof edges,    .count = EDGES, .site_keys = &loop,
                          .site_count = 1, .edges = graph, .block_count = BLOCKS};
    em_value_desc values = {sizeof values, .count = 1, .kind = host.kind};
    em_fold fold = {CALL_BLOCK, host.folded};
    edges.folds = &fold;
    edges.fold_count = host.folded != NULL;
    f->does = does;
    CHECK_OK(em_method_register(host.manager, &desc, &f->method));
    CHECK_OK(em_edge_create(host.edges, f->method, &edges, &f->edges));
    CHECK_OK(em_value_create(host.values, f->method, &values, &f->values));
    return f;
}

/* Returns the code that the loop's site offers, if `running` is NULL, which is the interpreter. */
static inline code *take_edge(function *f, const code *running, uint32_t edge)
{
    f->counts[edge]++;
    return running ? NULL : em_check(em_profile_counter(f->edges, edge), em_lane_current());
}

static inline void use_value(function *f, const code *running)
{
    uint64_t value = f->does.value;
    if (f->does.other_values > 0 && chance(f->does.other_values))
        value = 1000 + emi_random_below(&host.random, 100);
    if (!running)
        em_record(em_profile_value_site(f->values, VALUE_SITE), em_lane_current(), value);
    else if (running->guard && value != running->guarded_value)
        CHECK(em_poll(running->guard, em_lane_current()) != EM_POLL_BURST);
}

/* Returns the code to go on in. */
static inline code *pass_poll(function *f, code *running, em_counter *poll)
{
    em_poll_action action = poll ? em_poll(poll, em_lane_current()) : EM_POLL_GO_ON;
    f->polls += poll != NULL;
    f->bursts += action == EM_POLL_BURST;
    f->leaves += action == EM_POLL_LEAVE;
    return action == EM_POLL_GO_ON ? running : NULL;
}

static inline void branch(function *f, const code *running)
{
    bool taken = chance(f->does.taken);
    take_edge(f, running, taken ? TAKEN : NOT_TAKEN);
    if (taken && f->callee)
        call(f->callee, running != NULL);
    take_edge(f, running, taken ? JOIN_1 : JOIN_2);
}

static inline void call(function *f, bool inlined)
{
    static code inlined_copy;
    code *running = inlined ? &inlined_copy : em_method_entry(f->method);
    running = pass_poll(f, running, running && !running->is_off ? running->poll : NULL);
    f->entries++;
    if (!running)
        em_check(em_profile_entry(f->edges), em_lane_current());
    branch(f, running);
    use_value(f, running);
    for (uint32_t trip = 0; !running && trip < f->does.trips; trip++)
        take_edge(f, running, LOOP);
    f->counts[LOOP] += running ? f->does.trips : 0;
    take_edge(f, running, LOOP_EXIT);
}

/* One iteration of a frame that never leaves the loop. */
static inline void iterate(function *f, bool unused)
{
    (void)unused;
    f->frame = pass_poll(f, f->frame, f->frame ? f->frame->loop_poll : NULL);
    use_value(f, f->frame);
    code *offered = take_edge(f, f->frame, LOOP);
    f->frame = f->frame ? f->frame : offered;
}

static inline void run(function *f, void (*unit)(function *f, bool inlined), uint64_t ms)
{
    while (ms--) {
        for (int i = 0; i < UNITS_PER_MS; i++)
            unit(f, false);
        host.now_ns += MS;
        em_method_add_time(f->method, em_method_tier(f->method), MS, 0);
        em_manager_poll(host.manager, SIZE_MAX);
    }
}

static inline const code *entry_of(const function *f)
{
    return em_method_entry(f->method);
}

static inline const char *last_reason(const function *f)
{
    static em_history history[EM_MAX_HISTORY];
    return history[em_method_history(f->method, history) - 1].reason;
}

#endif
