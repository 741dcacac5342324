/* Two JITs that know only the profile-access table. The first emits machine code that increments
 * the addresses it is given, and the second reads the profile when the manager asks it to compile.
 */
#include "tests/support/check.h"

#include <em/em.h>

#include <string.h>
#include <sys/mman.h>

enum {
    ENTRY_THRESHOLD = 100,
    BACKEDGE_THRESHOLD = 700,
    EDGE_KEY = 31,
    VALUE_KEY = 12,
    CHECKSUM = 77
};

static const EM_ProfileAccessInterface *table;
static EM_Handle em;
static JIT_Handle first_jit, second_jit;
static char methods[4]; /* their addresses are the handles */

/* ---- Generating ---- */

static unsigned char *code_end;

static void put(const void *bytes, size_t count)
{
    memcpy(code_end, bytes, count);
    code_end += count;
}

#ifdef __x86_64__
/* Counts, and tail-calls the callback if the count has reached a threshold other than 0. */
static void put_probe(uint64_t counter, uint32_t threshold, uint64_t callback, uint64_t profile)
{
    put("\x48\xb8", 2), put(&counter, 8); /* mov rax, counter */
    put("\x48\xff\x00", 3);               /* inc qword [rax] */
    if (threshold) {
        put("\x48\x81\x38", 3), put(&threshold, 4); /* cmp qword [rax], threshold */
        put("\x72\x16", 2);                         /* jb done */
        put("\x48\xbf", 2), put(&profile, 8);       /* mov rdi, profile */
        put("\x48\xb8", 2), put(&callback, 8);      /* mov rax, callback */
        put("\xff\xe0", 2);                         /* jmp rax */
    }
    put("\xc3", 1); /* done: ret */
}
#else
static void put_probe(uint64_t counter, uint32_t threshold, uint64_t callback, uint64_t profile)
{
    const uint32_t code[] = {
        0x58000189, /* ldr x9, counter */
        0xf940012a, /* ldr x10, [x9] */
        0x9100054a, /* add x10, x10, 1 */
        0xf900012a, /* str x10, [x9] */
        0x5800014b, /* ldr x11, limit */
        0xeb0b015f, /* cmp x10, x11 */
        0x54000083, /* b.lo done */
        0x58000160, /* ldr x0, profile */
        0x58000110, /* ldr x16, callback */
        0xd61f0200, /* br x16 */
        0xd65f03c0, /* done: ret */
        0,
    };
    const uint64_t literals[] = {counter, threshold ? threshold : UINT64_MAX, callback, profile};
    put(code, sizeof code), put(literals, sizeof literals);
}
#endif

static void run_probe(PC_Handle pc, Method_Profile_Handle profile, void *counter,
                      uint32_t threshold, int times)
{
    enum { PAGE = 4096 };
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED && counter);
    code_end = (unsigned char *)page + 16; /* a sanitizer reads the bytes before a function */
    put_probe((uintptr_t)counter, table->eb_profiler_is_in_sync_mode(pc) ? threshold : 0,
              (uintptr_t)table->eb_profiler_sync_mode_callback, (uintptr_t)profile);
    CHECK_EQ(mprotect(page, PAGE, PROT_READ | PROT_EXEC), 0);
    __builtin___clear_cache(page, page + PAGE);
    while (times-- > 0)
        ((void (*)(void))(uintptr_t)(page + 16))();
    munmap(page, PAGE);
}

static PC_Handle generated(EM_PCTYPE type)
{
    PC_Handle pc = table->get_pc(em, type, first_jit, EM_JIT_PROFILE_ROLE_GEN);
    CHECK_EQ(table->get_pc_type(em, pc), type);
    return pc;
}

/* ---- Using ---- */

static struct {
    int compiles;
    uint64_t entries, backedges, edge_entries, edge, top_value;
} seen;

static Method_Profile_Handle used(EM_PCTYPE type, Method_Handle method)
{
    return table->get_method_profile(
        em, table->get_pc(em, type, second_jit, EM_JIT_PROFILE_ROLE_USE), method);
}

