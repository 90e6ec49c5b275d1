#include "symbols/block_map.h"

enum { OLDEST_VERSION = 2, NEWEST_VERSION = 5, FIRST_WITH_WIDE_FEATURES = 5 };

enum features {
    HAS_ENTRY_COUNT = 1 << 0,
    HAS_FREQUENCIES = 1 << 1,
    HAS_PROBABILITIES = 1 << 2,
    HAS_RANGES = 1 << 3,
    OMITS_BLOCKS = 1 << 4,
    HAS_CALL_SITES = 1 << 5,
    HAS_HASHES = 1 << 6,
    HAS_LINKED_COUNTS = 1 << 7, /* beside each frequency and probability */
    KNOWN_FEATURES = (1 << 8) - 1,
};

enum block_flags { CAN_FALL_THROUGH = 1 << 3, ENDS_INDIRECTLY = 1 << 4 };

static uint64_t sum_numbers(struct ct_cursor *cursor, uint64_t count)
{
    uint64_t sum = 0;
    for (; count && !cursor->overrun; count--)
        sum += ct_take_uleb(cursor);
    return sum;
}

static bool take_range(struct ct_block_map *map, uint64_t features, ct_mapped_blocks *blocks)
{
    struct ct_cursor *cursor = &map->cursor;
    uint64_t end = ct_take_number(cursor, map->address_size), left = ct_take_uleb(cursor);
    for (; left && !(features & OMITS_BLOCKS) && !cursor->overrun; left--) {
        uint32_t id = (uint32_t)ct_take_uleb(cursor);
        uint64_t start = end + ct_take_uleb(cursor);
        /* The size counts from the end of the last call. */
        end = start + (features & HAS_CALL_SITES ? sum_numbers(cursor, ct_take_uleb(cursor)) : 0);
        end += ct_take_uleb(cursor);
        uint64_t flags = ct_take_uleb(cursor);
        ct_take(cursor, end < start ? UINT64_MAX : features & HAS_HASHES ? 8 : 0);
        if (!CT_PUSH(*blocks, (struct ct_mapped_block){start, end, id, flags & CAN_FALL_THROUGH,
                                                       flags & ENDS_INDIRECTLY}))
            return false;
    }
    return true;
}

/* What the compiler's own profile said of the function. */
static void skip_estimates(struct ct_cursor *cursor, uint64_t features, size_t block_count)
{
    uint64_t linked = (features & HAS_LINKED_COUNTS) != 0;
    sum_numbers(cursor, (features & HAS_ENTRY_COUNT) != 0);
    for (size_t i = 0; i < block_count && (features & (HAS_FREQUENCIES | HAS_PROBABILITIES)); i++) {
        sum_numbers(cursor, linked + ((features & HAS_FREQUENCIES) != 0));
        if (features & HAS_PROBABILITIES)
            sum_numbers(cursor, (2 + linked) * ct_take_uleb(cursor));
    }
}

bool ct_block_map_next(struct ct_block_map *map, ct_mapped_blocks *blocks, struct ct_error *error)
{
    struct ct_cursor *cursor = &map->cursor;
    unsigned version = ct_take_u8(cursor);
    uint64_t features = ct_take_number(cursor, version < FIRST_WITH_WIDE_FEATURES ? 1 : 2);
    if (version < OLDEST_VERSION || version > NEWEST_VERSION || (features & ~(uint64_t)KNOWN_FEATURES))
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s has a block address map of version %u with features 0x%x, and versions %d to %d "
                       "are read; build it with clang 19 to 23",
                       map->name, version, (unsigned)features, OLDEST_VERSION, NEWEST_VERSION);
    blocks->count = 0;
    for (uint64_t left = features & HAS_RANGES ? ct_take_uleb(cursor) : 1; left && !cursor->overrun; left--)
        if (!take_range(map, features, blocks))
            return ct_fail_memory(error);
    skip_estimates(cursor, features, blocks->count);
    return !cursor->overrun || ct_fail(error, CT_ERROR_FORMAT,
                                       "the block address map of %s is damaged; build it again", map->name);
}
