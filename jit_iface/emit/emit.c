/* Checks a request for a probe, has a back end assemble it, and copies it into the buffers. */
#include "jit_iface/emit/assembly.h"

#include "base/error.h"
#include "collectors/lanes.h"
#include "jit_iface/emit/stubs.h"

#include <string.h>

static em_status choose_backend(em_emitter *options, const emi_emit_backend **out)
{
    if (options->arch == EM_ARCH_NATIVE)
        options->arch = EMI_HOST_ARCH;
    switch (options->arch) {
    case EM_ARCH_X86_64:
        *out = &emi_emit_x86_64;
        return EM_OK;
    case EM_ARCH_AARCH64:
        *out = &emi_emit_aarch64;
        return EM_OK;
    case EM_ARCH_NATIVE:
        return emi_fail(EM_ERR_UNSUPPORTED, "probes are emitted only for x86-64 and AArch64");
    }
    return emi_fail(EM_ERR_ARGUMENT, "%d is not an em_arch", (int)options->arch);
}

static em_status check_register(const emi_emit_backend *backend, const char *role, unsigned number,
                                bool may_be_stack_pointer)
{
    if (number >= backend->register_count)
        return emi_fail(EM_ERR_ARGUMENT, "%s: %s has no register %u", role, backend->name, number);
    if (number == backend->stack_pointer && !may_be_stack_pointer)
        return emi_fail(EM_ERR_ARGUMENT, "%s: register %u is the stack pointer", role, number);
    return EM_OK;
}

static em_status find_lane_word(em_emitter *options)
{
    if (options->lane_offset != 0)
        return EM_OK;
    if (options->arch != EMI_HOST_ARCH)
        return emi_fail(EM_ERR_UNSUPPORTED, "a thread-local lane needs a lane_offset in code for "
                                            "another architecture");
    if (!emi_lane_word_is_fixed())
        return emi_fail(EM_ERR_UNSUPPORTED, "in a plug-in that links libem.a, a thread-local lane "
                                            "needs a lane_offset, such as em_lane_word_offset()");
    options->lane_offset = (int32_t)emi_lane_word_offset();
    return EM_OK;
}

/* Adds to `*kept` the register, if any, that the lane comes from. */
static em_status plan_lane(em_emitter *options, const emi_emit_backend *backend, uint32_t *kept)
{
    switch (options->lane_source) {
    case EM_LANE_IN_REGISTER:
    case EM_LANE_IN_FIELD:
        /* Room for the distance that a probe moves the stack pointer. */
        if (options->lane_offset > INT32_MAX - 1024)
            return emi_fail(EM_ERR_ARGUMENT, "lane_offset %d is too large", options->lane_offset);
        *kept |= 1U << options->lane_register % 32;
        return check_register(backend, "lane_register", options->lane_register,
                              options->lane_source == EM_LANE_IN_FIELD);
    case EM_LANE_IN_GS:
        if (options->arch != EM_ARCH_X86_64)
            return emi_fail(EM_ERR_UNSUPPORTED, "%s has no GS register", backend->name);
        return find_lane_word(options);
    case EM_LANE_IN_TLS:
        return find_lane_word(options);
    case EM_LANE_NONE:
        return EM_OK;
    }
    return emi_fail(EM_ERR_ARGUMENT, "%d is not an em_lane_source", (int)options->lane_source);
}

static em_status plan_registers(emi_probe *probe, const emi_emit_backend *backend)
{
    uint32_t all = UINT32_MAX >> (32 - backend->register_count) & ~(1U << backend->stack_pointer);
    uint32_t scratch = probe->options.scratch, kept = 0;
    if (scratch & ~all)
        return check_register(backend, "scratch", (unsigned)__builtin_ctz(scratch & ~all), false);
    EMI_TRY(plan_lane(&probe->options, backend, &kept));

    if (probe->kind == EMI_PROBE_VALUE) {
        EMI_TRY(check_register(backend, "value_register", probe->operand, false));
        kept |= 1U << probe->operand;
    } else if (probe->kind == EMI_PROBE_LOOP) {
        EMI_TRY(check_register(backend, "code_register", probe->operand, false));
        if (kept >> probe->operand & 1)
            return emi_fail(EM_ERR_ARGUMENT, "code_register %u is also the lane_register",
                            probe->operand);
        scratch |= 1U << probe->operand;
    }
    probe->free_registers = scratch & ~kept;
    probe->spare_registers = all & ~scratch & ~kept;
    return EM_OK;
}

static em_status plan_stub(emi_probe *probe)
{
    const em_emitter *options = &probe->options;
    bool for_value = probe->kind == EMI_PROBE_VALUE;
    probe->stub = (uintptr_t)(for_value ? options->value_stub : options->counter_stub);
    if (probe->stub || !emi_probe_has_slow_path(probe))
        return EM_OK;
    if (options->arch != EMI_HOST_ARCH)
        return emi_fail(EM_ERR_UNSUPPORTED, "code for another architecture needs a %s",
                        for_value ? "value_stub" : "counter_stub");
    probe->stub = emi_stub(for_value, !options->scratch_vectors);
    return EM_OK;
}

static em_status begin_assembly(emi_assembly *code, const em_buffer *buffer, const char *name,
                                const emi_emit_backend *backend)
{
    if (!buffer || !buffer->bytes)
        return emi_fail(EM_ERR_ARGUMENT, "the %s buffer, or its bytes, are NULL", name);
    if (buffer->used > buffer->capacity)
        return emi_fail(EM_ERR_ARGUMENT, "the %s buffer has used %zu bytes of a capacity of %zu",
                        name, buffer->used, buffer->capacity);
    code->start = (uintptr_t)(buffer->runs_at ? buffer->runs_at : buffer->bytes) + buffer->used;
    if (code->start % backend->alignment != 0)
        return emi_fail(EM_ERR_ARGUMENT, "the %s buffer's position is not aligned to %u bytes",
                        name, backend->alignment);
    return EM_OK;
}

