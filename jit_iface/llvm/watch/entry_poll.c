#include "jit_iface/llvm/watch/entry_poll.h"

#include "base/arith.h"
#include "base/os.h"
#include "jit_iface/llvm/memory/stubs.h"

#include <em/watch.h>

#include <string.h>

enum {
    PERIOD = 1 << 15,       /* of the countdown, on average */
    MOST_CALLS = 1024,      /* that one slow path stands for */
    WANTED_GAP_NS = 500000, /* between a function's slow paths */
    MEASURING_NS = 10000000,
    MOST_SLOW_PATHS = 256, /* in that time, before the step is halved at once */
    REFIT_NS = 100000000
};

/* Threads race on the atomic fields, which at worst gives a poor step until the next measurement.
 */
typedef struct emi_entry_poll {
    emi_version *version;
    em_counter *_Atomic counter; /* set last, since only a patched jump leads a thread here */
    uint8_t *slow_path;
    _Atomic uint32_t calls;
    _Atomic em_lane lane; /* in which the rate of calls is being measured, */
    _Atomic uint64_t since_ns, since_count;
} emi_entry_poll;

static _Thread_local int32_t countdown __attribute__((tls_model("initial-exec"))) = PERIOD;

enum { COUNTDOWN_AT = 4, STEP_AT = 8, SLOW_AT = 14 };
const uint8_t emi_entry_poll_code[EMI_ENTRY_POLL_BYTES] = {
    0x64, 0x81, 0x2c, 0x25, 0, 0, 0, 0, 0, 0, 0, 0, /* sub dword fs:[countdown], step */
    0x0f, 0x88, 0,    0,    0, 0};                  /* js slow */

/* In place of its first eight bytes, these leave one instruction of the same length, which touches
 * no memory and never sets the sign: and r11d, step. */
static const uint8_t switched_off[sizeof(uint64_t)] = {0x3e, 0x3e, 0x3e, 0x3e,
                                                       0x3e, 0x41, 0x81, 0xe3};

/* The next period is a hash of the count, so that it cannot fall into step with the program. It may
 * be very short, or the call that follows a burst's start would never be counted. */
enum { POLL_AT = 2, LANE_AT = 15, CALLS_AT = 22, REFILL_AT = 42, BACK_AT = 60 };
static const uint8_t slow_path[] = {
    0x49, 0xbb, 0,    0,    0,    0,    0,    0, 0, 0, /* mov r11, poll */
    0x64, 0x4c, 0x03, 0x1c, 0x25, 0,    0,    0, 0,    /* add r11, fs:[lane] */
    0x49, 0x81, 0x03, 0,    0,    0,    0,             /* again: add qword [r11], calls */
    0x45, 0x69, 0x13, 0xb1, 0x79, 0x37, 0x9e,          /* imul r10d, [r11], 0x9e3779b1 */
    0x41, 0xc1, 0xea, 0x10,                            /* shr r10d, 16 */
    0x64, 0x44, 0x01, 0x14, 0x25, 0,    0,    0, 0,    /* add fs:[countdown], r10d */
    0x78, 0xe3,                                        /* js again */
    0x4d, 0x8b, 0x13,                                  /* mov r10, [r11] */
    0x4d, 0x3b, 0x93, 0x00, 0x78, 0,    0,             /* cmp r10, [r11 + EM_LIMIT_OFFSET] */
    0x0f, 0x82, 0,    0,    0,    0};                  /* jb back; a detour follows */
_Static_assert(2 * PERIOD == 1 << 16 && EM_LIMIT_OFFSET == 0x7800, "as in the code above");

/* Each operand lies within an aligned 16 bytes, so it may change while it runs; see stubs.h. */
static void set_calls(emi_entry_poll *poll, uint32_t calls)
{
    if (atomic_exchange(&poll->calls, calls) == calls)
        return;
    emi_patch(poll->slow_path + CALLS_AT, (int32_t)calls);
    emi_patch(poll->version->code + STEP_AT, (int32_t)(PERIOD / calls));
}

