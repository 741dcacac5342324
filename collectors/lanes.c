#include "collectors/lanes.h"

#include "base/arith.h"
#include "base/call.h"
#include "base/error.h"
#include "base/executable.h"
#include "base/os.h"
#include "base/page_map.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

_Thread_local uint64_t emi_running_word;
_Thread_local emi_thread_probes emi_this_thread;

/* In one word, so that no lane is claimed just as it is given up. */
typedef struct lane_extent {
    _Alignas(uint32_t) uint16_t used;
    uint16_t capacity;
} lane_extent;

static struct {
    _Atomic lane_extent extent;
    _Atomic uint64_t
        held[EMI_LANE_WORDS]; /* their order hands a lane's counts to its next thread */
    _Atomic uint64_t releases, released_at[EMI_LANES];
    atomic_int clocks[EMI_LANES]; /* of the holders' CPU time; 0 if unknown */
    const uint64_t
        *_Atomic running[EMI_LANES]; /* the holders' words, which go with their threads */
    _Atomic pid_t reader;            /* the process in which one of those is being read, or 0 */
    atomic_uint overflows;
    pthread_key_t exit_key;
    atomic_bool has_exit_key;
} lane_table;

static size_t own_lane(void)
{
    return (size_t)emi_this_thread.lane / EMI_LANE_STRIDE;
}

static void release_lane(size_t lane)
{
    lane_table.clocks[lane] = 0;
    lane_table.running[lane] = NULL;
    while (lane_table.reader && lane_table.reader == getpid())
        sched_yield();
    lane_table.released_at[lane] = UINT64_MAX; /* for whoever reads between the next two steps */
    lane_table.released_at[lane] = ++lane_table.releases;
    lane_table.held[lane / 64] &= ~emi_lane_bit(lane);
}

/* Runs twice, so that the host's own thread-exit destructors still have the lane. */
static void release_lane_at_exit(void *round)
{
    if (round == &lane_table) {
        pthread_setspecific(lane_table.exit_key, &emi_this_thread.lane);
        return;
    }
    size_t lane = own_lane();
    emi_this_thread.lane = EM_LANE_SHARED;
    if (lane >= EMI_FIRST_PRIVATE_LANE)
        release_lane(lane);
}

/* As many as let one chunk of counters take a 256th of what the process may map. */
static size_t affordable_lanes(void)
{
    struct rlimit space = {RLIM_INFINITY, 0}, data = {RLIM_INFINITY, 0};
    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    uint64_t bytes = emi_overcommit_is_strict() ? 0 : emi_min(space.rlim_cur, data.rlim_cur);
    return emi_max(EMI_LEAST_PRIVATE_LANES, emi_min(bytes / 256 / EMI_LANE_STRIDE, EM_LANE_COUNT));
}

static void create_lane_table(void)
{
    EMI_CALL;
    int saved_errno = errno;
    size_t capacity = EMI_FIRST_PRIVATE_LANE + affordable_lanes();
    if (capacity < EMI_LANES) /* memory is limited, and may be gone when a thread needs its lane */
        emi_lane_pages_open(capacity);
    lane_table.extent = (lane_extent){1, (uint16_t)capacity};
    lane_table.has_exit_key = pthread_key_create(&lane_table.exit_key, release_lane_at_exit) == 0;
    errno = saved_errno;
}

/* After dlclose, an exiting thread must not call into the library. */
__attribute__((destructor)) static void delete_lane_exit_key(void)
{
    if (atomic_exchange(&lane_table.has_exit_key, false))
        pthread_key_delete(lane_table.exit_key);
}

size_t emi_lanes_capacity(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_lane_table);
    lane_extent extent = lane_table.extent;
    return extent.capacity;
}

bool emi_lanes_shrink(void)
{
    lane_extent extent = lane_table.extent, less;
    do {
        less.used = extent.used;
        less.capacity =
            (uint16_t)emi_max(extent.used, EMI_FIRST_PRIVATE_LANE + EMI_LEAST_PRIVATE_LANES);
    } while (!atomic_compare_exchange_weak(&lane_table.extent, &extent, less));
    return less.capacity < extent.capacity;
}

