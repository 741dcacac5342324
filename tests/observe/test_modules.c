/* The files of the bundled modules, from events that the tests raise. */
#include "tests/observe/fixture.h"
#include "tests/support/test_allocator.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

static em_method f = {.name = "f"}, g = {.name = "g;,\n\xff"};

TestSuite(modules, .init = enter_scratch, .fini = leave_scratch);

static em_observer *observer_with(const char *module)
{
    em_observer *observer = new_observer();
    CHECK_OK(em_observer_load(observer, module));
    return observer;
}

static void finish(em_observer *observer)
{
    CHECK_OK(em_observer_shutdown(observer));
    em_observer_destroy(observer);
}

static const char *named_for(const char *format, int process)
{
    static char path[64];
    snprintf(path, sizeof path, format, process);
    return path;
}

Test(modules, samples_fold_into_stacks_whose_names_stay_text)
{
    em_observer *observer = observer_with(" sample: Tiers = YES , hz=1, out = a,b.txt ,\r\n");
    CHECK_OK(em_sampling_flush(observer, NULL));
    em_frame frames[] = {{.address = (void *)16},
                         {.method = &g, .tier = 2},
                         {.address = (void *)32},
                         {.method = &f}};
    em_raise_sample(observer, (em_sample_event){frames, 4, .weight = 3});
    frames[0].address = (void *)24;
    em_raise_sample(observer, (em_sample_event){frames, 4, .weight = 4});
    cr_assert_eq(chdir("/"), 0);
    finish(observer);
    cr_assert_eq(chdir(scratch_path()), 0);
    cr_assert(strstr(file_text("a,b.txt"), "f [tier 0];g\\x3b,\\x0a\\xff [tier 2];[unknown] 7\n"));
}

/* Flame-graph tools take a number before the count for a second count. */
Test(modules, a_folded_name_is_never_empty_and_never_ends_in_a_count)
{
    em_observer *observer = observer_with("sample:hz=1,out=stacks");
    em_method methods[] = {{.name = ""}, {.name = "line 12"}, {.name = "v 1.5"}, {.name = "a b2"}};
    for (int i = 0; i < 4; i++)
        em_raise_sample(observer,
                        (em_sample_event){&(em_frame){.method = &methods[i]}, 1, .weight = 3});
    finish(observer);
    const char *text = file_text("stacks");
    cr_assert(strstr(text, "? 3\n") && strstr(text, "a b2 3\n"), "%s", text);
    cr_assert(strstr(text, "line\\x2012 3\n") && strstr(text, "v\\x201.5 3\n"), "%s", text);
}

static uint64_t *cover(em_observer *observer, em_method *method)
{
    static const em_coverage_point points[] = {{{0, 10, 1, "b.c"}, 0},
                                               {{1, 11, 1, "b.c"}, 0},
                                               {{2, 11, 9, "b.c"}, 1},
                                               {{3, 0, 0, "b.c"}, 1},
                                               {{4, 2, 1, "a.h"}, 2}};
    uint64_t *counters;
    CHECK(em_coverage_wanted(observer, method));
    CHECK_OK(em_coverage_create(observer, method, points, 5, &counters));
    return counters;
}

Test(modules, coverage_keeps_unloaded_methods_and_counts_a_line_once)
{
    em_observer *observer = observer_with("coverage:out=c.info");
    memcpy(cover(observer, &f), (uint64_t[]){2, 7}, 16);
    emi_observer_forget_method(observer, &f);
    memcpy(cover(observer, &f), (uint64_t[]){3, 1}, 16);
    cover(observer, &g);
    finish(observer);
    cr_assert_str_eq(file_text("c.info"),
                     "TN:\nSF:a.h\nFNF:0\nFNH:0\nDA:2,0\nLF:1\nLH:0\nend_of_record\n"
                     "TN:\nSF:b.c\nFN:10,f\nFN:10,g;\\x2c\\x0a\\xff\n"
                     "FNDA:5,f\nFNDA:0,g;\\x2c\\x0a\\xff\nFNF:2\nFNH:1\n"
                     "DA:10,5\nDA:11,10\nLF:2\nLH:2\nend_of_record\n");
}

