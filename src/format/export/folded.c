/* Folded stacks: a line of "comm;caller;callee weight" for each call stack. */
#include "base/text.h"
#include "format/export/pictures.h"

typedef CT_VEC(char) line_buffer;

static bool append_name(line_buffer *line, const char *name)
{
    if (!CT_RESERVE(*line, strlen(name) + 1))
        return false;
    /* The format has no escapes, and ';' separates frames. */
    for (; *name; name++)
        line->items[line->count++] = (char)(*name == ';' ? ':' : *name);
    line->items[line->count++] = ';';
    return true;
}

bool ct_write_folded(struct ct_writer *writer, const struct ct_flames *flames, struct ct_error *error)
{
    line_buffer line = {0};
    size_t *line_ends = calloc(flames->depth + 1, sizeof *line_ends); /* by depth */
    bool ok = line_ends != NULL;
    for (size_t i = 1; ok && i < flames->list.count && !writer->failed; i++) {
        const struct ct_flame *flame = &flames->list.items[i];
        line.count = line_ends[flame->depth - 1];
        ok = append_name(&line, flame->name);
        line_ends[flame->depth] = line.count;
        if (!ok || flame->self == 0)
            continue;
        ct_write(writer, line.items, line.count - 1);
        char *out = ct_writer_reserve(writer, 32);
        *out++ = ' ';
        out = ct_put_decimal(out, flame->self);
        *out++ = '\n';
        writer->at = out;
    }
    free(line.items);
    free(line_ends);
    return ok || ct_fail_memory(error);
}
