#include "capture/archive/bundle.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <zlib.h>

/* GNU tar's header. A longer name is the content of a member of its own, just before. */
struct tar_header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], type, link[100], magic[8];
    char unused[247];
};

_Static_assert(sizeof(struct tar_header) == CT_BUNDLE_BLOCK, "a header is one block");

enum { REGULAR = '0', LONG_NAME = 'L', BINARY_SIZE = 0x80, END_SIZE = 2 * CT_BUNDLE_BLOCK };

/* The last member is an index, so that finding one of many does not read them all. It has entries sorted by
 * hash, padding to fill its last block, and this. An archive that tar has changed no longer has the size
 * stated here. */
struct index_footer {
    uint64_t archive_size, entries_offset, entry_count;
};

static uint64_t hash_name(const char *name)
{
    return crc32_z(0, (const uint8_t *)name, strlen(name));
}

bool ct_is_bundle(const uint8_t *bytes, size_t size)
{
    return size >= CT_BUNDLE_BLOCK && memcmp(bytes + offsetof(struct tar_header, magic), "ustar", 5) == 0;
}

static uint64_t member_size(const struct tar_header *header)
{
    uint64_t size = 0;
    if ((uint8_t)header->size[0] != BINARY_SIZE) {
        char digits[sizeof header->size + 1] = "";
        return strtoull(memcpy(digits, header->size, sizeof header->size), NULL, 8);
    }
    for (size_t i = 4; i < sizeof header->size; i++)
        size = size << 8 | (uint8_t)header->size[i];
    return size;
}

static bool is_another_name(void *wanted, const char *name)
{
    return strcmp(name, wanted) != 0;
}

/* Finds the member at which VISIT stops, of those whose headers start from AT to LAST. */
static bool scan_members(struct ct_located *file, ct_name_visitor *visit, void *context, uint64_t at,
                         uint64_t last)
{
    char name[PATH_MAX] = "";
    struct tar_header header;
    uint64_t end = file->size;
    while ((at <= last || name[0]) && pread(file->fd, &header, sizeof header, (off_t)at) == sizeof header &&
           at + sizeof header <= end && ct_is_bundle((const uint8_t *)&header, sizeof header)) {
        at += sizeof header;
        uint64_t size = CT_MIN(member_size(&header), end - at);
        if (!name[0])
            snprintf(name, sizeof name, "%.*s", (int)sizeof header.name, header.name);
        if (header.type == REGULAR && !visit(context, name + (strncmp(name, "./", 2) == 0 ? 2 : 0))) {
            file->start = at;
            file->size = size;
            return true;
        }
        ssize_t length =
            header.type == LONG_NAME ? pread(file->fd, name, CT_MIN(size, sizeof name - 1), (off_t)at) : 0;
        name[CT_MAX(length, 0)] = '\0';
        at += size + -size % CT_BUNDLE_BLOCK;
    }
    return false;
}

static bool read_entry(int fd, const struct index_footer *footer, uint64_t index,
                       struct ct_bundle_entry *entry)
{
    return index < footer->entry_count &&
           pread(fd, entry, sizeof *entry, (off_t)(footer->entries_offset + index * sizeof *entry)) ==
               sizeof *entry;
}

static bool find_member(struct ct_located *file, const char *wanted)
{
    struct index_footer footer;
    if (file->size < END_SIZE + sizeof footer ||
        pread(file->fd, &footer, sizeof footer, (off_t)(file->size - END_SIZE - sizeof footer)) !=
            sizeof footer ||
        footer.archive_size != file->size)
        return scan_members(file, is_another_name, (char *)wanted, 0, file->size);
    struct ct_bundle_entry entry;
    uint64_t hash = hash_name(wanted), first = 0;
    for (uint64_t end = footer.entry_count; first < end;) {
        uint64_t middle = first + (end - first) / 2;
        if (read_entry(file->fd, &footer, middle, &entry) && entry.name_hash < hash)
            first = middle + 1;
        else
            end = middle;
    }
    while (read_entry(file->fd, &footer, first++, &entry) && entry.name_hash == hash)
        if (scan_members(file, is_another_name, (char *)wanted, entry.offset, entry.offset))
            return true;
    return false;
}

bool ct_locate(const char *path, struct ct_located *file)
{
    char outer[PATH_MAX];
    *file = (struct ct_located){.fd = -1};
    errno = ENAMETOOLONG;
    if (snprintf(outer, sizeof outer, "%s", path) >= PATH_MAX)
        return false;
    while (stat(outer, &file->status) != 0) {
        char *slash = strrchr(outer, '/');
        if (errno != ENOTDIR || !slash)
            return false;
        *slash = '\0';
        file->is_member = true;
    }
    errno = S_ISDIR(file->status.st_mode) ? EISDIR : ENODEV;
    if (!S_ISREG(file->status.st_mode))
        return false;
    file->size = (uint64_t)file->status.st_size;
    file->fd = open(outer, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->fd < 0 || !file->is_member)
        return file->fd >= 0;
    const char *member = path + strlen(outer);
    errno = 0;
    if (find_member(file, member + strspn(member, "/")) && !errno)
        return true;
    int cause = errno ? errno : ENOENT;
    close(file->fd);
    errno = cause;
    return false;
}

