/* The stubs are assembly inside a C file so that the core stays C only, and can be one file. */
#include "jit_iface/emit/stubs.h"

#define EMI_HIDDEN __attribute__((visibility("hidden")))

#define EMI_LOW_16 "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define EMI_HIGH_16 "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EMI_ALL_32 EMI_LOW_16 "," EMI_HIGH_16

/* Around each stub. A slow path has moved the stack pointer behind the back of the host's unwind
 * table, and may lie outside it. So a stub's own table leads straight to the stack pointer and the
 * place in the probe that the slow path left on the stack. That takes two DWARF expressions: the
 * frame's address is the word at `base + offset`, and a register was saved at `base + offset`. */
#define EMI_STUB_MACROS                                                                            \
    ".macro emi_stub_begin name\n"                                                                 \
    "    .globl \\name\n"                                                                          \
    "    .hidden \\name\n"                                                                         \
    "    .type \\name, %function\n"                                                                \
    "    .p2align 4\n"                                                                             \
    "\\name:\n"                                                                                    \
    "    .cfi_startproc\n"                                                                         \
    ".endm\n"                                                                                      \
    ".macro emi_frame_at base, offset\n"                                                           \
    "    .cfi_escape 0x0f, 4, 0x70 + \\base, 0x80 | (\\offset), (\\offset) >> 7, 0x06\n"           \
    ".endm\n"                                                                                      \
    ".macro emi_saved_at reg, base, offset\n"                                                      \
    "    .cfi_escape 0x10, \\reg, 3, 0x70 + \\base, 0x80 | ((\\offset) & 127), ((\\offset) >> 7) " \
    "& 127\n"                                                                                      \
    ".endm\n"                                                                                      \
    ".macro emi_stub_end name\n"                                                                   \
    "    .cfi_endproc\n"                                                                           \
    "    .size \\name, . - \\name\n"                                                               \
    ".endm\n"

#if defined(__x86_64__)

#include <cpuid.h>
#include <pthread.h>

/* A counter's slow path is rare and can run a whole compiler, so XSAVE keeps everything. A value's
 * is frequent, and XSAVE would cost several times the work itself: it saves by plain moves, and
 * leaves the x87 stack alone, which em_value_trip() never uses.
 *
 * Loading a wide register marks its upper part as in use, which slows the SSE code that follows.
 * So the wide stubs reload no more than the widest part that was not zero. */
