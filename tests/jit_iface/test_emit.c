/* Both emitters, on any host: what they refuse, and their code as Capstone reads it. */
#include "base/arith.h"

#include <em/emit.h>

#include <capstone/capstone.h>
#include <criterion/criterion.h>
#include <inttypes.h>
#include <string.h>

#define AT(address) ((void *)(uintptr_t)(address))
#define CODE 0x10000000
#define COLD 0x10010000
#define STUB 0x10020000
#define NEAR AT(0x20000040)
#define FAR AT(0x7f1234567890)

static _Alignas(4) uint8_t code_bytes[EM_MAX_PROBE_BYTES], cold_bytes[EM_MAX_PROBE_BYTES];
static em_buffer code, cold;

/* Also empties the buffers. */
static em_emitter emitter_for(em_arch arch, em_lane_source source)
{
    code = (em_buffer){code_bytes, 0, sizeof code_bytes, AT(CODE)};
    cold = (em_buffer){cold_bytes, 0, sizeof cold_bytes, AT(COLD)};
    return (em_emitter){.size = sizeof(em_emitter),
                        .code = &code,
                        .cold = &cold,
                        .arch = arch,
                        .scratch = 1 << 10 | 1 << 11,
                        .lane_source = source,
                        .lane_register = 14,
                        .lane_offset = 24,
                        .counter_stub = AT(STUB),
                        .value_stub = AT(STUB)};
}

typedef struct listing {
    char text[4096];
    uint64_t starts[128], targets[16]; /* of instructions; of jumps */
    size_t start_count, target_count;
} listing;

static void disassemble(listing *out, em_arch arch, const em_buffer *buffer)
{
    csh capstone;
    cs_insn *decoded;
    bool x86 = arch == EM_ARCH_X86_64;
    cr_assert_eq(
        cs_open(x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, x86 ? CS_MODE_64 : CS_MODE_ARM, &capstone),
        CS_ERR_OK);
    uint64_t end = (uintptr_t)buffer->runs_at;
    size_t count = cs_disasm(capstone, buffer->bytes, buffer->used, end, 0, &decoded);
    for (size_t i = 0; i < count; i++) {
        const cs_insn *each = &decoded[i];
        size_t length = strlen(out->text);
        snprintf(out->text + length, sizeof out->text - length, "%s%s%s%s", length ? "; " : "",
                 each->mnemonic, each->op_str[0] ? " " : "", each->op_str);
        out->starts[out->start_count++] = each->address;
        const char *number = strstr(each->op_str, "0x");
        if (number && (strchr("jb", each->mnemonic[0]) || strncmp(each->mnemonic, "cb", 2) == 0 ||
                       strcmp(each->mnemonic, "call") == 0))
            out->targets[out->target_count++] = strtoull(number, NULL, 16);
        end += each->size;
    }
    if (count > 0)
        cs_free(decoded, count);
    cs_close(&capstone);
    if (end != (uintptr_t)buffer->runs_at + buffer->used)
        cr_assert_fail("undecodable bytes after: %s", out->text);
}

/* Also empties the buffers. A NULL `slow` is not compared. */
static void expect(em_emitter *emitter, em_status status, const char *fast, const char *slow)
{
    listing hot = {0}, rest = {0};
    cr_assert_eq(status, EM_OK, "%s", em_last_error());
    disassemble(&hot, emitter->arch, &code);
    disassemble(&rest, emitter->arch, &cold);
    cr_expect_str_eq(hot.text, fast);
    if (slow)
        cr_expect_str_eq(rest.text, slow);
    code.used = cold.used = 0;
}