/* lcov knows a function by its name alone. */
Test(modules, coverage_tells_apart_functions_of_one_name_in_one_file)
{
    em_observer *observer = observer_with("coverage:out=c.info");
    em_method methods[] = {{.name = "lambda"}, {.name = "lambda"}, {.name = "lambda"}};
    em_coverage_point points[] = {{{0, 1, 1, "a"}, 0}, {{0, 7, 1, "a"}, 0}, {{0, 2, 1, "b"}, 0}};
    for (int i = 0; i < 3; i++) {
        uint64_t *counters;
        CHECK_OK(em_coverage_create(observer, &methods[i], &points[i], 1, &counters));
        *counters = (uint64_t)i;
    }
    finish(observer);
    const char *text = file_text("c.info");
    cr_assert(strstr(text, "FN:1,lambda\nFN:7,lambda@7\nFNDA:0,lambda\nFNDA:1,lambda@7\n") &&
                  strstr(text, "FN:2,lambda\nFNDA:2,lambda\n"),
              "%s", text);
}

static void shut_down(void *observer, const em_event *event)
{
    (void)event;
    CHECK_OK(em_observer_shutdown(observer));
}

Test(modules, coverage_counts_once_a_method_that_is_being_reclaimed_at_shutdown)
{
    em_observer *observer = observer_with("coverage:out=c.info");
    CHECK_OK(
        em_profiler_subscribe(new_profiler(observer, observer), EM_EVENT_METHOD_UNLOAD, shut_down));
    *cover(observer, &f) = 5;
    emi_observer_forget_method(observer, &f);
    em_observer_destroy(observer);
    cr_assert(strstr(file_text("c.info"), "FNDA:5,f\n"));
}

typedef struct call_row {
    uint64_t calls, total_ns, self_ns;
} call_row;

static call_row row_of(const char *path, const char *ending)
{
    const char *text = file_text(path);
    char *at = strstr(text, ending);
    cr_assert(at, "no %s in %s", ending, text);
    while (at[-1] != '\n')
        at--;
    call_row row;
    row.calls = strtoull(at, &at, 10);
    row.total_ns = strtoull(at, &at, 10);
    row.self_ns = strtoull(at, &at, 10);
    return row;
}

Test(modules, calls_survive_recursion_missing_leaves_and_reused_methods)
{
    em_observer *observer = observer_with("calls:out=c.tsv");
    em_method reused = {.name = "old"};
    cr_assert_eq(em_calls_wanted(observer, &f), EM_CALLS_ENTER | EM_CALLS_LEAVE);
    em_method_leave(observer, &g);
    em_method_enter(observer, &f);
    for (int depth = 0; depth < 1000; depth++)
        em_method_enter(observer, &g);
    em_method_leave(observer, &reused);
    em_method_leave(observer, &f);
    for (int round = 0; round < 2; round++) {
        em_method_enter(observer, &reused);
        em_method_leave(observer, &reused);
        emi_observer_forget_method(observer, &reused);
        reused.name = "new";
    }
    finish(observer);
    call_row outer = row_of("c.tsv", "\tf\n"), inner = row_of("c.tsv", "\tg;,\\x0a\\xff\n");
    cr_assert(outer.calls == 1 && inner.calls == 1000);
    cr_assert(inner.total_ns > 0 && inner.total_ns == inner.self_ns);
    cr_assert_eq(outer.total_ns, outer.self_ns + inner.total_ns);
    cr_assert(row_of("c.tsv", "\told\n").calls == 1 && row_of("c.tsv", "\tnew\n").calls == 1);
}

Test(modules, reports_are_written_when_the_program_exits_inside_a_callback)
{
    em_observer *observer = observer_with("calls:out=c.tsv");
    CHECK_OK(em_observer_load(observer, "sample:out=stacks,hz=1"));
    em_profiler *profiler = new_profiler(observer, observer);
    CHECK_OK(em_profiler_subscribe(profiler, EM_EVENT_METHOD_ENTER, shut_down));
    raise(SIGPROF);
    em_method_enter(observer, &f);
    cr_assert_eq(row_of("c.tsv", "\tf\n").calls, 1);
    cr_assert_str_not_empty(file_text("stacks"));
    em_observer_destroy(observer);
    cr_assert_eq(signal(SIGPROF, SIG_DFL), SIG_DFL);
}

