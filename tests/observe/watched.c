/* A tiny JIT for perf, gdb and babeltrace2 to watch.
 *
 *     watched SCENE [MODULE]...
 *
 * The modules are loaded late, when some code is registered already. */
#include "tests/support/check.h"

#include <em/em.h>

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Each function takes a callee and a number. */
typedef void generated_fn(const void *callee, uint64_t number);

#if defined(__x86_64__)
/* dec rsi; jnz .-3; ret */
static const uint8_t count_down[] = {0x48, 0xff, 0xce, 0x75, 0xfb, 0xc3};
/* push rbp; mov rbp, rsp; sub rsp, 64; call rdi; leave; ret */
static const uint8_t call_through[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x83,
                                       0xec, 0x40, 0xff, 0xd7, 0xc9, 0xc3};
enum { CALL_OFFSET = 8 };
#else
/* subs x1, x1, #1; b.ne .-4; ret */
static const uint32_t count_down[] = {0xf1000421, 0x54ffffe1, 0xd65f03c0};
/* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
static const uint32_t call_through[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
enum { CALL_OFFSET = 8 };
#endif

static em_manager *managers[2];
static char **modules;

static em_observer *observer_of(size_t index)
{
    return em_manager_observer(managers[index % 2]);
}

static void load_modules(size_t index)
{
    for (char **module = modules; *module; module++) {
        if (em_observer_load(observer_of(index), *module) != EM_OK) {
            fprintf(stderr, "%s\n", em_last_error());
            exit(2);
        }
    }
}

static em_method *new_method(size_t index, const char *name)
{
    em_method *method;
    static _Atomic uintptr_t handles;
    em_method_desc desc = {.size = sizeof desc, .handle = (void *)++handles, .name = name};
    CHECK_OK(em_method_register(managers[index % 2], &desc, &method));
    return method;
}

static char *new_page(void)
{
    char *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static generated_fn *emit(size_t index, char *at, const char *name, bool is_leaf)
{
    static const em_line leaf_lines[] = {{0, 77, 1, "script.js"}};
    static const em_line caller_lines[] = {{0, 200, 1, "script.js"},
                                           {CALL_OFFSET, 12, 5, "library.js"}};
    em_code code = {.size = sizeof code,
                    .start = at,
                    .bytes = is_leaf ? sizeof count_down : sizeof call_through,
                    .tier = 1,
                    .method = new_method(index, name),
                    .lines = is_leaf ? leaf_lines : caller_lines,
                    .line_count = is_leaf ? 1 : 2,
                    .frame = is_leaf ? EM_FRAME_NONE : EM_FRAME_POINTER};
    memcpy(at, is_leaf ? count_down : call_through, code.bytes);
    __builtin___clear_cache(at, at + code.bytes);
    CHECK_OK(em_code_register(observer_of(index), &code));
    return (generated_fn *)at;
}

static void run_for(generated_fn *function, const void *callee, long milliseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        function(callee, 1000000);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
             milliseconds);
}

__attribute__((noinline)) void after_unload(void)
{
    __asm__ volatile("");
}

static void scene_nested(void)
{
    char *page = new_page();
    generated_fn *outer = emit(0, page, "outer", false);
    load_modules(0);
    run_for(outer, (const void *)emit(0, page + 64, "inner", true), 200);
    CHECK_OK(em_code_unregister(observer_of(0), page + 64));
    after_unload();
}

static void *reuse_one_address(void *argument)
{
    size_t index = (uintptr_t)argument;
    char *page = new_page(), name[32];
    for (int version = 0; version < 30; version++) {
        snprintf(name, sizeof name, "thread%zu\nv%d", index, version);
        generated_fn *function = emit(index, page, name, true);
        if (version % 10 == 0)
            run_for(function, NULL, 30);
        CHECK_OK(em_code_unregister(observer_of(index), page));
    }
    return NULL;
}

static void scene_two_managers(void)
{
    generated_fn *early = emit(1, new_page(), "early", true);
    load_modules(0);
    load_modules(1);
    pthread_t threads[4];
    for (uintptr_t i = 0; i < 4; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, reuse_one_address, (void *)i), 0);
    run_for(early, NULL, 30);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *compile_nothing(void *context, em_job *job)
{
    (void)context;
    return job;
}

static void scene_compile(void)
{
    em_jit *jit;
    em_jit_desc desc = {.size = sizeof desc, .name = "baseline", .compile = compile_nothing};
    void *code;
    CHECK_OK(em_jit_register(managers[0], &desc, &jit));
    load_modules(0);
    CHECK_OK(em_method_prepare(new_method(0, "compiled"), &code));
}

static void raise_records(em_observer *observer)
{
    typedef struct __attribute__((packed)) wrapper {
        int32_t references;
        const em_type *type;
        const char *label;
        double weight;
    } wrapper;
    static const em_field fields[] = {{"references", EM_FIELD_I32, offsetof(wrapper, references)},
                                      {"struct", EM_FIELD_TYPE, offsetof(wrapper, type)},
                                      {"label", EM_FIELD_TEXT, offsetof(wrapper, label)},
                                      {"weight", EM_FIELD_DOUBLE, offsetof(wrapper, weight)}};
    static const em_type handle = {9, "Handle", NULL, 0};
    static wrapper wrappers[10000];
    const em_record_type *type;
    em_record_type desc = {sizeof desc, "wrapper",       fields,
                           4,           sizeof(wrapper), .keywords = 1ULL << 32};
    CHECK_OK(em_record_define(observer, &desc, &type));
    for (int i = 0; i < 10000; i++)
        wrappers[i] = (wrapper){-i, &handle, "w", 0.5};
    em_raise_records(observer, (em_records_event){type, wrappers, 10000});
}

static void *raise_host_events(void *method)
{
    static const em_type integer = {1, "Int", NULL, 0}, *const parameters[] = {&integer};
    static const em_type list = {2, "List \"of\"\n", parameters, 1};
    em_observer *observer = observer_of(0);
    em_raise_thread_start(observer, (em_thread_event){"mutator"});
    for (int i = 0; i < 2500; i++) {
        em_method_enter(observer, method);
        em_raise_allocation(observer, (em_object_event){(void *)0x10, &list, 24, method});
        em_method_leave(observer, method);
    }
    em_raise_throw(observer, (em_object_event){.type = &integer, .method = method});
    em_raise_gc(observer, (em_gc_event){EM_GC_END, 2});
    em_raise_gc_roots(observer, (em_roots_event){&(em_root){(void *)0x10, NULL, EM_ROOT_STACK}, 1});
    em_raise_gc_moves(observer, (em_moves_event){&(em_move){(void *)0x10, (void *)0x20}, 1});
    em_raise_thread_stop(observer, (em_thread_event){"mutator"});
    return NULL;
}

static void scene_events(void)
{
    em_module *module;
    char *page = new_page();
    CHECK_OK(em_module_register(managers[0], "library", NULL, &module));
    emit(0, page, "before", true);
    load_modules(0);
    emit(0, page + 64, "during", true);
    CHECK_OK(em_code_unregister(observer_of(0), page));
    pthread_t threads[4];
    em_method *method = new_method(0, "busy");
    for (int i = 0; i < 4; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, raise_host_events, method), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    raise_records(observer_of(0));
}

static void scene_keywords(void)
{
    static const char *const names[] = {"Bool",  "Complex", "Imaginary", "struct", "event",
                                        "count", "items",   "u8",        "_Bool",  "_",
                                        "9",     "__",      "string",    "align"};
    enum { COUNT = sizeof names / sizeof *names };
    load_modules(0);
    for (uint32_t i = 0; i < COUNT; i++) {
        const em_record_type *type;
        em_field field = {names[i], EM_FIELD_U32, 0};
        em_record_type desc = {sizeof desc, names[i], &field, 1, sizeof i, .level = EM_LEVEL_INFO};
        CHECK_OK(em_record_define(observer_of(0), &desc, &type));
        em_raise_records(observer_of(0), (em_records_event){type, &i, 1});
    }
    const em_record_type *type;
    em_field fields[] = {{"_a", EM_FIELD_U8, 0}, {"a", EM_FIELD_U8, 0}};
    em_record_type desc = {sizeof desc, "clash", fields, 2, 1, .level = EM_LEVEL_INFO};
    CHECK_EQ(em_record_define(observer_of(0), &desc, &type), EM_ERR_EXISTS);
}

/* A closure that never ran, inside a function that did. */
static void scene_closure(void)
{
    static const em_coverage_point outer[] = {{{0, 1, 1, "/src/./a.js"}, 0},
                                              {{1, 5, 1, "/src/lib/../a.js"}, 0}};
    static const em_coverage_point inner[] = {{{0, 2, 1, "/src//a.js"}, 0},
                                              {{1, 3, 1, "/src/a.js"}, 0}};
    uint64_t *counters;
    load_modules(0);
    CHECK_OK(em_coverage_create(observer_of(0), new_method(0, "inner"), inner, 2, &counters));
    CHECK_OK(em_coverage_create(observer_of(0), new_method(0, "outer"), outer, 2, &counters));
    counters[0] = 4;
}

