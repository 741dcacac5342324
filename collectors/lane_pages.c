#include "collectors/lane_pages.h"

#include "base/arith.h"
#include "base/call.h"
#include "base/os.h"
#include "base/pages.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { LANES_OPEN_AT_FIRST = 16 };

/* The lock holds its owner's process id, so a forked child takes it over from a thread that did not
 * come along. That is safe because each change under it takes effect with a single store. */
static struct {
    _Atomic uint32_t lock;
    emi_lane_pages *_Atomic first;
    atomic_size_t open_lanes;
} all_pages = {.open_lanes = LANES_OPEN_AT_FIRST};

/* Signals wait, because a handler may claim a lane. */
static void lock_pages(sigset_t *mask)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, mask);
    uint32_t process = (uint32_t)getpid();
    while (atomic_exchange(&all_pages.lock, process) == process)
        emi_futex_wait(&all_pages.lock, process, UINT64_MAX);
}

static void unlock_pages(const sigset_t *mask)
{
    all_pages.lock = 0;
    emi_futex_wake(&all_pages.lock, INT_MAX);
    pthread_sigmask(SIG_SETMASK, mask, NULL);
}

static bool open_pages(const emi_lane_pages *pages, size_t count)
{
    size_t bytes = emi_min(count, pages->lanes) * EMI_LANE_STRIDE;
    return emi_pages_open(pages->start, bytes);
}

bool emi_lane_pages_add(emi_lane_pages *pages)
{
    sigset_t mask;
    lock_pages(&mask);
    bool opened = open_pages(pages, all_pages.open_lanes);
    pages->next = all_pages.first;
    if (opened)
        all_pages.first = pages;
    unlock_pages(&mask);
    return opened;
}

void emi_lane_pages_remove(emi_lane_pages *pages)
{
    sigset_t mask;
    lock_pages(&mask);
    emi_lane_pages *_Atomic *link = &all_pages.first;
    while (*link != pages)
        link = &(*link)->next;
    *link = pages->next;
    unlock_pages(&mask);
}

bool emi_lane_pages_open(size_t count)
{
    if (count <= all_pages.open_lanes)
        return true;
    EMI_CALL;
    int saved_errno = errno;
    sigset_t mask;
    lock_pages(&mask);
    size_t open_lanes = all_pages.open_lanes;
    while (open_lanes < count)
        open_lanes *= 2;
    bool opened = true;
    for (const emi_lane_pages *pages = all_pages.first; pages && opened; pages = pages->next)
        opened = open_pages(pages, open_lanes);
    if (opened)
        all_pages.open_lanes = open_lanes;
    unlock_pages(&mask);
    errno = saved_errno;
    return opened;
}
