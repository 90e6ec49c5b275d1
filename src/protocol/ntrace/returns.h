/* What an N-Trace encoder leaves to be read from the code: returns to the latest call, jumps to an address
 * that the instruction before has loaded, and where the context changes. */
#ifndef CT_PROTOCOL_NTRACE_RETURNS_H
#define CT_PROTOCOL_NTRACE_RETURNS_H

#include "flow/log.h"

enum { CT_MOST_RETURNS = 32 }; /* the deepest that an encoder's stack may be */

/* A zeroed one is empty. */
struct ct_returns {
    uint64_t addresses[CT_MOST_RETURNS];
    uint8_t next, count;
};

/* Follows the calls and returns of the steps from FIRST up to END. Gives the address that the last of them
 * returns to, or 0. */
uint64_t ct_returns_follow(struct ct_returns *returns, const struct ct_step *first,
                           const struct ct_step *end);

bool ct_returns_agree(const struct ct_returns *a, const struct ct_returns *b);

/* Whether the code alone says where a step's last jump goes. */
bool ct_loaded_target(const struct ct_step *step, uint64_t *target);

/* How many bytes of instructions LOG has from its step FIRST through the next write to `scontext`, or 0. */
int64_t ct_size_to_context_write(const struct ct_log *log, size_t first);

#endif
