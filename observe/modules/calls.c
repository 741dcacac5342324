/* The calls module: how often each method was called, and how long it took.
 *
 * The program's own signal handlers are methods too, so entering and leaving take no lock and use
 * no heap. Each thread has a stack and sums of its own, which the report reads as they stand. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/os.h"
#include "observe/agent.h"
#include "observe/readers.h"

#include <em/method.h>

#include <inttypes.h>
#include <stdlib.h>

/* A loop that longjmps out of its callees leaves frames behind for ever. */
enum { CALLS_MAX_DEPTH = 1 << 22 };

typedef struct calls_subject {
    _Atomic(em_method *) method; /* NULL once it is unloaded */
    char *name;                  /* observer->reports; copied as it is unloaded */
} calls_subject;

typedef struct calls_sums {
    _Atomic uint64_t calls, total_ns, self_ns; /* written by one thread */
    uint64_t open_frames;
    bool skipped; /* a frame has ended because its caller left */
} calls_sums;

typedef struct calls_frame {
    const em_method *method;
    calls_sums *sums;
    uint64_t entered_ns, in_callees_ns;
} calls_frame;

typedef struct calls_thread {
    _Alignas(64) emi_sparse sums; /* by subject */
    emi_sparse frames;
    uint32_t depth;
    uint64_t untimed; /* open calls that have no frame */
    int owner;
    atomic_bool busy; /* in a callback, which a signal has perhaps interrupted */
} calls_thread;

typedef struct calls_agent {
    emi_agent agent;
    emi_keyed numbers; /* method -> subject, from 1 */
    emi_sparse subjects;
    _Atomic uint32_t last_number;
    emi_sparse threads;
    atomic_bool interleaved; /* a skipped call came back, so a thread has several stacks */
} calls_agent;

