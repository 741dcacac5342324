/* The pages of a lane stay inaccessible until a thread is about to claim it. Otherwise mlockall()
 * in the host would make every lane of every chunk resident. */
#ifndef EMI_COLLECTORS_LANE_PAGES_H
#define EMI_COLLECTORS_LANE_PAGES_H

#include <stdbool.h>
#include <stddef.h>

enum { EMI_LANE_STRIDE = 256 * 1024 };

/* The lanes of one chunk. */
typedef struct emi_lane_pages {
    char *start;
    size_t lanes;
    struct emi_lane_pages *_Atomic next;
} emi_lane_pages;

/* Opens as many of its lanes as the other chunks have open. False if the system refuses. */
bool emi_lane_pages_add(emi_lane_pages *pages);
void emi_lane_pages_remove(emi_lane_pages *pages);

/* Opens at least the first `count` lanes of every chunk. False if the system refuses. It is safe in
 * a signal handler, and keeps errno. */
bool emi_lane_pages_open(size_t count);

#endif
