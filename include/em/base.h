/* What every other header needs: handles, statuses and the allocator hook. docs/glossary.md
 * defines the terms that these headers use.
 *
 * A struct that callers fill starts with `size`: set it to the struct's sizeof, and leave zero in
 * every field that you do not need. */
#ifndef EM_BASE_H
#define EM_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EM_VERSION_STRING "0.1.0"

#define EM_API __attribute__((visibility("default")))

/* Marks an inline function that libem also exports, for languages that cannot read this header. */
#ifndef EM_INLINE
#define EM_INLINE static inline
#endif

/* For the inline functions: a cast that is quiet in C++ too, and the `type` at a byte offset. */
#ifdef __cplusplus
#define EM_CAST(type, value) static_cast<type>(value)
#else
#define EM_CAST(type, value) ((type)(value))
#endif
// NOLINTBEGIN(bugprone-casting-through-void,bugprone-macro-parentheses)
#define EM_AT(type, base, offset) \
    EM_CAST(type *, EM_CAST(void *, EM_CAST(char *, EM_CAST(void *, base)) + (offset)))
#define EM_CONST_AT(type, base, offset) \
    EM_CAST(const type *,               \
            EM_CAST(const void *, EM_CAST(const char *, EM_CAST(const void *, base)) + (offset)))
// NOLINTEND(bugprone-casting-through-void,bugprone-macro-parentheses)

#ifdef __cplusplus
extern "C" {
#endif

typedef struct em_manager em_manager;
typedef struct em_module em_module;
typedef struct em_method em_method;
typedef struct em_jit em_jit;
typedef struct em_job em_job;
typedef struct em_collector em_collector;
typedef struct em_profile em_profile;
typedef struct em_snapshot em_snapshot;
typedef struct em_observer em_observer;

typedef enum em_status {
    EM_OK = 0,
    EM_ERR_ARGUMENT,    /* a null handle, a handle of the wrong type, a value out of range */
    EM_ERR_MEMORY,      /* an allocation failed */
    EM_ERR_EXISTS,      /* a duplicate key, name or profile */
    EM_ERR_NOT_FOUND,   /* an unknown key, name or file */
    EM_ERR_MISMATCH,    /* a wrong checksum or version */
    EM_ERR_LIMIT,       /* past a documented limit */
    EM_ERR_STATE,       /* not possible now: stopped, frozen or unloaded */
    EM_ERR_BUSY,        /* a wait timed out, or another owner has the resource */
    EM_ERR_FORMAT,      /* damaged or malformed input */
    EM_ERR_SYSTEM,      /* the operating system refused */
    EM_ERR_UNSUPPORTED, /* valid, but not something that this build or machine does */
    EM_ERR_COMPILE      /* the host's compiler failed */
} em_status;

/* Both functions are called from any thread, possibly under a lock of libem's, so they must not
 * call libem. Counters and value tables are pages from the operating system, and do not come from
 * here. */
typedef struct em_allocator {
    size_t size;
    void *context;
    void *(*allocate)(void *context, size_t bytes); /* aligned as malloc's; NULL on failure */
    void (*release)(void *context, void *memory);
} em_allocator;

/* Names a status in a few words.
 * Owner:   static text.
 * Threads: any.
 * Errors:  none. */
EM_API const char *em_status_text(em_status status);

/* Gives the cause of this thread's latest failed call, as one line of text.
 * Owner:   the thread; valid until its next failed call.
 * Threads: any.
 * Errors:  none; empty if no call has failed. */
EM_API const char *em_last_error(void);

/* Copies `text` so that it is safe on one line of a terminal or a map file: control characters and
 * invalid UTF-8 become \xNN. Returns the length needed, as snprintf does, and never cuts a
 * character.
 * Owner:   the caller owns `buffer`, which may be NULL if `capacity` is 0.
 * Threads: any.
 * Errors:  none. */
EM_API size_t em_text_escape(char *buffer, size_t capacity, const char *text);

#ifdef __cplusplus
}
#endif

#endif
