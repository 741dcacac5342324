/* Assembly at the top level and in functions, which names the module's symbols and libc's. */
#include "programs.h"

#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t counter = 10;
__attribute__((used)) static uint64_t private_counter = 20;

APART uint64_t called_from_assembly(uint64_t value)
{
    return mix(value, counter);
}

uint64_t written_in_assembly(uint64_t), absolute(long);
extern const uint64_t table_in_assembly[];
__asm__(".text\n"
        ".globl written_in_assembly, absolute, table_in_assembly\n"
        "written_in_assembly:\n"
        "    add counter(%rip), %rdi\n"
        "    add private_counter(%rip), %rdi\n"
        "    jmp called_from_assembly\n"
        "absolute:\n"
        "    jmp labs@PLT\n"
        ".section .rodata\n"
        "table_in_assembly: .quad 11, 22, 33\n"
        ".text\n");

__attribute__((naked)) static uint64_t without_a_frame(__attribute__((unused)) uint64_t value)
{
    __asm__("lea 1(%rdi), %rax; ret");
}

APART static uint64_t operands(uint64_t value)
{
    uint64_t high, bytes[2] = {value, 1};
    _Bool carry;
    __asm__("mulq %2" : "+a"(value), "=d"(high) : "m"(bytes[0]) : "cc");
    __asm__("addq %2, %0" : "+r"(value), "=@ccc"(carry) : "r"(high));
    __asm__ volatile("incq counter(%%rip); incq private_counter(%%rip)" ::: "memory", "cc");
    __asm__("1: rolq %1, %0; jc 2f; incq %0; 2:" : "+r"(value) : "J"(13) : "cc");
    __asm__ goto("testq $1, %0; jnz %l[odd]" : "+r"(value)::"cc" : odd);
    return value + carry;
odd:
    return value * 3;
}

static long own_process(void)
{
    long result = SYS_getpid;
    __asm__ volatile("syscall" : "+a"(result)::"rcx", "r11", "memory");
    return result;
}

int main(void)
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++)
        sum = operands(written_in_assembly(sum)) + without_a_frame(sum) + absolute(-i) +
              table_in_assembly[i % 3];
    show("sum", sum);
    show("process", own_process() == getpid());
    show("cpuid", __get_cpuid_max(0, NULL) > 0);
}
