/* The profile-access table: Apache Harmony's interface between a JIT and its execution manager, as
 * a thin layer over the typed calls. The handles are libem's own, so the two can be mixed.
 *
 * For every entry:
 * Owner:   as for the typed call. Counters are 64 bits wide and never move.
 * Threads: any, but not a signal handler.
 * Errors:  NULL or 0 for a null handle, a handle of the wrong type, an unknown or repeated key, a
 *          second profile, or a lack of memory; em_last_error() says which, except after
 *          get_pc, get_method_profile and the sync callback. */
#ifndef EM_PROFILE_ACCESS_H
#define EM_PROFILE_ACCESS_H

#include <em/base.h>

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef em_manager *EM_Handle;
typedef em_jit *JIT_Handle;
typedef em_collector *PC_Handle;
typedef em_profile *Method_Profile_Handle;

/* The host's handle. A method that is new to the manager is registered, without a name, when it
 * gets its first profile. */
typedef void *Method_Handle;

typedef enum EM_PCTYPE {
    EM_PCTYPE_NONE = 0, /* of a null handle */
    EM_PCTYPE_ENTRY_BACKEDGE = 1,
    EM_PCTYPE_EDGE = 2,
    EM_PCTYPE_VALUE = 3
} EM_PCTYPE;

typedef enum EM_JIT_PC_Role {
    EM_JIT_PROFILE_ROLE_GEN = 1,
    EM_JIT_PROFILE_ROLE_USE = 2
} EM_JIT_PC_Role;

/* Asking for a counter's address brings the word there up to date with every lane. So a JIT that
 * reads asks again each time, and one that counts may keep the address. Asking may write the
 * counter's page even while the manager is frozen. */
typedef struct EM_ProfileAccessInterface {
    EM_PCTYPE (*get_pc_type)(EM_Handle em, PC_Handle pc);
    Method_Profile_Handle (*get_method_profile)(EM_Handle em, PC_Handle pc, Method_Handle mh);
    PC_Handle (*get_pc)(EM_Handle em, EM_PCTYPE type, JIT_Handle jit, EM_JIT_PC_Role role);

    Method_Profile_Handle (*eb_profiler_create_profile)(PC_Handle pc, Method_Handle mh);
    void *(*eb_profiler_get_entry_counter_addr)(Method_Profile_Handle mph);
    void *(*eb_profiler_get_backedge_counter_addr)(Method_Profile_Handle mph);

    /* In sync mode (EM_TRIGGER_SYNC or NOTIFY), generated code makes the callback when a count
     * reaches its threshold, and may go on doing so. That makes the method hot whatever its size
     * and the queue's length. After a failed compile or an invalidation, the method backs off, and
     * a later callback is needed. Both also take an edge collector's handles. */
    char (*eb_profiler_is_in_sync_mode)(PC_Handle pc);
    void (*eb_profiler_sync_mode_callback)(Method_Profile_Handle mph);

    /* Thresholds that do not fit read as UINT32_MAX. */
    uint32_t (*eb_profiler_get_entry_threshold)(PC_Handle pc);
    uint32_t (*eb_profiler_get_backedge_threshold)(PC_Handle pc);

    Method_Profile_Handle (*edge_profiler_create_profile)(PC_Handle pc, Method_Handle mh,
                                                          uint32_t count, uint32_t *keys,
                                                          uint32_t checksum);
    uint32_t (*edge_profiler_get_num_counters)(Method_Profile_Handle mph);
    uint32_t (*edge_profiler_get_checksum)(Method_Profile_Handle mph);

    /* For an edge whose count is derived from a graph, a call solves the graph. Past 256 edges,
     * calls for different edges share a solution for as long again as it took to find. */
    void *(*edge_profiler_get_counter_addr)(Method_Profile_Handle mph, uint32_t key);
    void *(*edge_profiler_get_entry_counter_addr)(Method_Profile_Handle mph);
    uint32_t (*edge_profiler_get_entry_threshold)(PC_Handle pc);
    uint32_t (*edge_profiler_get_backedge_threshold)(PC_Handle pc);

    /* The sites are of kind EM_VALUE_OBJECT. Adding a value uses the calling thread's lane. */
    Method_Profile_Handle (*value_profiler_create_profile)(PC_Handle pc, Method_Handle mh,
                                                           uint32_t count, uint32_t *keys);
    void (*value_profiler_add_value)(Method_Profile_Handle mph, uint32_t key, uintptr_t value);
    uintptr_t (*value_profiler_get_top_value)(Method_Profile_Handle mph, uint32_t key);
    void (*value_profiler_dump_values)(Method_Profile_Handle mph, FILE *stream);
} EM_ProfileAccessInterface;

/* Gives the table, which serves every manager.
 * Owner:   static.
 * Threads: any.
 * Errors:  none. */
EM_API const EM_ProfileAccessInterface *em_profile_access(void);

#ifdef __cplusplus
}
#endif

#endif
