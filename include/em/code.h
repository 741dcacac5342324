/* The code map: which generated code lies at an address. JITs register what they emit, and perf,
 * gdb, the trace and the sampler all learn of it from here. */
#ifndef EM_CODE_H
#define EM_CODE_H

#include <em/base.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum em_code_kind {
    EM_CODE_METHOD,
    EM_CODE_TRAMPOLINE,
    EM_CODE_DISPATCH, /* an inline cache, interface or delegate stub */
    EM_CODE_HELPER,
    EM_CODE_MONITOR,
    EM_CODE_EXCEPTION,
    EM_CODE_INTERPRETER
} em_code_kind;

/* How a debugger finds the caller of code that brings no unwind table. */
typedef enum em_frame_kind {
    EM_FRAME_UNKNOWN, /* it guesses from the instructions */
    EM_FRAME_NONE,    /* the code moves neither the stack pointer nor its return address */
    EM_FRAME_POINTER  /* it starts `push rbp; mov rbp, rsp` or `stp x29, x30, [sp, #-16]!;
                         mov x29, sp` */
} em_frame_kind;

/* The instructions from `offset` up to the next entry's came from this place in the source. */
typedef struct em_line {
    uint32_t offset;
    uint32_t line;
    uint32_t column;
    const char *file;
} em_line;

typedef struct em_code {
    size_t size;
    const void *start; /* readable, and already filled, if jitdump is to copy it */
    size_t bytes;
    em_code_kind kind;
    uint32_t tier;
    em_method *method;    /* NULL for code that belongs to no method */
    const char *name;     /* NULL takes the method's */
    const em_line *lines; /* optional; in order of offset */
    size_t line_count;
    em_frame_kind frame;
    const void *eh_frame; /* optional; not copied, since its pointers are relative to its place */
    size_t eh_frame_bytes;
    uint64_t id; /* set by libem; never repeats in a process */
} em_code;

/* Adds a range to the map and raises EM_EVENT_CODE_LOAD.
 * Owner:   `code` is copied, with its name and lines. The range stays until it is unregistered or
 *          its method is reclaimed.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT; EM_ERR_EXISTS if it overlaps a live range; EM_ERR_MEMORY. */
EM_API em_status em_code_register(em_observer *observer, const em_code *code);

/* Removes the range that begins at `start` and raises EM_EVENT_CODE_UNLOAD. Call it before the
 * memory is freed or reused.
 * Owner:   the host owns the memory throughout.
 * Threads: any, but not a signal handler. Delivers the samples that are waiting, and waits for an
 *          enumeration that is at this very range.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_NOT_FOUND. It needs no memory. */
EM_API em_status em_code_unregister(em_observer *observer, const void *start);

/* Copies out the range that holds `address`, in logarithmic time and without a lock. Set
 * `out->size` first.
 * Owner:   what `*out` points to lasts until the range is unregistered.
 * Threads: any, signal handlers included.
 * Errors:  false if no range holds the address. */
EM_API bool em_code_find(em_observer *observer, const void *address, em_code *out);

#ifdef __cplusplus
}
#endif

#endif
