/* What a linker does: aliases, weak symbols, renamed symbols, functions chosen at load time, and
 * tables gathered from a section. */
#include "programs.h"

APART uint64_t original(uint64_t value)
{
    return mix(value, 3);
}
uint64_t second_name(uint64_t) __attribute__((alias("original")));
uint64_t weak_name(uint64_t) __attribute__((weak, alias("original")));

uint64_t cell = 5;
extern uint64_t same_cell __attribute__((alias("cell")));
_Thread_local uint64_t own_cell = 6;
extern _Thread_local uint64_t same_own_cell __attribute__((alias("own_cell")));
__attribute__((common)) uint64_t tentative;

extern uint64_t absent_cell __attribute__((weak));
uint64_t absent_function(uint64_t) __attribute__((weak));
static int by_reference(int) __attribute__((weakref("abs")));
long renamed(long) __asm__("labs");

/* The module's own function wins over the library's. */
APART int rand(void)
{
    return 4;
}

static uint64_t (*choose(void))(uint64_t)
{
    return original;
}
uint64_t chosen(uint64_t) __attribute__((ifunc("choose")));
static uint64_t (*volatile chosen_by_pointer)(uint64_t) = chosen;

__attribute__((target_clones("avx2", "default"))) uint64_t cloned(uint64_t value)
{
    return value * 7;
}

typedef struct command {
    uint64_t (*run)(uint64_t);
    uint64_t argument;
} command;
#define COMMAND __attribute__((used, section("commands"))) static const command
COMMAND first = {original, 1};
COMMAND second = {second_name, 2};
COMMAND third = {original, 3};
extern const command __start_commands[], __stop_commands[];

static void at_start(void)
{
    cell += 100;
}
__attribute__((used, section(".init_array"))) static void (*const start_entry)(void) = at_start;

static void at_end(void)
{
    puts("from .fini_array");
}
__attribute__((used, section(".fini_array"))) static void (*const end_entry)(void) = at_end;

int main(void)
{
    uint64_t sum = 0;
    for (long i = 0; until(i, HOT); i++) {
        sum = second_name(sum) + weak_name((uint64_t)i) + chosen(sum) + chosen_by_pointer(1);
        sum += ++same_cell + ++same_own_cell + ++tentative + cloned(sum);
        sum += &absent_cell ? absent_cell : absent_function ? absent_function(1) : 2;
        sum += (uint64_t)(by_reference((int)-i) + renamed(-i) + rand());
        for (const command *each = __start_commands; each < __stop_commands; each++)
            sum = mix(sum, each->run(each->argument));
    }
    show("sum", sum);
    show("cells", cell + own_cell);
    show("commands", (uint64_t)(__stop_commands - __start_commands));
}
