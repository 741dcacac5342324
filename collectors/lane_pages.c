#include "collectors/lane_pages.h"

#include "base/arith.h"
#include "base/os.h"
#include "base/pages.h"

#include <stdatomic.h>

enum { LANES_OPEN_AT_FIRST = 16 };

/* A forked child may take the lock over, so each change under it takes effect with one store. */
static struct {
    _Atomic uint32_t lock;
    emi_lane_pages *_Atomic first;
    atomic_size_t open_lanes;
} all_pages = {.open_lanes = LANES_OPEN_AT_FIRST};

static bool open_pages(const emi_lane_pages *pages, size_t count)
{
    size_t bytes = emi_min(count, pages->lanes) * EMI_LANE_STRIDE;
    return emi_pages_open(pages->start, bytes);
}

bool emi_lane_pages_add(emi_lane_pages *pages)
{
    EMI_SIGNAL_SAFE_LOCK(&all_pages.lock);
    bool opened = open_pages(pages, all_pages.open_lanes);
    pages->next = all_pages.first;
    if (opened)
        all_pages.first = pages;
    return opened;
}

void emi_lane_pages_remove(emi_lane_pages *pages)
{
    EMI_SIGNAL_SAFE_LOCK(&all_pages.lock);
    emi_lane_pages *_Atomic *link = &all_pages.first;
    while (*link != pages)
        link = &(*link)->next;
    *link = pages->next;
}

bool emi_lane_pages_open(size_t count)
{
    if (count <= all_pages.open_lanes)
        return true;
    EMI_SIGNAL_SAFE_LOCK(&all_pages.lock);
    size_t open_lanes = all_pages.open_lanes;
    while (open_lanes < count)
        open_lanes *= 2;
    bool opened = true;
    for (const emi_lane_pages *pages = all_pages.first; pages && opened; pages = pages->next)
        opened = open_pages(pages, open_lanes);
    if (opened)
        all_pages.open_lanes = open_lanes;
    return opened;
}
