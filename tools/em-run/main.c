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

typedef enum option {
    LIBRARY,
    SET,
    MODULE,
    DUMP_VALUES,
    SAVE,
    SAVE_EVERY,
    LOAD,
    CODE_CACHE,
    NO_CODE_CACHE, /* from here on, they take no value */
    LOG,
    STRESS,
    NO_TIER_UP,
    HELP,
    SHORT_HELP,
    VERSION,
    NO_OPTION
} option;

static const char *const option_names[NO_OPTION] = {[LIBRARY] = "-l",
                                                    [SET] = "--set",
                                                    [MODULE] = "--module",
                                                    [DUMP_VALUES] = "--dump-values",
                                                    [SAVE] = "--save",
                                                    [SAVE_EVERY] = "--save-every",
                                                    [LOAD] = "--load",
                                                    [CODE_CACHE] = "--code-cache",
                                                    [NO_CODE_CACHE] = "--no-code-cache",
                                                    [LOG] = "--log",
                                                    [STRESS] = "--stress",
                                                    [NO_TIER_UP] = "--no-tier-up",
                                                    [HELP] = "--help",
                                                    [SHORT_HELP] = "-h",
                                                    [VERSION] = "--version"};

static _Noreturn void refuse_option(const char *before, const char *word, const char *after)
{
    say("em-run", "%s%s%s; see em-run --help", before, word, after);
    leave(STATUS_USAGE);
}

/* Reads the option at `*at` and moves past it. A value may be joined to it, as in -lz or --set=A=B.
 */
static option next_option(char ***at, const char **value)
{
    const char *word = **at;
    if (!word || word[0] != '-' || !word[1])
        return NO_OPTION;
    ++*at;
    if (strcmp(word, "--") == 0)
        return NO_OPTION;
    bool is_long = word[1] == '-';
    size_t length = is_long ? strcspn(word, "=") : 2;
    option found = 0;
    while (found < NO_OPTION &&
           (strncmp(option_names[found], word, length) != 0 || option_names[found][length]))
        found++;
    bool takes_value = found < NO_CODE_CACHE;
    if (found == NO_OPTION || (!takes_value && word[length]))
        refuse_option("unknown option ", word, "");
    *value = !takes_value ? "" : word[length] ? word + length + is_long : *(*at)++;
    if (!*value)
        refuse_option("option ", word, " needs a value");
    return found;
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

static void apply(option given, const char *value)
{
    em_manager *manager = em_llvm_manager(engine);
    switch (given) {
    case LIBRARY:
        add_library(engine, value);
        break;
    case SET:
        require(em_settings_set(manager, value), STATUS_USAGE);
        break;
    case STRESS:
    case NO_TIER_UP:
        require(em_settings_set(manager, given == STRESS ? "stress=on" : "tier.max=0"),
                STATUS_FAILED);
        break;
    case MODULE:
        files.has_modules = true;
        require(em_observer_load(em_manager_observer(manager), value), STATUS_FAILED);
        break;
    case LOG:
        require(start_log(em_manager_observer(manager)), STATUS_FAILED);
        break;
    case DUMP_VALUES:
        files.values = value;
        break;
    case SAVE:
        files.save = value;
        break;
    case SAVE_EVERY:
        save_period_ns = read_period_ns(value);
        break;
    case LOAD:
        files.load = value;
        break;
    case CODE_CACHE:
    case NO_CODE_CACHE:
        files.caching = given == CODE_CACHE;
        files.cache = files.caching ? value : NULL;
        break;
    case SHORT_HELP:
    case HELP:
        fputs(help, stdout);
        em_settings_help(manager, stdout);
        end_printing();
    case VERSION:
        puts("em-run " EM_VERSION_STRING);
        end_printing();
    case NO_OPTION:
        break;
    }
}

/* Returns the index of the program. With no `act`, it only checks the options' names. */
static int read_options(char **argv, void (*act)(option, const char *))
{
    char **at = argv + (argv[0] != NULL);
    const char *value;
    for (option found; (found = next_option(&at, &value)) != NO_OPTION;)
        if (act)
            act(found, value);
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
                           &engine),
            STATUS_FAILED);
}

int main(int argc, char **argv)
{
    start_clock();
    refuse_restart();
    int program = read_options(argv, NULL);
    if (program < argc)
        take_programs_name(argc, argv, program);
    prepare_threads();
    steady_malloc();
    start_keeping_blocks();
    create_engine();
    explain_overflows(em_manager_observer(em_llvm_manager(engine)));
    read_options(argv, apply);
    if (program == argc)
        fail(STATUS_USAGE, "no program was given; see em-run --help");
    open_files(engine, &files);

    /* With LLVM's destructors out of the way, the program can have the real exit(). */
    require(em_llvm_define(engine, "exit", (void *)(uintptr_t)exit), STATUS_FAILED);
    require(offer_blocks(engine), STATUS_FAILED);
    require(offer_operators(engine), STATUS_FAILED);
    require(offer_single_thread(engine), STATUS_FAILED);
    require(guard_fixed_maps(engine), STATUS_FAILED);
    require(em_llvm_set_arguments(engine, argv + program), STATUS_FAILED);
    void *start;
    require(em_llvm_load_file(engine, argv[program]), STATUS_FAILED);
    require(em_llvm_lookup(engine, "main", &start), STATUS_FAILED);
    return ((int (*)(int, char **, char **))(uintptr_t)start)(argc - program, argv + program,
                                                              environ);
}
