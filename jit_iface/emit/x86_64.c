/* Probes for x86-64. In order: borrow registers, save the flags, test the skip byte, update the
 * lane's copy, branch to the slow path, and undo the first two. */
#include "jit_iface/emit/assembly.h"

#define X86_REACH (UINT64_C(1) << 31)

enum { X86_RAX = 0, X86_RBX = 3, X86_RSP = 4, X86_RBP = 5, X86_RIP = 16, X86_RED_ZONE = 128 };
enum { X86_FS = 0x64, X86_GS = 0x65 };

/* Conditions. The lowest bit inverts one. */
enum { X86_ABOVE_OR_EQUAL = 3, X86_ZERO = 4, X86_NOT_ZERO = 5, X86_SIGN = 8 };

/* Opcodes that take a ModRM byte; some have a digit in place of its register. */
enum {
    X86_WIDE = 0x100, /* 64-bit operands */
    X86_ADD = X86_WIDE | 0x03,
    X86_CMP = X86_WIDE | 0x3b,
    X86_TEST = X86_WIDE | 0x85,
    X86_XCHG = X86_WIDE | 0x87,
    X86_STORE = X86_WIDE | 0x89,
    X86_LOAD = X86_WIDE | 0x8b,
    X86_LEA = X86_WIDE | 0x8d,
    X86_BYTE_IMMEDIATE = 0x80,
    X86_UNARY = 0xff
};
enum { X86_DO_INC = 0, X86_DO_DEC = 1, X86_DO_CALL = 2, X86_DO_JMP = 4, X86_DO_PUSH = 6 };
enum { X86_DO_CMP = 7 };

/* Small enough to be passed in registers. */
typedef struct x86_memory {
    uint8_t segment;     /* a prefix, or 0 */
    uint8_t base, index; /* either may be EMI_NO_REGISTER */
    uint64_t offset;     /* with X86_RIP as the base, the address itself */
} x86_memory;

/* Each register is EMI_NO_REGISTER unless this probe needs it. */
typedef struct x86_probe {
    emi_probe *probe;
    unsigned flags, address, count;
    unsigned depth; /* how far the stack pointer has been lowered */
} x86_probe;

static x86_memory x86_at(unsigned base, uint64_t offset)
{
    return (x86_memory){.base = (uint8_t)base, .index = EMI_NO_REGISTER, .offset = offset};
}

static void x86_byte(emi_assembly *code, unsigned byte)
{
    assert(code->used < sizeof code->bytes);
    code->bytes[code->used++] = (uint8_t)byte;
}

/* The REX prefix, if it is needed, and the opcode. Bit 3 is clear in the two pseudo-registers. */
static void x86_opcode(emi_assembly *code, unsigned opcode, unsigned reg, unsigned index,
                       unsigned base)
{
    unsigned rex = (opcode & X86_WIDE) >> 5 | (reg & 8) >> 1 | (index & 8) >> 2 | (base & 8) >> 3;
    if (rex)
        x86_byte(code, 0x40 | rex);
    x86_byte(code, opcode);
}

static void x86_with_register(emi_assembly *code, unsigned opcode, unsigned reg, unsigned other)
{
    x86_opcode(code, opcode, reg, 0, other);
    x86_byte(code, 0xc0 | (reg & 7) << 3 | (other & 7));
}

static void x86_with_memory(emi_assembly *code, unsigned opcode, unsigned reg, x86_memory memory)
{
    if (memory.segment)
        x86_byte(code, memory.segment);
    x86_opcode(code, opcode, reg, memory.index, memory.base);
    unsigned field = (reg & 7) << 3, base = memory.base & 7;
    if (memory.base == X86_RIP) {
        uintptr_t end = emi_assembly_here(code) + 5 + (opcode == X86_BYTE_IMMEDIATE);
        x86_byte(code, field | 5);
        emi_assembly_put32(code, (uint32_t)(memory.offset - end));
        return;
    }
    if (memory.base == EMI_NO_REGISTER) {
        x86_byte(code, field | 4);
        x86_byte(code, 0x25);
        emi_assembly_put32(code, (uint32_t)memory.offset);
        return;
    }
    bool indexed = memory.index != EMI_NO_REGISTER, has_sib = indexed || base == X86_RSP;
    unsigned mode = memory.offset == 0 && base != X86_RBP ? 0 : memory.offset + 128 < 256 ? 1 : 2;
    x86_byte(code, mode << 6 | field | (has_sib ? 4 : base));
    if (has_sib)
        x86_byte(code, (indexed ? memory.index & 7U : 4) << 3 | base);
    if (mode == 1)
        x86_byte(code, (unsigned)memory.offset);
    else if (mode == 2)
        emi_assembly_put32(code, (uint32_t)memory.offset);
}

