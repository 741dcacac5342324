/* The only part that depends on the processor. Nothing here concerns libem. */
#include "assemble.h"

#include <string.h>

static uint8_t *put(em_buffer *out, const void *bytes, size_t count)
{
    out->used += count;
    return out->used <= out->capacity ? memcpy(here(out) - count, bytes, count) : NULL;
}

static uint8_t *put32(em_buffer *out, uint32_t word)
{
    return put(out, &word, 4);
}

#if defined(__x86_64__) /* A is rax, B is rcx, and the frame is in rbx. */

#define PUT(out, text) put(out, text, sizeof(text) - 1)

void put_enter(em_buffer *out)
{
    PUT(out, "\x55\x48\x89\xe5");     /* push rbp; mov rbp, rsp */
    PUT(out, "\x53\x53\x48\x89\xfb"); /* push rbx; push rbx; mov rbx, rdi */
}

void put_return(em_buffer *out)
{
    PUT(out, "\x5b\xc9\xc3"); /* pop rbx; leave; ret */
}

void put_hand_over(em_buffer *out)
{
    PUT(out, "\x48\x89\xdf\x5b\xc9\xff\xe0"); /* mov rdi, rbx; pop rbx; leave; jmp rax */
}

void put_load(em_buffer *out, work_register to, uint32_t slot)
{
    put(out, to == A ? "\x48\x8b\x83" : "\x48\x8b\x8b", 3); /* mov to, [rbx + 8 * slot] */
    put32(out, 8 * slot);
}

void put_store(em_buffer *out, uint32_t slot)
{
    PUT(out, "\x48\x89\x83"); /* mov [rbx + 8 * slot], rax */
    put32(out, 8 * slot);
}

void put_constant(em_buffer *out, work_register to, uint64_t constant)
{
    put(out, to == A ? "\x48\xb8" : "\x48\xb9", 2); /* movabs to, constant */
    put(out, &constant, 8);
}

void put_integer_operator(em_buffer *out, opcode op)
{
    if (op == OP_ADD) {
        PUT(out, "\x48\x01\xc8"); /* add rax, rcx */
    } else if (op == OP_SUBTRACT) {
        PUT(out, "\x48\x29\xc8"); /* sub rax, rcx */
    } else if (op == OP_MULTIPLY) {
        PUT(out, "\x48\xd1\xe9\x48\x0f\xaf\xc1"); /* shr rcx, 1; imul rax, rcx */
    } else {
        PUT(out, "\x48\x39\xc8");                                     /* cmp rax, rcx */
        put(out, op == OP_LESS ? "\x0f\x9c\xc0" : "\x0f\x94\xc0", 3); /* setl or sete al */
        PUT(out, "\x0f\xb6\xc0\x01\xc0"); /* movzx eax, al; add eax, eax */
    }
}

void put_call(em_buffer *out, helper *callee, uint32_t base, uint64_t operand)
{
    PUT(out, "\x48\x8d\xbb"); /* lea rdi, [rbx + 8 * base] */
    put32(out, 8 * base);
    PUT(out, "\x48\xbe"); /* movabs rsi, operand */
    put(out, &operand, 8);
    put_constant(out, A, (uintptr_t)callee);
    PUT(out, "\xff\xd0"); /* call rax */
}

uint8_t *put_jump(em_buffer *out, condition when)
{
    if (when == ALWAYS)
        PUT(out, "\xe9"); /* jmp */
    else if (when == IF_A_IS_FALSE)
        PUT(out, "\x48\x85\xc0\x0f\x84"); /* test rax, rax; jz */
    else if (when == IF_A_IS_NOT_B)
        PUT(out, "\x48\x39\xc8\x0f\x85"); /* cmp rax, rcx; jne */
    else
        PUT(out, "\x89\xc2\x09\xca\xf6\xc2\x01\x0f\x85"); /* edx = eax | ecx; test dl, 1; jnz */
    return put32(out, 0);
}

void aim(uint8_t *jump, const uint8_t *target)
{
    if (jump)
        memcpy(jump, &(int32_t){(int32_t)(target - jump - 4)}, 4);
}

#elif defined(__aarch64__) /* A is x0, B is x1, and the frame is in x19. */

#define PUT(out, ...) put(out, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))
#define LEAVE 0xf84107f3, 0xa8c17bfd /* ldr x19, [sp], #16; ldp x29, x30, [sp], #16 */

void put_enter(em_buffer *out)
{
    PUT(out, 0xa9bf7bfd, 0x910003fd); /* stp x29, x30, [sp, #-16]!; mov x29, sp */
    PUT(out, 0xf81f0ff3, 0xaa0003f3); /* str x19, [sp, #-16]!; mov x19, x0 */
}

void put_return(em_buffer *out)
{
    PUT(out, LEAVE, 0xd65f03c0); /* ret */
}

void put_hand_over(em_buffer *out)
{
    PUT(out, 0xaa0003f0, 0xaa1303e0, LEAVE, 0xd61f0200); /* mov x16, x0; mov x0, x19; br x16 */
}

void put_load(em_buffer *out, work_register to, uint32_t slot)
{
    put32(out, 0xf9400260 | slot << 10 | to); /* ldr to, [x19, #8 * slot] */
}

void put_store(em_buffer *out, uint32_t slot)
{
    put32(out, 0xf9000260 | slot << 10); /* str x0, [x19, #8 * slot] */
}

void put_constant(em_buffer *out, work_register to, uint64_t constant)
{
    for (uint32_t part = 0; part == 0 || constant; part++, constant >>= 16) /* movz, then movk */
        put32(out, (part ? 0xf2800000 : 0xd2800000) | part << 21 | (constant & 0xffff) << 5 | to);
}

void put_integer_operator(em_buffer *out, opcode op)
{
    if (op == OP_ADD || op == OP_SUBTRACT)
        PUT(out, op == OP_ADD ? 0x8b010000 : 0xcb010000); /* add or sub x0, x0, x1 */
    else if (op == OP_MULTIPLY)
        PUT(out, 0xd341fc21, 0x9b017c00); /* lsr x1, x1, #1; mul x0, x0, x1 */
    else                                  /* cmp x0, x1; cset x0, lt or eq; add x0, x0, x0 */
        PUT(out, 0xeb01001f, op == OP_LESS ? 0x9a9fa7e0 : 0x9a9f17e0, 0x8b000000);
}

void put_call(em_buffer *out, helper *callee, uint32_t base, uint64_t operand)
{
    put_constant(out, A, (uintptr_t)callee);
    put_constant(out, B, operand);
    /* mov x16, x0; add x0, x19, #8 * base; blr x16 */
    PUT(out, 0xaa0003f0, 0x91000260 | 8 * base << 10, 0xd63f0200);
}

uint8_t *put_jump(em_buffer *out, condition when)
{
    if (when == ALWAYS)
        return put32(out, 0x5400000e); /* b.al */
    if (when == IF_A_IS_FALSE)
        return put32(out, 0xb4000000); /* cbz x0 */
    if (when == IF_A_IS_NOT_B)
        PUT(out, 0xeb01001f); /* cmp x0, x1 */
    else
        PUT(out, 0xaa010002, 0xf240005f); /* orr x2, x0, x1; tst x2, #1 */
    return put32(out, 0x54000001);        /* b.ne */
}

void aim(uint8_t *jump, const uint8_t *target)
{
    if (jump)
        *(uint32_t *)jump |= ((uint32_t)(target - jump) >> 2 & 0x7ffff) << 5;
}

#else
#error "the example compiles for x86-64 and AArch64"
#endif
