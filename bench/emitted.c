/* Emitted probes, from each lane source, beside the same probes as inline C. A kernel is a loop of
 * BLOCKS blocks, each one add and a probe of its own: too little work to hide a probe behind. */
#include "bench/support/bench.h"

#include <em/em.h>

#include <string.h>
#include <sys/mman.h>

enum { BLOCKS = 8, ROUNDS = 500000, REPEATS = 9, TEXT_BYTES = 65536 };
enum { FRESH_EVENTS = 500, FRESH_REPEATS = 201 };

typedef enum probe { NO_PROBE, COUNT, CHECK, VALUE } probe;
typedef uint64_t kernel(uint64_t rounds, em_lane lane, const em_lane *field);

static const char *const probe_names[] = {"no probe", "count", "check", "value"};
static em_profile *edges, *values;
static em_counter *counters[BLOCKS];
static em_value_site *sites[BLOCKS];
static uint8_t *text;

static void put(em_buffer *out, const void *bytes, size_t count)
{
    memcpy(out->bytes + out->used, bytes, count);
    out->used += count;
}

#if defined(__x86_64__)
enum { LANE = 6, FIELD = 2, VALUE_REGISTER = 1, SCRATCH = 7 << 8 };
static const uint8_t round_start[] = {0x89, 0xf9, 0x83, 0xe1, 0x03}; /* ecx = edi & 3 */
static const uint8_t block[] = {0x48, 0x01, 0xf8};                   /* add rax, rdi */

static void put_round_end(em_buffer *out)
{
    put(out, "\x48\xff\xcf\x0f\x85", 5); /* dec rdi; jnz start */
    put(out, &(int32_t){-(int32_t)out->used - 4}, 4);
    put(out, "\xc3", 1); /* ret */
}
#else
enum { LANE = 1, FIELD = 2, VALUE_REGISTER = 3, SCRATCH = 7 << 9 };
static const uint32_t round_start[] = {0x92400403}; /* and x3, x0, #3 */
static const uint32_t block[] = {0x8b000084};       /* add x4, x4, x0 */

static void put_round_end(em_buffer *out)
{
    uint32_t back = (uint32_t)(-out->used / 4 - 1) & 0x7ffff;
    /* subs x0, x0, #1; b.ne start; ret */
    put(out, (uint32_t[]){0xf1000400, 0x54000001 | back << 5, 0xd65f03c0}, 12);
}
#endif

static void put_probe(const em_emitter *emitter, probe kind, int i)
{
    if (kind == COUNT)
        bench_check(em_emit_count(emitter, counters[i]));
    else if (kind == CHECK)
        bench_check(em_emit_check(emitter, counters[i]));
    else if (kind == VALUE)
        bench_check(em_emit_value(emitter, sites[i], VALUE_REGISTER));
}

static kernel *assemble(em_emitter emitter, probe kind)
{
    em_buffer code = {.bytes = text, .capacity = TEXT_BYTES / 2};
    em_buffer cold = {.bytes = text + TEXT_BYTES / 2, .capacity = TEXT_BYTES / 2};
    emitter.size = sizeof emitter;
    emitter.code = &code;
    emitter.cold = &cold;
    put(&code, round_start, sizeof round_start);
    for (int i = 0; i < BLOCKS; i++) {
        put(&code, block, sizeof block);
        put_probe(&emitter, kind, i);
    }
    put_round_end(&code);
    __builtin___clear_cache((char *)text, (char *)text + TEXT_BYTES);
    return (kernel *)text;
}

#define INLINE_KERNEL(name, statement)                                        \
    static uint64_t name(uint64_t rounds, em_lane lane, const em_lane *field) \
    {                                                                         \
        uint64_t x = (uintptr_t)field + (uint64_t)lane;                       \
        for (; rounds > 0; rounds--) {                                        \
            _Pragma("GCC unroll 8") for (int i = 0; i < BLOCKS; i++)          \
            {                                                                 \
                x += rounds;                                                  \
                __asm__ volatile("" : "+r"(x));                               \
                statement;                                                    \
            }                                                                 \
        }                                                                     \
        return x;                                                             \
    }

INLINE_KERNEL(inline_nothing, )
INLINE_KERNEL(inline_count, em_count(counters[i], lane))
INLINE_KERNEL(inline_check, em_check(counters[i], lane))
INLINE_KERNEL(inline_value, em_record(sites[i], lane, rounds & 3))

static kernel *const inline_kernels[] = {inline_nothing, inline_count, inline_check, inline_value};

static double ns_per_block(kernel *volatile run, uint64_t rounds)
{
    em_lane lane = em_lane_current();
    double began = bench_now_ns();
    run(rounds, lane, &lane);
    return (bench_now_ns() - began) / (double)(rounds * BLOCKS);
}