static void add_to_sum(_Atomic uint64_t *sum, uint64_t amount)
{
    atomic_store_explicit(sum, atomic_load_explicit(sum, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

/* 0 if there is no memory. */
static uint32_t number_of_subject(calls_agent *calls, em_method *method)
{
    _Atomic uint64_t *word = emi_keyed_word(&calls->numbers, (uintptr_t)method, true);
    uint64_t number = word ? *word : 0;
    if (number || !word)
        return (uint32_t)number;
    uint32_t ours = ++calls->last_number;
    calls_subject *subject = emi_sparse_make(&calls->subjects, ours, sizeof *subject);
    if (!subject)
        return 0;
    if (!atomic_compare_exchange_strong(word, &number, ours))
        return (uint32_t)number;
    subject->method = method;
    return ours;
}

static calls_frame *frame_at(calls_thread *thread, uint32_t depth)
{
    return emi_sparse_peek(&thread->frames, depth, sizeof(calls_frame));
}

static void close_top_frame(calls_thread *thread, uint64_t now)
{
    const calls_frame *frame = frame_at(thread, --thread->depth);
    uint64_t elapsed = now - frame->entered_ns;
    add_to_sum(&frame->sums->self_ns, elapsed - frame->in_callees_ns);
    if (--frame->sums->open_frames == 0) /* recursion counts its time once */
        add_to_sum(&frame->sums->total_ns, elapsed);
    if (thread->depth)
        frame_at(thread, thread->depth - 1)->in_callees_ns += elapsed;
}

static calls_thread *calling_thread(calls_agent *calls)
{
    calls_thread *thread = emi_reader_item(&calls->threads, sizeof *thread);
    if (!thread) {
        calls->agent.incomplete = true;
    } else if (thread->owner != emi_this_reader()->thread) {
        thread->owner = emi_this_reader()->thread;
        thread->untimed = 0;
        thread->busy = false;
        while (thread->depth) { /* the last owner ended inside these, at an unknown time */
            const calls_frame *frame = frame_at(thread, thread->depth - 1);
            close_top_frame(thread, frame->entered_ns + frame->in_callees_ns);
        }
    }
    return thread;
}

static void set_calls_busy(calls_thread *thread, bool busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    atomic_store_explicit(&thread->busy, busy, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static void enter_call(void *state, const em_event *event)
{
    calls_agent *calls = state;
    em_method *method = event->method.method;
    calls_thread *thread = method ? calling_thread(calls) : NULL;
    if (!thread)
        return;
    bool interrupting = thread->busy;
    set_calls_busy(thread, true);
    uint32_t number = number_of_subject(calls, method);
    calls_sums *sums = number ? emi_sparse_make(&thread->sums, number, sizeof *sums) : NULL;
    if (sums)
        add_to_sum(&sums->calls, 1);
    else
        calls->agent.incomplete = true;
    if (interrupting)
        return;
    calls_frame *frame = sums && !thread->untimed && thread->depth < CALLS_MAX_DEPTH
                             ? emi_sparse_make(&thread->frames, thread->depth, sizeof *frame)
                             : NULL;
    if (frame) {
        *frame = (calls_frame){method, sums, emi_now_ns(), 0};
        sums->open_frames++;
        thread->depth++;
    } else {
        thread->untimed++;
    }
    set_calls_busy(thread, false);
}

/* NULL if the thread has never entered it. */
static const calls_sums *sums_of(calls_agent *calls, calls_thread *thread, em_method *method)
{
    const _Atomic uint64_t *word = emi_keyed_word(&calls->numbers, (uintptr_t)method, false);
    uint32_t number = word ? (uint32_t)*word : 0;
    return number && number < thread->sums.used
               ? emi_sparse_peek(&thread->sums, number, sizeof(calls_sums))
               : NULL;
}

/* Frames above the method's own were left by an exception or a longjmp, and end here too. */
static void leave_below_the_top(calls_agent *calls, calls_thread *thread, em_method *method)
{
    const calls_sums *sums = sums_of(calls, thread, method);
    if (sums && sums->open_frames) {
        uint64_t now = emi_now_ns();
        for (calls_frame *top; (top = frame_at(thread, thread->depth - 1))->method != method;) {
            top->sums->skipped = true;
            close_top_frame(thread, now);
        }
        close_top_frame(thread, now);
    } else if (sums && sums->skipped) {
        calls->interleaved = true;
    }
}

static void leave_call(void *state, const em_event *event)
{
    calls_agent *calls = state;
    em_method *method = event->method.method;
    calls_thread *thread = method ? calling_thread(calls) : NULL;
    if (!thread || thread->busy)
        return;
    set_calls_busy(thread, true);
    if (thread->untimed)
        thread->untimed--;
    else if (thread->depth && frame_at(thread, thread->depth - 1)->method == method)
        close_top_frame(thread, emi_now_ns());
    else
        leave_below_the_top(calls, thread, method);
    set_calls_busy(thread, false);
}

static calls_subject *subject_at(calls_agent *calls, uint32_t number)
{
    return emi_sparse_peek(&calls->subjects, number, sizeof(calls_subject));
}

static calls_thread *calls_thread_at(calls_agent *calls, uint32_t index)
{
    return emi_sparse_peek(&calls->threads, index, sizeof(calls_thread));
}

static void unload_subject(void *state, const em_event *event)
{
    EMI_CALL;
    calls_agent *calls = state;
    em_method *method = event->method.method;
    _Atomic uint64_t *word = emi_keyed_word(&calls->numbers, (uintptr_t)method, false);
    uint32_t number = word ? (uint32_t)atomic_exchange(word, 0) : 0;
    if (!number)
        return;
    calls_subject *subject = subject_at(calls, number);
    em_observer *observer = calls->agent.observer;
    EMI_LOCKED(&observer->reports);
    subject->name = emi_strdup(&observer->allocator, em_method_name(method));
    subject->method = NULL;
    if (!subject->name)
        calls->agent.incomplete = true;
}

typedef struct calls_row {
    const char *name;
    uint64_t calls, total_ns, self_ns;
} calls_row;

static int compare_calls_rows(const void *first, const void *second)
{
    const calls_row *a = first, *b = second;
    return a->self_ns != b->self_ns ? (a->self_ns < b->self_ns ? 1 : -1) : strcmp(a->name, b->name);
}

static void pack_calls_rows(emi_packer *out, calls_agent *calls, calls_row *rows, uint32_t count)
{
    for (uint32_t i = 0; i < calls->threads.used; i++) {
        calls_thread *thread = calls_thread_at(calls, i);
        for (uint32_t number = 1; number < count && number < thread->sums.used; number++) {
            const calls_sums *sums = emi_sparse_peek(&thread->sums, number, sizeof *sums);
            rows[number].calls += sums->calls;
            rows[number].total_ns += sums->total_ns;
            rows[number].self_ns += sums->self_ns;
        }
    }
    for (uint32_t number = 0; number < count; number++) {
        const calls_subject *subject = subject_at(calls, number);
        rows[number].name = subject->name ? subject->name : em_method_name(subject->method);
    }
    qsort(rows, count, sizeof *rows, compare_calls_rows);
    emi_pack_format(out, "calls\ttotal_ns\tself_ns\tmethod\n");
    for (const calls_row *row = rows; row < rows + count; row++) {
        if (row->calls == 0)
            continue;
        emi_pack_format(out, "%" PRIu64 "\t", row->calls);
        if (calls->interleaved)
            emi_pack_format(out, "-\t-\t");
        else
            emi_pack_format(out, "%" PRIu64 "\t%" PRIu64 "\t", row->total_ns, row->self_ns);
        emi_pack_name(out, row->name, "");
        emi_pack_bytes(out, "\n", 1);
    }
}

static void pack_calls(emi_agent *agent, emi_packer *out)
{
    calls_agent *calls = (calls_agent *)agent;
    calls_thread *thread = calling_thread(calls);
    for (uint64_t now = emi_now_ns(); thread && !thread->busy && thread->depth;)
        close_top_frame(thread, now); /* the program has called exit() */

    uint32_t count = calls->subjects.used;
    calls_row *rows = emi_new(out->allocator, calls_row, count);
    out->failed = !rows;
    EMI_LOCKED(&agent->observer->reports);
    if (rows)
        pack_calls_rows(out, calls, rows, count);
    emi_free(out->allocator, rows);
}

static void restart_calls(emi_agent *agent)
{
    calls_agent *calls = (calls_agent *)agent;
    calls->interleaved = false;
    for (uint32_t i = 0; i < calls->threads.used; i++) {
        emi_sparse_free(&calls_thread_at(calls, i)->sums, sizeof(calls_sums));
        emi_sparse_free(&calls_thread_at(calls, i)->frames, sizeof(calls_frame));
    }
    emi_sparse_free(&calls->threads, sizeof(calls_thread));
}

static void release_calls(void *state)
{
    calls_agent *calls = state;
    restart_calls(&calls->agent);
    for (uint32_t number = 0; number < calls->subjects.used; number++)
        emi_free(&calls->agent.observer->allocator, subject_at(calls, number)->name);
    emi_sparse_free(&calls->subjects, sizeof(calls_subject));
    emi_keyed_free(&calls->numbers);
    emi_agent_free(calls);
}

em_status emi_calls_load(em_observer *observer, const char *args)
{
    emi_option out = {"out", "em-calls.tsv"};
    emi_agent *agent;
    EMI_TRY(emi_options_read(args, &out, 1));
    emi_agent_desc desc = {"calls",
                           sizeof(calls_agent),
                           release_calls,
                           .report = out.value,
                           .pack = pack_calls,
                           .restart = restart_calls};
    EMI_TRY(emi_agent_attach(observer, desc, &agent));
    em_profiler_subscribe(agent->profiler, EM_EVENT_METHOD_UNLOAD, unload_subject);
    em_profiler_subscribe(agent->profiler, EM_EVENT_METHOD_LEAVE, leave_call);
    em_profiler_subscribe(agent->profiler, EM_EVENT_METHOD_ENTER, enter_call);
    return em_profiler_filter_calls(agent->profiler, emi_every_call);
}
