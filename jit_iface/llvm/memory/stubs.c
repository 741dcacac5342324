#include "jit_iface/llvm/memory/stubs.h"

#include "jit_iface/emit/stubs.h"
#include "jit_iface/llvm/threads/threads.h"

#include <em/watch.h>

#include <string.h>

enum { FETCH_BYTES = 16, JUMP = 0xe9, JUMP_BYTES = 5, LANE_STUB_BYTES = 2 * EMI_STUB_BYTES };

/* Entered from a stub in place of the routine in r11. Keeps every register that may hold an
 * argument while it waits for the code, and returns to the stub. */
__attribute__((visibility("hidden"))) void emi_llvm_miss(void);
/* The same, but it calls the function in r10, and jumps to what that returns. */
__attribute__((visibility("hidden"))) void emi_llvm_detour(void);
__attribute__((visibility("hidden"), used)) void *emi_llvm_wait(emi_routine *routine);
__attribute__((visibility("hidden"), used)) _Atomic uintptr_t emi_llvm_call_stub;

#define SAVING_CALL(name, load_function)             \
    __asm__(".text\n"                                \
            ".globl " name "\n"                      \
            ".hidden " name "\n"                     \
            ".type " name ", @function\n" name ":\n" \
            "    .cfi_startproc\n"                   \
            "    push %rax\n"                        \
            "    .cfi_adjust_cfa_offset 8\n"         \
            "    " load_function ", %rax\n"          \
            "    .irp r, rax, rax, r11\n"            \
            "    push %\\r\n"                        \
            "    .cfi_adjust_cfa_offset 8\n"         \
            "    .endr\n"                            \
            "    call *emi_llvm_call_stub(%rip)\n"   \
            "    .cfi_adjust_cfa_offset -24\n"       \
            "    mov %rax, %r11\n"                   \
            "    pop %rax\n"                         \
            "    .cfi_adjust_cfa_offset -8\n"        \
            "    jmp *%r11\n"                        \
            "    .cfi_endproc\n"                     \
            ".size " name ", . - " name "\n")

SAVING_CALL("emi_llvm_miss", "lea emi_llvm_wait(%rip)");
SAVING_CALL("emi_llvm_detour", "mov %r10");

void *emi_llvm_wait(emi_routine *routine)
{
    atomic_load(
        &routine->wakes); /* pairs with its creation, as a patched jump may be all that led here */
    emi_routine_await(routine);
    return routine->stub;
}

void emi_patch(uint8_t *operand, int32_t value)
{
    __asm__ volatile("movl %1, (%0)" : : "r"(operand), "r"(value) : "memory");
}

