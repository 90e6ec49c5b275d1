/* The sections that clang leaves for profilers: block address maps and pseudo-probes. */
#include "support.h"
#include "symbols/block_map.h"
#include "symbols/probes.h"

static void read_block_map(const uint8_t *data, size_t size, size_t address_size)
{
    struct ct_block_map map = {ct_cursor_over(data, size), address_size, "input"};
    ct_mapped_blocks blocks = {0};
    struct ct_error error = {0};
    while (ct_cursor_left(&map.cursor) && explained(ct_block_map_next(&map, &blocks, &error), &error)) {
        require(blocks.count <= size);
        CT_EACH (block, blocks)
            require(block->start <= block->end);
    }
    free(blocks.items);
}

static void read_probes(const uint8_t *data, size_t size)
{
    struct ct_cursor cursor = ct_cursor_over(data, size);
    struct ct_probe_group group = {0};
    while (ct_take_probe_group(&cursor, &group) == CT_PROBES_READ) {
        require(group.scopes.count > 0);
        for (size_t i = 1; i < group.scopes.count; i++)
            require(group.scopes.items[i].caller < i);
        CT_EACH (probe, group.probes)
            require(probe->scope < group.scopes.count);
    }
    ct_probe_group_clear(&group);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_block_map(data, size, 4);
    read_block_map(data, size, 8);
    read_probes(data, size);
    struct ct_cursor cursor = ct_cursor_over(data, size);
    for (struct ct_probed_function function; ct_take_probed_function(&cursor, &function);)
        ct_probe_guid(function.name, function.name_length);
    return 0;
}
