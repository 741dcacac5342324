/* Saved profiles: keep what a run learned, start the next run warm, merge a fleet's, and read them.
 * docs/saved-profiles.md gives the file format and its limits.
 *
 * A saved profile has a record for each module name, method name and checksum. It holds no address:
 * values other than integers are kept under the names that the host gives them. */
#ifndef EM_SAVED_H
#define EM_SAVED_H

#include <em/access.h>
#include <em/sections.h>
#include <em/snapshot.h>
#include <em/tiering.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Saving and warm start */

/* Writes every method's profiles and history, and the access log. Whatever happens, `path` holds
 * the whole old file or the whole new one. NULL means the path given to em_manager_autosave().
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler. The program may be running, but not
 *          em_manager_visit_values(), as this passes values to the host's `name_value`.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_SYSTEM, EM_ERR_LIMIT (also if the file was written without some
 *          reclaimed methods), EM_ERR_MEMORY, EM_ERR_BUSY (a signal interrupted another call). */
EM_API em_status em_manager_save(em_manager *manager, const char *path);

typedef struct em_autosave_desc {
    size_t size;
    const char *path;   /* a forked child adds ".PID"; a relative one survives chdir() */
    uint32_t period_ms; /* or 0; on the scanner thread, or with no workers in a poll */
    bool at_exit;       /* also save from an atexit() handler, if the manager is still alive */
} em_autosave_desc;

/* Saves when the manager is shut down or destroyed, and at the times that `desc` asks for. From now
 * on, methods that are unloaded stay in what is saved. em_manager_shutdown() reports whether its
 * save worked.
 * Owner:   `desc` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS (a second call), EM_ERR_SYSTEM (no file can be made
 *          there, or no thread for the period), EM_ERR_MEMORY. */
EM_API em_status em_manager_autosave(em_manager *manager, const em_autosave_desc *desc);

/* Starts warm. Methods that were hot are queued for the tier that they reached, in the order in
 * which they were needed: now if they are registered, otherwise when they are. The snapshots of
 * every method in the file include its saved counts and values, unless its checksum has changed.
 * Register the JITs first.
 * Owner:   the manager keeps what it read.
 * Threads: any, but not a signal handler.
 * Errors:  those of em_saved_read(), and EM_ERR_EXISTS (a second load); nothing is then loaded. */
EM_API em_status em_manager_load(em_manager *manager, const char *path);

/* Says whether the loaded profile applies to `method`; if not, em_last_error() says why.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_STATE (nothing is loaded), EM_ERR_NOT_FOUND (the method is
 *          new), EM_ERR_MISMATCH (it has changed). */
EM_API em_status em_method_check_saved(const em_method *method);

/* Files. `allocator` is NULL for malloc. */

/* Each gives a saved profile: what em_manager_save() would write now; a file's; or that in a copy
 * of `bytes`.
 * Owner:   the caller, who destroys it. It does not depend on the manager.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND, EM_ERR_SYSTEM, EM_ERR_FORMAT (damaged, or not a
 *          profile), EM_ERR_MISMATCH (a later version), EM_ERR_LIMIT, EM_ERR_MEMORY; `*out` is then
 *          NULL, and em_last_error() names the file. */
EM_API em_status em_saved_capture(em_manager *manager, em_saved **out);
EM_API em_status em_saved_read(const em_allocator *allocator, const char *path, em_saved **out);
EM_API em_status em_saved_decode(const em_allocator *allocator, const void *bytes, size_t size,
                                 em_saved **out);
EM_API void em_saved_destroy(em_saved *saved);

/* As em_saved_decode(), for a reader in a hurry. It copies nothing, and checks only the checksum
 * and the names: the rest of a record is checked as it is opened, which may give EM_ERR_FORMAT.
 * Owner:   `bytes` must not change until the view is destroyed. */
EM_API em_status em_saved_view(const em_allocator *allocator, const void *bytes, size_t size,
                               em_saved **out);

typedef struct em_saved_input {
    const char *path;
    uint64_t weight; /* multiplies its counts; at least 1 */
} em_saved_input;

/* Adds up files, saturating, with one in memory at a time. Every order of `inputs` gives the same
 * bytes. Merging merged files gives the same counts, and value bounds that still hold.
 * Owner, Threads and Errors: as for em_saved_read(). One bad input fails the merge. */
EM_API em_status em_saved_merge(const em_allocator *allocator, const em_saved_input *inputs,
                                size_t count, em_saved **out);