static uint64_t read_counter(const uint64_t *counter)
{
    return counter ? *counter : 0;
}

static void read_profiles(Method_Handle method)
{
    Method_Profile_Handle eb = used(EM_PCTYPE_ENTRY_BACKEDGE, method),
                          edge = used(EM_PCTYPE_EDGE, method);
    seen.entries = read_counter(table->eb_profiler_get_entry_counter_addr(eb));
    seen.backedges = read_counter(table->eb_profiler_get_backedge_counter_addr(eb));
    seen.edge_entries = read_counter(table->edge_profiler_get_entry_counter_addr(edge));
    seen.edge = read_counter(table->edge_profiler_get_counter_addr(edge, EDGE_KEY));
    seen.top_value = table->value_profiler_get_top_value(used(EM_PCTYPE_VALUE, method), VALUE_KEY);
}

/* ---- The host ---- */

static void *compile(void *context, em_job *job)
{
    (void)context;
    seen.compiles++;
    read_profiles(em_method_handle(em_job_method(job)));
    return &seen;
}

static void start_host(em_trigger trigger)
{
    em_host host = {.size = sizeof host, .settings = "decay=0"};
    em_jit_desc first = {.size = sizeof first},
                second = {.size = sizeof second, .compile = compile};
    CHECK_OK(em_manager_create(&host, &em));
    for (em_profile_type type = EM_PROFILE_ENTRY_BACKEDGE; type <= EM_PROFILE_VALUE; type++) {
        em_collector_desc desc = {.size = sizeof desc,
                                  .type = type,
                                  .trigger = trigger,
                                  .entry_threshold = ENTRY_THRESHOLD,
                                  .backedge_threshold = BACKEDGE_THRESHOLD};
        CHECK_OK(em_collector_create(em, &desc, &first.generates[type - 1]));
        second.uses[type - 1] = first.generates[type - 1];
    }
    CHECK_OK(em_jit_register(em, &first, &first_jit));
    CHECK_OK(em_jit_register(em, &second, &second_jit));
}

/* ---- The tests ---- */

static void compiles_at(PC_Handle pc, Method_Profile_Handle profile, void *counter,
                        uint32_t threshold)
{
    int steps[] = {(int)threshold - 1, 1, 500};
    seen.compiles = 0;
    for (int step = 0; step < 3; step++) {
        run_probe(pc, profile, counter, threshold, steps[step]);
        if (!table->eb_profiler_is_in_sync_mode(pc))
            CHECK_OK(em_manager_wait(em, EM_FOREVER));
        CHECK_EQ(seen.compiles, step > 0);
    }
}

static void generated_code_gets_its_method_compiled(em_trigger trigger)
{
    start_host(trigger);
    PC_Handle eb = generated(EM_PCTYPE_ENTRY_BACKEDGE), edge = generated(EM_PCTYPE_EDGE);
    CHECK_EQ(table->eb_profiler_is_in_sync_mode(eb), trigger == EM_TRIGGER_SYNC);
    uint32_t keys[] = {EDGE_KEY, VALUE_KEY};

    Method_Profile_Handle values =
        table->value_profiler_create_profile(generated(EM_PCTYPE_VALUE), &methods[0], 2, keys);
    for (uintptr_t i = 0; i < 30; i++)
        table->value_profiler_add_value(values, VALUE_KEY, i % 3 ? 0x5000 : i);
    Method_Profile_Handle profile = table->eb_profiler_create_profile(eb, &methods[0]);
    compiles_at(eb, profile, table->eb_profiler_get_entry_counter_addr(profile),
                table->eb_profiler_get_entry_threshold(eb));
    CHECK(seen.entries == ENTRY_THRESHOLD && seen.backedges == 0 && seen.top_value == 0x5000);

    profile = table->eb_profiler_create_profile(eb, &methods[1]);
    compiles_at(eb, profile, table->eb_profiler_get_backedge_counter_addr(profile),
                table->eb_profiler_get_backedge_threshold(eb));
    CHECK(seen.entries == 0 && seen.backedges == BACKEDGE_THRESHOLD);

    profile = table->edge_profiler_create_profile(edge, &methods[2], 2, keys, CHECKSUM);
    CHECK_EQ(table->edge_profiler_get_num_counters(profile), 2);
    CHECK_EQ(table->edge_profiler_get_checksum(profile), CHECKSUM);
    compiles_at(edge, profile, table->edge_profiler_get_entry_counter_addr(profile),
                table->edge_profiler_get_entry_threshold(edge));
    CHECK(seen.edge_entries == ENTRY_THRESHOLD && seen.edge == 0);

    profile = table->edge_profiler_create_profile(edge, &methods[3], 2, keys, CHECKSUM);
    compiles_at(edge, profile, table->edge_profiler_get_counter_addr(profile, EDGE_KEY),
                table->edge_profiler_get_backedge_threshold(edge));
    CHECK_EQ(seen.edge, BACKEDGE_THRESHOLD);

    char text[2048] = "";
    FILE *stream = fmemopen(text, sizeof text, "w");
    table->value_profiler_dump_values(values, stream);
    fclose(stream);
    char head[80];
    snprintf(head, sizeof head, "method %p site 12: 30 events\n   66.7%%", (void *)methods);
    CHECK(strstr(text, head) && strstr(text, "20  0x5000\n"));
    em_manager_destroy(em);
}

