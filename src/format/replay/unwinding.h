/* What a debugger needs in order to unwind a traced stack. Trace has no stack pointer, so frames are laid out
 * as the unwind tables say, at addresses that no process has. Nothing is there but the links between frames.
 */
#ifndef CT_FORMAT_REPLAY_UNWINDING_H
#define CT_FORMAT_REPLAY_UNWINDING_H

#include "analysis/calls/tape.h"

#include <elfutils/libdw.h>

struct ct_saved_word {
    uint64_t address, value;
};

/* A zeroed one is empty. */
struct ct_unwinding {
    uint64_t pc, sp, frame_pointer, link; /* the last two are 0 if they are not needed or not known */
    CT_VEC(struct ct_saved_word) words;
    CT_VEC(uint64_t) returns; /* newest first */
    struct ct_table tables;   /* by binary */
};

/* False when memory runs out. */
bool ct_unwinding_set(struct ct_unwinding *unwinding, struct ct_tape *tape, uint64_t point);
void ct_unwinding_clear(struct ct_unwinding *unwinding);

/* The mapping that holds one of the process's addresses. False if no code there ran. */
bool ct_tape_mapping(const struct ct_tape *tape, uint64_t address, struct ct_mapping *mapping);

#endif
