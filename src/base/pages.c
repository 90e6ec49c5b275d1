#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, ANY_PAGE = 64 << 10 };

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

void *ct_pages_reserve(size_t size, size_t likely_all)
{
    size = round_up(size, ANY_PAGE);
    likely_all = round_up(likely_all, ANY_PAGE);
    char *area = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    size_t before = -((uintptr_t)area + likely_all) % HUGE_PAGE;
    if (before)
        munmap(area, before);
    munmap(area + before + size, HUGE_PAGE - before);
    if (size > likely_all)
        madvise(area + before + likely_all, size - likely_all, MADV_HUGEPAGE);
    return area + before;
}

void ct_pages_free(void *pages, size_t size)
{
    if (pages)
        munmap(pages, round_up(size, ANY_PAGE));
}
