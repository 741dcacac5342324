/* Probes for AArch64, in the same order as those for x86-64. */
#include "jit_iface/emit/assembly.h"

#define A64_BRANCH_REACH (UINT64_C(1) << 20)
#define A64_JUMP_REACH (UINT64_C(1) << 27)
#define A64_PAGE_REACH ((UINT64_C(1) << 32) - 4096)

/* Instructions, with zero in every operand field. */
#define A64_ADD 0x8b000000U           /* add xd, xn, xm */
#define A64_ADD_IMMEDIATE 0x91000000U /* add xd, xn, #u12 */
#define A64_CMP 0xeb00001fU           /* cmp xn, xm */
#define A64_DECREMENT 0x71000400U     /* subs wd, wn, #1 */
#define A64_ADR 0x10000000U
#define A64_ADRP 0x90000000U
#define A64_MOVN 0x92800000U
#define A64_MOVZ 0xd2800000U
#define A64_MOVK 0xf2800000U
#define A64_LOAD 0xf9400000U /* ldr xt, [xn, #8 * u12] */
#define A64_STORE 0xf9000000U
#define A64_LOAD_WORD 0xb9400000U
#define A64_STORE_WORD 0xb9000000U
#define A64_LOAD_BYTE 0x39400000U
#define A64_LOAD_INDEXED 0xf8606800U /* ldr xt, [xn, xm] */
#define A64_PUSH 0xf81f0fe0U         /* str xt, [sp, #-16]! */
#define A64_POP 0xf84107e0U          /* ldr xt, [sp], #16 */
#define A64_PUSH_PAIR 0xa9bf03e0U    /* stp xt, xt2, [sp, #-16]! */
#define A64_READ_THREAD 0xd53bd040U  /* mrs xt, tpidr_el0 */
#define A64_READ_FLAGS 0xd53b4200U   /* mrs xt, nzcv */
#define A64_WRITE_FLAGS 0xd51b4200U  /* msr nzcv, xt */
#define A64_B 0x14000000U
#define A64_BL 0x94000000U
#define A64_BR 0xd61f0000U
#define A64_BLR 0xd63f0000U
#define A64_B_HS 0x54000002U /* the lowest bit inverts a condition */
#define A64_B_MI 0x54000004U
#define A64_CBZ 0xb4000000U
#define A64_CBNZ_WORD 0x35000000U

enum { A64_LR = 30, A64_SP = 31, A64_ZERO = 31 };

typedef struct a64_probe {
    emi_probe *probe;
    unsigned flags; /* or EMI_NO_REGISTER */
    unsigned address, count;
    unsigned depth; /* how far the stack pointer has been lowered */
} a64_probe;

static void a64_registers(emi_assembly *code, uint32_t opcode, unsigned d, unsigned n, unsigned m)
{
    emi_assembly_put32(code, opcode | m << 16 | n << 5 | d);
}

static void a64_immediate(emi_assembly *code, uint32_t opcode, unsigned d, unsigned n, uint32_t u12)
{
    emi_assembly_put32(code, opcode | u12 << 10 | n << 5 | d);
}

static void a64_jump(emi_assembly *code, uint32_t opcode, uintptr_t target) /* b or bl */
{
    uint32_t words = (uint32_t)(target - emi_assembly_here(code)) >> 2;
    emi_assembly_put32(code, opcode | (words & 0x3ffffff));
}

/* Leaves room for a conditional branch, which a64_branch() then writes. */
static size_t a64_reserve(emi_assembly *code)
{
    emi_assembly_put32(code, 0);
    return code->used - 4;
}

static void a64_branch(emi_assembly *code, size_t at, uint32_t opcode, uintptr_t target)
{
    uint32_t words = (uint32_t)(target - (code->start + at)) >> 2;
    emi_assembly_set32(code, at, opcode | (words & 0x7ffff) << 5);
}

/* movz, or movn if negative; then movk for each 16 bits that are still wrong. */
static void a64_load_constant(emi_assembly *code, unsigned reg, uint64_t value)
{
    uint32_t fill = value >> 63 ? 0xffff : 0;
    emi_assembly_put32(code, (fill ? A64_MOVN : A64_MOVZ) | ((uint16_t)value ^ fill) << 5 | reg);
    for (unsigned part = 1; part < 4; part++) {
        uint32_t bits = (uint16_t)(value >> 16 * part);
        if (bits != fill)
            emi_assembly_put32(code, A64_MOVK | part << 21 | bits << 5 | reg);
    }
}

