/* What the system knows of this process's pages. */
#ifndef EMI_BASE_PAGE_MAP_H
#define EMI_BASE_PAGE_MAP_H

#include <em/base.h>

/* Under strict accounting, pages that are never written still use up the system's memory. */
bool emi_overcommit_is_strict(void);

int emi_page_map_open(void); /* a descriptor for the caller to close, or -1 */

/* Calls `found` with stretches of written pages, at least one in each `stride` bytes that has any.
 * False if the system will not say. */
bool emi_page_map_written(int map, const char *start, const char *end, size_t stride,
                          void (*found)(void *context, const char *start, const char *end),
                          void *context);

#endif
