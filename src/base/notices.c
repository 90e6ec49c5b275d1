#include "base/notices.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_NOTICES = 48, LINE_SIZE = 1024 };

static void add(struct ct_notices *notices, enum ct_notice_kind kind, struct ct_loss loss, char *text)
{
    ct_make_printable(text);
    bool has_room =
        notices->lines.table.count < MAX_NOTICES || ct_names_find(&notices->lines, text, strlen(text));
    const char *line = has_room ? text : "further messages are left out";
    loss.notice = ct_names_add(&notices->lines, line, strlen(line));
    notices->out_of_memory |= !loss.notice;
    if (kind != CT_NOTICE_REMARK && !notices->first_loss)
        notices->first_loss = loss.notice ? loss.notice : "part of the capture was lost";
    CT_EACH (known, notices->losses)
        if (known->notice == loss.notice && known->kind == loss.kind)
            return;
    notices->out_of_memory |= kind == CT_NOTICE_LOSS && !CT_PUSH(notices->losses, loss);
}

void ct_notice(struct ct_notices *notices, enum ct_notice_kind kind, const char *format, ...)
{
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    add(notices, kind, (struct ct_loss){CT_LOSS_CAPTURE, .count = 1}, line);
}

void ct_notice_loss(struct ct_notices *notices, enum ct_loss_kind kind, const char *binary, const char *line)
{
    char copy[LINE_SIZE];
    snprintf(copy, sizeof copy, "%s", line);
    add(notices, CT_NOTICE_LOSS, (struct ct_loss){kind, .count = 1, .binary = binary}, copy);
}

void ct_notices_clear(struct ct_notices *notices)
{
    ct_names_clear(&notices->lines);
    free(notices->losses.items);
}
