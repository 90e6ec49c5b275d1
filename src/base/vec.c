#include "base/vec.h"

#include <stdint.h>
#include <string.h>

bool ct_vec_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
    if (extra > SIZE_MAX / 2 - count)
        return false;
    size_t wanted = CT_MAX(count + extra, *capacity * 2 + 4);
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = reallocarray(items, wanted, item_size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}