static void x86_push(emi_assembly *code, unsigned reg)
{
    x86_opcode(code, 0x50 | (reg & 7), 0, 0, reg);
}

static void x86_pop(emi_assembly *code, unsigned reg)
{
    x86_opcode(code, 0x58 | (reg & 7), 0, 0, reg);
}

static void x86_move_stack(emi_assembly *code, int64_t bytes) /* lea rsp, [rsp + bytes] */
{
    if (bytes != 0)
        x86_with_memory(code, X86_LEA, X86_RSP, x86_at(X86_RSP, (uint64_t)bytes));
}

/* Ends an instruction with the distance to `target`. */
static void x86_distance(emi_assembly *code, uintptr_t target)
{
    emi_assembly_put32(code, (uint32_t)(target - emi_assembly_here(code) - 4));
}

static void x86_jump(emi_assembly *code, uintptr_t target) /* jmp target */
{
    x86_byte(code, 0xe9);
    x86_distance(code, target);
}

static void x86_branch(emi_assembly *code, unsigned condition, uintptr_t target) /* jcc target */
{
    x86_byte(code, 0x0f);
    x86_byte(code, 0x80 | condition);
    x86_distance(code, target);
}

/* A short branch forward, to where x86_land() is given the result. */
static size_t x86_hop(emi_assembly *code, unsigned condition)
{
    x86_byte(code, 0x70 | condition);
    x86_byte(code, 0);
    return code->used;
}

static void x86_land(emi_assembly *code, size_t hop)
{
    assert(code->used - hop <= INT8_MAX);
    code->bytes[hop - 1] = (uint8_t)(code->used - hop);
}

static void x86_load_address(const emi_probe *probe, emi_assembly *code, unsigned reg,
                             uint64_t address)
{
    if (emi_probe_is_near(probe, code, address, X86_REACH)) {
        x86_with_memory(code, X86_LEA, reg, x86_at(X86_RIP, address)); /* lea reg, [rip + x] */
        return;
    }
    x86_opcode(code, X86_WIDE | 0xb8 | (reg & 7), 0, 0, reg); /* movabs reg, address */
    emi_assembly_put32(code, (uint32_t)address);
    emi_assembly_put32(code, (uint32_t)(address >> 32));
}

/* Whether the fast path names `size` bytes at `address` without a register. */
static bool x86_is_direct(const emi_probe *probe, uintptr_t address, size_t size)
{
    return emi_probe_is_near(probe, &probe->hot, address, X86_REACH - size);
}

static bool x86_counter_is_direct(const emi_probe *probe)
{
    em_lane_source source = probe->options.lane_source;
    return (source == EM_LANE_IN_GS || source == EM_LANE_NONE) &&
           x86_is_direct(probe, probe->address, EM_LIMIT_OFFSET);
}

/* A bare count or a store can do without the flags, which is quicker than saving them. */
static bool x86_is_flagless(const emi_probe *probe)
{
    return !emi_probe_has_slow_path(probe) && probe->options.keep_flags && !probe->options.skip_if;
}

/* The word that holds the lane, once the stack pointer is `depth` lower than the caller's. */
static x86_memory x86_lane_word(const em_emitter *options, unsigned depth)
{
    uint64_t offset = (uint64_t)(int64_t)options->lane_offset;
    if (options->lane_source == EM_LANE_IN_FIELD)
        return x86_at(options->lane_register,
                      options->lane_register == X86_RSP ? offset + depth : offset);
    return (x86_memory){X86_FS, EMI_NO_REGISTER, EMI_NO_REGISTER, offset};
}

static x86_probe x86_enter(emi_probe *probe)
{
    emi_assembly *code = &probe->hot;
    const em_emitter *options = &probe->options;
    x86_probe self = {probe, EMI_NO_REGISTER, EMI_NO_REGISTER, EMI_NO_REGISTER, 0};
    probe->spare_registers &= ~(1U << X86_RBX); /* an unwinder expects it to have been kept */
    if (options->keep_flags && !x86_is_flagless(probe))
        self.flags = emi_probe_claim(probe, true);
    if (!x86_counter_is_direct(probe) ||
        (options->skip_if && !x86_is_direct(probe, (uintptr_t)options->skip_if, 1)))
        self.address = emi_probe_claim(probe, false);
    if (probe->kind != EMI_PROBE_VALUE &&
        (probe->kind != EMI_PROBE_COUNT || x86_is_flagless(probe)))
        self.count = emi_probe_claim(probe, false);

    if (probe->borrowed_count > 0) {
        x86_move_stack(code, -X86_RED_ZONE);
        for (unsigned i = 0; i < probe->borrowed_count; i++)
            x86_push(code, probe->borrowed[i]);
        self.depth = X86_RED_ZONE + 8 * probe->borrowed_count;
    }
    if (self.flags == EMI_NO_REGISTER)
        return self;
    /* Many times quicker than pushf and popf, but it works only through rax. */
    if (self.flags != X86_RAX)
        x86_with_register(code, X86_LOAD, self.flags, X86_RAX); /* mov flags, rax */
    emi_assembly_put32(code, 0xc0900f9f);                       /* lahf; seto al */
    if (self.flags != X86_RAX)
        x86_with_register(code, X86_XCHG, self.flags, X86_RAX); /* xchg flags, rax */
    return self;
}

