/* The fast path: short branch messages that are one known path each. It has no jump that depends on the kind
 * of message, or on the size of its fields. */
#ifndef CT_PROTOCOL_NTRACE_BULK_H
#define CT_PROTOCOL_NTRACE_BULK_H

#include "protocol/ntrace/message.h"
#include "protocol/ntrace/progress.h"

static inline bool ct_ntrace_may_be_bulk(const struct ct_encoder *encoder,
                                         const struct ct_ntrace_progress *progress, uint8_t header)
{
    return !encoder->has_timestamps && !progress->owed && !progress->next_thread && !progress->is_inside &&
           CT_BRANCH_MESSAGES >> (header >> 2) & 1;
}

/* Follows messages that start within SIZE bytes, after which CT_MESSAGE_MAX_SIZE more can be read. Returns
 * how many bytes it took. */
size_t ct_ntrace_follow_bulk(struct ct_hart *hart, const struct ct_encoder *encoder,
                             struct ct_ntrace_progress *progress, const uint8_t *bytes, size_t size,
                             unsigned most_outcomes);

#endif
