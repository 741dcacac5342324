/* Runs probes with random options, registers and distances on this processor, and compares every
 * register, the stack and the counter with what should have happened. The linker's --wrap puts
 * slow paths that change all they may in place of the real ones. */
#include "base/arith.h"
#include "tests/jit_iface/machine.h"
#include "tests/support/check.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { TRIALS = 7500, PAGE = 65536, FAR_COLD = 2 << 20, STACK_MIDDLE = MACHINE_STACK_WORDS / 2 };
enum { COUNT, CHECK_ONLY, LOOP, VALUE, RUNNING, KINDS };
enum { FELL_THROUGH, TOOK_EXIT, ENTERED_CODE };

typedef struct trial {
    em_emitter emitter;
    int kind;
    unsigned operand;
    bool trips, skipped, has_exit;
    uint8_t *address;
    const void *stored;
    em_lane lane;
    uint64_t field; /* holds the lane for EM_LANE_IN_FIELD */
    machine before, after;
} trial;

static struct {
    unsigned count;
    void *address;
    em_lane lane;
    uint64_t value;
    void *result;
} trips;

static uint64_t seed = 1;
static machine_facts facts;
static uint8_t *text, *near_data, *far_data;
static uint8_t static_text[FAR_COLD + 2 * PAGE]; /* within a direct call of the stubs */
static em_lane thread_lane;
static size_t lane_bytes;
static bool has_gs;
static char description[200];

void *__wrap_em_counter_trip(em_counter *counter, em_lane lane);
void __wrap_em_value_trip(em_value_site *site, em_lane lane, uint64_t value);

static void note_trip(void *address, em_lane lane, const void *frame)
{
    CHECK_EQ((uintptr_t)frame % 16, 0);
    trips.count++;
    trips.address = address;
    trips.lane = lane;
}

void *__wrap_em_counter_trip(em_counter *counter, em_lane lane)
{
    note_trip(counter, lane, __builtin_frame_address(0));
    machine_scramble(true);
    return trips.result;
}

void __wrap_em_value_trip(em_value_site *site, em_lane lane, uint64_t value)
{
    note_trip(site, lane, __builtin_frame_address(0));
    trips.value = value;
    machine_scramble(false);
}

static unsigned below(uint64_t bound)
{
    return (unsigned)emi_random_below(&seed, bound);
}

static unsigned any_register(unsigned but)
{
    for (;;) {
        /* The first and last have special roles in the emitters. */
        unsigned chosen = below(4) ? below(facts.register_count) : below(2) * 30;
        if (chosen < facts.register_count && chosen != facts.stack_pointer && chosen != but)
            return chosen;
    }
}

static void fill(void *bytes, size_t count)
{
    for (size_t at = 0; at < count; at += 8)
        memcpy((uint8_t *)bytes + at, &(uint64_t){emi_random(&seed)}, 8);
}

static void choose_registers(machine *state)
{
    fill(state->registers, sizeof state->registers);
    fill(state->stack, sizeof state->stack);
    fill(state->masks, facts.mask_bytes);
    state->flags = emi_random(&seed) & facts.flag_bits;
    state->other = emi_random(&seed) & facts.other_bits;
    /* The stubs take other ways when the upper parts are zero in all the registers, or nearly. */
    size_t live_bytes = emi_min(facts.vector_bytes, (size_t)16 << below(5));
    memset(state->vectors, 0, sizeof state->vectors);
    for (unsigned i = 0; i < facts.vector_count; i++)
        fill(state->vectors + i * facts.vector_bytes, live_bytes);
    if (below(2))
        state->vectors[below(facts.vector_count * facts.vector_bytes)] = 0x80;
}

static void choose_lane(trial *t)
{
    em_emitter *emitter = &t->emitter;
    do
        emitter->lane_source = (em_lane_source)below(EM_LANE_NONE + 1);
    while (emitter->lane_source == EM_LANE_IN_GS && !has_gs);
    emitter->lane_register = any_register(t->kind == LOOP ? t->operand : UINT32_MAX);
    uint64_t *base = &t->before.registers[emitter->lane_register];
    t->lane = emitter->lane_source == EM_LANE_NONE ? EM_LANE_SHARED : thread_lane;
    if (emitter->lane_source == EM_LANE_IN_REGISTER) {
        t->lane = 8 * (em_lane)below(lane_bytes / 8);
        *base = (uint64_t)t->lane;
    } else if (emitter->lane_source == EM_LANE_IN_FIELD && below(4) == 0) {
        unsigned word = below(STACK_MIDDLE + facts.red_zone_words);
        word = MACHINE_STACK_WORDS - 1 - word;
        emitter->lane_register = facts.stack_pointer;
        emitter->lane_offset = 8 * ((int)word - STACK_MIDDLE);
        t->before.stack[word] = (uint64_t)t->lane;
    } else if (emitter->lane_source == EM_LANE_IN_FIELD) {
        static const int32_t offsets[] = {0,    8,     -8,    120,      127,      128,      -128,
                                          -129, 32760, 32768, 0x123458, -0x12345, INT32_MIN};
        emitter->lane_offset = offsets[below(sizeof offsets / sizeof *offsets)];
        t->field = (uint64_t)t->lane;
        *base = (uintptr_t)&t->field - (uint64_t)(int64_t)emitter->lane_offset;
    }
}

