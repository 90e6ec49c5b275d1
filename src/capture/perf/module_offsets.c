/* simpleperf notes where one function of each kernel module is, in the file and in memory. That places the
 * module's .text, which on Android follows sections whose size only the kernel knows. */
#include "capture/container.h"

#include <simpleperf.pb-c.h>

enum { FEATURE_FILE = 128, FEATURE_FILE2 = 132, TYPE_MODULE = 1 };

struct text_offset {
    const char *path; /* interned */
    uint64_t offset;
};

static bool add_offset(struct ct_container_state *self, struct ct_table *offsets, const char *path,
                       uint64_t offset)
{
    path = ct_names_add(&self->names, path, strlen(path));
    struct text_offset *entry = path ? ct_table_add(offsets, &path, NULL) : NULL;
    if (entry)
        entry->offset = offset;
    return entry;
}

/* A path, a type, the address in the file, symbols, and last the offset in memory. */
static bool read_plain_entry(struct ct_container_state *self, struct ct_table *offsets,
                             struct ct_cursor entry)
{
    const char *path = (const char *)entry.at;
    ct_take(&entry, strnlen(path, ct_cursor_left(&entry)) + 1);
    uint32_t type = ct_take_u32(&entry);
    uint64_t address = ct_take_u64(&entry);
    for (uint32_t symbols = ct_take_u32(&entry); symbols && !entry.overrun; symbols--) {
        ct_take(&entry, sizeof(uint64_t) + sizeof(uint32_t));
        ct_take(&entry, strnlen((const char *)entry.at, ct_cursor_left(&entry)) + 1);
    }
    uint64_t offset = ct_take_u64(&entry);
    return entry.overrun || type != TYPE_MODULE || add_offset(self, offsets, path, offset - address);
}

static bool read_protobuf_entry(struct ct_container_state *self, struct ct_table *offsets,
                                struct ct_cursor entry)
{
    Ct__SimpleperfFile *file = ct__simpleperf_file__unpack(NULL, ct_cursor_left(&entry), entry.at);
    bool added =
        !file || !file->path || !file->module ||
        add_offset(self, offsets, file->path, file->module->offset_in_memory - file->address_in_file);
    ct__simpleperf_file__free_unpacked(file, NULL);
    return added;
}

static bool read_feature(struct ct_container_state *self, struct ct_table *offsets, unsigned number,
                         struct ct_error *error)
{
    struct ct_feature feature;
    bool done = ct_perf_feature(&self->capture, number, &feature, error);
    while (done && ct_cursor_left(&feature.cursor)) {
        uint32_t size = ct_take_u32(&feature.cursor);
        const uint8_t *bytes = ct_take(&feature.cursor, size);
        if (bytes && !(number == FEATURE_FILE ? read_plain_entry : read_protobuf_entry)(
                         self, offsets, ct_cursor_over(bytes, size)))
            done = ct_fail_memory(error);
    }
    free(feature.bytes);
    return done;
}

bool ct_read_module_offsets(struct ct_container_state *self, struct ct_error *error)
{
    struct ct_table offsets = CT_TABLE(const char *, struct text_offset);
    bool done = self->capture.container != CT_CONTAINER_SIMPLEPERF ||
                (read_feature(self, &offsets, FEATURE_FILE, error) &&
                 read_feature(self, &offsets, FEATURE_FILE2, error));
    CT_EACH (binary, self->capture.binaries) {
        const struct text_offset *entry = ct_table_find(&offsets, &binary->path);
        binary->text_offset = entry ? entry->offset : 0;
    }
    ct_table_clear(&offsets);
    return done;
}
