/* Handlers that first run, and grow hot, while the program is in malloc or in any tier; a fault on
 * an alternate stack; and a blocked signal, which no thread of the JIT may take. */
#include "programs.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t ticks;
static volatile uint64_t sink;
static sigjmp_buf recover;

APART static void only_in_the_handler(void)
{
    sink = churn(sink, 500);
}

static void on_tick(int number)
{
    (void)number;
    only_in_the_handler();
    ticks++;
}

static void on_fault(int number)
{
    siglongjmp(recover, number);
}

static void interrupt_malloc(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    while (ticks < 200) {
        void *volatile memory = malloc(5000 + (size_t)ticks);
        free(memory);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    puts("ticked");
}

static void survive_faults(void)
{
    static char stack[32 * 1024];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    volatile char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile uint64_t faults = 0;
    for (volatile int i = 0; i < 2000; i++) {
        if (sigsetjmp(recover, 1))
            faults++;
        else
            *page = 1;
    }
    show("faults", faults);
}

static void wait_for_a_blocked_signal(void)
{
    sigset_t set;
    int number = 0;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR1);
    sink = churn(1, HOT);
    sigwait(&set, &number);
    show("waited for", (uint64_t)number);
}

int main(void)
{
    interrupt_malloc();
    survive_faults();
    wait_for_a_blocked_signal();
}