__asm__(".pushsection .text\n" EMI_STUB_MACROS

        ".macro emi_spill move, kind, stride\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    \\move %\\kind\\n, \\stride * \\n(%rsp)\n"
        "    .endr\n"
        ".endm\n"
        ".macro emi_reload move, kind, stride\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    \\move \\stride * \\n(%rsp), %\\kind\\n\n"
        "    .endr\n"
        ".endm\n"

        ".macro emi_save_plain\n"
        "    and $-16, %rsp\n"
        ".endm\n"
        ".macro emi_restore_plain\n"
        ".endm\n"

        ".macro emi_save_sse\n"
        "    sub $256, %rsp\n"
        "    and $-16, %rsp\n"
        "    emi_spill movaps, xmm, 16\n"
        ".endm\n"
        ".macro emi_restore_sse\n"
        "    emi_reload movaps, xmm, 16\n"
        ".endm\n"

        ".macro emi_save_avx\n"
        "    sub $512, %rsp\n"
        "    and $-32, %rsp\n"
        "    emi_spill vmovaps, ymm, 32\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    vorps %ymm\\n, %ymm0, %ymm0\n"
        "    .endr\n"
        "    vextractf128 $1, %ymm0, %xmm0\n"
        "    vptest %xmm0, %xmm0\n"
        "    setnz %bl\n"
        "    vzeroupper\n"
        ".endm\n"
        ".macro emi_restore_avx\n"
        "    test %bl, %bl\n"
        "    jnz 1f\n"
        "    emi_reload vmovaps, xmm, 32\n"
        "    jmp 2f\n"
        "1:  emi_reload vmovaps, ymm, 32\n"
        "2:\n"
        ".endm\n"

        ".macro emi_save_avx512\n"
        "    sub $2112, %rsp\n"
        "    and $-64, %rsp\n"
        "    .irp n," EMI_ALL_32 "\n"
        "    vmovaps %zmm\\n, 64 * \\n(%rsp)\n"
        "    .endr\n"
        "    .irp n,0,1,2,3,4,5,6,7\n"
        "    kmovq %k\\n, 2048 + 8 * \\n(%rsp)\n"
        "    .endr\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    vporq %zmm\\n, %zmm0, %zmm0\n"
        "    .endr\n"
        "    vptestmq %zmm0, %zmm0, %k0\n" /* a bit for each 64 that are not zero */
        "    kmovw %k0, %ebx\n"
        "    vzeroupper\n"
        ".endm\n"
        ".macro emi_restore_avx512\n"
        "    .irp n," EMI_HIGH_16 "\n"
        "    vmovaps 64 * \\n(%rsp), %zmm\\n\n"
        "    .endr\n"
        "    .irp n,0,1,2,3,4,5,6,7\n"
        "    kmovq 2048 + 8 * \\n(%rsp), %k\\n\n"
        "    .endr\n"
        "    cmp $4, %ebx\n"
        "    jae 1f\n"
        "    emi_reload vmovaps, xmm, 64\n"
        "    jmp 3f\n"
        "1:  cmp $16, %ebx\n"
        "    jae 2f\n"
        "    emi_reload vmovaps, ymm, 64\n"
        "    jmp 3f\n"
        "2:  emi_reload vmovaps, zmm, 64\n"
        "3:\n"
        ".endm\n"

        ".macro emi_save_fxsave\n"
        "    sub $512, %rsp\n"
        "    and $-16, %rsp\n"
        "    fxsave64 (%rsp)\n"
        "    emms\n" /* C code expects an empty x87 stack */
        ".endm\n"
        ".macro emi_restore_fxsave\n"
        "    fxrstor64 (%rsp)\n"
        ".endm\n"

        ".macro emi_save_xsave\n"
        "    sub emi_xsave_bytes(%rip), %rsp\n"
        "    and $-64, %rsp\n"
        "    xor %edx, %edx\n"
        "    .irp n,0,1,2,3,4,5,6,7\n" /* XRSTOR checks parts of the header that XSAVE leaves */
        "    mov %rdx, 512 + 8 * \\n(%rsp)\n"
        "    .endr\n"
        "    mov emi_xsave_parts(%rip), %eax\n"
        "    xsave64 (%rsp)\n"
        "    emms\n"
        "    vzeroupper\n"
        ".endm\n"
        ".macro emi_restore_xsave\n"
        "    mov %rax, %rbx\n"
        "    mov emi_xsave_parts(%rip), %eax\n"
        "    xor %edx, %edx\n"
        "    xrstor64 (%rsp)\n"
        "    mov %rbx, %rax\n"
        ".endm\n"

        /* The return address is at `base + offset`. DWARF numbers rbx 3, rbp 6, rsp 7, rip 16. */
        ".macro emi_caller_at trip, base, offset\n"
        "    .ifc \\trip, call\n"
        "    .cfi_def_cfa \\base, \\offset + 8\n"
        "    .else\n"
        "    emi_frame_at \\base, (\\offset+40)\n"
        "    emi_saved_at 16, \\base, (\\offset+48)\n"
        "    .endif\n"
        ".endm\n"

        ".macro emi_stub trip, state\n"
        "    emi_stub_begin emi_stub_\\trip\\()_\\state\n"
        "    emi_caller_at \\trip, 7, 0\n"
        "    endbr64\n"
        "    push %rbp\n"
        "    emi_caller_at \\trip, 7, 8\n"
        "    mov %rsp, %rbp\n"
        "    emi_caller_at \\trip, 6, 8\n"
        "    emi_saved_at 6, 6, 0\n"
        "    .irp r,rbx,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n"
        "    push %\\r\n"
        "    .endr\n"
        "    emi_saved_at 3, 6, -8\n"
        "    emi_save_\\state\n"
        "    mov 16(%rbp), %rdi\n"
        "    mov 24(%rbp), %rsi\n"
        "    mov 32(%rbp), %rdx\n"
        "    .ifc \\trip, call\n"
        "    call *%rsi\n"
        "    .else\n"
        "    call em_\\trip\\()_trip@PLT\n"
        "    .endif\n"
        "    emi_restore_\\state\n"
        "    lea -72(%rbp), %rsp\n"
        "    .irp r,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rbx,rbp\n"
        "    pop %\\r\n"
        "    .endr\n"
        "    emi_caller_at \\trip, 7, 0\n"
        "    .cfi_restore %rbx\n"
        "    .cfi_restore %rbp\n"
        "    ret $24\n"
        "    emi_stub_end emi_stub_\\trip\\()_\\state\n"
        ".endm\n"

        "emi_stub counter, plain\n"
        "emi_stub counter, fxsave\n"
        "emi_stub counter, xsave\n"
        "emi_stub value, plain\n"
        "emi_stub value, sse\n"
        "emi_stub value, avx\n"
        "emi_stub value, avx512\n"
        "emi_stub value, xsave\n"
        "emi_stub call, fxsave\n"
        "emi_stub call, xsave\n"
        ".popsection\n");

