/* How many threads can run at once, and on what processor. */
#ifndef EMI_BASE_CPUS_H
#define EMI_BASE_CPUS_H

#include <stdbool.h>

/* The cores that this thread may use, or fewer under a cgroup's quota. At least 1. It reads several
 * files, so keep the answer. */
unsigned emi_cpu_count(void);

/* That quota in cores, rounded up, or UINT_MAX. `root` is the folder that holds proc/ and sys/. */
unsigned emi_cpu_quota(const char *root);

bool emi_cpu_has_sve(void); /* only on AArch64 */

#endif
