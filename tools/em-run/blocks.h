/* Small freed blocks, which each thread keeps for its next allocations. */
#ifndef EM_RUN_BLOCKS_H
#define EM_RUN_BLOCKS_H

#include <em/llvm.h>

#include <stdbool.h>

/* Before any other thread starts. Blocks are kept only if malloc is glibc's own. */
void start_keeping_blocks(void);
bool keeps_blocks(void);

/* As malloc() and free(), with which their blocks are interchangeable. */
void *take_block(size_t bytes);
void give_block(void *block);

/* Before the load: sends the program's calls of malloc and its kin here. */
void offer_blocks(em_llvm *engine);

#endif
