#include "files.h"

#include "messages.h"

#include "base/call.h"
#include "base/replace.h"

#include <em/observer.h>
#include <em/saved.h>

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static em_llvm *engine;
static file_options files;
static emi_family_file profile, values;
static bool replaces_loaded;
static pid_t first_process;

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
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
    files.caching &= files.save || files.load;
    if (!files.caching)
        return;
    replaces_loaded = files.load && files.save && is_same_file(files.load, files.save);
    em_status status = em_llvm_cache_open(engine, files.cache, files.load);
    if (files.cache)
        require(status);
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
        cache_did(em_llvm_cache_save(engine, profile.path));
}

/* ---- Opening and writing ---- */

void open_files(em_llvm *llvm, const file_options *options)
{
    engine = llvm;
    files = *options;
    first_process = getpid();
    em_manager *manager = em_llvm_manager(engine);
    if (files.load)
        require(em_manager_load(manager, files.load));
    if (files.save) {
        require(emi_family_file_prepare(&profile, files.save));
        require(em_manager_autosave(
            manager, &(em_autosave_desc){sizeof(em_autosave_desc), .path = files.save}));
    }
    if (files.values) {
        require(emi_family_file_prepare(&values, files.values));
        emi_exit_writer_add();
    }
    open_cache();
}

bool has_files(void)
{
    return files.save || files.values || files.caching || files.has_modules || is_logging();
}

/* Another thread may hold a stream's lock for good, so this takes none, just as exit() does. */
void flush_shared_streams(void)
{
    if (files.values && emi_replace_is_stream(values.path)) {
        fflush_unlocked(stdout);
        fflush_unlocked(stderr);
    }
}

static bool succeeded(em_status status)
{
    if (status != EM_OK)
        say("em-run", "%s", em_last_error());
    return status == EM_OK;
}

static bool write_values(void)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&text, &bytes);
    bool listed = stream && em_llvm_dump_values(engine, stream) == EM_OK;
    listed = stream && fclose(stream) == 0 && listed;
    if (!listed)
        say("em-run", "cannot write %s: out of memory", files.values);
    bool written = listed && succeeded(emi_replace_file(values.path, text, bytes));
    free(text);
    return written;
}

/* A stream would get one copy after another. */
static bool is_due(const char *option, const emi_family_file *file, occasion now)
{
    return option && (now != AT_INTERVAL || !emi_replace_is_stream(file->path));
}

/* Shutting down ends all optimising, so an exec, which may fail, ends only the profilers. */
bool write_files(occasion now)
{
    em_manager *manager = em_llvm_manager(engine);
    bool is_first = getpid() == first_process;
    bool listed = !is_first || !is_due(files.values, &values, now) || write_values();
    em_status status = EM_OK;
    bool reported = now != AT_EXEC || !files.has_modules ||
                    succeeded(em_observer_shutdown(em_manager_observer(manager)));
    if (now == AT_END) {
        em_manager_stop(manager);
        end_log();
        status = em_manager_shutdown(manager, 0);
        status = status == EM_ERR_BUSY ? EM_OK : status;
    } else if (is_due(files.save, &profile, now)) {
        status = em_manager_save(manager, NULL);
    }
    if (!succeeded(status))
        return false;
    if (files.caching && is_first && now != AT_INTERVAL)
        save_cache();
    return listed && reported;
}
