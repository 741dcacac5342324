/* The program's code lies in the second GiB, which a native program has free. Mapping over it with
 * MAP_FIXED would crash with no hint of the cause, so that is refused. */
#ifndef EM_RUN_FIXED_MAPS_H
#define EM_RUN_FIXED_MAPS_H

#include <em/llvm.h>

/* Gives the program an mmap() that checks. */
void guard_fixed_maps(em_llvm *engine);

#endif
