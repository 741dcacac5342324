/* libem-jemalloc: the allocator hook, on a jemalloc arena of its own. It is a library apart because
 * linking jemalloc replaces the program's malloc, and keeps a shared object from being dlopened. */
#ifndef EM_JEMALLOC_H
#define EM_JEMALLOC_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Creates an allocator for `em_host.allocator`.
 * Owner:   the caller, who keeps it until every manager that uses it is destroyed.
 * Threads: any.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY, EM_ERR_SYSTEM (no arena); `*out` is then NULL. */
EM_API em_status em_jemalloc_create(em_allocator **out);

/* Gives the bytes that are allocated from it now, as jemalloc rounds them.
 * Owner:   unchanged.
 * Threads: any.
 * Errors:  0 for NULL, or if jemalloc was built without statistics. */
EM_API size_t em_jemalloc_bytes(const em_allocator *allocator);

/* Destroys the arena, with whatever is still in it. NULL is allowed.
 * Owner:   ends the caller's.
 * Threads: no other thread may be using it.
 * Errors:  none. */
EM_API void em_jemalloc_destroy(em_allocator *allocator);

#ifdef __cplusplus
}
#endif

#endif
