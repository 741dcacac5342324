#include "files.h"

#include "messages.h"

#include <em/saved.h>

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

static em_llvm *engine;
static file_options files;
static char save_place[PATH_MAX], values_place[PATH_MAX]; /* those paths, from the root */
static bool replaces_loaded;
static pid_t first_process;

/* The program may change its folder. Sets errno if it fails. */
static bool make_absolute(const char *path, char place[PATH_MAX])
{
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return false;
    errno = ENAMETOOLONG;
    return snprintf(place, PATH_MAX, "%s%s%s", folder, *folder ? "/" : "", path) < PATH_MAX;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* ---- --dump-values. No file stays open, as the program may close or reuse any descriptor. ---- */

static bool cannot_write_values(void)
{
    say("em-run", "cannot write %s: %s", files.values, strerror(errno));
    return false;
}

static bool prepare_values(void)
{
    if (!make_absolute(files.values, values_place))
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
    return fstat(descriptor, &open) == 0 && is_same_file(&open, file);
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

/* ---- The code cache. It only saves time, so its failures are for the log. ---- */

static bool cache_did(em_status status)
{
    if (status != EM_OK && is_logging())
        say("em", "cache: %s", em_last_error());
    return status == EM_OK;
}

static void open_cache(void)
{
    files.caching &= files.save ? make_absolute(files.save, save_place) : files.load != NULL;
    if (!files.caching)
        return;
    struct stat loaded, saved;
    replaces_loaded = files.load && files.save && stat(files.load, &loaded) == 0 &&
                      stat(files.save, &saved) == 0 && is_same_file(&loaded, &saved);
    em_status status = em_llvm_cache_open(engine, files.cache, files.load);
    if (files.cache)
        require(status, STATUS_FAILED);
    files.caching = cache_did(status);
}

void log_cache(void)
{
    size_t functions;
    if (files.caching && files.load && is_logging() &&
        cache_did(em_llvm_cache_restored(engine, &functions)))
        say("em", "cache: restored functions=%zu", functions);
}

static void save_cache(void)
{
    if (files.load && !replaces_loaded)
        cache_did(em_llvm_cache_save(engine, NULL));
    if (files.save)
        cache_did(em_llvm_cache_save(engine, save_place));
}

/* ---- Start and exit ---- */

void open_files(em_llvm *llvm, const file_options *options)
{
    engine = llvm;
    files = *options;
    first_process = getpid();
    em_manager *manager = em_llvm_manager(engine);
    if (files.load)
        require(em_manager_load(manager, files.load), STATUS_FAILED);
    if (files.save)
        require(em_manager_autosave(
                    manager, &(em_autosave_desc){sizeof(em_autosave_desc), .path = files.save}),
                STATUS_FAILED);
    if (files.values && !prepare_values())
        _exit(STATUS_FAILED);
    open_cache();
}

static void write_files(int status)
{
    bool failed = files.values && getpid() == first_process && !write_values();
    em_status written = em_manager_shutdown(em_llvm_manager(engine), 0);
    if (written != EM_OK && written != EM_ERR_BUSY) {
        say("em-run", "%s", em_last_error());
        failed = true;
    } else if (files.caching && getpid() == first_process) {
        save_cache();
    }
    if (failed && status == 0) {
        fflush(NULL);
        _exit(STATUS_FAILED);
    }
}

/* The thread that exits may have the least stack that a thread can. */
void finish_files(int status, void *unused)
{
    (void)unused;
    static char stack[1 << 20];
    static ucontext_t exiting, writing;
    getcontext(&writing);
    writing.uc_link = &exiting;
    writing.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&writing, (void (*)(void))write_files, 1, status);
    swapcontext(&exiting, &writing);
}
