/* Handlers that stand in for a signal's default action. The program sees SIG_DFL in their place.
 * Its own handlers replace them, and they come back whenever it restores the default. */
#ifndef EM_RUN_SIGNALS_H
#define EM_RUN_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* `handler` runs with all signals blocked, and has to end the process. */
void stand_in_for_default(int number, signal_handler *handler);

/* Removes the stand-in, so that the signal's next arrival has its default action. */
void restore_default(int number);

_Noreturn void die_by_signal(int number);

/* em-run gives threads a signal stack, which the program's handlers must not run on. So their
 * SA_ONSTACK is withheld until the program sets a stack of its own, and calls the first of these.
 * Its threads get none of em-run's after that. */
void allow_signal_stacks(void);
bool are_signal_stacks_allowed(void);

#endif
