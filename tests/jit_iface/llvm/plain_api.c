/* <em/llvm.h>, as a host that builds its own modules uses it. */
#include "tests/jit_iface/llvm/engines.h"
#include "tests/support/test_allocator.h"

#include <llvm-c/BitWriter.h>

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HOT = 100000, THREADS = 4 };

/* Where modules leave a trail of digits. */
static _Atomic uint64_t notes;

static void note(uint64_t digit)
{
    notes = notes * 10 + digit;
}

static em_llvm *create(const char *settings)
{
    em_llvm *llvm;
    CHECK_OK(em_llvm_create(NULL, &llvm));
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), BY_COUNTS));
    CHECK_OK(em_settings_set(em_llvm_manager(llvm), settings));
    CHECK_OK(em_llvm_define(llvm, "note", (void *)(uintptr_t)note));
    notes = 0;
    return llvm;
}

static const char divide[] = "@divisor = global i64 7\n"
                             "define i64 @divide(i64 %value) {\n"
                             "  %by = load i64, ptr @divisor\n"
                             "  %result = udiv i64 %value, %by\n"
                             "  ret i64 %result\n"
                             "}\n";

static void a_function_keeps_its_address_as_it_moves_up(void)
{
    em_llvm *llvm = create("");
    CHECK_OK(load(llvm, divide));
    function *call = find(llvm, "divide");
    CHECK_EQ(em_method_tier(settled(llvm)), EM_TIER_NONE);
    CHECK_EQ(call(70), 10);
    CHECK_EQ(em_method_tier(settled(llvm)), 0);
    for (uint64_t i = 0; i < HOT; i++)
        CHECK_EQ(call(i), i / 7);
    CHECK_EQ(em_method_tier(settled(llvm)), 1);
    CHECK(find(llvm, "divide") == call);

    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    CHECK_OK(em_llvm_dump_values(llvm, stream));
    fclose(stream);
    CHECK(strstr(text, "divide site 0 (divisor)"));
    free(text);
    em_llvm_destroy(llvm);
}

/* To divide by a known 7, x86-64 code multiplies by this. */
static bool divides_by_seven(em_llvm *llvm)
{
    const uint64_t reciprocal = 0x2492492492492493;
    return memmem(em_method_entry(settled(llvm)), 128, &reciprocal, sizeof reciprocal);
}

static void a_steady_divisor_is_specialised(bool profiled)
{
    em_llvm *llvm = create(profiled ? "" : "llvm.use_values=off");
    CHECK_OK(load(llvm, divide));
    function *call = find(llvm, "divide");
    for (uint64_t i = 0; i < HOT; i++)
        call(i);
    CHECK_EQ(divides_by_seven(llvm), profiled);

    uint64_t *divisor;
    CHECK_OK(em_llvm_lookup(llvm, "divisor", (void **)&divisor));
    const uint64_t others[] = {7, 1, 8, 7 + (1ULL << 32), UINT64_MAX};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        *divisor = others[i];
        CHECK_EQ(call(UINT64_MAX), UINT64_MAX / others[i]);
    }
    em_llvm_destroy(llvm);
}

static uint64_t library_copies;

static void *counted_copy(void *to, const void *from, size_t bytes)
{
    library_copies++;
    return memcpy(to, from, bytes);
}

static void a_steady_length_is_copied_inline(void)
{
    em_llvm *llvm = create("");
    CHECK_OK(em_llvm_define(llvm, "memcpy", (void *)(uintptr_t)counted_copy));
    CHECK_OK(load(llvm, "@from = global [8 x i8] c\"\\01\\02\\03\\04\\05\\06\\07\\08\"\n"
                        "define i64 @copy(i64 %bytes) {\n"
                        "  %to = alloca i64\n"
                        "  store i64 0, ptr %to\n"
                        "  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr @from, i64 %bytes, i1 0)\n"
                        "  %result = load i64, ptr %to\n"
                        "  ret i64 %result\n"
                        "}\n"));
    function *copy = find(llvm, "copy");
    for (int i = 0; i < HOT; i++)
        copy(3);
    settled(llvm);
    library_copies = 0;
    CHECK_EQ(copy(3), 0x030201);
    CHECK_EQ(library_copies, 0);
    CHECK_EQ(copy(5), 0x0504030201);
    CHECK_EQ(library_copies, 1);
    em_llvm_destroy(llvm);
}