static void a64_load_address(const emi_probe *probe, emi_assembly *code, unsigned reg,
                             uintptr_t address)
{
    if (!emi_probe_is_near(probe, code, address, A64_PAGE_REACH)) {
        a64_load_constant(code, reg, address);
        return;
    }
    uint32_t pages = (uint32_t)((address >> 12) - (emi_assembly_here(code) >> 12));
    emi_assembly_put32(code, A64_ADRP | (pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5 | reg);
    a64_immediate(code, A64_ADD_IMMEDIATE, reg, reg, address & 0xfff);
}

/* Gives the register that holds the lane, once the stack pointer is `depth` lower than the
 * caller's. Clobbers both working registers. */
static unsigned a64_load_lane(const a64_probe *self, emi_assembly *code, unsigned depth)
{
    const em_emitter *options = &self->probe->options;
    if (options->lane_source == EM_LANE_NONE)
        return A64_ZERO;
    if (options->lane_source == EM_LANE_IN_REGISTER)
        return options->lane_register;
    unsigned base = options->lane_register;
    if (options->lane_source == EM_LANE_IN_TLS) {
        base = self->count;
        emi_assembly_put32(code, A64_READ_THREAD | base);
    }
    uint64_t offset = (uint64_t)(int64_t)options->lane_offset + (base == A64_SP ? depth : 0);
    if (offset % 8 == 0 && offset / 8 < 4096) {
        a64_immediate(code, A64_LOAD, self->count, base, (uint32_t)offset / 8);
    } else {
        a64_load_constant(code, self->address, offset);
        a64_registers(code, A64_LOAD_INDEXED, self->count, base, self->address);
    }
    return self->count;
}

static a64_probe a64_enter(emi_probe *probe)
{
    a64_probe self = {.probe = probe, .flags = EMI_NO_REGISTER};
    if (probe->options.keep_flags && emi_probe_has_slow_path(probe))
        self.flags = emi_probe_claim(probe, true);
    self.address = emi_probe_claim(probe, false);
    self.count = emi_probe_claim(probe, false);
    self.depth = 16 * probe->borrowed_count;
    for (unsigned i = 0; i < probe->borrowed_count; i++)
        emi_assembly_put32(&probe->hot, A64_PUSH | probe->borrowed[i]);
    if (self.flags != EMI_NO_REGISTER)
        emi_assembly_put32(&probe->hot, A64_READ_FLAGS | self.flags);
    return self;
}

static void a64_leave(const a64_probe *self, emi_assembly *code)
{
    if (self->flags != EMI_NO_REGISTER)
        emi_assembly_put32(code, A64_WRITE_FLAGS | self->flags);
    for (unsigned i = self->probe->borrowed_count; i > 0; i--)
        emi_assembly_put32(code, A64_POP | self->probe->borrowed[i - 1]);
}

static void a64_update(const a64_probe *self)
{
    emi_probe *probe = self->probe;
    emi_assembly *code = &probe->hot;
    unsigned mine = self->address, count = self->count;
    unsigned lane = a64_load_lane(self, code, self->depth);
    a64_load_address(probe, code, mine, probe->address);
    if (lane != A64_ZERO)
        a64_registers(code, A64_ADD, mine, mine, lane);
    if (probe->kind == EMI_PROBE_STORE) {
        a64_load_address(probe, code, count, probe->stored);
        a64_immediate(code, A64_STORE, count, mine, 0);
        return;
    }
    if (probe->kind == EMI_PROBE_VALUE) {
        a64_immediate(code, A64_LOAD_WORD, count, mine, 0);
        a64_immediate(code, A64_DECREMENT, count, count, 0);
        a64_immediate(code, A64_STORE_WORD, count, mine, 0);
        return;
    }
    a64_immediate(code, A64_LOAD, count, mine, 0);
    a64_immediate(code, A64_ADD_IMMEDIATE, count, count, 1);
    a64_immediate(code, A64_STORE, count, mine, 0);
    if (emi_probe_has_slow_path(probe)) {
        _Static_assert(EM_LIMIT_OFFSET / 8 < 4096, "one load reaches the limit");
        a64_immediate(code, A64_LOAD, mine, mine, EM_LIMIT_OFFSET / 8);
        a64_registers(code, A64_CMP, 0, count, mine);
    }
}

/* Pushes a place in the probe and the host's stack pointer, for an unwinder; then the link
 * register, the value, the lane and the address. The stub changes only the flags, and leaves its
 * result in the address's place. A loop's ends up in its code register. */
static void a64_call_stub(const a64_probe *self)
{
    const emi_probe *probe = self->probe;
    emi_assembly *code = probe->slow;
    unsigned value = probe->kind == EMI_PROBE_VALUE ? probe->operand : A64_ZERO;
    uint32_t place = (uint32_t)(emi_assembly_here(&probe->hot) - emi_assembly_here(code));
    emi_assembly_put32(code, A64_ADR | (place >> 2 & 0x7ffff) << 5 | self->address);
    a64_immediate(code, A64_ADD_IMMEDIATE, self->count, A64_SP, self->depth);
    emi_assembly_put32(code, A64_PUSH_PAIR | self->address << 10 | self->count);
    emi_assembly_put32(code, A64_PUSH_PAIR | A64_LR << 10 | value);
    unsigned lane = a64_load_lane(self, code, self->depth + 32);
    a64_load_address(probe, code, self->address, probe->address);
    emi_assembly_put32(code, A64_PUSH_PAIR | lane << 10 | self->address);
    if (emi_probe_is_near(probe, code, probe->stub, A64_JUMP_REACH)) {
        a64_jump(code, A64_BL, probe->stub);
    } else {
        a64_load_address(probe, code, A64_LR, probe->stub);
        a64_registers(code, A64_BLR, 0, A64_LR, 0);
    }
    a64_immediate(code, A64_LOAD, A64_LR, A64_SP, 3);
    if (probe->kind == EMI_PROBE_LOOP)
        a64_immediate(code, A64_LOAD, probe->operand, A64_SP, 0);
    a64_immediate(code, A64_ADD_IMMEDIATE, A64_SP, A64_SP, 48);
}

static void a64_leave_loop(const a64_probe *self)
{
    const emi_probe *probe = self->probe;
    emi_assembly *code = probe->slow;
    size_t stay = a64_reserve(code);
    a64_leave(self, code);
    if (probe->exit)
        a64_jump(code, A64_B, probe->exit);
    else
        a64_registers(code, A64_BR, 0, probe->operand, 0);
    a64_branch(code, stay, A64_CBZ | probe->operand, emi_assembly_here(code));
}

static void a64_slow_path(const a64_probe *self)
{
    emi_probe *probe = self->probe;
    emi_assembly *hot = &probe->hot;
    uint32_t tripped = probe->kind == EMI_PROBE_VALUE ? A64_B_MI : A64_B_HS;
    size_t branch = a64_reserve(hot);
    a64_call_stub(self);
    if (probe->kind == EMI_PROBE_LOOP)
        a64_leave_loop(self);
    if (probe->slow == hot) {
        a64_branch(hot, branch, tripped ^ 1, emi_assembly_here(hot));
    } else {
        a64_branch(hot, branch, tripped, probe->cold.start);
        a64_jump(&probe->cold, A64_B, emi_assembly_here(hot));
    }
}

static void a64_assemble(emi_probe *probe)
{
    emi_assembly *code = &probe->hot;
    a64_probe self = a64_enter(probe);
    size_t skip = 0;
    if (probe->options.skip_if) {
        a64_load_address(probe, code, self.address, (uintptr_t)probe->options.skip_if);
        a64_immediate(code, A64_LOAD_BYTE, self.count, self.address, 0);
        skip = a64_reserve(code);
    }
    a64_update(&self);
    if (emi_probe_has_slow_path(probe))
        a64_slow_path(&self);
    if (skip)
        a64_branch(code, skip, A64_CBNZ_WORD | self.count, emi_assembly_here(code));
    a64_leave(&self, code);
}

const emi_emit_backend emi_emit_aarch64 = {.name = "AArch64",
                                           .register_count = 32,
                                           .stack_pointer = A64_SP,
                                           .alignment = 4,
                                           .branch_reach = A64_BRANCH_REACH,
                                           .jump_reach = A64_JUMP_REACH,
                                           .assemble = a64_assemble};