/* The same, and now and then tells `progress` what share of the work is done, from 0 to 1. */
EM_API em_status em_saved_merge_with_progress(const em_allocator *allocator,
                                              const em_saved_input *inputs, size_t count,
                                              void (*progress)(void *context, double done),
                                              void *context, em_saved **out);

/* Writes a file, as em_manager_save() does.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_SYSTEM, EM_ERR_LIMIT, EM_ERR_MEMORY. */
EM_API em_status em_saved_write(const em_saved *saved, const char *path);

/* Reading. Unless a comment says otherwise:
 * Owner:   text is `saved`'s, and lives as long as it does.
 * Threads: any, since a saved profile never changes.
 * Errors:  NULL reads as an empty profile. */

EM_API uint64_t em_saved_runs(const em_saved *saved);        /* merged into it, weighted */
EM_API uint64_t em_saved_duration_ns(const em_saved *saved); /* of the longest of them */
EM_API size_t em_saved_method_count(const em_saved *saved);
EM_API size_t em_saved_access_count(const em_saved *saved);

/* libem allocates this, and may add fields at its end. */
typedef struct em_saved_method {
    const char *module;
    const char *name;
    const char *file; /* of `snapshot`'s lines, or NULL */
    uint32_t size;
    uint32_t checksum;  /* if the host gave none, that of its edge profile */
    uint32_t tier;      /* the highest that it ended in; 0 also if it had no code */
    uint64_t runs;      /* that it appears in, weighted; each reload or namesake counts as one */
    uint64_t hot_runs;  /* those in which it was promoted, or was waiting to be */
    uint64_t hot_at_ns; /* when it first became hot, if `hot_runs` is not 0 */
    const em_snapshot *snapshot; /* the busiest part of each type, together; never NULL */
    size_t part_count;           /* see em_saved_part_take() */

    /* After a merge, the rest tells of one run: the first to reach the highest tier. */
    em_method_state state; /* these three are from em_method_explain() */
    uint64_t due_entries, due_backedges;
    const char *obstacle; /* what blocked the method, or empty */
    size_t history_count;
    const em_history *history; /* oldest first */
} em_saved_method;

/* Decodes a record. In its snapshots, a value that is not an integer stands for a name: pass it to
 * em_saved_symbol(). Such values are not comparable; their names are.
 * Owner:   the caller, who closes it before `saved` is destroyed.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_saved_method_open(const em_saved *saved, size_t index, em_saved_method **out);
EM_API void em_saved_method_close(em_saved_method *method);

enum { EM_SAVED_EDGES = 1, EM_SAVED_VALUES = 2 };

/* The same, but quicker: besides its totals and the counts of its blocks, the snapshot has its
 * edges with their lines and loop sites, and its value sites, only if `wanted` has that flag. */
EM_API em_status em_saved_method_open_some(const em_saved *saved, size_t index, unsigned wanted,
                                           em_saved_method **out);

/* One collector's profile of a method. It has no size field, and will not grow. */
typedef struct em_saved_part {
    const char *collector; /* its name */
    em_profile_type type;
    em_snapshot *snapshot;
} em_saved_part;

/* Decodes one of a method's parts. There are several of a type only if several collectors profiled
 * it, or if versions of it have one checksum.
 * Owner:   the caller, who releases `out->snapshot` before `saved` is destroyed.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY. */
EM_API em_status em_saved_part_take(const em_saved_method *method, size_t index,
                                    em_saved_part *out);

/* Finds a record in constant time, preferring `checksum` if the name has several.
 * Errors:  false if no record has these names. */
EM_API bool em_saved_find(const em_saved *saved, const char *module, const char *name,
                          uint32_t checksum, size_t *index);

/* Names a value of one of `method`'s target or object sites.
 * Errors:  NULL if `value` is not one. */
EM_API const char *em_saved_symbol(const em_saved_method *method, uint64_t value);

/* Gives the host's name for a value site of `method->snapshot`.
 * Errors:  NULL if it gave none. */
EM_API const char *em_saved_site_name(const em_saved_method *method, uint32_t key);

/* As em_saved_rows(), without finding the method's record again. */
EM_API bool em_saved_method_rows(const em_saved_method *method, const char *section, em_rows *rows);

/* Gives the access log's subjects in order of first touch.
 * Errors:  false past the last. */
EM_API bool em_saved_access_at(const em_saved *saved, size_t index, em_access_count *out);

#ifdef __cplusplus
}
#endif

#endif