static void a_reader_sees_what_lanes_and_a_spanning_tree_counted(void)
{
    start_host(EM_TRIGGER_NONE);
    em_profile *eb =
                   table->eb_profiler_create_profile(generated(EM_PCTYPE_ENTRY_BACKEDGE), methods),
               *edge;
    uint32_t keys[] = {EDGE_KEY, 5};
    em_flow_edge arms[] = {{0, 1, 9, EM_FLOW_ANY}, {0, 1, 1, EM_FLOW_ANY}};
    em_edge_desc desc = {.size = sizeof desc,
                         .keys = keys,
                         .count = 2,
                         .edges = arms,
                         .block_count = 2,
                         .lists_every_exit = true};
    CHECK_OK(em_edge_create(generated(EM_PCTYPE_EDGE), em_method_find(em, methods), &desc, &edge));
    for (uint64_t round = 1; round <= 2; round++) {
        em_count_by(em_profile_entry(eb), EM_LANE_SHARED, 3);
        em_count_by(em_profile_entry(eb), em_lane_current(), 7);
        em_count_by(em_profile_entry(edge), em_lane_current(), 10);
        em_count_by(em_profile_counter(edge, 5), em_lane_current(), 4);
        read_profiles(methods);
        CHECK(seen.entries == 10 * round && seen.edge_entries == 10 * round &&
              seen.edge == 6 * round);
        CHECK_EQ(em_counter_total(em_profile_entry(eb)), 10 * round);
    }
    em_manager_destroy(em);
}

/* Adding a value has a path of its own for keys from 0 up, for the first few others, and for the
 * rest. */
static void each_key_gets_its_own_values(void)
{
    enum { MOST = 5000 };
    static const uint32_t counts[] = {1, 2, 3, 4, 5, MOST};
    static uint32_t keys[MOST];
    for (uint32_t step = 1; step <= 3; step += 2) {
        for (size_t c = 0; c < sizeof counts / sizeof *counts; c++) {
            start_host(EM_TRIGGER_NONE);
            uint32_t count = counts[c];
            for (uint32_t i = 0; i < count; i++)
                keys[i] = i * step + step / 2;
            Method_Profile_Handle values = table->value_profiler_create_profile(
                generated(EM_PCTYPE_VALUE), methods, count, keys);
            for (uint32_t key = 0; key < count * step + 2; key++)
                table->value_profiler_add_value(values, key, key + 100);
            em_snapshot *snapshot;
            CHECK_OK(em_snapshot_take(em_method_find(em, methods), &snapshot));
            for (uint32_t i = 0; i < count; i++) {
                CHECK_EQ(table->value_profiler_get_top_value(values, keys[i]), keys[i] + 100);
                CHECK_EQ(em_snapshot_value(snapshot, keys[i])->total, 1);
            }
            em_snapshot_release(snapshot);
            em_manager_destroy(em);
        }
    }
}

