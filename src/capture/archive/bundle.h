/* Archives. One is a tar file that is used as a folder: "trace.tar/perf.data" names a member. */
#ifndef CT_CAPTURE_ARCHIVE_BUNDLE_H
#define CT_CAPTURE_ARCHIVE_BUNDLE_H

#include "base/vec.h"
#include "base/writer.h"

enum { CT_BUNDLE_BLOCK = 512 };

/* Whether a file that starts with these bytes is an archive. */
bool ct_is_bundle(const uint8_t *bytes, size_t size);

struct ct_located {
    int fd;
    bool is_member;
    uint64_t start, size;
    struct stat status; /* of the file, or of the archive that holds it */
};

/* Opens a regular file or a member of an archive. False and errno on failure; a FIFO or device gives ENODEV
 * and is never opened. */
bool ct_locate(const char *path, struct ct_located *file);

/* Passes VISIT the names in a folder or an archive, until it returns false. False and errno on failure. */
typedef bool ct_name_visitor(void *context, const char *name);
bool ct_list_folder(const char *folder, ct_name_visitor *visit, void *context);

/* Fails only if it cannot tell. */
bool ct_look_for(const char *path, bool *exists, struct ct_error *error);

/* The same as a descriptor that holds nothing but that file, or -1. A member is copied. */
int ct_open_regular(const char *path);

struct ct_bundle_entry {
    uint64_t name_hash, offset; /* of the member's first header */
};

/* Set `out` and zero the rest. The caller frees the index's items. */
struct ct_bundle_writer {
    struct ct_writer *out;
    CT_VEC(struct ct_bundle_entry) index;
};

/* Start a member, which is false when memory runs out; write SIZE bytes to `out`; and end it. */
bool ct_bundle_start_member(struct ct_bundle_writer *bundle, const char *name, uint64_t size);
void ct_bundle_end_member(struct ct_bundle_writer *bundle);
void ct_bundle_end(struct ct_bundle_writer *bundle);

#endif