static void x86_leave(const x86_probe *self, emi_assembly *code)
{
    if (self->flags != EMI_NO_REGISTER) {
        if (self->flags != X86_RAX)
            x86_with_register(code, X86_XCHG, self->flags, X86_RAX); /* xchg flags, rax */
        x86_byte(code, 0x04); /* add al, 127, which overflows if al is 1 */
        x86_byte(code, 0x7f);
        x86_byte(code, 0x9e); /* sahf */
        if (self->flags != X86_RAX)
            x86_with_register(code, X86_LOAD, X86_RAX, self->flags); /* mov rax, flags */
    }
    for (unsigned i = self->probe->borrowed_count; i > 0; i--)
        x86_pop(code, self->probe->borrowed[i - 1]);
    x86_move_stack(code, self->depth ? X86_RED_ZONE : 0);
}

/* Gives the end of a branch whose distance is still to be set. */
static size_t x86_test_skip(const x86_probe *self)
{
    emi_probe *probe = self->probe;
    emi_assembly *code = &probe->hot;
    x86_memory byte = x86_at(X86_RIP, (uintptr_t)probe->options.skip_if);
    if (!x86_is_direct(probe, byte.offset, 1)) {
        x86_load_address(probe, code, self->address, byte.offset);
        byte = x86_at(self->address, 0);
    }
    x86_with_memory(code, X86_BYTE_IMMEDIATE, X86_DO_CMP, byte); /* cmp byte [skip_if], 0 */
    x86_byte(code, 0);
    x86_branch(code, X86_NOT_ZERO, 0);
    return code->used;
}

/* Gives the operand for this lane's copy. */
static x86_memory x86_locate(const x86_probe *self)
{
    emi_probe *probe = self->probe;
    emi_assembly *code = &probe->hot;
    const em_emitter *options = &probe->options;
    x86_memory mine = x86_at(X86_RIP, probe->address);
    if (!x86_counter_is_direct(probe)) {
        x86_load_address(probe, code, self->address, probe->address);
        mine = x86_at(self->address, 0);
    }
    if (options->lane_source == EM_LANE_IN_GS) {
        mine.segment = X86_GS;
    } else if (options->lane_source == EM_LANE_IN_REGISTER) {
        mine.index = (uint8_t)options->lane_register;
    } else if (options->lane_source != EM_LANE_NONE) {
        x86_memory word = x86_lane_word(options, self->depth);
        if (x86_is_flagless(probe)) {
            x86_memory sum = {.base = (uint8_t)self->address, .index = (uint8_t)self->count};
            x86_with_memory(code, X86_LOAD, self->count, word); /* mov count, [word] */
            x86_with_memory(code, X86_LEA, self->address, sum); /* lea address, [address + count] */
        } else {
            x86_with_memory(code, X86_ADD, self->address, word); /* add address, [word] */
        }
    }
    return mine;
}

static void x86_update(const x86_probe *self, x86_memory mine)
{
    emi_assembly *code = &self->probe->hot;
    if (self->probe->kind == EMI_PROBE_VALUE) {
        x86_with_memory(code, X86_UNARY, X86_DO_DEC, mine); /* dec dword [mine] */
        return;
    }
    if (self->probe->kind == EMI_PROBE_STORE) {
        x86_load_address(self->probe, code, self->count, self->probe->stored);
        x86_with_memory(code, X86_STORE, self->count, mine); /* mov [mine], count */
        return;
    }
    if (self->count == EMI_NO_REGISTER) {
        x86_with_memory(code, X86_WIDE | X86_UNARY, X86_DO_INC, mine); /* inc qword [mine] */
        return;
    }
    x86_with_memory(code, X86_LOAD, self->count, mine);                  /* mov count, [mine] */
    x86_with_memory(code, X86_LEA, self->count, x86_at(self->count, 1)); /* lea count, [count+1] */
    x86_with_memory(code, X86_STORE, self->count, mine);                 /* mov [mine], count */
    if (emi_probe_has_slow_path(self->probe)) {
        mine.offset += EM_LIMIT_OFFSET;
        x86_with_memory(code, X86_CMP, self->count, mine); /* cmp count, [limit] */
    }
}

