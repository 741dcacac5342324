/* A unit in a form that another process can link.
 *
 * Its code holds no address. It reaches everything through its symbols, and each of those is packed
 * by what it is. Fields are as in base/packed.h. Only the build that packed them reads them, and
 * undamaged; cache.c sees to that.
 *
 *     unit    = {object} product* [symbol] ["file" line column]
 *     product = routine profiles, in tier 0 | routine site size assumed* [routine] [declaration]
 *     symbol  = GLOBAL global | ROUTINE routine | LANE | ANCHOR routine kind key
 *     routine = 0 global | root parent checksum | EMI_NONE origin caller key
 *     global  = module index, where the module is a place among the owner's `needs` */
#ifndef EMI_LLVM_CACHE_PACKING_H
#define EMI_LLVM_CACHE_PACKING_H

#include "jit_iface/llvm/ir/unit.h"

/* `out` fails without memory, or if the code refers to a module that its owner does not need. */
void emi_unit_pack(emi_packer *out, const emi_unit *unit);

/* Makes a unit of `count` products ready to be placed. It may clear some of `in_use`. */
void emi_unit_unpack(emi_unit *unit, emi_span in, bool *in_use, size_t count);

#endif
