/* A trace as a profiler: which events it takes, how it starts and ends, and the trace module. */
#include "base/error.h"
#include "observe/agent.h"
#include "observe/readers.h"
#include "observe/trace/encode.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define TRACE_DEFAULT_KEYWORDS (~(uint64_t)(EM_KEYWORD_CALLS | EM_KEYWORD_ALLOCATIONS))

struct em_trace {
    emi_agent agent;
    emi_encoder encoder;
    bool takes[EM_EVENT_COUNT];    /* immutable */
    uint64_t match_any;            /* immutable */
    _Atomic(emi_reader *) starter; /* whatever loads it hears of were live already */
    atomic_bool ended;
    bool kept; /* by em_trace_stop(), past the detach */
    char directory[PATH_MAX], folder[PATH_MAX + 32];
};

static em_status open_trace_folder(em_trace *trace)
{
    snprintf(trace->folder, sizeof trace->folder, "%s/em-%d-XXXXXX", trace->directory, getpid());
    return emi_encoder_open(&trace->encoder, trace->folder);
}

/* `id` is as in emi_encode(). */
static void trace_as(em_trace *trace, uint32_t id, const em_event *event)
{
    if (trace->takes[event->kind])
        emi_encode(&trace->encoder, id, event);
}

static void trace_event(void *state, const em_event *event)
{
    trace_as(state, event->kind, event);
}

static void trace_call(void *state, const em_event *event)
{
    emi_encode_method(&((em_trace *)state)->encoder, event);
}

static void trace_allocation(void *state, const em_event *event)
{
    emi_encode_object(&((em_trace *)state)->encoder, event);
}

static void trace_live_at_start(void *state, const em_event *event)
{
    em_trace *trace = state;
    bool is_code = event->kind == EM_EVENT_CODE_LOAD;
    if (trace->match_any & EM_KEYWORD_LIVE_AT_START)
        trace_as(trace, is_code ? EMI_TRACED_CODE_AT_START : EMI_TRACED_MODULE_AT_START, event);
}

static void trace_live_at_end(void *state, const em_event *event)
{
    bool is_code = event->kind == EM_EVENT_CODE_LOAD;
    trace_as(state, is_code ? EMI_TRACED_CODE_AT_END : EMI_TRACED_MODULE_AT_END, event);
}

static void trace_load(void *state, const em_event *event)
{
    const em_trace *trace = state;
    (trace->starter == emi_this_reader() ? trace_live_at_start : trace_event)(state, event);
}

static void trace_method_unload(void *state, const em_event *event)
{
    em_trace *trace = state;
    trace_event(trace, event);
    emi_encoder_forget(&trace->encoder, event->method.method);
}

static void trace_records(void *state, const em_event *event)
{
    em_trace *trace = state;
    const em_record_type *type = event->records.type;
    if (type && event->records.count &&
        emi_filter_passes(&trace->agent.profiler->keywords, type->level, type->keywords))
        emi_encode_records(&trace->encoder, &event->records);
}

static void trace_fork(void *state, const em_event *event)
{
    em_trace *trace = state;
    if (event->fork.phase == EM_FORK_CHILD) {
        emi_encoder_close(&trace->encoder);
        trace->agent.failed = false;
        emi_agent_report(&trace->agent, open_trace_folder(trace));
        em_observer_enumerate(trace->agent.observer, trace_live_at_start, trace);
    }
    trace_event(trace, event);
}

static void end_trace(em_trace *trace)
{
    if (!atomic_exchange(&trace->ended, true) && (trace->match_any & EM_KEYWORD_LIVE_AT_END))
        em_observer_enumerate(trace->agent.observer, trace_live_at_end, trace);
}

static void trace_shutdown(void *state, const em_event *event)
{
    em_trace *trace = state;
    end_trace(trace);
    trace_event(trace, event);
    emi_agent_report(&trace->agent, em_trace_flush(trace, NULL));
}

