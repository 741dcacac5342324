/* What the two probe emitters share. A probe is assembled aside, and copied out only if it fits. */
#ifndef EMI_JIT_IFACE_EMIT_ASSEMBLY_H
#define EMI_JIT_IFACE_EMIT_ASSEMBLY_H

#include <em/emit.h>

#include <assert.h>

typedef enum emi_probe_kind {
    EMI_PROBE_STORE,
    EMI_PROBE_COUNT,
    EMI_PROBE_CHECK,
    EMI_PROBE_LOOP,
    EMI_PROBE_VALUE
} emi_probe_kind;

enum { EMI_NO_REGISTER = 32, EMI_MAX_BORROWED = 3 };

typedef struct emi_assembly {
    uintptr_t start; /* where bytes[0] will run */
    size_t used;
    uint8_t bytes[EM_MAX_PROBE_BYTES];
} emi_assembly;

typedef struct emi_probe {
    em_emitter options; /* checked, and with `lane_offset` filled in */
    emi_probe_kind kind;
    uintptr_t address; /* of the counter or value site */
    unsigned operand;  /* the value's register, or the loop's code register */
    uintptr_t exit;
    uintptr_t stored; /* what a store writes */
    uintptr_t stub;

    uint32_t free_registers;  /* scratch, and not yet claimed */
    uint32_t spare_registers; /* may be borrowed */
    unsigned borrowed[EMI_MAX_BORROWED];
    unsigned borrowed_count;

    emi_assembly hot, cold;
    emi_assembly *slow; /* one of those two */
} emi_probe;

typedef struct emi_emit_backend {
    const char *name;
    unsigned register_count;
    unsigned stack_pointer;
    unsigned alignment;    /* of instructions */
    uint64_t branch_reach; /* in bytes, of a conditional branch */
    uint64_t jump_reach;   /* and of a direct jump or call */
    void (*assemble)(emi_probe *probe);
} emi_emit_backend;

extern const emi_emit_backend emi_emit_x86_64, emi_emit_aarch64;

static inline bool emi_probe_has_slow_path(const emi_probe *probe)
{
    return probe->kind != EMI_PROBE_STORE && probe->kind != EMI_PROBE_COUNT;
}

static inline uintptr_t emi_assembly_here(const emi_assembly *code)
{
    return code->start + code->used;
}

/* Overwrites four bytes, little-endian as both instruction sets are. */
static inline void emi_assembly_set32(emi_assembly *code, size_t at, uint32_t word)
{
    assert(at + 4 <= sizeof code->bytes);
    for (unsigned i = 0; i < 4; i++)
        code->bytes[at + i] = (uint8_t)(word >> 8 * i);
}

static inline void emi_assembly_put32(emi_assembly *code, uint32_t word)
{
    emi_assembly_set32(code, code->used, word);
    code->used += 4;
}

/* Whether `target` is within `reach` of every byte that `code` could come to hold. */
static inline bool emi_assembly_reaches(const emi_assembly *code, uintptr_t target, uint64_t reach)
{
    uint64_t distance = target > code->start ? target - code->start : code->start - target;
    return distance < reach - 2 * sizeof code->bytes;
}

/* Whether `code` may name `target`, which does not move with it, by their distance. */
static inline bool emi_probe_is_near(const emi_probe *probe, const emi_assembly *code,
                                     uintptr_t target, uint64_t reach)
{
    return !probe->options.movable && emi_assembly_reaches(code, target, reach);
}

/* Gives a register to work in: a scratch one, or else one that the probe must save and restore.
 * One that will `hold_flags` is not the loop's code register. */
static inline unsigned emi_probe_claim(emi_probe *probe, bool hold_flags)
{
    uint32_t usable = probe->free_registers;
    if (hold_flags && probe->kind == EMI_PROBE_LOOP)
        usable &= ~(1U << probe->operand);
    unsigned chosen = (unsigned)__builtin_ctz(usable ? usable : probe->spare_registers);
    if (!usable)
        probe->borrowed[probe->borrowed_count++] = chosen;
    probe->free_registers &= ~(1U << chosen);
    probe->spare_registers &= ~(1U << chosen);
    return chosen;
}

#endif
