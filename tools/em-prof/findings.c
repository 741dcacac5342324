#include "findings.h"

#include <stdlib.h>
#include <string.h>

/* Less than this of the run is not worth a reader's attention. */
static const double least_share = 0.05;

typedef struct inquiry {
    const profile *source;
    census *all;
    findings found;
} inquiry;

static void add(inquiry *search, const char *kind, double share, const digest *method,
                const char *what, const char *advice)
{
    findings *found = &search->found;
    size_t place = found->count;
    while (place && found->items[place - 1].share < share)
        place--;
    if (share < least_share || place == MOST_FINDINGS)
        return;
    if (found->count == MOST_FINDINGS) {
        free(found->items[--found->count].what);
        free(found->items[found->count].advice);
    }
    memmove(found->items + place + 1, found->items + place,
            (found->count++ - place) * sizeof(finding));
    found->items[place] =
        (finding){kind, share, *method, allocated(strdup(what)), allocated(strdup(advice))};
}

static const char *portion_text(const inquiry *search, double share)
{
    return JOINED(share_text(share),
                  search->source->time_ns > 0 ? " of the time" : " of the counted work");
}

static void find_queued(inquiry *search)
{
    const digest *largest = NULL;
    double share = 0;
    for (size_t i = 0; i < search->source->methods.count; i++) {
        const digest *method = &search->source->methods.items[i];
        if (!method->waiting)
            continue;
        share += share_in(search->source, method);
        largest = largest && by_time(largest) >= by_time(method) ? largest : method;
    }
    if (largest)
        add(search, "queued", share, largest,
            formatted("Methods with %s were still waiting for a compile at the end. The largest "
                      "is %s.",
                      portion_text(search, share), short_name(largest->name)),
            "Give the manager more workers, or start warm from a saved profile.");
}

findings findings_of(const profile *source, census *all)
{
    inquiry search = {.source = source, .all = all};
    find_queued(&search);
    return search.found;
}

void findings_free(findings *found)
{
    for (size_t i = 0; i < found->count; i++) {
        free(found->items[i].what);
        free(found->items[i].advice);
    }
}
