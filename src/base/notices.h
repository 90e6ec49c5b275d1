/* What the user should be told when a command ends. A zeroed list is empty. It is for the caller's thread
 * only. */
#ifndef CT_BASE_NOTICES_H
#define CT_BASE_NOTICES_H

#include "base/error.h"
#include "base/names.h"

enum ct_notice_kind {
    CT_NOTICE_REMARK,
    CT_NOTICE_LOSS, /* the result is incomplete, which fails a strict run */
};

struct ct_notices {
    struct ct_names lines;
    const char *first_loss;
    bool out_of_memory; /* a line could not be kept */
};

/* Adds one line, without a full stop. Repeats are dropped, and so is anything past the first few dozen. */
CT_PRINTF(3, 4) void ct_notice(struct ct_notices *notices, enum ct_notice_kind kind, const char *format, ...);

#endif
