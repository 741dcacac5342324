#include "signals.h"

#include "libc.h"

#include <em/base.h>

#include <stdatomic.h>
#include <stdbool.h>

static _Atomic(signal_handler *) stand_ins[NSIG];
static _Atomic(signal_handler *) one_shots[NSIG]; /* the program's handlers with SA_RESETHAND */

static bool has_stand_in(int number)
{
    return number > 0 && number < NSIG && stand_ins[number];
}

static struct sigaction stand_in_action(int number)
{
    struct sigaction action = {.sa_sigaction = stand_ins[number],
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    return action;
}

static void replace_default(int number)
{
    struct sigaction now, stand_in = stand_in_action(number);
    if (libc()->sigaction(number, NULL, &now) == 0 && now.sa_handler == SIG_DFL)
        libc()->sigaction(number, &stand_in, NULL);
}

void stand_in_for_default(int number, signal_handler *handler)
{
    stand_ins[number] = handler;
    replace_default(number);
}

void restore_default(int number)
{
    libc()->sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

void die_by_signal(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    for (;;) { /* another thread may install a handler in between */
        restore_default(number);
        pthread_sigmask(SIG_UNBLOCK, &only, NULL);
        raise(number);
    }
}

/* The kernel has just restored the default. On x86-64, it gives every handler three arguments. */
static void run_one_shot(int number, siginfo_t *info, void *context)
{
    replace_default(number);
    one_shots[number](number, info, context);
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old)
{
    if (!has_stand_in(number))
        return libc()->sigaction(number, action, old);
    signal_handler *old_one_shot = one_shots[number];
    struct sigaction real;
    if (action && action->sa_handler == SIG_DFL) {
        real = stand_in_action(number);
        action = &real;
    } else if (action && action->sa_handler != SIG_IGN &&
               (unsigned)action->sa_flags & SA_RESETHAND) {
        one_shots[number] = action->sa_sigaction;
        real = *action;
        real.sa_sigaction = run_one_shot;
        action = &real;
    }
    int result = libc()->sigaction(number, action, old);
    if (result == 0 && old && old->sa_sigaction == stand_ins[number])
        *old = (struct sigaction){.sa_handler = SIG_DFL};
    else if (result == 0 && old && old->sa_sigaction == run_one_shot)
        old->sa_sigaction = old_one_shot;
    return result;
}

/* ---- SA_ONSTACK ---- */

static atomic_bool stacks_allowed;
static atomic_bool is_withheld[NSIG];

static bool note_withheld(int number, bool withheld)
{
    return number > 0 && number < NSIG && atomic_exchange(&is_withheld[number], withheld);
}

static void grant_stack(int number)
{
    struct sigaction action;
    if (note_withheld(number, false) && libc()->sigaction(number, NULL, &action) == 0) {
        action.sa_flags |= SA_ONSTACK;
        libc()->sigaction(number, &action, NULL);
    }
}

UNSANITIZED void allow_signal_stacks(void)
{
    stacks_allowed = true;
    for (int number = 1; number < NSIG; number++)
        if (is_withheld[number])
            grant_stack(number);
}

bool are_signal_stacks_allowed(void)
{
    return stacks_allowed;
}

/* ---- In place of libc's ---- */

EM_API int sigaction(int number, const struct sigaction *restrict action,
                     struct sigaction *restrict old)
{
    bool withholds = action && action->sa_flags & SA_ONSTACK && !stacks_allowed;
    struct sigaction plain;
    if (withholds) {
        plain = *action;
        plain.sa_flags &= ~SA_ONSTACK;
    }
    if (set_action(number, withholds ? &plain : action, old) != 0)
        return -1;
    if ((action ? note_withheld(number, withholds) : is_withheld[number]) && old)
        old->sa_flags |= SA_ONSTACK;
    if (withholds && stacks_allowed) /* by another thread, meanwhile */
        grant_stack(number);
    return 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction old, action = {.sa_handler = handler, .sa_flags = (int)flags};
    return sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

/* libc's own sets a handler, because it remembers siginterrupt(). */
EM_API sighandler_t signal(int number, sighandler_t handler)
{
    note_withheld(number, false);
    if (!has_stand_in(number))
        return libc()->signal(number, handler);
    if (handler == SIG_DFL)
        return set_handler(number, handler, 0);
    struct sigaction old;
    sigaction(number, NULL, &old);
    return libc()->signal(number, handler) == SIG_ERR ? SIG_ERR : old.sa_handler;
}

/* This is signal() in a program that is compiled as strict ISO C. */
EM_API sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}

EM_API sighandler_t sysv_signal(int number, sighandler_t handler)
{
    return __sysv_signal(number, handler);
}
