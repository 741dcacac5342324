/* A runtime with no code in it: methods are names, running one only fires its probes, and a compile
 * makes a record of what it was asked. Its clock moves only when a test moves it. Any thread may
 * use it. A failure of its own aborts. */
#ifndef TESTS_SUPPORT_MOCK_HOST_H
#define TESTS_SUPPORT_MOCK_HOST_H

#include <em/em.h>

#include <pthread.h>
#include <stdatomic.h>

enum { MOCK_TIERS = 4, MOCK_SITES = 8, MOCK_GUARD = 5, MOCK_LOG = 64 };

#define MOCK_SECOND UINT64_C(1000000000)

typedef struct mock_host mock_host;

typedef struct mock_options {
    const char *settings;
    uint64_t threshold;   /* of entries, backedges and sites; 0 for the settings' */
    em_trigger trigger;   /* NOTIFY unless set, so nothing compiles before mock_settle() */
    uint32_t tiers;       /* 2 unless set */
    bool compiles_tier_0; /* or else it interprets */
    bool osr, side_exits;
    bool reenters;        /* each callback takes the locks of the manager and of its counters */
    int failing_compiles; /* so many fail, or all if it is negative */
    em_failure failure;
    uint64_t compile_ns; /* that each compile moves the clock */
    const em_allocator *allocator;
    em_decision (*policy)(void *host, const em_policy_input *input);

    /* Runs inside each compile, which fails if it returns false. */
    bool (*in_compile)(mock_host *host, em_job *job);
    void *test; /* for that hook */
} mock_options;

/* A method's value site, MOCK_GUARD, is what its code speculates on. */
typedef struct mock_code {
    uint32_t tier, site, version;
    size_t guard_count; /* 0 if it handles every value */
    uint64_t guards[3];
} mock_code;

typedef struct mock_method {
    em_method *method;
    em_profile *counts[MOCK_TIERS]; /* one for each tier but the top, with MOCK_SITES loop sites */
    em_profile *values;
    atomic_int attempts;
    _Atomic(mock_code *) installed; /* as `install` last said */
    _Atomic(mock_code *) installed_at[MOCK_SITES];
    struct mock_method *next;
    char name[32];
} mock_method;

struct mock_host {
    mock_options options;
    em_manager *manager;
    em_collector *counts[MOCK_TIERS], *values;
    em_jit *jits[MOCK_TIERS];
    _Atomic uint64_t now_ns;
    atomic_int failing_compiles;
    atomic_int attempts, live_code, discards, profiles_ready, wakes, live_workers;
    atomic_int events[EM_EVENT_COUNT];
    _Atomic(mock_method *) log[MOCK_LOG]; /* the first compiles, in order */
    _Atomic(mock_method *) methods;
};

mock_host *mock_host_create(const mock_options *options);

/* Checks that every job ended once and that every piece of code came back. */
void mock_host_destroy(mock_host *host);

/* `module` may be NULL. The record lasts as long as the host. */
mock_method *mock_add(mock_host *host, const char *name, uint32_t size, em_module *module);

/* Registers a method in a record of the caller's, or in one that was unloaded. */
void mock_register(mock_host *host, mock_method *method, uint32_t size, em_module *module);

/* These run the method in its present tier. mock_loop() is one frame of tier 0 that spins in loop
 * `site` until it is given code. mock_pass() returns the number of guard misses. */
void mock_call(mock_method *method, uint64_t times);
mock_code *mock_loop(mock_method *method, uint32_t site, uint64_t times);
uint64_t mock_pass(mock_method *method, uint64_t value, uint64_t times);

/* Calls until one more compile has been tried, and returns the number of calls; 0 after `most`. */
uint64_t mock_calls_until_compile(mock_host *host, mock_method *method, uint64_t most);

void *mock_compile(void *context, em_job *job);
void mock_settle(mock_host *host);
em_stats mock_stats(mock_host *host);
em_explanation mock_explain(mock_method *method);

static inline uint32_t mock_tier(const mock_method *method)
{
    return em_method_tier(method->method);
}

static inline mock_code *mock_entry(const mock_method *method)
{
    return (mock_code *)em_method_entry(method->method);
}

#endif
