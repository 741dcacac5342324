#include "faults.h"

#include "memory_limits.h"
#include "messages.h"
#include "signals.h"
#include "threads.h"

#include <em/code.h>
#include <em/manager.h>

#include <errno.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static _Atomic(em_observer *) code_map; /* NULL while the engine is being made */

/* ---- LLVM survives neither a lack of memory nor every damaged file ---- */

/* LLVM's C interface lacks llvm::install_bad_alloc_error_handler(). */
void install_bad_alloc_handler(void (*handler)(void *, const char *, bool), void *context) __asm__(
    "_ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_");

static void on_bad_alloc(void *context, const char *reason, bool diagnose)
{
    (void)context, (void)reason, (void)diagnose;
    fail_for_memory();
}

static _Noreturn void blame_compiler(void)
{
    if (errno == ENOMEM)
        fail_for_memory();
    char reason[1024];
    snprintf(reason, sizeof reason,
             "%.900s: the compiler crashed, from invalid bitcode or a fault of its own",
             program_invocation_name);
    fail(STATUS_FAILED, reason);
}

/* ---- Stack overflow ---- */

enum { PAGE_BYTES = 4096, RED_ZONE_BYTES = 128, MOST_FRAME_BYTES = 1 << 20, SEARCHED_PAGES = 16 };

static bool is_readable(uintptr_t address)
{
    return syscall(SYS_access, address, F_OK) == 0 || errno != EFAULT;
}

/* The fault may be in a library, so this also looks up the stack for a return address. */
__attribute__((no_sanitize("address", "thread"))) static bool
find_innermost_code(uintptr_t instruction, uintptr_t top, em_code *code)
{
    if (em_code_find(code_map, (void *)instruction, code) && code->method)
        return true;
    uintptr_t page = top & -(uintptr_t)PAGE_BYTES;
    for (int i = 0; i < SEARCHED_PAGES; i++, page += PAGE_BYTES) {
        size_t words = is_readable(page) ? PAGE_BYTES / sizeof(void *) : 0;
        for (size_t k = 0; k < words; k++)
            if (em_code_find(code_map, ((void **)page)[k], code) && code->method)
                return true;
    }
    return false;
}

static void explain_overflow(uintptr_t address, const greg_t *registers)
{
    uintptr_t top = (uintptr_t)registers[REG_RSP] - RED_ZONE_BYTES;
    em_code code = {.size = sizeof code};
    if (address - top >= MOST_FRAME_BYTES || is_readable(top))
        return;
    if (!code_map || !find_innermost_code((uintptr_t)registers[REG_RIP], address, &code))
        say("em-run", "stack overflow, outside the program's own code");
    else
        say("em-run", "stack overflow in %s, in tier %u%s", em_method_name(code.method),
            (unsigned)code.tier, code.tier ? "" : ", where frames are larger than when optimised");
}

/* A fault happens again when this returns, and then ends the process as it would have. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    bool sent = info->si_code <= 0;
    if (in_libem_thread() && (!sent || (number == SIGABRT && info->si_pid == getpid())))
        blame_compiler();
    if (!code_map && (errno == ENOMEM || (!sent && is_limited(RLIMIT_AS))))
        fail_for_memory(); /* jemalloc crashes if its constructor got none */
    if (sent || info->si_code == SI_KERNEL)
        die_by_signal(number);
    if (number == SIGSEGV)
        explain_overflow((uintptr_t)info->si_addr, ((ucontext_t *)context)->uc_mcontext.gregs);
    restore_default(number);
}

void explain_overflows(em_observer *observer)
{
    code_map = observer;
}

/* This comes before LLVM's own constructors, which allocate. */
__attribute__((constructor(101))) static void explain_faults(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    install_bad_alloc_handler(on_bad_alloc, NULL);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        stand_in_for_default(faults[i], on_fault);
}
