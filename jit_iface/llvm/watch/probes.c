#include "jit_iface/llvm/watch/probes.h"

#include "jit_iface/llvm/memory/stubs.h"

#include <em/watch.h>

#include <string.h>

/* In polls. A frame that ends sooner is not worth a compile, and nor is a single burst. */
enum { PATIENCE_TO_LEAVE = 8, PATIENCE_TO_BURST = 2 };

const uint8_t emi_entry_poll[EMI_ENTRY_POLL_BYTES] = {
    0x49, 0xbb, 0,    0,    0,    0, 0, 0, 0, 0, /* mov r11, poll */
    0x64, 0x4c, 0x03, 0x1c, 0x25, 0, 0, 0, 0,    /* add r11, fs:[lane] */
    0x49, 0xff, 0x03,                            /* inc qword [r11] */
    0x4d, 0x8b, 0x13,                            /* mov r10, [r11] */
    0x4d, 0x3b, 0x93, 0,    0,    0, 0,          /* cmp r10, [r11 + limit] */
    0x0f, 0x83, 0,    0,    0,    0};            /* jae slow */

/* The thread may have counted in the shared lane, if it has not run tier 0 yet. */
static void *entry_poll_tripped(void *context)
{
    const emi_version *version = context;
    emi_routine *routine = version->routine;
    uintptr_t action = (uintptr_t)em_counter_trip(version->entry_poll, em_lane_current());
    void *probed = atomic_load(&routine->probed_code);
    if (action == EM_POLL_BURST && probed && emi_frames_may_move(routine))
        return probed;
    if (action == EM_POLL_BURST && !probed && !atomic_exchange(&routine->wants_probed, true))
        emi_upkeep_post(routine); /* the code came from the cache */
    return version->code + EMI_ENTRY_POLL_BYTES;
}

void emi_entry_poll_link_locked(emi_version *version)
{
    enum { LANE_AT = 15, LIMIT_AT = 28, SLOW_AT = 34 };
    uint8_t *slow =
        emi_detour_create_locked(emi_module_of(version->routine), entry_poll_tripped, version);
    int32_t lane = (int32_t)em_lane_word_offset(), limit = EM_LIMIT_OFFSET;
    int32_t distance = (int32_t)(slow - (version->code + EMI_ENTRY_POLL_BYTES));
    memcpy(version->code + LANE_AT, &lane, sizeof lane);
    memcpy(version->code + LIMIT_AT, &limit, sizeof limit);
    memcpy(version->code + SLOW_AT, &distance, sizeof distance);
}

void emi_entry_poll_begin(emi_version *version, em_counter *poll)
{
    enum { POLL_AT = 2 };
    version->entry_poll = poll;
    memcpy(version->code + POLL_AT, (const void *)&poll, sizeof poll);
}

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
    const emi_version *version = emi_version_of(code);
    emi_routine *routine = version->routine;
    bool retired = atomic_load(&version->retired);
    if (!retired && em_poll(version->probes[probe].counter, em_lane_current()) != EM_POLL_BURST)
        return NULL;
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
