/* On-stack replacement: a copy of a body that starts at a loop, and reads the live values from a
 * buffer. The frame that is moving calls it, so locals stay where they are, in that frame.
 *
 * Jumping straight into an inner loop would turn the nest inside out, and spoil the loop passes.
 * The copy comes in through each enclosing header instead, where a flag sends it on to the next. */
#ifndef EMI_LLVM_IR_LOOP_ENTRY_H
#define EMI_LLVM_IR_LOOP_ENTRY_H

#include "jit_iface/llvm/ir/copy.h"
#include "jit_iface/llvm/ir/survey.h"

typedef struct emi_loop_entry {
    emi_copy *copy;
    const emi_loop *loop;
    emi_map arguments;      /* from live value */
    emi_values flags;       /* phis, in the enclosing headers */
    LLVMBasicBlockRef from; /* the block that leads to the next header on the way in */
    uint32_t next;          /* that header */
} emi_loop_entry;

/* Make a copy start at a loop: before its blocks, after each emi_copy_enter(), after each block's
 * instructions, and at the end. */
void emi_loop_entry_begin(emi_loop_entry *entry, emi_copy *copy, const emi_loop *loop);
void emi_loop_entry_pass(emi_loop_entry *entry);
void emi_loop_entry_leave(emi_loop_entry *entry);
void emi_loop_entry_finish(emi_loop_entry *entry);

#endif
