#include "jit_iface/llvm/watch/probes.h"

#include "jit_iface/llvm/watch/entry_poll.h"

#include <em/watch.h>

/* In polls. A frame that ends sooner is not worth a compile, and nor is a single burst. */
enum { PATIENCE_TO_LEAVE = 8, PATIENCE_TO_BURST = 2 };

static emi_destination *probed_entry(emi_routine *routine, emi_loop_state *loop, uint32_t patience)
{
    if (atomic_load(&loop->probed))
        return &loop->probed;
    if (atomic_fetch_add(&loop->refusals, 1) >= patience &&
        !atomic_exchange(&loop->wants_probed, true))
        emi_upkeep_post(routine);
    return NULL;
}

emi_destination *emi_poll_loop(const void *code, uint32_t probe)
{
    emi_version *version = emi_version_of(code);
    emi_routine *routine = version->routine;
    bool retired = atomic_load(&version->retired);
    if (!retired && em_poll(version->probes[probe].counter, em_lane_current()) != EM_POLL_BURST)
        return NULL;
    emi_entry_polls_refit(version);
    emi_loop_state *loops = atomic_load(&routine->loops);
    if (!loops) /* the code came from the cache, and its body has not been read */
        emi_upkeep_post(routine);
    if (!loops || !emi_frames_may_move(routine))
        return NULL;
    emi_loop_state *loop = &loops[version->probes[probe].loop];
    if (retired && emi_valid_entry(loop))
        return &loop->optimized;
    return probed_entry(routine, loop, retired ? PATIENCE_TO_LEAVE : PATIENCE_TO_BURST);
}

void emi_guard_missed(const void *code, uint32_t probe)
{
    const emi_version *version = emi_version_of(code);
    if (!atomic_load_explicit(&version->retired, memory_order_relaxed))
        em_poll(version->probes[probe].counter, em_lane_current());
}