/* False if the lane is past the capacity, or its pages cannot be opened. */
static bool extend_lanes_to(size_t lane)
{
    lane_extent extent = lane_table.extent;
    if (lane >= extent.capacity || !emi_lane_pages_open(lane + 1))
        return false;
    while (extent.used <= lane && lane < extent.capacity) {
        lane_extent more = {(uint16_t)(lane + 1), extent.capacity};
        if (atomic_compare_exchange_weak(&lane_table.extent, &extent, more))
            break;
    }
    return lane < extent.capacity;
}

static void note_own_clock(void)
{
    lane_table.clocks[own_lane()] = emi_cpu_clock_of(pthread_self());
}

/* Takes the lowest that is free, which keeps the lanes that readers add up few. */
static bool claim_private_lane(void)
{
    for (size_t word = 0; word < EMI_LANE_WORDS; word++) {
        uint64_t taken = lane_table.held[word] | (word ? 0 : EMI_OVERFLOW_LANES | 1);
        while (~taken) {
            size_t lane = word * 64 + (size_t)__builtin_ctzll(~taken);
            if (!extend_lanes_to(lane))
                return false;
            uint64_t before = atomic_fetch_or(&lane_table.held[word], emi_lane_bit(lane));
            if (!(before & emi_lane_bit(lane))) {
                emi_this_thread.lane = (em_lane)(lane * EMI_LANE_STRIDE);
                note_own_clock();
                lane_table.running[lane] = &emi_running_word;
                return true;
            }
            taken |= before;
        }
    }
    return false;
}

void emi_lane_leave_overflow(void)
{
    if (emi_this_thread.lane && own_lane() < EMI_FIRST_PRIVATE_LANE)
        claim_private_lane();
}

__attribute__((noinline)) static em_lane claim_lane(void)
{
    if (emi_this_thread.lane) {
        emi_lane_leave_overflow();
        return emi_this_thread.lane;
    }
    EMI_CALL;
    emi_lanes_capacity();
    if (!claim_private_lane()) {
        size_t lane = 1 + lane_table.overflows++ % (EMI_FIRST_PRIVATE_LANE - 1);
        lane_table.held[0] |= emi_lane_bit(lane);
        emi_this_thread.lane = (em_lane)(lane * EMI_LANE_STRIDE);
    }
    if (lane_table.has_exit_key)
        pthread_setspecific(lane_table.exit_key, &lane_table);
    return emi_this_thread.lane;
}

em_lane em_lane_current(void)
{
    em_lane lane = emi_this_thread.lane;
    return emi_lane_is_private(lane) ? lane : claim_lane();
}

bool emi_lane_word_is_fixed(void)
{
    const bool *volatile linked = &emi_lane_word_linked; /* an amalgamation knows, and would warn */
    return linked || emi_in_executable();
}

em_status em_lane_install_gs(void)
{
    return emi_set_gs_base((uintptr_t)em_lane_current());
}

size_t emi_lanes_used(void)
{
    lane_extent extent = lane_table.extent;
    return emi_max(extent.used, 1);
}

void emi_lanes_held(emi_lane_set *out)
{
    out->words = (emi_lanes_used() + 63) / 64;
    for (size_t word = 0; word < out->words; word++)
        out->bits[word] = lane_table.held[word];
}

uint64_t emi_lanes_releases(void)
{
    return lane_table.releases;
}

uint64_t emi_lane_released_at(size_t lane)
{
    return lane_table.released_at[lane];
}

uint64_t emi_lane_cpu_ns(size_t lane)
{
    return emi_cpu_clock_ns(lane_table.clocks[lane]);
}

/* A thread that exits clears its pointer, and then waits for the reader. */
uint64_t emi_lane_running(size_t lane)
{
    pid_t process = getpid();
    if (atomic_exchange(&lane_table.reader, process) == process)
        return 0;
    const uint64_t *word = lane_table.running[lane];
    uint64_t running = word ? __atomic_load_n(word, __ATOMIC_RELAXED) : 0;
    lane_table.reader = 0;
    return running;
}

void emi_lanes_after_fork(void)
{
    emi_lane_set held = {0};
    emi_lanes_held(&held);
    EMI_EACH_LANE (lane, &held) {
        if (lane >= EMI_FIRST_PRIVATE_LANE && lane == own_lane())
            note_own_clock();
        else if (lane >= EMI_FIRST_PRIVATE_LANE)
            release_lane(lane);
    }
}
