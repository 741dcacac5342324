/* The inside of stores, collectors and profiles. */
#ifndef EMI_COLLECTORS_STORE_H
#define EMI_COLLECTORS_STORE_H

#include "base/arith.h"
#include "base/error.h"
#include "base/lock.h"
#include "collectors/cells.h"
#include "collectors/collector.h"
#include "collectors/value_table.h"

/* What the scan remembers of the threads. Only the scanning thread uses it. */
typedef struct emi_scan_state {
    uint64_t passes, releases;
    uint64_t epoch; /* changes when a lane that is not `running` may have been written */
    emi_lane_set running;
    struct {
        uint32_t cpu_ns, pass; /* the low bits of its CPU time, and when that last moved */
    } threads[EMI_LANES];
} emi_scan_state;

/* How profile.c reaches a method's windows, so that a host that makes none need not link them. Each
 * needs the store's lock. */
typedef struct emi_window_calls {
    /* The profile is about to be reset. Returns whether closed windows hold some of it. */
    bool (*release)(em_profile *profile, bool keep_closed);
    void (*renew)(const em_method *method); /* closes one, and forgets the recent profile */
    void (*destroy)(const em_method *method);
} emi_window_calls;

struct emi_store {
    em_allocator allocator; /* immutable */
    emi_store_hooks hooks;  /* immutable */
    _Atomic uint8_t frozen;
    _Atomic uint8_t forks;              /* between the first process and this one */
    _Atomic(em_collector *) collectors; /* oldest first; written under lock */
    emi_table_pool tables;
    emi_mutex lock;
    emi_spares spares;                    /* lock */
    em_snapshot *snapshots;               /* lock */
    struct emi_windows *windows;          /* lock; by method */
    const emi_window_calls *window_calls; /* lock; set if there are any */
    unsigned walkers;                     /* lock; while there are any, no block leaves its heap */
    uint64_t crossings;                   /* lock */
    em_collector *bare;                   /* lock; owns the cells of bare.c, and has no type */
    emi_scan_state scan;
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
    _Atomic uint64_t epoch;       /* changes before limits are withdrawn: see trigger.c */
    _Atomic uint64_t adjustments; /* odd during a fold or reset: see totals.c */
    emi_heap heap;                /* store->lock */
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
    uint32_t key_count;
    size_t cell_count;
    emi_cell **runs;    /* one for each EMI_BLOCK_CELLS cells */
    uint32_t *key_cell; /* NULL if the cells are in order of key */
    emi_loop_site *sites;
    size_t site_count;
    emi_edge_ends *edges;
    size_t block_count;
    bool lists_every_exit;
    uint32_t *lines; /* by block */
    char *file;
    em_fold *folds; /* in any order */
    size_t fold_count;
    uint8_t *kinds;
    _Atomic(emi_cell *) derived; /* set once: where table readers find uncounted edges */
} emi_layout;

/* A counting profile's cells are its entry counter, its sites, then its backedge or other edges. A
 * value profile's are its sites. Immutable but for the two atomic fields, which are written under
 * store->lock. There may be millions, so the fixed part is kept to five words. */
struct em_profile {
    em_collector *collector;
    em_method *method;
    _Atomic(em_profile *) next;
    union {
        emi_cell *cells;
        emi_layout *layout;
    };
    union {
        uint32_t checksum;
        em_value_kind kind;
    };
    uint16_t few_keys; /* their number, unless the layout has it */
    uint8_t type : 2;
    uint8_t key_form : 2;
    uint8_t has_layout : 1;
    _Atomic uint8_t alarm;
    uint32_t keys[]; /* ascending */
};

typedef enum emi_key_form {
    EMI_KEYS_IMPLIED, /* 0, 1, 2 and so on: not stored */
    EMI_KEYS_NARROW,  /* uint16_t, as most bytecode offsets are */
    EMI_KEYS_WIDE     /* uint32_t; the last is repeated if there are fewer than EMI_KEY_WINDOW */
} emi_key_form;

enum { EMI_KEY_WINDOW = 4 };

static inline em_status emi_check_thawed(const em_method *method)
{
    if (method->module->store->frozen)
        return emi_fail(EM_ERR_STATE, "method %s: profiling is frozen", method->name);
    return EM_OK;
}

static inline uint32_t emi_profile_key_count(const em_profile *profile)
{
    return profile->has_layout ? profile->layout->key_count : profile->few_keys;
}

static inline uint32_t emi_profile_key(const em_profile *profile, size_t rank)
{
    if (profile->key_form == EMI_KEYS_NARROW)
        return ((const uint16_t *)profile->keys)[rank];
    return profile->key_form == EMI_KEYS_WIDE ? profile->keys[rank] : (uint32_t)rank;
}

/* The key's place in order, or a number past the last one if there is no such key. */
static inline size_t emi_profile_rank(const em_profile *profile, uint32_t key)
{
    if (profile->key_form == EMI_KEYS_IMPLIED)
        return key;
    size_t rank = 0;
    for (size_t left = emi_profile_key_count(profile); left > 1; left -= left / 2)
        rank += emi_profile_key(profile, rank + left / 2) <= key ? left / 2 : 0;
    return emi_profile_key(profile, rank) == key ? rank : SIZE_MAX;
}

/* The entry's and the backedge's. */
static inline size_t emi_unkeyed_cells(unsigned type)
{
    return (size_t)(type != EM_PROFILE_VALUE) + (type == EM_PROFILE_ENTRY_BACKEDGE);
}

static inline size_t emi_profile_cell_count(const em_profile *profile)
{
    if (profile->has_layout)
        return profile->layout->cell_count;
    return profile->few_keys + emi_unkeyed_cells(profile->type);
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

#endif
