/* The handler takes no lock, allocates nothing and touches no thread-local but errno, so it may
 * land anywhere, on any thread. It reserves words of the ring by moving `head`, fills them, and
 * publishes the first one last. The taker zeroes what it has read before it moves `tail`, so a
 * first word of zero means that a handler is still at work.
 *
 * It runs on the thread's alternate stack if there is one, as runtimes with small stacks require.
 * That may be small too, so the handler borrows a workspace for what it gathers. */
#include "observe/sampling/capture.h"

#include "base/error.h"
#include "base/os.h"
#include "observe/observer.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    CAPTURE_WORDS = 1 << 18,
    CAPTURE_HEADER_WORDS = 4, /* frames and weight, thread, time, link */
    CAPTURE_FRAME_WORDS = 3,
    CAPTURE_WORKSPACES = 256,  /* handlers at work at once */
    STACK_WINDOW_BYTES = 2048, /* divides every page size */
    STACK_MAX_FRAME_BYTES = 16 << 20
};

static _Atomic(emi_capturer *) current_capture;
static atomic_int running_handlers;

/* A frame pointer may be any number at all, so the kernel does the reading: it refuses a bad
 * address where a load would fault. */
typedef struct stack_window {
    pid_t thread;
    uintptr_t base; /* 0 before the first read */
    uintptr_t words[STACK_WINDOW_BYTES / sizeof(uintptr_t)];
} stack_window;

typedef struct emi_capture_memory {
    _Atomic uint64_t words[CAPTURE_WORDS];
    atomic_bool borrowed[CAPTURE_WORKSPACES];
    struct capture_workspace {
        emi_stack stack;
        stack_window window;
    } workspaces[CAPTURE_WORKSPACES];
} emi_capture_memory;

static bool read_stack_word(stack_window *window, uintptr_t address, uintptr_t *word)
{
    uintptr_t base = address - address % STACK_WINDOW_BYTES;
    if (base == 0 || address % sizeof *word)
        return false;
    if (base != window->base) {
        struct iovec to = {window->words, STACK_WINDOW_BYTES};
        struct iovec from = {(void *)base, STACK_WINDOW_BYTES};
        if (process_vm_readv(window->thread, &to, 1, &from, 1, 0) != STACK_WINDOW_BYTES)
            return false;
        window->base = base;
    }
    *word = window->words[(address - base) / sizeof *word];
    return true;
}

/* Gives an address in the call that a return address follows, or NULL. */
static const void *call_before(uintptr_t address)
{
#if defined(__aarch64__)
    /* Removes a pointer-authentication code. It does nothing on a processor that has none. */
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri */
    address = link;
#endif
    return address ? (const void *)(address - 1) : NULL;
}

static size_t walk_frame_pointers(const ucontext_t *context, emi_stack *stack, stack_window *window)
{
    const mcontext_t *machine = &context->uc_mcontext;
    window->thread = (pid_t)stack->sample.thread;
    window->base = 0;
#if defined(__x86_64__)
    uintptr_t pc = (uintptr_t)machine->gregs[REG_RIP], sp = (uintptr_t)machine->gregs[REG_RSP];
    uintptr_t fp = (uintptr_t)machine->gregs[REG_RBP], link = 0;
    read_stack_word(window, sp, &link);
#elif defined(__aarch64__)
    uintptr_t pc = machine->pc, sp = machine->sp, fp = machine->regs[29], link = machine->regs[30];
#else
#error "the sampler does not know this processor's registers"
#endif
    size_t count = 0;
    stack->link = call_before(link);
    stack->frames[count++] = (em_frame){.address = (const void *)pc};
    while (count < EM_MAX_FRAMES && fp >= sp && fp - sp < STACK_MAX_FRAME_BYTES) {
        uintptr_t caller_fp;
        if (!read_stack_word(window, fp, &caller_fp) ||
            !read_stack_word(window, fp + sizeof fp, &pc) || pc == 0)
            break;
        stack->frames[count++] = (em_frame){.address = call_before(pc)};
        sp = fp + 2 * sizeof fp;
        fp = caller_fp;
    }
    return count;
}

static void put_capture_word(emi_capturer *capture, uint64_t at, uint64_t word)
{
    atomic_store_explicit(&capture->memory->words[at % CAPTURE_WORDS], word, memory_order_relaxed);
}

static void record_stack(emi_capturer *capture, const emi_stack *stack)
{
    const em_sample_event *sample = &stack->sample;
    uint64_t length = CAPTURE_HEADER_WORDS + CAPTURE_FRAME_WORDS * sample->frame_count;
    uint64_t first = capture->head;
    do {
        if (first + length > capture->tail + CAPTURE_WORDS) {
            capture->dropped++;
            return;
        }
    } while (!atomic_compare_exchange_weak(&capture->head, &first, first + length));
    uint64_t at = first + 1;
    put_capture_word(capture, at++, sample->thread);
    put_capture_word(capture, at++, sample->time_ns);
    put_capture_word(capture, at++, (uintptr_t)stack->link);
    for (size_t i = 0; i < sample->frame_count; i++) {
        put_capture_word(capture, at++, (uintptr_t)stack->frames[i].address);
        put_capture_word(capture, at++, (uintptr_t)stack->frames[i].method);
        put_capture_word(capture, at++, stack->frames[i].tier);
    }
    capture->recorded++;
    /* Pairs with the load in emi_capture_take(). */
    capture->memory->words[first % CAPTURE_WORDS] = sample->frame_count | (uint64_t)sample->weight
                                                                              << 32;
}

