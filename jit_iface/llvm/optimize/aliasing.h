/* What a native compiler knows about aliasing and a unit would forget, told to LLVM as scopes. */
#ifndef EMI_LLVM_OPTIMIZE_ALIASING_H
#define EMI_LLVM_OPTIMIZE_ALIASING_H

#include "jit_iface/llvm/ir/body.h"

/* An object of a frame that no other pointer can reach: a local, a fresh block or a `restrict`
 * parameter. */
typedef struct emi_separate_object {
    emi_map pointers; /* into it, in the body */
    LLVMMetadataRef scope;
} emi_separate_object;

typedef struct emi_frame_objects {
    bool *known; /* by block: it leads to the loop, so nothing has escaped yet */
    EMI_LIST(emi_separate_object) objects;
} emi_frame_objects;

/* To a loop entry, the frame's pointers are only values that it is handed. The first finds the
 * objects behind them, and the second marks the copy of one instruction. */
emi_frame_objects emi_find_frame_objects(emi_compiler *compiler, const emi_body *body,
                                         const emi_loop *loop);
void emi_mark_frame_access(emi_copy *copy, const emi_frame_objects *frame, LLVMValueRef original,
                           LLVMValueRef clone);

/* A loop's exit hands on the addresses of locals, which would keep them out of registers. Once the
 * callees are inlined, this has it hand on a copy of each small one that nothing else points to. */
void emi_copy_locals_at_exits(emi_unit *unit);

/* Sets the unit's `named_statics` apart from all other memory, in a function that has had its
 * callees inlined. */
void emi_mark_static_accesses(emi_unit *unit, LLVMValueRef function);

#endif
