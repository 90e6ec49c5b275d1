/* The layout is that of PKWARE's APPNOTE.TXT, section 4.3. Android loads nothing from the 64-bit form. */
#include "image/zip.h"

enum {
    END_MAGIC = 0x06054b50,
    END_SIZE = 22,
    LONGEST_COMMENT = 0xffff,
    LISTING_MAGIC = 0x02014b50,
    LISTING_SIZE = 46,
    HEADER_MAGIC = 0x04034b50,
    HEADER_SIZE = 30,
    STORED = 0,
};

struct ct_zip ct_zip_over(const uint8_t *bytes, size_t size)
{
    struct ct_zip zip = {.whole = ct_cursor_over(bytes, size)};
    for (size_t comment = 0; comment <= LONGEST_COMMENT && END_SIZE + comment <= size; comment++) {
        const uint8_t *end = bytes + size - comment - END_SIZE;
        if (ct_load(end, 4) == END_MAGIC && ct_load(end + 20, 2) == comment) {
            zip.directory = zip.whole;
            ct_take(&zip.directory, ct_load(end + 16, 4));
            break;
        }
    }
    return zip;
}

/* An entry's own header has more padding than its listing, to bring the contents to a page's start. */
static bool find_contents(const struct ct_zip *zip, uint64_t header_offset, struct ct_zip_entry *entry)
{
    struct ct_cursor rest = zip->whole;
    ct_take(&rest, header_offset);
    const uint8_t *header = ct_take(&rest, HEADER_SIZE);
    if (!header || ct_load(header, 4) != HEADER_MAGIC)
        return false;
    ct_take(&rest, ct_load(header + 26, 2) + ct_load(header + 28, 2));
    entry->offset = (uint64_t)(rest.at - zip->whole.at);
    return ct_take(&rest, entry->size) && !rest.overrun;
}

bool ct_zip_next(struct ct_zip *zip, struct ct_zip_entry *entry)
{
    for (const uint8_t *listing;
         (listing = ct_take(&zip->directory, LISTING_SIZE)) && ct_load(listing, 4) == LISTING_MAGIC;) {
        entry->size = ct_load(listing + 24, 4);
        entry->name_length = (size_t)ct_load(listing + 28, 2);
        entry->name = (const char *)ct_take(&zip->directory, entry->name_length);
        ct_take(&zip->directory, ct_load(listing + 30, 2) + ct_load(listing + 32, 2));
        if (entry->name && ct_load(listing + 10, 2) == STORED &&
            find_contents(zip, ct_load(listing + 42, 4), entry))
            return true;
    }
    return false;
}
