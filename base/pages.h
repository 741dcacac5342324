/* Memory that comes straight from the system. */
#ifndef EMI_BASE_PAGES_H
#define EMI_BASE_PAGES_H

#include <em/base.h>

/* Zeroed pages, resident only once written and never huge; NULL on failure. Both functions are safe
 * in a signal handler, and keep errno. */
void *emi_pages_map(size_t bytes);
void emi_pages_unmap(void *pages, size_t bytes);

/* Address space that cannot be touched until it is opened, and that mlockall() leaves alone. */
void *emi_pages_reserve(size_t bytes);
bool emi_pages_open(void *pages, size_t bytes);

void emi_pages_zero(void *pages, size_t bytes); /* and gives their memory back */
void emi_pages_never_dump(void *pages, size_t bytes);

#endif