static void raise_collections(uint32_t generation, int count)
{
    while (count--)
        em_raise_gc(observer_of(0), (em_gc_event){EM_GC_END, generation});
}

static void scene_fork(void)
{
    load_modules(0);
    raise_collections(1, 10);
    em_manager_fork(managers[0], EM_FORK_PREPARE);
    pid_t child = fork();
    em_manager_fork(managers[0], child ? EM_FORK_PARENT : EM_FORK_CHILD);
    raise_collections(child ? 2 : 3, 10);
    CHECK(!child || waitpid(child, NULL, 0) == child);
}

static void scene_full_disk(void)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    load_modules(0);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, before.rlim_max});
    raise_collections(1, 20000);
    setrlimit(RLIMIT_FSIZE, &before);
    raise_collections(2, 10000);
}

static void scene_names(void)
{
    static const em_type type = {7, "Lost", NULL, 0};
    em_trace *trace;
    em_trace_options options = {sizeof options, ".", .match_any = EM_KEYWORD_EXCEPTIONS};
    CHECK_OK(em_trace_start(observer_of(0), &options, &trace));
    em_object_event thrown = {.type = &type, .method = new_method(0, "lost")};
    em_raise_throw(observer_of(0), thrown);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, before.rlim_max});
    CHECK_EQ(em_trace_flush(trace, NULL), EM_ERR_SYSTEM);
    setrlimit(RLIMIT_FSIZE, &before);
    for (int i = 0; i < 2; i++)
        em_raise_catch(observer_of(0), thrown);
}

