/* em-run: runs a bitcode program with tiered recompilation. */
#include <em/llvm.h>
#include <em/observer.h>
#ifdef HAVE_JEMALLOC
#include <em/jemalloc.h>
#endif

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "messages.h"
#include "operators.h"
#include "process.h"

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

static void die(const char *reason)
{
    fail(STATUS_FAILED, reason);
}

/* ---- LLVM's reader does not survive every damaged file ---- */

static struct sigaction usual_fault_action;

static void refuse_program(int signal)
{
    (void)signal;
    say("em-run", "%s: invalid bitcode, it seems: loading it crashed", program_invocation_name);
    _exit(STATUS_FAILED);
}

static void before_load(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = refuse_program}, &usual_fault_action);
}

static void before_constructors(em_llvm *linked)
{
    sigaction(SIGSEGV, &usual_fault_action, NULL);
    adopt_operators(linked);
    log_cache();
}

/* ---- Options ---- */

enum {
    SET = 256,
    MODULE,
    LOG,
    STRESS,
    NO_TIER_UP,
    DUMP_VALUES,
    SAVE,
    LOAD,
    CODE_CACHE,
    NO_CODE_CACHE,
    HELP,
    VERSION
};

static const struct option options[] = {{"set", required_argument, NULL, SET},
                                        {"module", required_argument, NULL, MODULE},
                                        {"log", no_argument, NULL, LOG},
                                        {"stress", no_argument, NULL, STRESS},
                                        {"no-tier-up", no_argument, NULL, NO_TIER_UP},
                                        {"dump-values", required_argument, NULL, DUMP_VALUES},
                                        {"save", required_argument, NULL, SAVE},
                                        {"load", required_argument, NULL, LOAD},
                                        {"code-cache", required_argument, NULL, CODE_CACHE},
                                        {"no-code-cache", no_argument, NULL, NO_CODE_CACHE},
                                        {"help", no_argument, NULL, HELP},
                                        {"version", no_argument, NULL, VERSION},
                                        {0}};

static _Noreturn void end_printing(void)
{
    _exit(fflush(stdout) == 0 ? 0 : STATUS_FAILED);
}

static void apply(int option, const char *word)
{
    em_manager *manager = em_llvm_manager(engine);
    switch (option) {
    case 'l':
        require(em_llvm_add_library(engine, optarg), STATUS_FAILED);
        break;
    case SET:
        require(em_settings_set(manager, optarg), STATUS_USAGE);
        break;
    case STRESS:
    case NO_TIER_UP:
        require(em_settings_set(manager, option == STRESS ? "stress=on" : "tier.max=0"),
                STATUS_FAILED);
        break;
    case MODULE:
        require(em_observer_load(em_manager_observer(manager), optarg), STATUS_FAILED);
        break;
    case LOG:
        require(start_log(em_manager_observer(manager)), STATUS_FAILED);
        break;
    case DUMP_VALUES:
        files.values = optarg;
        break;
    case SAVE:
        files.save = optarg;
        break;
    case LOAD:
        files.load = optarg;
        break;
    case CODE_CACHE:
    case NO_CODE_CACHE:
        files.caching = option == CODE_CACHE;
        files.cache = optarg;
        break;
    case 'h':
    case HELP:
        fputs(help, stdout);
        em_settings_help(manager, stdout);
        end_printing();
    case VERSION:
        puts("em-run " EM_VERSION_STRING);
        end_printing();
    default:
        say("em-run",
            option == ':' ? "option %s needs a value; see em-run --help"
                          : "unknown option %s; see em-run --help",
            word);
        _exit(STATUS_USAGE);
    }
}

/* Returns the index of the program, and leaves getopt as the program expects to find it. */
static int read_options(int argc, char **argv)
{
    for (int at = 1, option; (option = getopt_long(argc, argv, "+:hl:", options, NULL)) != -1;
         at = optind)
        apply(option, argv[at]);
    int program = optind;
    if (program == argc)
        fail(STATUS_USAGE, "no program was given; see em-run --help");
    optind = 0;          /* glibc starts afresh, forgetting the + */
    getopt(1, argv, ""); // NOLINT(bugprone-unused-return-value): it only resets
    optopt = '?';
    return program;
}

static void create_engine(void)
{
    em_allocator *allocator = NULL;
#ifdef HAVE_JEMALLOC
    require(em_jemalloc_create(&allocator), STATUS_FAILED);
#endif
    require(
        em_llvm_create(&(em_llvm_desc){sizeof(em_llvm_desc), allocator, die, before_constructors},
                       &engine),
        STATUS_FAILED);
}

int main(int argc, char **argv)
{
    start_clock();
    enlarge_stacks();
    steady_malloc();
    create_engine();
    int program = read_options(argc, argv);
    open_files(engine, &files);

    /* With LLVM's destructors out of the way, the program can have the real exit(). */
    require(em_llvm_define(engine, "exit", (void *)(uintptr_t)exit), STATUS_FAILED);
    require(offer_operators(engine), STATUS_FAILED);
    require(em_llvm_set_arguments(engine, argv + program), STATUS_FAILED);
    on_exit(finish_files, NULL);
    program_invocation_name = argv[program];
    program_invocation_short_name = basename(argv[program]);
    void *start;
    before_load();
    require(em_llvm_load_file(engine, argv[program]), STATUS_FAILED);
    require(em_llvm_lookup(engine, "main", &start), STATUS_FAILED);
    end_with_last_thread();
    errno = 0;
    return ((int (*)(int, char **, char **))(uintptr_t)start)(argc - program, argv + program,
                                                              environ);
}
