#include "tests/jit_iface/machine.h"

#include <string.h>

#define SHARED __attribute__((used, visibility("hidden")))
#define LOW_16 "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define ALL_32 LOW_16 ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"

_Static_assert(offsetof(machine, flags) == 256 && offsetof(machine, other) == 264 &&
                   offsetof(machine, stack) == 272 && offsetof(machine, masks) == 528 &&
                   offsetof(machine, vectors) == 1040,
               "the assembly below knows these");

/* What the assembly reads and writes. */
SHARED machine state;
SHARED uint64_t width, saved_stack, first_stack, target, reached;

void machine_enter(uint64_t skew);
extern const char machine_end_0[], machine_end_1[], machine_end_2[];

static void append(em_buffer *code, const void *bytes, size_t count)
{
    memcpy(code->bytes + code->used, bytes, count);
    code->used += count;
}

#if defined(__x86_64__)

__asm__(".pushsection .text\n"
        ".macro one_way out, move, register, at\n"
        "    .if \\out\n"
        "    \\move %\\register, state + \\at(%rip)\n"
        "    .else\n"
        "    \\move state + \\at(%rip), %\\register\n"
        "    .endif\n"
        ".endm\n"
        ".macro integers out\n"
        "    .set at, 0\n"
        "    .irp r,rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        "    .if \\out || at != 32\n"
        "    one_way \\out, mov, \\r, at\n"
        "    .endif\n"
        "    .set at, at + 8\n"
        "    .endr\n"
        ".endm\n"
        ".macro vectors out\n"
        "    cmpq $32, width(%rip)\n"
        "    ja 2f\n"
        "    je 1f\n"
        "    .irp n," LOW_16 "\n"
        "    one_way \\out, movups, xmm\\n, 1040+16*\\n\n"
        "    .endr\n"
        "    jmp 3f\n"
        "1:\n"
        "    .irp n," LOW_16 "\n"
        "    one_way \\out, vmovups, ymm\\n, 1040+32*\\n\n"
        "    .endr\n"
        "    jmp 3f\n"
        "2:\n"
        "    .irp n," ALL_32 "\n"
        "    one_way \\out, vmovups, zmm\\n, 1040+64*\\n\n"
        "    .endr\n"
        "    .irp n,0,1,2,3,4,5,6,7\n"
        "    one_way \\out, kmovq, k\\n, 528+8*\\n\n"
        "    .endr\n"
        "3:\n"
        ".endm\n"

        "machine_enter:\n"
        "    .irp r,rbx,rbp,r12,r13,r14,r15\n"
        "    push %\\r\n"
        "    .endr\n"
        "    mov %rsp, saved_stack(%rip)\n"
        "    sub %rdi, %rsp\n"
        "    sub $128, %rsp\n"
        "    mov %rsp, first_stack(%rip)\n"
        "    vectors 0\n"
        "    fildll state + 264(%rip)\n"
        "    push state + 256(%rip)\n"
        "    popfq\n"
        "    lea state + 272(%rip), %rsi\n"
        "    lea -128(%rsp), %rdi\n"
        "    mov $32, %ecx\n"
        "    rep movsq\n"
        "    integers 0\n"
        "    jmp *target(%rip)\n"
        ".irp n,0,1,2\n"
        "machine_end_\\n:\n"
        "    movq $\\n, reached(%rip)\n"
        "    jmp machine_end\n"
        ".endr\n"
        "machine_end:\n"
        "    integers 1\n"
        "    lea -128(%rsp), %rsi\n"
        "    lea state + 272(%rip), %rdi\n"
        "    mov $32, %ecx\n"
        "    rep movsq\n"
        "    mov saved_stack(%rip), %rsp\n"
        "    pushfq\n"
        "    pop state + 256(%rip)\n"
        "    fistpll state + 264(%rip)\n"
        "    fninit\n"
        "    vectors 1\n"
        "    .irp r,r15,r14,r13,r12,rbp,rbx\n"
        "    pop %\\r\n"
        "    .endr\n"
        "    ret\n"

        ".globl machine_scramble\n"
        "machine_scramble:\n"
        "    test %dil, %dil\n"
        "    jz 1f\n"
        "    fninit\n"
        "1:\n"
        "    .irp r,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n"
        "    mov $-1, %\\r\n"
        "    .endr\n"
        "    cmpq $32, width(%rip)\n"
        "    jb 3f\n"
        "    je 2f\n"
        "    .irp n," ALL_32 "\n"
        "    vpbroadcastq %rax, %zmm\\n\n"
        "    .endr\n"
        "    .irp n,0,1,2,3,4,5,6,7\n"
        "    kmovq %rax, %k\\n\n"
        "    .endr\n"
        "2:\n"
        "    .irp n," LOW_16 "\n"
        "    vcmptrueps %ymm\\n, %ymm\\n, %ymm\\n\n"
        "    .endr\n"
        "    ret\n"
        "3:\n"
        "    .irp n," LOW_16 "\n"
        "    pcmpeqd %xmm\\n, %xmm\\n\n"
        "    .endr\n"
        "    ret\n"
        ".popsection\n");