/* Notes 1 as it is loaded, and leaves an exit handler that notes 3 and a destructor that notes 4.
 * Each call of use() adds to a thread-local, and gives that thread a destructor that notes 2. */
static const char lifetimes[] =
    "%entry = type {i32, ptr, ptr}\n"
    "@llvm.global_ctors = appending global [1 x %entry] [%entry {i32 9, ptr @start, ptr null}]\n"
    "@llvm.global_dtors = appending global [1 x %entry] [%entry {i32 9, ptr @four, ptr null}]\n"
    "@own = thread_local global i64 100\n"
    "@far = thread_local global [9000 x i64] zeroinitializer\n"
    "declare void @note(i64)\n"
    "declare void @exit(i32)\n"
    "declare i32 @atexit(ptr)\n"
    "declare i32 @__cxa_thread_atexit(ptr, ptr, ptr)\n"
    "define void @two(ptr) { call void @note(i64 2)  ret void }\n"
    "define void @three() { call void @note(i64 3)  ret void }\n"
    "define void @four() { call void @note(i64 4)  ret void }\n"
    "define void @start() { call void @note(i64 1)  call i32 @atexit(ptr @three)  ret void }\n"
    "define i64 @leave(i64) { call void @exit(i32 0)  unreachable }\n"
    "define i64 @use(i64 %step) {\n"
    "  call i32 @__cxa_thread_atexit(ptr @two, ptr null, ptr null)\n"
    "  %a = atomicrmw add ptr @own, i64 %step monotonic\n"
    "  %b = atomicrmw add ptr getelementptr (i64, ptr @far, i64 8999), i64 %step monotonic\n"
    "  %sum = add i64 %a, %b\n"
    "  ret i64 %sum\n"
    "}\n";

static pthread_barrier_t barrier;

static void *use_once(void *llvm)
{
    CHECK_EQ(find(llvm, "use")(5), 100);
    uint64_t *own;
    CHECK_OK(em_llvm_lookup(llvm, "own", (void **)&own));
    CHECK_EQ(*own, 105);
    return NULL;
}

static void *outlive_the_engine(void *llvm)
{
    use_once(llvm);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void destroying_runs_what_is_left_and_nothing_runs_later(void)
{
    em_llvm *llvm = create("");
    CHECK_OK(load(llvm, lifetimes));
    CHECK_EQ(notes, 1);
    pthread_t thread;
    for (int i = 0; i < 2; i++) { /* the second gets the memory of the first */
        pthread_create(&thread, NULL, use_once, llvm);
        pthread_join(thread, NULL);
    }
    CHECK_EQ(notes, 122);

    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, outlive_the_engine, llvm);
    pthread_barrier_wait(&barrier);
    use_once(llvm);
    em_llvm_destroy(llvm);
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    CHECK_EQ(notes, 122234);
}

static void note_nine(em_llvm *llvm)
{
    CHECK(find(llvm, "use"));
    note(9);
}

static void the_host_has_a_turn_before_the_constructors(void)
{
    em_llvm *llvm;
    notes = 0;
    CHECK_OK(em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), .linked = note_nine}, &llvm));
    CHECK_OK(em_llvm_define(llvm, "note", (void *)(uintptr_t)note));
    CHECK_OK(load(llvm, lifetimes));
    CHECK_EQ(notes, 91);
    em_llvm_destroy(llvm);
}

/* A child exits with its engine's threads not joined. */
EM_API const char *__tsan_default_options(void)
{
    return "report_thread_leaks=0";
}

static int status_of_child(void (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        run();
        _exit(1);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void exit_with_notes(void)
{
    _exit(notes == 1234 ? 42 : 1);
}

static void exit_from_the_module(void)
{
    em_llvm *llvm = create("");
    atexit(exit_with_notes);
    CHECK_OK(load(llvm, lifetimes));
    find(llvm, "use")(1);
    find(llvm, "leave")(0);
}

static void exit_with_reason(const char *reason)
{
    _exit(strstr(reason, "cannot compile broken") ? 43 : 1);
}

static void call_what_cannot_be_compiled(void)
{
    em_llvm *llvm;
    CHECK_OK(
        em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), .fatal = exit_with_reason}, &llvm));
    CHECK_OK(load(llvm, "define i64 @broken(i64) {\n"
                        "  call void asm sideeffect \"nonsense\", \"\"()\n"
                        "  ret i64 0\n"
                        "}\n"));
    find(llvm, "broken")(0);
}

