/* Which thread has which lane. One assignment serves the whole process, since a thread has only one
 * register or GS base to hold its offset; nothing is set up until it is first needed. */
#ifndef EMI_COLLECTORS_LANES_H
#define EMI_COLLECTORS_LANES_H

#include "collectors/lane_pages.h"

#include <em/probe.h>

/* Lane 0 is the bare address. The overflow lanes follow, for the threads that find every private
 * lane taken, so a private lane never has two writers. */
enum {
    EMI_FIRST_PRIVATE_LANE = 9,
    EMI_LEAST_PRIVATE_LANES = 64, /* however short address space is */
    EMI_LANES = EMI_FIRST_PRIVATE_LANE + EM_LANE_COUNT,
    EMI_LANE_WORDS = (EMI_LANES + 63) / 64,
    EMI_OVERFLOW_LANES = (1 << EMI_FIRST_PRIVATE_LANE) - 2 /* as bits of a set's first word */
};

typedef struct emi_lane_set {
    size_t words; /* the later ones count as zero */
    uint64_t bits[EMI_LANE_WORDS];
} emi_lane_set;

#define EMI_EACH_LANE(lane, set) \
    for (size_t lane = 0; ((lane) = emi_lane_from(set, lane)) < EMI_LANES; (lane)++)

/* The first member from `lane` on, or EMI_LANES. */
static inline size_t emi_lane_from(const emi_lane_set *set, size_t lane)
{
    for (; lane / 64 < set->words; lane = (lane | 63) + 1)
        if (set->bits[lane / 64] >> lane % 64)
            return lane + (size_t)__builtin_ctzll(set->bits[lane / 64] >> lane % 64);
    return EMI_LANES;
}

static inline bool emi_lane_is_in(const emi_lane_set *set, size_t lane)
{
    return lane / 64 < set->words && set->bits[lane / 64] >> lane % 64 & 1;
}

static inline uint64_t emi_lane_bit(size_t lane)
{
    return (uint64_t)1 << lane % 64;
}

static inline bool emi_lane_is_private(em_lane lane)
{
    return lane >= (em_lane)EMI_FIRST_PRIVATE_LANE * EMI_LANE_STRIDE;
}

extern _Thread_local uint64_t emi_running_word; /* see em_running_word_offset() */

/* In one variable, so that a logged access finds both with one look-up. */
typedef struct emi_thread_probes {
    em_lane lane;
    uint32_t access_suppressed; /* by the host */
    uint32_t access_naming;     /* the access log's guard against re-entry */
} emi_thread_probes;

extern _Thread_local emi_thread_probes emi_this_thread;

/* Defined beside em_lane_word_offset(), so its address is NULL unless that has been linked. */
extern const bool emi_lane_word_linked __attribute__((weak, visibility("hidden")));

/* Whether the word's offset is the same in every thread. */
bool emi_lane_word_is_fixed(void);

static inline intptr_t emi_lane_word_offset(void)
{
    return (intptr_t)&emi_this_thread.lane - (intptr_t)__builtin_thread_pointer();
}

/* Moves the calling thread from an overflow lane to a private one, if one has come free. */
void emi_lane_leave_overflow(void);

/* One more than the highest lane ever claimed: the lanes from here on are all zero. */
size_t emi_lanes_used(void);

/* One more than the highest lane that can ever be claimed. It only falls. */
size_t emi_lanes_capacity(void);

/* Gives up the lanes that it can, for want of address space. False if there were none. */
bool emi_lanes_shrink(void);

/* The lanes that a thread may be writing. An overflow lane stays held once it has been used. */
void emi_lanes_held(emi_lane_set *out);

/* How often a lane has been given up, and what that number was when `lane` last was. A lane that
 * has left the held set shows in both. */
uint64_t emi_lanes_releases(void);
uint64_t emi_lane_released_at(size_t lane);

/* The CPU time of the thread that holds `lane`, or 0 if there is no telling. */
uint64_t emi_lane_cpu_ns(size_t lane);

/* The running word of the thread that holds `lane`, or 0 if there is no telling. */
uint64_t emi_lane_running(size_t lane);

/* In a forked child: frees the lanes of the threads that did not come along. */
void emi_lanes_after_fork(void);

#endif