machine_facts machine_examine(void)
{
    width = __builtin_cpu_supports("avx512bw") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
    return (machine_facts){.register_count = 16,
                           .stack_pointer = 4,
                           .vector_count = width == 64 ? 32 : 16,
                           .vector_bytes = width,
                           .mask_bytes = width == 64 ? 64 : 0,
                           .flag_bits = 0x8d5, /* OF, SF, ZF, AF, PF, CF */
                           .other_bits = UINT64_MAX,
                           .red_zone_words = 16};
}

void machine_write_start(em_buffer *code)
{
    append(code, "\x90", 1); /* nop */
}

static const uint8_t far_jump[] = {0xff, 0x25, 0, 0, 0, 0}; /* jmp [rip] */

#elif defined(__aarch64__)

#include <sys/auxv.h>

#define X0_TO_X29 LOW_16 ",16,17,18,19,20,21,22,23,24,25,26,27,28,29"

/* x30 passes through the stack, since a jump needs a register. */
__asm__(".pushsection .text\n"
        ".arch_extension sve\n"
        ".macro address register, symbol\n"
        "    adrp \\register, \\symbol\n"
        "    add \\register, \\register, :lo12:\\symbol\n"
        ".endm\n"
        ".macro vectors move\n"
        "    address x0, width\n"
        "    ldr x0, [x0]\n"
        "    add x1, x30, #1040\n"
        "    add x2, x30, #528\n"
        "    cbnz x0, 1f\n"
        "    .irp n," ALL_32 "\n"
        "    \\move q\\n, [x1, #16 * \\n]\n"
        "    .endr\n"
        "    b 2f\n"
        "1:\n"
        "    .ifc \\move, ldr\n"
        "    ldr x3, [x30, #264]\n"
        "    whilelo p0.b, xzr, x3\n"
        "    wrffr p0.b\n"
        "    .endif\n"
        "    .irp n," ALL_32 "\n"
        "    \\move z\\n, [x1, #\\n, mul vl]\n"
        "    .endr\n"
        "    .irp n," LOW_16 "\n"
        "    \\move p\\n, [x2, #\\n, mul vl]\n"
        "    .endr\n"
        "    .ifc \\move, str\n"
        "    rdffr p0.b\n"
        "    cntp x3, p0, p0.b\n"
        "    str x3, [x30, #264]\n"
        "    .endif\n"
        "2:\n"
        ".endm\n"
        ".macro kept move\n"
        "    .irp n,19,20,21,22,23,24,25,26,27,28,29,30\n"
        "    \\move x\\n, [sp, #8 * (\\n - 19)]\n"
        "    .endr\n"
        "    .irp n,8,9,10,11,12,13,14,15\n"
        "    \\move d\\n, [sp, #8 * (\\n + 4)]\n"
        "    .endr\n"
        ".endm\n"

        "machine_enter:\n"
        "    sub sp, sp, #160\n"
        "    kept str\n"
        "    address x1, saved_stack\n"
        "    mov x2, sp\n"
        "    str x2, [x1]\n"
        "    sub x2, x2, x0, lsl #4\n"
        "    sub sp, x2, #128\n"
        "    address x1, first_stack\n"
        "    mov x2, sp\n"
        "    str x2, [x1]\n"
        "    address x30, state\n"
        "    vectors ldr\n"
        "    .irp n," LOW_16 "\n"
        "    ldr x0, [x30, #400 + 8 * \\n]\n"
        "    str x0, [sp, #8 * \\n]\n"
        "    .endr\n"
        "    ldp x0, x1, [x30, #248]\n"
        "    msr nzcv, x1\n"
        "    ldr x0, [x30, #240]\n"
        "    str x0, [sp, #-16]!\n"
        "    .irp n," X0_TO_X29 "\n"
        "    ldr x\\n, [x30, #8 * \\n]\n"
        "    .endr\n"
        "    address x30, target\n"
        "    ldr x30, [x30]\n"
        "    br x30\n"
        ".irp n,0,1,2\n"
        "machine_end_\\n:\n"
        "    mov x30, #\\n\n"
        "    str x30, [sp, #8]\n"
        "    b machine_end\n"
        ".endr\n"
        "machine_end:\n"
        "    address x30, state\n"
        "    .irp n," X0_TO_X29 "\n"
        "    str x\\n, [x30, #8 * \\n]\n"
        "    .endr\n"
        "    ldp x0, x3, [sp], #16\n"
        "    mov x1, sp\n"
        "    mrs x2, nzcv\n"
        "    stp x0, x1, [x30, #240]\n"
        "    str x2, [x30, #256]\n"
        "    address x0, reached\n"
        "    str x3, [x0]\n"
        "    .irp n," LOW_16 "\n"
        "    ldr x0, [sp, #8 * \\n]\n"
        "    str x0, [x30, #400 + 8 * \\n]\n"
        "    .endr\n"
        "    vectors str\n"
        "    address x0, saved_stack\n"
        "    ldr x0, [x0]\n"
        "    mov sp, x0\n"
        "    kept ldr\n"
        "    add sp, sp, #160\n"
        "    ret\n"

        ".globl machine_scramble\n"
        "machine_scramble:\n"
        "    .irp n,0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
        "    movi v\\n\\().16b, #255\n"
        "    .endr\n"
        "    .irp n,8,9,10,11,12,13,14,15\n"
        "    fmov d\\n, d\\n\n"
        "    .endr\n"
        "    address x0, width\n"
        "    ldr x0, [x0]\n"
        "    cbz x0, 1f\n"
        "    setffr\n"
        "    .irp n," LOW_16 "\n"
        "    ptrue p\\n\\().b\n"
        "    .endr\n"
        "1:\n"
        "    .irp n," LOW_16 ",16,17,18\n"
        "    mov x\\n, #-1\n"
        "    .endr\n"
        "    ret\n"
        ".popsection\n");