static function *too_late;

static void call_too_late(void)
{
    too_late(0);
}

static void call_after_the_module_has_exited(void)
{
    em_llvm *llvm;
    CHECK_OK(
        em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), .fatal = exit_with_reason}, &llvm));
    CHECK_OK(load(llvm, "declare void @exit(i32)\n"
                        "define i64 @leave(i64) { call void @exit(i32 0)  unreachable }\n"
                        "define i64 @broken(i64) { ret i64 0 }\n"));
    too_late = find(llvm, "broken");
    atexit(call_too_late);
    find(llvm, "leave")(0);
}

static void *sum_and_settle(void *llvm)
{
    function *sum = find(llvm, "sum");
    for (uint64_t count = 1; count <= 1000; count++) {
        CHECK_EQ(sum(count), count * (count - 1) / 2);
        if (count % 200 == 0)
            settled(llvm);
    }
    return NULL;
}

static void threads_share_two_engines(void)
{
    em_llvm *engines[] = {create("stress=on, workers=2"), create("")};
    pthread_t threads[THREADS];
    for (int i = 0; i < 2; i++)
        CHECK_OK(load(engines[i], loop));
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, sum_and_settle, engines[i % 2]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQ(em_method_tier(settled(engines[1])), 1);
    em_llvm_destroy(engines[0]);
    CHECK_EQ(find(engines[1], "sum")(4), 6);
    em_llvm_destroy(engines[1]);
}

static void an_engine_is_destroyed_with_compiles_under_way(void)
{
    em_llvm *llvm = create("");
    CHECK_OK(load(llvm, loop));
    CHECK_EQ(find(llvm, "sum")(4), 6);
    CHECK_OK(em_method_request(settled(llvm), EM_TIER_TOP, EM_URGENCY_NEXT));
    em_llvm_destroy(llvm);
}

static void bad_calls_are_refused(void)
{
    void *address = &address;
    CHECK_EQ(em_llvm_create(NULL, NULL), EM_ERR_ARGUMENT);
    CHECK(!em_llvm_manager(NULL));
    CHECK_EQ(em_llvm_define(NULL, "a", address), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_add_library(NULL, "m"), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_set_arguments(NULL, (char *[]){NULL}), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_load_file(NULL, "a"), EM_ERR_ARGUMENT);
    CHECK_EQ(em_llvm_dump_values(NULL, stdout), EM_ERR_ARGUMENT);
    em_llvm_destroy(NULL);

    em_llvm *llvm = create("");
    CHECK_EQ(em_llvm_define(llvm, "note", address), EM_ERR_EXISTS);
    CHECK_EQ(em_llvm_add_library(llvm, "absent"), EM_ERR_NOT_FOUND);
    CHECK_EQ(em_llvm_lookup(llvm, "divide", &address), EM_ERR_NOT_FOUND);
    CHECK(!address);
    CHECK_EQ(em_llvm_load_module(llvm, NULL), EM_ERR_ARGUMENT);
    CHECK_OK(load(llvm, divide));
    CHECK_EQ(load(llvm, divide), EM_ERR_EXISTS);
    CHECK_EQ(em_llvm_define(llvm, "divide", &address), EM_ERR_EXISTS);
    CHECK_EQ(em_llvm_add_library(llvm, "m"), EM_ERR_STATE);
    CHECK_EQ(em_llvm_set_arguments(llvm, (char *[]){NULL}), EM_ERR_STATE);
    CHECK_EQ(em_llvm_lookup(llvm, "note", &address), EM_ERR_NOT_FOUND);
    em_llvm_destroy(llvm);
}