Test(emit, x86_counts_from_each_lane_source)
{
    em_emitter e = emitter_for(EM_ARCH_X86_64, EM_LANE_IN_GS);
    expect(&e, em_emit_count(&e, NEAR), "inc qword ptr gs:[rip + 0x10000038]", "");
    expect(&e, em_emit_count(&e, FAR), "movabs r10, 0x7f1234567890; inc qword ptr gs:[r10]", "");
    e.lane_source = EM_LANE_NONE;
    expect(&e, em_emit_count(&e, NEAR), "inc qword ptr [rip + 0x10000039]", "");
    e.lane_source = EM_LANE_IN_REGISTER;
    expect(&e, em_emit_count(&e, NEAR), "lea r10, [rip + 0x10000039]; inc qword ptr [r10 + r14]",
           "");
    e.lane_source = EM_LANE_IN_FIELD;
    expect(&e, em_emit_count(&e, FAR),
           "movabs r10, 0x7f1234567890; add r10, qword ptr [r14 + 0x18]; inc qword ptr [r10]", "");
    e.lane_source = EM_LANE_IN_TLS;
    expect(&e, em_emit_count(&e, FAR),
           "movabs r10, 0x7f1234567890; add r10, qword ptr fs:[0x18]; inc qword ptr [r10]", "");
}

Test(emit, x86_keeps_flags_and_skips)
{
    em_emitter e = emitter_for(EM_ARCH_X86_64, EM_LANE_IN_GS);
    e.keep_flags = true;
    expect(&e, em_emit_count(&e, NEAR),
           "mov r10, qword ptr gs:[rip + 0x10000038]; lea r10, [r10 + 1]; "
           "mov qword ptr gs:[rip + 0x1000002c], r10",
           "");
    e.skip_if = AT(0x20000000);
    e.scratch = 0;
    expect(&e, em_emit_count(&e, NEAR),
           "lea rsp, [rsp - 0x80]; push rax; lahf; seto al; cmp byte ptr [rip + 0xfffffef], 0; "
           "jne 0x1000001f; inc qword ptr gs:[rip + 0x10000021]; add al, 0x7f; sahf; pop rax; "
           "lea rsp, [rsp + 0x80]",
           "");
}

#define FOR_UNWINDERS(back)                                                               \
    "lea rax, [rsp + 0xa8]; mov qword ptr [rsp + 0x18], rax; lea rax, [rip - " back "]; " \
    "mov qword ptr [rsp + 0x20], rax; "

Test(emit, x86_slow_paths_are_out_of_line)
{
    em_emitter e = emitter_for(EM_ARCH_X86_64, EM_LANE_IN_REGISTER);
    expect(
        &e, em_emit_value(&e, FAR, 7),
        "movabs r10, 0x7f1234567890; dec dword ptr [r10 + r14]; js 0x10010000",
        "lea rsp, [rsp - 0x90]; push rax; push rdi; push r14; " FOR_UNWINDERS(
            "0x1000c") "movabs rax, 0x7f1234567890; "
                       "push rax; call 0x10020000; pop rax; lea rsp, [rsp + 0x90]; jmp 0x10000014");
    expect(&e, em_emit_loop(&e, FAR, 11, NULL),
           "movabs r10, 0x7f1234567890; mov r11, qword ptr [r10 + r14]; lea r11, [r11 + 1]; "
           "mov qword ptr [r10 + r14], r11; cmp r11, qword ptr [r10 + r14 + 0x7800]; "
           "jae 0x10010000",
           "lea rsp, [rsp - 0x90]; push rax; push rax; push r14; " FOR_UNWINDERS(
               "0xfffc") "movabs rax, 0x7f1234567890; "
                         "push rax; call 0x10020000; mov r11, rax; pop rax; lea rsp, [rsp + 0x90]; "
                         "test r11, r11; je 0x10010049; jmp r11; jmp 0x10000024");
}

