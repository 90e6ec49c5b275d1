/* gdb's remote protocol, over a tape. */
#ifndef CT_FORMAT_REPLAY_REMOTE_H
#define CT_FORMAT_REPLAY_REMOTE_H

#include "analysis/calls/tape.h"

#include <stdio.h>

/* Answers until the debugger leaves. */
bool ct_serve_debugger(struct ct_tape *tape, FILE *input, FILE *output, struct ct_error *error);

#endif