static void release_trace(void *state)
{
    em_trace *trace = state;
    if (trace->kept)
        return;
    emi_ctf_flush(&trace->encoder.ctf, &(em_trace_stats){0});
    emi_encoder_close(&trace->encoder);
    emi_agent_free(trace);
}

static em_event_fn *trace_callback(const em_trace *trace, em_event_kind kind)
{
    switch (kind) {
    case EM_EVENT_SHUTDOWN:
        return trace_shutdown;
    case EM_EVENT_METHOD_UNLOAD:
        return trace_method_unload;
    case EM_EVENT_FORK:
        return trace_fork;
    case EM_EVENT_RECORDS:
        return trace_records;
    case EM_EVENT_MODULE_LOAD:
    case EM_EVENT_CODE_LOAD:
        return trace->takes[kind] ? trace_load : NULL;
    case EM_EVENT_METHOD_ENTER:
    case EM_EVENT_METHOD_LEAVE:
        return trace->takes[kind] ? trace_call : NULL;
    case EM_EVENT_ALLOCATION:
        return trace->takes[kind] ? trace_allocation : NULL;
    default:
        return trace->takes[kind] ? trace_event : NULL;
    }
}

static em_status subscribe_trace(em_trace *trace)
{
    em_profiler *profiler = trace->agent.profiler;
    EMI_READING(reading);
    trace->starter = reading.reader;
    /* First, so that no method is described and then unloaded unseen. */
    em_status status = em_profiler_subscribe(profiler, EM_EVENT_METHOD_UNLOAD, trace_method_unload);
    for (em_event_kind kind = 0; kind < EM_EVENT_COUNT && status == EM_OK; kind++)
        status = em_profiler_subscribe(profiler, kind, trace_callback(trace, kind));
    trace->starter = NULL;
    if (trace->takes[EM_EVENT_METHOD_ENTER])
        em_profiler_filter_calls(profiler, emi_every_call);
    return status;
}

static void set_trace_filter(emi_keyword_filter *filter, const em_trace_options *options)
{
    filter->level = options->level;
    filter->ignored = ~options->match_any;
    filter->required = options->match_all;
}

#define TRACE_FILTER_ROW(KIND, name, member, level, keywords) \
    [EM_EVENT_##KIND] = {EM_LEVEL_##level, keywords},

static bool filter_takes(const emi_keyword_filter *filter, em_event_kind kind)
{
    static const struct {
        em_level level;
        uint64_t keywords;
    } kinds[] = {EM_EVENT_TABLE(TRACE_FILTER_ROW)};
    return emi_filter_passes(filter, kinds[kind].level, kinds[kind].keywords);
}

em_status em_trace_start(em_observer *observer, const em_trace_options *options, em_trace **out)
{
    EMI_CALL;
    if (out)
        *out = NULL;
    if (!observer || !out)
        return emi_fail_null();
    em_trace_options ours;
    EMI_TRY(emi_read_sized(&ours, sizeof ours, options, "em_trace_options"));
    if (!ours.directory || (unsigned)ours.level > EM_LEVEL_VERBOSE)
        return emi_fail(EM_ERR_ARGUMENT, "a trace needs a directory and a valid level");
    if (ours.match_any == 0)
        ours.match_any = TRACE_DEFAULT_KEYWORDS | ours.match_all;
    emi_keyword_filter filter;
    set_trace_filter(&filter, &ours);
    emi_agent *agent;
    emi_agent_desc desc = {"trace", sizeof(em_trace), release_trace,
                           .allocations = filter_takes(&filter, EM_EVENT_ALLOCATION)};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));

    em_trace *trace = (em_trace *)agent;
    set_trace_filter(&agent->profiler->keywords, &ours);
    trace->match_any = ours.match_any;
    for (em_event_kind kind = 0; kind < EM_EVENT_COUNT; kind++)
        trace->takes[kind] = filter_takes(&filter, kind);
    em_status status = emi_directory_make(ours.directory, trace->directory);
    if (status == EM_OK)
        status = open_trace_folder(trace);
    if (status == EM_OK)
        status = subscribe_trace(trace);
    if (status == EM_OK)
        *out = trace;
    return emi_agent_settle(agent, status);
}

