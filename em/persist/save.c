/* When profiles are saved, and where. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/replace.h"
#include "em/core/method.h"
#include "em/lifecycle.h"
#include "em/persist/capture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

typedef struct autosave {
    emi_plugin plugin;
    em_manager *manager; /* immutable, as is the next */
    bool at_exit;
    pid_t pid; /* of the latest process that libem was told of */

    emi_mutex freed_lock;
    em_saved *freed;
    _Atomic uint64_t lost; /* reclaimed methods that there was no room for */
    uint64_t added;        /* methods that were ever added to it */

    /* Captures are numbered, so that a slow save never replaces a later one. */
    _Atomic uint64_t begun;
    emi_mutex file_lock;
    uint64_t written;
    emi_family_file file; /* its `path` is immutable */

    struct autosave *next; /* autosave_exit_lock */
} autosave;

/* An exit handler takes no argument and cannot be withdrawn, hence the list. */
static emi_mutex autosave_exit_lock = EMI_MUTEX_INIT;
static autosave *autosave_exit_list;

static void autosave_leave_exit_list(autosave *saver)
{
    if (!saver->at_exit)
        return;
    EMI_LOCKED(&autosave_exit_lock);
    if (autosave_exit_list)
        LL_DELETE(autosave_exit_list, saver);
}

static void autosave_destroy(emi_plugin *plugin)
{
    autosave *saver = (autosave *)plugin;
    autosave_leave_exit_list(saver);
    emi_exit_writer_remove();
    em_saved_destroy(saver->freed);
    emi_free(&saver->manager->allocator, saver);
}

static autosave *autosave_of(em_manager *manager)
{
    return (autosave *)emi_manager_plugin(manager, autosave_destroy);
}

static em_status autosave_add_freed(em_manager *manager, em_saved *saved, uint64_t *count)
{
    autosave *saver = autosave_of(manager);
    if (!saver)
        return EM_OK;
    em_status status = EM_OK;
    EMI_LOCKED(&saver->freed_lock);
    for (size_t i = 0; i < em_saved_method_count(saver->freed) && status == EM_OK; i++)
        status = emi_saved_add_method(saved, emi_saved_method(saver->freed, i), 1);
    *count = saver->added;
    return status;
}

em_status em_saved_capture(em_manager *manager, em_saved **out)
{
    return emi_capture(manager, autosave_add_freed, out);
}

/* For a save that has written its file. */
static em_status autosave_check_whole(const autosave *saver)
{
    uint64_t lost = saver ? saver->lost : 0;
    return lost ? emi_fail(EM_ERR_LIMIT,
                           "the profile was saved without %" PRIu64
                           " reclaimed methods, for which there was no room",
                           lost)
                : EM_OK;
}

static em_status autosave_now(autosave *saver)
{
    struct stat facts;
    bool shared = stat(saver->file.path, &facts) == 0 && S_ISCHR(facts.st_mode);

    uint64_t number = ++saver->begun;
    em_saved *saved;
    em_status status = em_saved_capture(saver->manager, &saved);
    emi_mutex_lock(&saver->file_lock);
    if (status == EM_OK && number > saver->written) {
        status =
            em_saved_write(saved, shared ? saver->file.path : emi_family_file_own(&saver->file));
        saver->written = status == EM_OK ? number : saver->written;
    }
    emi_mutex_unlock(&saver->file_lock);
    em_saved_destroy(saved);
    return status == EM_OK ? autosave_check_whole(saver) : status;
}

em_status em_manager_save(em_manager *manager, const char *path)
{
    EMI_CALL;
    if (!manager)
        return emi_fail_null();
    EMI_TRY(emi_check_uninterrupted());
    if (!path) {
        autosave *saver = autosave_of(manager);
        return saver ? autosave_now(saver)
                     : emi_fail(EM_ERR_ARGUMENT, "no path to save to, here or from autosave");
    }
    em_saved *saved;
    em_status status = em_saved_capture(manager, &saved);
    if (status == EM_OK)
        status = em_saved_write(saved, path);
    em_saved_destroy(saved);
    return status == EM_OK ? autosave_check_whole(autosave_of(manager)) : status;
}

/* There is no caller to tell of a failure, which leaves the last file. */
static void autosave_unattended(emi_plugin *plugin)
{
    autosave *saver = (autosave *)plugin;
    if (autosave_now(saver) != EM_OK)
        em_raise_error(em_manager_observer(saver->manager), (em_runtime_event){em_last_error()});
}

static em_status autosave_shutdown(emi_plugin *plugin)
{
    autosave *saver = (autosave *)plugin;
    em_status status = autosave_now(saver);
    autosave_leave_exit_list(saver);
    return status;
}

/* In a child that libem was not told of, locks may be held for good and the counts are the
 * parent's, so nothing is saved. */