static void bad_input_gives_null_or_zero(void)
{
    start_host(EM_TRIGGER_SYNC);
    PC_Handle eb = generated(EM_PCTYPE_ENTRY_BACKEDGE), edge = generated(EM_PCTYPE_EDGE),
              value = generated(EM_PCTYPE_VALUE);
    uint32_t keys[] = {4, 9, 4};
    CHECK_EQ(table->get_pc_type(NULL, NULL), EM_PCTYPE_NONE);
    CHECK(strstr(em_last_error(), "NULL"));
    CHECK(!table->get_pc(em, EM_PCTYPE_EDGE, second_jit, EM_JIT_PROFILE_ROLE_GEN));
    CHECK(!table->get_pc(em, EM_PCTYPE_EDGE, NULL, EM_JIT_PROFILE_ROLE_GEN));
    CHECK(!table->get_pc(em, EM_PCTYPE_NONE, first_jit, EM_JIT_PROFILE_ROLE_GEN));
    CHECK(!table->get_method_profile(em, eb, methods) &&
          !table->get_method_profile(NULL, NULL, NULL));
    CHECK(!table->eb_profiler_create_profile(edge, methods) &&
          !table->eb_profiler_create_profile(NULL, methods));
    CHECK(!table->eb_profiler_create_profile(eb, NULL));
    CHECK(!table->edge_profiler_create_profile(edge, methods, 3, keys, 0));
    CHECK(!table->value_profiler_create_profile(value, methods, 3, keys));

    Method_Profile_Handle ebs = table->eb_profiler_create_profile(eb, methods);
    Method_Profile_Handle edges = table->edge_profiler_create_profile(edge, methods, 2, keys, 1);
    Method_Profile_Handle values = table->value_profiler_create_profile(value, methods, 2, keys);
    CHECK(ebs && edges && values && !table->eb_profiler_create_profile(eb, methods));
    CHECK(!table->edge_profiler_get_counter_addr(edges, 5));
    table->value_profiler_add_value(values, 5, 1);
    table->value_profiler_dump_values(values, NULL);
    CHECK(!table->value_profiler_get_top_value(values, 4) &&
          !table->value_profiler_get_top_value(values, 5));
    Method_Profile_Handle not_eb[] = {NULL, edges, values}, not_edge[] = {NULL, ebs, values},
                          not_value[] = {NULL, ebs, edges};
    PC_Handle not_eb_pc[] = {NULL, edge, value}, not_edge_pc[] = {NULL, eb, value};
    for (int i = 0; i < 3; i++) {
        CHECK(!table->eb_profiler_get_entry_counter_addr(not_eb[i]) &&
              !table->eb_profiler_get_backedge_counter_addr(not_eb[i]));
        CHECK(!table->eb_profiler_get_entry_threshold(not_eb_pc[i]) &&
              !table->eb_profiler_get_backedge_threshold(not_eb_pc[i]));
        CHECK(!table->edge_profiler_get_entry_threshold(not_edge_pc[i]) &&
              !table->edge_profiler_get_backedge_threshold(not_edge_pc[i]));
        CHECK(!table->edge_profiler_get_num_counters(not_edge[i]) &&
              !table->edge_profiler_get_checksum(not_edge[i]));
        CHECK(!table->edge_profiler_get_counter_addr(not_edge[i], 4) &&
              !table->edge_profiler_get_entry_counter_addr(not_edge[i]));
        table->eb_profiler_sync_mode_callback(not_eb[i]);
        table->value_profiler_add_value(not_value[i], 4, 1);
        table->value_profiler_dump_values(not_value[i], stderr);
        CHECK(!table->value_profiler_get_top_value(not_value[i], 4));
    }
    CHECK_EQ(read_counter(table->edge_profiler_get_counter_addr(edges, 4)), 0);
    CHECK(!table->eb_profiler_is_in_sync_mode(NULL) && !table->eb_profiler_is_in_sync_mode(value));
    em_manager_destroy(em);
}

