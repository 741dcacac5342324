/* em-run: runs a bitcode program with tiered recompilation. */
#include <em/llvm.h>
#include <em/observer.h>
#include <em/saved.h>
#ifdef HAVE_JEMALLOC
#include <em/jemalloc.h>
#endif

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "operators.h"
#include "process.h"

enum { STATUS_USAGE = 2, STATUS_FAILED = 1 };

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
    "  --load FILE           start warm from a saved profile\n"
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
static const char *save_path, *load_path, *values_path;
static char values_place[PATH_MAX]; /* that path, from the root */
static pid_t first_process;
static uint64_t started_ns;

/* Bypasses stdio, which is the program's: it may have buffered, closed or locked stderr. */
__attribute__((format(printf, 2, 3))) static void say(const char *prefix, const char *format, ...)
{
    char text[2048], line[sizeof text + 16];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t length = (size_t)snprintf(line, sizeof line, "%s: ", prefix);
    em_text_escape(line + length, sizeof text, text);
    length = strlen(line);
    line[length++] = '\n';
    if (write(STDERR_FILENO, line, length) < 0)
        return; /* there is nowhere left to say so */
}

static _Noreturn void fail(int status, const char *reason)
{
    say("em-run", "%s", reason);
    _exit(status);
}

static void die(const char *reason)
{
    fail(STATUS_FAILED, reason);
}

static void require(em_status status, int exit_status)
{
    if (status != EM_OK)
        fail(exit_status, em_last_error());
}

/* ---- --log ---- */

static void log_compile(void *state, const em_event *event)
{
    (void)state;
    const em_compile_event *compile = &event->compile;
    bool done = event->kind == EM_EVENT_COMPILE_DONE;
    if (!done && compile->status == EM_ERR_STATE)
        return; /* it was only cancelled */
    char loop[32] = "";
    if (compile->osr)
        snprintf(loop, sizeof loop, " osr=%" PRIu64, compile->site);
    say("em", "%s %s tier=%u%s at=%.4f took=%.4f%s%s", done ? "compile" : "failed",
        em_method_name(compile->method), compile->tier, loop,
        (double)(compile->time_ns - started_ns) / 1e9, (double)compile->compile_ns / 1e9,
        done ? "" : ": ", done || !compile->reason ? "" : compile->reason);
}

static void log_deoptimization(void *state, const em_event *event)
{
    (void)state;
    const em_tier_event *change = &event->tier;
    say("em", "invalidate %s tier=%u at=%.4f: %s", em_method_name(change->method), change->from,
        (double)(change->time_ns - started_ns) / 1e9, change->reason ? change->reason : "");
}

static em_status start_log(em_observer *observer)
{
    static em_profiler *logger;
    if (logger)
        return EM_OK;
    em_status status = em_profiler_attach(
        observer, &(em_profiler_desc){.size = sizeof(em_profiler_desc)}, &logger);
    if (status != EM_OK)
        return status;
    em_profiler_subscribe(logger, EM_EVENT_COMPILE_DONE, log_compile);
    em_profiler_subscribe(logger, EM_EVENT_COMPILE_FAILED, log_compile);
    return em_profiler_subscribe(logger, EM_EVENT_DEOPTIMIZE, log_deoptimization);
}

/* ---- --dump-values. No file stays open, as the program may close or reuse any descriptor. ---- */

static bool cannot_write_values(void)
{
    say("em-run", "cannot write %s: %s", values_path, strerror(errno));
    return false;
}

static bool prepare_values(void)
{
    char folder[PATH_MAX] = "";
    if (values_path[0] != '/' && !getcwd(folder, sizeof folder))
        return cannot_write_values();
    errno = ENAMETOOLONG;
    if (snprintf(values_place, PATH_MAX, "%s/%s", folder, values_path) >= PATH_MAX)
        return cannot_write_values();
    struct stat file;
    if (stat(values_place, &file) == 0 && S_ISFIFO(file.st_mode))
        return true; /* closing it would end its reader */
    FILE *stream = fopen(values_place, "ae");
    return (stream && fclose(stream) == 0) || cannot_write_values();
}

static bool is_open_as(int descriptor, const struct stat *file)
{
    struct stat open;
    return fstat(descriptor, &open) == 0 && open.st_dev == file->st_dev &&
           open.st_ino == file->st_ino;
}

/* Given /dev/stdout or /dev/stderr, the values follow the program's output. */
static bool write_values(void)
{
    struct stat file;
    bool shared = stat(values_place, &file) == 0 &&
                  (is_open_as(STDOUT_FILENO, &file) || is_open_as(STDERR_FILENO, &file));
    if (shared)
        fflush(NULL);
    FILE *stream = fopen(values_place, shared ? "ae" : "we");
    return (stream && em_llvm_dump_values(engine, stream) == EM_OK && fclose(stream) == 0) ||
           cannot_write_values();
}

/* ---- Exit ---- */

/* Registered before the program's handlers, so it runs after them. It waits for no compile. */
static void finish(int status, void *unused)
{
    (void)unused;
    bool failed = values_path && getpid() == first_process && !write_values();
    em_status written = em_manager_shutdown(em_llvm_manager(engine), 0);
    if (written != EM_OK && written != EM_ERR_BUSY) {
        say("em-run", "%s", em_last_error());
        failed = true;
    }
    if (failed && status == 0) {
        fflush(NULL);
        _exit(STATUS_FAILED);
    }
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
}

/* ---- Options ---- */

enum { SET = 256, MODULE, LOG, STRESS, NO_TIER_UP, DUMP_VALUES, SAVE, LOAD, HELP, VERSION };

static const struct option options[] = {{"set", required_argument, NULL, SET},
                                        {"module", required_argument, NULL, MODULE},
                                        {"log", no_argument, NULL, LOG},
                                        {"stress", no_argument, NULL, STRESS},
                                        {"no-tier-up", no_argument, NULL, NO_TIER_UP},
                                        {"dump-values", required_argument, NULL, DUMP_VALUES},
                                        {"save", required_argument, NULL, SAVE},
                                        {"load", required_argument, NULL, LOAD},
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
        values_path = optarg;
        break;
    case SAVE:
        save_path = optarg;
        break;
    case LOAD:
        load_path = optarg;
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

static void open_files(void)
{
    em_manager *manager = em_llvm_manager(engine);
    if (load_path)
        require(em_manager_load(manager, load_path), STATUS_FAILED);
    if (save_path)
        require(em_manager_autosave(
                    manager, &(em_autosave_desc){sizeof(em_autosave_desc), .path = save_path}),
                STATUS_FAILED);
    if (values_path && !prepare_values())
        _exit(STATUS_FAILED);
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
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    started_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    first_process = getpid();
    enlarge_stacks();
    create_engine();
    int program = read_options(argc, argv);
    open_files();

    /* With LLVM's destructors out of the way, the program can have the real exit(). */
    require(em_llvm_define(engine, "exit", (void *)(uintptr_t)exit), STATUS_FAILED);
    require(offer_operators(engine), STATUS_FAILED);
    require(em_llvm_set_arguments(engine, argv + program), STATUS_FAILED);
    on_exit(finish, NULL);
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
