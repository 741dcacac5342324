/* Every heap allocation goes through the host's hook. A failure records its reason. */
#ifndef EMI_BASE_ALLOC_H
#define EMI_BASE_ALLOC_H

#include <em/base.h>

/* Copies the host's allocator into `ours`; NULL chooses malloc. */
em_status emi_allocator_init(em_allocator *ours, const em_allocator *theirs);

/* Zeroed room for `count` items, or NULL. Zero items still give a pointer. */
void *emi_alloc(const em_allocator *allocator, size_t count, size_t item_bytes);
void emi_free(const em_allocator *allocator, void *memory);
char *emi_strdup(const em_allocator *allocator, const char *text);

#define emi_new(allocator, type, count) ((type *)emi_alloc(allocator, count, sizeof(type)))

/* Moves the array `items` if need be, so that `needed` of them fit; new room is zeroed. False
 * without memory, and then nothing has changed. */
#define EMI_RESERVE(allocator, items, capacity, needed) \
    emi_reserve(allocator, (void *)&(items), &(capacity), needed, sizeof(__typeof__(*(items))))

bool emi_reserve(const em_allocator *allocator, void *items_address, size_t *capacity,
                 size_t needed, size_t item_bytes); /* for that macro */

#endif
