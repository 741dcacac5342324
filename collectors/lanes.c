#include "collectors/lanes.h"

#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local em_lane emi_lane_word __attribute__((tls_model("initial-exec")));

static struct {
    atomic_uint
        holders[EM_LANE_COUNT + 1]; /* their order hands a lane's counts to its next thread */
    atomic_size_t highest;
    atomic_uint_fast64_t overflows;
    atomic_uint_fast64_t epoch;
    pthread_key_t exit_key;
    atomic_bool has_exit_key;
} lane_table;

/* Runs twice, so that the host's own thread-exit destructors still have the lane. */
static void release_lane_at_exit(void *round)
{
    if (round == &lane_table) {
        pthread_setspecific(lane_table.exit_key, &emi_lane_word);
        return;
    }
    size_t lane = (size_t)emi_lane_word / EMI_LANE_STRIDE;
    emi_lane_word = EM_LANE_SHARED;
    lane_table.holders[lane]--;
    lane_table.epoch++;
}

static void create_lane_exit_key(void)
{
    lane_table.has_exit_key = pthread_key_create(&lane_table.exit_key, release_lane_at_exit) == 0;
}

/* After dlclose, an exiting thread must not call into the library. */
__attribute__((destructor)) static void delete_lane_exit_key(void)
{
    if (atomic_exchange(&lane_table.has_exit_key, false))
        pthread_key_delete(lane_table.exit_key);
}

static size_t claim_lane(void)
{
    for (size_t lane = 1; lane <= EM_LANE_COUNT; lane++) {
        unsigned nobody = 0;
        if (atomic_compare_exchange_strong(&lane_table.holders[lane], &nobody, 1))
            return lane;
    }
    size_t lane = 1 + lane_table.overflows++ % EM_LANE_COUNT;
    lane_table.holders[lane]++;
    return lane;
}

em_lane em_lane_current(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (emi_lane_word)
        return emi_lane_word;
    pthread_once(&once, create_lane_exit_key);
    size_t lane = claim_lane(), highest = lane_table.highest;
    while (highest < lane && !atomic_compare_exchange_weak(&lane_table.highest, &highest, lane)) {
    }
    lane_table.epoch++;
    if (lane_table.has_exit_key)
        pthread_setspecific(lane_table.exit_key, &lane_table);
    return emi_lane_word = (em_lane)(lane * EMI_LANE_STRIDE);
}

intptr_t em_lane_word_offset(void)
{
    return (intptr_t)&emi_lane_word - (intptr_t)__builtin_thread_pointer();
}

em_status em_lane_install_gs(void)
{
#ifdef __x86_64__
    enum { SET_GS_BASE = 0x1001 };
    if (syscall(SYS_arch_prctl, SET_GS_BASE, em_lane_current()) != 0)
        return emi_fail(EM_ERR_SYSTEM, "cannot set the GS base: %s", strerror(errno));
    return EM_OK;
#else
    return emi_fail(EM_ERR_UNSUPPORTED, "only x86-64 has a GS base");
#endif
}

size_t emi_lanes_used(void)
{
    return lane_table.highest + 1;
}

bool emi_lane_is_held(size_t lane)
{
    return lane == 0 || lane_table.holders[lane] > 0;
}

uint64_t emi_lanes_epoch(void)
{
    return lane_table.epoch;
}

bool emi_lanes_overflowed(void)
{
    return lane_table.overflows > 0;
}

void emi_lanes_after_fork(void)
{
    for (size_t lane = 1; lane <= EM_LANE_COUNT; lane++)
        lane_table.holders[lane] = lane * EMI_LANE_STRIDE == (size_t)emi_lane_word;
    lane_table.epoch++;
}
