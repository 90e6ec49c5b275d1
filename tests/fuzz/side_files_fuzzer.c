/* Any bytes as an APK and as a jitdump. All that they yield must lie within those bytes. */
#include "image/jitdump.h"
#include "image/zip.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ct_zip_entry entry;
    for (struct ct_zip zip = ct_zip_over(data, size); ct_zip_next(&zip, &entry);)
        require(entry.offset <= size && entry.size <= size - entry.offset &&
                entry.name + entry.name_length <= (const char *)data + size);

    struct ct_jitdump dump = {0};
    require(ct_jitdump_read(&dump, data, size));
    uint64_t end = 0;
    CT_EACH (function, dump.functions) {
        size_t available;
        const uint8_t *code = ct_jitdump_code(&dump, function->start, &available);
        require(function->start >= end && code >= (const uint8_t *)function->name + strlen(function->name) &&
                available <= (size_t)(data + size - code));
        end = function->end;
    }
    free(dump.functions.items);
    return 0;
}