static void choose(trial *t)
{
    memset(&t->emitter, 0, sizeof t->emitter);
    em_emitter *emitter = &t->emitter;
    emitter->size = sizeof *emitter;
    t->kind = (int)below(KINDS);
    t->operand = any_register(UINT32_MAX);
    t->trips = below(3) != 0;
    t->has_exit = below(2);
    for (unsigned count = below(5); count > 0; count--)
        emitter->scratch |= 1U << any_register(UINT32_MAX);
    emitter->keep_flags = below(2);
    emitter->scratch_vectors = below(4) == 0;
    emitter->movable = below(5) == 0;
    t->address = (below(2) ? near_data : far_data) + 8 * (size_t)(1 + below(1000));
    const void *stored[] = {NULL, near_data + below(9999), far_data + 1, (void *)emi_random(&seed)};
    t->stored = stored[below(4)];
    t->skipped = false;
    if (below(3) == 0) {
        uint8_t *byte = (below(2) ? near_data : far_data) + below(8);
        t->skipped = below(2);
        *byte = t->skipped ? (uint8_t)(1 << below(8)) : 0;
        emitter->skip_if = byte;
    }
    choose_registers(&t->before);
    choose_lane(t);
}

static em_status emit(trial *t, const void *exit)
{
    switch (t->kind) {
    case COUNT:
        return em_emit_count(&t->emitter, (em_counter *)t->address);
    case CHECK_ONLY:
        return em_emit_check(&t->emitter, (em_counter *)t->address);
    case LOOP:
        return (exit && below(2) ? em_emit_poll : em_emit_loop)(
            &t->emitter, (em_counter *)t->address, t->operand, exit);
    case RUNNING:
        return em_emit_running(&t->emitter, (em_counter *)t->address, t->stored);
    default:
        return em_emit_value(&t->emitter, (em_value_site *)t->address, t->operand);
    }
}

static void install(uint8_t *place, const em_buffer *buffer)
{
    memcpy(place, buffer->bytes, buffer->used);
    __builtin___clear_cache((char *)place, (char *)place + buffer->used);
}

/* Writes the code somewhere else than where it runs, and gives its entry. */
static const void *assemble(trial *t)
{
    static _Alignas(4) uint8_t bytes[512], cold_bytes[EM_MAX_PROBE_BYTES];
    static em_buffer code, cold;
    em_emitter *emitter = &t->emitter;
    uint8_t *place = text + 4 * (size_t)below(2000);
    uint8_t *cold_place = text + (below(4) ? PAGE / 2 : FAR_COLD) + 4 * (size_t)below(1000);
    code = (em_buffer){bytes, 0, sizeof bytes, emitter->movable ? NULL : place};
    cold = (em_buffer){cold_bytes, 0, sizeof cold_bytes, cold_place};
    emitter->code = &code;
    emitter->cold = below(3) ? &cold : below(2) ? &code : NULL;

    machine_write_end(&code, TOOK_EXIT);
    trips.result = below(2) ? place + code.used : NULL;
    machine_write_end(&code, ENTERED_CODE);
    size_t entry = code.used;
    machine_write_start(&code);
    CHECK_OK(emit(t, !t->has_exit ? NULL : emitter->movable ? bytes : place));
    machine_write_end(&code, FELL_THROUGH);

    install(place, &code);
    install(cold_place, &cold);
    return place + entry;
}

/* Sets this lane's copy, and gives what it should become. */
static uint64_t prepare_memory(const trial *t)
{
    uint64_t *mine = (uint64_t *)(t->address + t->lane);
    if (t->kind == VALUE) {
        uint64_t interval = emi_random(&seed) << 32;
        uint32_t countdown = t->trips ? -below(2) : 1 + below(2) * below(INT32_MAX);
        *mine = interval | countdown;
        return t->skipped ? *mine : interval | (countdown - 1);
    }
    static const uint64_t counts[] = {0, 7, UINT32_MAX, INT64_MAX, UINT64_MAX - 2};
    *mine = counts[below(5)];
    uint64_t *limit = mine + EM_LIMIT_OFFSET / 8;
    *limit = t->trips ? (*mine + 1) * below(2) : below(2) ? *mine + 2 : UINT64_MAX;
    return t->kind == RUNNING && !t->skipped ? (uintptr_t)t->stored : *mine + !t->skipped;
}