Test(emit, aarch64_counts_from_each_lane_source)
{
    em_emitter e = emitter_for(EM_ARCH_AARCH64, EM_LANE_NONE);
#define INCREMENT "ldr x11, [x10]; add x11, x11, #1; str x11, [x10]"
#define NEAR_ADDRESS "adrp x10, #0x20000000; add x10, x10, #0x40; "
    expect(&e, em_emit_count(&e, NEAR), NEAR_ADDRESS INCREMENT, "");
    expect(&e, em_emit_count(&e, FAR),
           "movz x10, #0x7890; movk x10, #0x3456, lsl #16; movk x10, #0x7f12, lsl #32; " INCREMENT,
           "");
    e.lane_source = EM_LANE_IN_REGISTER;
    expect(&e, em_emit_count(&e, NEAR), NEAR_ADDRESS "add x10, x10, x14; " INCREMENT, "");
    e.lane_source = EM_LANE_IN_FIELD;
    expect(&e, em_emit_count(&e, NEAR),
           "ldr x11, [x14, #0x18]; " NEAR_ADDRESS "add x10, x10, x11; " INCREMENT, "");
    e.lane_source = EM_LANE_IN_TLS;
    expect(&e, em_emit_count(&e, NEAR),
           "mrs x11, tpidr_el0; ldr x11, [x11, #0x18]; " NEAR_ADDRESS
           "add x10, x10, x11; " INCREMENT,
           "");
}

Test(emit, aarch64_slow_paths_are_out_of_line)
{
    em_emitter e = emitter_for(EM_ARCH_AARCH64, EM_LANE_IN_REGISTER);
    expect(&e, em_emit_value(&e, NEAR, 7),
           NEAR_ADDRESS "add x10, x10, x14; ldr w11, [x10]; subs w11, w11, #1; str w11, [x10]; "
                        "b.mi #0x10010000",
           "adr x10, #0x1000001c; mov x11, sp; stp x11, x10, [sp, #-0x10]!; "
           "stp x7, x30, [sp, #-0x10]!; " NEAR_ADDRESS "stp x10, x14, [sp, #-0x10]!; "
           "bl #0x10020000; ldr x30, [sp, #0x18]; add sp, sp, #0x30; b #0x1000001c");
    e.keep_flags = true;
    expect(&e, em_emit_check(&e, NEAR),
           "str x0, [sp, #-0x10]!; mrs x10, nzcv; adrp x11, #0x20000000; add x11, x11, #0x40; "
           "add x11, x11, x14; ldr x0, [x11]; add x0, x0, #1; str x0, [x11]; "
           "ldr x11, [x11, #0x7800]; cmp x0, x11; b.hs #0x10010000; msr nzcv, x10; "
           "ldr x0, [sp], #0x10",
           NULL);
}

/* The address that the first instruction of `e`'s code names, in whichever form. */
static uint64_t first_address(const em_emitter *e)
{
    listing hot = {0};
    disassemble(&hot, e->arch, &code);
    const char *rip = strstr(hot.text, "rip ");
    uint64_t number = strtoull(strstr(hot.text, "0x"), NULL, 16);
    if (rip)
        return rip[4] == '+' ? hot.starts[1] + number : hot.starts[1] - number;
    for (const char *at = hot.text; (at = strstr(at + 1, "movk x10, #"));) {
        char *rest;
        uint64_t bits = strtoull(at + strlen("movk x10, #"), &rest, 0);
        number |= bits << strtoul(rest + strlen(", lsl #"), NULL, 10);
    }
    const char *low = strstr(hot.text, "add x10, x10, #");
    return low ? number + strtoull(low + strlen("add x10, x10, #"), NULL, 0) : number;
}

Test(emit, addresses_are_right_on_both_sides_of_each_reach)
{
    const uint64_t here = 0x500000000ff8;
    for (em_arch arch = EM_ARCH_X86_64; arch <= EM_ARCH_AARCH64; arch++) {
        int64_t reach = (int64_t)1 << (arch == EM_ARCH_X86_64 ? 31 : 32);
        for (int64_t step = -9000; step < 9000; step += 40) {
            for (int64_t sign = -1; sign <= 1; sign += 2) {
                em_emitter e = emitter_for(arch, EM_LANE_IN_REGISTER);
                uint64_t address = here + (uint64_t)(sign * reach + step);
                code.runs_at = AT(here);
                if (address % 65536 < 16)
                    continue; /* printed in decimal */
                if (em_emit_count(&e, AT(address)) != EM_OK || first_address(&e) != address)
                    cr_assert_fail("%" PRIx64 " became %" PRIx64, address, first_address(&e));
            }
        }
    }
}

