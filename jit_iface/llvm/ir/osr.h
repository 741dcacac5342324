/* On-stack replacement: the code by which a frame leaves at the head of a loop, and the loop entry
 * in which it goes on. watch/versions.h says how it gets from one to the other.
 *
 * A loop entry is a copy of a body that starts at a loop, and reads the live values from a buffer.
 * The frame that is moving calls it, so locals stay where they are, in that frame.
 *
 * Jumping straight into an inner loop would turn the nest inside out, and spoil the loop passes.
 * The copy comes in through each enclosing header instead, where a flag sends it on to the next. */
#ifndef EMI_LLVM_IR_OSR_H
#define EMI_LLVM_IR_OSR_H

#include "jit_iface/llvm/ir/copy.h"

/* Begins to copy `body` into `inlinee`, or if that is NULL into a new product of the unit. The copy
 * is a loop entry if it has a `start`. `wanted` is as for emi_copy_begin(). */
void emi_osr_begin(emi_copy *copy, emi_unit *unit, const emi_body *body, const emi_loop *start,
                   LLVMValueRef inlinee, const bool *wanted);

/* The first takes the place of emi_copy_enter(). The second comes after each block's instructions,
 * and the third after emi_copy_finish() and all the exits. */
LLVMValueRef emi_osr_enter(emi_copy *copy, uint32_t block);
void emi_osr_leave(emi_copy *copy);
void emi_osr_finish(emi_copy *copy);

/* Ends the builder's block by leaving `loop` for `destination`. A live value that is a key of
 * `newer` is passed on as what that gives. */
void emi_osr_exit(emi_copy *copy, const emi_loop *loop, const emi_map *newer,
                  LLVMValueRef destination);

#endif