Test(modules, a_forked_child_writes_its_own_files_with_only_its_own_counts)
{
    em_observer *observer = observer_with("calls:out=c.tsv");
    CHECK_OK(em_observer_load(observer, "coverage:out=c.info"));
    CHECK_OK(em_observer_load(observer, "perfmap"));
    CHECK_OK(add_code(observer, 0x1000, 0x20, "inherited"));
    uint64_t *counters = cover(observer, &f);
    counters[0] = 100;
    em_method_enter(observer, &f);
    em_observer_fork(observer, EM_FORK_PREPARE);
    pid_t child = fork();
    em_observer_fork(observer, child ? EM_FORK_PARENT : EM_FORK_CHILD);
    counters[0]++;
    em_method_enter(observer, &f);
    CHECK_OK(add_code(observer, 0x2000, 0x10, child ? "parent's" : "child's\n"));
    finish(observer);
    if (!child)
        _exit(0);
    int status;
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    cr_assert(strstr(file_text("c.info"), "FNDA:101,f"));
    cr_assert(strstr(file_text(named_for("c.info.%d", child)), "FNDA:1,f"));
    cr_assert_eq(row_of("c.tsv", "\tf\n").calls, 2);
    cr_assert_eq(row_of(named_for("c.tsv.%d", child), "\tf\n").calls, 1);
    const char *map = named_for("/tmp/perf-%d.map", child);
    cr_assert_str_eq(file_text(map), "1000 20 inherited\n2000 10 child's\\x0a\n");
    unlink(map);
    map = named_for("/tmp/perf-%d.map", getpid());
    cr_assert_str_eq(file_text(map), "1000 20 inherited\n2000 10 parent's\n");
    unlink(map);
}

Test(modules, a_link_at_a_predictable_name_is_not_followed)
{
    FILE *other = fopen("other", "w");
    cr_assert(other && fputs("precious", other) >= 0 && fclose(other) == 0);
    const char *dump = named_for("jit-%d.dump", getpid());
    cr_assert_eq(symlink("other", dump), 0);
    finish(observer_with("jitdump:dir=."));
    struct stat status;
    cr_assert(lstat(dump, &status) == 0 && S_ISREG(status.st_mode) && !(status.st_mode & 077));
    cr_assert_str_eq(file_text("other"), "precious");
}

Test(modules, unreadable_code_is_reported_and_leaves_the_jitdump_whole)
{
    em_observer *observer = observer_with("jitdump:dir=made/here");
    CHECK_OK(add_code(observer, 16, 16, "nowhere"));
    cr_assert_eq(em_observer_shutdown(observer), EM_ERR_SYSTEM);
    cr_assert(error_mentions("module jitdump") && error_mentions("Bad address"));
    em_observer_destroy(observer);
    struct stat status;
    cr_assert(stat(named_for("made/here/jit-%d.dump", getpid()), &status) == 0);
    cr_assert_eq(status.st_size, 40);
}

Test(modules, a_full_disk_is_reported)
{
    em_observer *observer = observer_with("calls:out=/dev/full");
    cr_assert_eq(em_observer_shutdown(observer), EM_ERR_SYSTEM);
    cr_assert(error_mentions("/dev/full: No space left"));
    em_observer_destroy(observer);
}

static em_trace *start_trace(em_observer *observer, em_level level, uint64_t any, uint64_t all)
{
    em_trace *trace;
    em_trace_options options = {sizeof options, "traces", level, any, all};
    CHECK_OK(em_trace_start(observer, &options, &trace));
    return trace;
}

Test(modules, a_trace_counts_what_does_not_fit_and_carries_on)
{
    enum { EVENTS = 50000 };
    em_observer *observer = new_observer();
    em_trace *trace = start_trace(observer, 0, EM_KEYWORD_GC, 0);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){200000, before.rlim_max});
    for (int i = 0; i < EVENTS; i++) {
        if (i == EVENTS / 2)
            setrlimit(RLIMIT_FSIZE, &before);
        em_raise_gc(observer, (em_gc_event){EM_GC_END, 1});
    }
    em_trace_stats stats = {.size = sizeof stats};
    cr_assert_eq(em_trace_stop(trace, &stats), EM_ERR_SYSTEM);
    cr_assert(error_mentions("File too large"));
    cr_assert(stats.dropped > 0 && stats.written > EVENTS / 2);
    cr_assert_eq(stats.written + stats.dropped, EVENTS);
    em_observer_destroy(observer);
}