machine_facts machine_examine(void)
{
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        __asm__ volatile(".arch_extension sve\nrdvl %0, #1" : "=r"(width));
    return (machine_facts){.register_count = 32,
                           .stack_pointer = 31,
                           .vector_count = 32,
                           .vector_bytes = width ? width : 16,
                           .mask_bytes = 16 * width / 8,
                           .flag_bits = 0xf0000000,
                           .other_bits = 15};
}

void machine_write_start(em_buffer *code)
{
    append(code, &(uint32_t){0xf84107fe}, 4); /* ldr x30, [sp], #16 */
}

/* str x30, [sp, #-16]!; ldr x30, . + 8; br x30 */
static const uint32_t far_jump[] = {0xf81f0ffe, 0x5800005e, 0xd61f03c0};

#endif

void machine_write_end(em_buffer *code, unsigned number)
{
    const char *ends[] = {machine_end_0, machine_end_1, machine_end_2};
    append(code, far_jump, sizeof far_jump);
    append(code, (const void *)&ends[number], sizeof ends[number]);
}

unsigned machine_run(const void *code, machine *before, machine *after, unsigned skew)
{
    state = *before;
    target = (uintptr_t)code;
    machine_enter(skew);
    *after = state;
    before->registers[machine_examine().stack_pointer] = first_stack;
    return (unsigned)reached;
}
