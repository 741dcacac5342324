/* The units that a module offers to the code cache, and installing those that it gets back.
 *
 *     pack = (tier [in_use] {unit})*, with an in_use for each product */
#ifndef EMI_LLVM_CACHE_UNITS_H
#define EMI_LLVM_CACHE_UNITS_H

#include "jit_iface/llvm/cache/identity.h"
#include "jit_iface/llvm/ir/unit.h"

/* A module whose code the cache can take. */
typedef struct emi_cached_module {
    emi_digest identity;
    struct emi_cached_unit *units;      /* engine->lock */
    EMI_LIST(emi_product) loop_entries; /* engine->lock; restored, and waiting for their jobs */
    uint32_t packs;                     /* that have been made, one at a time */

    /* These are cache.c's, and are set during the load. */
    emi_digest restored; /* the start of the file that was read */
    uint64_t generation; /* of that file, from 1; or 0 */
} emi_cached_module;

/* Remembers a linked unit, if its module is cached. */
void emi_units_add(const emi_unit *unit);
void emi_units_release(em_llvm_module *module);

/* Packs the units that have code in use, and counts their functions by tier. With `only_add`,
 * restored code is in use even if it was replaced. */
void emi_units_pack(em_llvm_module *module, bool only_add, emi_packer *out,
                    size_t functions[EMI_TIERS]);

/* Installs the code of such a pack, and returns the number of functions. */
size_t emi_units_restore(emi_compiler *compiler, em_llvm_module *module, emi_span in);

/* Whether the cache has code for a job. If so, `*code` is what the job returns. */
bool emi_units_serve(const emi_routine *routine, em_job *job, void **code);

#endif
