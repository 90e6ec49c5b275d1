#include "base/outfile.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <unistd.h>

static const char *name_of(const struct ct_outfile *file)
{
    return file->path ? file->path : "standard output";
}

static void folder_of(const char *path, char folder[PATH_MAX])
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    snprintf(folder, PATH_MAX, "%s", dirname(copy));
}

static bool fresh_name(const char *folder, char name[PATH_MAX])
{
    unsigned long long random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return false;
    errno = ENAMETOOLONG;
    return snprintf(name, PATH_MAX, "%s/.coretrail-%016llx", folder, random) < PATH_MAX;
}

const char *ct_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

int ct_unnamed_file(const char *folder, mode_t mode)
{
    folder = folder ? folder : ct_temporary_folder();
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    char name[PATH_MAX];
    /* NFS has no O_TMPFILE. */
    if (fd < 0 && errno == EOPNOTSUPP && fresh_name(folder, name)) {
        fd = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
        if (fd >= 0)
            unlink(name);
    }
    return fd;
}

static mode_t mode_for(struct ct_origins origins)
{
    mode_t mode = 0666;
    for (size_t i = 0; i < origins.count; i++) {
        const struct stat *origin = &origins.files[i];
        if (!(origin->st_mode & S_IROTH))
            mode &= (origin->st_mode & S_IRGRP) && origin->st_gid == getegid() ? 0660 : 0600;
    }
    return mode;
}

static bool is_origin(const struct stat *file, struct ct_origins origins)
{
    for (size_t i = 0; i < origins.count; i++)
        if (origins.files[i].st_dev == file->st_dev && origins.files[i].st_ino == file->st_ino)
            return true;
    return false;
}

/* Which binaries a command will read is not known when it starts, and no output is one. */
static bool is_elf(const char *path)
{
    char magic[SELFMAG];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool found = fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    if (fd >= 0)
        close(fd);
    return found;
}

bool ct_outfile_open(struct ct_outfile *file, const char *path, struct ct_origins origins,
                     struct ct_error *error)
{
    *file = (struct ct_outfile){.fd = STDOUT_FILENO, .direct = true, .mode = mode_for(origins)};
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return true;

    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && is_origin(&existing, origins))
        return ct_fail(error, CT_ERROR_USAGE, "%s is an input; choose another name for the output", path);
    if (exists && S_ISREG(existing.st_mode) && is_elf(path))
        return ct_fail(error, CT_ERROR_USAGE,
                       "%s is a binary, which may be an input; choose another name for the output", path);
    file->direct = exists && !S_ISREG(existing.st_mode);
    /* A file that was made private stays so when it is written again. */
    if (exists)
        file->mode &= mode_for((struct ct_origins){&existing, 1});
    file->path = exists && !file->direct ? realpath(path, NULL) : strdup(path);
    if (!file->path)
        return ct_fail_errno(error, "cannot write %s", path);

    char folder[PATH_MAX];
    folder_of(file->path, folder);
    file->fd = file->direct ? open(path, O_WRONLY | O_CLOEXEC) : ct_unnamed_file(folder, file->mode);
    if (file->fd >= 0)
        return true;
    ct_error_set_errno(error, "cannot write %s", path);
    ct_outfile_discard(file);
    return false;
}

bool ct_outfile_write(const struct ct_outfile *file, const void *bytes, size_t size, struct ct_error *error)
{
    for (const char *at = bytes; size > 0;) {
        ssize_t written = write(file->fd, at, size);
        if (written < 0 && errno != EINTR)
            return ct_fail_errno(error, "cannot write %s", name_of(file));
        if (written > 0) {
            at += written;
            size -= (size_t)written;
        }
    }
    return true;
}

bool ct_outfile_refuse_terminal(const struct ct_outfile *file, const char *what, struct ct_error *error)
{
    return !isatty(file->fd) ||
           ct_fail(error, CT_ERROR_USAGE, "%s is not for a terminal; name a file with `output`", what);
}

bool ct_outfile_add_origin(struct ct_outfile *file, const char *path, struct ct_error *error)
{
    struct stat origin, own;
    /* What has no status is in memory, or in an archive that is an origin already. */
    if (file->direct || stat(path, &origin) != 0)
        return true;
    file->mode &= mode_for((struct ct_origins){&origin, 1});
    return (fstat(file->fd, &own) == 0 &&
            (!(own.st_mode & 0777 & ~file->mode) || fchmod(file->fd, own.st_mode & file->mode) == 0)) ||
           ct_fail_errno(error, "cannot make %s private", file->path);
}

/* Only an O_TMPFILE can be linked into place; any other unnamed file is copied. */
static bool give_name(const struct ct_outfile *file, const char *name)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
    if (linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0)
        return true;
    int copy = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, file->mode);
    if (copy < 0)
        return false;
    off_t offset = 0;
    ssize_t copied;
    while ((copied = sendfile(copy, file->fd, &offset, 1 << 30)) > 0)
        continue;
    return close(copy) == 0 && copied == 0;
}

bool ct_outfile_commit(struct ct_outfile *file, struct ct_error *error)
{
    bool done = true;
    if (!file->direct) {
        char folder[PATH_MAX], name[PATH_MAX] = "";
        folder_of(file->path, folder);
        done = fresh_name(folder, name) && give_name(file, name) && rename(name, file->path) == 0;
        if (!done) {
            ct_error_set_errno(error, "cannot write %s", file->path);
            unlink(name);
        }
    }
    ct_outfile_discard(file);
    return done;
}

void ct_outfile_discard(struct ct_outfile *file)
{
    if (file->path && file->fd >= 0)
        close(file->fd);
    free(file->path);
    *file = (struct ct_outfile){.fd = -1};
}