static void compare_registers(const trial *t)
{
    const em_emitter *emitter = &t->emitter;
    const machine *before = &t->before, *after = &t->after;
    uint32_t may_change = emitter->scratch;
    if (t->kind == VALUE)
        may_change &= ~(1U << t->operand);
    if (t->kind == LOOP)
        may_change |= 1U << t->operand;
    if (emitter->lane_source == EM_LANE_IN_REGISTER || emitter->lane_source == EM_LANE_IN_FIELD)
        may_change &= ~(1U << emitter->lane_register);
    for (unsigned i = 0; i < facts.register_count; i++)
        if (!(may_change >> i & 1))
            CHECK_EQ(after->registers[i], before->registers[i]);
    if (emitter->keep_flags)
        CHECK_EQ(after->flags & facts.flag_bits, before->flags);
    for (size_t i = STACK_MIDDLE - facts.red_zone_words; i < MACHINE_STACK_WORDS; i++)
        CHECK_EQ(after->stack[i], before->stack[i]);
    if (emitter->scratch_vectors)
        return;
    CHECK_EQ(after->other, before->other);
    CHECK(memcmp(after->masks, before->masks, facts.mask_bytes) == 0);
    CHECK(memcmp(after->vectors, before->vectors, facts.vector_count * facts.vector_bytes) == 0);
}

static void run_trial(int number)
{
    static trial t;
    choose(&t);
    snprintf(description, sizeof description,
             "trial %d: kind %d, operand %u, source %d, lane register %u, scratch %#x, flags %d\n",
             number, t.kind, t.operand, t.emitter.lane_source, t.emitter.lane_register,
             t.emitter.scratch, t.emitter.keep_flags);
    const void *entry = assemble(&t);
    uint64_t wanted = prepare_memory(&t);
    trips.count = 0;
    unsigned end = machine_run(entry, &t.before, &t.after, below(64));

    bool tripped = t.trips && !t.skipped && t.kind != COUNT && t.kind != RUNNING;
    bool left = tripped && t.kind == LOOP && trips.result;
    CHECK_EQ(*(uint64_t *)(t.address + t.lane), wanted);
    CHECK_EQ(trips.count, tripped);
    CHECK_EQ(end, !left ? FELL_THROUGH : t.has_exit ? TOOK_EXIT : ENTERED_CODE);
    if (tripped) {
        CHECK(trips.address == t.address);
        CHECK_EQ(trips.lane, t.lane);
    }
    if (tripped && t.kind == VALUE)
        CHECK_EQ(trips.value, t.before.registers[t.operand]);
    if (left)
        CHECK_EQ(t.after.registers[t.operand], (uintptr_t)trips.result);
    compare_registers(&t);
}

static void name_trial(int signal_number)
{
    if (write(STDERR_FILENO, description, strlen(description)) < 0)
        _exit(1);
    signal(signal_number, SIG_DFL);
}

static uint8_t *map(size_t bytes, int protection)
{
    void *pages = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

int main(void)
{
    signal(SIGABRT, name_trial);
    signal(SIGSEGV, name_trial);
    facts = machine_examine();
    thread_lane = em_lane_current();
    CHECK(thread_lane > 0);
    has_gs = em_lane_install_gs() == EM_OK;
    lane_bytes = (size_t)thread_lane;

    /* One mapping fixes the distances: code, near data, 5 GiB of nothing, far data. */
    size_t text_bytes = FAR_COLD + PAGE, data_bytes = lane_bytes + PAGE;
    uint8_t *mapped_text = map(text_bytes + ((size_t)5 << 30) + data_bytes, PROT_NONE);
    near_data = mapped_text + text_bytes;
    far_data = near_data + ((size_t)5 << 30);
    uint8_t *near_stubs = static_text + PAGE - (uintptr_t)static_text % PAGE;
    CHECK(mprotect(near_data, data_bytes, PROT_READ | PROT_WRITE) == 0);
    CHECK(mprotect(far_data, data_bytes, PROT_READ | PROT_WRITE) == 0);
    CHECK(mprotect(mapped_text, text_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    CHECK(mprotect(near_stubs, text_bytes, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);

    for (int number = 0; number < TRIALS; number++) {
        text = below(4) ? mapped_text : near_stubs;
        run_trial(number);
    }
    printf("%d probes kept %u vector registers of %zu bytes\n", TRIALS, facts.vector_count,
           facts.vector_bytes);
    return 0;
}