bool ct_list_folder(const char *folder, ct_name_visitor *visit, void *context)
{
    struct dirent **entries;
    struct ct_located archive;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0 && errno == ENOTDIR && ct_locate(folder, &archive)) {
        errno = 0;
        int cause = scan_members(&archive, visit, context, 0, archive.size) ? 0 : errno;
        close(archive.fd);
        return !(errno = cause);
    }
    if (count < 0)
        return false;
    for (int i = 0; i < count && visit(context, entries[i]->d_name); i++)
        continue;
    while (count)
        free(entries[--count]);
    free(entries);
    return true;
}

bool ct_look_for(const char *path, bool *exists, struct ct_error *error)
{
    struct ct_located file;
    if ((*exists = ct_locate(path, &file))) {
        close(file.fd);
        return true;
    }
    *exists = errno == EISDIR || errno == ENODEV;
    return *exists || errno == ENOENT || ct_fail_errno(error, "cannot read %s", path);
}

int ct_open_regular(const char *path)
{
    struct ct_located file;
    if (!ct_locate(path, &file))
        return -1;
    if (!file.is_member)
        return file.fd;
    int copy = ct_unnamed_file(NULL, 0600);
    off_t at = (off_t)file.start, end = (off_t)(file.start + file.size);
    while (copy >= 0 && at < end && sendfile(copy, file.fd, &at, (size_t)(end - at)) > 0)
        continue;
    close(file.fd);
    if (copy < 0 || (at == end && lseek(copy, 0, SEEK_SET) == 0))
        return copy;
    close(copy);
    return -1;
}

static void write_header(struct ct_writer *writer, const char *name, char type, uint64_t size)
{
    struct tar_header header = {
        .owner = "0000000", .group = "0000000", .time = "00000000000", .type = type, .magic = "ustar  "};
    memcpy(header.name, name, strnlen(name, sizeof header.name));
    snprintf(header.mode, sizeof header.mode, "%07o", writer->file.mode & 0644);
    if (size >> 33) {
        header.size[0] = (char)BINARY_SIZE;
        memcpy(header.size + 4, &(uint64_t){__builtin_bswap64(size)}, sizeof size);
    } else {
        snprintf(header.size, sizeof header.size, "%011llo", (unsigned long long)size);
    }
    unsigned sum = 0;
    memset(header.checksum, ' ', sizeof header.checksum);
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const uint8_t *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum & 0777777);
    ct_write(writer, &header, sizeof header);
}

bool ct_bundle_start_member(struct ct_bundle_writer *bundle, const char *name, uint64_t size)
{
    if (!CT_PUSH(bundle->index, (struct ct_bundle_entry){hash_name(name), ct_writer_size(bundle->out)}))
        return false;
    size_t length = strlen(name);
    if (length > sizeof(struct tar_header){0}.name) {
        write_header(bundle->out, "././@LongLink", LONG_NAME, length + 1);
        ct_write(bundle->out, name, length + 1);
        ct_bundle_end_member(bundle);
    }
    write_header(bundle->out, name, REGULAR, size);
    return true;
}

static const char zeros[END_SIZE];

void ct_bundle_end_member(struct ct_bundle_writer *bundle)
{
    ct_write(bundle->out, zeros, -ct_writer_size(bundle->out) % CT_BUNDLE_BLOCK);
}

static int compare_entries(const void *left, const void *right)
{
    const struct ct_bundle_entry *a = left, *b = right;
    return a->name_hash != b->name_hash ? CT_COMPARE(a->name_hash, b->name_hash)
                                        : CT_COMPARE(a->offset, b->offset);
}

void ct_bundle_end(struct ct_bundle_writer *bundle)
{
    struct ct_writer *out = bundle->out;
    size_t entries_size = bundle->index.count * sizeof *bundle->index.items;
    size_t size = entries_size + sizeof(struct index_footer), padding = -size % CT_BUNDLE_BLOCK;
    CT_SORT(bundle->index, compare_entries);
    write_header(out, ".coretrail-index", REGULAR, size + padding);
    uint64_t start = ct_writer_size(out);
    struct index_footer footer = {start + size + padding + END_SIZE, start, bundle->index.count};
    ct_write(out, bundle->index.items, entries_size);
    ct_write(out, zeros, padding);
    ct_write(out, &footer, sizeof footer);
    ct_write(out, zeros, END_SIZE);
}
