/* A routine's stub, and the direct calls that bypass it.
 *
 * Running code is changed only by one 4-byte store to the displacement of a jump or call, inside an
 * aligned 16 bytes. A processor fetches those together, so it sees the old target or the new one,
 * and both work: code is freed only once no thread can run it. */
#ifndef EMI_LLVM_MEMORY_STUBS_H
#define EMI_LLVM_MEMORY_STUBS_H

#include "jit_iface/llvm/memory/memory.h"

enum { EMI_STUB_BYTES = 32 };

void emi_stubs_create_locked(em_llvm_module *module);

/* Makes the routine of a function or a region. Its first call posts a task that runs
 * engine->threads->first_call. */
emi_routine *emi_routine_create_locked(emi_symbol *symbol, uint8_t *stub);

/* The same for a routine that is not in the bitcode, with a new symbol and stub. `name` must last.
 */
emi_routine *emi_routine_add_locked(em_llvm_module *module, const char *name);

/* The routine that a call of `address` comes to, or NULL: in a module or those that it needs, which
 * last as long as its code does; and in any module whose stubs are in the code map. */
emi_routine *emi_routine_at(const em_llvm_module *module, uint64_t address);
emi_routine *emi_any_routine_at_locked(const em_llvm *engine, uint64_t address);
void emi_stubs_announce(const em_llvm_module *module);

/* Sends the calls of a function to a later definition, or for NULL to its first again. */
void emi_routine_replace_locked(emi_routine *first, emi_routine *newest);

/* Points the stub and the direct calls at `code`; NULL makes the next call ask for a compile. */
void emi_routine_install(emi_routine *routine, void *code);

/* Fills the displacement of a call of `callee`, in code of its module that does not run yet. */
void emi_routine_link_call_locked(emi_routine *callee, emi_allocation *caller,
                                  uint8_t *displacement);

/* Frees a unit of optimised code that no thread can run, and that has left the code map. */
void emi_code_free_locked(em_llvm_module *module, emi_allocation *code);

/* Changes a 4-byte operand with one store, whatever its alignment. */
void emi_patch(uint8_t *operand, int32_t value);

/* Writes code for a function's entry to jump to, with r10 and r11 free. It keeps the arguments
 * while it calls `choose`, and then jumps to where that says. */
enum { EMI_DETOUR_BYTES = 34 };
void emi_detour_write(uint8_t *code, void *(*choose)(void *), void *context);

/* Makes code that calls `function` with `context` as its argument number `position`, from 0. */
void *emi_bind_argument_locked(em_llvm_module *module, void (*function)(void), unsigned position,
                               void *context);

#endif