EMI_HIDDEN extern const char emi_stub_counter_plain[], emi_stub_counter_fxsave[],
    emi_stub_counter_xsave[], emi_stub_value_plain[], emi_stub_value_sse[], emi_stub_value_avx[],
    emi_stub_value_avx512[], emi_stub_value_xsave[], emi_stub_call_fxsave[], emi_stub_call_xsave[];

/* Parts of the processor's state, as bits of XCR0. */
enum {
    XSTATE_AVX = 1 << 2,
    XSTATE_AVX512 = 7 << 5,
    XSTATE_APX = 1 << 19, /* r16 to r31 */
    XSTATE_KEPT = 3 | XSTATE_AVX | XSTATE_AVX512 | XSTATE_APX
};

/* Facts about the processor, set once, before any stub's address is given out. The first two stay
 * zero without AVX. */
EMI_HIDDEN __attribute__((used)) uint32_t emi_xsave_parts;
EMI_HIDDEN __attribute__((used)) uint64_t emi_xsave_bytes;
static bool has_wide_masks;

static void examine_processor(void)
{
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE) || !(c & bit_AVX))
        return;
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    if (!(a & XSTATE_AVX))
        return;
    emi_xsave_parts = a & XSTATE_KEPT;
    for (unsigned part = 2; part < 32; part++) {
        if (!(emi_xsave_parts >> part & 1))
            continue;
        __cpuid_count(0xd, part, a, b, c, d); /* the part's size and offset */
        if (a + b > emi_xsave_bytes)
            emi_xsave_bytes = a + b;
    }
    __cpuid_count(7, 0, a, b, c, d);
    has_wide_masks = b & bit_AVX512BW;
}

static pthread_once_t examined = PTHREAD_ONCE_INIT;

uintptr_t emi_call_stub(void)
{
    pthread_once(&examined, examine_processor);
    return (uintptr_t)(emi_xsave_parts ? emi_stub_call_xsave : emi_stub_call_fxsave);
}

uintptr_t emi_stub(bool for_value, bool keep_vectors)
{
    pthread_once(&examined, examine_processor);
    bool apx = emi_xsave_parts & XSTATE_APX, avx512 = emi_xsave_parts & XSTATE_AVX512;
    if (!keep_vectors && !apx)
        return (uintptr_t)(for_value ? emi_stub_value_plain : emi_stub_counter_plain);
    if (!emi_xsave_parts)
        return (uintptr_t)(for_value ? emi_stub_value_sse : emi_stub_counter_fxsave);
    if (!for_value)
        return (uintptr_t)emi_stub_counter_xsave;
    if (apx || (avx512 && !has_wide_masks))
        return (uintptr_t)emi_stub_value_xsave;
    return (uintptr_t)(avx512 ? emi_stub_value_avx512 : emi_stub_value_avx);
}

#elif defined(__aarch64__)

#include "base/cpus.h"

/* C code keeps only the low halves of v8 to v15, so all 32 are saved. With SVE, writing a v
 * register clears the rest of its z register, so those are saved whole. */
