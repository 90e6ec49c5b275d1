#include "format/profile/counts_file.h"

#include "analysis/counts/shards.h"
#include "base/cursor.h"
#include "format/profile/bytes.h"
#include "image/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static const char magic[8] = "CTCOUNTS";

enum {
    LONGEST_ITEM = 3 * CT_LONGEST_NUMBER + 1,
    SHORTEST_ITEM = 4,
    LONGEST_PATH = 65535,
    READ_SIZE = 1 << 16,
};

/* A run's last byte holds its instruction set, and this. */
enum { ENDS_UNTAKEN = 0x80 };

_Static_assert(CT_IS_SKIPPED == 0x80 && CT_IS_CONDITIONAL == 0x20 && CT_ISA_OTHER == 4,
               "files store these values; changing them needs a new version");

enum file_flags { HAS_CONTEXTS = 1 };

enum list_kind { RUNS, EDGES };

static bool add_string(ct_bytes *bytes, const void *text, size_t size)
{
    return ct_add_number(bytes, size) && ct_add_bytes(bytes, text, size);
}

static bool add_list(ct_bytes *bytes, const struct ct_count_list *list, enum list_kind kind)
{
    if (!ct_add_number(bytes, list->count) || !CT_RESERVE(*bytes, list->count * LONGEST_ITEM))
        return false;
    uint8_t *out = bytes->items + bytes->count;
    uint64_t previous = 0;
    CT_EACH (item, *list) {
        uint64_t distance = item->to - item->from;
        out = ct_put_number(out, item->from - previous);
        out = ct_put_number(out, distance << 1 ^ -(distance >> 63));
        out = ct_put_number(out, item->count);
        *out++ = kind == EDGES ? item->flags : item->isa | (item->flags ? ENDS_UNTAKEN : 0);
        previous = item->from;
    }
    bytes->count = (size_t)(out - bytes->items);
    return true;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool add_missing(ct_bytes *bytes, const struct ct_names *missing)
{
    CT_VEC(const char *) paths = {0};
    bool done = ct_add_number(bytes, missing->table.count);
    for (size_t i = 0; done && i < missing->table.count; i++)
        done = CT_PUSH(paths, ct_names_at(missing, i));
    CT_SORT(paths, compare_paths);
    CT_EACH (path, paths)
        done = done && add_string(bytes, *path, strlen(*path));
    free(paths.items);
    return done;
}

static bool add_shards(ct_bytes *bytes, const struct ct_count_list *shards)
{
    bool done = ct_add_number(bytes, shards->count);
    CT_EACH (item, *shards) {
        struct ct_shard shard = ct_shard_of(item);
        done = done && ct_add_bytes(bytes, &shard.capture, sizeof shard.capture) &&
               ct_add_number(bytes, shard.count) && ct_add_number(bytes, shard.index) &&
               ct_add_number(bytes, item->count);
    }
    return done;
}

static bool add_code(ct_bytes *bytes, const ct_code_spans *code)
{
    bool done = ct_add_number(bytes, code->count);
    CT_EACH (span, *code)
        done = done && ct_add_number(bytes, span->start) && ct_add_number(bytes, span->end - span->start) &&
               ct_add_number(bytes, span->file_offset);
    return done;
}

static bool add_contexts(ct_bytes *bytes, const struct ct_context_tree *tree)
{
    bool done = ct_add_number(bytes, tree->table.count);
    for (size_t i = 0; done && i < tree->table.count; i++) {
        const struct ct_context_counts *context = ct_context_at(tree, i);
        done = ct_add_number(bytes, context->key.parent) && ct_add_number(bytes, context->key.site) &&
               add_list(bytes, &context->runs, RUNS) && add_list(bytes, &context->edges, EDGES);
    }
    return done;
}

static bool add_binary(ct_bytes *bytes, const struct ct_binary_counts *entry, bool has_contexts)
{
    return add_string(bytes, entry->path, strlen(entry->path)) &&
           add_string(bytes, entry->build_id.bytes, entry->build_id.size) && add_code(bytes, &entry->code) &&
           ct_add_number(bytes, entry->instructions) && add_list(bytes, &entry->runs, RUNS) &&
           add_list(bytes, &entry->edges, EDGES) && (!has_contexts || add_contexts(bytes, &entry->contexts));
}

bool ct_counts_encode(const struct ct_counts *counts, ct_bytes *bytes, struct ct_error *error)
{
    bool done =
        ct_add_bytes(bytes, magic, sizeof magic) && ct_add_bytes(bytes, &(uint32_t){CT_COUNTS_VERSION}, 4);
    done = done && ct_add_number(bytes, counts->has_contexts ? HAS_CONTEXTS : 0) &&
           add_shards(bytes, &counts->shards);
    for (size_t i = 0; i < CT_LENGTH(counts->totals.all); i++)
        done = done && ct_add_number(bytes, counts->totals.all[i]);
    done = done && add_missing(bytes, &counts->missing) && ct_add_number(bytes, counts->binaries.count);
    CT_EACH (entry, counts->binaries)
        done = done && add_binary(bytes, *entry, counts->has_contexts);
    if (!done || !ct_add_bytes(bytes, &(uint32_t){(uint32_t)crc32_z(0, bytes->items, bytes->count)}, 4))
        return ct_fail_memory(error);
    if (bytes->count > CT_COUNTS_LARGEST_FILE ||
        CT_MAX(counts->binaries.count, counts->missing.table.count) > CT_COUNTS_MOST_BINARIES)
        return ct_fail(error, CT_ERROR_LIMIT,
                       "a counts file holds at most %d MiB and %d binaries; choose one binary with `binary`",
                       CT_COUNTS_LARGEST_FILE >> 20, CT_COUNTS_MOST_BINARIES);
    return true;
}

/* Makes every later read fail, so that the damage is reported once, at the end. */
static void reject(struct ct_cursor *cursor)
{
    ct_take(cursor, UINT64_MAX);
}

static inline uint64_t take_number(struct ct_cursor *cursor)
{
    if (cursor->at < cursor->end && *cursor->at < 0x80)
        return *cursor->at++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint64_t byte = *cursor->at++;
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80 && (shift < 63 || byte <= 1))
            return value;
    }
    reject(cursor);
    return 0;
}

