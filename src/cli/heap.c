/* Page faults are up to a third of a short run, so the program, though not the library, asks for huge pages
 * under glibc's heap. */
#include "framework.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

void cli_prepare_heap(void)
{
    enum { FIRST_HEAP = 256 << 10, HUGE_PAGE = 2 << 20, LARGEST_BLOCK = 4 << 20, RESERVE = 64 << 20 };
    static void *volatile padding;
    if (!mallopt(M_ARENA_MAX, 1) || !mallopt(M_MMAP_THRESHOLD, LARGEST_BLOCK) || !mallopt(M_TOP_PAD, RESERVE))
        return;
    /* This makes the heap grow by the reserve. More padding then moves its top to the start of a huge page.
     */
    padding = malloc(FIRST_HEAP);
    char *top = (char *)padding + FIRST_HEAP, *first = top + -(uintptr_t)top % HUGE_PAGE, *end = sbrk(0);
    if (padding && first < end && madvise(first, (size_t)(end - first), MADV_HUGEPAGE) == 0)
        padding = realloc(padding, (size_t)(first - (char *)padding));
}
