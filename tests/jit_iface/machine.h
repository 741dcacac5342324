/* Runs a piece of machine code from a chosen state of every register, and gives the state after. */
#ifndef TESTS_JIT_IFACE_MACHINE_H
#define TESTS_JIT_IFACE_MACHINE_H

#include <em/emit.h>

enum { MACHINE_STACK_WORDS = 32 };

typedef struct machine {
    uint64_t registers[32]; /* the stack pointer's place is only written */
    uint64_t flags;
    uint64_t other; /* an integer on top of the x87 stack; with SVE, how many bits of FFR are set */
    uint64_t stack[MACHINE_STACK_WORDS]; /* the stack pointer is at the middle one */
    _Alignas(16) uint8_t masks[16 * 32]; /* these two are packed at this processor's width */
    uint8_t vectors[32 * 256];
} machine;

typedef struct machine_facts {
    unsigned register_count, stack_pointer;
    unsigned vector_count;
    size_t vector_bytes, mask_bytes; /* of one vector register; of all the masks */
    uint64_t flag_bits, other_bits;
    size_t red_zone_words;
} machine_facts;

machine_facts machine_examine(void);

/* These write what must come before the code, and at each place where it ends. machine_run() gives
 * the `number` of the end that was reached, which is 0, 1 or 2. */
void machine_write_start(em_buffer *code);
void machine_write_end(em_buffer *code, unsigned number);

/* `skew` moves the stack by that many of its smallest steps. Sets the stack pointer in `before`. */
unsigned machine_run(const void *code, machine *before, machine *after, unsigned skew);

/* Changes every register that a C function may, the x87 stack only if asked. */
void machine_scramble(bool x87);

#endif
