/* Growable arrays. A zeroed one is empty; free(vec.items) releases it. */
#ifndef CT_BASE_VEC_H
#define CT_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define CT_VEC(type)                                                                                         \
    struct {                                                                                                 \
        __typeof__(type) *items;                                                                             \
        size_t count, capacity;                                                                              \
    }

/* Makes room for EXTRA more items. False when memory runs out, which leaves the array as it was. */
#define CT_RESERVE(vec, extra)                                                                               \
    (((vec).capacity - (vec).count >= (extra) && (vec).items) ||                                             \
     ct_vec_grow(&(vec).items, &(vec).capacity, (vec).count, (extra), sizeof *(vec).items))

/* Appends a value, which may be a compound literal. False when memory runs out. */
#define CT_PUSH(vec, ...)                                                                                    \
    (CT_RESERVE(vec, 1) && ((vec).items[(vec).count] = (__VA_ARGS__), (vec).count++, true))

/* Makes INDEX valid in a CT_VEC, adding zeroed items. False when memory runs out. */
#define CT_REACH(vec, index)                                                                                 \
    ((index) < (vec).count ||                                                                                \
     (CT_RESERVE(vec, (index) + 1 - (vec).count) &&                                                          \
      (memset((vec).items + (vec).count, 0, ((index) + 1 - (vec).count) * sizeof *(vec).items),              \
       (vec).count = (size_t)(index) + 1)))

// NOLINTBEGIN(bugprone-macro-parentheses): ITEM is declared
#define CT_EACH(item, vec)                                                                                   \
    for (__typeof__(*(vec).items) *item = (vec).items; (size_t)((item) - (vec).items) < (vec).count; (item)++)
// NOLINTEND(bugprone-macro-parentheses)

#define CT_SORT(vec, compare)                                                                                \
    ((vec).count > 1 ? qsort((vec).items, (vec).count, sizeof *(vec).items, compare) : (void)0)

#define CT_LENGTH(array) (sizeof(array) / sizeof *(array))
#define CT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CT_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

bool ct_vec_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra, size_t item_size);

#endif