static size_t take_count(struct ct_cursor *cursor, size_t most)
{
    uint64_t count = take_number(cursor);
    if (count <= most)
        return count;
    reject(cursor);
    return 0;
}

/* NULL when memory runs out. */
static const char *take_path(struct ct_cursor *cursor, struct ct_names *names)
{
    size_t length = take_count(cursor, LONGEST_PATH);
    const uint8_t *text = ct_take(cursor, length);
    if (text && !memchr(text, '\0', length))
        return ct_names_add(names, (const char *)text, length);
    reject(cursor);
    return "";
}

static bool is_sound(const struct ct_count *item, enum list_kind kind)
{
    if (kind == RUNS)
        return item->count && item->from <= item->to && item->to != CT_OUTSIDE && item->isa < CT_ISAS;
    return item->count && !(item->flags & CT_IS_TAKEN) &&
           (item->from != CT_OUTSIDE || item->to != CT_OUTSIDE);
}

static bool take_list(struct ct_cursor *cursor, struct ct_count_list *list, enum list_kind kind)
{
    size_t count = take_count(cursor, ct_cursor_left(cursor) / SHORTEST_ITEM);
    if (!CT_RESERVE(*list, count))
        return false;
    for (uint64_t from = 0; list->count < count && !cursor->overrun; list->settled = ++list->count) {
        struct ct_count *item = &list->items[list->count];
        item->from = from += take_number(cursor);
        uint64_t distance = take_number(cursor);
        item->to = from + (distance >> 1 ^ -(distance & 1));
        item->count = take_number(cursor);
        uint8_t last = ct_take_u8(cursor);
        item->isa = kind == RUNS ? last & (ENDS_UNTAKEN - 1) : 0;
        item->flags = kind == EDGES ? last : last & ENDS_UNTAKEN;
        if (!is_sound(item, kind) || (list->count && ct_count_compare(item - 1, item) >= 0))
            reject(cursor);
    }
    return true;
}