__asm__(".pushsection .text\n"
        ".arch_extension sve\n" EMI_STUB_MACROS

        ".macro emi_pairs move, kind, base, at, step, first, second, rest:vararg\n"
        "    \\move \\kind\\first, \\kind\\second, [\\base, #(\\at)]\n"
        "    .ifnb \\rest\n"
        "    emi_pairs \\move, \\kind, \\base, (\\at+\\step), \\step, \\rest\n"
        "    .endif\n"
        ".endm\n"

        ".macro emi_save_plain\n"
        ".endm\n"
        ".macro emi_restore_plain\n"
        ".endm\n"

        ".macro emi_save_neon\n"
        "    sub sp, sp, #512\n"
        "    emi_pairs stp, q, sp, 0, 32, " EMI_ALL_32 "\n"
        ".endm\n"
        ".macro emi_restore_neon\n"
        "    emi_pairs ldp, q, sp, 0, 32, " EMI_ALL_32 "\n"
        ".endm\n"

        /* A predicate is an eighth of a vector, so 17 of them fit in three. */
        ".macro emi_save_sve\n"
        "    addvl sp, sp, #-32\n"
        "    addvl sp, sp, #-3\n"
        "    .irp n," EMI_ALL_32 "\n"
        "    str z\\n, [sp, #(3 + \\n), mul vl]\n"
        "    .endr\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    str p\\n, [sp, #\\n, mul vl]\n"
        "    .endr\n"
        "    rdffr p0.b\n"
        "    str p0, [sp, #16, mul vl]\n"
        ".endm\n"
        ".macro emi_restore_sve\n"
        "    ldr p0, [sp, #16, mul vl]\n"
        "    wrffr p0.b\n"
        "    .irp n," EMI_LOW_16 "\n"
        "    ldr p\\n, [sp, #\\n, mul vl]\n"
        "    .endr\n"
        "    .irp n," EMI_ALL_32 "\n"
        "    ldr z\\n, [sp, #(3 + \\n), mul vl]\n"
        "    .endr\n"
        ".endm\n"

        /* What the slow path pushed is at `base + offset`. */
        ".macro emi_caller_at base, offset\n"
        "    emi_frame_at \\base, (\\offset+32)\n"
        "    emi_saved_at 30, \\base, (\\offset+24)\n"
        "    emi_saved_at 15, \\base, (\\offset+40)\n"
        ".endm\n"

        ".macro emi_stub trip, state\n"
        "    emi_stub_begin emi_stub_\\trip\\()_\\state\n"
        "    .cfi_return_column x15\n" /* x30 may hold the host's own return address */
        "    emi_caller_at 31, 0\n"
        "    hint #34\n" /* bti c */
        "    stp x29, x30, [sp, #-176]!\n"
        "    emi_caller_at 31, 176\n"
        "    mov x29, sp\n"
        "    emi_caller_at 29, 176\n"
        "    emi_saved_at 29, 29, 0\n"
        "    emi_pairs stp, x, x29, 16, 16, " EMI_LOW_16 ",16,17,18,19\n"
        "    emi_save_\\state\n"
        "    ldp x0, x1, [x29, #176]\n"
        "    ldr x2, [x29, #192]\n"
        "    bl em_\\trip\\()_trip\n"
        "    str x0, [x29, #176]\n"
        "    emi_restore_\\state\n"
        "    emi_pairs ldp, x, x29, 16, 16, " EMI_LOW_16 ",16,17,18,19\n"
        "    mov sp, x29\n"
        "    ldp x29, x30, [sp], #176\n"
        "    emi_caller_at 31, 0\n"
        "    .cfi_restore x29\n"
        "    ret\n"
        "    emi_stub_end emi_stub_\\trip\\()_\\state\n"
        ".endm\n"

        ".irp state,plain,neon,sve\n"
        "emi_stub counter, \\state\n"
        "emi_stub value, \\state\n"
        ".endr\n"
        ".popsection\n");

EMI_HIDDEN extern const char emi_stub_counter_plain[], emi_stub_counter_neon[],
    emi_stub_counter_sve[], emi_stub_value_plain[], emi_stub_value_neon[], emi_stub_value_sve[];

uintptr_t emi_stub(bool for_value, bool keep_vectors)
{
    if (!keep_vectors)
        return (uintptr_t)(for_value ? emi_stub_value_plain : emi_stub_counter_plain);
    if (emi_cpu_has_sve())
        return (uintptr_t)(for_value ? emi_stub_value_sve : emi_stub_counter_sve);
    return (uintptr_t)(for_value ? emi_stub_value_neon : emi_stub_counter_neon);
}

#else

uintptr_t emi_stub(bool for_value, bool keep_vectors)
{
    (void)for_value;
    (void)keep_vectors;
    return 0;
}

#endif
