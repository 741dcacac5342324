/* em-run: runs a bitcode program with tiered recompilation. */
#include <em/llvm.h>
#include <em/observer.h>
#ifdef HAVE_JEMALLOC
#include <em/jemalloc.h>
#endif

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "blocks.h"
#include "ending.h"
#include "faults.h"
#include "files.h"
#include "fixed_maps.h"
#include "libraries.h"
#include "messages.h"
#include "operators.h"
#include "process.h"
#include "single_thread.h"
#include "threads.h"

static const char help[] =
    "Usage: em-run [OPTION]... PROGRAM.bc [ARG]...\n"
    "Run an LLVM bitcode program. Each function is compiled with probes when it is first\n"
    "called, and again with its profile, in the background, once it is hot. Standard input,\n"
    "standard output and the exit status are the program's.\n"
    "\n"
    "Options:\n"
    "  -l LIB                link with a shared library, such as stdc++ or z\n"
    "  --set KEY=VALUE       change one of the settings below\n"
    "  --log                 print a line to standard error for each compile\n"
    "  --no-tier-up          stay in the instrumented tier, where counts are exact\n"
    "  --stress              promote, invalidate and fail compiles early and at random\n"
    "  --dump-values FILE    at exit, list each site's call targets, divisors and lengths\n"
    "  --save FILE           at exit, save the profile, for em-prof or --load\n"
    "  --save-every SECONDS  also write those two at this interval; 60, or 0 for never\n"
    "  --load FILE           start warm from a saved profile, and from the code cached for it\n"
    "  --code-cache DIR      where --save and --load keep optimised code; ~/.cache/libem\n"
    "  --no-code-cache       neither read nor write cached code\n"
    "  --module NAME[:ARGS]  load a profiler: perfmap, jitdump, gdb, trace:dir=D,\n"
    "                        sample:out=F, coverage:out=F, calls:out=F, or a path\n"
    "  --help                print this text\n"
    "  --version             print the version\n"
    "\n"
    "Examples:\n"
    "  clang-19 -O2 -Xclang -disable-llvm-passes -emit-llvm -c app.c -o app.bc\n"
    "  em-run app.bc input.txt\n"
    "  em-run --log --save app.emp -l z app.bc input.txt\n"
    "  em-run --load app.emp -l z app.bc input.txt\n"
    "\n"
    "Settings:\n";

static em_llvm *engine;
static file_options files = {.caching = true};
static uint64_t save_period_ns = UINT64_C(60000000000);

static void die(const char *reason)
{
    fail(STATUS_FAILED, reason);
}

static void before_constructors(em_llvm *linked)
{
    adopt_operators(linked);
    adopt_libraries(linked);
    log_cache();
    if (has_files())
        watch_for_ending(save_period_ns);
    dlerror(); /* forgets our own failures */
    errno = 0;
}

/* ---- Options. getopt() would keep state that the program's own calls inherit. ---- */

static const char *const options_with_value[] = {
    "-l",     "--set",        "--module", "--dump-values", "--save", "--save-every",
    "--load", "--code-cache", NULL};
static const char *const plain_options[] = {"--no-code-cache", "--log", "--stress",  "--no-tier-up",
                                            "--help",          "-h",    "--version", NULL};

/* The name that is the first `length` letters of `word`, or NULL. */
static const char *find_option(const char *const *names, const char *word, size_t length)
{
    while (*names && (strncmp(*names, word, length) != 0 || (*names)[length]))
        names++;
    return *names;
}

static _Noreturn void refuse_option(const char *before, const char *word, const char *after)
{
    say("em-run", "%s%s%s; see em-run --help", before, word, after);
    leave(STATUS_USAGE);
}

/* Gives the name of the option at `*at` and moves past it; or NULL after the last. A value may be
 * joined to it, as in -lz or --set=A=B. */
static const char *next_option(char ***at, const char **value)
{
    const char *word = **at;
    if (!word || word[0] != '-' || !word[1])
        return NULL;
    ++*at;
    *value = "";
    if (strcmp(word, "--") == 0)
        return NULL;
    if (find_option(plain_options, word, strlen(word)))
        return word;
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    const char *name = find_option(options_with_value, word, length);
    if (!name)
        refuse_option("unknown option ", word, "");
    *value = word[length] ? word + length + is_long : *(*at)++;
    if (!*value)
        refuse_option("option ", word, " needs a value");
    return name;
}

