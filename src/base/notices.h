/* What the user should be told when a command ends. A zeroed list is empty. It is for the caller's thread
 * only. */
#ifndef CT_BASE_NOTICES_H
#define CT_BASE_NOTICES_H

#include "base/error.h"
#include "base/names.h"
#include "base/vec.h"

#include <coretrail/totals.h>

enum ct_notice_kind {
    CT_NOTICE_REMARK,
    CT_NOTICE_LOSS,         /* the result is incomplete, which fails a strict run */
    CT_NOTICE_COUNTED_LOSS, /* the same, but a decode's totals have it, so it is not among `losses` */
};

struct ct_notices {
    struct ct_names lines;
    const char *first_loss;
    CT_VEC(struct ct_loss) losses;
    bool out_of_memory; /* a line could not be kept */
};

/* Adds one line, without a full stop. Repeats are dropped, and so is anything past the first few dozen. */
CT_PRINTF(3, 4) void ct_notice(struct ct_notices *notices, enum ct_notice_kind kind, const char *format, ...);

/* The same for a loss of another kind than CT_LOSS_CAPTURE. BINARY must outlast the list. */
void ct_notice_loss(struct ct_notices *notices, enum ct_loss_kind kind, const char *binary, const char *line);

void ct_notices_clear(struct ct_notices *notices);

#endif
