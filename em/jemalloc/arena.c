#include <em/jemalloc.h>

#include "base/error.h"

#include <jemalloc/jemalloc.h>
#include <stdio.h>
#include <string.h>

enum { CONTROL_NAME_BYTES = 64 };

typedef struct arena {
    em_allocator hook;
    unsigned index;
} arena;

/* A thread's cache would mix this arena's memory with the host's, and keep it from being destroyed.
 */
static void *arena_allocate(void *context, size_t bytes)
{
    const arena *own = context;
    return mallocx(bytes ? bytes : 1, MALLOCX_ARENA((int)own->index) | MALLOCX_TCACHE_NONE);
}

static void arena_release(void *context, void *memory)
{
    (void)context;
    if (memory)
        dallocx(memory, MALLOCX_TCACHE_NONE);
}

em_status em_jemalloc_create(em_allocator **out)
{
    if (!out)
        return emi_fail_null();
    *out = NULL;
    arena *own = mallocx(sizeof *own, 0);
    if (!own)
        return emi_fail_memory();
    size_t bytes = sizeof own->index;
    int error = mallctl("arenas.create", &own->index, &bytes, NULL, 0);
    if (error) {
        dallocx(own, 0);
        return emi_fail(EM_ERR_SYSTEM, "jemalloc cannot make an arena: %s", strerror(error));
    }
    own->hook = (em_allocator){sizeof own->hook, own, arena_allocate, arena_release};
    *out = &own->hook;
    return EM_OK;
}

static size_t arena_statistic(const arena *own, const char *size_class)
{
    char name[CONTROL_NAME_BYTES];
    size_t value = 0, bytes = sizeof value;
    snprintf(name, sizeof name, "stats.arenas.%u.%s.allocated", own->index, size_class);
    return mallctl(name, &value, &bytes, NULL, 0) ? 0 : value;
}

size_t em_jemalloc_bytes(const em_allocator *allocator)
{
    uint64_t epoch = 1; /* writing it refreshes the statistics */
    if (!allocator || mallctl("epoch", NULL, NULL, &epoch, sizeof epoch))
        return 0;
    return arena_statistic(allocator->context, "small") +
           arena_statistic(allocator->context, "large");
}

void em_jemalloc_destroy(em_allocator *allocator)
{
    if (!allocator)
        return;
    arena *own = allocator->context;
    char name[CONTROL_NAME_BYTES];
    snprintf(name, sizeof name, "arena.%u.destroy", own->index);
    mallctl(name, NULL, NULL, NULL, 0);
    dallocx(own, 0);
}