static em_status emit_any(em_emitter *e, uint64_t kind, void *address, unsigned operand)
{
    return kind == 0   ? em_emit_count(e, address)
           : kind == 1 ? em_emit_check(e, address)
           : kind == 2 ? em_emit_value(e, address, operand)
                       : em_emit_loop(e, address, operand, kind == 3 ? AT(CODE) : NULL);
}

/* A slow path names a place a few bytes back, in its own probe. */
static bool reaches_out_by_rip(const char *text)
{
    for (const char *at = text; (at = strstr(at, "rip ")); at++)
        if (at[4] != '-' || strtoull(at + 6, NULL, 0) > 64)
            return true;
    return false;
}

Test(emit, random_probes_decode_and_jump_to_whole_instructions)
{
    uint64_t seed = 7;
    for (int trial = 0; trial < 4000; trial++) {
        uint64_t bits = emi_random(&seed);
        bool x86 = bits & 1;
        em_lane_source source = (em_lane_source)emi_random_below(&seed, EM_LANE_NONE + 1);
        em_emitter e = emitter_for(x86 ? EM_ARCH_X86_64 : EM_ARCH_AARCH64,
                                   !x86 && source == EM_LANE_IN_GS ? EM_LANE_IN_TLS : source);
        void *wide = AT(0x1234567812345678);
        e.scratch = bits & 2 ? 0 : (uint32_t)emi_random(&seed) & (x86 ? 0xffef : 0x7fffffff);
        e.lane_register = 5 + (unsigned)emi_random_below(&seed, x86 ? 11 : 26);
        e.lane_offset = (int32_t)emi_random(&seed) / (bits & 4 ? 2 : 1 << 24) | 8;
        e.keep_flags = bits & 8;
        e.movable = bits & 16;
        e.skip_if = bits & 32 ? NULL : bits & 64 ? NEAR : wide;
        cold.runs_at = bits & 128 ? AT(COLD) : FAR;
        e.counter_stub = e.value_stub = bits & 256 ? AT(STUB) : wide;
        if (emit_any(&e, emi_random_below(&seed, 5), bits & 512 ? NEAR : wide, bits >> 10 & 3) !=
            EM_OK)
            cr_assert_fail("trial %d: %s", trial, em_last_error());

        listing all = {.starts = {CODE + code.used, STUB}, .start_count = 2};
        disassemble(&all, e.arch, &code);
        disassemble(&all, e.arch, &cold);
        bool good = code.used + cold.used <= EM_MAX_PROBE_BYTES;
        good &= !e.movable || (!reaches_out_by_rip(all.text) && !strstr(all.text, "adrp"));
        good &= cold.used == 0 || (!e.movable && bits & 128);
        for (size_t i = 0; i < all.target_count; i++) {
            size_t found = 0;
            while (found < all.start_count && all.starts[found] != all.targets[i])
                found++;
            good &= found < all.start_count;
        }
        if (!good)
            cr_assert_fail("trial %d: %s", trial, all.text);
    }
}

