#include "capture/container.h"

#include <stdarg.h>
#include <stdio.h>

const char *ct_container_text(struct ct_container_state *self, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return NULL;
    const char *kept = ct_names_add(&self->names, text, (size_t)length);
    free(text);
    return kept;
}

const char *ct_container_path(struct ct_container_state *self, const char *name)
{
    return name[0] == '/' ? ct_container_text(self, "%s", name)
                          : ct_container_text(self, "%s/%s", self->folder, name);
}

bool ct_container_open_member(struct ct_container_state *self, const char *name, struct ct_span *span,
                              struct ct_error *error)
{
    const char *path = ct_container_path(self, name);
    name = ct_container_text(self, "%s", name);
    if (!path || !name)
        return ct_fail_memory(error);
    CT_EACH (member, self->members) {
        *span = member->span;
        if (member->name == name)
            return true;
    }
    return ct_store_add_file(&self->store, path, span, error) &&
           (CT_PUSH(self->members, (struct ct_member){name, *span}) || ct_fail_memory(error));
}

struct ct_stream *ct_container_add_stream(struct ct_container_state *self, enum ct_framing framing)
{
    struct ct_trace_layout *layout = &self->capture.layout;
    if (!CT_PUSH(layout->streams, (struct ct_stream){.framing = framing, .raw_unit = CT_NO_UNIT}))
        return NULL;
    struct ct_stream *stream = &layout->streams.items[layout->streams.count - 1];
    for (size_t id = 0; id < CT_TRACE_IDS; id++)
        stream->unit_by_id[id] = CT_NO_UNIT;
    return stream;
}