/* A `fresh` value site takes the slow path on every event. */
static void compare(const char *name, em_emitter emitter, probe kind, bool fresh)
{
    double emitted[FRESH_REPEATS], inlined[FRESH_REPEATS];
    kernel *ours = assemble(emitter, kind);
    size_t repeats = fresh ? FRESH_REPEATS : REPEATS;
    for (size_t i = 0; i < 2 * repeats; i++) {
        if (fresh)
            bench_check(em_profile_reset(values));
        (i % 2 ? inlined : emitted)[i / 2] =
            ns_per_block(i % 2 ? inline_kernels[kind] : ours, fresh ? FRESH_EVENTS : ROUNDS);
    }
    bench_report((bench_row){.group = "Emitted probes",
                             .unit = "ns per block",
                             .ours = bench_median(emitted, repeats),
                             .peer_name = "libem's inline C",
                             .peer = bench_median(inlined, repeats)},
                 "%s%s", probe_names[kind], name);
}

static void time_emitting(probe kind)
{
    em_buffer code = {.bytes = text, .capacity = TEXT_BYTES / 2};
    em_buffer cold = {.bytes = text + TEXT_BYTES / 2, .capacity = TEXT_BYTES / 2};
    em_emitter emitter = {.size = sizeof emitter, .code = &code, .cold = &cold, .scratch = SCRATCH};
    double began = bench_now_ns();
    for (int i = 0; i < ROUNDS; i++) {
        code.used = cold.used = 0;
        put_probe(&emitter, kind, 0);
    }
    bench_report((bench_row){.group = "Emitted probes",
                             .unit = "ns per call",
                             .ours = (bench_now_ns() - began) / (double)ROUNDS},
                 "emitting a %s", probe_names[kind]);
}

static void create_profiles(em_manager *manager)
{
    em_collector_desc edge = {
        .size = sizeof edge, .type = EM_PROFILE_EDGE, .backedge_threshold = UINT64_C(1) << 50};
    em_collector_desc value = {.size = sizeof value, .type = EM_PROFILE_VALUE};
    em_method_desc method_desc = {.size = sizeof method_desc, .handle = &text};
    em_edge_desc edge_desc = {.size = sizeof edge_desc, .count = BLOCKS};
    em_value_desc value_desc = {.size = sizeof value_desc, .count = BLOCKS};
    em_collector *edge_collector, *value_collector;
    em_method *method;
    bench_check(em_collector_create(manager, &edge, &edge_collector));
    bench_check(em_collector_create(manager, &value, &value_collector));
    bench_check(em_method_register(manager, &method_desc, &method));
    bench_check(em_edge_create(edge_collector, method, &edge_desc, &edges));
    bench_check(em_value_create(value_collector, method, &value_desc, &values));
    for (uint32_t i = 0; i < BLOCKS; i++) {
        counters[i] = em_profile_counter(edges, i);
        sites[i] = em_profile_value_site(values, i);
    }
}

int main(void)
{
    em_manager *manager;
    bench_check(em_manager_create(NULL, &manager));
    create_profiles(manager);
    text = mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    bench_check(text == MAP_FAILED ? EM_ERR_SYSTEM : EM_OK);
    bool has_gs = em_lane_install_gs() == EM_OK;

    const struct {
        const char *name;
        em_emitter emitter;
    } forms[] = {
        {", lane in TLS", {.scratch = SCRATCH}},
        {", lane in a register",
         {.scratch = SCRATCH, .lane_source = EM_LANE_IN_REGISTER, .lane_register = LANE}},
        {", lane in a field",
         {.scratch = SCRATCH, .lane_source = EM_LANE_IN_FIELD, .lane_register = FIELD}},
        {", lane in GS", {.scratch = SCRATCH, .lane_source = EM_LANE_IN_GS}},
        {", shared lane", {.scratch = SCRATCH, .lane_source = EM_LANE_NONE}},
        {", keeping the flags", {.scratch = SCRATCH, .keep_flags = true}},
        {", testing the frozen flag",
         {.scratch = SCRATCH, .skip_if = em_manager_frozen_flag(manager)}},
        {", no scratch register", {.scratch = 0}},
    };
    compare("", forms[0].emitter, NO_PROBE, false);
    for (probe kind = COUNT; kind <= VALUE; kind++)
        for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
            if (has_gs || forms[i].emitter.lane_source != EM_LANE_IN_GS)
                compare(forms[i].name, forms[i].emitter, kind, false);
    compare(", fresh site", forms[0].emitter, VALUE, true);
    compare(", fresh site, no live vectors",
            (em_emitter){.scratch = SCRATCH, .scratch_vectors = true}, VALUE, true);
    for (probe kind = COUNT; kind <= VALUE; kind++)
        time_emitting(kind);
    em_manager_destroy(manager);
    return 0;
}