static void *compile_anything(void *context, em_job *job)
{
    (void)context;
    return em_job_method(job);
}

static PC_Handle start_plainly(const char *settings, em_profile_type type, em_trigger trigger)
{
    PC_Handle pc;
    em_collector_desc collector = {.size = sizeof collector, .type = type, .trigger = trigger};
    em_jit_desc jit = {.size = sizeof jit};
    CHECK_OK(em_manager_create(&(em_host){.size = sizeof(em_host), .settings = settings}, &em));
    CHECK_OK(em_collector_create(em, &collector, &pc));
    CHECK_OK(em_jit_register(em, &jit, NULL));
    jit.compile = compile_anything;
    CHECK_OK(em_jit_register(em, &jit, NULL));
    return pc;
}

/* Size, decay and the queue would each have the policy wait for a later callback. */
static void one_callback_at_the_threshold_is_enough(em_trigger trigger)
{
    PC_Handle pc =
        start_plainly("decay=1ns, queue.load=1, queue.limit=1", EM_PROFILE_ENTRY_BACKEDGE, trigger);
    for (size_t i = 0; i < sizeof methods; i++) {
        em_method_desc desc = {.size = sizeof desc, .handle = &methods[i], .code_size = 5000};
        CHECK_OK(em_method_register(em, &desc, NULL));
        Method_Profile_Handle profile = table->eb_profiler_create_profile(pc, &methods[i]);
        uint64_t *entries = table->eb_profiler_get_entry_counter_addr(profile);
        *entries = table->eb_profiler_get_entry_threshold(pc);
        table->eb_profiler_sync_mode_callback(profile);
    }
    CHECK_OK(em_manager_wait(em, EM_FOREVER));
    for (size_t i = 0; i < sizeof methods; i++)
        CHECK_EQ(em_method_tier(em_method_find(em, &methods[i])), 1);
    em_manager_destroy(em);
}

static void each_pass_over_a_large_graph_sees_the_present_counts(void)
{
    enum { EDGES = 2000 };
    static em_flow_edge graph[EDGES];
    PC_Handle pc = start_plainly("", EM_PROFILE_EDGE, EM_TRIGGER_NONE);
    for (uint32_t i = 0; i < EDGES; i++)
        graph[i] = (em_flow_edge){.from = i / 2, .to = i / 2 + 1};
    em_method *method;
    em_profile *profile;
    em_edge_desc desc = {.size = sizeof desc,
                         .count = EDGES,
                         .edges = graph,
                         .block_count = EDGES / 2 + 1,
                         .lists_every_exit = true};
    CHECK_OK(em_method_register(em, &(em_method_desc){sizeof(em_method_desc), .handle = methods},
                                &method));
    CHECK_OK(em_edge_create(pc, method, &desc, &profile));
    for (uint64_t calls = 1; calls <= 3; calls++) {
        em_count(em_profile_entry(profile), em_lane_current());
        for (uint32_t key = 0; key < EDGES; key += 2)
            if (em_profile_counter(profile, key))
                em_count(em_profile_counter(profile, key), em_lane_current());
        for (uint32_t key = 0; key < EDGES; key++)
            CHECK_EQ(read_counter(table->edge_profiler_get_counter_addr(profile, key)),
                     key % 2 ? 0 : calls);
    }
    em_manager_destroy(em);
}

int main(void)
{
    table = em_profile_access();
    generated_code_gets_its_method_compiled(EM_TRIGGER_SYNC);
    generated_code_gets_its_method_compiled(EM_TRIGGER_ASYNC);
    a_reader_sees_what_lanes_and_a_spanning_tree_counted();
    one_callback_at_the_threshold_is_enough(EM_TRIGGER_SYNC);
    one_callback_at_the_threshold_is_enough(EM_TRIGGER_NOTIFY);
    each_pass_over_a_large_graph_sees_the_present_counts();
    each_key_gets_its_own_values();
    bad_input_gives_null_or_zero();
    return 0;
}
