/* The access log: which of the host's data is read and written, how often, and in what order it is
 * first touched. A host uses it to lay out hot data and code. It is saved with the profiles.
 *
 * A subject is any pointer-sized identity that stays the same until em_access_forget(). libem never
 * dereferences it. */
#ifndef EM_ACCESS_H
#define EM_ACCESS_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One kind of data. libem allocates it; only this much is public, so that the test is inline. */
typedef struct em_access_kind {
    uint32_t enabled;
} em_access_kind;

typedef enum em_access_mode { EM_ACCESS_READ, EM_ACCESS_WRITE } em_access_mode;

typedef enum em_access_naming {
    EM_ACCESS_NAMED,     /* `name` is written, as snprintf would */
    EM_ACCESS_NOT_READY, /* ask again later; accesses are counted meanwhile */
    EM_ACCESS_IGNORED    /* leave this subject out */
} em_access_naming;

typedef struct em_access_desc {
    size_t size;
    const char *name;
    void *context;
    /* Gives a subject a name that is the same in every run. It is called on the first touch, and
     * while the subject is not ready, again by later touches and flushes, on their threads. No lock
     * is held, and what it logs is dropped. */
    em_access_naming (*name_subject)(void *context, const void *subject, char *name,
                                     size_t capacity);
} em_access_desc;

/* Declares a kind of data, with logging off.
 * Owner:   `manager`. `desc` is copied.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_access_declare(em_manager *manager, const em_access_desc *desc,
                                   em_access_kind **out);

/* Each turns logging on or off: for one kind, or for all that `manager` has so far.
 * Owner:   what was logged stays.
 * Threads: any, but not a signal handler.
 * Errors:  NULL is ignored. */
EM_API void em_access_enable(em_access_kind *kind, bool enabled);
EM_API void em_access_enable_all(em_manager *manager, bool enabled);

/* The slow path of em_access_log(). Keeps errno.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler. Only a first touch allocates; it also locks, as does a
 *          thread in an overflow lane.
 * Errors:  none; without memory, the access is not counted. */
EM_API void em_access_record(em_access_kind *kind, const void *subject, em_access_mode mode);

/* While the kind is off, one load and one branch. */
EM_INLINE void em_access_log(em_access_kind *kind, const void *subject, em_access_mode mode)
{
    if (__builtin_expect(__atomic_load_n(&kind->enabled, __ATOMIC_RELAXED) != 0, 0))
        em_access_record(kind, subject, mode);
}

/* Between these, the calling thread logs nothing: use them around a compile or a garbage
 * collection, whose accesses are not the program's. They nest.
 * Owner:   nothing changes hands.
 * Threads: any.
 * Errors:  none; a resume too many is ignored. */
EM_API void em_access_suppress(void);
EM_API void em_access_resume(void);

/* Asks again for the name of each subject that was not ready, and returns how many still are not.
 * Saving and em_access_visit() do this first.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler.
 * Errors:  0 for NULL. */
EM_API size_t em_access_flush(em_manager *manager);

/* Call this before freeing a subject. If it has no name yet it is asked for one last time. Its
 * counts stay under its name, `name_subject` is not called for it again, and its address may be
 * reused.
 * Owner:   nothing changes hands.
 * Threads: any, but not a signal handler, and no thread may be logging this subject. Waits for
 *          another thread that is naming it.
 * Errors:  an unknown subject is ignored. */
EM_API void em_access_forget(em_access_kind *kind, const void *subject);

typedef struct em_access_count {
    const char *kind;
    const char *name;
    uint64_t reads, writes;
    uint64_t order; /* of its first touch, from 0; after a merge, the earliest in any run */
} em_access_count;

/* Shows `visit` each name in order of first touch. Subjects of one kind and name are added up.
 * Owner:   `count` is valid during the call.
 * Threads: any, but not a signal handler. No lock is held during `visit`.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY. */
EM_API em_status em_access_visit(em_manager *manager,
                                 void (*visit)(void *context, const em_access_count *count),
                                 void *context);

#ifdef __cplusplus
}
#endif

#endif
