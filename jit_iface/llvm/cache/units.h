/* Cached units: optimised code in a form that another process can link.
 *
 * Such code holds no address. It reaches everything through its unit's symbols, which are globals
 * of the module and regions, and each of those is packed by what it is. Fields are as in
 * base/packed.h. Only the build that packed them reads them, and undamaged; cache.c sees to that.
 *
 *     pack    = ([in_use] {unit})*, with an in_use for each product
 *     unit    = {object} product* [symbol] ["file" line column]
 *     product = routine size [kind routine copy block site share]
 *     symbol  = GLOBAL index | REGION routine
 *     routine = 0 index | root routine checksum, of which the last two are the parent's */
#ifndef EMI_LLVM_CACHE_UNITS_H
#define EMI_LLVM_CACHE_UNITS_H

#include "jit_iface/llvm/cache/identity.h"
#include "jit_iface/llvm/ir/unit.h"

/* A module whose code the cache can take. */
typedef struct emi_cached_module {
    emi_digest identity;
    struct emi_cached_unit *units; /* engine->lock */
} emi_cached_module;

/* Remembers a linked unit of the optimising tier, if its module is cached. */
void emi_units_add(const emi_unit *unit);
void emi_units_release(em_llvm_module *module);

/* Packs the units that have code in use, and installs that code from such a pack. Both return the
 * number of functions. With `only_add`, restored code is in use even if it was replaced. */
size_t emi_units_pack(em_llvm_module *module, bool only_add, emi_packer *out);
size_t emi_units_restore(emi_compiler *compiler, em_llvm_module *module, emi_span in);

#endif
