/* uthash, set up to use the host's allocator and to survive its failure.
 *
 * Wherever a HASH_ macro may allocate or free, `const em_allocator *allocator` must be in scope.
 * After a HASH_ADD, ask emi_hash_added(). */
#ifndef EMI_BASE_HASH_H
#define EMI_BASE_HASH_H

#include "base/alloc.h"
#include "base/arith.h"

#include <string.h>

static inline unsigned emi_hash_bytes(const void *key, size_t length)
{
    const char *at = key;
    uint64_t hash = length, word = 0;
    for (; length > sizeof word; length -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = emi_mix(hash ^ word);
    }
    if (length >= sizeof(uint32_t)) { /* two loads that overlap, in place of a call of memcpy() */
        uint32_t first, last;
        memcpy(&first, at, sizeof first);
        memcpy(&last, at + length - sizeof last, sizeof last);
        word = first | (uint64_t)last << 8 * (length - sizeof last);
    } else {
        for (word = 0; length; length--)
            word = word << 8 | (unsigned char)at[length - 1];
    }
    return (unsigned)emi_mix(hash ^ word);
}

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash) ((hash) = emi_hash_bytes(key, length))
#define uthash_malloc(bytes) emi_alloc(allocator, 1, bytes)
#define uthash_free(memory, bytes) emi_free(allocator, memory)
#include <uthash.h>

#define emi_hash_added(item) ((item)->hh.tbl != NULL)

#endif
