/* Whatever the reader of counts files accepts must merge, and must survive being written and read again. */
#include "format/profile/counts_file.h"
#include "support.h"

#include <string.h>
#include <zlib.h>

static void add_file(struct ct_counts *sum, const ct_bytes *file, uint64_t weight)
{
    struct ct_counts part = {0};
    struct ct_error error;
    require(ct_counts_decode(&part, file->items, file->count, "input", &error));
    require(ct_counts_absorb(sum, &part, weight, &error));
    ct_counts_clear(&part);
}

static ct_bytes encode_and_clear(struct ct_counts *counts)
{
    ct_bytes file = {0};
    struct ct_error error;
    require(ct_counts_settle(counts, &error) && ct_counts_encode(counts, &file, &error));
    ct_counts_clear(counts);
    return file;
}

static void check_merging(struct ct_counts *counts)
{
    ct_bytes file = encode_and_clear(counts);
    struct ct_counts sum = {0};
    add_file(&sum, &file, 1);
    add_file(&sum, &file, 3);
    ct_bytes forwards = encode_and_clear(&sum);
    add_file(&sum, &file, 3);
    add_file(&sum, &file, 1);
    ct_bytes backwards = encode_and_clear(&sum);
    require(forwards.count == backwards.count &&
            memcmp(forwards.items, backwards.items, forwards.count) == 0);
    free(file.items);
    free(forwards.items);
    free(backwards.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ct_counts counts = {0};
    struct ct_error error;
    ct_counts_decode(&counts, data, size, "input", &error);
    ct_counts_clear(&counts);

    /* With the checksum put right, so that mutations reach the parser. */
    uint8_t *copy = size > 4 ? malloc(size) : NULL;
    if (!copy)
        return 0;
    uint32_t checksum = (uint32_t)crc32_z(0, data, size - 4);
    memcpy(mempcpy(copy, data, size - 4), &checksum, 4);
    if (ct_counts_decode(&counts, copy, size, "input", &error))
        check_merging(&counts);
    ct_counts_clear(&counts);
    free(copy);
    return 0;
}
