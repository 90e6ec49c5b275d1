#include "base/writer.h"

#include "base/parallel.h"
#include "base/vec.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

enum { BUFFER_SIZE = 4 * CT_WRITER_MAX_RESERVE };

struct buffered_writer {
    struct ct_writer writer;
    char *filling;
    uint64_t handed_over;

    pthread_t thread;
    bool threaded;
    bool is_device;       /* such as a terminal or /dev/null, where a second thread gains nothing */
    pthread_mutex_t lock; /* guards the next four fields */
    pthread_cond_t changed;
    const char *pending; /* what the thread is writing, or NULL when it is idle */
    size_t pending_size;
    bool stopping;
    struct ct_error error;

    char buffers[2][BUFFER_SIZE];
};

static struct buffered_writer *inside(struct ct_writer *writer)
{
    return (struct buffered_writer *)writer;
}

static void *write_pending(void *argument)
{
    struct buffered_writer *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        if (!self->pending) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        struct ct_error error;
        bool written = ct_outfile_write(&self->writer.file, self->pending, self->pending_size, &error);
        pthread_mutex_lock(&self->lock);
        if (!written)
            self->error = error;
        self->pending = NULL;
        pthread_cond_signal(&self->changed);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

struct ct_writer *ct_writer_open(const char *path, struct ct_origins origins, struct ct_error *error)
{
    struct buffered_writer *self = malloc(sizeof *self);
    if (self)
        memset(self, 0, offsetof(struct buffered_writer, buffers));
    if (!(self ? ct_outfile_open(&self->writer.file, path, origins, error) : ct_fail_memory(error))) {
        free(self);
        return NULL;
    }
    struct stat status;
    self->is_device = fstat(self->writer.file.fd, &status) == 0 && S_ISCHR(status.st_mode);
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    self->writer.at = self->filling = self->buffers[0];
    self->writer.end = self->filling + BUFFER_SIZE;
    return &self->writer;
}

static void hand_over(struct buffered_writer *self, bool in_background)
{
    struct ct_writer *writer = &self->writer;
    size_t size = (size_t)(writer->at - self->filling);
    pthread_mutex_lock(&self->lock);
    while (self->pending)
        pthread_cond_wait(&self->changed, &self->lock);
    if (self->error.status == CT_OK && in_background) {
        self->pending = self->filling;
        self->pending_size = size;
        self->filling = self->buffers[self->filling == self->buffers[0]];
        pthread_cond_signal(&self->changed);
    } else if (self->error.status == CT_OK) {
        ct_outfile_write(&writer->file, self->filling, size, &self->error);
    }
    writer->failed = self->error.status != CT_OK;
    pthread_mutex_unlock(&self->lock);
    self->handed_over += size;
    writer->at = self->filling;
    writer->end = self->filling + BUFFER_SIZE;
}

struct ct_writer *ct_writer_open_memory(void)
{
    struct ct_writer *writer = calloc(1, sizeof *writer);
    if (writer && (writer->at = writer->memory = malloc(BUFFER_SIZE))) {
        writer->end = writer->memory + BUFFER_SIZE;
        return writer;
    }
    free(writer);
    return NULL;
}

void ct_writer_free_memory(struct ct_writer *writer)
{
    if (writer)
        free(writer->memory);
    free(writer);
}

static void grow(struct ct_writer *writer)
{
    CT_VEC(char)
    text = {writer->memory, (size_t)(writer->at - writer->memory), (size_t)(writer->end - writer->memory)};
    writer->failed = writer->failed || !CT_RESERVE(text, BUFFER_SIZE);
    writer->memory = text.items;
    writer->end = text.items + text.capacity;
    writer->at = text.items + (writer->failed ? 0 : text.count);
}

/* A pipe that holds a whole buffer wakes its reader far less often. Anything else refuses. */
static void widen_pipe(const struct buffered_writer *self)
{
    if (self->handed_over < BUFFER_SIZE && fcntl(self->writer.file.fd, F_GETPIPE_SZ) < BUFFER_SIZE)
        fcntl(self->writer.file.fd, F_SETPIPE_SZ, BUFFER_SIZE);
}

void ct_write_block(struct ct_writer *writer, const void *bytes, size_t size)
{
    struct buffered_writer *self = inside(writer);
    if (size < BUFFER_SIZE / 16) {
        ct_write(writer, bytes, size);
        return;
    }
    widen_pipe(self);
    hand_over(self, false);
    writer->failed = writer->failed || !ct_outfile_write(&writer->file, bytes, size, &self->error);
    self->handed_over += size;
}

void ct_writer_turn(struct ct_writer *writer)
{
    if (writer->memory) {
        grow(writer);
        return;
    }
    struct buffered_writer *self = inside(writer);
    widen_pipe(self);
    if (!self->threaded && !self->is_device)
        self->threaded = ct_start_thread(&self->thread, write_pending, self);
    hand_over(self, self->threaded);
}

void ct_write(struct ct_writer *writer, const void *bytes, size_t size)
{
    for (const char *at = bytes; size > 0;) {
        char *out = ct_writer_reserve(writer, 1);
        size_t part = CT_MIN(size, (size_t)(writer->end - out));
        writer->at = mempcpy(out, at, part);
        at += part;
        size -= part;
    }
}

void ct_writef(struct ct_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t room = (size_t)(writer->end - writer->at);
    int length = vsnprintf(writer->at, room, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length < room) {
        writer->at += length;
        return;
    }
    char *text;
    va_start(arguments, format);
    length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length >= 0) {
        ct_write(writer, text, (size_t)length);
        free(text);
    } else if (writer->memory) {
        writer->failed = true;
    } else if (ct_writer_flush(writer, &(struct ct_error){0})) {
        writer->failed = !ct_fail_memory(&inside(writer)->error);
    }
}

uint64_t ct_writer_size(const struct ct_writer *writer)
{
    const struct buffered_writer *self = (const struct buffered_writer *)writer;
    return self->handed_over + (uint64_t)(writer->at - self->filling);
}

bool ct_writer_flush(struct ct_writer *writer, struct ct_error *error)
{
    hand_over(inside(writer), false);
    if (writer->failed)
        *error = inside(writer)->error;
    return !writer->failed;
}

bool ct_writer_close(struct ct_writer *writer, bool keep, struct ct_error *error)
{
    struct buffered_writer *self = inside(writer);
    keep = ct_writer_flush(writer, error) && keep;
    if (self->threaded) {
        pthread_mutex_lock(&self->lock);
        self->stopping = true;
        pthread_cond_signal(&self->changed);
        pthread_mutex_unlock(&self->lock);
        pthread_join(self->thread, NULL);
    }
    if (keep)
        keep = ct_outfile_commit(&writer->file, error);
    else
        ct_outfile_discard(&writer->file);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
    return keep;
}

void ct_write_json_text(struct ct_writer *writer, const char *text)
{
    for (size_t length; text[length = strcspn(text, "\"\\")]; text += length + 1) {
        ct_write(writer, text, length);
        ct_write(writer, (char[]){'\\', text[length]}, 2);
    }
    ct_write_text(writer, text);
}
