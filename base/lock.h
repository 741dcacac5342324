/* A mutex that its thread keeps track of, so that a call that is cut short can let go of it. */
#ifndef EMI_BASE_LOCK_H
#define EMI_BASE_LOCK_H

#include <pthread.h>

/* It needs no destroying. */
typedef struct emi_mutex {
    pthread_mutex_t system;
    struct emi_mutex *outer; /* the one that its holder took before it */
} emi_mutex;

#define EMI_MUTEX_INIT {.system = PTHREAD_MUTEX_INITIALIZER}

void emi_mutex_init(emi_mutex *mutex);

/* A lock that is taken inside an EMI_CALL ends with that call at the latest. So the handler that
 * takes locks before fork(), and returns with them, takes them outside one. */
void emi_mutex_lock(emi_mutex *mutex);
void emi_mutex_unlock(emi_mutex *mutex); /* in any order */

/* Holds a mutex until the enclosing block is left. If the block lets go of it meanwhile, it must
 * have it back however it is left. */
#define EMI_LOCKED(mutex)                                                   \
    __attribute__((cleanup(emi_locked_end))) emi_mutex *emi_held = (mutex); \
    emi_mutex_lock(emi_held)

static inline void emi_locked_end(emi_mutex *const *held)
{
    emi_mutex_unlock(*held);
}

/* For a cleanup handler, which cannot know where its call was cut short: takes the lock, or if the
 * thread still holds it, lets go of those taken since. */
void emi_mutex_regain(emi_mutex *mutex);

/* For call.c: how many this thread holds or is about to, and letting go of the newest. */
unsigned emi_mutexes_held(void);
void emi_mutexes_unlock_down_to(unsigned count);

#endif
