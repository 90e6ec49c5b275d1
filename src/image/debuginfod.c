#include "image/debuginfod.h"

#include "base/dynamic.h"
#include "base/parallel.h"

#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_THREADS = 7 };

struct request {
    struct ct_binary_state *state;
    enum ct_download_kind kind;
    ct_lack_test *lacks;
    const struct ct_build_id *supplement; /* asked for instead, unless it is NULL */
    bool is_announced;
};

struct ct_downloader {
    void *library;
    pthread_mutex_t lock; /* of the rest, and of announcements */
    pthread_cond_t changed;
    CT_VEC(struct request) queue;
    size_t taken, thread_count;
    pthread_t threads[MOST_THREADS];
    atomic_bool stops;
};

/* libdebuginfod's progress callback has only the client, and the way to its data is itself to be loaded. */
static _Thread_local struct request *current;

static const struct ct_build_id *id_of(const struct ct_binary_state *state, enum ct_download_kind kind)
{
    return kind == CT_DOWNLOAD_EXECUTABLE ? &state->binary.build_id : &state->file.build_id;
}

/* It is not called for a file in the cache. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    (void)client, (void)done, (void)total;
    const struct ct_binaries *binaries = current->state->owner;
    if (!current->is_announced && binaries->options->announce) {
        char line[1024];
        snprintf(line, sizeof line, "asking DEBUGINFOD_URLS for %s%s",
                 current->kind == CT_DOWNLOAD_EXECUTABLE ? "" : "a debug file of ",
                 current->state->binary.path);
        pthread_mutex_lock(&binaries->downloader->lock);
        binaries->options->announce(binaries->options->announce_context, line);
        pthread_mutex_unlock(&binaries->downloader->lock);
    }
    current->is_announced = true;
    return binaries->downloader->stops;
}

/* 0, or an error number. */
static int ask_servers(struct request *request, char **path)
{
    void *library = request->state->owner->downloader->library;
    const struct ct_build_id *id =
        request->supplement ? request->supplement : id_of(request->state, request->kind);
    debuginfod_client *client = CT_LIBRARY_FUNCTION(library, debuginfod_begin)();
    if (!client)
        return ENOMEM;
    __auto_type find = request->kind == CT_DOWNLOAD_EXECUTABLE
                           ? CT_LIBRARY_FUNCTION(library, debuginfod_find_executable)
                           : CT_LIBRARY_FUNCTION(library, debuginfod_find_debuginfo);
    current = request;
    CT_LIBRARY_FUNCTION(library, debuginfod_set_progressfn)(client, on_progress);
    int result = find(client, id->bytes, id->size, path);
    /* Another client made the cache's folder first. */
    if (result == -EEXIST)
        result = find(client, id->bytes, id->size, path);
    CT_LIBRARY_FUNCTION(library, debuginfod_end)(client);
    current = NULL;
    if (result >= 0)
        close(result);
    return result < 0 ? -result : 0;
}

static const struct ct_download *download(struct request request)
{
    struct ct_download *result = &request.state->downloads[request.kind];
    if (ct_once_begin(&result->once)) {
        result->error = ask_servers(&request, &result->path);
        ct_once_end(&result->once);
    }
    return result;
}

static void *work_ahead(void *context)
{
    struct ct_downloader *self = context;
    pthread_mutex_lock(&self->lock);
    while (!self->stops) {
        if (self->taken == self->queue.count) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        struct request request = self->queue.items[self->taken++];
        pthread_mutex_unlock(&self->lock);
        if (request.lacks(request.state))
            download(request);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static bool may_be_served(const struct ct_binary_state *state, enum ct_download_kind kind)
{
    return id_of(state, kind)->size && !ct_is_jitted(&state->binary);
}

/* Any mapped program may turn out to have run. Debug files are larger, so they are only for binaries that are
 * in use. The kernel's files are larger still, and wait until they are needed. */
static bool is_likely_needed(const struct ct_binary_state *state, enum ct_download_kind kind)
{
    return state->binary.kind == CT_BINARY_USER && state->binary.has_code &&
           ct_once_is_done(&state->located) == (kind == CT_DOWNLOAD_DEBUG_FILE) && may_be_served(state, kind);
}

/* What cannot be queued, or finds no thread, is still fetched when it is needed. */
static void queue_others(struct request request)
{
    struct ct_binaries *binaries = request.state->owner;
    struct ct_downloader *self = binaries->downloader;
    pthread_mutex_lock(&self->lock);
    request.state->downloads[request.kind].is_queued = true;
    CT_EACH (other, binaries->all) {
        bool *is_queued = &(*other)->downloads[request.kind].is_queued;
        request.state = *other;
        if (!*is_queued && is_likely_needed(*other, request.kind))
            *is_queued = CT_PUSH(self->queue, request);
    }
    while (self->thread_count < CT_MIN(self->queue.count - self->taken, MOST_THREADS) &&
           ct_start_thread(&self->threads[self->thread_count], work_ahead, self))
        self->thread_count++;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static bool is_in_use(struct ct_binaries *binaries)
{
    if (ct_once_begin(&binaries->downloader_started)) {
        const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
        struct ct_error error = {0};
        void *library = servers && *servers ? ct_load_library(DEBUGINFOD_SONAME, &error) : NULL;
        if (library && (binaries->downloader = calloc(1, sizeof *binaries->downloader)))
            binaries->downloader->library = library;
        else if (library)
            binaries->out_of_memory = true;
        else if (error.status != CT_OK)
            ct_binaries_fail(binaries, &error);
        ct_once_end(&binaries->downloader_started);
    }
    return binaries->downloader;
}

static void note_shortage(struct ct_binaries *binaries, int error)
{
    errno = error;
    if (error == ENOMEM || error == EMFILE || error == ENFILE || error == ENOSPC)
        ct_binaries_note_failure(binaries, "from DEBUGINFOD_URLS");
}

const char *ct_debuginfod_find(struct ct_binary_state *state, enum ct_download_kind kind, ct_lack_test *lacks)
{
    if (!may_be_served(state, kind) || !is_in_use(state->owner))
        return NULL;
    struct request request = {state, kind, .lacks = lacks};
    queue_others(request);
    const struct ct_download *result = download(request);
    note_shortage(state->owner, result->error);
    return result->path;
}

char *ct_debuginfod_find_supplement(struct ct_binary_state *state, const struct ct_build_id *id)
{
    char *path = NULL;
    if (id->size && is_in_use(state->owner))
        note_shortage(state->owner,
                      ask_servers(&(struct request){state, CT_DOWNLOAD_DEBUG_FILE, .supplement = id}, &path));
    return path;
}

void ct_debuginfod_stop(struct ct_binaries *binaries)
{
    struct ct_downloader *self = binaries->downloader;
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    self->stops = true;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->lock);
    for (size_t i = 0; i < self->thread_count; i++)
        pthread_join(self->threads[i], NULL);
    free(self->queue.items);
    free(self);
}
