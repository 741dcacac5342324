/* A limit that the program puts on its own memory is raised by what em-run has reserved, which may
 * well exceed it. The program sees the limit that it asked for. */
#ifndef EM_RUN_MEMORY_LIMITS_H
#define EM_RUN_MEMORY_LIMITS_H

#include <stdbool.h>
#include <sys/resource.h>

/* Safe in a signal handler. */
bool is_limited(__rlimit_resource_t resource);

/* The first gives the next program the limits as they were asked for. If exec fails, the second
 * raises them again, as far as the hard limits allow. Both are safe in a signal handler. */
void lower_limits_for_exec(void);
void raise_limits_after_exec(void);

#endif
