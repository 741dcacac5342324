/* Counting every call in the thread's lane would slow a program such as Duktape by a fifth, while a
 * store at a fixed place in the thread costs next to nothing. So an entry only subtracts its
 * expected work from one countdown there. The call that takes that below zero is counted in the
 * lane, for all the calls of its function that it stands for. */
#include "jit_iface/llvm/watch/probes.h"

#include "jit_iface/llvm/memory/stubs.h"

#include <em/watch.h>

#include <string.h>

/* In polls. A frame that ends sooner is not worth a compile, and nor is a single burst. */
enum { PATIENCE_TO_LEAVE = 8, PATIENCE_TO_BURST = 2 };

/* In instructions: the countdown's mean period, and what one call may take from it. */
enum { PERIOD = 1 << 15, LEAST_STEP = 32, MOST_STEP = PERIOD / 4 };

static _Thread_local int32_t countdown __attribute__((tls_model("initial-exec"))) = PERIOD / 2;

enum { COUNTDOWN_AT = 4, STEP_AT = 8, SLOW_AT = 14 };
const uint8_t emi_entry_poll[EMI_ENTRY_POLL_BYTES] = {
    0x64, 0x81, 0x2c, 0x25, 0, 0, 0, 0, 0, 0, 0, 0, /* sub dword fs:[countdown], step */
    0x0f, 0x88, 0,    0,    0, 0};                  /* js slow */

/* The next period is a hash of the count, so that it cannot fall into step with the program. */
enum { POLL_AT = 2, LANE_AT = 15, REFILL_AT = 42, CALLS_AT = 49, BACK_AT = 65 };
static const uint8_t slow_path[] = {
    0x49, 0xbb, 0,    0,    0,    0,    0,    0, 0, 0, /* mov r11, poll */
    0x64, 0x4c, 0x03, 0x1c, 0x25, 0,    0,    0, 0,    /* add r11, fs:[lane] */
    0x45, 0x69, 0x13, 0xb1, 0x79, 0x37, 0x9e,          /* imul r10d, [r11], 0x9e3779b1 */
    0x41, 0xc1, 0xea, 0x11,                            /* shr r10d, 17 */
    0x41, 0x81, 0xc2, 0x00, 0x40, 0,    0,             /* add r10d, PERIOD / 2 */
    0x64, 0x44, 0x01, 0x14, 0x25, 0,    0,    0, 0,    /* add fs:[countdown], r10d */
    0x49, 0x81, 0x03, 0,    0,    0,    0,             /* add qword [r11], calls */
    0x4d, 0x8b, 0x13,                                  /* mov r10, [r11] */
    0x4d, 0x3b, 0x93, 0x00, 0x78, 0,    0,             /* cmp r10, [r11 + EM_LIMIT_OFFSET] */
    0x0f, 0x82, 0,    0,    0,    0};                  /* jb back; a detour follows */
_Static_assert(PERIOD == 1 << (32 - 17) && EM_LIMIT_OFFSET == 0x7800, "as in the code above");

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

static void put_operand(uint8_t *at, intptr_t value)
{
    memcpy(at, &(int32_t){(int32_t)value}, sizeof(int32_t));
}

void emi_entry_poll_link_locked(emi_version *version, double work)
{
    em_llvm_module *module = emi_module_of(version->routine);
    intptr_t step = module->engine->options.verify ? MOST_STEP : LEAST_STEP;
    while (step < MOST_STEP && 2 * (double)step <= work)
        step *= 2;
    intptr_t offset = (intptr_t)&countdown - (intptr_t)__builtin_thread_pointer();
    uint8_t *back = version->code + EMI_ENTRY_POLL_BYTES;
    uint8_t *slow = version->slow_path = emi_code_take_locked(
        module, EMI_BASELINE, sizeof slow_path + EMI_DETOUR_BYTES, EMI_STUB_BYTES);
    emi_detour_write(mempcpy(slow, slow_path, sizeof slow_path), entry_poll_tripped, version);
    put_operand(slow + LANE_AT, em_lane_word_offset());
    put_operand(slow + REFILL_AT, offset);
    put_operand(slow + CALLS_AT, PERIOD / step);
    put_operand(slow + BACK_AT, back - (slow + sizeof slow_path));
    put_operand(version->code + COUNTDOWN_AT, offset);
    put_operand(version->code + STEP_AT, step);
    put_operand(version->code + SLOW_AT, slow - back);
}

void emi_entry_poll_begin(emi_version *version, em_counter *poll)
{
    version->entry_poll = poll;
    memcpy(version->slow_path + POLL_AT, (const void *)&poll, sizeof poll);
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
