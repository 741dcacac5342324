#include "base/pages.h"

#include <errno.h>
#include <sys/mman.h>

void *emi_pages_map(size_t bytes)
{
    int saved_errno = errno;
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages != MAP_FAILED)
        madvise(pages, bytes, MADV_NOHUGEPAGE); /* fails only where there are no huge pages */
    errno = saved_errno;
    return pages == MAP_FAILED ? NULL : pages;
}

void emi_pages_unmap(void *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes);
}
