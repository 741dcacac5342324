/* A module's identity: a digest of all that its optimised code depends on, but for the profile.
 * Code from a module with the same identity is right in this one. */
#ifndef EMI_LLVM_CACHE_IDENTITY_H
#define EMI_LLVM_CACHE_IDENTITY_H

#include "jit_iface/llvm/state/module.h"

#include <llvm-c/blake3.h>

typedef struct emi_digest {
    uint8_t bytes[LLVM_BLAKE3_OUT_LEN];
} emi_digest;

/* Of a module that is linked. Fails if no other run could use its code. */
em_status emi_identify(const em_llvm_module *module, emi_digest *identity);

#endif
