/* Tells what kind of capture an input is, and has it read. */
#include "capture/archive/bundle.h"
#include "capture/buffer_list.h"
#include "capture/perf/header.h"
#include "capture/perf/rounds.h"
#include "capture/raw/raw.h"
#include "capture/snapshot/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

static bool look_for(const struct ct_container_state *self, const char *name, bool *exists,
                     struct ct_error *error)
{
    char path[PATH_MAX];
    *exists = false;
    return snprintf(path, sizeof path, "%s/%s", self->folder, name) >= PATH_MAX ||
           ct_look_for(path, exists, error);
}

static bool read_folder(struct ct_container_state *self, const char *folder, struct ct_error *error)
{
    self->folder = folder;
    bool is_snapshot, has_file, has_directory = false, has_kcore;
    if (!look_for(self, "snapshot.ini", &is_snapshot, error))
        return false;
    if (is_snapshot)
        return ct_read_snapshot(self, error);
    if (!look_for(self, "perf.data", &has_file, error) ||
        (!has_file && !look_for(self, "data", &has_directory, error)) ||
        !look_for(self, "kcore_dir/kallsyms", &has_kcore, error))
        return false;
    const char *name = has_file ? "perf.data" : "data";
    if (!has_file && !has_directory)
        return ct_fail(error, CT_ERROR_FORMAT,
                       "%s holds no capture: it has no snapshot.ini, perf.data or data; name one with `path`",
                       folder);
    self->capture.bundled_binaries = folder;
    if (has_kcore && !(self->capture.kcore_dir = ct_container_path(self, "kcore_dir")))
        return ct_fail_memory(error);
    struct ct_span span;
    return ct_container_open_member(self, name, &span, error) &&
           ct_read_perf(self, span, CT_IN_ONE_ROUND, error);
}

/* IS_NAMED says that the capture's path leads to SPAN's bytes again. */
static bool read_file(struct ct_container_state *self, struct ct_span span, bool is_named,
                      const struct ct_open_options *options, struct ct_error *error)
{
    const char *path = self->capture.path;
    uint8_t start[CT_BUNDLE_BLOCK];
    if (!ct_store_await(&self->store, &span, sizeof start, error))
        return false;
    size_t size = CT_MIN(span.size, sizeof start);
    if (!ct_store_read(&self->store, span.location, start, size, error))
        return false;
    bool is_bundle = !ct_is_perf_data(start, size) && ct_is_bundle(start, size);
    if (is_bundle && !is_named)
        return ct_fail(error, CT_ERROR_UNSUPPORTED,
                       "%s is an archive; save it as a file and name that with `path`", path);
    if (is_bundle)
        return read_folder(self, path, error);
    /* A kernel's file is patched from the whole trace before any is decoded. */
    bool is_pipe = ct_is_perf_pipe(start, size) && self->store.parts.items->spool;
    enum ct_pacing pacing =
        !options->single_pass || options->vmlinux || options->guest_vmlinux || options->raw ? CT_IN_ONE_ROUND
        : is_pipe                                                                           ? CT_AS_IT_ARRIVES
                  : CT_IN_ROUNDS_IF_HUGE;
    if (pacing != CT_AS_IT_ARRIVES && (options->raw || ct_is_perf_data(start, size)) &&
        !ct_store_await(&self->store, &span, UINT64_MAX, error))
        return false;
    if (!CT_PUSH(self->members, (struct ct_member){"perf.data", span}))
        return ct_fail_memory(error);
    return options->raw ? ct_read_raw(self, span, options->raw, error)
                        : ct_read_perf(self, span, pacing, error);
}

