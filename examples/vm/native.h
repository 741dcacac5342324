/* What the two compilers share: executable memory, and the plain translation of each instruction.
 */
#ifndef NATIVE_H
#define NATIVE_H

#include "assemble.h"

typedef struct compilation {
    em_job *job;
    em_buffer code, cold; /* what seldom runs is kept out of the way */
    em_emitter emitter;
    bool failed; /* a probe did not fit */
} compilation;

/* One function's part of a compilation. An inlined callee has its own. */
typedef struct body {
    compilation *unit;
    const function *f;
    uint32_t base;               /* where its frame starts in the outermost one */
    uint8_t *labels[MAX_LENGTH]; /* where each instruction's code starts */
    uint8_t *jumps[MAX_LENGTH];  /* each instruction's jump to its `k`, if it has one */
} body;

/* Maps memory and writes the prologue. False on failure. */
bool native_begin(compilation *unit, body *root, em_job *job);

/* Writes an instruction with no probe and no guess. `uncommon`, unless it is NULL, counts the times
 * that an operator meets anything but integers. */
void native_plain(body *b, uint32_t pc, em_counter *uncommon);

/* Aims the jumps between instructions. */
void native_link(body *b);

/* Aims `first_jump` at where the job is to start, and gives the finished code or NULL. */
void *native_end(body *root, uint8_t *first_jump);
void native_discard(void *context, em_method *method, void *code);

static inline bool has_integer_form(opcode op)
{
    return op >= OP_ADD && op <= OP_EQUAL;
}

/* The keys of the edge profile. A loop's is its `pc`, which is also how libem names the site. */
static inline uint32_t usual_edge(uint32_t pc) /* a loop's top; a branch that falls through */
{
    return pc;
}

static inline uint32_t other_edge(uint32_t pc) /* a branch that is taken; an operator on objects */
{
    return MAX_LENGTH + pc;
}

#endif