static bool take_shards(struct ct_cursor *cursor, struct ct_count_list *shards)
{
    for (uint64_t left = take_number(cursor); left && !cursor->overrun; left--) {
        struct ct_shard shard = {.capture = ct_take_u64(cursor)};
        shard.count = (uint32_t)take_count(cursor, UINT32_MAX);
        shard.index = (uint32_t)take_count(cursor, UINT32_MAX);
        struct ct_count item = ct_shard_item(shard);
        item.count = take_number(cursor);
        if (!item.count || shard.index >= shard.count ||
            (shards->count && ct_count_compare(&shards->items[shards->count - 1], &item) >= 0))
            reject(cursor);
        if (!CT_PUSH(*shards, item))
            return false;
    }
    return true;
}

static bool take_code(struct ct_cursor *cursor, ct_code_spans *code)
{
    for (uint64_t left = take_number(cursor), covered = 0; left && !cursor->overrun; left--) {
        struct ct_code_span span = {.start = take_number(cursor)};
        span.end = span.start + take_number(cursor);
        span.file_offset = take_number(cursor);
        if (span.start < covered || span.end <= span.start)
            reject(cursor);
        covered = span.end;
        if (!CT_PUSH(*code, span))
            return false;
    }
    return true;
}

static bool take_contexts(struct ct_cursor *cursor, struct ct_context_tree *tree)
{
    size_t count = take_count(cursor, ct_cursor_left(cursor) / SHORTEST_ITEM);
    if (count && !ct_context_add_root(tree))
        return false;
    for (size_t i = 0; i < count && !cursor->overrun; i++) {
        uint32_t parent = (uint32_t)take_count(cursor, i ? i - 1 : 0);
        uint64_t site = take_number(cursor);
        uint32_t index = i ? ct_context_enter(tree, parent, site) : CT_ROOT_CONTEXT;
        if (index == CT_NO_CONTEXT)
            return false;
        if (index != i)
            reject(cursor);
        else if (!take_list(cursor, &ct_context_at(tree, i)->runs, RUNS) ||
                 !take_list(cursor, &ct_context_at(tree, i)->edges, EDGES))
            return false;
    }
    return true;
}

static bool take_binary(struct ct_cursor *cursor, struct ct_counts *counts, uint32_t version)
{
    const char *path = take_path(cursor, &counts->paths);
    struct ct_build_id build_id = {.size = (uint8_t)take_count(cursor, sizeof build_id.bytes)};
    const uint8_t *bytes = ct_take(cursor, build_id.size);
    if (bytes)
        memcpy(build_id.bytes, bytes, build_id.size);
    size_t known = counts->binaries.count;
    struct ct_binary_counts *entry = path ? ct_counts_entry(counts, path, &build_id) : NULL;
    if (!entry)
        return false;
    if (counts->binaries.count == known) {
        reject(cursor);
        return true;
    }
    if (version == 1)
        take_number(cursor); /* the address of its first segment */
    else if (!take_code(cursor, &entry->code))
        return false;
    entry->instructions = take_number(cursor);
    return take_list(cursor, &entry->runs, RUNS) && take_list(cursor, &entry->edges, EDGES) &&
           (!counts->has_contexts || take_contexts(cursor, &entry->contexts));
}

static bool take_all(struct ct_cursor *cursor, struct ct_counts *counts, uint32_t version)
{
    counts->has_contexts = version > 1 && take_count(cursor, HAS_CONTEXTS);
    if (version > 1 && !take_shards(cursor, &counts->shards))
        return false;
    for (size_t i = 0; i < CT_LENGTH(counts->totals.all); i++)
        counts->totals.all[i] = take_number(cursor);
    for (size_t left = take_count(cursor, CT_COUNTS_MOST_BINARIES); left && !cursor->overrun; left--)
        if (!take_path(cursor, &counts->missing))
            return false;
    for (size_t left = take_count(cursor, CT_COUNTS_MOST_BINARIES); left && !cursor->overrun; left--)
        if (!take_binary(cursor, counts, version))
            return false;
    return true;
}

