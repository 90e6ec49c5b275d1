#include "capture/perf/simpleperf_files.h"

#include "capture/container.h"

#include <errno.h>
#include <simpleperf.pb-c.h>

enum { FEATURE_FILE = 128, FEATURE_FILE2 = 132 };

static struct ct_simpleperf_file *add_file(struct ct_simpleperf_files *files, const char *path, uint32_t type,
                                           uint64_t address)
{
    path = ct_names_add(&files->names, path, strlen(path));
    struct ct_simpleperf_file *file = path ? ct_table_add(&files->by_path, &path, NULL) : NULL;
    if (file) {
        file->type = type;
        file->address = address;
    }
    return file;
}

static bool add_symbol(struct ct_simpleperf_files *files, struct ct_simpleperf_file *file, uint64_t address,
                       uint64_t size, const char *name)
{
    name = ct_names_add(&files->names, name, strlen(name));
    return name && CT_PUSH(file->symbols, (struct ct_simpleperf_symbol){address, size, name});
}

static bool read_plain_entry(struct ct_simpleperf_files *files, struct ct_cursor entry)
{
    const char *path = ct_take_text(&entry);
    uint32_t type = ct_take_u32(&entry);
    uint64_t address = ct_take_u64(&entry);
    if (entry.overrun)
        return true;
    struct ct_simpleperf_file *file = add_file(files, path, type, address);
    if (!file)
        return false;
    for (uint32_t count = ct_take_u32(&entry); count && !entry.overrun; count--) {
        uint64_t start = ct_take_u64(&entry), size = ct_take_u32(&entry);
        const char *name = ct_take_text(&entry);
        if (!entry.overrun && !add_symbol(files, file, start, size, name))
            return false;
    }
    file->offset = ct_take_u64(&entry);
    file->has_offset = !entry.overrun && file->offset != UINT64_MAX;
    return true;
}

static bool add_message(struct ct_simpleperf_files *files, const Ct__SimpleperfFile *message)
{
    struct ct_simpleperf_file *file = add_file(files, message->path, message->type, message->address_in_file);
    if (!file)
        return false;
    const Ct__SimpleperfFile__Place *place = message->in_file ? message->in_file : message->in_memory;
    file->has_offset = place && place->offset != UINT64_MAX;
    file->offset = place ? place->offset : 0;
    for (size_t i = 0; i < message->n_symbols; i++) {
        const Ct__SimpleperfFile__Symbol *symbol = message->symbols[i];
        if (symbol->name && !add_symbol(files, file, symbol->address, symbol->size, symbol->name))
            return false;
    }
    return true;
}

static bool read_protobuf_entry(struct ct_simpleperf_files *files, struct ct_cursor entry)
{
    errno = 0;
    Ct__SimpleperfFile *message = ct__simpleperf_file__unpack(NULL, ct_cursor_left(&entry), entry.at);
    bool added = message ? !message->path || add_message(files, message) : errno != ENOMEM;
    ct__simpleperf_file__free_unpacked(message, NULL);
    return added;
}

static bool read_feature(struct ct_simpleperf_files *files, const struct ct_capture *capture, unsigned number,
                         struct ct_error *error)
{
    struct ct_feature feature;
    bool done = ct_perf_feature(capture, number, &feature, error);
    while (done && ct_cursor_left(&feature.cursor)) {
        uint32_t size = ct_take_u32(&feature.cursor);
        const uint8_t *bytes = ct_take(&feature.cursor, size);
        if (bytes && !(number == FEATURE_FILE ? read_plain_entry
                                              : read_protobuf_entry)(files, ct_cursor_over(bytes, size)))
            done = ct_fail_memory(error);
    }
    free(feature.bytes);
    return done;
}

bool ct_simpleperf_files_read(struct ct_simpleperf_files *files, const struct ct_capture *capture,
                              struct ct_error *error)
{
    files->by_path = CT_TABLE(const char *, struct ct_simpleperf_file);
    return read_feature(files, capture, FEATURE_FILE, error) &&
           read_feature(files, capture, FEATURE_FILE2, error);
}

const struct ct_simpleperf_file *ct_simpleperf_file(const struct ct_simpleperf_files *files, const char *path)
{
    path = ct_names_find(&files->names, path, strlen(path));
    return path ? ct_table_find(&files->by_path, &path) : NULL;
}

void ct_simpleperf_files_clear(struct ct_simpleperf_files *files)
{
    for (size_t i = 0; i < files->by_path.count; i++)
        free(((struct ct_simpleperf_file *)ct_table_at(&files->by_path, i))->symbols.items);
    ct_table_clear(&files->by_path);
    ct_names_clear(&files->names);
}