static bool free_parts_overlap(const em_buffer *a, const em_buffer *b)
{
    uintptr_t a_start = (uintptr_t)a->bytes, b_start = (uintptr_t)b->bytes;
    return a_start + a->used < b_start + b->capacity && b_start + b->used < a_start + a->capacity;
}

static em_status plan_placement(emi_probe *probe, const emi_emit_backend *backend)
{
    const em_emitter *options = &probe->options;
    EMI_TRY(begin_assembly(&probe->hot, options->code, "code", backend));
    probe->slow = &probe->hot;
    if (options->cold && options->cold != options->code) {
        EMI_TRY(begin_assembly(&probe->cold, options->cold, "cold", backend));
        if (free_parts_overlap(options->code, options->cold))
            return emi_fail(EM_ERR_ARGUMENT, "the code and cold buffers overlap");
        if (emi_probe_is_near(probe, &probe->hot, probe->cold.start, backend->branch_reach))
            probe->slow = &probe->cold;
    }
    if (probe->exit % backend->alignment != 0)
        return emi_fail(EM_ERR_ARGUMENT, "the loop's exit is not aligned to %u bytes",
                        backend->alignment);
    uintptr_t code_start = probe->hot.start - options->code->used;
    if (probe->exit && options->movable && probe->exit - code_start >= options->code->capacity)
        return emi_fail(EM_ERR_ARGUMENT, "the exit of a movable loop is outside the code buffer");
    if (probe->exit && !emi_assembly_reaches(probe->slow, probe->exit, backend->jump_reach))
        return emi_fail(EM_ERR_LIMIT, "the loop's exit is more than %u MiB away",
                        (unsigned)(backend->jump_reach >> 20));
    return EM_OK;
}

static em_status check_room(const em_buffer *buffer, const emi_assembly *code, const char *name)
{
    if (code->used == 0 || code->used <= buffer->capacity - buffer->used)
        return EM_OK;
    return emi_fail(EM_ERR_LIMIT, "the probe needs %zu bytes of the %s buffer, which has %zu left",
                    code->used, name, buffer->capacity - buffer->used);
}

static void append_assembly(em_buffer *buffer, const emi_assembly *code)
{
    if (code->used == 0)
        return;
    memcpy(buffer->bytes + buffer->used, code->bytes, code->used);
    buffer->used += code->used;
}

/* `pointer` is a loop's exit, or what a store writes. */
static em_status emit_probe(const em_emitter *emitter, emi_probe_kind kind, const void *address,
                            unsigned operand, const void *pointer)
{
    if (!emitter)
        return emi_fail(EM_ERR_ARGUMENT, "the emitter is NULL");
    if (!address)
        return emi_fail(EM_ERR_ARGUMENT, "the probe's address is NULL: an unknown key, or an edge "
                                         "that needs no probe");
    emi_probe probe; /* not cleared as a whole, which would cost as much as assembling does */
    probe.kind = kind;
    probe.address = (uintptr_t)address;
    probe.operand = operand;
    probe.exit = kind == EMI_PROBE_LOOP ? (uintptr_t)pointer : 0;
    probe.stored = (uintptr_t)pointer;
    probe.borrowed_count = 0;
    probe.hot.used = probe.cold.used = 0;
    const emi_emit_backend *backend = NULL;
    EMI_TRY(emi_read_sized(&probe.options, sizeof probe.options, emitter, "em_emitter"));
    EMI_TRY(choose_backend(&probe.options, &backend));
    EMI_TRY(plan_registers(&probe, backend));
    EMI_TRY(plan_stub(&probe));
    EMI_TRY(plan_placement(&probe, backend));

    backend->assemble(&probe);
    EMI_TRY(check_room(probe.options.code, &probe.hot, "code"));
    EMI_TRY(check_room(probe.options.cold, &probe.cold, "cold"));
    append_assembly(probe.options.code, &probe.hot);
    append_assembly(probe.options.cold, &probe.cold);
    return EM_OK;
}

em_status em_emit_count(const em_emitter *emitter, em_counter *counter)
{
    return emit_probe(emitter, EMI_PROBE_COUNT, counter, EMI_NO_REGISTER, NULL);
}

em_status em_emit_check(const em_emitter *emitter, em_counter *counter)
{
    return emit_probe(emitter, EMI_PROBE_CHECK, counter, EMI_NO_REGISTER, NULL);
}

em_status em_emit_value(const em_emitter *emitter, em_value_site *site, unsigned value_register)
{
    return emit_probe(emitter, EMI_PROBE_VALUE, site, value_register, NULL);
}

em_status em_emit_loop(const em_emitter *emitter, em_counter *counter, unsigned code_register,
                       const void *exit)
{
    return emit_probe(emitter, EMI_PROBE_LOOP, counter, code_register, exit);
}

em_status em_emit_poll(const em_emitter *emitter, em_counter *poll, unsigned action_register,
                       const void *exit)
{
    if (!exit)
        return emi_fail(EM_ERR_ARGUMENT, "a poll needs an exit");
    return emit_probe(emitter, EMI_PROBE_LOOP, poll, action_register, exit);
}

em_status em_emit_running(const em_emitter *emitter, em_counter *running, const void *what)
{
    return emit_probe(emitter, EMI_PROBE_STORE, running, EMI_NO_REGISTER, what);
}
