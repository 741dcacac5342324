/* The inside of stores, collectors and profiles. */
#ifndef EMI_COLLECTORS_STORE_H
#define EMI_COLLECTORS_STORE_H

#include "base/arith.h"
#include "collectors/cells.h"
#include "collectors/collector.h"
#include "collectors/value_table.h"

#include <pthread.h>

struct emi_store {
    em_allocator allocator; /* immutable */
    emi_store_hooks hooks;  /* immutable */
    _Atomic uint8_t frozen;
    _Atomic(em_collector *) collectors; /* oldest first; written under lock */
    emi_table_pool tables;              /* its own lock */
    pthread_mutex_t lock;
    emi_chunks chunks;      /* lock */
    em_snapshot *snapshots; /* lock */
};

struct em_collector {
    emi_store *store; /* immutable, as are the next five */
    em_profile_type type;
    em_trigger trigger;
    char *name;
    emi_hot_callback *hot;
    void *context;
    _Atomic(em_collector *) next;
    _Atomic uint64_t thresholds[EMI_ROLES];
    _Atomic uint64_t epoch; /* changes before limits are withdrawn: see trigger.c */
    emi_heap heap;          /* store->lock */
};

typedef enum emi_alarm { EMI_ARMED, EMI_SILENT, EMI_RETIRED } emi_alarm;

typedef struct emi_loop_site {
    uint32_t key;          /* immutable */
    _Atomic uint8_t alarm; /* written under store->lock */
    _Atomic(void *) code;  /* written under store->lock */
} emi_loop_site;

/* Stand in for the cell index of an edge that has no counter. */
#define EMI_DERIVED UINT32_MAX
#define EMI_UNCOUNTED (UINT32_MAX - 1) /* nor is it on the tree */

typedef struct emi_edge_ends {
    uint32_t from, to;
} emi_edge_ends;

/* What only some profiles need. Immutable, and arrays are in order of key unless they say. */
typedef struct emi_layout {
    size_t cell_count;
    emi_cell **runs;    /* one for each EMI_BLOCK_CELLS cells */
    uint32_t *key_cell; /* NULL if the cells are in order of key */
    emi_loop_site *sites;
    size_t site_count;
    emi_edge_ends *edges;
    size_t block_count;
    uint32_t *lines; /* by block */
    char *file;
    uint8_t *kinds;
    _Atomic(emi_cell *) derived; /* set once: where table readers find uncounted edges */
} emi_layout;

/* A counting profile's cells are its entry counter, its sites, then its backedge or other edges. A
 * value profile's are its sites. Immutable but for the two atomic fields, which are written under
 * store->lock. */
struct em_profile {
    em_collector *collector;
    em_method *method;
    _Atomic(em_profile *) next;
    union {
        emi_cell *cells;
        emi_layout *layout;
    };
    uint32_t key_count;
    uint32_t first_key;
    union {
        uint32_t checksum;
        em_value_kind kind;
    };
    uint8_t type : 7;
    bool has_layout : 1;
    bool keyed_values; /* a value profile with keys and no layout: one test for a hot path */
    bool has_keys;     /* otherwise they count up from first_key */
    _Atomic uint8_t alarm;
    uint32_t keys[]; /* ascending; the last is repeated if there are fewer than EMI_KEY_WINDOW */
};

enum { EMI_KEY_WINDOW = 4 };

static inline uint32_t emi_profile_key(const em_profile *profile, size_t rank)
{
    return profile->has_keys ? profile->keys[rank] : profile->first_key + (uint32_t)rank;
}

/* The place of `key` among EMI_KEY_WINDOW keys, if it is there: three compares side by side. */
static inline size_t emi_window_rank(const uint32_t *window, uint32_t key)
{
    return (size_t)(window[0] < key) + (window[1] < key) + (window[2] < key);
}

/* The key's place in order, or a number past the last one if there is no such key. */
static inline size_t emi_profile_rank(const em_profile *profile, uint32_t key)
{
    if (!profile->has_keys)
        return key - profile->first_key;
    size_t rank = 0;
    for (size_t left = profile->key_count; left > EMI_KEY_WINDOW;) {
        size_t half = emi_min(left / 2, left - EMI_KEY_WINDOW);
        rank += profile->keys[rank + half] <= key ? half : 0;
        left -= half;
    }
    rank += emi_window_rank(&profile->keys[rank], key);
    return profile->keys[rank] == key ? rank : SIZE_MAX;
}

static inline size_t emi_profile_cell_count(const em_profile *profile)
{
    if (profile->has_layout)
        return profile->layout->cell_count;
    return profile->key_count + (profile->type != EM_PROFILE_VALUE) +
           (profile->type == EM_PROFILE_ENTRY_BACKEDGE);
}

static inline size_t emi_profile_site_count(const em_profile *profile)
{
    return profile->has_layout ? profile->layout->site_count : 0;
}

static inline emi_cell *emi_profile_cell(const em_profile *profile, size_t index)
{
    if (!profile->has_layout)
        return &profile->cells[index];
    return &profile->layout->runs[index / EMI_BLOCK_CELLS][index % EMI_BLOCK_CELLS];
}

/* In a counting profile, the index of the key's cell, or EMI_DERIVED or EMI_UNCOUNTED. */
static inline uint32_t emi_profile_key_cell(const em_profile *profile, size_t rank)
{
    bool mapped = profile->has_layout && profile->layout->key_cell;
    return mapped ? profile->layout->key_cell[rank] : (uint32_t)rank + 1;
}

static inline em_value_kind emi_profile_kind(const em_profile *profile, size_t rank)
{
    bool mixed = profile->has_layout && profile->layout->kinds;
    return mixed ? (em_value_kind)profile->layout->kinds[rank] : profile->kind;
}

/* Calls `visit` on each of the collector's profiles. Needs the store's lock. */
void emi_collector_each_locked(const em_collector *collector,
                               void (*visit)(em_profile *profile, void *context), void *context);

#endif