/* As a daemon does, which closes every descriptor and then opens its own. */
Test(modules, a_trace_leaves_alone_a_descriptor_that_the_host_has_taken_over)
{
    em_observer *observer = new_observer();
    int number = open(".", O_RDONLY);
    close(number);
    em_trace *trace = start_trace(observer, 0, EM_KEYWORD_GC, 0);
    cr_assert(close(number) == 0 && open(".", O_RDONLY) == number);
    em_raise_gc(observer, (em_gc_event){0});
    cr_assert_eq(em_trace_stop(trace, NULL), EM_ERR_SYSTEM);
    cr_assert(error_mentions("Bad file descriptor"));
    cr_assert_eq(glob("stream-*", 0, NULL, &(glob_t){0}), GLOB_NOMATCH);
    cr_assert_eq(close(number), 0);
    em_observer_destroy(observer);
}

/* Checks the size of each packet in the only stream, and gives the bytes of their events. */
static uint64_t traced_bytes(void)
{
    enum { PACKET_BITS_WORD = 5, HEADER_WORDS = 8 };
    glob_t found;
    if (glob("traces/*/stream-*", 0, NULL, &found) != 0)
        return 0;
    FILE *stream = fopen(found.gl_pathv[0], "r");
    CHECK(stream && found.gl_pathc == 1);
    uint64_t total = 0, header[HEADER_WORDS];
    while (fread(header, sizeof header, 1, stream) == 1) {
        uint64_t bytes = header[PACKET_BITS_WORD] / 8;
        CHECK(header[0] == 0xc1fc1fc1 && bytes <= 65536);
        total += bytes - sizeof header;
        CHECK_EQ(fseek(stream, (long)(bytes - sizeof header), SEEK_CUR), 0);
    }
    fclose(stream);
    globfree(&found);
    return total;
}

Test(modules, events_wait_in_batches_of_64_KiB_until_a_flush)
{
    enum { EVENTS = 20000, EVENT_BYTES = 18 };
    em_observer *observer = new_observer();
    em_trace *trace = start_trace(observer, 0, EM_KEYWORD_GC, 0);
    em_raise_gc(observer, (em_gc_event){0});
    cr_assert_eq(traced_bytes(), 0);
    for (int i = 1; i < EVENTS; i++)
        em_raise_gc(observer, (em_gc_event){0});
    uint64_t waiting = (uint64_t)EVENTS * EVENT_BYTES - traced_bytes();
    cr_assert(waiting > 0 && waiting <= 65536);
    CHECK_OK(em_trace_flush(trace, NULL));
    cr_assert_eq(traced_bytes(), (uint64_t)EVENTS * EVENT_BYTES);
    em_observer_destroy(observer);
}

Test(modules, each_of_many_methods_is_named_once_and_again_when_its_address_is_reused)
{
    enum { METHODS = 50000 };
    static em_method methods[METHODS];
    em_observer *observer = new_observer();
    em_trace *trace = start_trace(observer, 0, EM_KEYWORD_CALLS, 0);
    for (int i = 0; i < 2 * METHODS; i++)
        em_method_enter(observer, &methods[i % METHODS]);
    emi_observer_forget_method(observer, &methods[METHODS - 1]);
    em_method_enter(observer, &methods[METHODS - 1]);
    em_trace_stats stats = {.size = sizeof stats};
    CHECK_OK(em_trace_stop(trace, &stats));
    cr_assert_eq(stats.written, 3 * METHODS + 2);
    em_observer_destroy(observer);
}

Test(modules, levels_and_keywords_choose_what_is_traced)
{
    enum { GC = EM_KEYWORD_GC, MOVES = EM_KEYWORD_MOVES, JIT = EM_KEYWORD_JIT };
    static const struct {
        em_level level;
        uint64_t any, all, written;
    } cases[] = {{0, 0, 0, 15},      {EM_LEVEL_INFO, 0, 0, 11},   {EM_LEVEL_WARNING, 0, 0, 8},
                 {0, GC, 0, 7},      {0, MOVES | JIT, 0, 13},     {0, GC | JIT, GC | MOVES, 5},
                 {0, JIT, MOVES, 1}, {EM_LEVEL_CRITICAL, 0, 0, 0}};
    em_observer *observer = new_observer();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        em_trace *trace = start_trace(observer, cases[i].level, cases[i].any, cases[i].all);
        em_raise_start(observer, (em_runtime_event){0});
        for (int n = 0; n < 2; n++)
            em_raise_gc(observer, (em_gc_event){0});
        for (int n = 0; n < 4; n++)
            em_raise_gc_moves(observer, (em_moves_event){&(em_move){0}, 1});
        for (int n = 0; n < 8; n++)
            em_raise_pause(observer, (em_runtime_event){0});
        em_method_enter(observer, &f);
        em_trace_stats stats = {.size = sizeof stats};
        CHECK_OK(em_trace_stop(trace, &stats));
        cr_assert_eq(stats.written, cases[i].written, "case %zu", i);
    }
    em_observer_destroy(observer);
}

