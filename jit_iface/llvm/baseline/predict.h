/* Guesses at what will be called soon, for tier 0 to compile before it is needed. */
#ifndef EMI_LLVM_BASELINE_PREDICT_H
#define EMI_LLVM_BASELINE_PREDICT_H

#include "jit_iface/llvm/ir/body.h"

typedef struct emi_guess {
    emi_routine *routine;
    float chance;
} emi_guess;

typedef EMI_LIST(emi_guess) emi_guesses;

typedef struct emi_predictions {
    emi_guesses likely; /* engine->lock; a heap */
} emi_predictions;

/* The callees without code that may run, given the `chance` that the body does. */
emi_guesses emi_guess_callees(emi_compiler *compiler, const emi_body *body, float chance);

/* Keep a guess, and take the best. Its routine is NULL if there is none, or if `module` is given
 * and the best is another's. */
void emi_guess_push(emi_compiler *compiler, emi_guess guess);
emi_guess emi_guess_pop(em_llvm *engine, const em_llvm_module *module);
void emi_guesses_withdraw_locked(const em_llvm_module *module);

#endif