static void capture_stack(emi_capturer *capture, struct capture_workspace *workspace,
                          const siginfo_t *info, const ucontext_t *context)
{
    em_observer *observer = capture->observer;
    emi_stack *stack = &workspace->stack;
    /* A CPU timer fires only at the kernel's tick, and says how many periods it has skipped. */
    uint32_t skipped = info->si_code == SI_TIMER ? (uint32_t)info->si_overrun : 0;
    stack->sample = (em_sample_event){
        .thread = (uint64_t)gettid(), .time_ns = emi_now_ns(), .weight = skipped + 1};
    stack->link = NULL;
    em_walk_fn *walk = observer->walk;
    size_t count = walk ? walk(observer->walk_context, context, stack->frames, EM_MAX_FRAMES) : 0;
    if (count == 0 || count > EM_MAX_FRAMES)
        count = walk_frame_pointers(context, stack, &workspace->window);
    stack->sample.frame_count = count;
    record_stack(capture, stack);
}

static void capture_in_workspace(emi_capturer *capture, const siginfo_t *info,
                                 const ucontext_t *context)
{
    emi_capture_memory *memory = capture->memory;
    for (size_t i = 0; i < CAPTURE_WORKSPACES; i++) {
        if (atomic_exchange(&memory->borrowed[i], true))
            continue;
        capture_stack(capture, &memory->workspaces[i], info, context);
        memory->borrowed[i] = false;
        return;
    }
    capture->dropped++;
}

static void handle_sample_signal(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    int saved_errno = errno;
    running_handlers++;
    emi_capturer *capture = current_capture;
    if (capture)
        capture_in_workspace(capture, info, context);
    running_handlers--;
    errno = saved_errno;
}

static uint64_t take_capture_word(emi_capturer *capture, uint64_t at)
{
    uint64_t word =
        atomic_load_explicit(&capture->memory->words[at % CAPTURE_WORDS], memory_order_relaxed);
    put_capture_word(capture, at, 0);
    return word;
}

bool emi_capture_take(emi_capturer *capture, uint64_t end, emi_stack *stack)
{
    uint64_t at = capture->tail;
    if (at >= end)
        return false;
    while (capture->memory->words[at % CAPTURE_WORDS] == 0)
        sched_yield();
    uint64_t first = take_capture_word(capture, at++);
    stack->sample = (em_sample_event){
        .frames = stack->frames, .frame_count = (uint32_t)first, .weight = (uint32_t)(first >> 32)};
    stack->sample.thread = take_capture_word(capture, at++);
    stack->sample.time_ns = take_capture_word(capture, at++);
    stack->link = (const void *)take_capture_word(capture, at++);
    for (size_t i = 0; i < stack->sample.frame_count; i++) {
        stack->frames[i] = (em_frame){.address = (const void *)take_capture_word(capture, at++)};
        stack->frames[i].method = (em_method *)take_capture_word(capture, at++);
        stack->frames[i].tier = (uint32_t)take_capture_word(capture, at++);
    }
    capture->tail = at;
    return true;
}

static em_status install_sample_handler(emi_capturer *capture, int signal)
{
    if (sigaction(signal, NULL, &capture->previous) != 0)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a signal that can be handled", signal);
    if (capture->previous.sa_handler != SIG_DFL && capture->previous.sa_handler != SIG_IGN)
        return emi_fail(EM_ERR_BUSY, "signal %d already has a handler; choose another", signal);
    struct sigaction action = {.sa_sigaction = handle_sample_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* So that nothing can suspend or cancel a thread with a stack half written. sigfillset() would
     * leave out the signal that cancels. */
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    if (sigaction(signal, &action, NULL) != 0)
        return emi_fail(EM_ERR_ARGUMENT, "%d is not a signal that can be handled", signal);
    capture->signal = signal;
    return EM_OK;
}

em_status emi_capture_start(emi_capturer *capture, int signal)
{
    if (!capture->memory)
        capture->memory = emi_pages_map(sizeof *capture->memory);
    if (!capture->memory)
        return emi_fail_memory();
    emi_capturer *none = NULL;
    if (!atomic_compare_exchange_strong(&current_capture, &none, capture))
        return emi_fail(EM_ERR_BUSY, "another observer in this process is sampling");
    em_status status = install_sample_handler(capture, signal);
    if (status != EM_OK)
        current_capture = NULL;
    return status;
}

void emi_capture_stop(emi_capturer *capture)
{
    /* Ignoring a signal discards what is pending, which the default action would die of. */
    sigaction(capture->signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(capture->signal, &capture->previous, NULL);
    capture->signal = 0;
    current_capture = NULL;
    while (running_handlers)
        sched_yield();
}

void emi_capture_reset(emi_capturer *capture)
{
    running_handlers = 0;
    for (size_t i = 0; i < CAPTURE_WORKSPACES; i++)
        capture->memory->borrowed[i] = false;
    for (uint64_t at = capture->tail; at < capture->head; at++)
        put_capture_word(capture, at, 0);
    capture->head = capture->tail = capture->recorded = capture->dropped = 0;
}

void emi_capture_free(emi_capturer *capture)
{
    emi_pages_unmap(capture->memory, sizeof *capture->memory);
}
