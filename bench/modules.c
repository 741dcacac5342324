/* A query engine's use of a JIT, beside LLVM's ORC LLJIT: many small modules that call one runtime
 * module, in the style of examples/queries.c. Each JIT gets parsed IR, and a process of its own.
 *
 * ORC gives its first results with no IR passes, which is its default. The runtime and the hot
 * query get the passes of -O2. */
#include "bench/support/bench.h"

#include <em/llvm.h>

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <malloc.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FEW = 100, MANY = 10000, CYCLES = 100000, ROWS = 4096, FIRST_ROWS = 16, RUNS = 2000 };
enum { CYCLES_A_READING = 500 };

static const char runtime[] =
    "define i64 @column(ptr %table, i64 %row, i64 %index) {\n"
    "  %cell = getelementptr [2 x i64], ptr %table, i64 %row, i64 %index\n"
    "  %value = load i64, ptr %cell  ret i64 %value\n"
    "}\n"
    "define i1 @less(i64 %a, i64 %b) { %r = icmp slt i64 %a, %b  ret i1 %r }\n"
    "define void @accumulate(ptr %state, i64 %value) {\n"
    "  %old = load i64, ptr %state  %new = add i64 %old, %value\n"
    "  store i64 %new, ptr %state  ret void\n"
    "}\n";

/* SELECT sum(b) WHERE a < LIMIT */
#define QUERY                                                             \
    "declare i64 @column(ptr, i64, i64)  declare i1 @less(i64, i64)\n"    \
    "declare void @accumulate(ptr, i64)\n"                                \
    "define i64 @%s(ptr %%table, i64 %%rows) {\n"                         \
    "entry:\n"                                                            \
    "  %%state = alloca i64  store i64 0, ptr %%state  br label %%scan\n" \
    "scan:\n"                                                             \
    "  %%row = phi i64 [0, %%entry], [%%next, %%step]\n"                  \
    "  %%a = call i64 @column(ptr %%table, i64 %%row, i64 0)\n"           \
    "  %%wanted = call i1 @less(i64 %%a, i64 %d)\n"                       \
    "  br i1 %%wanted, label %%add, label %%step\n"                       \
    "add:\n"                                                              \
    "  %%b = call i64 @column(ptr %%table, i64 %%row, i64 1)\n"           \
    "  call void @accumulate(ptr %%state, i64 %%b)  br label %%step\n"    \
    "step:\n"                                                             \
    "  %%next = add i64 %%row, 1  %%more = icmp ult i64 %%next, %%rows\n" \
    "  br i1 %%more, label %%scan, label %%end\n"                         \
    "end:\n"                                                              \
    "  %%sum = load i64, ptr %%state  ret i64 %%sum\n"                    \
    "}\n"

typedef int64_t query(const void *table, int64_t rows);
typedef enum contender { OURS, ORC } contender;

typedef struct figures {
    double first_ms, kilobytes, row_ns, wakeups;
} figures;

static int64_t table[ROWS][2];
static contender jit;
static bool optimizing;
static em_llvm *engine;
static em_llvm_module *newest;
static LLVMOrcLLJITRef orc;

static void check_llvm(LLVMErrorRef error)
{
    if (error) {
        fprintf(stderr, "modules: %s\n", LLVMGetErrorMessage(error));
        exit(1);
    }
}

static void start(void)
{
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
    if (jit == OURS)
        bench_check(em_llvm_create(NULL, &engine));
    else
        check_llvm(LLVMOrcCreateLLJIT(&orc, NULL));
}

static void optimize(LLVMModuleRef module)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    check_llvm(LLVMRunPasses(module, "default<O2>", NULL, options));
    LLVMDisposePassBuilderOptions(options);
}

/* Gives the function `name`, and the time at which the JIT was handed the module. */
static query *add(const char *text, const char *name, double *start_ns)
{
    LLVMOrcThreadSafeContextRef context = LLVMOrcCreateNewThreadSafeContext();
    LLVMModuleRef module;
    char *message;
    if (LLVMParseIRInContext(LLVMOrcThreadSafeContextGetContext(context),
                             LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), "", true),
                             &module, &message))
        check_llvm(LLVMCreateStringError(message));
    *start_ns = bench_now_ns();
    LLVMOrcExecutorAddress address;
    if (jit == OURS) {
        void *found;
        bench_check(em_llvm_load(
            engine, &(em_llvm_module_desc){sizeof(em_llvm_module_desc), .ir = module}, &newest));
        bench_check(em_llvm_lookup(engine, name, &found));
        address = (uintptr_t)found;
    } else {
        if (optimizing)
            optimize(module);
        check_llvm(LLVMOrcLLJITAddLLVMIRModule(orc, LLVMOrcLLJITGetMainJITDylib(orc),
                                               LLVMOrcCreateNewThreadSafeModule(module, context)));
        check_llvm(LLVMOrcLLJITLookup(orc, &address, name));
    }
    LLVMOrcDisposeThreadSafeContext(context);
    return (query *)(uintptr_t)address;
}

static void run_checked(query *run, int limit, int rows)
{
    int64_t below = limit < rows ? limit : rows;
    if (run(table, rows) != 3 * below * (below - 1) / 2)
        check_llvm(LLVMCreateStringError("a query gave a wrong sum"));
}