/* Pushes the value, the lane and the address for the stub, which pops them and changes only rax
 * and the flags. Above them and rax, it leaves the host's stack pointer and a place in the probe,
 * for an unwinder. A loop's result ends up in its code register. */
static void x86_call_stub(const x86_probe *self)
{
    const emi_probe *probe = self->probe;
    const em_emitter *options = &probe->options;
    emi_assembly *code = probe->slow;
    unsigned gap = 16 + (self->depth ? 0 : X86_RED_ZONE);
    uintptr_t place = emi_assembly_here(&probe->hot);
    x86_move_stack(code, -(int64_t)gap);
    x86_push(code, X86_RAX);
    x86_push(code, probe->kind == EMI_PROBE_VALUE ? probe->operand : X86_RAX);
    if (options->lane_source == EM_LANE_IN_REGISTER) {
        x86_push(code, options->lane_register);
    } else if (options->lane_source == EM_LANE_NONE) {
        x86_byte(code, 0x6a); /* push 0 */
        x86_byte(code, EM_LANE_SHARED);
    } else {
        x86_with_memory(code, X86_UNARY, X86_DO_PUSH,
                        x86_lane_word(options, self->depth + gap + 16));
    }
    x86_with_memory(code, X86_LEA, X86_RAX, x86_at(X86_RSP, self->depth + gap + 24));
    x86_with_memory(code, X86_STORE, X86_RAX, x86_at(X86_RSP, 24)); /* mov [rsp + 24], rax */
    x86_with_memory(code, X86_LEA, X86_RAX, x86_at(X86_RIP, place));
    x86_with_memory(code, X86_STORE, X86_RAX, x86_at(X86_RSP, 32)); /* mov [rsp + 32], rax */
    x86_load_address(probe, code, X86_RAX, probe->address);
    x86_push(code, X86_RAX);
    if (emi_probe_is_near(probe, code, probe->stub, X86_REACH)) {
        x86_byte(code, 0xe8); /* call stub */
        x86_distance(code, probe->stub);
    } else {
        x86_load_address(probe, code, X86_RAX, probe->stub);
        x86_with_register(code, X86_UNARY, X86_DO_CALL, X86_RAX); /* call rax */
    }
    if (probe->kind == EMI_PROBE_LOOP && probe->operand == X86_RAX) {
        x86_move_stack(code, gap + 8);
        return;
    }
    if (probe->kind == EMI_PROBE_LOOP)
        x86_with_register(code, X86_LOAD, probe->operand, X86_RAX); /* mov code, rax */
    x86_pop(code, X86_RAX);
    x86_move_stack(code, gap);
}

static void x86_leave_loop(const x86_probe *self)
{
    const emi_probe *probe = self->probe;
    emi_assembly *code = probe->slow;
    x86_with_register(code, X86_TEST, probe->operand, probe->operand); /* test code, code */
    size_t stay = x86_hop(code, X86_ZERO);
    x86_leave(self, code);
    if (probe->exit)
        x86_jump(code, probe->exit);
    else
        x86_with_register(code, X86_UNARY, X86_DO_JMP, probe->operand); /* jmp code */
    x86_land(code, stay);
}

static void x86_slow_path(const x86_probe *self)
{
    emi_probe *probe = self->probe;
    unsigned tripped = probe->kind == EMI_PROBE_VALUE ? X86_SIGN : X86_ABOVE_OR_EQUAL;
    size_t over = 0;
    if (probe->slow == &probe->hot)
        over = x86_hop(&probe->hot, tripped ^ 1);
    else
        x86_branch(&probe->hot, tripped, probe->cold.start);
    x86_call_stub(self);
    if (probe->kind == EMI_PROBE_LOOP)
        x86_leave_loop(self);
    if (probe->slow == &probe->hot)
        x86_land(&probe->hot, over);
    else
        x86_jump(&probe->cold, emi_assembly_here(&probe->hot));
}

static void x86_assemble(emi_probe *probe)
{
    x86_probe self = x86_enter(probe);
    size_t skip = probe->options.skip_if ? x86_test_skip(&self) : 0;
    x86_update(&self, x86_locate(&self));
    if (emi_probe_has_slow_path(probe))
        x86_slow_path(&self);
    if (skip)
        emi_assembly_set32(&probe->hot, skip - 4, (uint32_t)(probe->hot.used - skip));
    x86_leave(&self, &probe->hot);
}

const emi_emit_backend emi_emit_x86_64 = {.name = "x86-64",
                                          .register_count = 16,
                                          .stack_pointer = X86_RSP,
                                          .alignment = 1,
                                          .branch_reach = X86_REACH,
                                          .jump_reach = X86_REACH,
                                          .assemble = x86_assemble};
