/* An assembler with two working registers, A and B. A full buffer has used more than its capacity.
 */
#ifndef ASSEMBLE_H
#define ASSEMBLE_H

#include "vm.h"

typedef enum work_register { A, B } work_register;
typedef enum condition { ALWAYS, IF_A_IS_FALSE, IF_A_IS_NOT_B, IF_EITHER_IS_OBJECT } condition;
typedef value helper(value *frame, uint64_t operand);

/* Their hardware numbers, which happen to be the same on both processors. */
enum { REGISTER_A = 0, REGISTER_B = 1, REGISTER_SPARE = 2 };

void put_enter(em_buffer *out);
void put_return(em_buffer *out);    /* returns A */
void put_hand_over(em_buffer *out); /* leaves, and has the entry_point in A finish the call */
void put_load(em_buffer *out, work_register to, uint32_t slot);
void put_store(em_buffer *out, uint32_t slot); /* from A */
void put_constant(em_buffer *out, work_register to, uint64_t constant);
void put_integer_operator(em_buffer *out, opcode op); /* A = A op B */

/* A = callee(frame + base, operand) */
void put_call(em_buffer *out, helper *callee, uint32_t base, uint64_t operand);

/* Gives a jump for aim() to finish. */
uint8_t *put_jump(em_buffer *out, condition when);
void aim(uint8_t *jump, const uint8_t *target);

static inline uint8_t *here(const em_buffer *out)
{
    return out->bytes + out->used;
}

#endif