Test(emit, a_short_buffer_is_an_error_and_nothing_is_written)
{
    for (unsigned choice = 0; choice < 4; choice++) {
        em_emitter e = emitter_for(choice & 1 ? EM_ARCH_X86_64 : EM_ARCH_AARCH64, EM_LANE_NONE);
        em_buffer *buffer = choice & 2 ? &code : &cold;
        cr_assert_eq(em_emit_check(&e, FAR), EM_OK);
        size_t needed = buffer->used;
        code.used = cold.used = 0;
        memset(code_bytes, 0, sizeof code_bytes);
        memset(cold_bytes, 0, sizeof cold_bytes);
        for (buffer->capacity = 0; buffer->capacity < needed; buffer->capacity++) {
            cr_assert_eq(em_emit_check(&e, FAR), EM_ERR_LIMIT);
            cr_assert(strstr(em_last_error(), choice & 2 ? "code buffer" : "cold buffer"));
            cr_assert_eq(code.used + cold.used + code_bytes[0] + cold_bytes[0], 0);
        }
        cr_assert_eq(em_emit_check(&e, FAR), EM_OK);
        cr_assert_eq(buffer->used, needed);
    }
}

#define REFUSED(change, call, status, words)                              \
    do {                                                                  \
        em_emitter e = emitter_for(EM_ARCH_AARCH64, EM_LANE_IN_FIELD);    \
        change;                                                           \
        cr_expect_eq(call, status);                                       \
        cr_expect(strstr(em_last_error(), words), "%s", em_last_error()); \
    } while (0)

Test(emit, mistakes_are_named)
{
    const em_status bad = EM_ERR_ARGUMENT;
    cr_expect_eq(em_emit_count(NULL, NEAR), bad);
    REFUSED(, em_emit_count(&e, NULL), bad, "address is NULL");
    REFUSED(e.size = 0, em_emit_count(&e, NEAR), bad, "em_emitter");
    REFUSED(e.arch = EM_ARCH_X86_64, em_emit_value(&e, NEAR, 16), bad, "has no register 16");
    REFUSED(e.scratch = 1U << 31, em_emit_count(&e, NEAR), bad, "scratch: register 31 is the st");
    REFUSED(e.lane_register = 99, em_emit_count(&e, NEAR), bad, "lane_register");
    REFUSED(e.lane_offset = INT32_MAX, em_emit_count(&e, NEAR), bad, "lane_offset");
    REFUSED(, em_emit_value(&e, NEAR, 31), bad, "value_register");
    REFUSED(, em_emit_loop(&e, NEAR, 14, NULL), bad, "also the lane_register");
    REFUSED(, em_emit_loop(&e, NEAR, 0, FAR), EM_ERR_LIMIT, "128 MiB");
    REFUSED(, em_emit_poll(&e, NEAR, 0, NULL), bad, "needs an exit");
    REFUSED(, em_emit_loop(&e, NEAR, 0, AT(CODE + 2)), bad, "exit is not aligned");
    REFUSED(e.movable = true, em_emit_loop(&e, NEAR, 0, AT(COLD)), bad, "outside the code buffer");
    REFUSED(e.code = NULL, em_emit_count(&e, NEAR), bad, "code buffer");
    REFUSED(code.bytes = NULL, em_emit_count(&e, NEAR), bad, "are NULL");
    REFUSED(code.used = 2, em_emit_count(&e, NEAR), bad, "not aligned");
    REFUSED(cold.used = 4096, em_emit_count(&e, NEAR), bad, "capacity");
    REFUSED(cold.bytes = code_bytes + 16, em_emit_count(&e, NEAR), bad, "overlap");
    REFUSED(e.lane_source = EM_LANE_IN_GS, em_emit_count(&e, NEAR), EM_ERR_UNSUPPORTED, "GS");
}

Test(emit, foreign_code_never_points_into_this_process)
{
    int refused = 0;
    for (em_arch arch = EM_ARCH_X86_64; arch <= EM_ARCH_AARCH64; arch++) {
        em_emitter e = emitter_for(arch, EM_LANE_IN_TLS);
        e.counter_stub = NULL;
        refused += em_emit_check(&e, NEAR) == EM_ERR_UNSUPPORTED;
        e.lane_offset = 0;
        refused += em_emit_count(&e, NEAR) == EM_ERR_UNSUPPORTED;
    }
    cr_assert_eq(refused, 2);
}
