/* Zeroed memory for large arrays that fill from the front. Only the pages that are touched cost anything. */
#ifndef CT_BASE_PAGES_H
#define CT_BASE_PAGES_H

#include <stddef.h>

/* A page fault costs as much as clearing 30 KB, so huge pages are asked for, past the first LIKELY_ALL bytes.
 * NULL when memory runs out. */
void *ct_pages_reserve(size_t size, size_t likely_all);

/* PAGES may be NULL. */
void ct_pages_free(void *pages, size_t size);

#endif