static query *first_result(int number, int limit, double *ms)
{
    char name[32], text[sizeof QUERY + 64];
    snprintf(name, sizeof name, "query%d", number);
    snprintf(text, sizeof text, QUERY, name, limit);
    double start_ns;
    query *run = add(text, name, &start_ns);
    run_checked(run, limit, FIRST_ROWS);
    *ms = (bench_now_ns() - start_ns) / 1e6;
    return run;
}

static double resident_kilobytes(void)
{
    malloc_trim(0);
    char text[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file) != 0)
        abort();
    return strtod(strchr(text, ' '), NULL) * (double)getpagesize() / 1024;
}

static double hot_row_ns(query *run, int limit)
{
    static double samples[RUNS];
    for (int round = 0; round < 2; round++) { /* the first warms it up */
        if (jit == OURS)
            bench_check(em_manager_wait(em_llvm_manager(engine), EM_FOREVER));
        for (int i = 0; i < RUNS; i++) {
            double start_ns = bench_now_ns();
            run_checked(run, limit, ROWS);
            samples[i] = (bench_now_ns() - start_ns) / (double)ROWS;
        }
    }
    return bench_median(samples, RUNS);
}

/* In the second second without work, not counting this thread's own sleep. */
static double idle_wakeups(void)
{
    struct rusage before, after;
    sleep(1);
    getrusage(RUSAGE_SELF, &before);
    sleep(1);
    getrusage(RUSAGE_SELF, &after);
    return (double)(after.ru_nvcsw - before.ru_nvcsw - 1);
}

/* What starting LLVM takes is not counted against the modules, so some are loaded beforehand. */
static void keep_modules(int count, figures *out)
{
    static double samples[MANY];
    optimizing = true;
    add(runtime, "column", samples);
    optimizing = false;
    for (int i = 0; i < FEW; i++)
        first_result(count + 1 + i, i, samples);
    double before = resident_kilobytes();
    for (int i = 0; i < count; i++)
        first_result(i, i, &samples[i]);
    out->kilobytes = (resident_kilobytes() - before) / count;
    out->first_ms = bench_median(samples, (size_t)count);
    optimizing = true;
    out->row_ns = hot_row_ns(first_result(count, ROWS / 2, samples), ROWS / 2);
    out->wakeups = idle_wakeups();
}

/* Gives how far the peak of the second half of the cycles is above that of the first. Two single
 * readings would not do, as memory rises and falls by 2 MB over some 35,000 cycles. */
static void cycle_modules(int count, figures *out)
{
    add(runtime, "column", &out->first_ms);
    double peaks[2] = {0};
    for (int i = 0; i < count; i++) {
        first_result(i, i, &out->first_ms);
        bench_check(em_llvm_unload(newest));
        if (i % CYCLES_A_READING == 0)
            peaks[i >= count / 2] = fmax(peaks[i >= count / 2], resident_kilobytes());
    }
    out->kilobytes = peaks[1] - peaks[0];
}

static figures measure(contender chosen, void (*work)(int count, figures *out), int count)
{
    figures *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = shared == MAP_FAILED ? -1 : fork();
    if (child == 0) {
        jit = chosen;
        start();
        work(count, shared);
        _exit(0);
    }
    int status = 1;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        exit(1);
    return *shared;
}

static void compare(int count)
{
    static const char group[] = "Many modules", peer[] = "ORC LLJIT";
    figures ours = measure(OURS, keep_modules, count), plain = measure(ORC, keep_modules, count);
    bench_report((bench_row){group, "ms", ours.first_ms, peer, plain.first_ms, "no later than ORC",
                             ours.first_ms <= plain.first_ms},
                 "first result, %d live modules", count);
    bench_report((bench_row){group, "KB", ours.kilobytes, peer, plain.kilobytes, "at most 20",
                             ours.kilobytes <= 20},
                 "memory for each module, %d live modules", count);
    bench_report((bench_row){group, "ns", ours.row_ns, "ORC LLJIT at -O2", plain.row_ns,
                             "2x faster", 2 * ours.row_ns <= plain.row_ns},
                 "a row of a hot query, %d live modules", count);
    bench_report((bench_row){group, "a second", ours.wakeups, peer, plain.wakeups, "none",
                             ours.wakeups <= 0},
                 "wake-ups when idle, %d live modules", count);
}

/* Two arguments give other numbers of live modules and of cycles, of which either may be 0. */
int main(int argc, char **argv)
{
    for (int64_t i = 0; i < ROWS; i++) {
        table[i][0] = i;
        table[i][1] = 3 * i;
    }
    int live = argc == 3 ? (int)strtol(argv[1], NULL, 10) : MANY;
    int cycles = argc == 3 ? (int)strtol(argv[2], NULL, 10) : CYCLES;
    if (argc != 3)
        compare(FEW);
    if (live > 0)
        compare(live < MANY ? live : MANY);
    if (cycles <= 0)
        return 0;
    double grown = measure(OURS, cycle_modules, cycles).kilobytes;
    bench_report(
        (bench_row){"Many modules", "KB", grown, .goal = "under 1,024", .met = grown < 1024},
        "growth of the peak, from the first half of %d loads and unloads to the second", cycles);
}