static void bad_modules_are_refused(void)
{
    const struct {
        const char *path, *text;
        em_status status;
        const char *reason;
    } cases[] = {
        {"absent.bc", NULL, EM_ERR_NOT_FOUND, "absent.bc"},
        {"/proc/self/exe", NULL, EM_ERR_FORMAT, "not LLVM bitcode"},
        {NULL, "define i64 @f() { %a = add i64 %a, 1  ret i64 %a }", EM_ERR_FORMAT, "invalid"},
        {NULL, "target triple = \"aarch64-linux-gnu\"", EM_ERR_UNSUPPORTED, "aarch64"},
        {NULL, "declare void @lost()  define void @f() { call void @lost()  ret void }",
         EM_ERR_NOT_FOUND, "undefined symbol lost"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        em_llvm *llvm = create("");
        CHECK_EQ(cases[i].path ? em_llvm_load_file(llvm, cases[i].path) : load(llvm, cases[i].text),
                 cases[i].status);
        CHECK(strstr(em_last_error(), cases[i].reason));
        em_llvm_destroy(llvm);
    }
}

static void a_file_with_a_damaged_body_is_refused(const char *text, const char *reason)
{
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = parse(context, text);
    FILE *file = tmpfile();
    CHECK(file && LLVMWriteBitcodeToFD(module, fileno(file), false, true) == 0);
    LLVMContextDispose(context);
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    char folder[] = "/tmp/em-cache-XXXXXX";
    CHECK(mkdtemp(folder));
    for (int cached = 0; cached < 2; cached++) {
        em_llvm *llvm = create("");
        if (cached)
            CHECK_OK(em_llvm_cache_open(llvm, folder, NULL));
        CHECK_EQ(em_llvm_load_file(llvm, path), EM_ERR_FORMAT);
        CHECK(strstr(em_last_error(), "invalid bitcode: ") && strstr(em_last_error(), reason));
        CHECK_OK(load(llvm, loop));
        em_llvm_destroy(llvm);
    }
    CHECK(rmdir(folder) == 0);
    fclose(file);
}

/* A first call cannot report a failure, so the method is prepared before it. */
static void each_allocation_may_fail(void)
{
    test_allocator allocator;
    long failing = 0;
    do {
        test_allocator_init(&allocator, ++failing);
        em_llvm *llvm;
        em_status status = em_llvm_create(
            &(em_llvm_desc){sizeof(em_llvm_desc), .allocator = &allocator.hook}, &llvm);
        if (status == EM_OK)
            status = em_llvm_add_library(llvm, "c");
        if (status == EM_OK)
            status = load(llvm, divide);
        em_method *method = NULL;
        if (status == EM_OK)
            status = em_method_each(em_llvm_manager(llvm), take_first, (void *)&method);
        CHECK(status == EM_OK || status == EM_ERR_MEMORY);
        if (status == EM_OK && em_method_prepare(method, NULL) == EM_OK) {
            em_method_request(method, EM_TIER_TOP, EM_URGENCY_NOW);
            CHECK_EQ(find(llvm, "divide")(70), 10);
        }
        em_llvm_destroy(llvm);
        CHECK_EQ(allocator.live, 0);
    } while (allocator.calls >= failing);
}

int main(void)
{
    CHECK_EQ(status_of_child(exit_from_the_module), 42);
    CHECK_EQ(status_of_child(call_what_cannot_be_compiled), 43);
    CHECK_EQ(status_of_child(call_after_the_module_has_exited), 43);
    a_function_keeps_its_address_as_it_moves_up();
    a_steady_divisor_is_specialised(true);
    a_steady_divisor_is_specialised(false);
    a_steady_length_is_copied_inline();
    destroying_runs_what_is_left_and_nothing_runs_later();
    the_host_has_a_turn_before_the_constructors();
    threads_share_two_engines();
    an_engine_is_destroyed_with_compiles_under_way();
    bad_calls_are_refused();
    bad_modules_are_refused();
    a_file_with_a_damaged_body_is_refused("define i64 @f() { %a = add i64 %a, 1  ret i64 %a }",
                                          "Only PHI nodes may reference their own value");
    a_file_with_a_damaged_body_is_refused(
        "define ptr @f(ptr %frame) presplitcoroutine {\n"
        "entry: %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)\n"
        "  %handle = call ptr @llvm.coro.begin(token %id, ptr %frame)  br label %loop\n"
        "loop: %i = phi i32 [0, %entry]  store volatile i32 %i, ptr %frame\n"
        "  %how = call i8 @llvm.coro.suspend(token none, i1 false)\n"
        "  switch i8 %how, label %end [i8 0, label %loop]\n"
        "end: %ended = call i1 @llvm.coro.end(ptr %handle, i1 false, token none)  ret ptr %handle "
        "}",
        "one entry for each predecessor");
    each_allocation_may_fail();
}