static void fit_step(emi_entry_poll *poll, em_lane lane, uint64_t now_ns)
{
    uint64_t passed_ns = now_ns - poll->since_ns;
    bool same_lane = lane == poll->lane && poll->since_ns;
    uint64_t count =
        __atomic_load_n((em_counter *)((char *)poll->counter + lane), __ATOMIC_RELAXED);
    if (passed_ns < (same_lane ? MEASURING_NS : 4 * (uint64_t)MEASURING_NS)) {
        if (same_lane && poll->calls < MOST_CALLS &&
            count - poll->since_count > (uint64_t)MOST_SLOW_PATHS * poll->calls)
            set_calls(poll, 2 * poll->calls);
        return;
    }
    /* In integers, which leave the program's floating-point flags alone. */
    uint64_t wanted = emi_scale_sat(count - poll->since_count, WANTED_GAP_NS, passed_ns);
    uint32_t calls = poll->calls;
    while (same_lane && calls < MOST_CALLS && calls < wanted)
        calls *= 2;
    while (same_lane && calls > 1 && calls > 16 * wanted)
        calls /= 2;
    set_calls(poll, calls);
    poll->lane = lane;
    poll->since_count = count;
    poll->since_ns = now_ns;
}

void emi_entry_polls_refit(emi_version *version)
{
    uint64_t now_ns = emi_now_ns();
    if (now_ns - version->refitted_ns < REFIT_NS)
        return;
    version->refitted_ns = now_ns;
    for (uint32_t i = 0; i < version->probe_count; i++) {
        const emi_routine *callee = version->probes[i].callee;
        const emi_version *own = callee ? atomic_load(&callee->version) : NULL;
        if (own && own->entry_poll)
            fit_step(own->entry_poll, em_lane_current(), now_ns);
    }
}

/* The thread may have counted in the shared lane, if it has not run tier 0 yet. */
static void *entry_poll_tripped(void *context)
{
    emi_entry_poll *poll = context;
    em_counter *counter = atomic_load(&poll->counter);
    emi_routine *routine = poll->version->routine;
    em_lane lane = em_lane_current();
    uintptr_t action = (uintptr_t)em_counter_trip(counter, lane);
    fit_step(poll, lane, emi_now_ns());
    if (action == EM_POLL_BURST)
        emi_entry_polls_refit(poll->version);
    void *probed = atomic_load(&routine->probed_code);
    if (action == EM_POLL_BURST && probed && emi_frames_may_move(routine))
        return probed;
    if (action == EM_POLL_BURST && !probed && !atomic_exchange(&routine->wants_probed, true))
        emi_upkeep_post(routine); /* the code came from the cache */
    return poll->version->code + EMI_ENTRY_POLL_BYTES;
}

void emi_entry_poll_link_locked(emi_version *version)
{
    em_llvm_module *module = emi_module_of(version->routine);
    emi_entry_poll *poll = version->entry_poll = emi_take(&module->pool, emi_entry_poll, 1);
    uint8_t *back = version->code + EMI_ENTRY_POLL_BYTES;
    uint8_t *slow = emi_code_take_locked(module, EMI_BASELINE, sizeof slow_path + EMI_DETOUR_BYTES,
                                         EMI_STUB_BYTES);
    *poll = (emi_entry_poll){.version = version, .slow_path = slow};
    emi_detour_write(mempcpy(slow, slow_path, sizeof slow_path), entry_poll_tripped, poll);
    /* Volatile, or GCC loads only half of the offset, in a form that the linker refuses. */
    volatile intptr_t offset = (intptr_t)&countdown - (intptr_t)__builtin_thread_pointer();
    emi_patch(slow + LANE_AT, (int32_t)em_lane_word_offset());
    emi_patch(slow + REFILL_AT, (int32_t)offset);
    emi_patch(slow + BACK_AT, (int32_t)(back - (slow + sizeof slow_path)));
    emi_patch(version->code + COUNTDOWN_AT, (int32_t)offset);
    emi_patch(version->code + SLOW_AT, (int32_t)(slow - back));
    set_calls(poll, 1);
}

bool emi_entry_poll_begin(emi_version *version, em_job *job, em_counter *counter)
{
    uint64_t off;
    memcpy(&off, switched_off, sizeof off);
    memcpy(version->entry_poll->slow_path + POLL_AT, (const void *)&counter, sizeof counter);
    atomic_store(&version->entry_poll->counter, counter);
    return em_job_poll_switch(job, (uint64_t *)version->code, off);
}