Test(modules, records_are_wanted_only_by_a_trace_that_would_take_them)
{
    em_observer *observer = new_observer();
    em_record_type type = {sizeof type, "byte", &(em_field){"b", EM_FIELD_U8, 0},
                           1,           1,      .keywords = 1ULL << 40};
    const em_record_type *defined;
    CHECK_OK(em_record_define(observer, &type, &defined));
    start_trace(observer, 0, EM_KEYWORD_JIT, 0);
    cr_assert_not(em_records_wanted(observer, defined));
    start_trace(observer, 0, 1ULL << 40, 0);
    cr_assert(em_records_wanted(observer, defined));
    em_observer_destroy(observer);
}

/* Says whether anything told of a failure. */
static bool use_every_module(const em_allocator *allocator)
{
    static const char *const modules[] = {"jitdump",  "gdb",   "trace",
                                          "coverage", "calls", "sample:hz=1"};
    em_observer *observer;
    if (em_observer_create(allocator, &observer) != EM_OK)
        return true;
    bool failed = false;
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++)
        failed |= em_observer_load(observer, modules[i]) != EM_OK;
    em_method method = {.name = "m"};
    em_coverage_point point = {{0, 1, 1, "m.c"}, 0};
    em_code code = {sizeof code, modules, 8, .method = &method, .lines = &point.place, 1};
    uint64_t *counters;
    failed |= em_code_register(observer, &code) != EM_OK;
    em_coverage_wanted(observer, &method);
    failed |= em_coverage_create(observer, &method, &point, 1, &counters) != EM_OK;
    em_method_enter(observer, &method);
    em_raise_sample(observer, (em_sample_event){&(em_frame){.method = &method}, 1, .weight = 1});
    emi_observer_forget_method(observer, &method);
    failed |= em_observer_shutdown(observer) != EM_OK;
    em_observer_destroy(observer);
    return failed;
}

Test(modules, each_allocation_can_fail_and_nothing_leaks)
{
    test_allocator allocator;
    long failing = 0, unreported = 0;
    do {
        test_allocator_init(&allocator, ++failing);
        unreported += !use_every_module(&allocator.hook);
        cr_assert_eq(allocator.live, 0, "allocation %ld", failing);
    } while (allocator.calls >= failing);
    cr_assert_gt(failing, 30);
    /* The last run, and the spare nodes that unregistering can do without. */
    cr_assert_leq(unreported, 4, "%ld", unreported);
}

Test(modules, coroutines_get_counts_and_no_wrong_times)
{
    em_method first = {.name = "first"}, second = {.name = "second"};
    for (int resumes = 0; resumes < 2; resumes++) {
        em_observer *observer = new_observer();
        CHECK_OK(em_observer_load(observer, "calls:out=calls"));
        em_method_enter(observer, &first);
        em_method_enter(observer, &second);
        em_method_leave(observer, &first);
        if (resumes)
            em_method_leave(observer, &second);
        em_observer_destroy(observer);
        cr_assert(strstr(file_text("calls"), resumes ? "\n1\t-\t-\tsecond\n" : "\tsecond\n"));
        cr_assert_eq(strchr(file_text("calls"), '-') != NULL, resumes);
    }
}

Test(modules, a_jitdump_that_the_host_is_writing_is_left_alone)
{
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *hosts = fopen(path, "w");
    cr_assert(hosts && fputs("the host's", hosts) >= 0);
    em_observer *observer = new_observer();
    cr_assert_eq(em_observer_load(observer, "jitdump:dir=."), EM_ERR_BUSY);
    cr_assert(error_mentions("the host is writing it"));
    fclose(hosts);
    cr_assert_str_eq(file_text(path), "the host's");
    em_observer_destroy(observer);
}