static void autosave_at_exit(void)
{
    EMI_CALL;
    if (emi_check_uninterrupted() != EM_OK)
        return;
    EMI_LOCKED(&autosave_exit_lock);
    for (autosave *saver = autosave_exit_list; saver; saver = saver->next)
        if (saver->pid == getpid())
            autosave_unattended(&saver->plugin);
}

static void autosave_free_exit_lock(void)
{
    emi_mutex_init(&autosave_exit_lock);
}

static em_status autosave_hook_exit(void)
{
    static bool hooked;
    emi_mutex_lock(&autosave_exit_lock);
    bool ready = hooked = hooked || (pthread_atfork(NULL, NULL, autosave_free_exit_lock) == 0 &&
                                     atexit(autosave_at_exit) == 0);
    emi_mutex_unlock(&autosave_exit_lock);
    return ready ? EM_OK : emi_fail_memory();
}

static void autosave_free_record(emi_packer *record)
{
    emi_free(record->allocator, record->bytes);
}

/* A host may make new names for ever. */
static bool autosave_has_room_locked(const autosave *saver, emi_span record)
{
    enum { MOST_NAMES = 1 << 20 };
    if (em_saved_method_count(saver->freed) < MOST_NAMES)
        return true;
    emi_record_key key = emi_method_record_unpack(record).key;
    size_t index;
    return em_saved_find(saver->freed, key.group, key.name, key.checksum, &index) &&
           emi_method_record_unpack(emi_saved_method(saver->freed, index)).key.checksum ==
               key.checksum;
}

static void autosave_reclaiming(emi_plugin *plugin, em_method *method)
{
    EMI_CALL;
    autosave *saver = (autosave *)plugin;
    __attribute__((cleanup(autosave_free_record))) emi_packer record = {
        .allocator = &saver->manager->allocator};
    if (emi_method_of(method)->dead.saved_as)
        return;
    em_status status = emi_capture_pack(saver->manager, method, &record);
    EMI_LOCKED(&saver->freed_lock);
    if (status == EM_OK && record.length)
        status = autosave_has_room_locked(saver, emi_packed(&record))
                     ? emi_capture_add(saver->freed, method, emi_packed(&record))
                     : EM_ERR_LIMIT;
    saver->lost += status != EM_OK;
    emi_method_of(method)->dead.saved_as = ++saver->added;
}

static void autosave_fork(emi_plugin *plugin, em_fork_phase phase)
{
    autosave *saver = (autosave *)plugin;
    if (phase == EM_FORK_PREPARE) {
        emi_mutex_lock(&saver->file_lock);
        emi_mutex_lock(&saver->freed_lock);
        return;
    }
    if (phase == EM_FORK_CHILD) {
        saver->pid = getpid();
        saver->file.owner = 0;
        saver->lost = 0;
        emi_saved_clear(saver->freed);
    }
    emi_mutex_unlock(&saver->freed_lock);
    emi_mutex_unlock(&saver->file_lock);
}

static em_status autosave_start(autosave *saver, const em_autosave_desc *desc)
{
    EMI_TRY(emi_family_file_prepare(&saver->file, desc->path));
    EMI_TRY(emi_saved_create(&saver->manager->allocator, &saver->freed));
    if (desc->at_exit)
        EMI_TRY(autosave_hook_exit());
    if (desc->period_ms)
        EMI_TRY(emi_manager_start_scanner(saver->manager));
    if (emi_manager_attach(saver->manager, &saver->plugin) != &saver->plugin)
        return emi_fail(EM_ERR_EXISTS, "profiles are already being saved to %s",
                        autosave_of(saver->manager)->file.path);
    if (desc->at_exit) {
        emi_mutex_lock(&autosave_exit_lock);
        LL_PREPEND(autosave_exit_list, saver);
        emi_mutex_unlock(&autosave_exit_lock);
    }
    return EM_OK;
}

em_status em_manager_autosave(em_manager *manager, const em_autosave_desc *desc)
{
    EMI_CALL;
    em_autosave_desc whole;
    EMI_TRY(emi_read_sized(&whole, sizeof whole, desc, "em_autosave_desc"));
    if (!manager || !whole.path)
        return emi_fail_null();
    autosave *saver = emi_new(&manager->allocator, autosave, 1);
    if (!saver)
        return EM_ERR_MEMORY;
    saver->plugin = (emi_plugin){.reclaiming = autosave_reclaiming,
                                 .periodic = whole.period_ms ? autosave_unattended : NULL,
                                 .period_ns = whole.period_ms * UINT64_C(1000000),
                                 .fork = autosave_fork,
                                 .shutdown = autosave_shutdown,
                                 .destroy = autosave_destroy};
    saver->manager = manager;
    saver->pid = getpid();
    saver->at_exit = whole.at_exit;
    emi_mutex_init(&saver->freed_lock);
    emi_mutex_init(&saver->file_lock);
    emi_exit_writer_add();
    em_status status = autosave_start(saver, &whole);
    if (status != EM_OK)
        autosave_destroy(&saver->plugin);
    return status;
}
