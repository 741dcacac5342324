/* Lanes, and the probes as inline C. docs/probes.md gives the same probes as machine code.
 *
 * Every counter and value site exists once per lane, at `address + lane`. A thread that uses its
 * own lane needs no atomic instruction and loses no count; readers add the lanes up. */
#ifndef EM_PROBE_H
#define EM_PROBE_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t em_counter;

/* A byte offset. It belongs to a thread, and serves every counter of every manager. */
typedef intptr_t em_lane;

typedef struct em_value_site {
    int32_t countdown; /* the probe subtracts 1, and takes the slow path below zero */
    uint32_t interval; /* the slow path's */
} em_value_site;

enum {
    EM_LANE_SHARED = 0,     /* the bare address: open to all, and lossy if threads race on it */
    EM_LANE_COUNT = 1024,   /* threads beyond this many share overflow lanes */
    EM_LIMIT_OFFSET = 30720 /* from a counter to the limit that checking probes compare it with */
};

/* Changes whenever code written for one layout of the probes would be wrong for the next. */
enum { EM_PROBE_LAYOUT = 1 };

/* What the library was built with. Fields are only ever added. */
typedef struct em_library_info {
    size_t size;
    const char *version;   /* EM_VERSION_STRING */
    uint32_t probe_layout; /* EM_PROBE_LAYOUT */
    uint32_t limit_offset; /* EM_LIMIT_OFFSET */
    uint32_t tick_trip;    /* EM_TICK_TRIP */
} em_library_info;

/* Describes the library that is running, for a host that writes its own probes or has no headers.
 * Owner:   static data.
 * Threads: any.
 * Errors:  none. */
EM_API const em_library_info *em_library(void);

/* Gives the calling thread's lane, claiming one on the first call. Keep it in a register or in your
 * thread struct. A thread in an overflow lane gets a lane of its own here once one is free; its old
 * one stays valid.
 * Owner:   the thread; when it exits, the lane and its counts pass to a later thread.
 * Threads: any; the first call not in a signal handler.
 * Errors:  none. */
EM_API em_lane em_lane_current(void);

/* Gives the offset, the same in every thread, from the thread pointer (FS base, TPIDR_EL0) to a
 * word that holds the thread's lane. The word is EM_LANE_SHARED until em_lane_current() is called.
 * A plug-in that links libem.a and calls this needs static thread-locals: see docs/building.md.
 * Owner:   libem; only read the word.
 * Threads: any.
 * Errors:  none. */
EM_API intptr_t em_lane_word_offset(void);

/* Sets the calling thread's GS base to its lane, for probes with a GS prefix. A new thread inherits
 * its creator's base, so each thread calls this before it runs such probes.
 * Owner:   the host lends libem the register.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_UNSUPPORTED except on x86-64, EM_ERR_SYSTEM. */
EM_API em_status em_lane_install_gs(void);

/* The slow path of a checking probe: adds up the lanes, reports a crossing once, and raises this
 * lane's limit. Returns the code to continue in if `counter` is a site that has some, or NULL. With
 * EM_TRIGGER_SYNC the compile runs inside this call. Keeps errno.
 * Owner:   the code is the host's.
 * Threads: the one that owns `lane`; in a signal handler only with EM_TRIGGER_ASYNC or NONE.
 * Errors:  none. */
EM_API void *em_counter_trip(em_counter *counter, em_lane lane);

/* The slow path of a value probe: records `value`, and may restart the countdown. Keeps errno.
 * Owner:   nothing changes hands.
 * Threads: the one that owns `lane`, signal handlers included: it never waits or calls the host.
 * Errors:  none; without memory, or while frozen, the event is counted but not its value. */
EM_API void em_value_trip(em_value_site *site, em_lane lane, uint64_t value);

/* One load, add and store. Only the lane's own thread writes; readers may see an older count. */
EM_INLINE uint64_t em_count_by(em_counter *counter, em_lane lane, uint64_t weight)
{
    em_counter *mine = EM_AT(em_counter, counter, lane);
    uint64_t count = __atomic_load_n(mine, __ATOMIC_RELAXED) + weight;
    __atomic_store_n(mine, count, __ATOMIC_RELAXED);
    return count;
}

EM_INLINE void em_count(em_counter *counter, em_lane lane)
{
    em_count_by(counter, lane, 1);
}

/* Counts, and checks the threshold with one more compare and branch. Returns NULL, or at a site the
 * code that was compiled to take over there. */
EM_INLINE void *em_check_by(em_counter *counter, em_lane lane, uint64_t weight)
{
    const uint64_t *limit = EM_AT(uint64_t, counter, lane + EM_LIMIT_OFFSET);
    uint64_t count = em_count_by(counter, lane, weight);
    if (__builtin_expect(count >= __atomic_load_n(limit, __ATOMIC_RELAXED), 0))
        return em_counter_trip(counter, lane);
    return NULL;
}

EM_INLINE void *em_check(em_counter *counter, em_lane lane)
{
    return em_check_by(counter, lane, 1);
}

/* One subtract and branch, which does not depend on the value and so stays predictable. */
EM_INLINE void em_record(em_value_site *site, em_lane lane, uint64_t value)
{
    int32_t *countdown = &EM_AT(em_value_site, site, lane)->countdown;
    int32_t left =
        EM_CAST(int32_t, EM_CAST(uint32_t, __atomic_load_n(countdown, __ATOMIC_RELAXED)) - 1);
    __atomic_store_n(countdown, left, __ATOMIC_RELAXED);
    if (__builtin_expect(left < 0, 0))
        em_value_trip(site, lane, value);
}

#ifdef __cplusplus
}
#endif

#endif
