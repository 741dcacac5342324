/* A routine's stub, and the direct calls that bypass it.
 *
 * Running code is changed only by one 4-byte store to the displacement of a jump or call, inside an
 * aligned 16 bytes. A processor fetches those together, so it sees the old target or the new one,
 * and both work: code is never freed while the engine lives. */
#include "jit_iface/llvm/engine.h"

#include "jit_iface/emit/stubs.h"

#include <string.h>

enum { FETCH_BYTES = 16, JUMP = 0xe9, JUMP_BYTES = 5 };

/* Entered from a stub in place of the routine in r11. Keeps every register that may hold an
 * argument while it waits for the code, and returns to the stub. */
__attribute__((visibility("hidden"))) void emi_llvm_miss(void);
__attribute__((visibility("hidden"), used)) void *emi_llvm_wait(emi_routine *routine);
__attribute__((visibility("hidden"), used)) _Atomic uintptr_t emi_llvm_call_stub;
__asm__(".text\n"
        ".globl emi_llvm_miss\n"
        ".hidden emi_llvm_miss\n"
        ".type emi_llvm_miss, @function\n"
        "emi_llvm_miss:\n"
        "    .cfi_startproc\n"
        "    push %rax\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    lea emi_llvm_wait(%rip), %rax\n"
        "    .irp r, rax, rax, r11\n"
        "    push %\\r\n"
        "    .cfi_adjust_cfa_offset 8\n"
        "    .endr\n"
        "    call *emi_llvm_call_stub(%rip)\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    mov %rax, %r11\n"
        "    pop %rax\n"
        "    .cfi_adjust_cfa_offset -8\n"
        "    jmp *%r11\n"
        "    .cfi_endproc\n"
        ".size emi_llvm_miss, . - emi_llvm_miss\n");

void *emi_llvm_wait(emi_routine *routine)
{
    emi_routine_await(routine);
    return routine->stub;
}

/* One store, whatever its alignment. */
static void aim(uint8_t *displacement, const void *target)
{
    int32_t distance = (int32_t)((intptr_t)target - (intptr_t)(displacement + sizeof distance));
    __asm__ volatile("movl %1, (%0)" : : "r"(displacement), "r"(distance) : "memory");
}

static uint8_t *put(uint8_t *at, const char *opcode, uintptr_t operand)
{
    memcpy(at, opcode, 2);
    memcpy(at + 2, &operand, sizeof operand);
    return at + 2 + sizeof operand;
}

static void put_far_jump(uint8_t *at, void (*target)(void))
{
    static const uint8_t jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp [rip] */
    memcpy(at, jump, sizeof jump);
    memcpy(at + sizeof jump, (const void *)&target, sizeof target);
}

/* Does what em_lane_current() does, but within reach of a direct call. */
static void create_lane_stub_locked(em_llvm *engine)
{
    static const uint8_t load[] = {0x64, 0x48, 0x8b, 0x04, 0x25}; /* mov rax, fs:[offset] */
    static const uint8_t claimed[] = {0x48, 0x85, 0xc0,           /* test rax, rax */
                                      0x74, 0x01,                 /* jz past the return */
                                      0xc3};
    int32_t offset = (int32_t)em_lane_word_offset();
    uint8_t *code = emi_code_take_locked(engine, EMI_BASELINE, EMI_STUB_BYTES, EMI_STUB_BYTES);
    uint8_t *at = mempcpy(mempcpy(code, load, sizeof load), &offset, sizeof offset);
    put_far_jump(mempcpy(at, claimed, sizeof claimed), (void (*)(void))em_lane_current);
    engine->lane = (emi_symbol){
        .engine = engine, .name = "em.lane", .address = code, .index = EMI_NONE, .defined = true};
}

void emi_stubs_create_locked(em_llvm *engine)
{
    emi_llvm_call_stub = emi_call_stub();
    create_lane_stub_locked(engine);
    size_t bytes = engine->stub_bytes + EMI_STUB_BYTES;
    /* A host built with -fsanitize=function reads the bytes before each function that it calls. */
    engine->stubs = EMI_STUB_BYTES + emi_code_take_locked(engine, EMI_BASELINE,
                                                          EMI_STUB_BYTES + bytes, EMI_STUB_BYTES);
    engine->miss = engine->stubs + bytes - EMI_STUB_BYTES;
    put_far_jump(engine->miss, emi_llvm_miss);
}

void emi_stub_init(emi_routine *routine, uint8_t *stub)
{
    routine->stub = routine->symbol->address = stub;
    stub[0] = JUMP; /* jmp code, at first the next instruction */
    uint8_t *at = put(stub + JUMP_BYTES, "\x49\xbb", (uintptr_t)routine); /* mov r11, routine */
    at[0] = JUMP;                                                         /* jmp miss */
    aim(at + 1, routine->symbol->engine->miss);
}

emi_routine *emi_routine_at(const em_llvm *engine, uint64_t address)
{
    uint64_t offset = address - (uintptr_t)engine->stubs;
    uintptr_t routine = 0;
    if (offset % EMI_STUB_BYTES == 0 && offset < engine->stub_bytes &&
        engine->stubs[offset] == JUMP)
        memcpy(&routine, engine->stubs + offset + JUMP_BYTES + 2, sizeof routine); /* r11's */
    return (emi_routine *)routine;
}

void emi_routine_install(emi_routine *routine, void *code)
{
    em_llvm *engine = routine->symbol->engine;
    emi_engine_lock(engine, NULL);
    routine->code = code;
    void *target = code ? code : routine->stub + JUMP_BYTES;
    aim(routine->stub + 1, target);
    for (uint32_t i = 0; i < routine->direct_calls.count; i++)
        aim(routine->direct_calls.items[i], target);
    atomic_store(&routine->runnable, code != NULL);
    emi_engine_unlock(engine);
    emi_routine_wake(routine);
}

void emi_routine_link_call_locked(emi_routine *callee, uint8_t *displacement)
{
    if ((uintptr_t)displacement % FETCH_BYTES <= FETCH_BYTES - sizeof(int32_t)) {
        emi_append(&callee->symbol->engine->pool, &callee->direct_calls, displacement);
        aim(displacement, callee->code ? callee->code : callee->stub);
    } else {
        aim(displacement, callee->stub);
    }
}

void *emi_bind_argument_locked(em_llvm *engine, void (*function)(void), unsigned position,
                               void *context)
{
    static const char *const moves[] = {"\x48\xbf", "\x48\xbe", "\x48\xba", "\x48\xb9"};
    uint8_t *code = emi_code_take_locked(engine, EMI_BASELINE, EMI_STUB_BYTES, EMI_STUB_BYTES);
    put_far_jump(put(code, moves[position], (uintptr_t)context), function); /* mov rdi..rcx */
    return code;
}