em_status em_trace_flush(em_trace *trace, em_trace_stats *stats)
{
    EMI_CALL;
    if (!trace)
        return emi_fail_null();
    em_trace_stats ours = {0};
    int error = emi_ctf_flush(&trace->encoder.ctf, &ours);
    em_status status = stats ? emi_write_sized(stats, &ours, sizeof ours, "em_trace_stats") : EM_OK;
    if (error)
        return emi_fail(EM_ERR_SYSTEM, "cannot write in %s: %s; %" PRIu64 " events were dropped",
                        trace->folder, strerror(error), ours.dropped);
    return status;
}

static void stop_keeping_trace(void *trace)
{
    ((em_trace *)trace)->kept = false;
}

em_status em_trace_stop(em_trace *trace, em_trace_stats *stats)
{
    EMI_CALL;
    if (!trace)
        return emi_fail_null();
    if (emi_is_reading())
        return emi_fail(EM_ERR_STATE, "a trace cannot be stopped from a callback");
    EMI_TRY(emi_check_uninterrupted());
    end_trace(trace);
    trace->kept = true;
    em_status status;
    pthread_cleanup_push(stop_keeping_trace, trace);
    status = em_profiler_detach(trace->agent.profiler);
    pthread_cleanup_pop(true);
    EMI_TRY(status);
    status = em_trace_flush(trace, stats);
    release_trace(trace);
    return status;
}

/* Names and numbers, joined by + or a comma. */
static em_status read_keywords(const emi_option *option, uint64_t *mask)
{
    static const char names[] = "gc|loader|jit|start|end|exceptions|threads|heap|allocations|moves|"
                                "calls|samples|default|all";
    static const uint64_t masks[] = {EM_KEYWORD_GC,          EM_KEYWORD_LOADER,
                                     EM_KEYWORD_JIT,         EM_KEYWORD_LIVE_AT_START,
                                     EM_KEYWORD_LIVE_AT_END, EM_KEYWORD_EXCEPTIONS,
                                     EM_KEYWORD_THREADS,     EM_KEYWORD_HEAP,
                                     EM_KEYWORD_ALLOCATIONS, EM_KEYWORD_MOVES,
                                     EM_KEYWORD_CALLS,       EM_KEYWORD_SAMPLES,
                                     TRACE_DEFAULT_KEYWORDS, UINT64_MAX};
    emi_option part = {.key = option->key};
    for (const char *at = option->value; *(at += strspn(at, "+,| ")); at += strlen(part.value)) {
        snprintf(part.value, sizeof part.value, "%.*s", (int)strcspn(at, "+,| "), at);
        uint64_t bits;
        unsigned index;
        bool is_number = *at >= '0' && *at <= '9';
        EMI_TRY(is_number ? emi_option_number(&part, UINT64_MAX, &bits)
                          : emi_option_choose(&part, names, &index));
        *mask |= is_number ? bits : masks[index];
    }
    return EM_OK;
}

em_status emi_trace_load(em_observer *observer, const char *args)
{
    enum { DIRECTORY, LEVEL, ANY, ALL, COUNT };
    emi_option options[COUNT] = {
        {"dir", "em-trace"}, {"level", "verbose"}, {"keywords", ""}, {"require", ""}};
    em_trace_options chosen = {.size = sizeof chosen, .directory = options[DIRECTORY].value};
    unsigned level;
    EMI_TRY(emi_options_read(args, options, COUNT));
    EMI_TRY(emi_option_choose(&options[LEVEL], "critical|error|warning|info|verbose|1|2|3|4|5",
                              &level));
    EMI_TRY(read_keywords(&options[ANY], &chosen.match_any));
    EMI_TRY(read_keywords(&options[ALL], &chosen.match_all));
    chosen.level = (em_level)(EM_LEVEL_CRITICAL + level % EM_LEVEL_VERBOSE);
    em_trace *trace;
    return em_trace_start(observer, &chosen, &trace);
}
