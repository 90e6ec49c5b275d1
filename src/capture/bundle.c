#include "capture/bundle.h"

#include "base/vec.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* GNU tar's header. A longer name is the content of a member of its own, just before. */
struct tar_header {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8], type, link[100], magic[8];
    char unused[247];
};

_Static_assert(sizeof(struct tar_header) == CT_BUNDLE_BLOCK, "a header is one block");

enum { REGULAR = '0', LONG_NAME = 'L', BINARY_SIZE = 0x80 };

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

static bool same_name(const char *stored, const char *wanted)
{
    return strcmp(stored + (strncmp(stored, "./", 2) == 0 ? 2 : 0), wanted) == 0;
}

static bool find_member(struct ct_located *file, const char *wanted)
{
    char name[PATH_MAX] = "";
    struct tar_header header;
    uint64_t at = 0, end = file->size;
    while (pread(file->fd, &header, sizeof header, (off_t)at) == sizeof header && at + sizeof header <= end &&
           ct_is_bundle((const uint8_t *)&header, sizeof header)) {
        at += sizeof header;
        uint64_t size = CT_MIN(member_size(&header), end - at);
        if (!name[0])
            snprintf(name, sizeof name, "%.*s", (int)sizeof header.name, header.name);
        if (header.type == REGULAR && same_name(name, wanted)) {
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
    if (find_member(file, member + strspn(member, "/")))
        return true;
    close(file->fd);
    errno = ENOENT;
    return false;
}

bool ct_file_exists(const char *path)
{
    struct ct_located file;
    if (!ct_locate(path, &file))
        return errno != ENOENT;
    close(file.fd);
    return true;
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

void ct_bundle_start_member(struct ct_writer *writer, const char *name, uint64_t size)
{
    size_t length = strlen(name);
    if (length > sizeof(struct tar_header){0}.name) {
        write_header(writer, "././@LongLink", LONG_NAME, length + 1);
        ct_write(writer, name, length + 1);
        ct_bundle_end_member(writer);
    }
    write_header(writer, name, REGULAR, size);
}

static const char zeros[2 * CT_BUNDLE_BLOCK];

void ct_bundle_end_member(struct ct_writer *writer)
{
    ct_write(writer, zeros, -ct_writer_size(writer) % CT_BUNDLE_BLOCK);
}

void ct_bundle_end(struct ct_writer *writer)
{
    ct_write(writer, zeros, sizeof zeros);
}
