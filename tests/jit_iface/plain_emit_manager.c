/* Emitted probes against the real collectors and manager, on several threads. */
#include "tests/support/check.h"

#include <em/em.h>

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { THREADS = 4, CALLS = 20000, TEXT_BYTES = 4096, LOOP = 0, EDGE = 1, THRESHOLD = 3000 };
enum { MARGIN = 16 }; /* Clang's sanitizer reads the bytes before a function that it calls */

#if defined(__x86_64__)
enum { ARGUMENT = 7, SPARE = 0 };
static const uint8_t return_argument[] = {0x48, 0x89, 0xf8, 0xc3}; /* mov rax, rdi; ret */
#else
enum { ARGUMENT = 0, SPARE = 16 };
static const uint32_t return_argument[] = {0xd65f03c0}; /* ret */
#endif

typedef uint64_t function(uint64_t argument);

typedef struct fixture {
    em_manager *manager;
    em_method *method;
    em_profile *edges, *values;
    em_buffer code, cold;
    em_emitter emitter;
    atomic_int compiles;
} fixture;

static uint64_t take_over(uint64_t argument)
{
    return argument + 1;
}

static void *compile(void *context, em_job *job)
{
    (void)job;
    ((fixture *)context)->compiles++;
    return (void *)take_over;
}

static void set_up(fixture *f)
{
    memset(f, 0, sizeof *f);
    em_collector_desc edge = {.size = sizeof edge,
                              .type = EM_PROFILE_EDGE,
                              .trigger = EM_TRIGGER_SYNC,
                              .entry_threshold = THRESHOLD,
                              .site_threshold = THRESHOLD};
    em_collector_desc value = {.size = sizeof value, .type = EM_PROFILE_VALUE};
    em_jit_desc jit = {.size = sizeof jit, .context = f, .compile = compile, .osr = true};
    em_method_desc method = {.size = sizeof method, .handle = f};
    em_edge_desc edges = {
        .size = sizeof edges, .count = 2, .site_keys = (uint32_t[]){LOOP}, .site_count = 1};
    em_value_desc values = {.size = sizeof values, .count = 1};
    em_collector *edge_collector, *value_collector;
    CHECK_OK(em_manager_create(NULL, &f->manager));
    CHECK_OK(em_collector_create(f->manager, &edge, &edge_collector));
    CHECK_OK(em_collector_create(f->manager, &value, &value_collector));
    CHECK_OK(em_jit_register(f->manager, &jit, NULL));
    CHECK_OK(em_method_register(f->manager, &method, &f->method));
    CHECK_OK(em_edge_create(edge_collector, f->method, &edges, &f->edges));
    CHECK_OK(em_value_create(value_collector, f->method, &values, &f->values));

    uint8_t *text = mmap(NULL, TEXT_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(text != MAP_FAILED);
    f->code = (em_buffer){.bytes = text + MARGIN, .capacity = TEXT_BYTES / 2 - MARGIN};
    f->cold = (em_buffer){.bytes = text + TEXT_BYTES / 2, .capacity = TEXT_BYTES / 2};
    f->emitter = (em_emitter){.size = sizeof f->emitter, .code = &f->code, .cold = &f->cold};
}

static function *finish(fixture *f)
{
    memcpy(f->code.bytes + f->code.used, return_argument, sizeof return_argument);
    __builtin___clear_cache((char *)f->code.bytes, (char *)f->cold.bytes + f->cold.used);
    return (function *)f->code.bytes;
}

static function *emit_each_probe(fixture *f)
{
    CHECK_OK(em_emit_check(&f->emitter, em_profile_entry(f->edges)));
    CHECK_OK(em_emit_count(&f->emitter, em_profile_counter(f->edges, EDGE)));
    CHECK_OK(em_emit_value(&f->emitter, em_profile_value_site(f->values, 0), ARGUMENT));
    return finish(f);
}

static void tear_down(fixture *f)
{
    em_manager_destroy(f->manager);
    munmap(f->code.bytes - MARGIN, TEXT_BYTES);
}

static void *call_often(void *context)
{
    fixture *f = context;
    em_lane_current();
    if (f->emitter.lane_source == EM_LANE_IN_GS)
        CHECK_OK(em_lane_install_gs());
    for (uint64_t i = 0; i < CALLS; i++) {
        uint64_t argument = i % 10 ? UINT64_MAX - 5 : 0;
        CHECK_EQ(((function *)f->code.bytes)(argument), argument);
    }
    return NULL;
}

static void threads_lose_no_count_and_compile_once(em_lane_source source)
{
    fixture f;
    pthread_t threads[THREADS];
    set_up(&f);
    f.emitter.lane_source = source;
    emit_each_probe(&f);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, call_often, &f) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);

    em_snapshot *snapshot;
    CHECK_OK(em_snapshot_take(f.method, &snapshot));
    const em_value_counts *site = em_snapshot_value(snapshot, 0);
    CHECK_EQ(em_snapshot_entries(snapshot), THREADS * CALLS);
    CHECK_EQ(em_snapshot_edge(snapshot, EDGE)->count, THREADS * CALLS);
    CHECK_EQ(site->total, THREADS * CALLS);
    CHECK_EQ(site->top[0].value, UINT64_MAX - 5);
    CHECK_EQ(f.compiles, 1);
    em_snapshot_release(snapshot);
    tear_down(&f);
}

static void a_hot_loop_goes_on_in_its_compiled_code(void)
{
    fixture f;
    set_up(&f);
    CHECK_OK(em_emit_loop(&f.emitter, em_profile_counter(f.edges, LOOP), SPARE, NULL));
    function *run = finish(&f);
    uint64_t calls = 0;
    while (run(41) == 41)
        CHECK(++calls < CALLS);
    CHECK(calls >= THRESHOLD - 1);
    CHECK_EQ(run(41), 42);
    tear_down(&f);
}

static void frozen_probes_count_nothing(void)
{
    fixture f;
    set_up(&f);
    f.emitter.skip_if = em_manager_frozen_flag(f.manager);
    function *run = emit_each_probe(&f);
    for (uint64_t i = 0; i < 10; i++) {
        em_manager_freeze(f.manager, i % 2);
        run(i);
    }
    CHECK_EQ(em_counter_total(em_profile_entry(f.edges)), 5);
    CHECK_EQ(em_counter_total(em_profile_counter(f.edges, EDGE)), 5);
    tear_down(&f);
}

int main(void)
{
    threads_lose_no_count_and_compile_once(EM_LANE_IN_TLS);
    if (em_lane_install_gs() == EM_OK)
        threads_lose_no_count_and_compile_once(EM_LANE_IN_GS);
    a_hot_loop_goes_on_in_its_compiled_code();
    frozen_probes_count_nothing();
    return 0;
}
