/* Handlers that stand in for a signal's default action. The program sees SIG_DFL in their place.
 * Its own handlers replace them, and they come back whenever it restores the default. */
#ifndef EM_RUN_SIGNALS_H
#define EM_RUN_SIGNALS_H

#include <signal.h>

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* `handler` runs with all signals blocked, and has to end the process. */
void stand_in_for_default(int number, signal_handler *handler);

/* Removes the stand-in, so that the signal's next arrival has its default action. */
void restore_default(int number);

_Noreturn void die_by_signal(int number);

#endif
