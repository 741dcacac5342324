/* Snapshots, and advice drawn from them: how a JIT that uses profiles reads them.
 *
 * Unless a comment says otherwise:
 * Owner:   what a function returns is the snapshot's, and lives as long as it does.
 * Threads: any, since a snapshot never changes (but for values that a garbage collector moves).
 * Errors:  a NULL snapshot reads as an empty one. */
#ifndef EM_SNAPSHOT_H
#define EM_SNAPSHOT_H

#include <em/profile.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EM_MAX_VALUES = 8 }; /* that a site remembers */

enum {
    EM_COUNT_DERIVED = 1,  /* worked out, not counted: a zero does not prove that it never ran */
    EM_COUNT_REPAIRED = 2, /* raised to make the flow add up */
    EM_COUNT_ESTIMATED = 4 /* from samples: again, a zero proves nothing */
};

typedef struct em_edge_count {
    uint32_t key;
    uint32_t flags;
    uint32_t from, to; /* both 0 without a graph */
    uint64_t count;    /* consistent with the flow; never below `measured` */
    uint64_t measured; /* what the counter read, so an estimate's sample; 0 if derived */
} em_edge_count;

typedef struct em_block_count {
    uint64_t count;
    uint32_t line; /* or 0 */
} em_block_count;

typedef struct em_site_count {
    uint32_t key;
    uint64_t count;
} em_site_count;

typedef struct em_value_count {
    uint64_t value;
    uint64_t count;     /* the estimate */
    uint64_t low, high; /* hold the true count at least 99 times in 100 */
} em_value_count;

typedef struct em_value_counts {
    uint32_t key;
    em_value_kind kind;
    uint64_t total;   /* exact, but for a sample that is being taken at that moment */
    uint64_t unknown; /* the total less the counts in `top`: evicted and dead values */
    size_t count;
    const em_value_count *top; /* most frequent first */
} em_value_counts;

/* Sums the newest profile of each type that `method` has. It may have none. For a method that is
 * watched, this covers the whole run; a compiler's snapshots have its recent behaviour instead.
 * Owner:   the caller, who releases it before the manager is destroyed. It outlives the method.
 * Threads: any, but not a signal handler. Probes may be running.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_snapshot_take(const em_method *method, em_snapshot **out);
EM_API void em_snapshot_release(em_snapshot *snapshot);

/* Entries as counted: the greater, if two profiles count them. Backedges include the sites'; with
 * only an edge profile they are the count of its busiest counted edge. */
EM_API uint64_t em_snapshot_entries(const em_snapshot *snapshot);
EM_API uint64_t em_snapshot_backedges(const em_snapshot *snapshot);

/* Whether a thread counted in these profiles while it had no lane of its own, so that counts may be
 * low. A reset of the profiles ends that. */
EM_API bool em_snapshot_is_approximate(const em_snapshot *snapshot);

/* Whether the method also ran in optimised code, of which these counts have only samples. Totals
 * are then not exact, and a zero does not prove that something never happened. */
EM_API bool em_snapshot_is_estimated(const em_snapshot *snapshot);

/* The edge profile's checksum, or 0. */
EM_API uint32_t em_snapshot_checksum(const em_snapshot *snapshot);

/* Gives every edge, in order of key, provided that the profile was made for `checksum`.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND (no edge profile), EM_ERR_MISMATCH; `*count` is then
 *          0. */
EM_API em_status em_snapshot_edges(const em_snapshot *snapshot, uint32_t checksum,
                                   const em_edge_count **edges, size_t *count);

/* These give the blocks by number, and the loop and value sites in order of key. */
EM_API const em_block_count *em_snapshot_blocks(const em_snapshot *snapshot, size_t *count);
EM_API const em_site_count *em_snapshot_sites(const em_snapshot *snapshot, size_t *count);
EM_API const em_value_counts *em_snapshot_values(const em_snapshot *snapshot, size_t *count);

/* The source file of the blocks' lines, or NULL. */
EM_API const char *em_snapshot_file(const em_snapshot *snapshot);

/* These find one edge or value site; NULL for an unknown key. */
EM_API const em_edge_count *em_snapshot_edge(const em_snapshot *snapshot, uint32_t key);
EM_API const em_value_counts *em_snapshot_value(const em_snapshot *snapshot, uint32_t key);

typedef struct em_branch_arm {
    double probability; /* even shares if the branch never ran */
    uint32_t weight;    /* the arms' sum fits 32 bits, and only a zero count gives zero */
} em_branch_arm;

/* Weighs the `count` arms of a branch, given the keys of their edges.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND. */
EM_API em_status em_advise_branch(const em_snapshot *snapshot, const uint32_t *keys, size_t count,
                                  em_branch_arm *arms);

/* Relative to the entries that the edge profile itself counted. */
typedef enum em_heat {
    EM_HEAT_UNKNOWN, /* no such edge, or no entry */
    EM_HEAT_NEVER,   /* counted, and never ran: the only kind that it is sound to prune */
    EM_HEAT_COLD,    /* on fewer than 1 in 100 entries */
    EM_HEAT_WARM,
    EM_HEAT_HOT /* on at least half of the entries */
} em_heat;

EM_API em_heat em_advise_edge(const em_snapshot *snapshot, uint32_t key);

/* Says how many of a site's top values, up to 3, are worth a guard each. Each of them is at least
 * 30% of the events that the guards before it miss, and 5% of all. */
EM_API size_t em_advise_guards(const em_value_counts *site);

#ifdef __cplusplus
}
#endif

#endif