static bool starts_with_magic(const void *bytes, size_t size)
{
    return size >= sizeof magic && memcmp(bytes, magic, sizeof magic) == 0;
}

static bool fail_damaged(const char *name, struct ct_error *error)
{
    return ct_fail(error, CT_ERROR_FORMAT, "%s is damaged or cut short; copy or make it again", name);
}

bool ct_counts_decode(struct ct_counts *counts, const uint8_t *bytes, size_t size, const char *name,
                      struct ct_error *error)
{
    if (!starts_with_magic(bytes, size))
        return ct_fail(error, CT_ERROR_FORMAT,
                       "%s is not a counts file; make one as a profile with `format`=counts", name);
    if (size < sizeof magic + 8)
        return fail_damaged(name, error);
    struct ct_cursor cursor = ct_cursor_over(bytes + sizeof magic, size - sizeof magic - 4);
    uint32_t version = ct_take_u32(&cursor);
    if (version < 1 || version > CT_COUNTS_VERSION)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s is a counts file of version %u, and this coretrail reads 1 to %d; use the "
                       "coretrail that wrote it",
                       name, version, CT_COUNTS_VERSION);
    if (crc32_z(0, bytes, size - 4) != ct_load(cursor.end, 4))
        return fail_damaged(name, error);
    if (!take_all(&cursor, counts, version))
        return ct_fail_memory(error);
    if (cursor.overrun || ct_cursor_left(&cursor))
        return fail_damaged(name, error);
    return ct_counts_settle(counts, error);
}

/* Stops early if the bytes are not a counts file. */
static bool read_all(int fd, const char *name, const struct stat *file, ct_bytes *bytes,
                     struct ct_error *error)
{
    while (bytes->count < sizeof magic || starts_with_magic(bytes->items, bytes->count)) {
        if (bytes->count && CT_MAX(bytes->count, (size_t)file->st_size) > CT_COUNTS_LARGEST_FILE)
            return ct_fail(error, CT_ERROR_LIMIT, "%s is damaged: a counts file holds at most %d MiB", name,
                           CT_COUNTS_LARGEST_FILE >> 20);
        if (bytes->count == bytes->capacity && !CT_RESERVE(*bytes, READ_SIZE))
            return ct_fail_memory(error);
        ssize_t size = read(fd, bytes->items + bytes->count, bytes->capacity - bytes->count);
        if (size == 0)
            break;
        if (size < 0 && errno != EINTR)
            return ct_fail_errno(error, "cannot read %s", name);
        bytes->count += (size_t)CT_MAX(size, 0);
    }
    return true;
}

bool ct_counts_read(struct ct_counts *counts, const char *path, struct stat *file, struct ct_error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "standard input" : path;
    int fd = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return ct_fail_errno(error, "cannot read %s", name);
    ct_bytes bytes = {0};
    bool done = (fstat(fd, file) == 0 || ct_fail_errno(error, "cannot read %s", name)) &&
                read_all(fd, name, file, &bytes, error) &&
                ct_counts_decode(counts, bytes.items, bytes.count, name, error);
    free(bytes.items);
    if (!is_standard)
        close(fd);
    return done;
}

bool ct_probe_counts_file(const char *path, bool *is_counts, struct ct_error *error)
{
    struct ct_located file;
    *is_counts = false;
    if (!ct_locate(path, &file))
        return ct_is_fault_of_file(errno) || ct_fail_errno(error, "cannot read %s", path);
    char start[sizeof magic];
    ssize_t size = file.is_member ? 0 : read(file.fd, start, sizeof start);
    *is_counts = size == sizeof start && starts_with_magic(start, sizeof start);
    bool done = size >= 0 || ct_fail_errno(error, "cannot read %s", path);
    close(file.fd);
    return done;
}
