#include "base/pages.h"

#include <errno.h>
#include <sys/mman.h>

static void *map_pages(size_t bytes, int access)
{
    int saved_errno = errno;
    void *pages = mmap(NULL, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages != MAP_FAILED)
        madvise(pages, bytes, MADV_NOHUGEPAGE); /* fails only where there are no huge pages */
    errno = saved_errno;
    return pages == MAP_FAILED ? NULL : pages;
}

void *emi_pages_map(size_t bytes)
{
    return map_pages(bytes, PROT_READ | PROT_WRITE);
}

void *emi_pages_reserve(size_t bytes)
{
    void *pages = map_pages(bytes, PROT_NONE);
    if (pages)
        munlock(pages, bytes);
    return pages;
}

bool emi_pages_open(void *pages, size_t bytes)
{
    return mprotect(pages, bytes, PROT_READ | PROT_WRITE) == 0;
}

void emi_pages_zero(void *pages, size_t bytes)
{
    madvise(pages, bytes, MADV_DONTNEED);
}

void emi_pages_never_dump(void *pages, size_t bytes)
{
    madvise(pages, bytes, MADV_DONTDUMP);
}

void emi_pages_unmap(void *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes);
}