static void *compile_all_but_bad(void *context, em_job *job)
{
    return strcmp(em_method_name(em_job_method(job)), "bad") == 0 ? context : job;
}

/* Everything that the manager raises. */
static void scene_life(void)
{
    em_jit_desc desc = {.size = sizeof desc, .name = "baseline", .compile = compile_all_but_bad};
    CHECK_OK(em_jit_register(managers[0], &(em_jit_desc){.size = sizeof desc}, NULL));
    CHECK_OK(em_jit_register(managers[0], &desc, NULL));
    load_modules(0);
    CHECK_OK(em_settings_set(managers[0], "workers=1"));
    em_module *module;
    CHECK_OK(em_module_register(managers[0], "library", NULL, &module));
    em_method *good = new_method(0, "good");
    em_manager_pause(managers[0]);
    CHECK_OK(em_method_request(good, 1, EM_URGENCY_NEXT));
    CHECK_OK(em_method_request(new_method(0, "bad"), 1, EM_URGENCY_NEXT));
    em_manager_resume(managers[0]);
    CHECK_OK(em_manager_wait(managers[0], EM_FOREVER));
    CHECK_OK(em_method_invalidate(good, EM_VERSION_ALL, EM_SITE_NONE, "redefined"));
    CHECK_OK(em_module_unload(module));
    CHECK_OK(em_method_unload(good));
    em_manager_reclaim(managers[0], EM_MARK_NOW);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {{"nested", scene_nested},     {"two-managers", scene_two_managers},
                  {"compile", scene_compile},   {"events", scene_events},
                  {"fork", scene_fork},         {"full-disk", scene_full_disk},
                  {"names", scene_names},       {"life", scene_life},
                  {"keywords", scene_keywords}, {"closure", scene_closure}};
    CHECK(argc > 1);
    modules = argv + 2;
    for (int i = 0; i < 2; i++)
        CHECK_OK(em_manager_create(NULL, &managers[i]));
    size_t scene = 0;
    while (strcmp(argv[1], scenes[scene].name) != 0)
        CHECK(++scene < sizeof scenes / sizeof *scenes);
    scenes[scene].run();
    em_status status = em_manager_shutdown(managers[0], EM_FOREVER);
    if (status != EM_OK)
        fprintf(stderr, "%s\n", em_last_error());
    for (int i = 0; i < 2; i++)
        em_manager_destroy(managers[i]);
    return status != EM_OK;
}
