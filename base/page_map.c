#include "base/page_map.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

bool emi_overcommit_is_strict(void)
{
    char mode[2];
    return *emi_read_text(AT_FDCWD, "/proc/sys/vm/overcommit_memory", mode, sizeof mode) == '2';
}

int emi_page_map_open(void)
{
    return emi_open(AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY, 0);
}

/* PAGEMAP_SCAN, from Linux 6.7, which older headers lack. */
typedef struct page_query {
    uint64_t size, flags, start, end, walk_end, ranges, range_count, most_pages;
    uint64_t inverted, all_of, any_of, reported;
} page_query;

typedef struct page_range {
    uint64_t start, end, categories;
} page_range;

enum { PAGE_PRESENT = 8, PAGE_SWAPPED = 16, PAGE_ONLY_READ = 32, RANGES_AT_ONCE = 16 };

#define PAGE_QUERY _IOWR('f', 16, page_query)

bool emi_page_map_written(int map, const char *start, const char *end, size_t stride,
                          void (*found)(void *context, const char *start, const char *end),
                          void *context)
{
    page_range ranges[RANGES_AT_ONCE] = {0};
    page_query query = {
        .size = sizeof query,
        .start = (uintptr_t)start,
        .end = (uintptr_t)end,
        .ranges = (uintptr_t)ranges,
        .range_count = RANGES_AT_ONCE,
        .inverted = PAGE_ONLY_READ,
        .all_of = PAGE_ONLY_READ,
        .any_of = PAGE_PRESENT | PAGE_SWAPPED,
    };
    while (query.start < query.end) {
        long count = map < 0 ? -1 : syscall(SYS_ioctl, map, PAGE_QUERY, &query);
        for (long i = 0; i < count; i++)
            found(context, (const char *)ranges[i].start, (const char *)ranges[i].end);
        if (count < RANGES_AT_ONCE)
            return count >= 0;
        size_t seen = ranges[count - 1].end - (uintptr_t)start;
        query.start = (uintptr_t)start + (seen + stride - 1) / stride * stride;
    }
    return true;
}
