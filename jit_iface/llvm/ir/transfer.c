#include "jit_iface/llvm/ir/transfer.h"

#include "jit_iface/llvm/watch/versions.h"

LLVMTypeRef emi_loop_entry_type(emi_compiler *compiler, const emi_body *body)
{
    return LLVMFunctionType(emi_result_type(body->graph.function), &compiler->pointer, 1, false);
}

static uint32_t buffer_bytes(const emi_compiler *compiler, const emi_body *body)
{
    uint32_t most = 0;
    for (uint32_t i = 0; i < body->loops.count; i++) {
        const emi_values *live = &body->loops.items[i].live;
        uint32_t bytes = 0;
        for (uint32_t k = 0; k < live->count; k++)
            bytes += emi_slot_bytes(compiler, LLVMTypeOf(live->items[k]));
        most = bytes > most ? bytes : most;
    }
    return sizeof(emi_transfer) + most;
}

/*     held = NULL; code = next(buffer);
 *     do result = code(buffer); while ((code = next(buffer)));
 *     return result; */
static void emit_loop_over_entries(emi_exits *exits)
{
    emi_copy *copy = exits->copy;
    emi_compiler *compiler = copy->compiler;
    LLVMBuilderRef builder = compiler->builder;
    LLVMBasicBlockRef again = emi_copy_foreign(copy), done = emi_copy_foreign(copy);
    emi_store_slot(compiler, exits->buffer, &(uint32_t){offsetof(emi_transfer, held)},
                   LLVMConstNull(compiler->pointer));
    LLVMValueRef first =
        emi_call_runtime(copy->unit, compiler->pointer, "em.next_code", &exits->buffer, 1);
    LLVMBuildBr(builder, again);

    emi_copy_move_to(copy, again);
    LLVMValueRef code = LLVMBuildPhi(builder, compiler->pointer, "");
    LLVMValueRef result =
        emi_build_call(compiler, emi_result_type(copy->function), code, &exits->buffer, 1);
    LLVMValueRef next =
        emi_call_runtime(copy->unit, compiler->pointer, "em.next_code", &exits->buffer, 1);
    LLVMBuildCondBr(builder, LLVMBuildIsNotNull(builder, next, ""), again, done);
    emi_add_incoming(code, first, exits->onward);
    emi_add_incoming(code, next, again);

    emi_copy_move_to(copy, done);
    emi_return(compiler, result);
}

static void begin_exits(emi_exits *exits)
{
    emi_copy *copy = exits->copy;
    emi_compiler *compiler = copy->compiler;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(compiler->builder);
    exits->buffer = exits->in_loop_entry ? LLVMGetParam(copy->function, 0)
                                         : emi_add_buffer(compiler, copy->function,
                                                          buffer_bytes(compiler, exits->body));
    /* After a longjmp() this frame goes on, and must find what the loop did to its locals. */
    if (!exits->in_loop_entry && !exits->body->calls_setjmp && !exits->body->asks_for_frame)
        emi_unit_last_product(copy->unit)->exit_buffer = exits->buffer;
    exits->onward = emi_copy_foreign(copy);
    emi_copy_move_to(copy, exits->onward);
    if (exits->in_loop_entry)
        emi_return(compiler, emi_result_type(copy->function) == compiler->nothing
                                 ? NULL
                                 : LLVMGetUndef(emi_result_type(copy->function)));
    else
        emit_loop_over_entries(exits);
    emi_copy_move_to(copy, here);
}

void emi_emit_exit(emi_exits *exits, const emi_loop *loop, const LLVMValueRef *values,
                   LLVMValueRef destination)
{
    emi_compiler *compiler = exits->copy->compiler;
    if (!exits->onward)
        begin_exits(exits);
    emi_store_slot(compiler, exits->buffer, &(uint32_t){offsetof(emi_transfer, to)}, destination);
    uint32_t offset = sizeof(emi_transfer);
    for (uint32_t i = 0; i < loop->live.count; i++)
        emi_store_slot(compiler, exits->buffer, &offset, values[i]);
    LLVMBuildBr(compiler->builder, exits->onward);
}