static uint64_t read_period_ns(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds == 0 || (seconds >= 0.001 && seconds <= 1e9)))
        refuse_option("--save-every takes a number of seconds, and not '", text, "'");
    return (uint64_t)(seconds * 1e9);
}

static _Noreturn void end_printing(void)
{
    leave(fflush(stdout) == 0 ? 0 : STATUS_FAILED);
}

static void apply(const char *name, const char *value)
{
    em_manager *manager = em_llvm_manager(engine);
    if (strcmp(name, "-l") == 0) {
        add_library(engine, value);
    } else if (strcmp(name, "--set") == 0) {
        if (em_settings_set(manager, value) != EM_OK)
            fail(STATUS_USAGE, em_last_error());
    } else if (strcmp(name, "--stress") == 0) {
        require(em_settings_set(manager, "stress=on"));
    } else if (strcmp(name, "--no-tier-up") == 0) {
        require(em_settings_set(manager, "tier.max=0"));
    } else if (strcmp(name, "--module") == 0) {
        files.has_modules = true;
        require(em_observer_load(em_manager_observer(manager), value));
    } else if (strcmp(name, "--log") == 0) {
        start_log(em_manager_observer(manager));
    } else if (strcmp(name, "--dump-values") == 0) {
        files.values = value;
    } else if (strcmp(name, "--save") == 0) {
        files.save = value;
    } else if (strcmp(name, "--save-every") == 0) {
        save_period_ns = read_period_ns(value);
    } else if (strcmp(name, "--load") == 0) {
        files.load = value;
    } else if (strcmp(name, "--code-cache") == 0) {
        files.caching = true;
        files.cache = value;
    } else if (strcmp(name, "--no-code-cache") == 0) {
        files.caching = false;
        files.cache = NULL;
    } else if (strcmp(name, "--version") == 0) {
        puts("em-run " EM_VERSION_STRING);
        end_printing();
    } else { /* --help or -h */
        fputs(help, stdout);
        em_settings_help(manager, stdout);
        end_printing();
    }
}

/* Returns the index of the program. Unless it `applies` them, it only checks the options' names. */
static int read_options(char **argv, bool applies)
{
    char **at = argv + (argv[0] != NULL);
    for (const char *name, *value; (name = next_option(&at, &value));)
        if (applies)
            apply(name, value);
    return (int)(at - argv);
}

static void *see_import(void *context, em_llvm *loading, const char *name)
{
    (void)context, (void)loading;
    note_import(name);
    return NULL;
}

static void create_engine(void)
{
    em_allocator *allocator = NULL;
#ifdef HAVE_JEMALLOC
    if (em_jemalloc_create(&allocator) != EM_OK)
        fail_for_memory();
#endif
    require(em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), allocator, die,
                                           .linked = before_constructors, .resolve = see_import},
                           &engine));
}

int main(int argc, char **argv)
{
    start_clock();
    refuse_restart();
    int program = read_options(argv, false);
    if (program < argc)
        take_programs_name(argc, argv, program);
    prepare_threads();
    steady_malloc();
    start_keeping_blocks();
    create_engine();
    explain_overflows(em_manager_observer(em_llvm_manager(engine)));
    read_options(argv, true);
    if (program == argc)
        fail(STATUS_USAGE, "no program was given; see em-run --help");
    open_files(engine, &files);

    /* With LLVM's destructors out of the way, the program can have the real exit(). */
    require(em_llvm_define(engine, "exit", (void *)(uintptr_t)exit));
    offer_blocks(engine);
    offer_operators(engine);
    offer_single_thread(engine);
    guard_fixed_maps(engine);
    require(em_llvm_set_arguments(engine, argv + program));
    void *start;
    require(em_llvm_load_file(engine, argv[program]));
    require(em_llvm_lookup(engine, "main", &start));
    return ((int (*)(int, char **, char **))(uintptr_t)start)(argc - program, argv + program,
                                                              environ);
}
