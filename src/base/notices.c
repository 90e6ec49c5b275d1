#include "base/notices.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_NOTICES = 48 };

void ct_notice(struct ct_notices *notices, enum ct_notice_kind kind, const char *format, ...)
{
    char line[1024] = "further messages are left out";
    if (notices->lines.table.count < MAX_NOTICES) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line, sizeof line, format, arguments);
        va_end(arguments);
        ct_make_printable(line);
    }
    const char *kept = ct_names_add(&notices->lines, line, strlen(line));
    notices->out_of_memory |= !kept;
    if (kind == CT_NOTICE_LOSS && !notices->first_loss)
        notices->first_loss = kept ? kept : "part of the capture was lost";
}