static bool read_path(struct ct_container_state *self, const char *path,
                      const struct ct_open_options *options, struct ct_error *error)
{
    bool is_standard_input = strcmp(path, "-") == 0;
    if (is_standard_input && isatty(STDIN_FILENO))
        return ct_fail(error, CT_ERROR_USAGE,
                       "standard input is a terminal; pipe a recording in, or name one with `path`");
    struct stat status = {0};
    if (!is_standard_input && stat(path, &status) != 0)
        return ct_fail_errno(error, "cannot read %s", path);
    if (S_ISDIR(status.st_mode) && options->raw)
        return ct_fail(error, CT_ERROR_USAGE, "%s is a folder, but a bare trace buffer is one file", path);
    /* A private folder makes the files in it private, whatever their own modes. */
    if (S_ISDIR(status.st_mode))
        return read_folder(self, self->capture.path, error) &&
               (CT_PUSH(self->store.files, status) || ct_fail_memory(error));

    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    if (strcmp(basename(copy), "snapshot.ini") == 0) {
        const char *folder = ct_container_text(self, "%s", dirname(copy));
        return folder ? read_folder(self, folder, error) : ct_fail_memory(error);
    }
    int fd = is_standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                               : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return ct_fail_errno(error, "cannot read %s", self->capture.path);
    struct ct_span span;
    return ct_store_add_input(&self->store, fd, &span, error) &&
           read_file(self, span, S_ISREG(status.st_mode), options, error);
}

static struct ct_container_state *start_capture(const char *path, struct ct_notices *notices,
                                                struct ct_error *error)
{
    struct ct_container_state *self = calloc(1, sizeof *self);
    if (self && (self->capture.path = ct_container_text(self, "%s", path))) {
        self->notices = notices;
        self->capture.layout.horizon = UINT64_MAX;
        return self;
    }
    ct_capture_close((struct ct_capture *)self);
    ct_fail_memory(error);
    return NULL;
}

static struct ct_capture *finish_capture(struct ct_container_state *self, bool done, struct ct_error *error)
{
    if (!done || (self->capture.events.count == 0 && !ct_buffers_release(self, UINT64_MAX, error))) {
        ct_capture_close((struct ct_capture *)self);
        return NULL;
    }
    struct ct_capture *capture = &self->capture;
    capture->origins = (struct ct_origins){self->store.files.items, self->store.files.count};
    if (capture->other_trace)
        ct_notice(self->notices, CT_NOTICE_REMARK, "%s holds %s trace, which coretrail does not decode",
                  capture->path, capture->other_trace);
    return capture;
}

struct ct_capture *ct_capture_open(const char *path, const struct ct_open_options *options,
                                   struct ct_notices *notices, struct ct_error *error)
{
    struct ct_container_state *self =
        start_capture(strcmp(path, "-") ? path : "standard input", notices, error);
    return finish_capture(self, self && read_path(self, path, options, error), error);
}

struct ct_capture *ct_capture_open_memory(const void *bytes, size_t size,
                                          const struct ct_open_options *options, struct ct_notices *notices,
                                          struct ct_error *error)
{
    struct ct_container_state *self = start_capture("the input", notices, error);
    struct ct_span span;
    return finish_capture(self,
                          self && ct_store_add_memory(&self->store, bytes, size, &span, error) &&
                              read_file(self, span, false, options, error),
                          error);
}

void ct_capture_close(struct ct_capture *capture)
{
    struct ct_container_state *self = (struct ct_container_state *)capture;
    if (!self)
        return;
    ct_perf_rounds_destroy(self->perf.rounds);
    ct_perf_file_clear(self);
    free(capture->images.items);
    free(capture->layout.units.items);
    free(capture->layout.streams.items);
    free(capture->layout.buffers.items);
    free(self->members.items);
    free(self->extents.items);
    ct_names_clear(&self->names);
    ct_store_clear(&self->store);
    free(self);
}

bool ct_capture_advance(struct ct_capture *capture, bool *more, struct ct_error *error)
{
    *more = capture->layout.horizon != UINT64_MAX;
    return !*more || ct_perf_next_round((struct ct_container_state *)capture, error);
}
