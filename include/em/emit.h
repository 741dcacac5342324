/* The probes of <em/probe.h> as machine code, written into a JIT's own buffer with one call each.
 * docs/probes.md lists the instructions.
 *
 * A probe changes its scratch registers and the condition flags, and nothing else: its slow path
 * keeps every other register and the red zone. The stack pointer must point into a stack, aligned
 * in any way on x86-64 and to 16 bytes on AArch64; on x86-64 the direction flag must be clear. The
 * host makes the buffer executable, and on AArch64 flushes the instruction cache. */
#ifndef EM_EMIT_H
#define EM_EMIT_H

#include <em/probe.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EM_MAX_PROBE_BYTES = 256 }; /* that one call adds to the two buffers together */

typedef enum em_arch { EM_ARCH_NATIVE, EM_ARCH_X86_64, EM_ARCH_AARCH64 } em_arch;

/* Where running code finds its thread's lane. */
typedef enum em_lane_source {
    EM_LANE_IN_TLS,      /* a thread-local word; each thread first calls em_lane_current() */
    EM_LANE_IN_REGISTER, /* `lane_register` */
    EM_LANE_IN_FIELD,    /* the word at `lane_register` + `lane_offset` */
    EM_LANE_IN_GS,       /* the GS base; each thread first calls em_lane_install_gs() */
    EM_LANE_NONE         /* all threads use EM_LANE_SHARED */
} em_lane_source;

/* It has no size field, and will not grow. */
typedef struct em_buffer {
    uint8_t *bytes;
    size_t used; /* a probe is written here, and advances it */
    size_t capacity;
    const void *runs_at; /* where bytes[0] will be when it runs; NULL if in place */
} em_buffer;

/* Only `size` and `code` are needed, and any field may change between calls. Registers go by their
 * hardware numbers: rax 0, rcx 1, rdx 2, rbx 3, rsp 4, rbp 5, rsi 6, rdi 7, r8 to r15; x0 to x30,
 * sp 31. */
typedef struct em_emitter {
    size_t size;
    em_buffer *code;
    em_buffer *cold; /* optional: takes the slow paths, if a branch from `code` reaches it */
    em_arch arch;
    uint32_t scratch; /* bit N: probes may change register N. They use two, or three to keep the
                         flags, and borrow what they lack by way of the stack */
    em_lane_source lane_source;
    unsigned lane_register;
    int32_t lane_offset;    /* with TLS or GS: of a word of your own from the thread pointer */
    bool keep_flags;        /* the condition flags are live */
    bool scratch_vectors;   /* no vector or floating-point register is: slow paths are quicker */
    bool movable;           /* `code` may be copied anywhere; `cold` is then not used */
    const uint8_t *skip_if; /* optional: a probe does nothing while this byte is not zero */

    /* Optional, but needed for another architecture than this process's: routines of your own for
     * slow paths to call, in the way that docs/probes.md describes. */
    const void *counter_stub;
    const void *value_stub;
} em_emitter;

/* These write em_count(); em_check(), dropping its result; and em_record() of the 64 bits in
 * `value_register`, which is kept even if it is scratch.
 * Owner:   the code is the caller's, and may run until the counter's method is reclaimed.
 * Threads: any, one at a time for each buffer; not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_LIMIT (a buffer is too short), EM_ERR_UNSUPPORTED; nothing is
 *          then written. */
EM_API em_status em_emit_count(const em_emitter *emitter, em_counter *counter);
EM_API em_status em_emit_check(const em_emitter *emitter, em_counter *counter);
EM_API em_status em_emit_value(const em_emitter *emitter, em_value_site *site,
                               unsigned value_register);

/* Writes em_check() for a loop or side exit that is a site. Once code has been compiled to take
 * over there, the probe puts its address in `code_register` and jumps to `exit`, or straight to
 * that code if `exit` is NULL, with the stack and the other registers as any probe leaves them.
 * Until then it falls through. `code_register` is scratch either way.
 * Owner:   as above. `exit` is an address at run time; with `movable`, one inside `code`.
 * Threads: as above.
 * Errors:  as above; EM_ERR_LIMIT also if no direct jump reaches `exit`. */
EM_API em_status em_emit_loop(const em_emitter *emitter, em_counter *counter,
                              unsigned code_register, const void *exit);

/* Writes em_poll(), for a poll or a guard probe. Unless the action is EM_POLL_GO_ON, the probe puts
 * it in `action_register` and jumps to `exit`.
 * Owner, Threads, Errors: as em_emit_loop(), but `exit` may not be NULL. */
EM_API em_status em_emit_poll(const em_emitter *emitter, em_counter *poll, unsigned action_register,
                              const void *exit);

/* Writes em_set_running().
 * Owner, Threads, Errors: as em_emit_count(). */
EM_API em_status em_emit_running(const em_emitter *emitter, em_counter *running, const void *what);

#ifdef __cplusplus
}
#endif

#endif