static void aim(uint8_t *displacement, const void *target)
{
    emi_patch(displacement,
              (int32_t)((intptr_t)target - (intptr_t)(displacement + sizeof(int32_t))));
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

/* Does what em_lane_current() does, but within reach of a direct call. It also notes that its
 * caller is running. */
static void create_lane_stub(em_llvm_module *module, uint8_t *code)
{
    static const uint8_t note[] = {0x48, 0x8b, 0x04, 0x24,        /* mov rax, [rsp] */
                                   0x64, 0x48, 0x89, 0x04, 0x25}; /* mov fs:[running], rax */
    static const uint8_t load[] = {0x64, 0x48, 0x8b, 0x04, 0x25}; /* mov rax, fs:[offset] */
    static const uint8_t claimed[] = {0x48, 0x85, 0xc0,           /* test rax, rax */
                                      0x74, 0x01,                 /* jz past the return */
                                      0xc3};
    int32_t offset = (int32_t)em_lane_word_offset();
    int32_t running = (int32_t)em_running_word_offset();
    uint8_t *at = mempcpy(mempcpy(code, note, sizeof note), &running, sizeof running);
    at = mempcpy(mempcpy(at, load, sizeof load), &offset, sizeof offset);
    put_far_jump(mempcpy(at, claimed, sizeof claimed), (void (*)(void))em_lane_current);
    module->lane = (emi_symbol){
        .module = module, .name = "em.lane", .address = code, .index = EMI_NONE, .defined = true};
}

void emi_stubs_create_locked(em_llvm_module *module)
{
    emi_llvm_call_stub = emi_call_stub();
    /* The lane's stub comes first: a host built with -fsanitize=function reads the bytes before
     * each function that it calls. */
    uint8_t *lane =
        emi_code_take_locked(module, EMI_BASELINE,
                             LANE_STUB_BYTES + module->stub_bytes + EMI_STUB_BYTES, EMI_STUB_BYTES);
    create_lane_stub(module, lane);
    module->stubs = lane + LANE_STUB_BYTES;
    module->miss = module->stubs + module->stub_bytes;
    put_far_jump(module->miss, emi_llvm_miss);
}

emi_routine *emi_routine_create_locked(emi_symbol *symbol, uint8_t *stub)
{
    em_llvm_module *module = symbol->module;
    emi_routine *routine = symbol->routine = emi_take(&module->pool, emi_routine, 1);
    routine->first_call.run = module->engine->threads->first_call;
    routine->upkeep.run = module->engine->threads->upkeep;
    routine->symbol = symbol;
    routine->regions.pool = &module->pool;
    routine->stub = symbol->address = stub;
    stub[0] = JUMP; /* jmp code, at first the next instruction */
    uint8_t *at = put(stub + JUMP_BYTES, "\x49\xbb", (uintptr_t)routine); /* mov r11, routine */
    at[0] = JUMP;                                                         /* jmp miss */
    aim(at + 1, module->miss);
    atomic_store(&routine->wakes, 0);
    return routine;
}

static emi_routine *routine_of_stub(const uint8_t *stubs, size_t bytes, uint64_t address)
{
    uint64_t offset = address - (uintptr_t)stubs;
    uintptr_t routine = 0;
    if (offset % EMI_STUB_BYTES == 0 && offset < bytes &&
        __atomic_load_n(&stubs[offset], __ATOMIC_RELAXED) == JUMP)
        memcpy(&routine, stubs + offset + JUMP_BYTES + 2, sizeof routine); /* r11's */
    return (emi_routine *)routine;
}

emi_routine *emi_routine_at(const em_llvm_module *module, uint64_t address)
{
    emi_routine *routine = NULL;
    for (uint32_t i = 0; !routine && i < module->needs.count; i++)
        routine = routine_of_stub(module->needs.items[i]->stubs, module->needs.items[i]->stub_bytes,
                                  address);
    return routine ? emi_present_routine(routine->symbol) : NULL;
}

void emi_stubs_announce(const em_llvm_module *module)
{
    em_code code = {.size = sizeof code,
                    .start = module->stubs,
                    .bytes = module->stub_bytes + EMI_STUB_BYTES,
                    .kind = EM_CODE_TRAMPOLINE,
                    .name = "em_llvm_stubs",
                    .frame = EM_FRAME_NONE};
    em_code_register(em_manager_observer(module->engine->manager), &code);
}

/* A module takes the lock between leaving the code map and being freed. */
emi_routine *emi_any_routine_at_locked(const em_llvm *engine, uint64_t address)
{
    em_code code = {.size = sizeof code};
    return em_code_find(em_manager_observer(engine->manager), (void *)address, &code) &&
                   code.kind == EM_CODE_TRAMPOLINE && code.frame == EM_FRAME_NONE
               ? routine_of_stub(code.start, code.bytes, address)
               : NULL;
}

static void aim_calls_locked(const emi_routine *routine)
{
    const emi_routine *newest = routine->replacement;
    void *target = newest          ? newest->stub
                   : routine->code ? routine->code
                                   : routine->stub + JUMP_BYTES;
    aim(routine->stub + 1, target);
    for (uint32_t i = 0; i < routine->direct_calls.count; i++)
        aim(routine->direct_calls.items[i], target);
}

void emi_routine_install(emi_routine *routine, void *code)
{
    em_llvm *engine = emi_module_of(routine)->engine;
    emi_engine_lock(engine, NULL);
    routine->code = code;
    aim_calls_locked(routine);
    atomic_store(&routine->runnable, code != NULL);
    emi_engine_unlock(engine);
    emi_routine_wake(routine);
}

void emi_routine_replace_locked(emi_routine *first, emi_routine *newest)
{
    atomic_store(&first->replacement, newest);
    aim_calls_locked(first);
}

void emi_routine_link_call_locked(emi_routine *callee, emi_allocation *caller,
                                  uint8_t *displacement)
{
    emi_pool *pool = &emi_module_of(callee)->pool;
    bool follows = (uintptr_t)displacement % FETCH_BYTES <= FETCH_BYTES - sizeof(int32_t);
    if (follows && caller->arena == EMI_OPTIMIZED)
        emi_append(pool, &caller->callees, callee);
    if (follows)
        emi_append(pool, &callee->direct_calls, displacement);
    aim(displacement,
        follows && callee->code && !callee->replacement ? callee->code : callee->stub);
}

void emi_code_free_locked(em_llvm_module *module, emi_allocation *code)
{
    for (uint32_t i = 0; i < code->callees.count; i++) {
        emi_routine *callee = code->callees.items[i];
        uint8_t **calls = callee->direct_calls.items;
        for (uint32_t k = callee->direct_calls.count; k--;)
            if ((uintptr_t)calls[k] - (uintptr_t)code->block < code->granules * EMI_GRANULE_BYTES)
                calls[k] = calls[--callee->direct_calls.count];
    }
    emi_deallocate_locked(module, code);
}

void emi_detour_write(uint8_t *code, void *(*choose)(void *), void *context)
{
    uint8_t *at = put(code, "\x49\xbb", (uintptr_t)context);               /* mov r11, context */
    put_far_jump(put(at, "\x49\xba", (uintptr_t)choose), emi_llvm_detour); /* mov r10, choose */
}

void *emi_bind_argument_locked(em_llvm_module *module, void (*function)(void), unsigned position,
                               void *context)
{
    static const char *const moves[] = {"\x48\xbf", "\x48\xbe", "\x48\xba", "\x48\xb9"};
    uint8_t *code = emi_code_take_locked(module, EMI_BASELINE, EMI_STUB_BYTES, EMI_STUB_BYTES);
    put_far_jump(put(code, moves[position], (uintptr_t)context), function); /* mov rdi..rcx */
    return code;
}

emi_routine *emi_routine_add_locked(em_llvm_module *module, const char *name)
{
    emi_symbol *symbol = emi_take(&module->pool, emi_symbol, 1);
    *symbol = (emi_symbol){.module = module, .index = EMI_NONE, .defined = true, .local = true};
    symbol->name = name;
    return emi_routine_create_locked(
        symbol, emi_code_take_locked(module, EMI_OPTIMIZED, EMI_STUB_BYTES, EMI_STUB_BYTES));
}
