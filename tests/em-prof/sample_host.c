#include "tests/em-prof/sample_host.h"

#include <stdio.h>
#include <stdlib.h>

em_manager *manager;
em_collector *edges;
uint64_t now_ns = 1, compile_ns = 2 * MILLISECOND;
const char *site_name = "call";
uint32_t edge_checksum;
void (*in_compile)(em_job *job);
const em_fold *folded;

static em_collector *values;
static const char *refusal; /* the next compile fails for this reason */
static em_failure refusal_kind;

void check(em_status status)
{
    if (status != EM_OK) {
        fprintf(stderr, "sample: %s\n", em_last_error());
        exit(1);
    }
}

/* The host. A target, or a subject of the access log, is the address of its own name. */

static uint64_t read_clock(void *context)
{
    (void)context;
    return now_ns;
}

static bool name_value(void *context, em_value_kind kind, uint64_t value, char *name, size_t room)
{
    (void)context, (void)kind;
    return snprintf(name, room, "%s", (const char *)(uintptr_t)value) >= 0;
}

static bool name_site(void *context, const em_method *method, uint32_t key, char *name, size_t room)
{
    (void)context, (void)method;
    return key == 0 && snprintf(name, room, "%s", site_name) >= 0;
}

static em_access_naming name_subject(void *context, const void *subject, char *name, size_t room)
{
    (void)context;
    snprintf(name, room, "%s", (const char *)subject);
    return EM_ACCESS_NAMED;
}

static void *compile(void *context, em_job *job)
{
    (void)context;
    const char *reason = refusal;
    refusal = NULL;
    now_ns += compile_ns;
    if (in_compile)
        in_compile(job);
    return reason ? em_job_fail(job, refusal_kind, reason) : &manager;
}

void start(void)
{
    check(em_manager_create(&(em_host){.size = sizeof(em_host),
                                       .now_ns = read_clock,
                                       .name_value = name_value,
                                       .name_site = name_site},
                            &manager));
    em_collector_desc desc = {.size = sizeof desc, .type = EM_PROFILE_EDGE};
    check(em_collector_create(manager, &desc, &edges));
    desc.type = EM_PROFILE_VALUE;
    check(em_collector_create(manager, &desc, &values));
    check(em_jit_register(
        manager, &(em_jit_desc){.size = sizeof(em_jit_desc), .generates = {edges, values}}, NULL));
    check(em_jit_register(
        manager, &(em_jit_desc){.size = sizeof(em_jit_desc), .compile = compile, .osr = true},
        NULL));
}

em_module *add_module(const char *name)
{
    em_module *module;
    check(em_module_register(manager, name, NULL, &module));
    return module;
}

em_method *add_method(em_module *module, const char *name, uint32_t checksum)
{
    static uintptr_t handles;
    em_method *method;
    check(em_method_register(
        manager,
        &(em_method_desc){sizeof(em_method_desc), (void *)++handles, name, module, 40, checksum},
        &method));
    check(em_method_prepare(method, NULL));
    return method;
}

void add_loop(em_method *method, const char *file, uint32_t first_line, uint32_t diamonds,
              uint64_t entries, uint64_t left, uint64_t right)
{
    enum { MOST = 64 };
    em_flow_edge graph[MOST] = {{.from = 0, .to = 1}, {.from = 1, .to = 2}, {.from = 1, .to = 3}};
    uint64_t counts[MOST] = {entries, entries, left + right};
    uint32_t lines[MOST], count = 3, blocks = 3 + 3 * diamonds;
    for (uint32_t head = 3; head < blocks; head += 3) {
        for (uint32_t arm = 1; arm <= 2; arm++) {
            counts[count] = counts[count + 1] = arm == 1 ? left : right;
            graph[count++] = (em_flow_edge){.from = head, .to = head + arm};
            graph[count++] =
                (em_flow_edge){.from = head + arm, .to = head + 3 < blocks ? head + 3 : 1};
        }
    }
    for (uint32_t i = 0; i < blocks; i++)
        lines[i] = first_line + i;
    em_profile *profile;
    check(em_edge_create(edges, method,
                         &(em_edge_desc){.size = sizeof(em_edge_desc),
                                         .count = count,
                                         .checksum = edge_checksum,
                                         .site_keys = &(uint32_t){4},
                                         .site_count = 1,
                                         .edges = graph,
                                         .block_count = blocks,
                                         .lists_every_exit = true,
                                         .folds = folded,
                                         .fold_count = folded ? 2 : 0,
                                         .file = file,
                                         .lines = file ? lines : NULL},
                         &profile));
    *em_profile_entry(profile) = entries;
    for (uint32_t key = 0; key < count; key++) {
        em_counter *counter = em_profile_counter(profile, key);
        if (counter)
            *counter = counts[key];
    }
}

em_profile *add_sites(em_method *method)
{
    static const em_value_kind kinds[] = {EM_VALUE_TARGET, EM_VALUE_TARGET, EM_VALUE_INTEGER,
                                          EM_VALUE_OBJECT};
    em_profile *profile;
    check(em_value_create(
        values, method,
        &(em_value_desc){.size = sizeof(em_value_desc), .count = LENGTH(kinds), .kinds = kinds},
        &profile));
    return profile;
}

void record(em_profile *sites, uint32_t key, uintptr_t value, uint64_t times)
{
    while (times--)
        em_record(em_profile_value_site(sites, key), EM_LANE_SHARED, value);
}

void promote(em_method *method)
{
    now_ns += compile_ns / 2;
    check(em_method_request(method, 1, EM_URGENCY_NOW));
}

void fail_to_promote(em_method *method, em_failure kind, const char *reason)
{
    refusal = reason;
    refusal_kind = kind;
    if (em_method_request(method, 1, EM_URGENCY_NOW) == EM_OK)
        abort();
}

void log_accesses(const char *name, const char *const *subjects, size_t count)
{
    em_access_kind *kind;
    check(em_access_declare(
        manager, &(em_access_desc){sizeof(em_access_desc), name, NULL, name_subject}, &kind));
    em_access_enable(kind, true);
    for (size_t i = 0; i < count; i++)
        em_access_log(kind, subjects[i], EM_ACCESS_READ);
}

void spend(em_method *method, uint32_t tier, uint64_t milliseconds)
{
    now_ns += milliseconds * MILLISECOND;
    em_method_add_time(method, tier, milliseconds * MILLISECOND, 0);
}
