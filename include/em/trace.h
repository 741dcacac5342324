/* Tracing: events written in the Common Trace Format, which babeltrace2 and Trace Compass read. The
 * `trace` module makes these calls from its arguments. */
#ifndef EM_TRACE_H
#define EM_TRACE_H

#include <em/observer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum em_level {
    EM_LEVEL_ALWAYS,
    EM_LEVEL_CRITICAL,
    EM_LEVEL_ERROR,
    EM_LEVEL_WARNING,
    EM_LEVEL_INFO,
    EM_LEVEL_VERBOSE
} em_level;

/* The upper 32 bits of a keyword mask are the host's. */
enum {
    EM_KEYWORD_GC = 0x1,
    EM_KEYWORD_LOADER = 0x8,
    EM_KEYWORD_JIT = 0x10,
    EM_KEYWORD_LIVE_AT_START = 0x40, /* lists modules with LOADER, and code with JIT */
    EM_KEYWORD_LIVE_AT_END = 0x80,
    EM_KEYWORD_EXCEPTIONS = 0x8000,
    EM_KEYWORD_THREADS = 0x10000,
    EM_KEYWORD_HEAP = 0x100000,
    EM_KEYWORD_ALLOCATIONS = 0x200000,
    EM_KEYWORD_MOVES = 0x400000,
    EM_KEYWORD_CALLS = 0x20000000, /* has every method instrumented */
    EM_KEYWORD_SAMPLES = 0x40000000
};

/* An event is traced if its level is at most `level`, and it either has no keywords or has one of
 * `match_any` and all of `match_all`. */
typedef struct em_trace_options {
    size_t size;
    const char *directory; /* made if need be; the trace gets a new folder inside it */
    em_level level;        /* 0 for every level */
    uint64_t match_any;    /* 0 for all but CALLS and ALLOCATIONS, which slow the program */
    uint64_t match_all;
} em_trace_options;

typedef struct em_trace_stats {
    size_t size;
    uint64_t written; /* events in the files */
    uint64_t dropped; /* for want of disk or memory, or by a signal that interrupted an event */
} em_trace_stats;

typedef struct em_trace em_trace;

/* Starts a trace. Each thread fills a batch of at most 64 KiB, and writes it when it is full.
 * Owner:   `observer`, which completes the trace when it shuts down.
 * Threads: any, but not a callback.
 * Errors:  EM_ERR_SYSTEM if the files cannot be made; those of em_profiler_attach(). */
EM_API em_status em_trace_start(em_observer *observer, const em_trace_options *options,
                                em_trace **out);

/* Writes every thread's batch, while they run, and fills `stats` if it is not NULL.
 * Owner:   unchanged.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_SYSTEM if any write so far has failed; the files are still readable. */
EM_API em_status em_trace_flush(em_trace *trace, em_trace_stats *stats);

/* Completes the trace early, and frees it.
 * Owner:   the handle is dead afterwards, unless the detach failed.
 * Threads: any, but not a callback.
 * Errors:  those of em_profiler_detach() and em_trace_flush(). */
EM_API em_status em_trace_stop(em_trace *trace, em_trace_stats *stats);

/* ---- The host's own records, raised in bulk with em_raise_records() ---- */

#define EM_MAX_RECORD_TYPES 1024
#define EM_MAX_RECORD_FIELDS 64
#define EM_MAX_RECORD_TEXTS 8 /* fields of text in a record */

typedef enum em_field_kind {
    EM_FIELD_U8,
    EM_FIELD_U16,
    EM_FIELD_U32,
    EM_FIELD_U64,
    EM_FIELD_I32,
    EM_FIELD_I64,
    EM_FIELD_DOUBLE,
    EM_FIELD_ADDRESS,
    EM_FIELD_TEXT,   /* const char *; cut at 4,095 bytes */
    EM_FIELD_TYPE,   /* const em_type *; traced as its id */
    EM_FIELD_METHOD, /* em_method *; traced as a number that a method_name event explains */
} em_field_kind;

typedef struct em_field {
    const char *name; /* letters, digits and underscores */
    em_field_kind kind;
    uint32_t offset; /* in the host's struct, which may be packed */
} em_field;

struct em_record_type {
    size_t size;
    const char *name; /* letters, digits and underscores; the events are called host:NAME */
    const em_field *fields;
    size_t field_count;
    size_t record_bytes; /* sizeof the struct */
    em_level level;
    uint64_t keywords;
    uint32_t id; /* set by libem */
};

/* Defines a type of record, before or during a trace. Only `*out` may be raised.
 * Owner:   `observer`. `type` is copied, with its fields and names.
 * Threads: any, but not a signal handler.
 * Errors:  EM_ERR_ARGUMENT, EM_ERR_EXISTS, EM_ERR_LIMIT, EM_ERR_MEMORY; `*out` is then NULL. */
EM_API em_status em_record_define(em_observer *observer, const em_record_type *type,
                                  const em_record_type **out);

/* Says whether anybody wants records of this type, before the host goes to gather them.
 * Owner:   unchanged.
 * Threads: any, signal handlers included.
 * Errors:  false. */
EM_API bool em_records_wanted(em_observer *observer, const em_record_type *type);

#ifdef __cplusplus
}
#endif

#endif
