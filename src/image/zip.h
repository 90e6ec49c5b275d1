/* Android maps libraries straight from an APK, a zip file that holds them uncompressed. */
#ifndef CT_IMAGE_ZIP_H
#define CT_IMAGE_ZIP_H

#include "base/cursor.h"

struct ct_zip_entry {
    const char *name; /* without a NUL */
    size_t name_length;
    uint64_t offset, size; /* of its contents, which lie within the file */
};

struct ct_zip {
    struct ct_cursor whole, directory;
};

/* What is not a zip file has no entries. */
struct ct_zip ct_zip_over(const uint8_t *bytes, size_t size);

/* Steps to the next entry that is stored as it is. False past the last. */
bool ct_zip_next(struct ct_zip *zip, struct ct_zip_entry *entry);

#endif
